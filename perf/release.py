"""Today's code beside a release, on the same core: python -m perf.release CHECKOUT [CASE...]

CHECKOUT is a folder with the release's source, as `git worktree add` makes. The two take turns,
and the figure is the release's best time over ours. Needs Debian's plink1.9 and gemma-doc.
"""

import argparse
import compileall
from collections.abc import Callable
from pathlib import Path

import numpy as np

from perf import harness, inputs, kinship, linkage, similarity, smurf
from perf.epistasis import search
from perf.harness import CORES, WORK, hpcgen, on_one_core, report, seconds, simulated, unpack_mouse

PROJECT = WORK.parents[1]


def mice(command: str, *options: object) -> list[object]:
    study = "--bfile", unpack_mouse(), "--maf", 0.01
    return hpcgen(command, *study, *options, "--restart", "--out", "ours")


def mouse_kinship() -> str:
    on_one_core(hpcgen("kinship", "--bfile", unpack_mouse(), "--maf", 0.01, "--out", "k"))
    return "k.h5"


def measured_trait(n_samples: int = 16_003) -> str:
    values = np.random.default_rng(0).normal(size=n_samples)
    name = f"trait_{n_samples}"
    (WORK / name).write_text("".join(f"sim{i} sim{i} {y:.6f}\n" for i, y in enumerate(values)))
    return name


def linked(panel: str, *options: object, n_variants: int = 9000) -> list[object]:
    return search(linkage.mosaics(panel, n_variants), "--p-max", 1e-6, *options)


def rare_variants() -> str:
    """Return a study of 16,003 samples with 5% cases, whose 12,000 variants have a MAF of 1-5%."""
    sizes = "--samples", 16_003, "--variants", 12_000
    design = *sizes, "--maf-range", 0.01, 0.05, "--prevalence", 0.05
    if not (WORK / "rare.bed").exists():
        on_one_core(hpcgen("simulate", "genotypes", *design, "--out", "rare"))
    return "rare"


# Each case makes its input, and returns its command.
CASES: dict[str, Callable[[], list[object]]] = {
    "tiny": lambda: search(simulated(100, 1000)),
    "logistic": lambda: search(simulated(24_000)),
    "human": lambda: linked("human"),
    "mouse": lambda: linked("mouse"),
    "human-linear": lambda: linked("human", "--pheno", measured_trait(linkage.N_SAMPLES)),
    "covariates": lambda: linked("human", "--covar", linkage.covariates(), n_variants=1500),
    "rare": lambda: search(rare_variants()),
    "two-ranks": lambda: search(simulated(24_000), "--threads", 1, ranks=2),
    "boost": lambda: search(simulated(16_000), "--test", "boost"),
    "linear": lambda: search(simulated(12_000), "--pheno", measured_trait()),
    "logistic-triples": lambda: search(simulated(150, 4003), "--order", 3, "--test", "logistic"),
    "order-3": lambda: search(simulated(600), "--order", 3, "--test", "k2"),
    "order-4": lambda: search(simulated(200, 4003), "--order", 4, "--test", "mi"),
    "ps": lambda: similarity.search(*similarity.abundances(12_000)),
    "ccc": lambda: similarity.search(*similarity.genotypes(20_000)),
    "ps-triples": lambda: similarity.search(*similarity.abundances(700), "--way", 3, "--no-prune"),
    "kinship": lambda: kinship.kinship("--bfile", simulated(50_000, 4000), "--estimator", "gemma"),
    "kmc": lambda: kinship.kinship("--bfile", simulated(20_000, 4000), *kinship.SIX),
    "lmm": lambda: mice("lmm"),
    "adjusted": lambda: mice("epistasis", "--kinship", mouse_kinship(), "--p-max", 1e-6),
    "smurf": lambda: smurf.smurf("cv", smurf.simulated(200_000), "--parts", 32),
    "bed": lambda: inputs.convert("bfile", simulated(250_000)),
    "vcf": lambda: inputs.convert(
        "vcf", inputs.recoded(simulated(30_000, 5000, 0.01), ".vcf", "vcf-iid")
    ),
    "wide-csv": lambda: inputs.convert("matrix", inputs.table(20_000, is_wide=True)),
    "tall-csv": lambda: inputs.convert("matrix", inputs.table(2_000_000, is_wide=False)),
}

TARGETS = {
    "human": "floor 1.25x, goal 2x",
    "mouse": "floor 2x, goal 4x",
    "human-linear": "floor 2.5x, goal 5x",
    "covariates": "floor 4x, goal 20x",
}


def compare(name: str, release: Path, n_rounds: int) -> None:
    """Time one case under both. The best of several rounds leaves out the one that compiles."""
    command = CASES[name]()
    cores = CORES[:2] if name == "two-ranks" else CORES[:1]
    times: dict[Path, list[float]] = {release: [], PROJECT: []}
    for _ in range(n_rounds):
        for source in times:
            # A release need not recognise later results as its own, so neither meets the other's.
            for result in (*WORK.glob("ours.*"), *WORK.glob("converted.*"), *WORK.glob("smurf.*")):
                result.unlink()
            times[source].append(seconds((command, cores), PYTHONPATH=str(source)))
    then = min(times[release])
    now = min(times[PROJECT])
    figure = f"{then / now:.2f}x the release ({now:.2f} s against {then:.2f})"
    report(name, figure, TARGETS.get(name, "floor 0.95x"), command if name in TARGETS else ())


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m perf.release", description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=4, help="of each program [default: 4]")
    given = parser.parse_args()
    for folder in given.checkout, PROJECT:
        compileall.compile_dir(folder / "hpcgen", quiet=1)  # as pip does on installing
    print(harness.processor_name())
    for case in given.cases or CASES:
        compare(case, given.checkout.resolve(), given.rounds)

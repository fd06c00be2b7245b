"""The iterative mixed model and the principal components, beside BOLT-LMM, PLINK 2 and REMMAX.

python -m perf.cohorts [lmm] [pca] [pairs] [ranks] [tails] [recall] [large] [remmax PYTHON]

BOLT-LMM is Debian's bolt-lmm. PYTHON is an interpreter that has gmat 2021.5.29, seaborn, patsy,
sympy, numpy<1.24 and pandas<2.
"""

import re
import sys

import numpy as np
import pandas as pd

from hpcgen.units import format_size
from perf import siblings
from perf.harness import (
    CORES,
    WORK,
    hpcgen,
    on_one_core,
    processor_name,
    report,
    rounds,
    seconds,
    summary,
    unpack_mouse,
)

N_SAMPLES = 40_000
N_VARIANTS = 8000
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

_REMMAX = """
from gmat.process_plink import Bed, process_plink
process_plink.read_plink = lambda prefix: Bed(prefix).read()  # which this release has mislaid
from gmat.gmatrix import agmat
from gmat.remma.remma_epiAA import remma_epiAA_approx
from gmat.uvlmm.uvlmm_varcom import wemai_multi_gmat
kinships = [agmat("{name}", "remmax")[0]]
variances = wemai_multi_gmat("remmax.pheno", "{name}", kinships)
remma_epiAA_approx("remmax.pheno", "{name}", kinships, variances, p_cut=1e-4, out_file="remmax")
"""


def cohort(n_samples: int = N_SAMPLES, n_variants: int = N_VARIANTS, least: float = 0.05) -> str:
    """Return the prefix of some siblings, whose rarest allele has about the least frequency."""
    name = f"siblings_{n_samples}_{n_variants}_{least}"
    if not (WORK / f"{name}.traits").exists():
        siblings.write(WORK / name, n_samples, n_variants, least)
    return name


def ours(command: str, name: str, *options: object, ranks: int = 1) -> list[object]:
    return hpcgen(command, "--bfile", name, *options, "--restart", "--out", command, ranks=ranks)


def best_time(command: list[object]) -> float:
    """Return the best of some runs, after a small one that compiles the kernels."""
    small = [cohort(6000, 300) if str(word).startswith("siblings") else word for word in command]
    on_one_core(small)
    return min(on_one_core(command) for _ in rounds(2))


def lmm() -> None:
    name = cohort()
    bolt = "bolt", f"--bfile={name}", "--phenoUseFam", "--lmmInfOnly", "--numThreads=1"
    peer = on_one_core(
        ["sh", "-c", f"{' '.join(bolt)} --statsFile=bolt.tsv >bolt.log"], **ONE_THREAD
    )
    for memory in (), ("--memory", "2G"):
        taken = best_time(command := ours("lmm", name, "--loco", *memory))
        figure = f"{peer / taken:.1f}x BOLT-LMM ({taken:.1f} s against {peer:.0f}), "
        figure += format_size(summary("lmm")["peak_memory"])
        report(" ".join(["lmm --loco", *memory]), figure, "floor 2x, goal 6x", command)

    facts = summary("lmm")
    share = re.findall(r"h2g = ([\d.]+)", (WORK / "bolt.log").read_text())[-1]
    both = _table("lmm.tsv").merge(_table("bolt.tsv"), left_on="ID", right_on="SNP")
    correlation = np.corrcoef(both["BETA_x"] / both["SE_x"], both["BETA_y"] / both["SE_y"])[0, 1]
    report(
        "", f"share {facts['pve']:.3f} ± {facts['pve_se']:.3f} against {share}; r {correlation:.4f}"
    )
    report("lmm, without --loco", f"{best_time(ours('lmm', name)):.1f} s")


def pca() -> None:
    name = cohort()
    plink = "plink2", "--bfile", name, "--pca", "approx", "--threads", 1, "--out", "plink"
    peer = on_one_core(plink, **ONE_THREAD)
    taken = best_time(command := ours("pca", name))
    figure = f"{peer / taken:.1f}x plink2 --pca approx ({taken:.1f} s against {peer:.0f})"
    report("pca", figure, "floor 2x, goal 5x", command)
    found, theirs = _table("pca.eigenvec"), _table("plink.eigenvec")
    least = min(abs(found[column].corr(theirs[column])) for column in ("PC1", "PC2"))
    report("", f"the populations' components correlate by {least:.7f}", "floor 0.9999")


def pairs() -> None:
    name = cohort()
    fit = best_time(ours("lmm", name, "--chr", 22))  # with its solves, and a scan of a second
    plain = best_time(ours("epistasis", name, "--pheno", _shuffled(name)))
    mixed = best_time(command := ours("epistasis", name, "--mixed"))
    figure = (
        f"{mixed / (plain + fit):.2f} of linear and the fit ({mixed:.1f}, {plain:.1f}, {fit:.1f} s)"
    )
    report("epistasis --mixed", figure, "at most 2, goal 1.2", command)
    _report_findings()


def recall() -> None:
    """Report how many of the mice's rows the default screen finds, beside a far wider one."""
    line = "--maf", 0.01, "--mixed", "--solver", "iterative"
    n_rows = []
    for screen in (), ("--screen-p", 0.02):
        seconds((ours("epistasis", unpack_mouse(), *line, *screen), CORES))
        n_rows.append(len(_table("epistasis.tsv")))
    report("The screen's recall", "{:,} of {:,} rows".format(*n_rows), "99%")


def ranks() -> None:
    name = cohort()
    one = ours("lmm", name, "--loco", "--chr", 22, "--threads", 1)
    side_by_side = (one, CORES[:1]), ([*one[:-2], "other", one[-1]], CORES[1:2])
    two = ours("lmm", name, "--loco", "--chr", 22, "--threads", 1, ranks=2), CORES[:2]
    times = []
    for _ in rounds(3):
        seconds(*side_by_side)
        alone = summary("lmm")["seconds"]["compute"]
        seconds(two)
        times.append([alone, summary("lmm")["seconds"]["compute"]])
    alone, together = np.min(times, axis=0)
    figure = f"{alone / together / 2:.0%} ({together:.1f} s against {alone:.1f}, side by side)"
    report("The fit on two ranks", figure, "floor 85%, goal 95%")


def tails() -> None:
    """Search traits with no interaction, among siblings with rare variants."""
    name = cohort(n_variants=4000, least=0.001)
    for trait in "NULL", "LOGNORMAL", "RARE":
        options = "--mixed", "--pheno", f"{name}.traits", "--pheno-name", trait
        seconds((ours("epistasis", name, *options), CORES))
        facts, p_values = summary("epistasis"), _table("epistasis.tsv")["P"]
        ratios = [(p_values <= level).sum() / (level * facts["n_tests"]) for level in (1e-4, 1e-5)]
        figure = f"{(p_values <= facts['bonferroni']).sum()} significant; {ratios[0]:.2f} and "
        figure += f"{ratios[1]:.2f} of chance at 1e-4 and 1e-5"
        report(f"{trait}, inflation {facts['lambda_gc']:.2f}", figure, "none significant")


def large() -> None:
    for n_samples, command, *options in (
        (200_000, "pca"),
        (200_000, "lmm", "--loco"),
        (200_000, "epistasis", "--mixed"),
    ):
        taken = on_one_core(ours(command, cohort(n_samples), *options))
        figure = f"{taken:.0f} s, {format_size(summary(command)['peak_memory'])}"
        report(" ".join([f"{n_samples:,}:", command, *options]), figure)
        if command == "epistasis":
            _report_findings()


def remmax(python: str) -> None:
    """Time REMMAX's fast scan, with its kinship and its fit, at a size that it can finish."""
    name = cohort(2000, 8000)
    fam = np.loadtxt(WORK / f"{name}.fam", str)
    np.savetxt(
        WORK / "remmax.pheno", np.column_stack([fam[:, :2], ["1"] * len(fam), fam[:, 5]]), "%s"
    )
    peer = on_one_core([python, "-c", _REMMAX.format(name=name)], **ONE_THREAD)
    for solver in "iterative", "dense":
        taken = best_time(ours("epistasis", name, "--mixed", "--solver", solver))
        figure = f"{peer / taken:.1f}x REMMAX ({taken:.1f} s against {peer:.0f})"
        report(f"epistasis --mixed --solver {solver}", figure)


def _table(name: str) -> pd.DataFrame:
    return pd.read_csv(WORK / name, sep="\t")


def _shuffled(name: str) -> str:
    """Return a file of the trait in a random order, so that a plain search has no false hits."""
    traits = pd.read_csv(WORK / f"{name}.traits", sep=" ")[["FID", "IID", "PLANTED"]]
    traits["PLANTED"] = np.random.default_rng(0).permutation(traits["PLANTED"])
    traits.to_csv(WORK / "shuffled", sep=" ", index=False)
    return "shuffled"


def _report_findings() -> None:
    facts, best = summary("epistasis"), _table("epistasis.clumps.tsv").iloc[0]
    is_planted = (best["ID1"], best["ID2"]) == tuple(f"v{k}" for k in siblings.planted(N_VARIANTS))
    figure = f"planted pair {'first' if is_planted else 'NOT first'}, {best['VERDICT']}; "
    figure += f"inflation {facts['lambda_gc']:.3f}; spread {facts['variance_spread']:.1%}"
    report("", figure, "inflation 0.95 to 1.05")


if __name__ == "__main__":
    print(processor_name())
    cases = iter(sys.argv[1:] or ("lmm", "pca", "pairs", "ranks"))
    for case in cases:
        globals()[case](*([next(cases)] if case == "remmax" else []))

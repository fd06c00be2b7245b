"""The other tests and orders, on one core: python -m perf.orders [PATH_OF_FIUNCHO]

Needs Debian's plink1.9. Each figure is of whole commands.
"""

import math
import sys

import numpy as np

from perf import limits
from perf.epistasis import describe, race, search
from perf.harness import WORK, on_one_core, processor_name, report, rounds, simulated, summary

# The order, samples, variants for us and for fiuncho, and the targets as shares of the limit.
SIZES = (
    (3, 16_003, 900, 250, "floor 55%, goal 85%"),
    (3, 4003, 1000, 300, "floor 30%, goal 50%"),
    (4, 4003, 300, 70, "floor 25%, goal 50%"),
)


def compiled(n_variants: int, n_samples: int, *options: object, missing: float = 0.0) -> list:
    """A search whose kernels are in the cache. Its size decides which product it uses."""
    on_one_core(search(simulated(20, 1000, missing), *options))
    command = search(simulated(n_variants, n_samples, missing), *options)
    on_one_core([*command, "--dry-run"])
    return command


def seconds_each(command: list) -> float:
    return min(on_one_core(command) for _ in rounds(1)) / summary("ours")["n_tests"]


def fiuncho(path: str, order: int, n_variants: int, n_samples: int) -> float:
    """It needs a .tped with the samples sorted by class."""
    study = simulated(n_variants, n_samples)
    rows = sorted(
        map(str.split, (WORK / f"{study}.fam").read_text().splitlines()), key=lambda r: r[5]
    )
    (WORK / "order").write_text("".join(f"{row[0]} {row[1]}\n" for row in rows))
    on_one_core(
        ["plink1.9", "--bfile", study, "--indiv-sort", "f", "order", "--make-bed", "--out", "f"]
    )
    on_one_core(["plink1.9", "--bfile", "f", "--recode", "transpose", "--out", "f"])
    command = [path, "-t", 1, "-o", order, "-n", 1000, "f.tped", "f.tfam", "fiuncho.txt"]
    return on_one_core(command) / math.comb(n_variants, order)


def higher_orders(fiuncho_path: str | None = None) -> None:
    for order, n_samples, n_variants, n_for_fiuncho, target in SIZES:
        fiuncho_time = fiuncho_path and fiuncho(fiuncho_path, order, n_for_fiuncho, n_samples)
        for test in ("k2", "mi"):
            options = "--order", order, "--test", test
            ours = seconds_each(command := compiled(n_variants, n_samples, *options))
            share = 2**order * n_samples / ours / limits.of_bits()
            figure = f"{share:.0%} of the limit ({ours * 1e9:.0f} ns)"
            figure += f", {fiuncho_time / ours:.1f}x fiuncho" if fiuncho_time else ""
            report(f"Order {order}, {test}, {n_samples:,} samples", figure, target, command)
            if (n_samples, test) == (16_003, "k2"):
                command = compiled(n_variants, n_samples, *options, missing=0.01)
                figure = f"1/{seconds_each(command) / ours:.2f} of that"
                report("  with 1% missing calls", figure, "floor 1/3.5, goal 1/1.5", command)


def pairs() -> None:
    for test in ("boost", "linear"):
        on_one_core(search(simulated(20, 1000), "--test", test))  # compiles the kernels
    ours, plink = race(
        command := search(simulated(24_000), "--test", "boost"),
        ["--bfile", simulated(2000), "--fast-epistasis", "boost"],
        n_rounds=1,
    )
    report("boost, 16,003 samples", describe(ours, plink), "floor 12x, goal 25x", command)
    values = np.random.default_rng(0).normal(size=16_003)
    (WORK / "trait").write_text("".join(f"sim{i} sim{i} {y:.6f}\n" for i, y in enumerate(values)))
    ours, plink = race(
        command := search(simulated(16_000), "--pheno", "trait"),
        ["--bfile", simulated(600), "--pheno", "trait", "--epistasis"],
        n_rounds=1,
    )
    report("linear, 16,003 samples", describe(ours, plink), "floor 40x, goal 150x", command)


if __name__ == "__main__":
    print(processor_name())
    pairs()
    higher_orders(sys.argv[1] if sys.argv[1:] else None)

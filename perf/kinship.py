"""Kinship beside PLINK 2 and GEMMA, on one core: python -m perf.kinship [SECTION...]

Needs Debian's plink2 and gemma. Each figure is of whole commands, the best of two.
"""

import sys

import numpy as np

from perf.harness import (
    WORK,
    hpcgen,
    on_one_core,
    processor_name,
    report,
    rounds,
    simulated,
    summary,
)

N_SAMPLES, N_VARIANTS = 4000, 50_000
SIX = "--kinds", "a,d,aa,ad,da,dd", "--estimator", "kmc"


def best(command: list[object]) -> float:
    return min(on_one_core(command, OPENBLAS_NUM_THREADS="1") for _ in rounds(2))


def kinship(*options: object) -> list[object]:
    return hpcgen("kinship", *options, "--device", "cpu", "--restart", "--out", "ours")


def ours(*options: object) -> float:
    return best(kinship(*options))


def with_missing_calls() -> None:
    one_core(0.01)


def one_core(missing: float = 0.0) -> None:
    study = simulated(N_VARIANTS, N_SAMPLES, missing)
    plink = "plink2", "--bfile", study, "--threads", 1, "--out", "plink"
    peers = {
        flag: best([*plink, flag, "triangle", "bin4"]) for flag in ("--make-rel", "--make-king")
    }
    for options, peer, target in (
        (("--kinds", "a,d", "--estimator", "kmc"), "--make-rel", "floor 4x, goal 10x"),
        (("--estimator", "gemma"), "--make-rel", "floor 4x, goal 10x"),
        (("--estimator", "king"), "--make-king", "floor 4x, goal 10x"),
        (("--estimator", "gcta"), "--make-rel", "floor 1.3x, goal 2.5x"),
        (SIX, "--make-rel", "floor 1x, goal 3x"),
    ):
        our_time = best(command := kinship("--bfile", study, *options))
        figure = f"{peers[peer] / our_time:.2f}x plink2 {peer} "
        figure += f"({our_time:.2f} s against {peers[peer]:.1f})"
        report(
            f"{' '.join(options)}, {missing:.0%} missing",
            figure,
            "" if missing else target,
            command,
        )


def gemma() -> None:
    study = simulated(N_VARIANTS, N_SAMPLES)
    gemma_time = on_one_core(
        ["gemma", "-bfile", study, "-gk", 1, "-outdir", ".", "-silence"], OPENBLAS_NUM_THREADS="1"
    )
    our_time = ours("--bfile", study, "--estimator", "gemma", "--format", "gemma")
    report(
        "GEMMA's own text file",
        f"{gemma_time / our_time:.1f}x gemma -gk 1 ({our_time:.1f} s against {gemma_time:.1f})",
    )


def paper() -> None:
    z = np.random.default_rng(0).binomial(2, 0.4, (16_190, 1390)) - 1
    for name, values in ("Z.csv", z), ("W.csv", 1 - abs(z)):
        if not (WORK / name).exists():
            np.savetxt(WORK / name, values, "%d", ",")
    elapsed = ours("--matrix", "Z.csv", "--dominance-matrix", "W.csv", *SIX)
    report("1,390 x 16,190 from CSV, all six", f"{elapsed:.1f} s")


def growth() -> None:
    for n_variants in (200_000, 2_000_000):
        elapsed = ours("--bfile", simulated(n_variants, 1000), *SIX)
        peak = summary("ours")["peak_memory"] / 2**20
        report(f"1,000 x {n_variants:,}, all six", f"{elapsed:.1f} s, {peak:.0f} MiB")


SECTIONS = {f.__name__: f for f in (one_core, with_missing_calls, gemma, paper, growth)}

if __name__ == "__main__":
    print(processor_name())
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()

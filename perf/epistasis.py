"""Pairwise logistic epistasis beside PLINK 1.9: python -m perf.epistasis [SECTION...]

Needs Debian's plink1.9 and gemma-doc. Rivals take turns, a few times each.
"""

import compileall
import math
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from perf import limits
from perf.harness import (
    CORES,
    MOUSE,
    WORK,
    hpcgen,
    on_one_core,
    processor_name,
    report,
    rounds,
    seconds,
    simulated,
    summary,
    unpack_mouse,
)

N_SAMPLES, OUR_VARIANTS, PLINK_VARIANTS = 16_003, 24_000, 300
ROUNDS = 3


def search(prefix: str, *options: object, out: str = "ours", ranks: int = 1) -> list[object]:
    arguments = "--bfile", prefix, "--device", "cpu", "--restart", *options, "--out", out
    return hpcgen("epistasis", *arguments, ranks=ranks)


def race(
    ours: list[object], plink_input: list[object], n_rounds: int = ROUNDS, **environment: str
) -> tuple[float, float]:
    """Seconds per pair: ours, and PLINK's."""
    plink = ["plink1.9", *plink_input, "--threads", 1, "--out", "plink"]
    times = [(on_one_core(ours, **environment), on_one_core(plink)) for _ in rounds(n_rounds)]
    text = (WORK / "plink.log").read_text()
    n_kept = int(re.findall(r"(\d+) variants and \d+ people pass", text)[0])
    n_kept -= sum(map(int, re.findall(r"Skipping (\d+)", text)))
    our_time, plink_time = np.min(times, axis=0)
    return our_time / summary("ours")["n_tests"], plink_time / math.comb(n_kept, 2)


def describe(ours: float, plink: float) -> str:
    return f"{plink / ours:,.0f}x PLINK ({ours * 1e9:.1f} ns/pair against {plink * 1e6:.3g} us)"


def one_core() -> None:
    on_one_core(search(simulated(100, 1000, 0.01)))  # compiles the kernels
    cases = (0.0, 4, "floor 2,000x, goal 5,000x"), (0.01, 9, "floor 1,200x, goal 3,000x")
    for missing, n_products, target in cases:
        command = search(simulated(OUR_VARIANTS, missing=missing))
        ours, plink = race(
            command, ["--bfile", simulated(PLINK_VARIANTS, missing=missing), "--epistasis"]
        )
        report(f"{missing:.0%} missing calls", describe(ours, plink), target, command)
        share = n_products * N_SAMPLES / ours / limits.of_bits()
        report("", f"{share:.0%} of the limit, as {n_products} dense products")


def avx2() -> None:
    ours, plink = race(
        search(simulated(OUR_VARIANTS)),
        ["--bfile", simulated(PLINK_VARIANTS), "--epistasis"],
        NUMBA_CPU_NAME="haswell",
    )
    report("0% missing calls, compiled for AVX2", describe(ours, plink))


def mouse() -> None:
    """The top 40% of the first trait are the cases. PLINK gets one chromosome."""
    unpack_mouse()
    rows = [line.split() for line in (WORK / "mouse.fam").read_text().splitlines()]
    trait = np.array([float(row[5].replace("NA", "nan")) for row in rows])
    status = np.where(np.isnan(trait), -9, 1 + (trait > np.nanquantile(trait, 0.6)))
    lines = (f"{row[0]} {row[1]} 0 0 {row[4]} {s}\n" for row, s in zip(rows, status, strict=True))
    (WORK / "mouse.fam").write_text("".join(lines))
    command = search("mouse", "--top", 100_000)
    ours, plink = race(command, ["--bfile", "mouse", "--chr", 1, "--epistasis"])
    report("mouse_hs1940, --top 100000", describe(ours, plink), "goal 300x", command)
    wall = seconds((search("mouse", "--top", 100_000, ranks=2), CORES[:2]))
    report("", f"{summary('ours')['n_tests']:,} pairs in {wall:.1f} s on two ranks")


def two_cores() -> None:
    study = simulated(OUR_VARIANTS)
    on_ranks = search(study, "--threads", 1, ranks=2)
    launches = (
        [(search(study, out=f"ours{core}"), [core]) for core in CORES[:2]],
        [(on_ranks, CORES[:2])],
        [(search(study, "--threads", 2), CORES[:2])],
    )
    times = [[seconds(*jobs) for jobs in launches] for _ in rounds(5)]
    apart, ranks, threads = np.median(times, axis=0)
    figure = f"ranks {apart / ranks / 2:.0%}, threads {apart / threads / 2:.0%}"
    figure += f" ({ranks:.1f} and {threads:.1f} s against {apart:.1f})"
    report("Two cores, against two runs side by side", figure, "floor 90%, goal 97%", on_ranks, 2)


def start_up() -> None:
    tiny = search(simulated(100, 1000))
    with tempfile.TemporaryDirectory() as cache:
        first, *warm = (on_one_core(tiny, HPCGEN_CACHE_DIR=cache) for _ in range(1 + ROUNDS))
    report("A tiny run, warm", f"{min(warm):.2f} s", "floor 2 s, goal 1 s")
    with tempfile.TemporaryDirectory() as cache:
        cold = "env", f"HPCGEN_CACHE_DIR={cache}", *tiny
        report("A tiny run, first ever", f"{first:.1f} s", "floor 40 s, goal 15 s", cold)


SECTIONS = {f.__name__: f for f in (start_up, one_core, avx2, mouse, two_cores)}

if __name__ == "__main__":
    if not shutil.which("plink1.9") or not Path(f"{MOUSE}.bed.gz").exists():
        sys.exit("This needs PLINK and the mouse data: apt-get install plink1.9 gemma-doc")
    print(processor_name())
    compileall.compile_dir(WORK.parents[1] / "hpcgen", quiet=1)  # as pip does on installing
    on_one_core(search(simulated(100, 1000)))  # compiles the kernels
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()

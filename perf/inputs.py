"""hpcgen convert beside its peers, on one core: python -m perf.inputs [SECTION...]

Needs Debian's plink1.9, bcftools and tabix, pandas, and about 6 GB in perf/work.
"""

import compileall
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

from perf.harness import (
    CORES,
    WORK,
    hpcgen,
    on_one_core,
    processor_name,
    report,
    simulated,
    start,
    summary,
)


def convert(option: str, path: str) -> list[object]:
    return hpcgen("convert", f"--{option}", path, "--out", "converted")


def race(what: str, ours: list[object], name: str, peer: Callable[[], float], floor: float) -> None:
    times = []
    for _ in range(3):  # whatever --rounds says: they are short, and the disk is noisy
        for output in ("converted.h5", "plink.bed"):  # deleting a large file takes a while
            (WORK / output).unlink(missing_ok=True)
        os.sync()
        times.append((on_one_core(ours), peer()))
    our_time, peer_time = np.min(times, axis=0)
    figure = f"{our_time / peer_time:.2f}x {name} ({our_time:.1f} s against {peer_time:.1f})"
    report(what, figure, f"floor: at most {floor:g}x", ours)


def recoded(study: str, ending: str, *how: str) -> str:
    if not (WORK / f"{study}{ending}").exists():
        on_one_core(["plink1.9", "--bfile", study, "--recode", *how, "--out", study])
    return f"{study}{ending}"


def table(n_rows: int, is_wide: bool) -> str:
    """5,000 columns of one digit, or 30 of six decimals."""
    name, random = f"table_{n_rows}_{'wide' if is_wide else 'tall'}.csv", np.random.default_rng(0)
    if not (WORK / name).exists():
        values = random.integers(0, 3, (500, 5000)) if is_wide else random.normal(size=(50_000, 30))
        text = pd.DataFrame(values).to_csv(header=False, index=False, float_format="%.6f")
        (WORK / name).write_text(text * (n_rows // len(values)))
    return name


def bed() -> None:
    study = simulated(250_000)
    plink = ["plink1.9", "--bfile", study, "--make-bed", "--threads", 1, "--out", "plink"]
    race("A .bed of 1 GB", convert("bfile", study), "plink1.9", lambda: on_one_core(plink), 2)


def vcf() -> None:
    on_one_core(convert("vcf", recoded(simulated(100, 100), ".vcf", "vcf-iid")))  # compiles
    plain = recoded(simulated(30_000, 5000, 0.01), ".vcf", "vcf-iid")
    if not (WORK / f"{plain}.gz").exists():
        subprocess.run(["bgzip", "--keep", plain], cwd=WORK, check=True)
    for what, path in ("A VCF", plain), ("The same in bgzip", f"{plain}.gz"):
        peer = ["bcftools", "view", "-Ou", path]
        race(what, convert("vcf", path), "bcftools", lambda peer=peer: on_one_core(peer), 1.5)


def bcf() -> None:
    path = recoded(simulated(30_000, 5000, 0.01), ".vcf", "vcf-iid")
    subprocess.run(["bcftools", "view", "-Ob", "-o", "calls.bcf", path], cwd=WORK, check=True)
    report("The same as BCF", f"{on_one_core(convert('vcf', 'calls.bcf')):.1f} s")


def csv() -> None:
    """Our whole command, which also writes HDF5, against the call of read_csv alone."""
    on_one_core(convert("matrix", table(500, True)))  # compiles
    os.sched_setaffinity(0, CORES[:1])
    for what, path in ("A wide CSV", table(20_000, True)), ("A tall CSV", table(2_000_000, False)):

        def pandas(path: str = path) -> float:
            began = time.perf_counter()
            pd.read_csv(WORK / path, header=None)
            return time.perf_counter() - began

        race(what, convert("matrix", path), "pandas", pandas, 1)
    os.sched_setaffinity(0, CORES)


def growth() -> None:
    """Seconds and peak memory, at one size and at ten times that."""
    inputs = {
        "bfile": lambda k: simulated(25_000 * k),
        "vcf": lambda k: recoded(simulated(3000 * k, 5000, 0.01), ".vcf", "vcf-iid"),
        "file": lambda k: recoded(simulated(30_000, 500 * k, 0.01), ".ped"),
        "tfile": lambda k: recoded(simulated(3000 * k, 5000, 0.01), ".tped", "transpose"),
        "matrix": lambda k: table(200_000 * k, False),
    }
    for option, make in inputs.items():
        figures = []
        for path in (make(1), make(10)):
            began = time.perf_counter()
            if start(convert(option, path), CORES[:1]).wait():
                sys.exit(f"converting {path} failed")
            peak = summary("converted")["peak_memory"] / 2**20
            figures.append(f"{time.perf_counter() - began:.1f} s, {peak:.0f} MiB")
        report(f"--{option}", "; ten times the input: ".join(figures))


SECTIONS = {f.__name__: f for f in (bed, vcf, bcf, csv, growth)}

if __name__ == "__main__":
    if not all(map(shutil.which, ("plink1.9", "bcftools", "bgzip"))):
        sys.exit("This needs its peers: apt-get install plink1.9 bcftools tabix")
    print(processor_name())
    WORK.mkdir(exist_ok=True)
    compileall.compile_dir(WORK.parents[1] / "hpcgen", quiet=1)  # as pip does on installing
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()

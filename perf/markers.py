"""Tables of genotypes beside pandas, on one core: python -m perf.markers [SECTION...]

Needs about 3 GB in perf/work. The floor is our whole command, which also writes HDF5, against the
call of read_csv alone.
"""

import compileall
import os
import sys
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd

from perf.harness import CORES, WORK, on_one_core, processor_name, report, summary
from perf.inputs import convert, race

KMC_MARKERS = 10_000_000  # KMC's paper took four hours to read so many
KMC_SAMPLES = 5000

_DISTINCT_ROWS = 200  # that a table repeats under new names
_HAPMAP_HEADER = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode"
_CODES = {
    "kmc": ["-1", "0", "1"],
    "numbers": ["0", "1", "2"],
    "dosages": [f"{dosage:.3f}" for dosage in np.linspace(0, 2, 2001)],
    "hapmap": ["AA", "AG", "GG", "NN"],
}


def _lines(coding: str, n_rows: int, n_columns: int, corner: str) -> Iterator[str]:
    cells = np.random.default_rng(0).choice(_CODES[coding], (_DISTINCT_ROWS, n_columns))
    separator = "," if coding == "kmc" else "\t"
    rows = [separator.join(row) for row in cells.tolist()]
    if coding != "kmc":
        leading = _HAPMAP_HEADER.split() if coding == "hapmap" else [corner]
        yield "\t".join([*leading, *(f"c{i}" for i in range(n_columns))])
    for i in range(n_rows):
        calls = rows[i % _DISTINCT_ROWS]
        if coding == "hapmap":
            yield "\t".join([f"r{i}", "A/G", "1", str(i + 1), "+", *["NA"] * 6, calls])
        else:
            yield calls if coding == "kmc" else f"r{i}\t{calls}"


def table(coding: str, n_rows: int, n_columns: int, corner: str = "marker") -> str:
    """The name of a table in the work folder, made if it is not there. KMC's has no names."""
    name = f"markers_{coding}_{corner}_{n_rows}_{n_columns}.txt"
    if not (WORK / name).exists():
        with (WORK / name).open("w") as file:
            file.writelines(f"{line}\n" for line in _lines(coding, n_rows, n_columns, corner))
    return name


def tables() -> None:
    on_one_core(convert("genotypes", table("numbers", 100, 20)))  # compiles
    os.sched_setaffinity(0, CORES[:1])
    cases = {
        "HapMap, 300 samples": table("hapmap", 300_000, 300),
        "HapMap, 5,000 samples": table("hapmap", 20_000, 5000),
        "0/1/2, a row for each marker": table("numbers", 100_000, 1000),
        "0/1/2, a row for each sample": table("numbers", 2000, 50_000, "taxa"),
        "Dosages, a row for each marker": table("dosages", 50_000, 1000),
    }
    for what, path in cases.items():

        def pandas(path: str = path) -> float:
            began = time.perf_counter()
            pd.read_csv(WORK / path, sep="\t")
            return time.perf_counter() - began

        race(what, convert("genotypes", path), "pandas", pandas, 1)
    os.sched_setaffinity(0, CORES)


def kmc() -> None:
    """The rate for a CSV of -1, 0 and 1 with a row for each marker, without the time to start."""
    on_one_core(convert("genotypes", table("numbers", 100, 20)))  # compiles
    few, many = 10_000, 100_000
    short, long = (
        min(on_one_core(convert("genotypes", table("kmc", n, KMC_SAMPLES))) for _ in range(3))
        for n in (few, many)
    )
    markers_a_second = (many - few) / (long - short)
    figure = (
        f"{markers_a_second * KMC_SAMPLES / 1e6:.0f} million calls a second: "
        f"{KMC_MARKERS / markers_a_second / 60:.1f} min for 10 million markers"
    )
    report("KMC's layout, 5,000 samples", figure, "KMC's paper: 240 min")


def growth() -> None:
    """Seconds and peak memory, at one size and at ten times that."""
    inputs = {
        "HapMap": lambda k: table("hapmap", 30_000 * k, 300),
        "A row for each marker": lambda k: table("numbers", 10_000 * k, 1000),
        "A row for each sample": lambda k: table("numbers", 200 * k, 50_000, "taxa"),
    }
    for what, make in inputs.items():
        figures = []
        for path in (make(1), make(10)):
            seconds = on_one_core(convert("genotypes", path))
            peak = summary("converted")["peak_memory"] / 2**20
            figures.append(f"{seconds:.1f} s, {peak:.0f} MiB")
        report(what, "; ten times the input: ".join(figures))


SECTIONS = {f.__name__: f for f in (tables, kmc, growth)}

if __name__ == "__main__":
    print(processor_name())
    WORK.mkdir(exist_ok=True)
    compileall.compile_dir(WORK.parents[1] / "hpcgen", quiet=1)  # as pip does on installing
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()

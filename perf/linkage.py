"""Large studies with real linkage, made by copying runs of variants from real donors.

Needs Debian's gemma-doc, for its mice and its human liver cohort.
"""

import gzip
from pathlib import Path

import numpy as np

from hpcgen.io import codes
from perf.harness import MOUSE, WORK

PANELS = {"mouse": MOUSE, "human": MOUSE.with_name("HLC")}
RUN = 250  # neighbouring variants that a sample copies from one donor
N_SAMPLES = 60_000


def _unpacked(panel: str, suffix: str) -> bytes:
    return gzip.decompress(Path(f"{PANELS[panel]}.{suffix}.gz").read_bytes())


def mosaics(panel: str, n_variants: int = 9000, n_samples: int = N_SAMPLES) -> str:
    """Return the prefix of a study of a panel's first variants with a MAF of 1% or more.

    Half of the samples are cases, at random. The donors' missing calls are copied too.
    """
    name = f"{panel}_{n_variants}_{n_samples}"
    if (WORK / f"{name}.bed").exists():
        return name
    n_donors = len(_unpacked(panel, "fam").splitlines())
    rows = np.frombuffer(_unpacked(panel, "bed"), np.uint8, offset=3).reshape(-1, -(-n_donors // 4))
    copies = codes.decode(rows[: 2 * n_variants], n_donors)
    frequencies = np.ma.masked_equal(copies, codes.MISSING).mean(axis=1).filled(0) / 2
    kept = np.flatnonzero(abs(frequencies - 0.5) <= 0.49)[:n_variants]

    random = np.random.default_rng(0)
    WORK.mkdir(exist_ok=True)
    variants = _unpacked(panel, "bim").splitlines(keepends=True)
    (WORK / f"{name}.bim").write_bytes(b"".join(variants[number] for number in kept))
    status = 1 + random.permutation(n_samples) % 2
    samples = (f"sim{i} sim{i} 0 0 1 {value}\n" for i, value in enumerate(status))
    (WORK / f"{name}.fam").write_text("".join(samples))
    with (WORK / f"{name}.bed").open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for start in range(0, len(kept), RUN):
            donors = random.integers(0, n_donors, n_samples)
            bed.write(
                codes.encode(copies[kept[start : start + RUN]].take(donors, axis=1)).tobytes()
            )
    return name


def covariates(n_columns: int = 10, n_samples: int = N_SAMPLES) -> str:
    """Return the name of a table of normal covariates, which stand for principal components."""
    name = f"covariates_{n_columns}_{n_samples}"
    if not (WORK / name).exists():
        values = np.random.default_rng(1).normal(size=(n_samples, n_columns))
        header = " ".join(["FID IID", *(f"PC{k + 1}" for k in range(n_columns))])
        lines = [
            f"sim{i} sim{i} " + " ".join(map("{:.5f}".format, row)) for i, row in enumerate(values)
        ]
        (WORK / name).write_text("\n".join([header, *lines, ""]))
    return name

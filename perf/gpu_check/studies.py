"""Random studies, which are made about as fast as a disk takes them."""

from pathlib import Path

import numpy as np

FREQUENCIES = np.linspace(0.05, 0.5, 16)
BED_CODES = np.array([3, 2, 0, 1], np.uint8)  # of none, one and two copies, and of a missing call


def write_fileset(prefix: Path, n_variants: int, n_samples: int, missing: float) -> None:
    """Write a case-control study with no effects, and a measured trait as PREFIX.trait.

    A variant is a random stretch of one of a few long rows of random calls, so a few have twins.
    """
    random = np.random.default_rng(0)
    row_bytes = -(-n_samples // 4)
    n_offsets = min(2**19, 64 * n_variants)
    pools = [_long_row(random, n_offsets + row_bytes, p, missing) for p in FREQUENCIES]
    stretches = np.lib.stride_tricks.sliding_window_view(np.stack(pools), row_bytes, axis=1)
    with prefix.with_suffix(".bed").open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        n_at_once = max(1, 2**22 // row_bytes)
        for start in range(0, n_variants, n_at_once):
            n_rows = min(n_at_once, n_variants - start)
            rows = stretches[tuple(random.integers(0, [[len(pools)], [n_offsets]], (2, n_rows)))]
            rows[:, -1] &= 0xFF >> 2 * (-n_samples % 4)
            bed.write(rows.data)

    variants = (f"{1 + 22 * i // n_variants} v{i} 0 {1 + 100 * i} A G\n" for i in range(n_variants))
    prefix.with_suffix(".bim").write_text("".join(variants))
    statuses = random.integers(1, 3, n_samples)
    samples = (f"f{i} s{i} 0 0 1 {status}\n" for i, status in enumerate(statuses))
    prefix.with_suffix(".fam").write_text("".join(samples))
    values = (f"f{i} s{i} {value:.5f}\n" for i, value in enumerate(random.normal(size=n_samples)))
    prefix.with_suffix(".trait").write_text("".join(values))


def write_abundances(path: Path, n_vectors: int, n_fields: int) -> None:
    """Write a matrix of uniform random values as a .npy file."""
    np.save(path, np.random.default_rng(0).random((n_vectors, n_fields), np.float32))


def _long_row(
    random: np.random.Generator, n_bytes: int, frequency: float, missing: float
) -> np.ndarray:
    """Return a .bed row of independent calls."""
    draws = random.random((3, 4, n_bytes), np.float32)
    copies = (draws[:2] < frequency).sum(axis=0, dtype=np.uint8)
    codes = BED_CODES[np.where(draws[2] < missing, 3, copies)]
    return codes[0] | codes[1] << 2 | codes[2] << 4 | codes[3] << 6

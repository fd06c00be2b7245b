"""Turning calls with a row for each sample into rows for each variant, in bounded memory."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.io import codes

CALLS_AT_ONCE = 2**25


def by_variant(
    samples: Iterable[np.ndarray], n_variants: int, folder: Path
) -> Iterator[np.ndarray]:
    """Yield blocks of .bed rows, given each sample's copies as an array of n_variants.

    Groups of samples are transposed one after another into a nameless file in folder. A block of
    variants is then one read from each group. So all samples are read before the first block comes.
    """
    # A group has a multiple of four samples, so that the groups' rows join at whole bytes.
    group_size = 4 * max(1, CALLS_AT_ONCE // 4 // n_variants)
    group = np.empty((group_size, n_variants), np.int8)
    samples = iter(samples)
    widths = []  # of each group's rows, in bytes
    with storage.writing(folder), tempfile.TemporaryFile(dir=folder) as file:
        while n_samples := _fill(group, samples):
            file.write(codes.encode(group[:n_samples].T).data)
            widths.append(codes.row_bytes(n_samples))
        del group
        if not widths:
            return

        row_bytes = sum(widths)
        block_rows = max(1, CALLS_AT_ONCE // 4 // row_bytes)
        for start in range(0, n_variants, block_rows):
            rows = np.empty((min(block_rows, n_variants - start), row_bytes), np.uint8)
            left = 0  # the width of the earlier groups together
            for width in widths:
                file.seek(left * n_variants + start * width)
                piece = np.frombuffer(file.read(len(rows) * width), np.uint8)
                rows[:, left : left + width] = piece.reshape(-1, width)
                left += width
            yield rows


def _fill(group: np.ndarray, samples: Iterator[np.ndarray]) -> int:
    """Copy the next samples into the rows of group, and return how many there were."""
    n_samples = 0
    for copies in itertools.islice(samples, len(group)):
        group[n_samples] = copies
        n_samples += 1
    return n_samples

"""Turn a file with a row per sample into rows per variant, in bounded memory."""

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
    """.bed rows in blocks, from each sample's copies. All samples are drawn for the first block.

    Groups of samples are transposed one after another into a nameless file in folder. A block
    of variants is then one read from each group.
    """
    group = np.empty((4 * max(1, CALLS_AT_ONCE // 4 // n_variants), n_variants), np.int8)
    widths, samples = [], iter(samples)
    with storage.writing(folder), tempfile.TemporaryFile(dir=folder) as file:
        while n_samples := _fill(group, samples):
            file.write(codes.encode(group[:n_samples].T).data)
            widths.append(codes.row_bytes(n_samples))
        del group
        length = max(1, CALLS_AT_ONCE // 4 // max(1, sum(widths)))
        for start in range(0, n_variants if widths else 0, length):
            rows, left = np.empty((min(length, n_variants - start), sum(widths)), np.uint8), 0
            for width in widths:
                file.seek(left * n_variants + start * width)
                piece = np.frombuffer(file.read(len(rows) * width), np.uint8)
                rows[:, left : left + width] = piece.reshape(-1, width)
                left += width
            yield rows


def _fill(group: np.ndarray, samples: Iterator[np.ndarray]) -> int:
    n_samples = 0
    for n_samples, copies in zip(range(1, len(group) + 1), samples, strict=False):
        group[n_samples - 1] = copies
    return n_samples

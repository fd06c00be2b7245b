"""Turning calls with a row for each sample into rows for each variant, in bounded memory.

Groups of samples are transposed one after another into a nameless file in a given folder. A block
of variants is then one read from each group. So all samples are read before the first block comes.
"""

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
    """Yield blocks of .bed rows, given each sample's copies as an array of n_variants."""
    # A group has a multiple of four samples, so that the groups' rows join at whole bytes.
    group_size = 4 * max(1, CALLS_AT_ONCE // 4 // n_variants)
    groups = _groups(iter(samples), (group_size, n_variants), np.int8)
    return _side_by_side((codes.encode(group.T) for group in groups), n_variants, folder)


def symbols_by_variant(
    samples: Iterable[np.ndarray], n_variants: int, folder: Path
) -> Iterator[np.ndarray]:
    """Yield blocks of uint16 (variants, samples), given each sample's array of n_variants."""
    group_size = max(1, CALLS_AT_ONCE // 4 // n_variants)
    groups = _groups(iter(samples), (group_size, n_variants), np.uint16)
    return _side_by_side((np.ascontiguousarray(group.T) for group in groups), n_variants, folder)


def _groups(
    samples: Iterator[np.ndarray], shape: tuple[int, int], dtype: type
) -> Iterator[np.ndarray]:
    """Yield the samples as the rows of one array, which is filled again for each group."""
    group: np.ndarray = np.empty(shape, dtype)
    while True:
        n_samples = 0
        for calls in itertools.islice(samples, len(group)):
            group[n_samples] = calls
            n_samples += 1
        if not n_samples:
            return
        yield group[:n_samples]


def _side_by_side(
    pieces: Iterable[np.ndarray], n_variants: int, folder: Path
) -> Iterator[np.ndarray]:
    """Join some arrays of n_variants rows from left to right, and yield that in blocks of rows."""
    widths = []  # of each piece's rows, in bytes
    with storage.writing(folder), tempfile.TemporaryFile(dir=folder) as file:
        for piece in pieces:
            file.write(piece.data)
            widths.append(piece.shape[1] * piece.itemsize)
            dtype = piece.dtype
        if not widths:
            return

        row_bytes = sum(widths)
        block_rows = max(1, CALLS_AT_ONCE // 4 // row_bytes)
        for start in range(0, n_variants, block_rows):
            rows = np.empty((min(block_rows, n_variants - start), row_bytes), np.uint8)
            left = 0  # the width of the earlier pieces together
            for width in widths:
                file.seek(left * n_variants + start * width)
                piece = np.frombuffer(file.read(len(rows) * width), np.uint8)
                rows[:, left : left + width] = piece.reshape(-1, width)
                left += width
            yield rows.view(dtype)

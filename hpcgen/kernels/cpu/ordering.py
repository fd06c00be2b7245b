"""Count kinship's A, D and T together: this allocates the layouts and calls lookups.py."""

from typing import NamedTuple

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.native import Kernel

WORD_MARKERS = 16  # whose calls of one sample fill a word
BLOCK_WORDS = 7  # of markers, which is the most whose sums fit a signed byte
BLOCK_MARKERS = BLOCK_WORDS * WORD_MARKERS
QUARTET_LINES = 155  # in the table of four markers. A block's tables stay in L2: 271 KiB

_KERNELS = "hpcgen.kernels.cpu.lookups"
_pack_rows = Kernel(_KERNELS, "pack_rows")
_sum_in_order = Kernel(_KERNELS, "sum_in_order")


class Scratch(NamedTuple):
    """The space in which the kernel works on 64 columns. Column 16 * b + l is byte b of lane l."""

    tables: np.ndarray  # uint32 (quartets of a block, QUARTET_LINES, LANES), with a byte a column
    # uint32 (rows, 2, 4, LANES): the sums of the blocks so far, for the even bytes and for the odd.
    # They are A and D in the halves of a lane, then T of the low half, and T of the high half.
    running: np.ndarray


def ordered_sums(beds: list[np.ndarray]) -> np.ndarray:
    """Return A, D and T as int32 (3, rows, columns), from the .bed rows of one or two strips.

    The rows' strip comes first, and the columns' last. If there is one, it meets itself, and only
    the upper triangle is right. Each is padded with missing calls to whole blocks of markers and
    to whole words of samples. There must be fewer than 2**15 markers.
    """
    rows = beds[0].view(np.uint32)
    columns = beds[-1].view(np.uint32)
    n_rows = LANES * rows.shape[1]
    # The spare words keep those of one sample from falling into the same set of the cache.
    calls = aligned((len(rows) // WORD_MARKERS, n_rows + LANES))
    _pack_rows(rows, calls)
    scratch = Scratch(
        aligned((BLOCK_MARKERS // 4, QUARTET_LINES, LANES)), aligned((n_rows, 2, 4, LANES))
    )
    out = aligned((3, n_rows, LANES * columns.shape[1]))
    _sum_in_order(calls.view(np.uint8), columns, len(beds) == 1, scratch, out)
    return out.view(np.int32)

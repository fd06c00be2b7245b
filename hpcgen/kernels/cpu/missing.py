"""Multiply pairs of vectors that miss few calls: this allocates the lists and calls gaps.py.

Plane 1 of a vector's terms is 1 except at its missing calls. So its product with a plane of another
vector is the sum of that whole plane, less its sum at those few fields. That gives three of a
pair's four products.
"""

from typing import NamedTuple

import numpy as np

from hpcgen.kernels import native
from hpcgen.kernels.cpu.layout import DENSE_CHUNK, LANES
from hpcgen.kernels.native import Kernel

# The share of missing calls up to which this takes less time than three dense products.
MOST_MISSING = 0.02 if native.has_feature("avx512vpopcntdq") else 0.05

_subtract_row_gaps = Kernel("hpcgen.kernels.cpu.gaps", "subtract_row_gaps")
_subtract_column_gaps = Kernel("hpcgen.kernels.cpu.gaps", "subtract_column_gaps")


class Gaps(NamedTuple):
    """The missing calls of some vectors of a block, with room to list those of a chunk of words."""

    called: np.ndarray  # uint32 (vectors, words): plane 1 of the block's terms
    in_use: np.ndarray  # uint32 (words / 2,): a bit for each field that is to be listed if missing
    chosen: np.ndarray  # int32: indices into the block
    entries: np.ndarray  # uint16: the lists, end to end
    starts: np.ndarray  # int64 (chosen + 1,): where each list starts


class SummedTerms:
    """A block's terms for Step.SIGNS, with both planes, and the sums of each vector's planes."""

    def __init__(self, terms: np.ndarray, in_groups: np.ndarray) -> None:
        """in_groups is plane 0 again, as (groups, words, LANES)."""
        self.terms = terms
        self.in_groups = in_groups
        nonzero = terms[0, :, 0::2]
        called = terms[1, :, 0::2]
        n_negative = _count_bits(nonzero & terms[0, :, 1::2])
        self.totals = np.stack([_count_bits(nonzero) - 2 * n_negative, _count_bits(called)])
        # Fields that no vector has, such as the padding, need not be listed.
        self.in_use = np.bitwise_or.reduce(called, axis=0)


def fill_products(
    rows: SummedTerms, chosen: np.ndarray, columns: SummedTerms, out: np.ndarray
) -> bool:
    """Fill out with the products that take plane 1, and return True, unless too much is missing.

    The products are of the chosen rows with all the columns. out is uint32 (3, at least as many
    rows, groups, LANES), in the order of a window's last three products.
    """
    in_use = rows.in_use | columns.in_use
    n_columns = columns.terms.shape[1]
    n_fields = int(_count_bits(in_use))
    n_row_gaps = int((n_fields - rows.totals[1, chosen]).sum())
    n_column_gaps = int((n_fields - columns.totals[1]).sum())
    # A column's gaps meet all the rows of the block, whether they are chosen or not.
    n_visits = n_row_gaps * n_columns + n_column_gaps * rows.terms.shape[1]
    if n_visits > MOST_MISSING * 2 * len(chosen) * n_columns * n_fields:
        return False

    def gaps(calls: SummedTerms, vectors: np.ndarray, n_gaps: int) -> Gaps:
        n_in_chunk = min(n_gaps, len(vectors) * 16 * DENSE_CHUNK)
        entries = np.empty(n_in_chunk + LANES, np.uint16)  # the kernel writes a little ahead
        return Gaps(calls.terms[1], in_use, vectors, entries, np.empty(len(vectors) + 1, np.int64))

    sums = out.view(np.int32).reshape(*out.shape[:2], -1)[:, : len(chosen), :n_columns]
    sums[0] = rows.totals[0, chosen, None]
    sums[1:] = columns.totals[:, None]
    _subtract_row_gaps(gaps(rows, chosen, n_row_gaps), columns.in_groups, out[1:])

    places = np.full(LANES * len(rows.in_groups), -1)
    places[chosen] = np.arange(len(chosen))
    column_gaps = gaps(columns, np.arange(n_columns, dtype=np.int32), n_column_gaps)
    _subtract_column_gaps(column_gaps, rows.in_groups, places, out[0])
    return True


def _count_bits(words: np.ndarray) -> np.ndarray:
    """Return the number of set bits along the last axis."""
    return np.bitwise_count(words).sum(axis=-1, dtype=np.int32)

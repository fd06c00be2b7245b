"""The kernels that take missing calls out of a pair's sums. See kernels/cpu/missing.py.

A gap is a field that a vector misses. Its entry in a list is 32 times the index of its word in a
chunk, plus its bit. The terms are those of Step.SIGNS, in kernels/vectors.py.
"""

import numpy as np

from hpcgen.kernels.cpu.bits import transpose_words
from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import DENSE_CHUNK, LANES
from hpcgen.kernels.cpu.missing import Gaps
from hpcgen.kernels.cpu.vector import Lanes, load, lowest_bit, popcount, store, words

_AT_ONCE = 4  # gaps that are listed without a branch

_new_square = stack_array(np.uint32, LANES, LANES)


@jit
def _list_gaps(gaps: Gaps, start: int) -> None:
    """List the gaps of the chosen vectors, in the chunk that begins at the word `start`."""
    in_use = gaps.in_use[start // 2 : (start + DENSE_CHUNK) // 2]
    end = 0
    for i in range(len(gaps.chosen)):
        gaps.starts[i] = end
        called = gaps.called[gaps.chosen[i], start:]
        for pair in range(len(in_use)):
            bits = np.int64(in_use[pair] & ~called[2 * pair])
            stop = end + popcount(bits)
            while True:
                for k in range(_AT_ONCE):
                    gaps.entries[np.uint64(end + k)] = 64 * pair + lowest_bit(bits)
                    bits &= bits - 1
                end += _AT_ONCE
                if end >= stop:
                    break
            end = stop
    gaps.starts[len(gaps.chosen)] = end


@jit
def _sum_at_gaps(gaps: Gaps, i: int, columns: np.ndarray) -> tuple[Lanes, Lanes]:
    """Return the sums of plane 0 and of plane 1 of LANES vectors, at the gaps of vector i.

    columns is a chunk of plane 0, as (words, LANES). There a missing call is a 0 with a sign.
    """
    entries = gaps.entries[gaps.starts[i] : gaps.starts[i + 1]]
    n_nonzero = n_signed = n_negative = words(0)
    for at in range(len(entries)):
        first = (entries[at] >> 5) * LANES
        bit = entries[at] & 31
        is_nonzero = load(columns, (0, first)) >> bit & 1
        is_signed = load(columns, (0, first + LANES)) >> bit & 1
        n_nonzero += is_nonzero
        n_signed += is_signed
        n_negative += is_nonzero & is_signed
    return n_nonzero - n_negative - n_negative, len(entries) - n_signed + n_negative


@jit
def subtract_row_gaps(gaps: Gaps, columns: np.ndarray, out: np.ndarray) -> None:
    """Subtract from out, (2, rows, groups, LANES), each plane of the columns at the rows' gaps."""
    for start in range(0, columns.shape[1], DENSE_CHUNK):
        _list_gaps(gaps, start)
        for group in range(len(columns)):
            chunk = columns[group, start:]  # which stays in L1
            for i in range(len(gaps.chosen)):
                signs, calls = _sum_at_gaps(gaps, i, chunk)
                store(out, (0, i, group, 0), load(out, (0, i, group, 0)) - signs)
                store(out, (1, i, group, 0), load(out, (1, i, group, 0)) - calls)


@jit
def subtract_column_gaps(gaps: Gaps, rows: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """Subtract from out, (rows, groups, LANES), plane 0 of the rows at the columns' gaps.

    rows has a whole block in groups, and places has each one's row of out, or else -1.
    """
    square = _new_square()
    for start in range(0, rows.shape[1], DENSE_CHUNK):
        _list_gaps(gaps, start)
        for row_group in range(len(rows)):
            chunk = rows[row_group, start:]
            for group in range(out.shape[1]):
                for k in range(LANES):
                    column = min(LANES * group + k, len(gaps.chosen) - 1)
                    store(square, (k, 0), _sum_at_gaps(gaps, column, chunk)[0])
                transpose_words(square)
                for k in range(LANES):
                    i = places[LANES * row_group + k]
                    if i >= 0:
                        store(out, (i, group, 0), load(out, (i, group, 0)) - load(square, (k, 0)))

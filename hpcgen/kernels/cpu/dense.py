"""The dense product of the CPU: a register tile whose multiply-add is a parameter.

A word of a row is broadcast, and meets the same word of LANES columns. So a lane is a pair, and
no sum runs across lanes. A step takes two words, and keeps two vectors of state.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import DENSE_TILE, LANES
from hpcgen.kernels.cpu.vector import Lanes, bitwise, load, popcounts, store, words


class Sum(NamedTuple):
    """Two zero words must leave its total as it is."""

    dtype: type
    zero: Callable  # (0) -> a vector
    step: Callable  # (low, high, row's words, columns' words) -> low, high
    total: Callable  # (low, high) -> a vector


_toggle = bitwise(lambda ones, a, b: ones ^ (a & b))
_carries = bitwise(lambda before, between, after: (before & ~between) | (between & ~after))


@jit
def _add_common_bits(ones: Lanes, twos: Lanes, row: tuple, column: tuple) -> tuple[Lanes, Lanes]:
    """Both words go into a carry-save adder, so that only its carries need a popcount."""
    between = _toggle(ones, row[0], column[0])
    after = _toggle(between, row[1], column[1])
    return after, twos + popcounts(_carries(ones, between, after))


@jit
def count_of(ones: Lanes, twos: Lanes) -> Lanes:
    return popcounts(ones) + twos + twos


AND_POPCOUNT = Sum(np.uint32, words, _add_common_bits, count_of)


def tile(kind: Sum, width: int) -> Any:
    """Make the product of DENSE_TILE // width rows with `width` vectors of columns."""
    height, (dtype, spread, step, total) = DENSE_TILE // width, kind
    new_state = stack_array(dtype, 2, DENSE_TILE, LANES)

    @jit
    def advance(rows: np.ndarray, columns: np.ndarray, w: int, state: np.ndarray) -> None:
        first, second = np.uint64(w), np.uint64(w + 1)  # unsigned: no test for negatives
        for k in range(DENSE_TILE):
            i, j = k // width, k % width
            row = spread(rows[i, first]), spread(rows[i, second])
            column = load(columns, (w, j * LANES)), load(columns, (w + 1, j * LANES))
            low, high = step(load(state, (0, k, 0)), load(state, (1, k, 0)), row, column)
            store(state, (0, k, 0), low)
            store(state, (1, k, 0), high)

    @jit
    def multiply(rows: np.ndarray, columns: np.ndarray, out: np.ndarray, at: int) -> None:
        """out[i, at + j] = rows[i] times vector j of the columns, over an even number of words.

        rows is (rows, words), columns (words, width * LANES) and out (rows, vectors, LANES).
        """
        state, stop = new_state(), len(columns)
        for k in range(DENSE_TILE):
            store(state, (0, k, 0), spread(0))
            store(state, (1, k, 0), spread(0))
        for w in range(0, stop - 2, 4):  # after two steps the state is back in its registers
            advance(rows, columns, w, state)
            advance(rows, columns, w + 2, state)
        if stop & 2:
            advance(rows, columns, stop - 2, state)
        for i in range(height):
            for j in range(width):
                low, high = load(state, (0, i * width + j, 0)), load(state, (1, i * width + j, 0))
                store(out, (i, at + j, 0), total(low, high))

    return multiply

"""The dense product of the CPU: a register tile whose multiply-add is a parameter.

A word of a row is broadcast, and meets the same word of LANES columns. So a lane is a pair, and
no sum runs across lanes. A step takes two words, and keeps two vectors of state. Each broadcast
word is used once, so that an instruction which overwrites an operand needs no copy.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hpcgen.kernels import native
from hpcgen.kernels.cpu import halves
from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import DENSE_TILE, LANES
from hpcgen.kernels.cpu.vector import (
    Lanes,
    bitwise,
    choose,
    doubles,
    floats,
    load,
    minimum,
    popcounts,
    prefetch,
    store,
    words,
)


class Sum(NamedTuple):
    """Two zero words must leave its total as it is."""

    dtype: type
    spread: Callable  # (a scalar) -> a vector
    step: Callable  # (low, high, the row's words, the columns' words) -> low, high
    total: Callable  # (low, high, the number of steps) -> a vector


_toggle = bitwise(lambda ones, a, b: ones ^ (a & b))
_carries = bitwise(lambda before, between, after: (before & ~between) | (between & ~after))
_toggle_unless = bitwise(lambda ones, a, b: ones ^ ~(a & b))
_signed_carries = bitwise(lambda sign, before, after: (before & ~after) | ~(before ^ after | sign))


@jit
def _add_popcounts(low: Lanes, high: Lanes, row: tuple, column: tuple) -> tuple[Lanes, Lanes]:
    return low + popcounts(row[0] & column[0]), high + popcounts(row[1] & column[1])


@jit
def _add_common_bits(ones: Lanes, twos: Lanes, row: tuple, column: tuple) -> tuple[Lanes, Lanes]:
    """Both words go into a carry-save adder, so that only its carries need a popcount."""
    between = _toggle(ones, row[0], column[0])
    after = _toggle(between, row[1], column[1])
    return after, twos + popcounts(_carries(ones, between, after))


def signs(sign: Callable) -> Sum:
    """The words are as in kernels/vectors.py. sign(row's, column's) says which products are -1."""

    @jit
    def step(ones: Lanes, twos: Lanes, row: tuple, column: tuple) -> tuple[Lanes, Lanes]:
        """One more than a product is 0, 1 or 2: two bits, for a carry-save adder."""
        after = _toggle_unless(ones, row[0], column[0])
        return after, twos + popcounts(_signed_carries(sign(row[1], column[1]), ones, after))

    return Sum(np.uint32, words, step, _signed_count)


@jit
def _add_minima(low: Lanes, high: Lanes, row: tuple, column: tuple) -> tuple[Lanes, Lanes]:
    return low + (minimum(column[0], row[0]) + minimum(column[1], row[1])), high


@jit
def _add_in_order(before: Lanes, total: Lanes, row: tuple, column: tuple) -> tuple[Lanes, Lanes]:
    """Each half of a lane scans its own markers, eight to a step; see kernels/samples.py.

    The row's bits choose among the column's so that each marker sets one bit more than its a.
    """
    plus, minus = column[0] & 0x00FF00FF, column[0] & 0xFF00FF00
    if_set, if_clear = minus | (minus >> 8 ^ 0x00FF00FF), plus << 8 | (plus ^ 0x00FF00FF)
    total = total + halves.dot(before, halves.popcounts(row[1] & column[1]))
    step = halves.add(halves.popcounts(choose(row[0], if_set, if_clear)), words(0xFFF8FFF8))
    return halves.add(before, step), total


@jit
def _add_reals_in_order(
    before: Lanes, total: Lanes, row: tuple, column: tuple
) -> tuple[Lanes, Lanes]:
    return before + row[0] * column[0], total + before * (row[1] * column[1])


_count = jit(lambda ones, twos, n_steps: popcounts(ones) + twos + twos)
_signed_count = jit(lambda ones, twos, n_steps: _count(ones, twos, n_steps) - 32 * n_steps)
_low = jit(lambda low, high, n_steps: low)
_high = jit(lambda low, high, n_steps: high)

PLAIN_POPCOUNT = Sum(np.uint32, words, _add_popcounts, jit(lambda low, high, n_steps: low + high))
SAVED_CARRIES = Sum(np.uint32, words, _add_common_bits, _count)
# The adder saves one instruction in six, but Zen 4 does logic of three inputs at half speed.
_is_zen4 = native.processor()[0] == "znver4" and native.has_feature("avx512vpopcntdq")
AND_POPCOUNT = PLAIN_POPCOUNT if _is_zen4 else SAVED_CARRIES
MINIMA = Sum(np.float32, floats, _add_minima, _low)
DOUBLE_MINIMA = Sum(np.float64, doubles, _add_minima, _low)
ORDER = Sum(np.uint32, words, _add_in_order, _high)
REAL_ORDER = Sum(np.float64, doubles, _add_reals_in_order, _high)


def tile(kind: Sum, adds: bool = False, looks_ahead: bool = False) -> Any:
    """Make the product of DENSE_TILE rows with LANES columns. It sets out, or adds to it.

    If it looks_ahead, it meanwhile brings the rows that follow into the cache.
    """
    dtype, spread, step, total = kind
    new_state = stack_array(dtype, 2, DENSE_TILE, LANES)

    @jit
    def advance(rows: np.ndarray, columns: np.ndarray, w: int, state: np.ndarray) -> None:
        first, second = np.uint64(w), np.uint64(w + 1)  # unsigned: no test for negatives
        column = load(columns, (w, 0)), load(columns, (w + 1, 0))
        for i in range(DENSE_TILE):
            row = spread(rows[i, first]), spread(rows[i, second])
            low, high = step(load(state, (0, i, 0)), load(state, (1, i, 0)), row, column)
            store(state, (0, i, 0), low)
            store(state, (1, i, 0), high)

    @jit
    def multiply(rows: np.ndarray, columns: np.ndarray, out: np.ndarray, at: int) -> None:
        """out[i, at] = rows[i] times the columns, which have an even number of words.

        rows is (rows, words), columns (words, LANES) and out (rows, any, LANES).
        """
        state, n_words = new_state(), len(columns)
        for i in range(DENSE_TILE):
            store(state, (0, i, 0), spread(0))
            store(state, (1, i, 0), spread(0))
        for w in range(0, n_words - 2, 4):  # after two steps the state is back in its registers
            if looks_ahead:
                prefetch(rows, (DENSE_TILE, w * DENSE_TILE))
                prefetch(rows, (DENSE_TILE, w * DENSE_TILE + LANES))
            advance(rows, columns, w, state)
            advance(rows, columns, w + 2, state)
        if n_words & 2:
            advance(rows, columns, n_words - 2, state)
        for i in range(DENSE_TILE):
            sums = total(load(state, (0, i, 0)), load(state, (1, i, 0)), n_words // 2)
            store(out, (i, at, 0), load(out, (i, at, 0)) + sums if adds else sums)

    return multiply

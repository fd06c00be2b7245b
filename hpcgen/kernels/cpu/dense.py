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
    byte_popcounts,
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
    """A kind of multiply-add for the tile, with its state of two vectors, low and high.

    A step on two zero words must leave the total as it is.
    """

    dtype: type
    spread: Callable  # (a scalar) -> a vector
    step: Callable  # (low, high, the row's words, the columns' words) -> low, high
    total: Callable  # (low, high, the number of steps) -> a vector
    narrow_rows: int  # how many rows' state fits the registers at once, without AVX-512
    most_words: int = 0  # if the state can overflow: a multiple of four that it holds


# With no instruction for the popcount of a lane, carries are counted in bytes, at up to 8 a step.
_IN_BYTES = not native.has_feature("avx512vpopcntdq")
_MOST_WORDS = 60 if _IN_BYTES else 0
_count_carries = byte_popcounts if _IN_BYTES else popcounts

# The parts of a carry-save adder, each of which is one instruction with AVX-512.
_toggle = bitwise(lambda ones, a, b: ones ^ (a & b))
_carries = bitwise(lambda before, between, after: (before & ~between) | (between & ~after))
_toggle_unless = bitwise(lambda ones, a, b: ones ^ ~(a & b))
_signed_carries = bitwise(lambda sign, before, after: (before & ~after) | ~(before ^ after | sign))


@jit
def _add_popcounts(low: Lanes, high: Lanes, row: tuple, column: tuple) -> tuple[Lanes, Lanes]:
    """Add the common bits of the first words to low, and those of the second words to high."""
    return low + popcounts(row[0] & column[0]), high + popcounts(row[1] & column[1])


@jit
def _add_common_bits(ones: Lanes, twos: Lanes, row: tuple, column: tuple) -> tuple[Lanes, Lanes]:
    """Add the common bits of both words by a carry-save adder, whose carries alone are counted."""
    between = _toggle(ones, row[0], column[0])
    after = _toggle(between, row[1], column[1])
    return after, twos + _count_carries(_carries(ones, between, after))


def signs(sign: Callable) -> Sum:
    """Return the Sum of products of -1, 0 and 1, whose words are laid out as in kernels/vectors.py.

    sign(the row's sign word, the column's) says which products are -1.
    """

    @jit
    def step(ones: Lanes, twos: Lanes, row: tuple, column: tuple) -> tuple[Lanes, Lanes]:
        """Add one more than each product. That is 0, 1 or 2: two bits for a carry-save adder."""
        after = _toggle_unless(ones, row[0], column[0])
        return after, twos + _count_carries(_signed_carries(sign(row[1], column[1]), ones, after))

    return Sum(np.uint32, words, step, _signed_count, narrow_rows=2, most_words=_MOST_WORDS)


@jit
def _add_minima(low: Lanes, high: Lanes, row: tuple, column: tuple) -> tuple[Lanes, Lanes]:
    """Add the minima of both words to low."""
    return low + (minimum(column[0], row[0]) + minimum(column[1], row[1])), high


@jit
def _add_halves(low: Lanes, high: Lanes, row: tuple, column: tuple) -> tuple[Lanes, Lanes]:
    """Add the products of the first words' 16-bit halves to low, and the second words' to high."""
    return low + halves.dot(row[0], column[0]), high + halves.dot(row[1], column[1])


@jit
def _add_reals_in_order(
    before: Lanes, total: Lanes, row: tuple, column: tuple
) -> tuple[Lanes, Lanes]:
    """Advance the sum of a[k] d[l] over k < l by one marker. before is the sum of a so far."""
    return before + row[0] * column[0], total + before * (row[1] * column[1])


@jit
def _count(ones: Lanes, twos: Lanes, n_steps: int) -> Lanes:
    """Return the number of bits that have gone into a carry-save adder."""
    if _IN_BYTES:
        twos = halves.dot((twos & 0x00FF00FF) + (twos >> 8 & 0x00FF00FF), words(0x00010001))
    return popcounts(ones) + twos + twos


# The signs' step adds one more than each product, which makes 32 too many in each step.
_signed_count = jit(lambda ones, twos, n_steps: _count(ones, twos, n_steps) - 32 * n_steps)
_low = jit(lambda low, high, n_steps: low)
_high = jit(lambda low, high, n_steps: high)
_both = jit(lambda low, high, n_steps: low + high)

PLAIN_POPCOUNT = Sum(np.uint32, words, _add_popcounts, _both, narrow_rows=2)
SAVED_CARRIES = Sum(
    np.uint32, words, _add_common_bits, _count, narrow_rows=2, most_words=_MOST_WORDS
)
# The adder saves one instruction in six, but Zen 4 and 5 are slower at logic of three inputs.
_is_zen = native.processor()[0] in ("znver4", "znver5") and native.has_feature("avx512vpopcntdq")
AND_POPCOUNT = PLAIN_POPCOUNT if _is_zen else SAVED_CARRIES
MINIMA = Sum(np.float32, floats, _add_minima, _low, narrow_rows=4)
DOUBLE_MINIMA = Sum(np.float64, doubles, _add_minima, _low, narrow_rows=2)
HALVES = Sum(np.uint32, words, _add_halves, _both, narrow_rows=2)
REAL_ORDER = Sum(np.float64, doubles, _add_reals_in_order, _high, narrow_rows=1)


def tile(kind: Sum, adds: bool = False, looks_ahead: bool = False) -> Any:
    """Return a kernel that multiplies DENSE_TILE rows with LANES columns.

    The kernel adds to its output if `adds` is set, and otherwise overwrites it. If looks_ahead is
    set, it meanwhile brings the rows that follow into the cache.
    """
    dtype, spread, step, total, narrow_rows, most_words = kind
    height = DENSE_TILE if native.has_feature("avx512f") else narrow_rows
    new_state = stack_array(dtype, 2, height, LANES)

    @jit
    def advance(rows: np.ndarray, columns: np.ndarray, w: int, state: np.ndarray) -> None:
        """Take one step, on the words w and w + 1 of each of `height` rows."""
        first, second = np.uint64(w), np.uint64(w + 1)  # unsigned: no test for negatives
        # Through row 0, since LLVM does not know that a row has LANES words.
        column = load(columns, (0, w * LANES)), load(columns, (0, (w + 1) * LANES))
        for i in range(height):
            row = spread(rows[i, first]), spread(rows[i, second])
            low, high = step(load(state, (0, i, 0)), load(state, (1, i, 0)), row, column)
            store(state, (0, i, 0), low)
            store(state, (1, i, 0), high)

    @jit
    def sweep(
        rows: np.ndarray, columns: np.ndarray, start: int, stop: int, out: np.ndarray, at: int
    ) -> None:
        """Multiply `height` rows over the words start .. stop, and put the sums in out[:, at]."""
        state = new_state()
        for i in range(height):
            store(state, (0, i, 0), spread(0))
            store(state, (1, i, 0), spread(0))
        for w in range(start, stop - 2, 4):  # after two steps the state is back in its registers
            if looks_ahead:
                for ahead in range(0, 4 * height, LANES):
                    prefetch(rows, (DENSE_TILE, w * height + ahead))
            advance(rows, columns, w, state)
            advance(rows, columns, w + 2, state)
        if stop & 2:
            advance(rows, columns, stop - 2, state)
        for i in range(height):
            sums = total(load(state, (0, i, 0)), load(state, (1, i, 0)), (stop - start) // 2)
            store(out, (i, at, 0), load(out, (i, at, 0)) + sums if adds or start else sums)

    @jit
    def multiply(rows: np.ndarray, columns: np.ndarray, out: np.ndarray, at: int) -> None:
        """Put the products of rows[i] with the columns in out[i, at].

        rows is (rows, words), columns is (words, LANES) and out is (rows, any, LANES). The columns
        must have an even number of words.
        """
        # If the state can overflow, sweep the words in spans that it can hold.
        n_words = len(columns)
        for span in range(max(1, -(-n_words // most_words)) if most_words else 1):
            start = span * most_words
            stop = min(start + most_words, n_words) if most_words else n_words
            for first in range(0, DENSE_TILE, height):
                sweep(rows[first:], columns, start, stop, out[first:], at)

    return multiply

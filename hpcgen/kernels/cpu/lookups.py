"""The kernels of kinship's ordered sum T, by the method of the Four Russians. See ordering.py.

A sample has one of 256 patterns of calls at a quartet of markers. For 64 columns, a table holds
the quartet's A, D and T with every pattern, as lines with a byte for each column. A row then takes
four markers in three look-ups, and needs no popcount. Two runs of markers join as T + T' + A D',
so that is one multiplication for each quartet. It is done in bytes within a block of markers, and
in wider sums from one block to the next. kernels/samples.py defines z, w, a and d.
"""

import numpy as np

from hpcgen.kernels.cpu import halves
from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.layout import LANES, LINE_STEP
from hpcgen.kernels.cpu.ordering import (
    BLOCK_MARKERS,
    BLOCK_WORDS,
    QUARTET_LINES,
    WORD_MARKERS,
    Scratch,
)
from hpcgen.kernels.cpu.vector import Lanes, load, prefetch, store, words

_SHIFTS = np.arange(0, 32, 2, dtype=np.uint32)  # of the calls in a word of a .bed row
_LOW_BITS = 0x01010101  # of the bytes
_POSITIVE, _MISSING, _HETEROZYGOUS, _NEGATIVE = range(4)  # the calls, as a .bed file codes them

# A table opens with a line of zeros and one of set bits. Then each marker has four, which are
# indexed by a row's call: the column's z, a mask of its w, its w, and its -z.
_ZEROS = 0
_ALL_SET = 1
_FIRST_MARKER = 2
_W_MASK = _MISSING  # a missing call adds nothing, so its place is free
_N_GIVEN = _FIRST_MARKER + 4 * 4


def _plan_table() -> tuple[np.ndarray, np.ndarray]:
    """Return how to make the rest of a table, and the lines (3, 256) of each pattern's A, D and T.

    Each further line is x + (y & mask), for three earlier lines, which the first array names. All
    are given as LINE_STEP times their number. Patterns share a line wherever they can.
    """
    made: dict[tuple[int, int, int], int] = {}

    def add(x: int, y: int, mask: int = _ALL_SET) -> int:
        if y == _ZEROS or (x, mask) == (_ZEROS, _ALL_SET):
            return max(x, y)
        return made.setdefault((x, y, mask), _N_GIVEN + len(made))

    lines = []
    for pattern in range(256):
        a = d = t = _ZEROS
        for k in range(4):
            call = pattern >> 2 * k & 3
            marker = _FIRST_MARKER + 4 * k
            if call == _HETEROZYGOUS:
                t = add(t, a, marker + _W_MASK)
                d = add(d, marker + call)
            elif call != _MISSING:
                a = add(a, marker + call)
        lines.append((a, d, t))
    assert _N_GIVEN + len(made) == QUARTET_LINES
    steps = np.array(list(made), np.uint16)
    return LINE_STEP * steps, LINE_STEP * np.array(lines, np.uint16).T.copy()


_STEPS, _LINES = _plan_table()


@jit
def _line(table: np.ndarray, at: int) -> Lanes:
    """Return the line of a table that an entry of _STEPS or _LINES names."""
    return load(table, (0, at * (LANES // LINE_STEP)))


@jit
def _spread_calls(word: int) -> Lanes:
    """Return the 16 calls in a word of a .bed row, one in each lane."""
    return words(word) >> load(_SHIFTS, (0,)) & 3


@jit
def pack_rows(bed: np.ndarray, calls: np.ndarray) -> None:
    """Fill calls, (words of markers, samples), from .bed rows as uint32. A byte is a pattern."""
    for at in range(len(calls)):
        for w in range(bed.shape[1]):
            packed = words(0)
            for k in range(WORD_MARKERS):
                packed = packed | _spread_calls(bed[WORD_MARKERS * at + k, w]) << 2 * k
            store(calls, (at, LANES * w), packed)


@jit
def _fill_table(bed: np.ndarray, first_word: int, table: np.ndarray) -> None:
    """Fill the table of the first four .bed rows, for the 64 columns from a word on."""
    store(table, (_ZEROS, 0), words(0))
    store(table, (_ALL_SET, 0), ~words(0))
    for k in range(4):
        prefetch(bed, (BLOCK_MARKERS + k, first_word))
        calls = words(0)
        for byte in range(4):  # past the end of the strip, its last word is repeated
            word = bed[k, min(first_word + byte, bed.shape[1] - 1)]
            calls = calls | _spread_calls(word) << 8 * byte
        low = calls & _LOW_BITS
        high = calls >> 1 & _LOW_BITS
        positive = (low | high) ^ _LOW_BITS
        negative = low & high
        heterozygous = high & ~low
        marker = _FIRST_MARKER + 4 * k
        store(table, (marker + _POSITIVE, 0), positive | negative * 0xFF)
        store(table, (marker + _NEGATIVE, 0), negative | positive * 0xFF)
        store(table, (marker + _HETEROZYGOUS, 0), heterozygous)
        store(table, (marker + _W_MASK, 0), heterozygous * 0xFF)
    for step in range(len(_STEPS)):
        addend = _line(table, _STEPS[step, 1]) & _line(table, _STEPS[step, 2])
        line = halves.add_bytes(_line(table, _STEPS[step, 0]), addend)
        store(table, (_N_GIVEN + step, 0), line)


@jit
def _join_block(running: np.ndarray, parity: int, a: Lanes, d: Lanes, t: Lanes) -> None:
    """Add a block's sums, which are in the halves of the lanes, to a row's running sums."""
    before = load(running, (parity, 0, 0))
    store(running, (parity, 0, 0), halves.add(before, a))
    store(running, (parity, 1, 0), halves.add(load(running, (parity, 1, 0)), d))
    low = halves.dot(before, d & 0xFFFF) + halves.dot(t, words(1))
    high = halves.dot(before, d & 0xFFFF0000) + halves.dot(t, words(0x10000))
    store(running, (parity, 2, 0), load(running, (parity, 2, 0)) + low)
    store(running, (parity, 3, 0), load(running, (parity, 3, 0)) + high)


@jit
def _add_block(calls: np.ndarray, row: int, tables: np.ndarray, running: np.ndarray) -> None:
    """Look up a row's patterns in a block's tables, and add their sums to its running sums."""
    a = d = within = words(0)  # in bytes; `within` has the pairs that lie in one quartet
    between = even_between = words(0)  # in halves: the other pairs, of both bytes and of the even
    for w in range(BLOCK_WORDS):
        for k in range(4):
            pattern = calls[w, np.uint64(4 * row + k)]
            table = tables[4 * w + k]
            next_d = _line(table, _LINES[1, pattern])
            between = halves.add(between, halves.dot_bytes(next_d, a))
            even_between = halves.add(even_between, halves.dot_bytes(next_d & 0x00FF00FF, a))
            d = halves.add_bytes(d, next_d)
            a = halves.add_bytes(a, _line(table, _LINES[0, pattern]))
            within = halves.add_bytes(within, _line(table, _LINES[2, pattern]))

    even_t = halves.add(even_between, halves.even_bytes(within))
    odd_t = halves.add(halves.subtract(between, even_between), halves.odd_bytes(within))
    _join_block(running, 0, halves.even_bytes(a), d & 0x00FF00FF, even_t)
    _join_block(running, 1, halves.odd_bytes(a), halves.odd_bytes(d), odd_t)


@jit
def sum_in_order(
    calls: np.ndarray, bed: np.ndarray, only_upper: int, scratch: Scratch, out: np.ndarray
) -> None:
    """Fill out with A, D and T, for the rows of pack_rows and the columns of some .bed rows.

    calls is seen as uint8, and bed as uint32.
    """
    tables, running = scratch
    for first_word in range(0, bed.shape[1], 4):
        n_rows = min(len(running), LANES * (first_word + 4)) if only_upper else len(running)
        for at in range(8 * n_rows):
            store(running, (0, 0, 0, at * LANES), words(0))

        for block in range(len(bed) // BLOCK_MARKERS):
            for quartet in range(len(tables)):
                _fill_table(bed[block * BLOCK_MARKERS + 4 * quartet :], first_word, tables[quartet])
            block_calls = calls[block * BLOCK_WORDS :]
            for row in range(n_rows):
                prefetch(block_calls, (row & 7, 4 * (row + 2 * LANES)))
                _add_block(block_calls, row, tables, running[row])

        # Widen the sums, and put each byte's columns in their place.
        for row in range(n_rows):
            for byte in range(min(4, bed.shape[1] - first_word)):
                sums = running[row, byte & 1]
                half = words(0x10000 if byte & 2 else 1)
                column = LANES * (first_word + byte)
                store(out, (0, row, column), halves.dot(load(sums, (0, 0)), half))
                store(out, (1, row, column), halves.dot(load(sums, (1, 0)), half))
                store(out, (2, row, column), load(sums, (2 + byte // 2, 0)))

"""The kernels of kernels/packed.py, which look sums up and multiply nothing.

Four calls are a byte, and can take only 81 values once the missing ones have been set aside. So the
81 sums of their four lines are tabulated, and a byte then costs one addition of a line. A table
serves up to TILE bytes, and the four tables of a word stay in the first cache.

The same sweep serves both products. They differ only in how the words are transposed before it.
Missing calls are few, and are added one by one from a list.
"""

import numpy as np

from hpcgen.kernels.cpu.bits import transpose_calls, transpose_words
from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.vector import load, lowest_bit, popcount, store
from hpcgen.kernels.packed import STRIP, TILE, WORD

_STRIPS_PER_TILE = TILE // STRIP
_LOW_BITS = 0x55555555
_TABLE = 0b10101010 + 1  # lines. A byte is its own index, and those with a missing call are unused

_new_square = stack_array(np.uint32, LANES, LANES)
_new_tables = stack_array(np.int32, 4 * _TABLE, LANES)
_new_sums = stack_array(np.int32, TILE, LANES)
_new_words = stack_array(np.uint32, LANES, TILE + LANES)  # spread over the cache by the spare line


@jit
def _bed_word(row: np.ndarray, samples: np.ndarray, first: int) -> np.int64:
    """Return the .bed codes of the WORD samples from samples[first]. Padding has no copy of A1."""
    last = first + WORD - 1
    if last < len(samples) and samples[last] - samples[first] == WORD - 1:
        start = np.uint64(samples[first] >> 2)
        word = np.int64(row[np.uint64(samples[last] >> 2)]) << 32
        for byte in range(4):
            word |= np.int64(row[start + np.uint64(byte)]) << 8 * byte
        return word >> 2 * (samples[first] & 3)

    word = np.int64(-1)
    for place in range(min(last, len(samples) - 1), first - 1, -1):
        sample = samples[np.uint64(place)]
        word = word << 2 | row[np.uint64(sample >> 2)] >> 2 * (sample & 3) & 3
    return word


@jit
def pack_strips(rows: np.ndarray, samples: np.ndarray, calls: np.ndarray) -> int:
    """Fill packed calls from some samples of .bed rows, and return the number that are missing."""
    n_missing = 0
    for variant in range(calls.shape[1]):
        for strip in range(len(calls)):
            for lane in range(LANES):
                word = np.int64(0)
                if variant < len(rows):
                    # Inverting turns 11, 10, 00 and 01 into 00, 01, 11 and 10. Then the last two
                    # change places, which leaves 0, 1, 2 and MISSING.
                    word = ~_bed_word(rows[variant], samples, STRIP * strip + WORD * lane)
                    word ^= word >> 1 & _LOW_BITS
                calls[strip, variant, lane] = word
                n_missing += popcount(word & word >> 1 & _LOW_BITS)
    return n_missing


@jit
def list_missing(calls: np.ndarray, missing: np.ndarray, starts: np.ndarray) -> None:
    """Replace each missing call by 0 copies, and list those calls tile by tile.

    Each entry of `missing` is TILE times a sample's place in its tile, plus a variant. The entries
    of tile t are those from starts[t] to starts[t + 1].
    """
    n_listed = 0
    for strip in range(len(calls)):
        first_sample = strip % _STRIPS_PER_TILE * STRIP
        for variant in range(calls.shape[1]):
            for lane in range(LANES):
                word = np.int64(calls[strip, variant, lane])
                flags = word & word >> 1 & _LOW_BITS
                calls[strip, variant, lane] = word ^ 3 * flags
                while flags:
                    sample = first_sample + WORD * lane + (lowest_bit(flags) >> 1)
                    missing[n_listed] = TILE * sample + variant
                    n_listed += 1
                    flags &= flags - 1
        starts[strip // _STRIPS_PER_TILE + 1] = n_listed


@jit
def _tabulate(lines: np.ndarray, tables: np.ndarray) -> None:
    """Fill four tables with the sums that each four of WORD lines give for every byte of calls."""
    for table in range(4):
        first = load(lines, (4 * table, 0))
        second = load(lines, (4 * table + 1, 0))
        third = load(lines, (4 * table + 2, 0))
        fourth = load(lines, (4 * table + 3, 0))
        for d in range(3):
            for c in range(3):
                for b in range(3):
                    total = fourth * d + third * c + second * b
                    place = _TABLE * table + 64 * d + 16 * c + 4 * b
                    store(tables, (place, 0), total)
                    store(tables, (place + 1, 0), total + first)
                    store(tables, (place + 2, 0), total + first + first)


@jit
def _sweep(words: np.ndarray, n_words: int, tables: np.ndarray, sums: np.ndarray) -> None:
    """Add to each line of the sums what the tables hold for the four bytes of its word."""
    for place in range(n_words):
        word = np.int64(words[place])
        total = load(sums, (place, 0))
        for byte in range(4):
            total += load(tables, (_TABLE * byte + (word >> 8 * byte & 255), 0))
        store(sums, (place, 0), total)


@jit
def _copy_square(source: np.ndarray, square: np.ndarray) -> None:
    for row in range(LANES):
        store(square, (row, 0), load(source, (row, 0)))


@jit
def _clear(sums: np.ndarray, n_lines: int) -> None:
    for place in range(n_lines):
        for lane in range(LANES):
            sums[place, lane] = 0


@jit
def _add_wide(sums: np.ndarray, totals: np.ndarray) -> None:
    for place in range(len(totals)):
        for lane in range(LANES):
            totals[place, lane] += sums[place, lane]


@jit
def sum_by_variant(
    calls: np.ndarray,
    missing: np.ndarray,
    starts: np.ndarray,
    lines: np.ndarray,
    of_copies: np.ndarray,
    of_missing: np.ndarray,
) -> None:
    """Add each variant's two sums of one group's lines (samples, LANES) to two int64 arrays."""
    square = _new_square()
    tables = _new_tables()
    sums = _new_sums()
    words = _new_words()
    n_variants = calls.shape[1]
    for tile in range(len(starts) - 1):
        _clear(sums, n_variants)
        for strip in range(_STRIPS_PER_TILE * tile, _STRIPS_PER_TILE * (tile + 1)):
            # Put the variants' words of the same samples side by side.
            for group in range(n_variants // LANES):
                _copy_square(calls[strip, LANES * group :], square)
                transpose_words(square)
                for lane in range(LANES):
                    store(words, (lane, LANES * group), load(square, (lane, 0)))
            for lane in range(LANES):
                _tabulate(lines[STRIP * strip + WORD * lane :], tables)
                _sweep(words[lane], n_variants, tables, sums)
        _add_wide(sums, of_copies)

        if starts[tile + 1] > starts[tile]:
            _clear(sums, n_variants)
            for entry in missing[starts[tile] : starts[tile + 1]]:
                sample, variant = TILE * tile + np.int64(entry // TILE), np.int64(entry % TILE)
                store(sums, (variant, 0), load(sums, (variant, 0)) + load(lines, (sample, 0)))
            _add_wide(sums, of_missing)


@jit
def add_by_sample(
    calls: np.ndarray,
    missing: np.ndarray,
    starts: np.ndarray,
    for_copies: np.ndarray,
    for_missing: np.ndarray,
    shifts: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each sample's sum of one group's weights (variants, LANES) to its int64 totals."""
    square = _new_square()
    tables = _new_tables()
    sums = _new_sums()
    words = _new_words()
    for tile in range(len(starts) - 1):
        _clear(sums, TILE)
        for group in range(calls.shape[1] // WORD):
            # Give each sample one word, with its calls of these variants.
            for strip in range(_STRIPS_PER_TILE):
                _copy_square(calls[_STRIPS_PER_TILE * tile + strip, WORD * group :], square)
                transpose_calls(square)
                transpose_words(square)
                for lane in range(LANES):
                    store(words, (0, STRIP * strip + WORD * lane), load(square, (lane, 0)))
            _tabulate(for_copies[WORD * group :], tables)
            _sweep(words[0], TILE, tables, sums)

        for entry in missing[starts[tile] : starts[tile + 1]]:
            sample, variant = np.int64(entry // TILE), np.int64(entry % TILE)
            store(sums, (sample, 0), load(sums, (sample, 0)) + load(for_missing, (variant, 0)))
        tile_totals = totals[TILE * tile :]
        for place in range(TILE):
            for lane in range(LANES):
                tile_totals[place, lane] += np.int64(sums[place, lane]) << shifts[lane]

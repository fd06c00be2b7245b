"""The kernels of CpuMultiplier: its blocked products and its screens. See kernels/vectors.py."""

from typing import Any

import numpy as np

from hpcgen.kernels.cpu import dense
from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import DENSE_CHUNK, DENSE_GROUPS, DENSE_TILE, LANES
from hpcgen.kernels.cpu.scan import lanes_between
from hpcgen.kernels.cpu.vector import (
    Lanes,
    floats,
    load,
    lowest_bit,
    minimum,
    store,
    to_float,
)
from hpcgen.kernels.vectors import NO_PIVOT, ORDERED_BYTES, Context, Hits, Window

_EVEN_LANES = np.tile(np.array([2**32 - 1, 0], np.uint32), LANES // 2)


@jit
def _fold_signs(a: Lanes, b: Lanes) -> Lanes:
    """Return the product of two vectors of -1, 0 and 1, in the layout of Step.SIGNS."""
    even = load(_EVEN_LANES, (0,))
    return (a & b & even) | ((a ^ b) & ~even)


_unfolded = jit(lambda row, pivot: row)


def _product(kind: dense.Sum, fold: Any = _unfolded, chunk: int = DENSE_CHUNK) -> Any:
    """Return a kernel that multiplies a window by a kind of Sum, `chunk` words at a time.

    fold(row, pivot) joins a pivot to the rows. A sum that depends on the order of its words must
    fit in one chunk.
    """
    multiply = dense.tile(kind, adds=True)
    new_rows = stack_array(kind.dtype, DENSE_TILE, chunk + LANES)  # an odd number of lines
    n_held = max(2, DENSE_GROUPS * DENSE_CHUNK // chunk // (np.dtype(kind.dtype).itemsize // 4))

    @jit
    def product(
        rows: np.ndarray, pivot: np.ndarray, columns: np.ndarray, window: Window, sums: np.ndarray
    ) -> None:
        """Add the window's products to sums, (rows, groups, LANES), padded to DENSE_TILE rows.

        A chunk of the tile's rows stays in L1, and the same chunk of some groups of columns in L2.
        """
        tile = new_rows()
        n_rows = len(window.rows)
        n_groups = len(window.groups)
        for first_group in range(0, n_groups, n_held):
            last_group = min(first_group + n_held, n_groups) - 1
            for start in range(0, rows.shape[1], chunk):
                stop = min(start + chunk, rows.shape[1])
                for first in range(0, n_rows, DENSE_TILE):
                    least_group = (window.after[first] + 1) // LANES
                    if window.groups[last_group] < least_group:
                        break
                    # Copy a chunk of the tile's rows, and fold any pivot into them.
                    for i in range(DENSE_TILE):
                        row = rows[window.rows[min(first + i, n_rows - 1)]]
                        for w in range(start, stop, LANES):
                            row_words = load(row, (w,))
                            if window.pivot != NO_PIVOT:
                                row_words = fold(row_words, load(pivot, (w,)))
                            store(tile, (i, w - start), row_words)
                    for g in range(first_group, last_group + 1):
                        if window.groups[g] >= least_group:
                            multiply(tile, columns[window.groups[g], start:stop], sums[first:], g)

    return product


product_signs = _product(dense.signs(jit(lambda row, column: row ^ column)), _fold_signs)
# These two serve where only the rows, or only the columns, can be negative.
product_signed_rows = _product(dense.signs(jit(lambda row, column: row)), _fold_signs)
product_signed_columns = _product(dense.signs(jit(lambda row, column: column)), _fold_signs)

product_minima = _product(dense.MINIMA, minimum)
product_double_minima = _product(dense.DOUBLE_MINIMA, minimum)
product_bits = _product(dense.AND_POPCOUNT)
product_halves = _product(dense.HALVES)
product_real_order = _product(dense.REAL_ORDER, chunk=ORDERED_BYTES // 8)


@jit
def _short_of_minima(
    sums: np.ndarray, i: int, g: int, window: Window, context: Context, limits: np.ndarray
) -> int:
    """Return the lanes in which the sum of minima of row i and group g is below its limit."""
    scales = context.scales
    scale = scales[0, 0, window.rows[i]] + scales[1, 0, max(window.pivot, 0)]
    least = (load(scales, (2, 0, window.groups[g] * LANES)) + scale) * limits[0]
    return load(sums, (0, i, g, 0)) < least


def _short_of_alleles(way: int) -> Any:
    """Return a function that finds the lanes in which no tally of alleles reaches its limit.

    way is the number of vectors in a tuple. The arguments are those of _short_of_minima.
    """
    n_terms = 2**way
    new_tallies = stack_array(np.float32, n_terms, LANES)

    @jit
    def to_alleles(tallies: np.ndarray, stride: int, zero: Lanes, one: Lanes) -> None:
        """Turn one vector's two terms into the tallies of its alleles, times their weights."""
        for pair in range(n_terms // 2):
            at = pair + (pair & -stride)
            signed = load(tallies, (at, 0))
            called = load(tallies, (at + stride, 0))
            store(tallies, (at, 0), (called - signed) * zero)
            store(tallies, (at + stride, 0), (called + signed) * one)

    @jit
    def short(
        sums: np.ndarray, i: int, g: int, window: Window, context: Context, limits: np.ndarray
    ) -> int:
        tallies = new_tallies()
        scales = context.scales
        strides = context.strides
        row = window.rows[i]
        pivot = max(window.pivot, 0)
        column = window.groups[g] * LANES
        # Each term is either one of the products or known in advance.
        for term in range(n_terms):
            if term < len(sums):
                value = to_float(load(sums, (term, i, g, 0)))
            else:
                at = np.uint64(strides[term, 0] + strides[term, 1] * row + strides[term, 2] * pivot)
                if strides[term, 3]:
                    value = to_float(load(context.known, (at + np.uint64(column),)))
                else:
                    value = floats(context.known[at])
            store(tallies, (term, 0), value)
        # Turn the terms into tallies, one vector of the tuple at a time.
        n_called = load(tallies, (n_terms - 1, 0))
        to_alleles(tallies, n_terms // 2, floats(scales[0, 0, row]), floats(scales[0, 1, row]))
        if way == 3:
            to_alleles(tallies, 2, floats(scales[1, 0, pivot]), floats(scales[1, 1, pivot]))
        to_alleles(tallies, 1, load(scales, (2, 0, column)), load(scales, (2, 1, column)))
        # A tuple falls short only if it does so for every limit.
        both = load(tallies, (0, 0)) + load(tallies, (n_terms - 1, 0))
        lanes = both < n_called * limits[n_terms]
        for alleles in range(n_terms):
            lanes &= load(tallies, (alleles, 0)) < n_called * limits[alleles]
        return lanes

    return short


def _screen(falls_short: Any) -> Any:
    """Return a kernel that keeps the tuples of a window, except those that falls_short finds."""

    @jit
    def screen(
        sums: np.ndarray,
        window: Window,
        context: Context,
        limits: np.ndarray,
        cursor: np.ndarray,
        out: Hits,
    ) -> int:
        """Screen rows from cursor[0] on while another fits in out; return the number of hits."""
        n = 0
        groups = window.groups
        while cursor[0] < len(window.rows) and n + LANES * len(groups) <= len(out.places):
            i = cursor[0]
            cursor[0] += 1
            for g in range(len(groups)):
                column = groups[g] * LANES
                lanes = lanes_between(window.after[i] + 1 - column, window.n_columns - column)
                if lanes:
                    lanes &= ~falls_short(sums, i, g, window, context, limits)
                while lanes:
                    lane = lowest_bit(lanes)
                    lanes &= lanes - 1
                    out.places[n, 0], out.places[n, 1] = window.rows[i], column + lane
                    for product in range(len(sums)):
                        out.sums[n, product] = sums[product, i, g, lane]
                    n += 1
        return n

    return screen


screen_minima = _screen(_short_of_minima)
screen_alleles_2 = _screen(_short_of_alleles(2))
screen_alleles_3 = _screen(_short_of_alleles(3))

"""The exact linear fit of y = x . beta with x = (1, a, b, ab), from sums over a pair's nine cells.

Each sum runs over the samples in their order, so it does not depend on how the work is divided.
"""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.vector import lowest_bit
from hpcgen.kernels.packing import MISSING, N_PLANES, N_STATES
from hpcgen.methods.epistasis.f_distribution import log10_p
from hpcgen.methods.epistasis.scores.linear import Side
from hpcgen.methods.epistasis.tables import full_rank

# Of a sum of squares: a residual that is lost in rounding, and one that loses too many digits.
NO_RESIDUAL, SMALL_RESIDUAL = 1e-11, 1e-5

_FULL_RANK = full_rank()
_cells = stack_array(np.float64, N_STATES, N_STATES, 3)
_equations = stack_array(np.float64, 5, 5)


@jit
def _moments(first: np.ndarray, second: np.ndarray, y: np.ndarray) -> tuple[int, float, float]:
    """The number of samples that are in both planes, and their sums of y and y²."""
    n, total, squares = 0, 0.0, 0.0
    for w in range(len(first)):
        word = first[w] & second[w]
        while word:
            value = y[np.uint64(64 * w + lowest_bit(word))]
            n, total, squares = n + 1, total + value, squares + value * value
            word &= word - np.uint64(1)
    return n, total, squares


@jit
def sum_by_state(side: Side, y: np.ndarray) -> None:
    all_total = all_squares = 0.0
    for value in y:
        all_total, all_squares = all_total + value, all_squares + value * value
    for variant in range(len(side.planes)):
        sums = side.sums[variant]
        sums[0, 0], sums[0, 1] = all_total, all_squares
        for p in range(N_PLANES):
            _, total, squares = _moments(side.planes[variant, p], side.planes[variant, p], y)
            sums[p + 1, 0], sums[p + 1, 1] = total, squares
            sums[0, 0], sums[0, 1] = sums[0, 0] - total, sums[0, 1] - squares


@jit
def _fill_cells(
    rows: Side, i: int, columns: Side, j: int, y: np.ndarray, cells: np.ndarray
) -> None:
    """cells[a, b] has the _moments of a pair of states. Those with a 0 follow from the margins."""
    for a in range(1, N_STATES):
        for b in range(1, N_STATES):
            moments = 0, 0.0, 0.0
            if rows.totals[i, 0, a] and columns.totals[j, 0, b]:
                moments = _moments(rows.planes[i, a - 1], columns.planes[j, b - 1], y)
            cells[a, b, 0], cells[a, b, 1], cells[a, b, 2] = moments
    for k in range(3):
        for b in range(1, N_STATES):
            margin = columns.sums[j, b, k - 1] if k else columns.totals[j, 0, b]
            cells[0, b, k] = margin - cells[1, b, k] - cells[2, b, k] - cells[3, b, k]
        for a in range(N_STATES):
            margin = rows.sums[i, a, k - 1] if k else rows.totals[i, 0, a]
            cells[a, 0, k] = margin - cells[a, 1, k] - cells[a, 2, k] - cells[a, 3, k]


@jit
def _state(planes: np.ndarray, sample: int) -> int:
    w, bit = sample // 64, np.uint64(1) << np.uint64(sample % 64)
    return (
        ((planes[0, w] & bit) > 0) + 2 * ((planes[1, w] & bit) > 0) + 3 * ((planes[2, w] & bit) > 0)
    )


@jit
def _refill_cells(first: np.ndarray, second: np.ndarray, y: np.ndarray, cells: np.ndarray) -> float:
    """Sum the pair's own samples, about one of them, and return their sum of squares.

    Margins would also hold those that it lacks, of which one may dwarf all the rest.
    """
    for a in range(MISSING):
        for b in range(MISSING):
            cells[a, b, 1] = cells[a, b, 2] = 0.0
    origin, squares = math.nan, 0.0
    for sample in range(len(y)):
        a, b = _state(first, sample), _state(second, sample)
        if a != MISSING and b != MISSING:
            origin = y[sample] if math.isnan(origin) else origin
            value = y[sample] - origin
            cells[a, b, 1] += value
            cells[a, b, 2] += value * value
            squares += value * value
    return squares


@jit
def _fit(cells: np.ndarray) -> tuple[float, float, float, float]:
    """N, the interaction's coefficient, its pivot of X'X (0 if there is none), and the RSS."""
    equations = _equations()  # the products of (x, y), with y last
    for i in range(5):
        for j in range(5):
            equations[i, j] = 0.0
    occupied = 0
    for a in range(MISSING):
        for b in range(MISSING):
            if cells[a, b, 0]:
                occupied |= 1 << (3 * a + b)
                x = (1.0, float(a), float(b), float(a * b))
                equations[4, 4] += cells[a, b, 2]
                for i in range(4):
                    equations[i, 4] += x[i] * cells[a, b, 1]
                    for j in range(i, 4):
                        equations[i, j] += x[i] * x[j] * cells[a, b, 0]
    n = equations[0, 0]
    if n <= 4 or not _FULL_RANK[occupied]:
        return n, 0.0, 0.0, 0.0
    for k in range(4):
        for i in range(k + 1, 5):
            for j in range(i, 5):
                equations[i, j] -= equations[k, i] * equations[k, j] / equations[k, k]
    return n, equations[3, 4] / equations[3, 3], equations[3, 3], equations[4, 4]


@jit
def fit_pairs(
    rows: Side,
    columns: Side,
    pairs: np.ndarray,
    y: np.ndarray,
    fits: np.ndarray,
    failures: np.ndarray,
) -> None:
    """The three rows of fits get -log10 P, the coefficient and 1 / its variance.

    They are NaN for a pair that is rank-deficient (failure 0) or has no residual (1).
    """
    cells = _cells()
    for k in range(len(pairs)):
        i, j = pairs[k, 0], pairs[k, 1]
        squares = rows.sums[i, 0, 1] + rows.sums[i, 1, 1] + rows.sums[i, 2, 1] + rows.sums[i, 3, 1]
        _fill_cells(rows, i, columns, j, y, cells)
        n, beta, pivot, residual = _fit(cells)
        if pivot > 0 and residual < SMALL_RESIDUAL * squares:
            squares = _refill_cells(rows.planes[i], columns.planes[j], y, cells)
            n, beta, pivot, residual = _fit(cells)
        fits[0, k] = fits[1, k] = fits[2, k] = math.nan
        failures[k] = pivot > 0
        if pivot > 0 and residual > NO_RESIDUAL * squares:
            precision = pivot * (n - 4) / residual
            fits[0, k], fits[1, k], fits[2, k] = (
                log10_p(beta * beta * precision, 1, n - 4),
                beta,
                precision,
            )

"""The exact linear fit of y = x . beta with x = (1, a, b, ab), from sums over a pair's nine cells.

Each sum runs over the samples in their order, so it does not depend on how the work is divided.

a and b are the two variants' copies of their minor alleles. A variant's planes are uint64
(N_PLANES, words), with a bit for each sample, and plane p holds state p + 1 (kernels/packing.py).
The array `cells` is (N_STATES, N_STATES, 3). For each pair of states, it has the number of samples
and their sums of y and of y².
"""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.vector import lowest_bit
from hpcgen.kernels.packing import MISSING, N_PLANES, N_STATES
from hpcgen.methods.epistasis.f_distribution import log10_p
from hpcgen.methods.epistasis.scores.linear import EXACT, Side
from hpcgen.methods.epistasis.tables import full_rank
from hpcgen.methods.lmm.least_squares import NEEDED, NO_RESIDUAL

# A residual below this fraction of the sum of y² has lost too many digits, and is computed again.
SMALL_RESIDUAL = 1e-5

_FULL_RANK = full_rank()
_cells = stack_array(np.float64, N_STATES, N_STATES, 3)
_equations = stack_array(np.float64, 5, 5)


@jit
def _moments(first: np.ndarray, second: np.ndarray, y: np.ndarray) -> tuple[int, float, float]:
    """Return the number of samples that are in both planes, and their sums of y and of y²."""
    n = 0
    total = squares = 0.0
    for w in range(len(first)):
        word = first[w] & second[w]
        while word:
            value = y[np.uint64(64 * w + lowest_bit(word))]
            n += 1
            total += value
            squares += value * value
            word &= word - np.uint64(1)  # clear the lowest bit
    return n, total, squares


@jit
def sum_by_state(side: Side, variants: np.ndarray, y: np.ndarray) -> None:
    """Fill side.sums for some variants with the sums of y and of y² in each state."""
    all_total = all_squares = 0.0
    for value in y:
        all_total += value
        all_squares += value * value
    for variant in variants:
        # State 0 has no plane, so its sums are what the other states leave of the whole.
        sums = side.sums[variant]
        sums[0, 0], sums[0, 1] = all_total, all_squares
        for p in range(N_PLANES):
            _, total, squares = _moments(side.planes[variant, p], side.planes[variant, p], y)
            sums[p + 1, 0], sums[p + 1, 1] = total, squares
            sums[0, 0] -= total
            sums[0, 1] -= squares


@jit
def _fill_cells(
    rows: Side, i: int, columns: Side, j: int, y: np.ndarray, cells: np.ndarray
) -> None:
    """Fill cells for the pair of variant i of the rows and variant j of the columns."""
    for a in range(1, N_STATES):
        for b in range(1, N_STATES):
            moments = 0, 0.0, 0.0
            if rows.totals[i, 0, a] and columns.totals[j, 0, b]:
                moments = _moments(rows.planes[i, a - 1], columns.planes[j, b - 1], y)
            cells[a, b, 0], cells[a, b, 1], cells[a, b, 2] = moments

    # State 0 has no plane, so its cells follow from each variant's margins.
    for k in range(3):
        for b in range(1, N_STATES):
            margin = columns.sums[j, b, k - 1] if k else columns.totals[j, 0, b]
            cells[0, b, k] = margin - cells[1, b, k] - cells[2, b, k] - cells[3, b, k]
        for a in range(N_STATES):
            margin = rows.sums[i, a, k - 1] if k else rows.totals[i, 0, a]
            cells[a, 0, k] = margin - cells[a, 1, k] - cells[a, 2, k] - cells[a, 3, k]


@jit
def _state(planes: np.ndarray, sample: int) -> int:
    """Return a sample's state at a variant: its copies of the minor allele, or MISSING."""
    w = sample // 64
    bit = np.uint64(1) << np.uint64(sample % 64)
    return (
        ((planes[0, w] & bit) > 0) + 2 * ((planes[1, w] & bit) > 0) + 3 * ((planes[2, w] & bit) > 0)
    )


@jit
def _refill_cells(first: np.ndarray, second: np.ndarray, y: np.ndarray, cells: np.ndarray) -> float:
    """Sum the called cells again, sample by sample, and return their total sum of squares.

    y is taken relative to the first sample that has both calls. No margins are used, since those
    also hold the samples that the pair lacks, of which one may dwarf all the rest.
    """
    for a in range(MISSING):
        for b in range(MISSING):
            cells[a, b, 1] = cells[a, b, 2] = 0.0
    origin = math.nan
    squares = 0.0
    for sample in range(len(y)):
        a = _state(first, sample)
        b = _state(second, sample)
        if a != MISSING and b != MISSING:
            origin = y[sample] if math.isnan(origin) else origin
            value = y[sample] - origin
            cells[a, b, 1] += value
            cells[a, b, 2] += value * value
            squares += value * value
    return squares


@jit
def _fit(cells: np.ndarray) -> tuple[float, float, float, float]:
    """Return a fit's number of samples, interaction coefficient, last pivot and residual.

    The pivot is that of X'X, and the residual is a sum of squares. If the samples cannot determine
    all four terms, everything but their number is 0.
    """
    # Sum the upper triangle of the normal equations, [X y]'[X y], over the cells.
    equations = _equations()
    for i in range(5):
        for j in range(5):
            equations[i, j] = 0.0
    occupied = 0  # a bit for each cell that has samples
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

    # Eliminate the four terms. The interaction is the last, so it needs no back substitution.
    for k in range(4):
        for i in range(k + 1, 5):
            for j in range(i, 5):
                equations[i, j] -= equations[k, i] * equations[k, j] / equations[k, k]
    return n, equations[3, 4] / equations[3, 3], equations[3, 3], equations[4, 4]


@jit
def _sum_and_fit(
    rows: Side, i: int, columns: Side, j: int, y: np.ndarray, cells: np.ndarray
) -> tuple[float, float, float, float, float]:
    """Fill cells for a pair. Return what _fit does, and the least residual that could be seen."""
    squares = rows.sums[i, 0, 1] + rows.sums[i, 1, 1] + rows.sums[i, 2, 1] + rows.sums[i, 3, 1]
    _fill_cells(rows, i, columns, j, y, cells)
    n, beta, pivot, residual = _fit(cells)

    # A residual that is small beside the squares has cancelled, so sum the cells with care.
    if pivot > 0 and residual < SMALL_RESIDUAL * squares:
        squares = _refill_cells(rows.planes[i], columns.planes[j], y, cells)
        n, beta, pivot, residual = _fit(cells)
    return n, beta, pivot, residual, NO_RESIDUAL * squares


@jit
def fit_pairs(
    rows: Side,
    columns: Side,
    pairs: np.ndarray,
    which: np.ndarray,
    y: np.ndarray,
    fits: np.ndarray,
    outcomes: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fit pairs[which]. Each of pairs (n, 2) is an index into the rows and one into the columns.

    The rows of fits (3, n) get -log10 P, the interaction's coefficient and 1 / its variance. They
    are left alone for a pair with no result, and outcomes (n,) then says why: 0 if the pair is
    rank-deficient, and 1 if its main effects leave no residual. The outcome is EXACT if only the
    product leaves none. sums (n, 9, 3) gets the cells that have both calls.
    """
    cells = _cells()
    for k in which:
        n, beta, pivot, residual, least = _sum_and_fit(
            rows, pairs[k, 0], columns, pairs[k, 1], y, cells
        )
        for cell in range(9):
            for moment in range(3):
                sums[k, cell, moment] = cells[cell // 3, cell % 3, moment]

        is_exact = residual <= least and beta * beta * pivot > NEEDED * least
        outcomes[k] = EXACT if is_exact else pivot > 0
        if pivot > 0 and (residual > least or is_exact):
            precision = pivot * (n - 4) / max(residual, least)
            fits[0, k] = log10_p(beta * beta * precision, 1, n - 4)
            fits[1, k] = beta
            fits[2, k] = precision

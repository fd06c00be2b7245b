"""The exact logistic fit of a table, in float64. Every device's results come from it.

The model is logit P(case) = x . beta, where x has every product of the variants' copies. It is
fitted by Newton's method from zero, and the rule of PLINK 1.9 decides whether it converges.
A table is (2, cells): the numbers of controls and of cases in each cell, as in tables.py.
"""

import itertools
import math
from typing import Any

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.methods.epistasis.scores.logistic import CONVERGED, NOT_CONVERGED, RANK_DEFICIENT
from hpcgen.methods.epistasis.tables import design, full_rank

# The size of a step is the sum of the absolute changes in beta. A fit converges if a step is below
# CONVERGED_STEP within MAX_STEPS. It then goes on until one is below POLISHED_STEP.
MAX_STEPS = 15
CONVERGED_STEP = 1e-4
POLISHED_STEP = 1e-10
MAX_POLISHING_STEPS = 10  # rounding can keep an ill-conditioned fit above POLISHED_STEP

_PAIR_DESIGN = design(2)
_TRIPLE_DESIGN = design(3).astype(np.float64)
_CELL_BITS = 1 << np.arange(9)
_FULL_RANK = full_rank()


def _extreme_directions() -> np.ndarray:
    """Return the directions d of beta along which the likelihood of a pair may rise without end.

    They are those for which x . d is zero on three independent cells. The result is int32 (2,
    directions): bit masks of the cells where x . d is positive, and where it is negative.
    """
    found = set()
    for cells in itertools.combinations(_PAIR_DESIGN, 3):
        if np.linalg.matrix_rank(cells) == 3:
            direction = np.linalg.svd(cells)[2][-1]  # spans the null space of the three rows
            values = _PAIR_DESIGN @ direction
            up = _CELL_BITS[values > 1e-9].sum()
            down = _CELL_BITS[values < -1e-9].sum()
            found |= {(up, down), (down, up)}
    return np.array(sorted(found), np.int32).T.copy()


_UP, _DOWN = _extreme_directions()


@jit
def _precheck_pair(table: np.ndarray) -> int:
    """Return the failure that shows in which cells have cases and controls, or else CONVERGED.

    If some direction raises the odds only where there is no control, and lowers them only where
    there is no case, the likelihood has no maximum. Every Newton step then moves some log odds by 1
    or more, so there is no need to take the steps to know how they end.
    """
    with_controls = with_cases = n_samples = 0  # the first two are bit masks of cells
    for cell in range(9):
        controls, cases = table[0, cell], table[1, cell]
        with_controls |= (controls > 0) << cell
        with_cases |= (cases > 0) << cell
        n_samples += controls + cases
    if n_samples <= 4 or not _FULL_RANK[with_controls | with_cases]:
        return RANK_DEFICIENT
    if not _FULL_RANK[with_controls & with_cases]:
        for i in range(len(_UP)):
            if not (_UP[i] & with_controls) | (_DOWN[i] & with_cases):
                return NOT_CONVERGED
    return CONVERGED


_gram = stack_array(np.float64, 8, 8)


@jit
def _precheck_triple(table: np.ndarray) -> int:
    """Return RANK_DEFICIENT if a triple's samples cannot determine all terms, or else CONVERGED.

    The rank is found by elimination on the Gram matrix of the occupied cells, whose pivots are
    either 0 or far from it.
    """
    gram = _gram()
    n_samples = 0
    for i in range(8):
        for j in range(8):
            gram[i, j] = 0.0
    for cell in range(27):
        if table[0, cell] + table[1, cell]:
            n_samples += table[0, cell] + table[1, cell]
            for i in range(8):
                for j in range(8):
                    gram[i, j] += _TRIPLE_DESIGN[cell, i] * _TRIPLE_DESIGN[cell, j]
    for k in range(8):
        if gram[k, k] < 1e-7 or n_samples <= 8:
            return RANK_DEFICIENT
        for i in range(k + 1, 8):
            for j in range(k + 1, 8):
                gram[i, j] -= gram[i, k] * gram[k, j] / gram[k, k]
    return CONVERGED


@jit
def _solve(hessian: np.ndarray, step: np.ndarray, n_terms: int) -> None:
    """Replace step by the solution of hessian @ solution = step. The Hessian is overwritten.

    This is Gaussian elimination, which needs no pivoting on a positive definite matrix. A pivot
    that is not positive gives NaN.
    """
    for k in range(n_terms - 1):
        for i in range(k + 1, n_terms):
            factor = hessian[i, k] / hessian[k, k]
            step[i] -= factor * step[k]
            for j in range(k + 1, n_terms):
                hessian[i, j] -= factor * hessian[k, j]
    for i in range(n_terms - 1, -1, -1):
        for j in range(i + 1, n_terms):
            step[i] -= hessian[i, j] * step[j]
        step[i] = step[i] / hessian[i, i] if hessian[i, i] > 0 else math.nan


def _make_kernel(order: int, precheck: Any) -> Any:
    """Return the kernel that fits tables of an order, with its sizes fixed at compile time.

    precheck(table) returns the failure that is known without a fit, or CONVERGED if none is.
    """
    x = design(order).astype(np.float64)
    n_cells, n_terms = x.shape
    new_vector = stack_array(np.float64, n_terms)
    new_matrix = stack_array(np.float64, n_terms, n_terms)

    @jit
    def newton_step(table: np.ndarray, beta: np.ndarray) -> tuple[float, float]:
        """Update beta. Return the step's size, and 1 / the last term's variance before it."""
        hessian = new_matrix()
        step = new_vector()  # holds the gradient until it is solved for
        for i in range(n_terms):
            step[i] = 0.0
            for j in range(n_terms):
                hessian[i, j] = 0.0

        # Sum the gradient and the Hessian over the occupied cells.
        for cell in range(n_cells):
            controls, cases = table[0, cell], table[1, cell]
            if controls + cases == 0:
                continue
            log_odds = 0.0
            for i in range(n_terms):
                log_odds += beta[i] * x[cell, i]
            # p and q = 1 - p both come from the smaller odds, which cannot overflow or cancel.
            small = math.exp(-abs(log_odds))
            likelier = 1 / (1 + small)
            p, q = (likelier, small * likelier) if log_odds > 0 else (small * likelier, likelier)
            weight = (controls + cases) * p * q
            residual = cases * q - controls * p
            for i in range(n_terms):
                step[i] += residual * x[cell, i]
                for j in range(n_terms):
                    hessian[i, j] += weight * (x[cell, i] * x[cell, j])

        # Take the step. Elimination leaves 1 / the last term's variance as the last pivot.
        _solve(hessian, step, n_terms)
        size = 0.0
        for i in range(n_terms):
            beta[i] += step[i]
            size += abs(step[i])
        return size, hessian[n_terms - 1, n_terms - 1]

    @jit
    def fit_one(table: np.ndarray) -> tuple[int, float, float]:
        """Return the outcome, the interaction's coefficient and 1 / its variance."""
        outcome = precheck(table)
        if outcome != CONVERGED:
            return outcome, math.nan, math.nan
        beta = new_vector()
        for i in range(n_terms):
            beta[i] = 0.0
        smallest_size = math.inf
        converged_at = 0  # the step at which the fit converged, once it has
        for t in range(1, MAX_STEPS + MAX_POLISHING_STEPS + 1):
            size, precision = newton_step(table, beta)
            smallest_size = min(smallest_size, size)
            if math.isnan(size):
                break
            if not converged_at and size < CONVERGED_STEP:
                converged_at = t
            if converged_at and (size < POLISHED_STEP or t == converged_at + MAX_POLISHING_STEPS):
                return CONVERGED, beta[n_terms - 1], precision
            diverges = t >= 5 and size > max(20.0, 2 * smallest_size)
            separates = t >= 8 and abs(1 - size) < 1e-3  # some odds grow by e at every step
            if not converged_at and (diverges or separates or t == MAX_STEPS):
                break
        return NOT_CONVERGED, math.nan, math.nan

    @jit
    def fit(
        tables: np.ndarray, outcomes: np.ndarray, beta: np.ndarray, precision: np.ndarray
    ) -> None:
        """Fit tables (n, 2, cells), and fill the three arrays (n,) with what fit_one returns."""
        for i in range(len(tables)):
            outcomes[i], beta[i], precision[i] = fit_one(tables[i])

    return fit


fit_pairs = _make_kernel(2, _precheck_pair)
fit_triples = _make_kernel(3, _precheck_triple)

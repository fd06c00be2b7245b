"""The exact logistic fit of a table, in float64. Every device's results come from it.

The model is logit P(case) = x . beta, where x has every product of the variants' copies. It is
fitted by Newton's method from zero, and the rule of PLINK 1.9 decides whether it converges.
"""

import itertools
import math
from typing import Any

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.methods.epistasis.scores.logistic import CONVERGED, NOT_CONVERGED, RANK_DEFICIENT
from hpcgen.methods.epistasis.tables import design, full_rank

MAX_STEPS = 15
CONVERGED_STEP = 1e-4
POLISHED_STEP = 1e-10
MAX_POLISHING_STEPS = 10  # rounding can keep an ill-conditioned fit above POLISHED_STEP

_PAIR_DESIGN, _TRIPLE_DESIGN = design(2), design(3).astype(np.float64)
_CELL_BITS = 1 << np.arange(9)
_FULL_RANK = full_rank()


def _extreme_directions() -> np.ndarray:
    """The cells where x . d is positive and negative, for each d that is zero on three cells."""
    found = set()
    for cells in itertools.combinations(_PAIR_DESIGN, 3):
        if np.linalg.matrix_rank(cells) == 3:
            values = _PAIR_DESIGN @ np.linalg.svd(cells)[2][-1]
            up, down = _CELL_BITS[values > 1e-9].sum(), _CELL_BITS[values < -1e-9].sum()
            found |= {(up, down), (down, up)}
    return np.array(sorted(found), np.int32).T.copy()


_UP, _DOWN = _extreme_directions()


@jit
def _foresee_pair(table: np.ndarray) -> int:
    """The failures that show in which cells have cases and controls; otherwise CONVERGED.

    If some direction raises the odds only where there is no control, and lowers them only
    where there is no case, the likelihood has no maximum. Every Newton step then moves some
    log odds by 1 or more, so there is no need to take the steps to know how they end.
    """
    with_controls = with_cases = n_samples = 0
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
def _foresee_triple(table: np.ndarray) -> int:
    """Only the rank, by elimination on the occupied cells, whose pivots are 0 or far from it."""
    gram, n_samples = _gram(), 0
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
    """In place, by Gaussian elimination, which needs no pivoting on a positive definite matrix."""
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


def _kernel(order: int, foresee: Any) -> Any:
    x = design(order).astype(np.float64)
    n_cells, n_terms = x.shape
    vector, matrix = stack_array(np.float64, n_terms), stack_array(np.float64, n_terms, n_terms)

    @jit
    def newton_step(table: np.ndarray, beta: np.ndarray) -> tuple[float, float]:
        """Update beta. Returns the step's size, and 1 / the variance of the last term before it."""
        hessian, step = matrix(), vector()
        for i in range(n_terms):
            step[i] = 0.0
            for j in range(n_terms):
                hessian[i, j] = 0.0
        for cell in range(n_cells):
            controls, cases = table[0, cell], table[1, cell]
            if controls + cases == 0:
                continue
            log_odds = 0.0
            for i in range(n_terms):
                log_odds += beta[i] * x[cell, i]
            small = math.exp(-abs(log_odds))
            likelier = 1 / (1 + small)
            p, q = (likelier, small * likelier) if log_odds > 0 else (small * likelier, likelier)
            weight, residual = (controls + cases) * p * q, cases * q - controls * p
            for i in range(n_terms):
                step[i] += residual * x[cell, i]
                for j in range(n_terms):
                    hessian[i, j] += weight * (x[cell, i] * x[cell, j])
        _solve(hessian, step, n_terms)
        size = 0.0
        for i in range(n_terms):
            beta[i] += step[i]
            size += abs(step[i])
        return size, hessian[n_terms - 1, n_terms - 1]

    @jit
    def fit_one(table: np.ndarray) -> tuple[int, float, float]:
        """The outcome, the interaction's coefficient and 1 / its variance."""
        outcome = foresee(table)
        if outcome != CONVERGED:
            return outcome, math.nan, math.nan
        beta = vector()
        for i in range(n_terms):
            beta[i] = 0.0
        least, converged_at = math.inf, 0
        for t in range(1, MAX_STEPS + MAX_POLISHING_STEPS + 1):
            size, precision = newton_step(table, beta)
            least = min(least, size)
            if math.isnan(size):
                break
            if not converged_at and size < CONVERGED_STEP:
                converged_at = t
            if converged_at and (size < POLISHED_STEP or t == converged_at + MAX_POLISHING_STEPS):
                return CONVERGED, beta[n_terms - 1], precision
            diverges = t >= 5 and size > max(20.0, 2 * least)
            separates = t >= 8 and abs(1 - size) < 1e-3  # some odds grow by e at every step
            if not converged_at and (diverges or separates or t == MAX_STEPS):
                break
        return NOT_CONVERGED, math.nan, math.nan

    @jit
    def fit(
        tables: np.ndarray, outcomes: np.ndarray, beta: np.ndarray, precision: np.ndarray
    ) -> None:
        for i in range(len(tables)):
            outcomes[i], beta[i], precision[i] = fit_one(tables[i])

    return fit


fit_pairs, fit_triples = _kernel(2, _foresee_pair), _kernel(3, _foresee_triple)

"""The exact logistic fit of a 3 x 3 x 2 table, in float64. Every device's results come from it.

The model is logit P(case) = x . beta with x = (1, a, b, ab), fitted by Newton's method from
zero. Whether it converges is decided by the rule of PLINK 1.9.
"""

import itertools
import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.methods.epistasis.logistic import CONVERGED, NOT_CONVERGED, RANK_DEFICIENT
from hpcgen.methods.epistasis.pair_test import CELL_BITS, DESIGN, full_rank

MAX_STEPS = 15
CONVERGED_STEP = 1e-4
POLISHED_STEP = 1e-10
MAX_POLISHING_STEPS = 10  # rounding can keep an ill-conditioned fit above POLISHED_STEP

_vector = stack_array(np.float64, 4)
_matrix = stack_array(np.float64, 4, 4)

_FULL_RANK = full_rank()


def _extreme_directions() -> np.ndarray:
    """The cells where x . d is positive and negative, for each d that is zero on three cells."""
    found = set()
    for cells in itertools.combinations(DESIGN, 3):
        if np.linalg.matrix_rank(cells) == 3:
            values = DESIGN @ np.linalg.svd(cells)[2][-1]
            up, down = CELL_BITS[values > 1e-9].sum(), CELL_BITS[values < -1e-9].sum()
            found |= {(up, down), (down, up)}
    return np.array(sorted(found), np.int32).T.copy()


_UP, _DOWN = _extreme_directions()


@jit
def _foreseen_outcome(table: np.ndarray) -> int:
    """The failures that show in which cells have cases and controls; otherwise CONVERGED.

    If some direction raises the odds only where there is no control, and lowers them only
    where there is no case, the likelihood has no maximum. Every Newton step then moves some
    log odds by 1 or more, so there is no need to take the steps to know how they end.
    """
    with_controls = with_cases = n_samples = 0
    for cell in range(9):
        controls, cases = table[0, cell // 3, cell % 3], table[1, cell // 3, cell % 3]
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


@jit
def _newton_step(table: np.ndarray, beta: np.ndarray) -> tuple[float, float]:
    """Update beta. Returns the step's size, and 1 / the variance of beta[3] before it."""
    hessian, step = _matrix(), _vector()
    for i in range(4):
        step[i] = 0.0
        for j in range(4):
            hessian[i, j] = 0.0
    for a in range(3):
        for b in range(3):
            controls, cases = table[0, a, b], table[1, a, b]
            if controls + cases == 0:
                continue
            log_odds = beta[0] + beta[1] * a + beta[2] * b + beta[3] * (a * b)
            small = math.exp(-abs(log_odds))
            likelier = 1 / (1 + small)
            p, q = (likelier, small * likelier) if log_odds > 0 else (small * likelier, likelier)
            weight, residual = (controls + cases) * p * q, cases * q - controls * p
            x = (1.0, float(a), float(b), float(a * b))
            for i in range(4):
                step[i] += residual * x[i]
                for j in range(4):
                    hessian[i, j] += weight * (x[i] * x[j])

    # Gaussian elimination, which needs no pivoting on a positive definite matrix.
    for k in range(3):
        for i in range(k + 1, 4):
            factor = hessian[i, k] / hessian[k, k]
            step[i] -= factor * step[k]
            for j in range(k + 1, 4):
                hessian[i, j] -= factor * hessian[k, j]
    size = 0.0
    for i in range(3, -1, -1):
        for j in range(i + 1, 4):
            step[i] -= hessian[i, j] * step[j]
        step[i] = step[i] / hessian[i, i] if hessian[i, i] > 0 else math.nan
        beta[i] += step[i]
        size += abs(step[i])
    return size, hessian[3, 3]


@jit
def _fit(table: np.ndarray) -> tuple[int, float, float]:
    """The outcome, the interaction's coefficient and 1 / its variance."""
    outcome = _foreseen_outcome(table)
    if outcome != CONVERGED:
        return outcome, math.nan, math.nan
    beta = _vector()
    for i in range(4):
        beta[i] = 0.0
    least, converged_at = math.inf, 0
    for t in range(1, MAX_STEPS + MAX_POLISHING_STEPS + 1):
        size, precision = _newton_step(table, beta)
        least = min(least, size)
        if math.isnan(size):
            break
        if not converged_at and size < CONVERGED_STEP:
            converged_at = t
        if converged_at and (size < POLISHED_STEP or t == converged_at + MAX_POLISHING_STEPS):
            return CONVERGED, beta[3], precision
        diverges = t >= 5 and size > max(20.0, 2 * least)
        separates = t >= 8 and abs(1 - size) < 1e-3  # some odds grow by e at every step
        if not converged_at and (diverges or separates or t == MAX_STEPS):
            break
    return NOT_CONVERGED, math.nan, math.nan


@jit
def fit(tables: np.ndarray, outcomes: np.ndarray, beta: np.ndarray, precision: np.ndarray) -> None:
    for i in range(len(tables)):
        outcomes[i], beta[i], precision[i] = _fit(tables[i])

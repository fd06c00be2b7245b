"""The exact logistic fit of a 3 x 3 x 2 table, in float64. Every device's results come from it.

The model is logit P(case) = x . beta with x = (1, a, b, ab), fitted by Newton's method from
zero. Whether it converges is decided by the rule of PLINK 1.9.
"""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.methods.epistasis.logistic import CONVERGED, FULL_RANK, NOT_CONVERGED, RANK_DEFICIENT

MAX_STEPS = 15
CONVERGED_STEP = 1e-4
POLISHED_STEP = 1e-10
MAX_POLISHING_STEPS = 10  # rounding can keep an ill-conditioned fit above POLISHED_STEP

_vector = stack_array(np.float64, 4)
_matrix = stack_array(np.float64, 4, 4)


@jit
def _has_full_rank(table: np.ndarray) -> bool:
    occupied = n_samples = 0
    for cell in range(9):
        n = table[0, cell // 3, cell % 3] + table[1, cell // 3, cell % 3]
        occupied |= (n > 0) << cell
        n_samples += n
    return n_samples > 4 and FULL_RANK[occupied]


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
            x = (1, a, b, a * b)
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
    if not _has_full_rank(table):
        return RANK_DEFICIENT, math.nan, math.nan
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

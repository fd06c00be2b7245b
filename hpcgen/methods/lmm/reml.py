"""Variance components by restricted maximum likelihood, with the average information matrix.

The model is y = X b + e, where e has the covariance sum(theta[r] K[r]) and the last K is I.
X has orthonormal columns. Each K is centred and has a mean diagonal of 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.methods.lmm import lapack

MOST_STEPS = 100
_LEAST_RESIDUAL = 1e-6  # of the trait's variance
_CONVERGED = 1e-12  # twice the rise in likelihood that a step promises
_NOISE = 1e-7  # a promise that rounding may keep from being met


class Point(NamedTuple):
    likelihood: float  # its logarithm
    score: np.ndarray
    information: np.ndarray


Surface = Callable[[np.ndarray], Point]


@dataclass(frozen=True)
class Components:
    theta: np.ndarray
    se: np.ndarray  # NaN at a bound, or where the matrices cannot be told apart
    is_at_bound: np.ndarray
    likelihood: float
    is_moving: np.ndarray  # all false if the fit converged


def _point(
    log_det: float, n_free: int, y: np.ndarray, project: Callable, products: Callable, traces: list
) -> Point:
    """project applies P; products(v) is each K v; traces are those of each P K."""
    projected = project(y)
    each = products(projected)
    likelihood = -(n_free * math.log(2 * math.pi) + log_det + y @ projected) / 2
    return Point(likelihood, (each @ projected - traces) / 2, each @ project(each.T) / 2)


def dense(matrices: list[np.ndarray], x: np.ndarray, y: np.ndarray) -> Surface:
    from scipy.linalg import blas

    def at(theta: np.ndarray) -> Point:
        lower = cholesky(matrices, theta)
        log_det = 2 * np.log(lower.diagonal()).sum()
        lapack.invert_from_factor(lower)  # still zero above the diagonal
        solved = blas.dsymm(1.0, lower, x, lower=True)
        inner = np.linalg.cholesky(x.T @ solved)
        spanned = np.linalg.solve(inner, solved.T).T
        lower = blas.dsyrk(-1.0, spanned, 1.0, lower, lower=True, overwrite_c=True)  # of P
        traces = [2 * np.vdot(lower.T, own) - lower.diagonal() @ own.diagonal() for own in matrices]
        return _point(
            log_det + 2 * np.log(inner.diagonal()).sum(),
            len(y) - x.shape[1],
            y,
            lambda v: blas.dsymm(1.0, lower, v.reshape(len(y), -1), lower=True).reshape(v.shape),
            lambda v: np.array([*(own @ v for own in matrices), v]),
            [*traces, lower.trace()],
        )

    return at


def cholesky(matrices: list[np.ndarray], theta: np.ndarray) -> np.ndarray:
    """The lower factor of the covariance, in Fortran's order."""
    from scipy.linalg import blas

    covariance = np.diag(np.full(len(matrices[0]), theta[-1]))
    for own, weight in zip(matrices, theta, strict=False):
        blas.daxpy(own.reshape(-1), covariance.reshape(-1), a=weight)
    lapack.factorise(covariance.T)
    return covariance.T


def diagonal(eigenvalues: np.ndarray, x: np.ndarray, y: np.ndarray) -> Surface:
    """For one matrix, with x and y in its eigenvectors' basis."""
    both = np.array([eigenvalues, np.ones(len(y))])

    def at(theta: np.ndarray) -> Point:
        weights = 1 / (theta @ both)
        inner = np.linalg.cholesky((x.T * weights) @ x)
        spanned = np.linalg.solve(inner, x.T * weights).T
        return _point(
            2 * np.log(inner.diagonal()).sum() - np.log(weights).sum(),
            len(y) - x.shape[1],
            y,
            lambda v: (weights * v.T).T - spanned @ (spanned.T @ v),
            lambda v: both * v,
            list(both @ (weights - (spanned**2).sum(axis=1))),
        )

    return at


def maximise(
    surface: Surface, starts: np.ndarray, variance: float, check: Callable[[], None]
) -> Components:
    """From the best of some starts, which are shares of the trait's variance."""
    bounds = np.append(np.zeros(starts.shape[1] - 1), _LEAST_RESIDUAL * variance)
    tried = ((own, surface(own)) for own in starts * variance)
    theta, point = max(tried, key=lambda both: both[1].likelihood)
    for _ in range(MOST_STEPS):
        check()
        step = _step(point, theta <= bounds)
        if (promise := point.score @ step) < _CONVERGED:
            break
        if not (better := _search_line(surface, theta, step, bounds, point.likelihood)):
            promise *= promise > _NOISE
            break
        theta, point = better
    is_free, se = theta > bounds, np.full(len(theta), np.nan)
    information = point.information[np.ix_(is_free, is_free)]
    inverse = np.linalg.pinv(information, 1e-10, hermitian=True)
    is_known = abs((inverse @ information).diagonal() - 1) < 1e-4
    se[is_free] = np.sqrt(np.where(is_known, inverse.diagonal(), np.nan))
    is_moving = (abs(step) >= abs(step).max() / 10) & (promise > _NOISE)
    return Components(theta, se, ~is_free, point.likelihood, is_moving)


def _step(point: Point, is_at_bound: np.ndarray) -> np.ndarray:
    """Newton's, for the components that are free to take it."""
    is_free = ~is_at_bound | (point.score > 0)
    while True:
        step, information = np.zeros(len(is_free)), point.information[np.ix_(is_free, is_free)]
        step[is_free] = np.linalg.pinv(information, 1e-10, hermitian=True) @ point.score[is_free]
        if not (is_blocked := is_at_bound & (step < 0)).any():
            return step
        is_free &= ~is_blocked


def _search_line(
    surface: Surface, theta: np.ndarray, step: np.ndarray, bounds: np.ndarray, least: float
) -> tuple[np.ndarray, Point] | None:
    """The whole step is clipped to the bounds. Shorter ones start where it first meets one."""
    room = np.divide(bounds - theta, step, out=np.full(len(step), np.inf), where=step < 0)
    longest = min(0.5, room.min() * (1 + 1e-12))
    for length in (1, *longest / 2 ** np.arange(12)):
        moved = np.maximum(theta + length * step, bounds)
        try:
            if (point := surface(moved)).likelihood >= least:
                return moved, point
        except np.linalg.LinAlgError:
            continue
    return None

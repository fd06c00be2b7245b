"""Variance components by restricted maximum likelihood, with the average information matrix.

The model is y = X b + e, where e has the covariance sum(theta[r] K[r]) and the last K is I.
X has orthonormal columns. Each K is centred and has a mean diagonal of 1.

With V for that covariance, and P = V^-1 - V^-1 X (X'V^-1 X)^-1 X'V^-1, a fit needs these:

    log likelihood       -((samples - covariates) ln 2 pi + ln |V| + ln |X'V^-1 X| + y'P y) / 2
    score[r]             (y'P K[r] P y - trace(P K[r])) / 2
    information[r, s]    y'P K[r] P K[s] P y / 2

y is (samples,), X is (samples, covariates), and each K is (samples, samples).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.methods.lmm import lapack

MOST_STEPS = 100
_LEAST_RESIDUAL = 1e-6  # the lower bound of the last component, as a share of the trait's variance

# A step's promise is twice the rise in log likelihood that the quadratic model expects of it.
_CONVERGED = 1e-12  # a fit ends at a promise below this
_NOISE = 1e-7  # rounding may keep a promise below this from being met
_HIGHER = 1e-5  # a later climb wins only if its log likelihood is higher by this


class Point(NamedTuple):
    """The restricted likelihood and its derivatives at one theta."""

    likelihood: float  # its logarithm
    score: np.ndarray  # (components,): the gradient
    information: np.ndarray  # (components, components)


Surface = Callable[[np.ndarray], Point]  # evaluates the likelihood at a theta


@dataclass(frozen=True)
class Components:
    """The result of a fit. Each array has a value for each component, with the residual last."""

    theta: np.ndarray
    se: np.ndarray  # NaN at a bound, or where the matrices cannot be told apart
    share_se: np.ndarray  # the standard error of each one's share of their sum; NaN where se is
    is_at_bound: np.ndarray
    likelihood: float
    is_unsettled: np.ndarray  # which components had not settled; all false if the fit converged


def _point(
    log_det: float,
    n_free: int,
    y: np.ndarray,
    project: Callable[[np.ndarray], np.ndarray],
    times_matrices: Callable[[np.ndarray], np.ndarray],
    traces: list,
) -> Point:
    """Return the likelihood and its derivatives, by the formulas at the top of this module.

    log_det is ln |V| + ln |X'V^-1 X|, and n_free is the number of samples less the covariates.
    project(v) is P v, for a vector or for columns. times_matrices(v) has a row K[r] v for each
    component, and traces has each trace(P K[r]).
    """
    projected = project(y)
    products = times_matrices(projected)  # K[r] P y: (components, samples)
    likelihood = -(n_free * math.log(2 * math.pi) + log_det + y @ projected) / 2
    score = (products @ projected - traces) / 2
    information = products @ project(products.T) / 2
    return Point(likelihood, score, information)


def dense(matrices: list[np.ndarray], x: np.ndarray, y: np.ndarray) -> Surface:
    """Return the likelihood surface for any number of matrices. Each point inverts V."""
    from scipy.linalg import blas

    def at(theta: np.ndarray) -> Point:
        # One array holds in turn the lower triangles of V's factor, of V^-1 and of P. It stays
        # zero above the diagonal.
        lower = cholesky(matrices, theta)
        log_det = 2 * np.log(lower.diagonal()).sum()
        lapack.invert_from_factor(lower)

        # Factor X'V^-1 X = L L'. Then P = V^-1 - S S', where S = V^-1 X L'^-1.
        solved = blas.dsymm(1.0, lower, x, lower=True)
        inner = np.linalg.cholesky(x.T @ solved)
        log_det += 2 * np.log(inner.diagonal()).sum()
        spanned = np.linalg.solve(inner, solved.T).T
        lower = blas.dsyrk(-1.0, spanned, 1.0, lower, lower=True, overwrite_c=True)

        # trace(P K) is the sum of P * K. Twice the sum over a triangle counts the diagonal twice.
        traces = [
            2 * np.vdot(lower.T, matrix) - lower.diagonal() @ matrix.diagonal()
            for matrix in matrices
        ]
        traces.append(lower.trace())

        def project(v: np.ndarray) -> np.ndarray:
            return blas.dsymm(1.0, lower, v.reshape(len(y), -1), lower=True).reshape(v.shape)

        def times_matrices(v: np.ndarray) -> np.ndarray:
            return np.array([matrix @ v for matrix in matrices] + [v])

        return _point(log_det, len(y) - x.shape[1], y, project, times_matrices, traces)

    return at


def cholesky(matrices: list[np.ndarray], theta: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor of the covariance, in Fortran's order.

    theta has a component for each matrix, and then one for the identity. LinAlgError is raised if
    the covariance is not positive definite.
    """
    from scipy.linalg import blas

    covariance = np.diag(np.full(len(matrices[0]), theta[-1]))
    for matrix, weight in zip(matrices, theta, strict=False):
        blas.daxpy(matrix.reshape(-1), covariance.reshape(-1), a=weight)
    lapack.factorise(covariance.T)
    return covariance.T


def diagonal(eigenvalues: np.ndarray, x: np.ndarray, y: np.ndarray) -> Surface:
    """Return the likelihood surface for one matrix, given by its eigenvalues.

    x and y are in the basis of the eigenvectors, in which V is diagonal.
    """
    diagonals = np.array([eigenvalues, np.ones(len(y))])  # of K and of I

    def at(theta: np.ndarray) -> Point:
        # V^-1 is the diagonal matrix of the weights, and P = V^-1 - S S' as in dense().
        weights = 1 / (theta @ diagonals)
        inner = np.linalg.cholesky((x.T * weights) @ x)
        spanned = np.linalg.solve(inner, x.T * weights).T
        log_det = 2 * np.log(inner.diagonal()).sum() - np.log(weights).sum()
        traces = list(diagonals @ (weights - (spanned**2).sum(axis=1)))

        def project(v: np.ndarray) -> np.ndarray:
            return (weights * v.T).T - spanned @ (spanned.T @ v)

        def times_matrices(v: np.ndarray) -> np.ndarray:
            return diagonals * v

        return _point(log_det, len(y) - x.shape[1], y, project, times_matrices, traces)

    return at


def spectral(eigenvalues: np.ndarray, counts: np.ndarray, y: np.ndarray, n_free: int) -> Surface:
    """Return the likelihood surface for one matrix, from which the covariates have been taken.

    Each of its eigenvalues stands for as many as its count, and y has the trait's length in the
    space of each. n_free is the number of samples less the covariates.
    """
    diagonals = np.array([eigenvalues, np.ones(len(y))])

    def at(theta: np.ndarray) -> Point:
        weights = 1 / (theta @ diagonals)
        traces = list(diagonals @ (counts * weights))
        log_det = -counts @ np.log(weights)
        return _point(log_det, n_free, y, lambda v: (weights * v.T).T, diagonals.__mul__, traces)

    return at


def maximise(
    surface: Surface, starts: np.ndarray, variance: float, check: Callable[[], None]
) -> Components:
    """Return the components with the highest likelihood among the climbs from some starts.

    starts is (starts, components), and variance is the trait's. check() is called before each step,
    and may raise to give up.
    """
    bounds = np.append(np.zeros(starts.shape[1] - 1), _LEAST_RESIDUAL * variance)
    best = _climb(surface, starts[0], bounds, check)
    for start in starts[1:]:
        found = _climb(surface, np.maximum(start, bounds), bounds, check)
        margin = -_HIGHER if best.is_unsettled.any() else _HIGHER
        if found.likelihood > best.likelihood + margin:
            best = found
    return best


def _climb(
    surface: Surface, theta: np.ndarray, bounds: np.ndarray, check: Callable[[], None]
) -> Components:
    """Return the maximum that Newton's method reaches from theta, within the lower bounds."""
    point = surface(theta)
    for _ in range(MOST_STEPS):
        check()
        step = _step(point, theta <= bounds)
        promise = point.score @ step
        if promise < _CONVERGED:
            break
        better = _search_line(surface, theta, step, bounds, point.likelihood)
        if better is None:
            break
        theta, point = better

    # If the last step promised more than noise, its largest parts show what has not settled.
    is_unsettled = (abs(step) >= abs(step).max() / 10) & (promise > _NOISE)
    is_free = theta > bounds
    se, share_se = standard_errors(point.information, theta, is_free)
    return Components(theta, se, share_se, ~is_free, point.likelihood, is_unsettled)


def standard_errors(
    information: np.ndarray, theta: np.ndarray, is_free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the standard errors of the free components and of their shares, and NaN for others.

    A free component also has NaN if the information matrix is singular in its direction.
    """
    information = information[np.ix_(is_free, is_free)]
    covariance = np.linalg.pinv(information, 1e-10, hermitian=True)
    is_identified = abs((covariance @ information).diagonal() - 1) < 1e-4

    # The delta method: row r has the slopes of share r in each component. A share's error is not
    # its component's, since the components' errors are strongly and negatively correlated.
    shares = theta[is_free] / theta.sum()
    slopes = (np.eye(len(shares)) - shares[:, None]) / theta.sum()
    share_variances = (slopes @ covariance @ slopes.T).diagonal()

    errors = np.full((2, len(is_free)), np.nan)
    errors[0, is_free] = np.sqrt(np.where(is_identified, covariance.diagonal(), np.nan))
    if is_free.sum() > 1:  # or else the only share is 1, because of the bounds
        errors[1, is_free] = np.sqrt(np.where(is_identified, share_variances, np.nan))
    return errors[0], errors[1]


def _step(point: Point, is_at_bound: np.ndarray) -> np.ndarray:
    """Return Newton's step for the components that are free to take it, with 0 for the others.

    A component at its bound is free only if both its score and its step lead away from the bound.
    """
    is_free = ~is_at_bound | (point.score > 0)
    while True:
        step = np.zeros(len(is_free))
        information = point.information[np.ix_(is_free, is_free)]
        step[is_free] = np.linalg.pinv(information, 1e-10, hermitian=True) @ point.score[is_free]
        is_blocked = is_at_bound & (step < 0)
        if not is_blocked.any():
            return step
        is_free &= ~is_blocked


def _search_line(
    surface: Surface, theta: np.ndarray, step: np.ndarray, bounds: np.ndarray, least: float
) -> tuple[np.ndarray, Point] | None:
    """Return a theta along the step whose log likelihood is at least `least`, and its Point.

    The whole step is tried first, clipped to the bounds. The next try is half of it, or ends where
    it first meets a bound if that is sooner, and each later try is half the last. None means that
    all of them failed.
    """
    room = np.divide(bounds - theta, step, out=np.full(len(step), np.inf), where=step < 0)
    first_shorter = min(0.5, room.min() * (1 + 1e-12))
    shorter_lengths = first_shorter / 2 ** np.arange(12)
    for length in (1, *shorter_lengths):
        moved = np.maximum(theta + length * step, bounds)
        try:
            point = surface(moved)
        except np.linalg.LinAlgError:  # the covariance is not positive definite there
            continue
        if point.likelihood >= least:
            return moved, point
    return None

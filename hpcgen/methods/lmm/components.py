"""The variance components of a trait, climbed to from the starts that suit its model.

x is (samples, covariates) and orthonormal, and y is what those covariates leave of the trait.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcgen.methods.lmm import reml, starts
from hpcgen.methods.lmm.replicates import Replicates

_STARTING_SHARES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])  # of a single matrix
_LEAST_START = 0.05  # of the trait's variance, for the residual beside the replicates' errors


class Fitted(NamedTuple):
    """A fit of the matrices, then of any replicates' errors, and last of the residual."""

    theta: np.ndarray
    # For the results. With replicates, its residual is all that a typical line's mean has beside
    # the matrices, which is what the residual of a balanced design is.
    components: reml.Components


def total_variance(x: np.ndarray, y: np.ndarray) -> float:
    return y @ y / (len(y) - x.shape[1])


def of_one(
    eigenvalues: np.ndarray,
    vectors: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    check: Callable[[], None],
) -> Fitted:
    """Fit a single matrix, whose eigenvectors make the covariance diagonal."""
    variance = total_variance(x, y)
    x, y = vectors.T @ x, y @ vectors
    surface = reml.diagonal(eigenvalues, x, y)
    rough = np.column_stack([_STARTING_SHARES, 1 - _STARTING_SHARES]) * variance
    first_start = max(rough, key=lambda theta: surface(theta).likelihood)
    all_starts = np.vstack([first_start, starts.peaks(eigenvalues, x, y)])
    found = reml.maximise(surface, all_starts, variance, check)
    return Fitted(found.theta, found)


def of_several(
    matrices: list[np.ndarray],
    x: np.ndarray,
    y: np.ndarray,
    replicates: Replicates | None,
    check: Callable[[], None],
) -> Fitted:
    """Fit any number of semidefinite matrices, which have no basis in common."""
    variance = total_variance(x, y)
    all_starts = np.full((1, len(matrices) + 1), 1 / (len(matrices) + 1)) * variance
    if matrices:
        all_starts = np.vstack([all_starts, starts.of_several(matrices, x, y, check)])
    if not replicates:
        found = reml.maximise(reml.dense(matrices, x, y), all_starts, variance, check)
        return Fitted(found.theta, found)

    # The errors begin at their estimate within lines, and the residual has what they leave.
    errors = replicates.squares / replicates.df if replicates.df else variance / 2
    all_starts = np.insert(all_starts, -1, errors, axis=1)
    all_starts[:, -1] = (all_starts[:, -1] - replicates.share * errors).clip(
        _LEAST_START * variance
    )
    surface = replicates.with_deviations(reml.dense([*matrices, replicates.matrix()], x, y))
    found = reml.maximise(surface, all_starts, variance, check)
    return Fitted(
        found.theta, _with_errors_in_residual(found, surface(found.theta), replicates.share)
    )


def _with_errors_in_residual(
    found: reml.Components, point: reml.Point, share: float
) -> reml.Components:
    """Return the components with the replicates' errors merged into the residual.

    `share` is the fraction of a measurement's error variance that is left in a line's mean.
    """
    joining = np.eye(len(found.theta))[:-1]
    joining[-1, -2:] = share, 1
    is_free = ~found.is_at_bound
    information = point.information * np.outer(is_free, is_free)
    covariance = joining @ np.linalg.pinv(information, 1e-10, hermitian=True) @ joining.T

    theta, is_free = joining @ found.theta, joining @ is_free > 0
    errors = reml.standard_errors(np.linalg.pinv(covariance, hermitian=True), theta, is_free)
    is_unsettled = joining @ found.is_unsettled > 0
    return reml.Components(theta, *errors, ~is_free, found.likelihood, is_unsettled)

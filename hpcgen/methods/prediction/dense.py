"""Predictions from whole matrices.

With P as in methods/lmm/reml.py for the training samples, and G for a matrix times its variance:

    its part of each sample's value    G[all, training] P y
    the variance of that part's error  the diagonal of G - G[all, training] P G[training, all]

These are what Henderson's mixed model equations give, the fixed effects' uncertainty included.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcgen.methods.lmm import matrices as algebra
from hpcgen.methods.lmm.components import Fitted
from hpcgen.methods.lmm.fixed import Whitened
from hpcgen.methods.lmm.kinships import Kinships, eigen
from hpcgen.methods.prediction.training import Prediction, Training

_ROWS_AT_ONCE = 512


class Solution(NamedTuple):
    """A fitted model of some training samples."""

    weights: np.ndarray  # the variance of each matrix, at the scale that it was given in
    projected: np.ndarray  # P y
    errors: np.ndarray  # the part of each value that no matrix and no fixed effect has
    corrections: np.ndarray | float = 0.0  # see Training.predict

    @classmethod
    def of(
        cls, kinships: Kinships, fitted: Fitted, training: Training, check: Callable[[], None]
    ) -> tuple["Solution", Whitened]:
        """Return the solution for the matrices of the training samples, and its whitening."""
        of_errors = [training.replicates.matrix()] if training.replicates else []
        matrices = [*kinships.semidefinite(check), *of_errors]
        whitened = Whitened.of(matrices, fitted.theta, training.basis, training.residuals)
        projected = whitened.adjusted_trait()
        errors = fitted.theta[-1] * projected
        weights = fitted.theta[: len(kinships.scales)] / kinships.scales
        if not training.replicates:
            return cls(weights, projected, errors), whitened
        errors += fitted.theta[-2] * (of_errors[0] @ projected)
        corrections = fitted.theta[-2] * (projected @ training.replicates.spread)
        return cls(weights, projected, errors, corrections), whitened

    def predict(self, matrices: list[np.ndarray], training: Training) -> Prediction:
        """Return the prediction for all the samples, which the matrices are of."""
        projected = np.zeros(len(matrices[0]))
        projected[training.samples] = self.projected
        genetic = self.weights[:, None] * [matrix @ projected for matrix in matrices]
        return training.predict(genetic, self.errors, self.corrections)


def among(matrices: dict[str, np.ndarray], samples: np.ndarray, sources: list[str]) -> Kinships:
    """Return the matrices of some samples, and leave the whole ones as they are."""
    return Kinships({name: it[np.ix_(samples, samples)] for name, it in matrices.items()}, sources)


def make_centred_and_semidefinite(matrix: np.ndarray, source: str) -> None:
    """Centre a matrix of all the samples, and set its negative eigenvalues to 0, in place.

    A part that all samples share could never be told from the intercept, and would lower every
    reliability. With negative eigenvalues, the samples with no value would be predicted by another
    matrix than was fitted.
    """
    scale = algebra.normalise(matrix)
    if scale and not algebra.is_semidefinite(matrix):
        matrix[:] = algebra.without_negatives(*eigen(matrix, source))
    matrix *= scale


def variances(
    matrices: list[np.ndarray],
    weights: np.ndarray,
    whitened: Whitened,
    training: Training,
    check: Callable[[], None],
) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's variance of some matrices' parts together, and that of its error."""
    parts = list(zip(weights, matrices, strict=True))
    prior = np.sum([weight * matrix.diagonal() for weight, matrix in parts], axis=0)
    explained = np.empty(len(prior))
    for start in range(0, len(prior), _ROWS_AT_ONCE):
        check()
        rows = slice(start, start + _ROWS_AT_ONCE)
        covariances = [weight * matrix[rows].take(training.samples, 1) for weight, matrix in parts]
        white = whitened.whiten(np.sum(covariances, axis=0)).rows
        explained[rows] = np.vecdot(white, white)
    return prior, prior - explained

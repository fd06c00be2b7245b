"""Relationship matrices, made ready for a fit."""

import numpy as np

from hpcgen.methods.lmm.reml import cholesky

_ROUNDING = 1e-6  # of an entry, as files hold them, against the mean diagonal


def normalise(matrix: np.ndarray) -> float:
    """Centre it in place and divide it by its mean diagonal, which is returned; or return 0."""
    size, means = abs(matrix.diagonal()).mean(), matrix.mean(axis=0)
    matrix -= means
    matrix -= means[:, None] - means.mean()
    if (scale := float(matrix.diagonal().mean())) <= 1e-9 * size:
        return 0.0
    matrix /= scale
    return scale


def is_semidefinite(matrix: np.ndarray) -> bool:
    """So nearly that any covariance with some residual has a Cholesky factor."""
    try:
        cholesky([matrix], np.array([1, _ROUNDING / 10]))
    except np.linalg.LinAlgError:
        return False
    return True


def negative_share(eigenvalues: np.ndarray) -> float:
    """Of the trace of a normalised matrix; 0 if rounding explains it."""
    if eigenvalues[0] > -10 * _ROUNDING * np.sqrt(len(eigenvalues)):
        return 0.0
    return float(-eigenvalues[eigenvalues < 0].sum() / len(eigenvalues))


def without_negatives(eigenvalues: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    vectors *= np.sqrt(np.maximum(eigenvalues, 0))
    return vectors @ vectors.T

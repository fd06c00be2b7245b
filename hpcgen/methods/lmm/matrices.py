"""Checks and repairs that make a relationship matrix (samples, samples) ready for a fit."""

import numpy as np

from hpcgen.methods.lmm.reml import cholesky

_ROUNDING = 1e-6  # how far files may round an entry, as a fraction of the mean diagonal


def normalise(matrix: np.ndarray) -> float:
    """Centre a matrix's rows and columns in place, and divide it by its new mean diagonal.

    Return that mean. If centring leaves no positive diagonal beyond rounding, return 0 without
    dividing.
    """
    original_size = abs(matrix.diagonal()).mean()
    means = matrix.mean(axis=0)
    matrix -= means
    matrix -= means[:, None] - means.mean()
    scale = float(matrix.diagonal().mean())
    if scale <= 1e-9 * original_size:
        return 0.0
    matrix /= scale
    return scale


def is_semidefinite(matrix: np.ndarray) -> bool:
    """Return whether a normalised matrix is positive semidefinite, or nearly enough for a fit.

    It is near enough if any covariance made from it with some residual has a Cholesky factor.
    """
    try:
        cholesky([matrix], np.array([1, _ROUNDING / 10]))
    except np.linalg.LinAlgError:
        return False
    return True


def negative_share(eigenvalues: np.ndarray) -> float:
    """Return the size of a matrix's negative eigenvalues, as a fraction of its trace.

    The eigenvalues ascend, and are those of a normalised matrix, whose trace is their number. The
    result is 0 if the rounding of the entries explains the negative ones.
    """
    if eigenvalues[0] > -10 * _ROUNDING * np.sqrt(len(eigenvalues)):
        return 0.0
    return float(-eigenvalues[eigenvalues < 0].sum() / len(eigenvalues))


def without_negatives(eigenvalues: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return the matrix with its negative eigenvalues set to 0."""
    roots = vectors * np.sqrt(np.maximum(eigenvalues, 0))
    return roots @ roots.T

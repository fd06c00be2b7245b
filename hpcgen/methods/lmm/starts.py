"""Where the climbs of a fit begin, so that it ends on the highest maximum and not the nearest.

A few near-duplicate samples can give the restricted likelihood two maxima: one with almost no
residual variance, and one with much. With a single matrix the likelihood is a curve in the ratio of
the two variances, so its whole range can be searched. Several matrices are searched along such
curves: that of their sum and, where that is cheap, that of each one alone.
"""

from collections.abc import Callable

import numpy as np

_RATIOS = np.geomspace(1e-5, 1e6, 177)  # of a matrix's variance to the residual's; 16 to a decade
_FEW_SAMPLES = 1000  # up to so many, each of several matrices is also searched alone


def peaks(
    eigenvalues: np.ndarray, x: np.ndarray, y: np.ndarray, ratios: np.ndarray = _RATIOS
) -> np.ndarray:
    """Return the variances (peaks, 2) of a matrix and the residual at each local maximum.

    x and y are in the basis of the matrix's eigenvectors.
    """
    n_free = len(y) - x.shape[1]
    deviances = np.empty(len(ratios))
    residual_variances = np.empty(len(ratios))
    columns = np.column_stack([x, y])
    for k, ratio in enumerate(ratios):
        # The last pivot's square is y'P y, and the others' make up the determinant of X'V^-1 X.
        weights = 1 / (ratio * eigenvalues + 1)
        squares = np.linalg.cholesky((columns.T * weights) @ columns).diagonal() ** 2
        residual_variances[k] = squares[-1] / n_free
        deviances[k] = n_free * np.log(squares[-1]) + np.log(squares[:-1]).sum()
        deviances[k] -= np.log(weights).sum()

    padded = np.pad(deviances, 1, constant_values=np.inf)
    is_peak = (deviances < padded[:-2]) & (deviances <= padded[2:])
    return np.column_stack([ratios * residual_variances, residual_variances])[is_peak]


def of_several(
    matrices: list[np.ndarray], x: np.ndarray, y: np.ndarray, check: Callable[[], None]
) -> np.ndarray:
    """Return further starts (starts, components) for a fit of several matrices."""
    mixtures = [np.full(len(matrices), 1 / len(matrices))]
    if len(y) <= _FEW_SAMPLES:
        mixtures += list(np.eye(len(matrices)))

    starts = []
    for mixture in mixtures:
        check()
        mixed = sum(weight * matrix for weight, matrix in zip(mixture, matrices, strict=True))
        eigenvalues, vectors = np.linalg.eigh(mixed)
        found = peaks(eigenvalues.clip(min=0), vectors.T @ x, y @ vectors)
        del mixed, vectors
        # In a large study, a curve with one peak is no reason to pay for another climb.
        if len(found) > 1 or len(y) <= _FEW_SAMPLES:
            starts += [[*(variance * mixture), residual] for variance, residual in found]
    return np.reshape(starts, (-1, len(matrices) + 1))

"""Whether a covariate's numbers are the codes of categories, such as batches, and not amounts."""

import numpy as np

_MOST_LEVELS = 24  # of "a few whole numbers"
_FEWEST_IN_LEVEL = 5  # samples, so that a lone outlier is no evidence
_LARGEST_P = 1e-4  # of the categories' F test against the slope

# In a large study every slight curve is significant. So the categories must also explain at least
# these shares of what the slope leaves, and of what the slope explains.
_SHARE_OF_RESIDUAL = 0.02
_SHARE_OF_SLOPE = 0.25


def gain(values: np.ndarray, basis: np.ndarray, trait: np.ndarray) -> float:
    """Return the share of the residual variance that categories explain, or 0 unless it is large.

    values are the covariate's. basis (samples, columns) is orthonormal, and spans the intercept and
    all the covariates, with this one as a slope.
    """
    levels, level_of, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if not 2 < len(levels) <= _MOST_LEVELS or (levels != levels.round()).any():
        return 0

    # Add an indicator for each level. The normal equations need only the sums within the levels.
    residuals = trait - basis @ (basis.T @ trait)
    is_used = sizes >= _FEWEST_IN_LEVEL
    sums = np.column_stack([np.bincount(level_of, column) for column in (*basis.T, residuals)])
    overlaps = sums[is_used, :-1]
    eigenvalues, vectors = np.linalg.eigh(np.diag(sizes[is_used]) - overlaps @ overlaps.T)
    is_new = eigenvalues > 1e-9 * len(values)
    explained = ((sums[is_used, -1] @ vectors[:, is_new]) ** 2 / eigenvalues[is_new]).sum()

    df = int(is_new.sum())
    residual_df = len(values) - basis.shape[1] - df
    if not df or residual_df < 1:
        return 0
    left_by_slope = residuals @ residuals
    variance = max(left_by_slope - explained, 1e-12 * left_by_slope) / residual_df
    beyond_chance = explained - df * variance
    slope = (values - levels[0]) / np.ptp(levels)
    slope -= slope.mean()
    explained_by_slope = (slope @ trait) ** 2 / (slope @ slope)
    least = max(_SHARE_OF_RESIDUAL * left_by_slope, _SHARE_OF_SLOPE * explained_by_slope)
    if beyond_chance < least:
        return 0

    from scipy.special import fdtrc  # few runs come this far, and the import is slow

    is_significant = fdtrc(df, residual_df, explained / df / variance) < _LARGEST_P
    return float(explained / left_by_slope) if is_significant else 0

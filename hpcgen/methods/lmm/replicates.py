"""Repeated measures, reduced to one value for each line with nothing lost.

A measurement is its covariates' effects, plus the value of its line, plus an error of its own. A
line's value is whatever a model gives a sample: its variants' effects, the kinships' parts and a
residual. The deviations from the lines' means are independent of those means. They estimate the
effects of the covariates that differ within lines, such as the year, and the errors' variance. The
means, less those effects, then have errors whose covariance is that variance times

    diag(1 / counts) + spread spread'

where `spread` carries the uncertainty of those effects. So a mixed model of the means with this one
further matrix, and with the deviations' likelihood added, is the mixed model of all the rows.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.methods.lmm import reml

# These are limits on the share of a covariate's length that lies within lines. Below the first, it
# counts as constant within each line. Below the second, its effect within lines is too uncertain to
# adjust a mean by, so it gets a separate effect between the lines.
_ROUNDING = 1e-7
_LEAST_WITHIN = 0.05

# A factor biases the lines' means if it moves them by this share of their standard deviation, and
# its F test has at most this P value.
_LEAST_BIAS = 0.2
_LARGEST_P = 1e-4


@dataclass(frozen=True)
class Replicates:
    """The errors of the lines' means, if they are not all alike."""

    counts: np.ndarray  # (lines,): their measurements
    spread: np.ndarray  # (lines, covariates that differ within lines)
    squares: float  # the residual sum of squares within lines, after those covariates
    df: int  # of those squares

    def matrix(self) -> np.ndarray:
        """Return the errors' covariance, for a measurement's variance of 1."""
        matrix = self.spread @ self.spread.T
        matrix[np.diag_indices_from(matrix)] += 1 / self.counts
        return matrix

    @property
    def share(self) -> float:
        """The share of a measurement's error variance that is left in a typical mean."""
        return float(np.mean(1 / self.counts))

    def with_deviations(self, of_means: reml.Surface) -> reml.Surface:
        """Return the likelihood of all the rows. The errors' variance is second last in a theta."""
        if not self.df:
            return of_means

        def at(theta: np.ndarray) -> reml.Point:
            variance = theta[-2]
            if variance <= 0:
                raise np.linalg.LinAlgError("the deviations have no variance")
            likelihood, score, information = of_means(theta)
            scaled_squares = self.squares / variance
            likelihood -= (self.df * math.log(2 * math.pi * variance) + scaled_squares) / 2
            score[-2] += (scaled_squares - self.df) / (2 * variance)
            information[-2, -2] += scaled_squares / (2 * variance**2)
            return reml.Point(likelihood, score, information)

        return at


class LineMeans(NamedTuple):
    """A trait with a value for each line."""

    values: np.ndarray  # as if each line had met the mean of the covariates that differ within it
    basis: np.ndarray  # (lines, columns): orthonormal, and spans the intercept and other covariates
    replicates: Replicates | None  # None if the design is balanced, so the means are all there is
    # These two matrices turn the rows' covariates, without the intercept, into the covariates whose
    # effects are fitted between the lines, and into those whose effects are fitted within them.
    to_between: np.ndarray
    to_within: np.ndarray
    within_effects: np.ndarray  # of the latter, from the deviations alone


def by_line(lines: np.ndarray, values: np.ndarray, basis: np.ndarray) -> LineMeans:
    """Return the means of some measurements, given each one's line as an index from 0.

    basis is (rows, columns) and orthonormal, and its first column is the intercept.
    """
    counts = np.bincount(lines)
    columns = np.column_stack([basis[:, 1:], values])
    means = np.column_stack([np.bincount(lines, column) / counts for column in columns.T])
    deviations = columns - means[lines]

    # Turn the covariates so that each has its own share within lines, the largest first.
    vectors, shares, turn = np.linalg.svd(deviations[:, :-1], full_matrices=False)
    n_varying = np.count_nonzero(shares > _ROUNDING)
    n_within = np.count_nonzero(shares > _LEAST_WITHIN)
    explained = deviations[:, -1] @ vectors[:, :n_varying]
    left = deviations[:, -1] - vectors[:, :n_varying] @ explained

    to_between, to_within = turn[n_within:].T, turn[:n_within].T / shares[:n_within]
    turns = to_between, to_within, explained[:n_within]
    intercept = np.full(len(counts), len(counts) ** -0.5)
    line_basis = np.linalg.qr(np.column_stack([intercept, means[:, :-1] @ to_between]))[0]

    spread = means[:, :-1] @ to_within
    if not np.ptp(counts) and np.linalg.norm(spread) < _ROUNDING:
        return LineMeans(means[:, -1], line_basis, None, *turns)
    df = len(values) - len(counts) - int(n_varying)
    has_no_errors = df > 0 and left @ left <= _ROUNDING**2 * len(values) * values.var()
    replicates = None if has_no_errors else Replicates(counts, spread, float(left @ left), df)
    return LineMeans(means[:, -1] - spread @ explained[:n_within], line_basis, replicates, *turns)


def is_biased_without(
    levels: np.ndarray, lines: np.ndarray, values: np.ndarray, basis: np.ndarray
) -> bool:
    """Return whether the lines' means are biased by a factor that the covariates leave out.

    levels has each measurement's, and the other arguments are as for by_line.
    """
    indicators = (levels[:, None] == np.unique(levels)).astype(float)
    plain = by_line(lines, values, basis)
    corrected = by_line(lines, values, np.hstack([basis, _beyond(basis, indicators)]))
    counts = np.bincount(lines)
    shares = np.column_stack([np.bincount(lines, column) / counts for column in indicators.T])
    return _differs_within_lines(plain, corrected) or _differs_between_lines(plain, shares)


def _beyond(basis: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span what an orthonormal basis leaves of some others."""
    left = columns - basis @ (basis.T @ columns)
    directions, lengths, _ = np.linalg.svd(left, full_matrices=False)
    return directions[:, lengths > _ROUNDING]


def _differs_within_lines(plain: LineMeans, corrected: LineMeans) -> bool:
    """Return whether a factor has a clear effect within lines, and its correction moves them."""
    errors = corrected.replicates
    shifts = corrected.values - plain.values
    shifts -= corrected.basis @ (shifts @ corrected.basis)
    if not errors or shifts.std() < _LEAST_BIAS * corrected.values.std():
        return False
    explained = np.sum(corrected.within_effects**2) - np.sum(plain.within_effects**2)
    df = len(corrected.within_effects) - len(plain.within_effects)
    return _is_clear(explained, df, errors.squares, errors.df)


def _differs_between_lines(plain: LineMeans, shares: np.ndarray) -> bool:
    """Return whether the means clearly follow each line's shares (lines, levels) of a factor.

    That is the only evidence if few lines, or none, were measured at several levels.
    """
    directions = _beyond(plain.basis, shares)
    residuals = plain.values - plain.basis @ (plain.values @ plain.basis)
    total = residuals @ residuals
    explained = np.sum((residuals @ directions) ** 2)
    if explained < _LEAST_BIAS**2 * total:
        return False
    df = directions.shape[1]
    return _is_clear(explained, df, total - explained, len(shares) - plain.basis.shape[1] - df)


def _is_clear(explained: float, df: int, left: float, left_df: int) -> bool:
    """Return whether an F test of two sums of squares has a P value below _LARGEST_P."""
    if min(df, left_df) < 1:
        return False
    from scipy.special import fdtrc  # few runs come this far, and the import is slow

    ratio = (explained / df) / (max(left, _ROUNDING**2 * explained) / left_df)
    return bool(fdtrc(df, left_df, ratio) < _LARGEST_P)

"""Tests under a covariance that is fitted once, without markers (EMMAX, P3D).

If the covariance is L L', then multiplying a column by the inverse of L whitens it: its errors
become independent and equal in variance. Whitened columns are fitted by ordinary least squares, and
each fit estimates the scale of the errors for itself.
"""

import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.lmm import lapack
from hpcgen.methods.lmm.least_squares import Factors, Tests, f_tail, imputed
from hpcgen.methods.lmm.reml import cholesky

_BANDS = 8  # the triangle is multiplied in this many bands of rows, to skip most of its zeros
_ROUGH_BAND = 128  # rows of it that are turned into float32 at once


class Columns(NamedTuple):
    """Columns of a model that have been whitened, and have had the covariates taken out."""

    rows: np.ndarray  # (columns, samples): each column of the model is stored as a row
    lengths: np.ndarray  # (columns,): their squared lengths before the covariates were taken out

    def take(self, which: np.ndarray) -> "Columns":
        """Return the columns that have the given indices."""
        return Columns(self.rows[which], self.lengths[which])


class Whitening(ABC):
    """A fitted null model, in the form in which columns are tested against it."""

    trait: np.ndarray  # (samples,): whitened, with the covariates taken out

    @property
    @abstractmethod
    def n_free(self) -> int:
        """The residual degrees of freedom of the null model: samples less covariates."""

    @abstractmethod
    def whiten(self, rows: np.ndarray) -> Columns:
        """Whiten each row of an array (columns, samples), and take the covariates out of it."""

    @abstractmethod
    def unwhiten(self, whitened: np.ndarray) -> np.ndarray:
        """Return the v for which v'x is `whitened` times the whitened x, for any column x."""

    @abstractmethod
    def changed(self, trait: np.ndarray, covariates: np.ndarray) -> "Whitening":
        """Return the same covariance with another trait, and further covariates as rows."""

    def adjusted_trait(self) -> np.ndarray:
        """Return P y, whose product with any column is the numerator of that column's test."""
        return self.unwhiten(self.trait)

    def factors(self, columns: list[Columns]) -> Factors:
        """Make many fits of the trait at once. Fit i has row i of each of the given Columns."""
        n_fits = len(columns[0].rows)
        values = self.trait.astype(columns[0].rows.dtype)
        trait = Columns(values, np.full(n_fits, self.trait @ self.trait))
        terms = [*columns, trait]
        gram = np.zeros((n_fits, len(terms), len(terms)))
        for i, j in itertools.combinations_with_replacement(range(len(terms)), 2):
            gram[:, i, j] = np.vecdot(terms[i].rows, terms[j].rows)
        return Factors.of(gram, np.column_stack([term.lengths for term in terms]))


@dataclass(frozen=True)
class Whitened(Whitening):
    """The null model of a covariance that is held whole."""

    triangle: np.ndarray  # (samples, samples): the inverse of the covariance's lower factor
    basis: np.ndarray  # (samples, covariates): an orthonormal basis of the whitened covariates
    trait: np.ndarray

    @classmethod
    def of(
        cls, matrices: list[np.ndarray], theta: np.ndarray, x: np.ndarray, y: np.ndarray
    ) -> "Whitened":
        """Whiten the covariates x (samples, covariates) and the trait y (samples,).

        The covariance is that of the matrices and their variance components theta, as in reml.py.
        """
        triangle = cholesky(matrices, theta)
        lapack.invert_triangle(triangle)
        basis = np.linalg.qr(triangle @ x)[0]
        trait = triangle @ y
        return cls(np.ascontiguousarray(triangle), basis, trait - basis @ (basis.T @ trait))

    @property
    def n_free(self) -> int:
        return len(self.trait) - self.basis.shape[1]

    def unwhiten(self, whitened: np.ndarray) -> np.ndarray:
        return whitened @ self.triangle

    def changed(self, trait: np.ndarray, covariates: np.ndarray) -> "Whitened":
        basis = np.linalg.qr(np.hstack([self.basis, self.triangle @ covariates.T]))[0]
        whitened = self.triangle @ trait
        return Whitened(self.triangle, basis, whitened - basis @ (basis.T @ whitened))

    def whiten(self, rows: np.ndarray) -> Columns:
        out = np.empty_like(rows)
        band_edges = [len(self.trait) * band // _BANDS for band in range(_BANDS + 1)]
        for start, stop in itertools.pairwise(band_edges):
            np.matmul(rows[:, :stop], self.triangle[start:stop, :stop].T, out=out[:, start:stop])
        lengths = np.vecdot(out, out)
        out -= (out @ self.basis) @ self.basis.T
        return Columns(out, lengths)

    @property
    def fits_in_float32(self) -> bool:
        """Whether the trait's units keep whitened columns and their squares in float32's range."""
        return bool(1e-10 < self.triangle[0, 0] < 1e10)

    def whiten_roughly(self, rows: np.ndarray) -> Columns:
        """Whiten float32 rows, in half the time that whiten() takes. See fits_in_float32."""
        out = np.empty_like(rows)
        for start in range(0, len(self.trait), _ROUGH_BAND):
            stop = start + _ROUGH_BAND
            band = self.triangle[start:stop, :stop].astype(np.float32)
            np.matmul(rows[:, :stop], band.T, out=out[:, start:stop])
        lengths = np.vecdot(out, out)
        basis = self.basis.astype(np.float32)
        out -= np.dot(out @ basis, basis.T)
        return Columns(out, lengths)

    def scan(self, copies: np.ndarray, test: str, df: int) -> Tests:
        """Test each marker of the calls (variants, samples), by "wald", "score" or "lrt".

        If df is 1 the test is of a marker's copies, and if it is 2, also of its heterozygosity.
        """
        columns = [self.whiten(imputed(copies))]
        if df == 2:
            columns.append(self.whiten(imputed(copies, heterozygosity=True)))
        return single_tests(self.factors(columns), test, df, len(self.trait), self.n_free)


@dataclass(frozen=True)
class Scaled:
    """A fitted null model of independent samples, which is whitened as Whitened is."""

    scales: np.ndarray  # (samples,): the square roots of the samples' weights
    basis: np.ndarray
    trait: np.ndarray

    @property
    def n_free(self) -> int:
        return len(self.trait) - self.basis.shape[1]

    def unwhiten(self, whitened: np.ndarray) -> np.ndarray:
        return whitened * self.scales

    def whiten(self, rows: np.ndarray) -> Columns:
        out = rows * self.scales
        return Columns(out - (out @ self.basis) @ self.basis.T, np.vecdot(out, out))


def single_tests(factors: Factors, test: str, df: int, n_samples: int, n_free: int) -> Tests:
    """Return the "wald", "score" or "lrt" tests of fits that have a variant's df columns."""
    wald = factors.f_test(df, n_free)
    gain = factors.explained(df) / factors.residual
    if test == "lrt":
        return with_chi_square(wald, n_samples * np.log1p(gain))
    if test == "score":
        return with_f(wald, n_samples * gain / (1 + gain), n_free - 1)
    return wald


def with_f(wald: Tests, stat: np.ndarray, residual_df: int) -> Tests:
    """Return the Wald tests' effects with another statistic, which is F(1, residual_df)."""
    stat = np.where(np.isnan(wald.score), np.nan, stat)
    return _with_statistic(wald, stat, f_tail(stat, 1, residual_df))


def with_chi_square(wald: Tests, stat: np.ndarray) -> Tests:
    """Return the Wald tests' effects with another statistic, which is chi-square with 1 df."""
    stat = np.where(np.isnan(wald.score), np.nan, np.maximum(stat, 0))
    return _with_statistic(wald, stat, chi_square.tail(stat)[1])


def _with_statistic(wald: Tests, stat: np.ndarray, scores: np.ndarray) -> Tests:
    """Return the Wald tests with other statistics and scores. An exact fit keeps its own."""
    scores = np.where(wald.is_exact, wald.score, scores)
    return wald._replace(score=scores, stat=np.where(wald.is_exact, wald.stat, stat))

"""Tests under a covariance that is fitted once, without markers (EMMAX, P3D).

Columns are whitened, and then fitted by ordinary least squares with a scale of their own.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.lmm import lapack
from hpcgen.methods.lmm.least_squares import Factors, Tests, f_tail, imputed
from hpcgen.methods.lmm.reml import cholesky

_BANDS = 8  # of the triangle, so that multiplying by it skips most of its zeros


class Columns(NamedTuple):
    """Whitened, with the covariates taken out."""

    rows: np.ndarray
    lengths: np.ndarray  # squared, before the covariates were

    def take(self, which: np.ndarray) -> "Columns":
        return Columns(self.rows[which], self.lengths[which])


@dataclass(frozen=True)
class Whitened:
    triangle: np.ndarray  # the inverse of the covariance's lower factor
    basis: np.ndarray  # of the whitened covariates
    trait: np.ndarray  # as in Columns

    @classmethod
    def of(
        cls, matrices: list[np.ndarray], theta: np.ndarray, x: np.ndarray, y: np.ndarray
    ) -> "Whitened":
        triangle = cholesky(matrices, theta)
        lapack.invert_triangle(triangle)
        basis, trait = np.linalg.qr(triangle @ x)[0], triangle @ y
        return cls(np.ascontiguousarray(triangle), basis, trait - basis @ (basis.T @ trait))

    @property
    def n_free(self) -> int:
        return len(self.trait) - self.basis.shape[1]

    def adjusted_trait(self) -> np.ndarray:
        """P y, whose product with any column is the numerator of that column's test."""
        return self.trait @ self.triangle

    def whiten(self, rows: np.ndarray) -> Columns:
        out, n = np.empty_like(rows), len(self.trait)
        for start, stop in itertools.pairwise(n * band // _BANDS for band in range(_BANDS + 1)):
            np.matmul(rows[:, :stop], self.triangle[start:stop, :stop].T, out=out[:, start:stop])
        lengths = np.vecdot(out, out)
        out -= (out @ self.basis) @ self.basis.T
        return Columns(out, lengths)

    def factors(self, columns: list[Columns]) -> Factors:
        every = [
            *columns,
            Columns(self.trait, np.full(len(columns[0].rows), self.trait @ self.trait)),
        ]
        gram = np.zeros((len(columns[0].rows), len(every), len(every)))
        for i, j in itertools.combinations_with_replacement(range(len(every)), 2):
            gram[:, i, j] = np.vecdot(every[i].rows, every[j].rows)
        return Factors.of(gram, np.column_stack([own.lengths for own in every]))

    def scan(self, copies: np.ndarray, test: str, df: int) -> Tests:
        """Single markers, from calls (variants, samples)."""
        factors = self.factors([self.whiten(imputed(copies, bool(k))) for k in range(df)])
        wald = factors.f_test(df, self.n_free)
        gain, n = factors.explained(df) / factors.residual, len(self.trait)
        if test == "lrt":
            return with_chi_square(wald, n * np.log1p(gain))
        return with_f(wald, n * gain / (1 + gain), self.n_free - 1) if test == "score" else wald


def with_f(wald: Tests, stat: np.ndarray, residual_df: int) -> Tests:
    """The same effects, with another statistic."""
    stat = np.where(np.isnan(wald.score), np.nan, stat)
    return wald._replace(score=f_tail(stat, 1, residual_df), stat=stat)


def with_chi_square(wald: Tests, stat: np.ndarray) -> Tests:
    stat = np.where(np.isnan(wald.score), np.nan, np.maximum(stat, 0))
    return wald._replace(score=chi_square.tail(stat)[1], stat=stat)

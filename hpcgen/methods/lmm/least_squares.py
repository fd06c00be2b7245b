"""Many small least-squares fits at once, each from the products of its columns and its response."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel

DEPENDENT = 1e-9  # a column is dropped if earlier ones leave less of its squared length
_NO_RESIDUAL = 1e-11

_f_tails = Kernel("hpcgen.methods.epistasis.f_distribution", "tails")


class Tests(NamedTuple):
    """Of some added columns. score is NaN where there is no result."""

    score: np.ndarray  # -log10 P
    stat: np.ndarray  # chi-square, or df times F
    beta: np.ndarray  # NaN unless one column was added
    se: np.ndarray
    df: np.ndarray  # 0 if the added columns are all dependent


def f_tail(stat: np.ndarray, df: np.ndarray | int, residual_df: np.ndarray | int) -> np.ndarray:
    """-log10 P of stat / df in F(df, residual_df)."""
    _f_tails(
        np.array(np.broadcast_arrays(stat, df, residual_df), float), out := np.empty(len(stat))
    )
    return out


@dataclass(frozen=True)
class Factors:
    """Cholesky's, in column order, with a row of zeros for a dependent column."""

    upper: np.ndarray  # (fits, columns, columns + 1); the last column is the response's
    residual: np.ndarray  # the sum of squares that is left; NaN if it is lost in rounding

    @classmethod
    def of(cls, gram: np.ndarray, lengths: np.ndarray | None = None) -> "Factors":
        """Overwrites gram, of which the upper triangle counts. lengths default to its diagonal."""
        lengths = gram.diagonal(0, 1, 2).copy() if lengths is None else lengths
        for k in range(gram.shape[1] - 1):
            pivot = gram[:, k, k]
            gram[:, k, :k] = 0
            gram[:, k] /= np.sqrt(np.where(pivot > DEPENDENT * lengths[:, k], pivot, np.inf))[
                :, None
            ]
            row = gram[:, k, k + 1 :]
            gram[:, k + 1 :, k + 1 :] -= row[:, :, None] * row[:, None, :]
        residual = gram[:, -1, -1]
        return cls(
            gram[:, :-1], np.where(residual > _NO_RESIDUAL * lengths[:, -1], residual, np.nan)
        )

    @cached_property
    def pivots(self) -> np.ndarray:
        return self.upper.diagonal(0, 1, 2)

    def explained(self, n_added: int) -> np.ndarray:
        """The sum of squares that the last columns account for."""
        return (self.upper[:, -n_added:, -1] ** 2).sum(axis=1)

    def solve(self) -> np.ndarray:
        """The coefficients, with 0 for a dependent column."""
        beta, pivots = np.zeros_like(self.pivots), np.where(self.pivots > 0, self.pivots, np.inf)
        for k in reversed(range(beta.shape[1])):
            known = np.vecdot(self.upper[:, k, :-1], beta)
            beta[:, k] = (self.upper[:, k, -1] - known) / pivots[:, k]
        return beta

    def f_test(self, n_added: int, n_samples: np.ndarray | int) -> Tests:
        is_kept = self.pivots > 0
        df, residual_df = is_kept[:, -n_added:].sum(axis=1), n_samples - is_kept.sum(axis=1)
        variance = self.residual / np.where((df > 0) & (residual_df > 0), residual_df, np.nan)
        stat, pivot = self.explained(n_added) / variance, self.pivots[:, -1]
        pivot = np.where((pivot > 0) & (n_added == 1), pivot, np.nan)
        effect = self.upper[:, -1, -1] / pivot, np.sqrt(variance) / pivot
        return Tests(f_tail(stat, df, residual_df), stat, *effect, df)


class Weighted:
    """Fits that share their first columns, and each weigh the samples in their own way."""

    def __init__(self, shared: np.ndarray) -> None:
        self.shared, self._places = shared, np.triu_indices(shared.shape[1])
        self._products = shared[:, self._places[0]] * shared[:, self._places[1]]

    def factors(self, weights: np.ndarray, columns: list[np.ndarray]) -> Factors:
        """All are (fits, samples), or the same for each fit. The last column is the response."""
        first = self.shared.shape[1]
        gram = np.zeros((len(weights), first + len(columns), first + len(columns)))
        gram[:, *self._places] = weights @ self._products
        for i, column in enumerate(columns, first):
            weighted = weights * column
            gram[:, :first, i] = weighted @ self.shared
            for j, other in enumerate(columns[i - first :], i):
                gram[:, i, j] = np.vecdot(weighted, other)
        return Factors.of(gram)


def first_dependent(columns: np.ndarray) -> tuple[int, np.ndarray] | None:
    """Of (samples, columns): the first that follows from earlier ones, and which those are."""
    lengths = np.linalg.norm(columns, axis=0)
    upper: Any = np.linalg.qr(columns / np.where(lengths > 0, lengths, 1), mode="r")
    left = np.append(upper.diagonal() ** 2, np.zeros(len(lengths) - len(upper)))
    for k in np.flatnonzero(left < DEPENDENT):
        return int(k), np.flatnonzero(abs(np.linalg.solve(upper[:k, :k], upper[:k, k])) > 1e-4)
    return None


def imputed(copies: np.ndarray, heterozygosity: bool = False) -> np.ndarray:
    """Centred copies of A1, or heterozygosity, from calls (variants, samples); 0 if missing."""
    values, is_called = (copies == 1) if heterozygosity else copies, copies <= 2
    means = (values * is_called).sum(axis=1) / np.maximum(1, is_called.sum(axis=1))
    centred = values - means[:, None]
    return centred if is_called.all() else np.multiply(centred, is_called, out=centred)

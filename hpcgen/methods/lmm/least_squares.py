"""Many small least-squares fits at once, each from the products of its columns and its response.

The products of a fit make its Gram matrix, [X y]'[X y]. The Cholesky factor of that matrix gives
the coefficients, the sum of squares that each column explains beyond the earlier ones, and the
residual.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel

# A column is dependent, and is dropped, if the earlier ones leave less than this fraction of its
# squared length.
DEPENDENT = 1e-9
NO_RESIDUAL = 1e-11  # a residual below this fraction of the response's squares is mere rounding
NEEDED = 1e4  # columns make a fit exact if they explain this many times what rounding might

_f_tails = Kernel("hpcgen.methods.epistasis.f_distribution", "tails")


class Tests(NamedTuple):
    """The tests of some columns that were added to a model. Each array has a value for each fit.

    score is NaN where a fit has no result. Where the added columns leave no residual, the fit is
    exact: its se is 0, and its score and stat are those of the least residual that could be seen.
    """

    score: np.ndarray  # -log10 P
    stat: np.ndarray  # chi-square, or df times F
    beta: np.ndarray  # NaN unless one column was added
    se: np.ndarray
    df: np.ndarray  # 0 if the added columns are all dependent

    @property
    def is_exact(self) -> np.ndarray:
        return self.se == 0

    def take(self, which: np.ndarray) -> "Tests":
        """Return the tests that have the given indices."""
        return Tests(*(values[which] for values in self))

    def nominal(self) -> "Tests":
        """Return the textbook tests, in which an exact fit has no score and no statistic."""
        score = np.where(self.is_exact, np.nan, self.score)
        return self._replace(score=score, stat=np.where(self.is_exact, np.nan, self.stat))


def f_tail(stat: np.ndarray, df: np.ndarray | int, residual_df: np.ndarray | int) -> np.ndarray:
    """Return -log10 P of stat / df in the distribution F(df, residual_df)."""
    out = np.empty(len(stat))
    _f_tails(np.array(np.broadcast_arrays(stat, df, residual_df), float), out)
    return out


@dataclass(frozen=True)
class Factors:
    """The upper Cholesky factors of many fits' Gram matrices.

    Columns are eliminated in their order, and a dependent column has a row of zeros.
    """

    upper: np.ndarray  # (fits, columns, columns + 1); the last column is the response's
    residual: np.ndarray  # (fits,): the sum of squares that is left; NaN if it is lost in rounding
    least_residual: np.ndarray  # (fits,): the least that would not be lost

    @classmethod
    def of(cls, gram: np.ndarray, lengths: np.ndarray | None = None) -> "Factors":
        """Factor the Gram matrices (fits, columns + 1, columns + 1), which are overwritten.

        Only their upper triangles count. lengths (fits, columns + 1) are the squared lengths
        against which dependence and the residual are judged, and default to the diagonals.
        """
        if lengths is None:
            lengths = gram.diagonal(0, 1, 2).copy()
        for k in range(gram.shape[1] - 1):
            # Finish row k of the factor. Dividing by infinity clears a dependent column's row.
            pivot = gram[:, k, k]
            divisor = np.sqrt(np.where(pivot > DEPENDENT * lengths[:, k], pivot, np.inf))
            gram[:, k, :k] = 0
            gram[:, k] /= divisor[:, None]

            # Take column k out of the later columns and the response.
            row = gram[:, k, k + 1 :]
            gram[:, k + 1 :, k + 1 :] -= row[:, :, None] * row[:, None, :]
        residual = gram[:, -1, -1]
        least = NO_RESIDUAL * lengths[:, -1]
        return cls(gram[:, :-1], np.where(residual > least, residual, np.nan), least)

    @cached_property
    def pivots(self) -> np.ndarray:
        """The factors' diagonals (fits, columns), which are 0 for a dependent column."""
        return self.upper.diagonal(0, 1, 2)

    def explained(self, n_added: int) -> np.ndarray:
        """Return the sum of squares that the last n_added columns explain beyond the others."""
        return (self.upper[:, -n_added:, -1] ** 2).sum(axis=1)

    def solve(self) -> np.ndarray:
        """Return the coefficients (fits, columns), with 0 for a dependent column."""
        beta = np.zeros_like(self.pivots)
        pivots = np.where(self.pivots > 0, self.pivots, np.inf)
        for k in reversed(range(beta.shape[1])):
            known = np.vecdot(self.upper[:, k, :-1], beta)
            beta[:, k] = (self.upper[:, k, -1] - known) / pivots[:, k]
        return beta

    def f_test(self, n_added: int, n_samples: np.ndarray | int) -> Tests:
        """Return the F test of the last n_added columns, in fits that have n_samples samples."""
        is_kept = self.pivots > 0
        df = is_kept[:, -n_added:].sum(axis=1)
        residual_df = n_samples - is_kept.sum(axis=1)
        explained = self.explained(n_added)
        is_exact = np.isnan(self.residual) & (explained > NEEDED * self.least_residual)
        is_exact &= residual_df > 0
        residual = np.where(is_exact, self.least_residual, self.residual)
        variance = residual / np.where((df > 0) & (residual_df > 0), residual_df, np.nan)
        stat = explained / variance

        # The last column's coefficient needs only the last row of the factor.
        pivot = self.pivots[:, -1]
        pivot = np.where((pivot > 0) & (n_added == 1), pivot, np.nan)
        beta = self.upper[:, -1, -1] / pivot
        se = np.where(is_exact, 0, np.sqrt(variance) / pivot)
        return Tests(f_tail(stat, df, residual_df), stat, beta, se, df)


class Weighted:
    """Fits that share their first columns, and that each give the samples different weights.

    `shared` holds those columns, as (samples, columns).
    """

    def __init__(self, shared: np.ndarray) -> None:
        self.shared = shared
        # The product of each pair of shared columns, so that one matrix product weighs them all.
        self._pairs = np.triu_indices(shared.shape[1])
        self._products = shared[:, self._pairs[0]] * shared[:, self._pairs[1]]

    def factors(self, weights: np.ndarray, columns: list[np.ndarray]) -> Factors:
        """Make a fit for each row of weights (fits, samples), of the shared columns and these.

        Each of the columns is (fits, samples), or (samples,) if it is the same in all fits. The
        last is the response.
        """
        n_shared = self.shared.shape[1]
        side = n_shared + len(columns)
        gram = np.zeros((len(weights), side, side))
        gram[:, *self._pairs] = weights @ self._products
        for i, column in enumerate(columns, n_shared):
            weighted = weights * column
            gram[:, :n_shared, i] = weighted @ self.shared
            for j, other in enumerate(columns[i - n_shared :], i):
                gram[:, i, j] = np.vecdot(weighted, other)
        return Factors.of(gram)


def first_dependent(columns: np.ndarray) -> tuple[int, np.ndarray] | None:
    """Return the first column that is a combination of earlier ones, and which ones those are.

    columns is (samples, columns), and the results are indices. None means that all the columns are
    independent.
    """
    lengths = np.linalg.norm(columns, axis=0)
    upper: Any = np.linalg.qr(columns / np.where(lengths > 0, lengths, 1), mode="r")

    # The fraction of each column's squared length that the earlier ones leave. If there are more
    # columns than samples, nothing is left of the extra ones.
    remaining = np.append(upper.diagonal() ** 2, np.zeros(len(lengths) - len(upper)))
    dependent = np.flatnonzero(remaining < DEPENDENT)
    if not len(dependent):
        return None
    k = int(dependent[0])
    coefficients = np.linalg.solve(upper[:k, :k], upper[:k, k])
    return k, np.flatnonzero(abs(coefficients) > 1e-4)


def imputed(copies: np.ndarray, heterozygosity: bool = False) -> np.ndarray:
    """Return each variant's copies of A1, or its heterozygosity, less their mean over the calls.

    copies is (variants, samples), where a value above 2 is a missing call. The result has the same
    shape, and is 0 for a missing call, which so takes its variant's mean.
    """
    values = (copies == 1) if heterozygosity else copies
    is_called = copies <= 2
    means = (values * is_called).sum(axis=1) / np.maximum(1, is_called.sum(axis=1))
    centred = values - means[:, None]
    if not is_called.all():
        centred *= is_called
    return centred

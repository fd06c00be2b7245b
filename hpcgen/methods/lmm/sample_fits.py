"""Regressions on the samples themselves, from which a kernel sums the Gram matrices.

All fits of a batch share their first columns, and each adds the terms of one pair of variants. A
fit's sums run over the samples in their order, so they do not depend on the rest of its batch.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import MISSING

BLOCK = 256  # samples whose columns are held at once, in L1
SPAN = 16 * BLOCK  # samples that all the fits visit before the next, while they are in L2
SIDE_STEP = 4  # the columns are padded to a multiple of this, for the register tile
WIDEST_LOG_ODDS = 35.0  # log odds are clipped to this, so that no sample's variance is 0

_KERNELS = "hpcgen.methods.lmm.sample_kernels"
_sum_grams = Kernel(_KERNELS, "sum_grams")
_largest_moves = Kernel(_KERNELS, "largest_moves")
_sum_penalised_slopes = Kernel(_KERNELS, "sum_penalised_slopes")


class PairTerms(NamedTuple):
    """Each fit's own columns: the codings of one variant, those of another, and their products.

    A fit leaves out the samples that lack either call.
    """

    copies: np.ndarray  # int8 (variants, samples)
    means: np.ndarray  # (variants, codings): of the copies and any heterozygosity, to centre them
    pairs: np.ndarray  # int64 (fits, 2): indices of the variants

    @classmethod
    def of(cls, copies: np.ndarray, pairs: np.ndarray, has_dominance: bool) -> "PairTerms":
        """Return the terms of the copies and, with dominance, of the heterozygosity too."""
        counts = np.array([[np.count_nonzero(row == n) for n in range(MISSING)] for row in copies])
        values = np.array([[0.0, 1, 2], [0, 1, 0]] if has_dominance else [[0.0, 1, 2]])
        means = (counts[:, None] * values).sum(axis=2) / np.maximum(
            1, counts.sum(axis=1, keepdims=True)
        )
        return cls(
            np.ascontiguousarray(copies, np.int8), means, np.ascontiguousarray(pairs, np.int64)
        )

    @classmethod
    def none(cls, n_samples: int) -> "PairTerms":
        """Return one fit that has all the samples, and only the shared columns."""
        copies = np.zeros((1, n_samples), np.int8)
        return cls(copies, np.zeros((1, 0)), np.zeros((1, 2), np.int64))

    @property
    def n_columns(self) -> int:
        n_codings = self.means.shape[1]
        return 2 * n_codings + n_codings**2

    def take(self, which: np.ndarray | slice) -> "PairTerms":
        """Return some of the fits."""
        return self._replace(pairs=self.pairs[which])

    def without_dominance(self) -> "PairTerms":
        return self._replace(means=np.ascontiguousarray(self.means[:, :1]))


class Sums(NamedTuple):
    """What a pass over the samples gives for each fit."""

    grams: np.ndarray  # (fits, columns + 1, columns + 1), as Factors.of takes them
    n_samples: np.ndarray
    likelihoods: np.ndarray  # the logarithms, if the fits are logistic


class Scratch(NamedTuple):
    """A kernel's workspace, whose side is that of a Gram matrix with its padding."""

    columns: np.ndarray  # (side, BLOCK and a cache line, which spreads the rows over the cache)
    products: np.ndarray  # (side, side, LANES)

    @classmethod
    def of(cls, n_columns: int) -> "Scratch":
        side = n_columns + 1 + -(n_columns + 1) % SIDE_STEP
        columns = aligned((side, BLOCK + LANES // 2), float)
        columns.fill(0)
        return cls(columns, aligned((side, side, LANES), float))


@dataclass(frozen=True)
class SampleFits:
    """Fits of one response (samples,) that share some columns (columns, samples)."""

    shared: np.ndarray
    response: np.ndarray

    def least_squares(self, terms: PairTerms) -> Sums:
        """Return the sums of the linear fits."""
        return self._sums(terms, np.empty(0), np.empty((len(terms.pairs), 0)))

    def newton_step(self, terms: PairTerms, start: np.ndarray, beta: np.ndarray) -> Sums:
        """Return the sums of logistic fits at the coefficients beta (fits, columns).

        Those add to the log odds `start` (samples,). The least-squares solution of each Gram matrix
        is Newton's step, and the matrix without its last row and column is Fisher's information.
        """
        return self._sums(terms, start, np.ascontiguousarray(beta))

    def largest_moves(self, terms: PairTerms, steps: np.ndarray) -> np.ndarray:
        """Return the most by which each fit's step (fits, columns) moves any sample's log odds."""
        moves = np.zeros(len(steps))
        _largest_moves(self.shared, terms, steps, Scratch.of(steps.shape[1]), moves)
        return moves

    def penalised_slopes(
        self, beta: np.ndarray, inverse: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the gradient and curvature of Firth's likelihood of the shared columns alone.

        inverse is that of the information's lower Cholesky factor at beta. The third result is the
        largest variance of any sample's fitted log odds.
        """
        gram = np.zeros((len(beta) + 1, len(beta) + 1))
        loosest = np.zeros(LANES)
        scratch = Scratch.of(len(beta))
        _sum_penalised_slopes(self.shared, self.response, beta, inverse, scratch, gram, loosest)
        curvature = gram[:-1, :-1]
        return gram[:-1, -1], curvature + np.triu(curvature, 1).T, float(loosest.max())

    def _sums(self, terms: PairTerms, start: np.ndarray, beta: np.ndarray) -> Sums:
        n_columns = len(self.shared) + terms.n_columns
        n_fits = len(terms.pairs)
        grams = np.zeros((n_fits, n_columns + 1, n_columns + 1))
        sums = Sums(grams, np.zeros(n_fits, np.int64), np.zeros(n_fits))
        _sum_grams(self.shared, self.response, terms, start, beta, Scratch.of(n_columns), sums)
        return sums

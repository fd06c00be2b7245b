"""The variants of a kinship that is never formed, and the weights that an estimator gives them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcgen.kernels.packed import TILE, WORD, padded
from hpcgen.methods.kinship import codings

NONE = -1  # the chromosome that the whole kinship leaves out


def _lengths(counts: np.ndarray) -> np.ndarray:
    return (counts * codings.centred(counts) ** 2).sum(axis=1)


def _over_markers(counts: np.ndarray, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    return np.ones(len(counts)), np.ones(len(counts))


def _over_variance(counts: np.ndarray, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    return np.ones(len(counts)), codings.variance(counts)[:, 0]


def _by_expected_variance(counts: np.ndarray, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    return 1 / codings.variance(counts)[:, 0], np.ones(len(counts))


def _by_observed_variance(counts: np.ndarray, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    return n_samples / _lengths(counts), np.ones(len(counts))


# The estimators whose additive matrix is a weighted sum of the centred variants' x x'. Each gives
# the variants' weights, and their parts in the number that divides the sum.
WEIGHTINGS: dict[str, Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]] = {
    "gemma": _over_markers,
    "gemma-standardized": _by_observed_variance,
    "vanraden": _over_variance,
    "su": _over_variance,
    "gcta-meanimpute": _by_expected_variance,
}


@dataclass(frozen=True)
class Markers:
    """The variants of a kinship, of which every rank has the whole list.

    Each array has a value for each variant, and no variant is constant.
    """

    numbers: np.ndarray  # their rows in the file, ascending
    counts: np.ndarray  # (variants, 3), by copies of A1
    chromosomes: np.ndarray  # a number for each one's chromosome
    n_samples: int
    estimator: str

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, which: np.ndarray) -> "Markers":
        """Return the variants that a mask or some ascending indices choose."""
        arrays = self.numbers[which], self.counts[which], self.chromosomes[which]
        return Markers(*arrays, self.n_samples, self.estimator)

    @cached_property
    def means(self) -> np.ndarray:
        return 2 * codings.frequency(self.counts)[:, 0]

    @cached_property
    def lengths(self) -> np.ndarray:
        """The sums of squares of the centred variants, in which a missing call is 0."""
        return _lengths(self.counts)

    @cached_property
    def weights(self) -> np.ndarray:
        return WEIGHTINGS[self.estimator](self.counts, self.n_samples)[0]

    def mean_diagonal(self, left_out: int = NONE) -> float:
        """Return the mean diagonal of the weighted sum of x x' over all chromosomes but one."""
        traces = self._traces
        return float(traces[np.arange(len(traces)) != left_out].sum()) / self.n_samples

    @cached_property
    def _traces(self) -> np.ndarray:
        return np.bincount(self.chromosomes, self.weights * self.lengths)

    def scale(self, left_out: int = NONE) -> float:
        """Return the mean diagonal of the estimator's matrix, which divides that sum."""
        divisors = WEIGHTINGS[self.estimator](self.counts, self.n_samples)[1]
        return self.mean_diagonal(left_out) / divisors[self.chromosomes != left_out].sum()

    def share_of(self, chromosome: int) -> float:
        """Return a chromosome's share of the kinship's trace."""
        return 1 - self.mean_diagonal(chromosome) / self.mean_diagonal()

    @property
    def blocks(self) -> list[slice]:
        """The runs of variants that are multiplied at once. The rounding depends on them."""
        n_blocks = -(-len(self) // TILE)
        length = padded(-(-len(self) // n_blocks), WORD)
        edges = [*range(0, len(self), length), len(self)]
        return list(itertools.starmap(slice, itertools.pairwise(edges)))

    def n_missing(self, block: slice) -> int:
        return int(self.n_samples * len(self.counts[block]) - self.counts[block].sum())

"""What sets the metrics apart: their scales, their screens' limits, their values and bounds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.methods.similarity.blocks import Block

BINS_PER_UNIT = 1000  # a histogram has this many bins between 0 and 1
UNDEFINED = -1.0  # the score of a tuple of vectors that are all zero
MARGIN = 2e-5  # for float32's rounding in screens and bounds, on a scale of 1

_KERNELS = "hpcgen.methods.similarity.values"
_close_proportions = Kernel(_KERNELS, "close_proportions")
_close_coefficients = Kernel(_KERNELS, "close_coefficients")


class Rule(NamedTuple):
    """What the kernels of the exact values need to know."""

    way: int  # 2 for pairs, or 3 for triples
    starts: np.ndarray  # the first vector of each side's block
    multiplier: float
    thresholds: np.ndarray  # see CometMetric.thresholds
    cutoff: float  # a lower value is dropped, even if it passes its threshold


class Kept(NamedTuple):
    """The arrays into which those kernels write the values that pass, and count all values."""

    scores: np.ndarray  # float64 (n,)
    tuples: np.ndarray  # int32 (n, way + 1): the vectors, and a bit for each one's allele
    histogram: np.ndarray  # int64 (columns, bins); no bins if none is wanted


@dataclass(frozen=True)
class Metric(ABC):
    """A measure of the similarity of a tuple of vectors, with the thresholds for keeping it."""

    way: int  # 2 for pairs, or 3 for triples
    n_fields: int
    given: tuple[float, ...]  # the thresholds: none, one, or CoMet's list

    lowest: ClassVar[float] = 0.0  # of its values, at which a histogram begins
    undefined: ClassVar[float] = UNDEFINED  # the score of a tuple that has no value

    @property
    @abstractmethod
    def n_values(self) -> int:
        """The number of values that a tuple has."""

    @property
    @abstractmethod
    def histogram_columns(self) -> list[str]:
        """The names of the histogram's columns."""

    @property
    @abstractmethod
    def n_bins(self) -> int:
        """The number of bins in each column of the histogram."""

    @property
    def keeps_all(self) -> bool:
        """Whether the thresholds are so low that even the tuples with no value are kept."""
        return min(self.given, default=-1) < 0

    def values(self, records: np.ndarray) -> np.ndarray:
        """Return the values of some records, with NaN where there is none."""
        return np.where(records["score"] == self.undefined, np.nan, records["score"])


@dataclass(frozen=True)
class CometMetric(Metric):
    """One of CoMet's metrics, whose values follow from the sums of our own products.

    `multiplier` and `parameter` are the constants of CCC and DUO; see Allelic.
    """

    multiplier: float = 1.0
    parameter: float = 0.0

    keep_hits: ClassVar[Kernel]  # the kernel of values.py that turns hits into what is kept

    @property
    def n_bins(self) -> int:
        """The histogram spans 0 to the multiplier."""
        return max(1, int(BINS_PER_UNIT * self.multiplier))

    @property
    def thresholds(self) -> np.ndarray:
        """A threshold for each value of a tuple, and then one for its first plus its last."""
        if len(self.given) > 1:
            # CoMet's list has one for each number of high alleles, and then one for the sum.
            of_values = [self.given[alleles.bit_count()] for alleles in range(self.n_values)]
            return np.array([*of_values, self.given[-1]])
        threshold = self.given[0] if self.given else -1.0
        return np.array([threshold] * self.n_values + [np.inf])

    def least(self, cutoff: float) -> float:
        """Return a number that the highest value of every kept tuple must reach."""
        *of_values, of_sum = self.thresholds
        return max(cutoff, min(*of_values, of_sum / 2))

    @abstractmethod
    def scales(self, block: Block) -> np.ndarray:
        """Return the scales of a block's vectors, as float64 (2, width). See vectors.Context."""

    @abstractmethod
    def limits(self, cutoff: float) -> np.ndarray:
        """Return the limits of a screen that passes every tuple that may be kept at this cutoff.

        vectors.Multiplier.screen says what they are compared with.
        """

    @abstractmethod
    def can_prune(self, least: float) -> bool:
        """Return whether close_pairs() can rule out any triple that must reach `least`."""

    @abstractmethod
    def close_pairs(
        self, terms: np.ndarray, scales: tuple[np.ndarray, np.ndarray], third: Block, least: float
    ) -> np.ndarray:
        """Return which pairs may, with a vector of a third block, have a value of `least`.

        terms is (terms, rows, columns), and scales has the rows' (2, rows) and the columns' (2,
        columns). The result is bool (rows, columns).
        """


class Proportional(CometMetric):
    """Czekanowski's Proportional Similarity (PS), of vectors with no negative value.

    With `total` for the sum of all the values of a tuple's vectors, and sums over the fields:

        PS2 = 2 sum(min(a, b)) / total
        PS3 = 1.5 (1 - sum(max(a, b, c)) / total)

    A vector's scale is its sum.
    """

    keep_hits = Kernel(_KERNELS, "proportions")

    @property
    def n_values(self) -> int:
        return 1

    @property
    def histogram_columns(self) -> list[str]:
        return ["count"]

    def scales(self, block: Block) -> np.ndarray:
        return block.facts

    def limits(self, cutoff: float) -> np.ndarray:
        least = np.clip(max(cutoff, self.thresholds[0]), -1, 2) - MARGIN
        # Rounding can carry a value past either end, where it is then cut off.
        if least <= 0:
            least = -1
        # Solve the formula of PS for the product's sum, as a share of the vectors' total.
        share = least / 2 if self.way == 2 else least / 1.5 - 1
        return np.array([share])

    def can_prune(self, least: float) -> bool:
        # A triple's bound, 3 / (4 - PS2), is never below 0.75.
        return least > 0.76

    def close_pairs(
        self, terms: np.ndarray, scales: tuple[np.ndarray, np.ndarray], third: Block, least: float
    ) -> np.ndarray:
        out = np.empty(terms.shape[1:], np.uint8)
        rounding = 2e-7 * (256 + self.n_fields / 256)  # of two sums in float32, at the worst
        _close_proportions(terms[0], scales[0][0], scales[1][0], least - rounding, out)
        return out.view(bool)


class Allelic(CometMetric):
    """CCC; and DUO, which is CCC of calls that are high (two copies), low (none) or missing.

    A tuple has a value for each choice of one allele from each vector:

        multiplier * f * the product over the vectors of (1 - parameter * F)

    Here f is the frequency of those alleles together, in the fields where all the vectors are
    called, and F is an allele's frequency in its vector's calls. A vector's two scales are its
    weights 1 - parameter * F, for the low allele and for the high one.
    """

    keep_hits = Kernel(_KERNELS, "coefficients")

    @property
    def n_values(self) -> int:
        return 1 << self.way

    @property
    def histogram_columns(self) -> list[str]:
        """A column for each number of high alleles, and one for the all-low plus the all-high."""
        pooled = ["L" * (self.way - n_high) + "H" * n_high for n_high in range(self.way + 1)]
        return [*pooled, f"{pooled[0]}+{pooled[-1]}"]

    def scales(self, block: Block) -> np.ndarray:
        signed, n_missing = block.facts  # signed is the sum of the calls' copies less one
        n_called = self.n_fields - n_missing
        copies = np.stack([n_called - signed, n_called + signed])
        return 1 - self.parameter * (copies / np.maximum(2 * n_called, 1))

    def limits(self, cutoff: float) -> np.ndarray:
        shares = np.maximum(self.thresholds, cutoff) / self.multiplier
        return (shares.clip(-1, 3) - MARGIN) * self.n_values

    def can_prune(self, least: float) -> bool:
        return least > 0

    def close_pairs(
        self, terms: np.ndarray, scales: tuple[np.ndarray, np.ndarray], third: Block, least: float
    ) -> np.ndarray:
        out = np.empty(terms.shape[1:], np.uint8)
        most_missing = third.facts[1].max()
        _close_coefficients(
            terms,
            *scales,
            float(self.n_fields),
            float(most_missing),
            float(self.parameter),
            float(least / self.multiplier),
            out,
        )
        return out.view(bool)

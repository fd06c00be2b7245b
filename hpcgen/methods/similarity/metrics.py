"""What sets the metrics apart: their scales, their screens' limits, their values and bounds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.methods.similarity.blocks import Block

BINS_PER_UNIT = 1000  # of a histogram
UNDEFINED = -1.0  # the score of a tuple of vectors that are all zero
MARGIN = 2e-5  # for float32's rounding in screens and bounds, on a scale of 1

_KERNELS = "hpcgen.methods.similarity.values"
_close_proportions = Kernel(_KERNELS, "close_proportions")
_close_coefficients = Kernel(_KERNELS, "close_coefficients")


class Rule(NamedTuple):
    """What the kernels of the exact values need to know."""

    way: int
    starts: np.ndarray  # the first vector of each side's block
    multiplier: float
    thresholds: np.ndarray  # see Metric.thresholds
    cutoff: float


class Kept(NamedTuple):
    scores: np.ndarray
    tuples: np.ndarray  # int32 (n, way + 1): the vectors, and a bit for each one's allele
    histogram: np.ndarray  # int64 (columns, bins); no bins if none is wanted


@dataclass(frozen=True)
class Metric(ABC):
    way: int
    n_fields: int
    given: tuple[float, ...]  # the thresholds: none, one, or CoMet's list
    multiplier: float = 1.0
    parameter: float = 0.0

    settle: ClassVar[Kernel]  # from hits to what is kept

    @property
    @abstractmethod
    def n_values(self) -> int:
        """Of a tuple."""

    @property
    @abstractmethod
    def histogram_columns(self) -> list[str]: ...

    @property
    def n_bins(self) -> int:
        return max(1, int(BINS_PER_UNIT * self.multiplier))

    @property
    def thresholds(self) -> np.ndarray:
        """One for each value of a tuple, and one for the sum of its first and last."""
        if len(self.given) > 1:
            return np.array(
                [*(self.given[a.bit_count()] for a in range(self.n_values)), self.given[-1]]
            )
        return np.array([*(self.given or (-1.0,)) * self.n_values, np.inf])

    def least(self, cutoff: float) -> float:
        """A tuple that is kept has a value of at least this."""
        *own, both = self.thresholds
        return max(cutoff, min(*own, both / 2))

    @abstractmethod
    def scales(self, block: Block) -> np.ndarray:
        """See vectors.Context."""

    @abstractmethod
    def limits(self, cutoff: float) -> np.ndarray:
        """See vectors.Multiplier.screen."""

    @abstractmethod
    def can_prune(self, least: float) -> bool: ...

    @abstractmethod
    def close_pairs(
        self, terms: np.ndarray, scales: tuple[np.ndarray, np.ndarray], third: Block, least: float
    ) -> np.ndarray:
        """Which pairs may, with a vector of a third block, have a value of `least`."""


class Proportional(Metric):
    """Czekanowski's Proportional Similarity."""

    settle = Kernel(_KERNELS, "proportions")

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
        least = -1 if least <= 0 else least
        return np.array([least / 2 if self.way == 2 else least / 1.5 - 1])

    def can_prune(self, least: float) -> bool:
        return least > 0.76

    def close_pairs(
        self, terms: np.ndarray, scales: tuple[np.ndarray, np.ndarray], third: Block, least: float
    ) -> np.ndarray:
        out = np.empty(terms.shape[1:], np.uint8)
        rounding = 2e-7 * (256 + self.n_fields / 256)  # of two sums in float32, at the worst
        _close_proportions(terms[0], scales[0][0], scales[1][0], least - rounding, out)
        return out.view(bool)


class Allelic(Metric):
    """CCC; and DUO, which is CCC of calls that are high (two copies), low (none) or missing."""

    settle = Kernel(_KERNELS, "coefficients")

    @property
    def n_values(self) -> int:
        return 1 << self.way

    @property
    def histogram_columns(self) -> list[str]:
        pooled = ["L" * (self.way - n_high) + "H" * n_high for n_high in range(self.way + 1)]
        return [*pooled, f"{pooled[0]}+{pooled[-1]}"]

    def scales(self, block: Block) -> np.ndarray:
        signed, n_missing = block.facts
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
        out, sizes = np.empty(terms.shape[1:], np.uint8), (self.n_fields, third.facts[1].max())
        numbers = map(float, (*sizes, self.parameter, least / self.multiplier))
        _close_coefficients(terms, *scales, *numbers, out)
        return out.view(bool)

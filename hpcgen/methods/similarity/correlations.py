"""Pearson's and Spearman's correlations, and the cosine: their vectors, screen and exact values.

Each is the cosine of two vectors, after Pearson's has centred them and Spearman's has also ranked
them. A device multiplies them roughly. The host screens those products, and computes in float64 the
few that pass, so the values do not depend on the device.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.kernels.vectors import GROUP
from hpcgen.methods.similarity.blocks import Packing
from hpcgen.methods.similarity.metrics import BINS_PER_UNIT, Metric

_KERNELS = "hpcgen.methods.similarity.correlation_kernels"
_centred_ranks = Kernel(_KERNELS, "centred_ranks")
_squares = Kernel(_KERNELS, "squares")
_exact_values = Kernel(_KERNELS, "exact_values")


class Definition(NamedTuple):
    """What a pair's value is."""

    n_fields: int
    is_centred: bool
    is_ranked: bool
    least_overlap: int  # a pair with fewer fields in common has no value


class ScreenRule(NamedTuple):
    """Which of a task's products pass."""

    least: float  # that a pair's value, or with is_absolute its magnitude, must reach
    margin: float  # the most that rounding moves a product
    is_absolute: bool
    is_ranked: bool
    has_gaps: bool  # whether either block has a missing value
    is_diagonal: bool  # whether a block meets itself, so that a row meets later columns only
    n_columns: int
    n_fields: int


class GapFacts(NamedTuple):
    """What the screen needs of a block's vectors if values are missing, as float32 (1, width)."""

    n_missing: np.ndarray
    peaks: np.ndarray  # the root of the sum of the unit vector's fourth powers
    rank_steps: np.ndarray  # the fields over the sum of squares, which for ranks is about 3 / n²

    @classmethod
    def of(cls, facts: np.ndarray, n_fields: int) -> "GapFacts":
        squares, n_missing, peaks = facts
        rank_steps = n_fields / np.maximum(squares, 1)
        return cls(*(values[None].astype(np.float32) for values in (n_missing, peaks, rank_steps)))


class Scratch(NamedTuple):
    """Room for the exact value of a pair with missing values."""

    pair: np.ndarray  # float64 (2, words)
    tallies: np.ndarray  # int32: one for each centred rank


class Prepared(NamedTuple):
    """Some vectors with all their fields, as CorrelationPacking leaves them."""

    vectors: np.ndarray  # float64 (vectors, words)
    facts: np.ndarray


@dataclass(frozen=True)
class Correlation(Metric):
    """A correlation of pairs. A record's score is the value, or with is_absolute its magnitude.

    The last entry of its index is 1 if the value is negative, and otherwise 0.
    """

    name: str = "pearson"
    is_absolute: bool = False
    least_overlap: int = 1

    lowest: ClassVar[float] = -1.0
    undefined: ClassVar[float] = -2.0

    @property
    def n_values(self) -> int:
        return 1

    @property
    def histogram_columns(self) -> list[str]:
        return ["count"]

    @property
    def n_bins(self) -> int:
        return 2 * BINS_PER_UNIT

    @property
    def definition(self) -> Definition:
        is_centred, is_ranked = self.name != "cosine", self.name == "spearman"
        return Definition(self.n_fields, is_centred, is_ranked, self.least_overlap)

    @property
    def keeps_all(self) -> bool:
        return bool(self.given) and (self.given[0] < 0 if self.is_absolute else self.given[0] <= -1)

    def exact_values(self, rows: Prepared, columns: Prepared, pairs: np.ndarray) -> np.ndarray:
        """Return the values of some int32 pairs of a row and a column."""
        values = np.empty(len(pairs))
        tallies = np.empty(2 * self.n_fields + 1, np.int32)
        scratch = Scratch(np.empty((2, rows.vectors.shape[1])), tallies)
        _exact_values(*rows, *columns, pairs, self.definition, scratch, values)
        return values

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Return the scores of some values, with NaN for those that the threshold drops."""
        scores = abs(values) if self.is_absolute else values
        if self.keeps_all:
            return np.nan_to_num(scores, nan=self.undefined)
        return np.where(scores > self.given[0], scores, np.nan) if self.given else scores

    def values(self, records: np.ndarray) -> np.ndarray:
        magnitudes = abs(super().values(records))
        return np.where(records["index"][:, 2], -magnitudes, magnitudes)

    def histogram(self, values: np.ndarray) -> np.ndarray:
        """Return the number of these values in each bin."""
        bins = np.floor(BINS_PER_UNIT * values[~np.isnan(values)]).astype(int) + BINS_PER_UNIT
        return np.bincount(np.minimum(bins, self.n_bins - 1), minlength=self.n_bins)


@dataclass(frozen=True)
class CorrelationPacking(Packing):
    """Packs vectors as float64 of a handy size, centred or ranked, with NaN for a missing value.

    A vector's three facts are its sum of squares, its number of missing values, and its peak.
    """

    name: str = "pearson"

    n_facts: ClassVar[int] = 3

    def pack(self, rows: np.ndarray, facts: np.ndarray, terms: np.ndarray) -> None:
        vectors, facts[...] = self.prepare(rows)
        part = vectors[:, self.part * self.n_words :][:, : self.n_words]
        terms[0, :, : part.shape[1]] = part
        terms[0, :, part.shape[1] :] = 0

    def prepare(self, rows: np.ndarray) -> Prepared:
        """Return some vectors of values in the packed form, with all their fields."""
        vectors = np.zeros((len(rows), self.n_fields + -self.n_fields % GROUP))
        values = vectors[:, : self.n_fields]
        values[...] = _ranks(rows) if self.name == "spearman" else _rescaled(rows)
        is_missing = np.isnan(values)
        n_missing = np.count_nonzero(is_missing, axis=1)
        if self.name == "pearson":
            # Taking one of its own values first makes a constant vector exactly 0.
            values -= np.fmax.reduce(values, axis=1, keepdims=True)
            values[is_missing] = 0
            values -= (values.sum(axis=1) / np.maximum(self.n_fields - n_missing, 1))[:, None]
        values[is_missing] = 0

        squares = np.empty(len(rows))
        _squares(vectors, squares)
        powers = vectors * vectors
        peaks = np.sqrt(np.vecdot(powers, powers)) / np.where(squares > 0, squares, 1)
        values[is_missing] = np.nan
        return Prepared(vectors, np.array([squares, n_missing, peaks]))


def unit_vectors(terms: np.ndarray, facts: np.ndarray) -> np.ndarray:
    """Return a block's terms for the product: float32 (vectors padded to GROUPs, words)."""
    _, n_vectors, n_words = terms.shape
    squares = facts[0, :n_vectors]
    units = np.zeros((n_vectors + -n_vectors % GROUP, n_words), np.float32)
    factors = 1 / np.sqrt(np.where(squares > 0, squares, np.inf))
    np.multiply(terms[0], factors[:, None], out=units[:n_vectors])
    return np.nan_to_num(units, copy=False) if facts[1].any() else units


def _rescaled(rows: np.ndarray) -> np.ndarray:
    """Return each row times a power of two, so that no square overflows and no digit is lost."""
    values = rows.astype(np.float64, copy=False)
    largest = np.fmax.reduce(abs(values), axis=1, keepdims=True, initial=1e-300)
    return values * np.ldexp(1.0, -np.frexp(largest)[1])


def _ranks(rows: np.ndarray) -> np.ndarray:
    values = np.ascontiguousarray(rows, np.float64)
    ranks = np.empty(values.shape)
    _centred_ranks(values, np.argsort(values, axis=1), ranks)
    return ranks

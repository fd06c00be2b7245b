"""A tile's sums over a range of markers, from which every matrix follows.

For two samples, a marker's a is the product of their additive codes, and its d that of their
dominance codes. The sums have these names:

    A, D     of a, and of d                 T     of a[k] d[l], over all markers k < l
    Q, R, C  of a², of d², and of a d       N     markers called in both samples
    H, G     of those, the ones that are heterozygous in the row's sample, and in the column's
    U        of a weight of each marker called in both

Each sum is an array (rows, columns), for the pairs of a tile's samples. A sample's additive code
is z, its dominance code is w, and u is the square root of a marker's weight.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hpcgen.kernels import squares
from hpcgen.kernels.cpu.counting import SparseProduct, State, Weights
from hpcgen.kernels.cpu.ordering import BLOCK_MARKERS, ordered_sums
from hpcgen.kernels.samples import CALLED, HETEROZYGOUS, HOMOZYGOUS, MARKER_STEP, Strip
from hpcgen.kernels.vectors import GROUP, NO_PIVOT, ORDERED_BYTES, Multiplier, Sides, Step, Window

Sums = dict[str, np.ndarray]
# A coding takes markers' genotype counts, and gives each genotype's value. Both are (markers, 3).
Coding = Callable[[np.ndarray], np.ndarray]

MOST_MARKERS = 2 * ORDERED_BYTES  # that are counted at once
# How many markers of real values are multiplied at once, by type. These numbers fix the rounding.
REAL_MARKERS: dict[Any, int] = {np.float32: 3072, np.float64: ORDERED_BYTES // 16}

# The sums that count the markers set in one plane of the row's sample and one of the column's.
PLANES = {
    "D": (HETEROZYGOUS, HETEROZYGOUS),
    "Q": (HOMOZYGOUS, HOMOZYGOUS),
    "N": (CALLED, CALLED),
    "H": (HETEROZYGOUS, CALLED),
    "G": (CALLED, HETEROZYGOUS),
}
# For the sparse product, each plane as a sum of states, and so each sum as the weights of a pair's
# table of states. A is Q less twice the markers at which the two are opposite homozygotes.
_STATES = {
    HOMOZYGOUS: {State.ANY: 1, State.HETEROZYGOUS: -1, State.MISSING: -1},
    HETEROZYGOUS: {State.HETEROZYGOUS: 1},
    CALLED: {State.ANY: 1, State.MISSING: -1},
}
_WEIGHTS: dict[str, Weights] = {
    name: {(s, t): x * y for s, x in _STATES[down].items() for t, y in _STATES[across].items()}
    for name, (down, across) in PLANES.items()
}
_WEIGHTS["A"] = _WEIGHTS["Q"] | {(State.RARE, State.COMMON): -2, (State.COMMON, State.RARE): -2}
# For a sum of real values, the codings whose product is each sample's factor.
FACTORS = {"A": "z", "D": "w", "Q": "zz", "R": "ww", "C": "zw", "U": "u"}
_TRANSPOSES = {"H": "G", "G": "H"}  # every other sum is symmetric


class Markers(Protocol):
    """The source of the calls. A span is a range of markers, and a strip a range of samples."""

    @property
    def has_calls(self) -> bool:
        """Whether the markers are genotype calls, and not values that are coded already."""

    def calls(
        self, span: range, strips: list[range], n_rows: int, counts: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Return each strip's .bed rows, padded with missing calls to n_rows and whole GROUPs.

        Any counts (markers, 3) are filled with the genotype counts among all the samples.
        """

    def coded(
        self, span: range, strips: list[range], codings: dict[str, Coding], dtype: type
    ) -> list[Sums]:
        """Return each strip's values in each coding, as (markers, samples padded to GROUPs)."""


def join(total: Sums, later: Sums) -> None:
    """Add to total the sums of the markers that follow. If T is among them, the order matters."""
    for name in sorted(later, reverse=True):  # T comes before D, and A last, as _add needs
        _add(total, name, later[name], later[name].dtype.type)


@dataclass(frozen=True)
class Tile:
    """The pairs of two strips of samples. On the matrix's diagonal, both are the same strip."""

    markers: Markers
    multiplier: Multiplier
    rows: range
    columns: range
    check: Callable[[], None]  # is called now and then, and may raise to give up

    def counted(self, names: Iterable[str], span: range, most: int) -> Sums:
        """Return the named sums over a span of markers, exactly, as integers made by the CPU.

        The codes are the z and w of kernels/samples.py. At most `most` markers are held at once.
        """
        names = set(names)
        if not names:
            return {}
        total = Sums()
        for piece in self.pieces(span, most):
            self._count_on_cpu(total, piece, names)
        return self.finished(total)

    def weighted(
        self, names: Iterable[str], span: range, codings: dict[str, Coding], dtype: type
    ) -> Sums:
        """Return the named sums over a span of markers, as float64, for any codings z, w and u.

        BLAS multiplies each piece of the span in dtype. T has a kernel to itself.
        """
        names = set(names)
        if not names:
            return {}
        total = Sums()
        for piece in self.pieces(span, REAL_MARKERS[dtype]):
            sides = self.markers.coded(piece, self.sides, codings, dtype)
            if "T" in names:
                terms = [self._alternating(side) for side in sides]
                _add(total, "T", self._product(terms[0], terms[-1], Step.REAL_ORDER), np.float64)
            for name in _a_last(names):
                factors = [_factor(side, name) for side in sides]
                _add(total, name, self.multiplier.gemm(factors[0], factors[-1]), np.float64)
        return self.finished(total)

    def sample_sums(self, span: range, coding: Coding) -> np.ndarray:
        """Return, for each row's sample, the sum of its values in a coding over a span."""
        total = np.zeros(1)
        for piece in self.pieces(span, REAL_MARKERS[np.float64]):
            side = self.markers.coded(piece, [self.rows], {"": coding}, np.float64)[0]
            total = total + side[""].sum(axis=0)
        return total[: len(self.rows)]

    @property
    def sides(self) -> list[range]:
        """The strips that must be read: the rows first and the columns last, or one for both."""
        return [self.rows] if self.rows == self.columns else [self.rows, self.columns]

    def pieces(self, span: range, length: int) -> Iterator[range]:
        """Yield a span in pieces of at most `length` markers, and call check() before each."""
        for start in range(0, len(span), length):
            self.check()
            yield span[start : start + length]

    def _beds(self, span: range, step: int) -> list[np.ndarray]:
        """Return each side's .bed rows of a span, padded to a multiple of `step` markers."""
        return self.markers.calls(span, self.sides, len(span) + -len(span) % step)

    def _count_on_cpu(self, total: Sums, span: range, names: set[str]) -> None:
        """Add a span's markers to the named sums, by whichever of the CPU's products is fastest."""
        if "T" in names:
            a, d, t = ordered_sums(self._beds(span, BLOCK_MARKERS))
            _add(total, "T", t, np.int64)
            _add(total, "D", d, np.int32)
            _add(total, "A", a, np.int32)
            del a, d, t  # free before allocating
            names = names - {"A", "D", "T"}
            if not names:
                return

        beds = self._beds(span, MARKER_STEP)
        product = SparseProduct(beds, [len(side) for side in self.sides], len(span))
        weights = [_WEIGHTS[name] for name in _a_last(names)]
        if product.beats_dense(weights, n_signed=int("A" in names)):
            for name, sums in zip(_a_last(names), product.sums(weights), strict=True):
                _add(total, name, sums, np.int32)
        else:
            self._count(total, [Strip.from_bed(bed) for bed in beds], names)

    def _count(self, total: Sums, strips: list[Strip], names: set[str]) -> None:
        """Add the strips' markers to each of the named sums but T."""
        for name in _a_last(names):
            if name == "A":
                terms = [strip.signs() for strip in strips]
                sums = self._product(terms[0], terms[-1])
            else:
                down, across = PLANES[name]
                sums = self._product(strips[0].bits(down), strips[-1].bits(across), Step.BITS)
            _add(total, name, sums, np.int32)

    def _alternating(self, side: Sums) -> np.ndarray:
        """Return the terms (1, samples, words) of the step real_order: z[0], w[0], z[1], w[1]..."""
        n_markers, n_samples = side["z"].shape
        terms = np.zeros((1, n_samples, 2 * n_markers + -2 * n_markers % GROUP))
        terms[0, :, 0 : 2 * n_markers : 2] = side["z"].T
        terms[0, :, 1 : 2 * n_markers : 2] = side["w"].T
        return terms

    def _product(
        self, rows: np.ndarray, columns: np.ndarray, step: Step | None = None
    ) -> np.ndarray:
        """Return the product of two arrays of terms (1, samples, words), by a step of vectors.py.

        For a tile on the diagonal, only the upper triangle of the result is right.
        """
        down = np.arange(rows.shape[1], dtype=np.int32)
        n_columns = columns.shape[1]
        groups = np.arange(n_columns // GROUP, dtype=np.int32)
        after = down - 1 if self.rows == self.columns else np.full_like(down, -1)
        window = Window(down, groups, after, n_columns, NO_PIVOT, n_planes=1)
        left = self.multiplier.operand(rows, step)
        right = left if columns is rows else self.multiplier.operand(columns, step)
        return self.multiplier.multiply(Sides(left, left, right), window)[0]

    def finished(self, total: Sums) -> Sums:
        """Return the sums without their padding, and with a diagonal tile's lower triangle."""
        if self.rows == self.columns:
            for name, sums in total.items():
                squares.mirror(total[_TRANSPOSES.get(name, name)], sums)
        return {name: sums[: len(self.rows), : len(self.columns)] for name, sums in total.items()}


def _factor(side: Sums, name: str) -> np.ndarray:
    """Return the values (markers, samples) whose products between two samples make a sum."""
    return functools.reduce(np.multiply, [side[coding] for coding in FACTORS[name]])


def _a_last(names: set[str]) -> list[str]:
    """Return the names but T, with A last, so that D is added while A has earlier markers only."""
    return sorted(names - {"T"}, reverse=True)


def _add(total: Sums, name: str, sums: np.ndarray, dtype: type) -> None:
    """Add the sum of some later markers to total[name], which is created as dtype if it is new.

    Each later d pairs with each earlier a, so adding a D also adds the A so far times that D to T.
    """
    if name == "D" and "T" in total and "A" in total:
        total["T"] += np.multiply(total["A"], sums, dtype=total["T"].dtype)
    if name in total:
        total[name] += sums
    else:
        total[name] = sums.astype(dtype)

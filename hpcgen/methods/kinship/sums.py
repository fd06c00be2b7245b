"""A tile's sums over a range of markers, from which every matrix follows.

For two samples, a marker's a is the product of their additive codes, and its d that of their
dominance codes. The sums have these names:

    A, D     of a, and of d                 T     of a[k] d[l], over all markers k < l
    Q, R, C  of a², of d², and of a d       N     markers called in both samples
    H, G     of those, the ones that are heterozygous in the row's sample, and in the column's
    U        of a weight of each marker called in both
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hpcgen.kernels import squares
from hpcgen.kernels.samples import CALLED, HETEROZYGOUS, HOMOZYGOUS, MARKER_STEP, Strip
from hpcgen.kernels.vectors import GROUP, NO_PIVOT, ORDERED_BYTES, Multiplier, Sides, Step, Window

Sums = dict[str, np.ndarray]
Coding = Callable[[np.ndarray], np.ndarray]  # from markers' genotype counts, each genotype's value

MOST_MARKERS = 2 * ORDERED_BYTES  # that are counted at once
REAL_MARKERS: dict[Any, int] = {
    np.float32: 3072,
    np.float64: ORDERED_BYTES // 16,
}  # likewise; these fix the rounding

_PLANES = {  # of the row's and the column's sample
    "D": (HETEROZYGOUS, HETEROZYGOUS),
    "Q": (HOMOZYGOUS, HOMOZYGOUS),
    "N": (CALLED, CALLED),
    "H": (HETEROZYGOUS, CALLED),
    "G": (CALLED, HETEROZYGOUS),
}
_FACTORS = {"A": "z", "D": "w", "Q": "zz", "R": "ww", "C": "zw", "U": "u"}


class Markers(Protocol):
    def calls(self, span: range, strips: list[range], n_rows: int) -> list[np.ndarray]:
        """Each strip's .bed rows, with missing calls up to n_rows and to a GROUP of samples."""

    def coded(
        self, span: range, strips: list[range], codings: dict[str, Coding], dtype: type
    ) -> list[Sums]:
        """Each strip's values (markers, samples up to a GROUP) in each coding."""


def join(total: Sums, later: Sums) -> None:
    """Add the sums of the markers that follow. With T, this is not commutative."""
    for name in sorted(later, reverse=True):
        _add(total, name, later[name], later[name].dtype.type)


@dataclass(frozen=True)
class Tile:
    markers: Markers
    multiplier: Multiplier
    rows: range
    columns: range
    check: Callable[[], None]  # is called now and then, and may raise to give up

    def counted(self, names: Iterable[str], span: range, most: int) -> Sums:
        """Exactly, with z and w of kernels/samples.py as the codes, and at most so many at once."""
        names, total = set(names), Sums()
        for piece in self._pieces(span, most) if names else ():
            if "T" in names:
                self._scan(total, piece, names)
            else:
                self._count(total, self._strips(piece, len(piece)), names)
        return self._finished(total)

    def weighted(
        self, names: Iterable[str], span: range, codings: dict[str, Coding], dtype: type
    ) -> Sums:
        """By BLAS, with the codings z, w and u."""
        names, total = set(names), Sums()
        for piece in self._pieces(span, REAL_MARKERS[dtype]) if names else ():
            sides = self.markers.coded(piece, self._sides, codings, dtype)
            if "T" in names:
                terms = list(map(self._alternating, sides))
                _add(total, "T", self._product(terms[0], terms[-1], Step.REAL_ORDER), np.float64)
            for name in _a_last(names):
                factors = [
                    functools.reduce(np.multiply, map(side.__getitem__, _FACTORS[name]))
                    for side in sides
                ]
                _add(total, name, self.multiplier.gemm(factors[0], factors[-1]), np.float64)
        return self._finished(total)

    def own_sums(self, span: range, coding: Coding) -> np.ndarray:
        """Of each row's values."""
        pieces = self._pieces(span, REAL_MARKERS[np.float64])
        coded = (
            self.markers.coded(own, [self.rows], {"": coding}, np.float64)[0] for own in pieces
        )
        return sum((side[""].sum(axis=0) for side in coded), np.zeros(1))[: len(self.rows)]

    @property
    def _sides(self) -> list[range]:
        return [self.rows] if self.rows == self.columns else [self.rows, self.columns]

    def _pieces(self, span: range, length: int) -> Iterator[range]:
        for start in range(0, len(span), length):
            self.check()
            yield span[start : start + length]

    def _strips(self, span: range, length: int) -> list[Strip]:
        beds = self.markers.calls(span, self._sides, length + -length % MARKER_STEP)
        return list(map(Strip.from_bed, beds))

    def _count(self, total: Sums, strips: list[Strip], names: set[str]) -> None:
        for name in _a_last(names):
            if name == "A":
                terms = [strip.signs() for strip in strips]
                sums = self._product(terms[0], terms[-1])
            else:
                down, across = _PLANES[name]
                sums = self._product(strips[0].bits(down), strips[-1].bits(across), Step.BITS)
            _add(total, name, sums, np.int32)

    def _scan(self, total: Sums, span: range, names: set[str]) -> None:
        """T has three parts: pairs in one byte, in one half of the span, and with all before."""
        length = -(-len(span) // 2)
        halves = [self._strips(half, length) for half in (span[:length], span[length:])]
        terms = [first.in_order(second) for first, second in zip(*halves, strict=True)]
        _add(total, "T", self._product(terms[0], terms[-1], Step.ORDER), np.int64)
        for strips in halves:
            del terms  # free before allocating
            terms = [strip.close_pairs() for strip in strips]
            _add(total, "T", self._product(terms[0], terms[-1]), np.int64)
            self._count(total, strips, names)

    def _alternating(self, side: Sums) -> np.ndarray:
        n_markers, n_samples = side["z"].shape
        terms = np.zeros((1, n_samples, 2 * n_markers + -2 * n_markers % GROUP))
        terms[0, :, 0 : 2 * n_markers : 2], terms[0, :, 1 : 2 * n_markers : 2] = (
            side["z"].T,
            side["w"].T,
        )
        return terms

    def _product(
        self, rows: np.ndarray, columns: np.ndarray, step: Step | None = None
    ) -> np.ndarray:
        """On the diagonal, only the upper triangle is right."""
        down, n_columns = np.arange(rows.shape[1], dtype=np.int32), columns.shape[1]
        after = down - 1 if self.rows == self.columns else np.full_like(down, -1)
        window = Window(
            down, np.arange(n_columns // GROUP, dtype=np.int32), after, n_columns, NO_PIVOT, 1
        )
        left = self.multiplier.operand(rows, step)
        right = left if columns is rows else self.multiplier.operand(columns, step)
        return self.multiplier.multiply(Sides(left, left, right), window)[0]

    def _finished(self, total: Sums) -> Sums:
        for name, sums in total.items() if self.rows == self.columns else ():
            squares.mirror(total[{"H": "G", "G": "H"}.get(name, name)], sums)
        return {name: sums[: len(self.rows), : len(self.columns)] for name, sums in total.items()}


def _a_last(names: set[str]) -> list[str]:
    """The products to add after T, in an order in which D still meets the A of earlier markers."""
    return sorted(names - {"T"}, reverse=True)


def _add(total: Sums, name: str, sums: np.ndarray, dtype: type) -> None:
    if name == "D" and "T" in total and "A" in total:
        total["T"] += np.multiply(total["A"], sums, dtype=total["T"].dtype)
    if name in total:
        total[name] += sums
    else:
        total[name] = sums.astype(dtype)

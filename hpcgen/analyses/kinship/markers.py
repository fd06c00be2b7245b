"""What every rank needs to read the markers of hpcgen kinship, whatever their number."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcgen.io import codes
from hpcgen.io.genotypes import Calls
from hpcgen.io.values import Values
from hpcgen.kernels import packing, samples
from hpcgen.kernels.vectors import GROUP
from hpcgen.methods.kinship.estimators import Totals
from hpcgen.methods.kinship.sums import Coding, Sums

_READ_BYTES = 2**19


@dataclass(frozen=True)
class Runs:
    """Ascending numbers, as runs of consecutive ones."""

    ends: np.ndarray  # the place after each run
    shifts: np.ndarray  # from its places to its numbers

    @classmethod
    def of(cls, starts: np.ndarray, lengths: np.ndarray) -> "Runs":
        ends = np.cumsum(lengths)
        return cls(ends, starts - (ends - lengths))

    @classmethod
    def of_numbers(cls, numbers: np.ndarray) -> "Runs":
        places = np.flatnonzero(np.diff(numbers, prepend=-2) > 1)
        return cls.of(numbers[places], np.diff(places, append=len(numbers)))

    def __len__(self) -> int:
        return int(self.ends[-1])

    def __getitem__(self, which: slice) -> np.ndarray:
        places = np.arange(*which.indices(len(self)))
        return places + self.shifts[np.searchsorted(self.ends, places, side="right")]


class Inspection:
    """One rank's part of the pass over the calls. Its threads share it."""

    def __init__(self, markers: "CalledMarkers") -> None:
        self._markers, self._lock = markers, threading.Lock()
        self.seen = np.zeros((2, markers.source.row_bytes), np.uint8)  # a call; a heterozygous one

    def look(self, rows: np.ndarray, _: np.ndarray) -> Totals:
        """A sample's bit in `seen` is the lower one of its calls."""
        high = rows >> 1
        found = [np.bitwise_or.reduce(bits, axis=0) for bits in (high | ~rows, high & ~rows)]
        with self._lock:
            self.seen |= found
        return Totals.of(packing.count_calls(rows, self._markers.classes))


def _pieces(span: range, row_bytes: int) -> Iterator[tuple[slice, slice]]:
    """Places among all markers, and in the span."""
    length = max(1, _READ_BYTES // row_bytes)
    for start in range(0, len(span), length):
        own = span[start : start + length]
        yield slice(own.start, own.stop), slice(start, start + len(own))


def _padded(strip: range) -> int:
    return len(strip) + -len(strip) % GROUP


@dataclass(frozen=True)
class CalledMarkers:
    """See methods.kinship.sums.Markers."""

    source: Calls
    kept: Runs
    samples: np.ndarray  # the file's numbers of those that are analysed
    classes: packing.Classes  # with those in class 0

    @classmethod
    def of(cls, calls: Calls, kept: Runs, samples: np.ndarray) -> "CalledMarkers":
        labels = np.full(calls.n_samples, -1, np.int8)
        labels[samples] = 0
        return cls(calls, kept, samples, packing.Classes.from_labels(labels))

    def lacking(self, seen: np.ndarray) -> np.ndarray:
        """The places of the samples whose bit is clear in a row of Inspection.seen."""
        return np.flatnonzero(~seen[self.samples // 4] >> 2 * (self.samples % 4) & 1)

    def calls(
        self, span: range, strips: list[range], n_rows: int, counts: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """It also fills in any counts."""
        beds = [np.empty((n_rows, _padded(strip) // 4), np.uint8) for strip in strips]
        for bed, strip in zip(beds, strips, strict=True):
            bed[len(span) :] = bed[:, codes.row_bytes(len(strip)) :] = samples.ALL_MISSING
        for places, own in _pieces(span, self.source.row_bytes):
            rows = self.source.read(self.kept[places])
            for bed, strip in zip(beds, strips, strict=True):
                bed[own, : codes.row_bytes(len(strip))] = self._columns(rows, strip)
            if counts is not None:
                counts[own] = packing.count_calls(rows, self.classes)
        return beds

    def coded(
        self, span: range, strips: list[range], codings: dict[str, Coding], dtype: type
    ) -> list[Sums]:
        beds = self.calls(span, strips, len(span), counts := np.empty((len(span), 3), np.int64))
        tables: Sums = {name: coding(counts).astype(dtype) for name, coding in codings.items()}
        return [{name: samples.decode(bed, own) for name, own in tables.items()} for bed in beds]

    def _columns(self, rows: np.ndarray, strip: range) -> np.ndarray:
        chosen = self.samples[strip.start : strip.stop]
        start, stop = chosen[0] // 4, chosen[-1] // 4 + 1
        if chosen[-1] - 4 * start == len(strip) - 1:
            return rows[:, start:stop]
        copies = codes.decode(rows[:, start:stop], 4 * (stop - start))
        return codes.encode(np.take(copies, chosen - 4 * start, axis=1))


@dataclass(frozen=True)
class RealMarkers:
    """Likewise, for a Z and perhaps a W that are no genotypes. They have no calls to count."""

    matrices: dict[str, Values]

    def calls(self, span: range, strips: list[range], n_rows: int) -> list[np.ndarray]:
        return []

    def coded(
        self, span: range, strips: list[range], codings: dict[str, Coding], dtype: type
    ) -> list[Sums]:
        sides = [
            {name: np.zeros((len(span), _padded(own))) for name in self.matrices} for own in strips
        ]
        for name, matrix in self.matrices.items():
            for places, own in _pieces(span, matrix.row_bytes):
                values = matrix.read(np.arange(places.start, places.stop)).view(matrix.dtype)
                for side, strip in zip(sides, strips, strict=True):
                    side[name][own, : len(strip)] = np.nan_to_num(
                        values[:, strip.start : strip.stop]
                    )
        return sides

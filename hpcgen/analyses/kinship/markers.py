"""What every rank needs to read the markers of hpcgen kinship, however many they are.

CalledMarkers and RealMarkers are the two kinds of methods.kinship.sums.Markers. As there, a span is
a range of the kept markers, and a strip is a range of the analysed samples.
"""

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

_READ_BYTES = 2**19  # of the rows that a thread reads at once
_WHOLE_READ_BYTES = 2**22  # the same, if one strip has all the samples and so little is discarded


@dataclass(frozen=True)
class Runs:
    """Ascending numbers of rows, stored as runs of consecutive ones to save memory.

    It can be sliced like the array of those numbers.
    """

    ends: np.ndarray  # for each run, the index that follows its last one
    shifts: np.ndarray  # for each run, what is added to an index to give its number

    @classmethod
    def of(cls, starts: np.ndarray, lengths: np.ndarray) -> "Runs":
        """Return the runs that have these first numbers and lengths."""
        ends = np.cumsum(lengths)
        return cls(ends, starts - (ends - lengths))

    @classmethod
    def of_numbers(cls, numbers: np.ndarray) -> "Runs":
        """Return the runs of an array of ascending numbers."""
        first_indices = np.flatnonzero(np.diff(numbers, prepend=-2) > 1)
        return cls.of(numbers[first_indices], np.diff(first_indices, append=len(numbers)))

    def __len__(self) -> int:
        return int(self.ends[-1])

    def __getitem__(self, which: slice) -> np.ndarray:
        indices = np.arange(*which.indices(len(self)))
        return indices + self.shifts[np.searchsorted(self.ends, indices, side="right")]


class Inspection:
    """One rank's part of the pass that checks the calls. Its threads share it.

    `seen` is two rows in the layout of a .bed row, where only the lower of a sample's two bits
    counts. In the first row that bit is set once the sample has had any call, and in the second
    once it has had a heterozygous one.
    """

    def __init__(self, markers: "CalledMarkers") -> None:
        self._markers = markers
        self._lock = threading.Lock()
        self.seen = np.zeros((2, markers.source.row_bytes), np.uint8)
        self._analysed_bits = markers.classes.masks[0].view(np.uint8)[: markers.source.row_bytes]
        self._has_seen_all = False  # whether every analysed sample has had a heterozygous call

    def look(self, rows: np.ndarray, _: np.ndarray) -> Totals:
        """Note a batch of .bed rows in `seen`, and return their totals."""
        if not self._has_seen_all:
            self._note(rows)
        return Totals.of(packing.count_calls(rows, self._markers.classes))

    def _note(self, rows: np.ndarray) -> None:
        # The code of a missing call is 01, and that of a heterozygous one is 10.
        high_bits = rows >> 1
        is_called = np.bitwise_or.reduce(high_bits | ~rows, axis=0)
        is_heterozygous = np.bitwise_or.reduce(high_bits & ~rows, axis=0)
        with self._lock:
            self.seen[0] |= is_called
            self.seen[1] |= is_heterozygous
            self._has_seen_all = not (self._analysed_bits & ~self.seen[1]).any()


@dataclass(frozen=True)
class CalledMarkers:
    """Markers that are genotype calls."""

    source: Calls
    kept: Runs  # the numbers of the markers that are analysed
    samples: np.ndarray  # the numbers of the samples that are analysed, ascending
    classes: packing.Classes  # in which those samples are class 0

    has_calls = True

    @classmethod
    def of(cls, calls: Calls, kept: Runs, samples: np.ndarray) -> "CalledMarkers":
        """Return the markers of these numbers, in the samples of these numbers."""
        labels = np.full(calls.n_samples, -1, np.int8)
        labels[samples] = 0
        return cls(calls, kept, samples, packing.Classes.from_labels(labels))

    def lacking(self, seen: np.ndarray) -> np.ndarray:
        """Return the indices of the samples whose bit is clear in a row of Inspection.seen."""
        bits = (seen[self.samples // 4] >> 2 * (self.samples % 4)) & 1
        return np.flatnonzero(bits == 0)

    def calls(
        self, span: range, strips: list[range], n_rows: int, counts: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Return each strip's .bed rows, padded with missing calls to n_rows and whole GROUPs.

        If counts (markers, 3) is given, it is filled with the genotype counts of each marker among
        all the analysed samples.
        """
        beds = [np.empty((n_rows, _padded_length(strip) // 4), np.uint8) for strip in strips]
        for bed, strip in zip(beds, strips, strict=True):
            bed[len(span) :] = samples.ALL_MISSING
            bed[:, codes.row_bytes(len(strip)) :] = samples.ALL_MISSING

        is_whole = len(strips[0]) == len(self.samples)
        read_bytes = _WHOLE_READ_BYTES if is_whole else _READ_BYTES
        for indices, in_span in _pieces(span, self.source.row_bytes, read_bytes):
            rows = self.source.read(self.kept[indices])
            for bed, strip in zip(beds, strips, strict=True):
                bed[in_span, : codes.row_bytes(len(strip))] = self._cut_strip(rows, strip)
            if counts is not None:
                counts[in_span] = packing.count_calls(rows, self.classes)
        return beds

    def coded(
        self, span: range, strips: list[range], codings: dict[str, Coding], dtype: type
    ) -> list[Sums]:
        """Return each strip's values in each coding, as (markers, samples padded to GROUPs)."""
        counts = np.empty((len(span), 3), np.int64)
        beds = self.calls(span, strips, len(span), counts)
        # Each table has the value of each genotype at each marker.
        tables: Sums = {name: coding(counts).astype(dtype) for name, coding in codings.items()}
        sides = []
        for bed in beds:
            sides.append({name: samples.decode(bed, table) for name, table in tables.items()})
        return sides

    def _cut_strip(self, rows: np.ndarray, strip: range) -> np.ndarray:
        """Return the .bed rows of a strip's samples, from rows that have all the file's samples.

        The unused bits of the last byte may hold anything.
        """
        numbers = self.samples[strip.start : strip.stop]
        first_byte = numbers[0] // 4
        end_byte = numbers[-1] // 4 + 1
        strip_bytes = rows[:, first_byte:end_byte]

        # If the samples are consecutive and begin a byte, those bytes will do as they are.
        if numbers[-1] - 4 * first_byte == len(strip) - 1:
            return strip_bytes
        copies = codes.decode(strip_bytes, 4 * (end_byte - first_byte))
        return codes.encode(np.take(copies, numbers - 4 * first_byte, axis=1))


@dataclass(frozen=True)
class RealMarkers:
    """Markers that are given as a matrix Z, and perhaps a matrix W, which code no genotypes."""

    matrices: dict[str, Values]  # by the name of their coding, z or w

    has_calls = False

    def calls(
        self, span: range, strips: list[range], n_rows: int, counts: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Return no rows, since these markers have no calls to count."""
        return []

    def coded(
        self, span: range, strips: list[range], codings: dict[str, Coding], dtype: type
    ) -> list[Sums]:
        """Return each strip's values of each matrix, as (markers, samples padded to GROUPs).

        The matrices are coded already, so codings and dtype are ignored. The values are float64,
        and a missing one is 0.
        """
        sides = []
        for strip in strips:
            shape = len(span), _padded_length(strip)
            sides.append({name: np.zeros(shape) for name in self.matrices})

        for name, matrix in self.matrices.items():
            for indices, in_span in _pieces(span, matrix.row_bytes, _READ_BYTES):
                values = matrix.read(np.arange(indices.start, indices.stop)).view(matrix.dtype)
                for side, strip in zip(sides, strips, strict=True):
                    strip_values = values[:, strip.start : strip.stop]
                    side[name][in_span, : len(strip)] = np.nan_to_num(strip_values)
        return sides


def _pieces(span: range, row_bytes: int, read_bytes: int) -> Iterator[tuple[slice, slice]]:
    """Yield each piece of a span that is read at once: as a slice of all markers, and of it."""
    length = max(1, read_bytes // row_bytes)
    for start in range(0, len(span), length):
        piece = span[start : start + length]
        yield slice(piece.start, piece.stop), slice(start, start + len(piece))


def _padded_length(strip: range) -> int:
    """Return a strip's number of samples, rounded up to whole GROUPs."""
    return len(strip) + -len(strip) % GROUP

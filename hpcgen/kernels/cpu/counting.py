"""Count kinship's sums by the sparse product: this allocates its layouts and calls carriers.py.

Two samples have a table, which counts the markers at which they are in each pair of states. A cell
of it takes time in proportion to the calls in the rarer of its two states, whichever sample has
that. So a sum is best written in terms of the margins, and of cells with an uncommon state.

Which of a marker's homozygotes is the common one is estimated from a few samples. The caller's
weights must give the same sum either way, so that a wrong estimate only costs time.
"""

import enum
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hpcgen.kernels import native
from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import COUNTER_BITS, GROUP, LANES, LOOKAHEAD, PANEL
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.samples import CALLED, HETEROZYGOUS, HOMOZYGOUS, NEGATIVE, Strip

CHUNK_MARKERS = 4096  # whose lines of one panel stay in L2: 256 KiB
SURVEYED_WORDS = 8  # of a .bed row, from whose 128 samples the common homozygote is chosen
_BAND_ROWS = 128  # that are listed at once, and read a chunk's lines while those are in L2
_FEWEST_COLUMNS = PANEL // 4  # for which the memory of a whole panel is worth taking

# Costs, in the time that it takes to sum one line. The dense product's are for one marker and PANEL
# pairs: of -1, 0 and 1, and of bits.
_SIGNS_COST, _BITS_COST = (0.7, 0.4) if native.has_feature("avx512vpopcntdq") else (1.9, 0.9)
_LISTING_COST = 0.15  # of one call, whether it is in the listed state or not
_READING_COST = 600  # of a row's counts with one panel, until they are added to the sums

_KERNELS = "hpcgen.kernels.cpu.carriers"
_find_missing = Kernel(_KERNELS, "find_missing")
_survey = Kernel(_KERNELS, "survey")
_fill_lines = Kernel(_KERNELS, "fill_lines")
_count_band = Kernel(_KERNELS, "count_band")
_add_weighted = Kernel(_KERNELS, "add_weighted")
_add_transposed = Kernel(_KERNELS, "add_transposed")


class State(enum.IntEnum):
    """The states of a call, from the one that is usually the rarest."""

    MISSING = 0
    RARE = 1  # homozygous for the rarer allele
    HETEROZYGOUS = 2
    COMMON = 3  # the other homozygote. It can only meet a rarer state.
    ANY = 4  # which names a margin of the table


Cell = tuple[State, State]  # the state of the row's sample, and that of the column's
Weights = dict[Cell, int]

# The code of each State in a .bed file, where the common homozygote has two copies of A1 or none.
_BED_CODES = np.array([[1, 3, 2, 0], [1, 0, 2, 3]], np.uint8).T


class Band(NamedTuple):
    """The space in which the kernel counts for _BAND_ROWS rows."""

    markers: np.ndarray  # uint16: lists of LINE_STEP * (1 + index in a chunk), 0-padded to a GROUP
    starts: np.ndarray  # int64 (rows + 1,): where each row's list starts
    counts: np.ndarray  # uint32 (panels, rows, COUNTER_BITS, LANES): sliced numbers


class _Side:
    """The calls of one strip of samples, in the forms that the product takes."""

    def __init__(self, bed: np.ndarray, n_samples: int, is_negative: np.ndarray) -> None:
        """is_negative says, for each marker, whether its common homozygote has no copy of A1."""
        self._bed = bed
        self._is_negative = is_negative
        self.length = 4 * bed.shape[1]  # with the samples that pad it
        self.n_panels = -(-self.length // PANEL)

        seen = np.zeros(bed.shape[1], np.uint8)
        _find_missing(bed[: len(is_negative)].view(np.uint32), seen.view(np.uint32))
        self._has_missing = bool(np.unpackbits(seen, bitorder="little")[: 2 * n_samples : 2].any())

    def has(self, state: State) -> bool:
        """Return whether a call may be in a state."""
        return state != State.MISSING or self._has_missing

    def bits(self, state: State) -> np.ndarray:
        """Return uint32 (samples, words), with a bit for each marker at which one is in a state."""
        planes = self._strip.planes
        if state == State.HETEROZYGOUS:
            return planes[HETEROZYGOUS]
        if state == State.MISSING:  # as are the markers that pad the strip
            bits = ~planes[CALLED]
            bits &= self._packed(np.ones_like(self._is_negative))
            return bits
        assert state == State.RARE
        bits = planes[NEGATIVE] ^ self._packed(self._is_negative)
        bits &= planes[HOMOZYGOUS]
        return bits

    def totals(self, state: State) -> np.ndarray:
        """Return each sample's number of markers in a state."""
        if state == State.ANY:
            return np.full(self.length, len(self._is_negative), np.int32)
        return np.bitwise_count(self.bits(state).view(np.uint64)).sum(axis=1, dtype=np.int32)

    def lines(self, state: State) -> np.ndarray:
        """Return the samples that are in a state, as (chunks, panels, 1 + markers, LANES)."""
        bed = self._bed
        if n_lacking := self.n_panels * PANEL - self.length:
            bed = np.pad(bed, [(0, 0), (0, n_lacking // 4)])
        n_markers = len(self._is_negative)
        n_chunks = -(-n_markers // CHUNK_MARKERS)
        lines = aligned((n_chunks, self.n_panels, 1 + min(CHUNK_MARKERS, n_markers), LANES))
        _fill_lines(bed.view(np.uint32), _BED_CODES[state][self._is_negative], lines)
        return lines

    @functools.cached_property
    def _strip(self) -> Strip:
        return Strip.from_bed(self._bed)

    def _packed(self, flags: np.ndarray) -> np.ndarray:
        """Return a flag for each marker as a row of the strip's planes."""
        padded = np.pad(flags, (0, len(self._bed) - len(flags)))
        return np.packbits(padded, bitorder="little").view(np.uint32)


class SparseProduct:
    """The tables of two strips of samples, over fewer than 2**COUNTER_BITS markers."""

    def __init__(self, beds: list[np.ndarray], n_samples: list[int], n_markers: int) -> None:
        """Survey the .bed rows of the strips, which are padded as for a Strip.

        The rows' strip comes first, and the columns' last. If there is one, it meets itself.
        """
        counts = np.empty((4, n_markers), np.int32)
        _survey(beds[0][:n_markers].view(np.uint32), counts)
        is_negative = (counts[3] > counts[0]).view(np.uint8)
        by_state = counts[1], np.minimum(counts[0], counts[3]), counts[2]
        # For each of the first three States, the mean number of markers in a sample's list.
        self._n_listed = [calls.sum() / (16 * SURVEYED_WORDS) for calls in by_state]
        self._n_markers = n_markers

        sides = [_Side(bed, n, is_negative) for bed, n in zip(beds, n_samples, strict=True)]
        self._rows = sides[0]
        self._columns = sides[-1]

    def beats_dense(self, weights: Sequence[Weights], n_signed: int) -> bool:
        """Return whether some sums should take less time than by a dense product for each.

        n_signed of the dense products would multiply -1, 0 and 1, and the others would count bits.
        """
        columns = self._columns
        sparse_cost = sum(
            self._n_markers * _LISTING_COST
            + columns.n_panels * (self._n_listed[min(cell)] + _READING_COST)
            for cell in self._cells(weights)
            if State.ANY not in cell
        )
        marker_cost = n_signed * _SIGNS_COST + (len(weights) - n_signed) * _BITS_COST
        dense_cost = marker_cost * self._n_markers * columns.length / PANEL
        return columns.length >= _FEWEST_COLUMNS and sparse_cost < dense_cost

    def sums(self, weights: Sequence[Weights]) -> np.ndarray:
        """Return some weighted sums of each pair's table, as int32 (sums, rows, columns).

        For a strip with itself, only the upper triangle is right.
        """
        rows = self._rows
        columns = self._columns
        cells = self._cells(weights)
        by_cell = {cell: np.array([w.get(cell, 0) for w in weights], np.int32) for cell in cells}
        out = self._weighted_margins(by_cell, len(weights))

        for (down, across), cell_weights in by_cell.items():
            if State.ANY in (down, across):
                continue
            # For a strip with itself, one cell's counts are the transpose of its mirror image's.
            is_mirrored = rows is columns and down != across and (across, down) in cells
            if down <= across:
                only_upper = rows is columns and not is_mirrored
                for first, counts in _bands(rows.bits(down), columns, across, only_upper):
                    _add_weighted(counts, cell_weights, first, out)
                    if is_mirrored:
                        _add_transposed(counts, by_cell[across, down], first, out)
            elif not is_mirrored:
                for first, counts in _bands(columns.bits(across), rows, down, only_upper=False):
                    _add_transposed(counts, cell_weights, first, out)
        return out.view(np.int32)

    def _cells(self, weights: Sequence[Weights]) -> list[Cell]:
        """Return the cells that have a weight and may not be empty."""
        cells = sorted({cell for sum_weights in weights for cell in sum_weights})
        return [cell for cell in cells if self._rows.has(cell[0]) and self._columns.has(cell[1])]

    def _weighted_margins(self, weights: dict[Cell, np.ndarray], n_sums: int) -> np.ndarray:
        """Return the part of each sum that the margins give, as uint32 (sums, rows, columns)."""
        by_row = np.zeros((n_sums, self._rows.length), np.int32)
        by_column = np.zeros((n_sums, self._columns.length), np.int32)
        for (down, across), cell_weights in weights.items():
            if across == State.ANY:
                by_row += np.outer(cell_weights, self._rows.totals(down))
            elif down == State.ANY:
                by_column += np.outer(cell_weights, self._columns.totals(across))
        out = aligned((n_sums, self._rows.length, self._columns.length))
        np.add(by_row[:, :, None], by_column[:, None], out=out.view(np.int32))
        return out


def _bands(
    bits: np.ndarray, columns: _Side, across: State, only_upper: bool
) -> Iterator[tuple[int, np.ndarray]]:
    """Count the markers at which a row of bits is set and a column is in a state.

    Yield the first row of each band, and its counts (rows, columns), which last until the next.
    """
    lines = columns.lines(across)
    # The kernel writes and reads a little beyond the last list.
    n_entries = _BAND_ROWS * (lines.shape[2] + GROUP) + GROUP + LOOKAHEAD
    band = Band(
        markers=np.empty(n_entries, np.uint16),
        starts=np.empty(_BAND_ROWS + 1, np.int64),
        counts=aligned((columns.n_panels, _BAND_ROWS, COUNTER_BITS, LANES)),
    )
    counts = aligned((_BAND_ROWS, columns.length))
    for first in range(0, len(bits), _BAND_ROWS):
        band_bits = bits[first : first + _BAND_ROWS].view(np.uint8)
        _count_band(band_bits, lines, first // PANEL if only_upper else 0, band, counts)
        yield first, counts[: len(band_bits)]

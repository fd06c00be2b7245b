"""Count kinship's sums by the sparse product: this allocates its layouts and calls carriers.py.

The states of a call, beside the marker's common homozygote, are heterozygous, the rare homozygote
and missing. A code gives a call a value, and is written as the common homozygote's value followed
by what each state adds to that. So the sum of the products of two samples' codes is a weighted sum
of their table of states and its margins, and one product gives any number of such sums.

Which homozygote is taken as common decides only how much work that takes. The other choice would
change the sign of z in both samples, and so leave their product as it is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcgen.kernels import native
from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import COUNTER_BITS, GROUP, LANES, LINE_STEP, LOOKAHEAD, PANEL
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.samples import CALLED, HETEROZYGOUS, HOMOZYGOUS, Strip

N_STATES = 3  # of which the last, missing, is left out for a strip that has no such call
CHUNK_MARKERS = 4096  # whose lines of one state and panel stay in L2: 256 KiB
SURVEYED_WORDS = 8  # of a .bed row, from whose 128 samples the common homozygote is chosen
_BAND_ROWS = 128  # that are listed at once, and read a chunk's lines while those are in L2

# Costs, in the time that it takes to sum one line. The dense product's are for one marker and PANEL
# pairs: of z, and of a plane of bits.
_DENSE_COSTS = (0.6, 0.35) if native.has_feature("avx512vpopcntdq") else (1.9, 0.9)
_LISTING_COST = 0.35  # of a listed marker
_WEIGHING_COST = 1500  # of a row's tables with one panel
_FEWEST_COLUMNS = PANEL // 4  # for which the memory of a whole panel is worth taking

Z = -1  # names the code z, where the planes of a Strip name the other codes
_CODES = {
    Z: (1, -1, -2, -1),
    HOMOZYGOUS: (1, -1, 0, -1),
    HETEROZYGOUS: (0, 1, 0, 0),
    CALLED: (1, 0, 0, -1),
}

_KERNELS = "hpcgen.kernels.cpu.carriers"
_find_missing = Kernel(_KERNELS, "find_missing")
_orient = Kernel(_KERNELS, "orient")
_fill_lines = Kernel(_KERNELS, "fill_lines")
_list_rows = Kernel(_KERNELS, "list_rows")
_add_lines = Kernel(_KERNELS, "add_lines")
_weigh_tables = Kernel(_KERNELS, "weigh_tables")


class Lists(NamedTuple):
    """The markers of one chunk at which each row of a band is in each state."""

    markers: np.ndarray  # uint16: LINE_STEP * (1 + index in the chunk), 0-padded to a GROUP
    spans: np.ndarray  # int64 (rows, states, 2): where each list starts and stops in markers
    totals: np.ndarray  # int64 (rows, states): the markers listed in all the chunks so far


class SparseProduct:
    """The product of two strips of samples, over fewer than 2**COUNTER_BITS markers."""

    def __init__(self, beds: list[np.ndarray], n_samples: list[int], n_markers: int) -> None:
        """Survey the .bed rows of the strips, which are padded as for a Strip.

        The rows' strip comes first, and the columns' last. If there is one, it meets itself.
        """
        self._beds = beds
        self._n_markers = n_markers
        self._n_states = [
            _count_states(bed[:n_markers], n) for bed, n in zip(beds, n_samples, strict=True)
        ]
        self._is_negative = np.empty(n_markers, np.uint8)
        n_common = _orient(beds[0][:n_markers].view(np.uint32), self._is_negative)
        self._listed_share = 1 - n_common / (16 * SURVEYED_WORDS * n_markers)

    def beats_dense(self, codes: Sequence[tuple[int, int]]) -> bool:
        """Return whether the sums of these codes should take less time than by dense products."""
        n_columns = 4 * self._beds[-1].shape[1]
        n_panels = -(-n_columns // PANEL)
        n_listed = self._listed_share * self._n_markers
        sparse_cost = n_listed * (_LISTING_COST + n_panels * self._n_states[-1])
        sparse_cost += n_panels * _WEIGHING_COST
        marker_cost = sum(_DENSE_COSTS[code != Z] for code, _ in codes)
        dense_cost = marker_cost * self._n_markers * n_columns / PANEL
        return n_columns >= _FEWEST_COLUMNS and sparse_cost < dense_cost

    def sums(self, codes: Sequence[tuple[int, int]]) -> np.ndarray:
        """Return int32 (sums, rows, columns), given the row's code and the column's for each sum.

        For a strip with itself, only the upper triangle is right.
        """
        n_states = self._n_states[0]
        weights = np.array([np.outer(_CODES[down], _CODES[across]) for down, across in codes])
        weights = np.ascontiguousarray(weights[:, : 1 + n_states, : 1 + self._n_states[-1]])
        planes = Strip.from_bed(self._beds[0]).planes.view(np.uint8)
        negatives = np.packbits(self._is_negative, bitorder="little")
        lines = self._lines()
        column_totals = self._column_totals(lines)

        n_rows = planes.shape[1]
        out = aligned((len(codes), n_rows, 4 * self._beds[-1].shape[1]))
        markers = _room_for_lists(_BAND_ROWS * (lines.shape[3] + N_STATES * GROUP))
        for first in range(0, n_rows, _BAND_ROWS):
            height = min(_BAND_ROWS, n_rows - first)
            first_panel = first // PANEL if len(self._beds) == 1 else 0
            spans = np.empty((height, n_states, 2), np.int64)
            lists = Lists(markers, spans, np.zeros((height, n_states), np.int64))
            counts = _new_counts(lines[0, first_panel:], lists)
            for chunk, chunk_lines in enumerate(lines):
                _list_rows(planes, negatives, self._n_markers, first, chunk, lists)
                _add_lines(chunk_lines[first_panel:], lists, counts)
            totals = lists.totals, column_totals[first_panel:], self._n_markers
            _weigh_tables(counts, *totals, weights, (first, first_panel * PANEL), out)
        return out.view(np.int32)

    def _lines(self) -> np.ndarray:
        """Return the columns as lines, (chunks, panels, states, 1 + markers, LANES)."""
        bed = self._beds[-1]
        if n_lacking := -bed.shape[1] % (PANEL // 4):
            bed = np.pad(bed, [(0, 0), (0, n_lacking)])
        n_chunks = -(-self._n_markers // CHUNK_MARKERS)
        n_lines = 1 + min(CHUNK_MARKERS, self._n_markers)
        lines = aligned((n_chunks, 4 * bed.shape[1] // PANEL, self._n_states[-1], n_lines, LANES))
        _fill_lines(bed.view(np.uint32), self._is_negative, lines)
        return lines

    def _column_totals(self, lines: np.ndarray) -> np.ndarray:
        """Return the sliced sums of all the lines, as (panels, states, COUNTER_BITS, LANES)."""
        # They are the counts of a row that lists every marker.
        lists = Lists(
            _room_for_lists(CHUNK_MARKERS),
            np.zeros((1, 1, 2), np.int64),
            np.zeros((1, 1), np.int64),
        )
        counts = _new_counts(lines[0], lists)
        for chunk, chunk_lines in enumerate(lines):
            n_listed = min(CHUNK_MARKERS, self._n_markers - chunk * CHUNK_MARKERS)
            lists.markers[:n_listed] = LINE_STEP * np.arange(1, n_listed + 1)
            lists.markers[n_listed:] = 0
            lists.spans[0, 0, 1] = n_listed + -n_listed % GROUP
            _add_lines(chunk_lines, lists, counts)
        return counts[:, :, 0, 0]


def _count_states(bed: np.ndarray, n_samples: int) -> int:
    """Return how many states a strip needs. The samples that pad it do not count."""
    seen = np.zeros(bed.shape[1], np.uint8)
    _find_missing(bed.view(np.uint32), seen.view(np.uint32))
    has_missing = np.unpackbits(seen, bitorder="little")[: 2 * n_samples : 2].any()
    return N_STATES if has_missing else N_STATES - 1


def _room_for_lists(n_entries: int) -> np.ndarray:
    """Return an array for Lists.markers, with the slack that the kernels write and read ahead."""
    return np.empty(n_entries + GROUP + LOOKAHEAD, np.uint16)


def _new_counts(lines: np.ndarray, lists: Lists) -> np.ndarray:
    """Return sliced zeros for each panel and state of a chunk's lines, and for each list."""
    counts = aligned((*lines.shape[:2], *lists.totals.shape, COUNTER_BITS, LANES))
    counts.fill(0)
    return counts

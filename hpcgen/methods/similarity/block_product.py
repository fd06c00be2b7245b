"""The products that one task needs of its two or three blocks.

A product has three sides: the rows, the pivots and the columns. They hold the first, middle and
last vectors of triples. kernels/vectors.py defines these, and the planes, terms and windows.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from hpcgen.kernels.cpu.multiplier import screen_sums
from hpcgen.kernels.vectors import GROUP, NO_PIVOT, Context, Hits, Multiplier, Sides, Window
from hpcgen.methods.similarity.blocks import Block
from hpcgen.methods.similarity.metrics import Allelic, CometMetric

_ROWS, _PIVOTS, _COLUMNS = range(3)  # the sides of a product


class Fields(Protocol):
    """The ranks that run the same task on the other parts of the fields."""

    is_recorder: bool  # whether this one is to give the task's results

    def add_up(self, sums: np.ndarray) -> None:
        """Replace sums by their totals over those ranks, which all make the same calls."""


class BlockProduct:
    """Multiplies the blocks of one task, and finds the tuples that pass a screen.

    The blocks ascend, and `chosen` is as in plans.Task. `fields` is None if this rank has all the
    fields. `starts` holds the number of the first vector on each of the three sides.
    """

    def __init__(
        self,
        blocks: Sequence[Block],
        chosen: range,
        metric: CometMetric,
        multiplier: Multiplier,
        fields: Fields | None,
    ) -> None:
        self._blocks = (blocks[0], blocks[1], blocks[-1])  # by side; pairs do not use the pivots
        self._chosen = np.array(chosen, np.int32)
        self._metric = metric
        self._multiplier = multiplier
        self._fields = fields
        self._n_planes = 1 if all(block.is_complete for block in blocks) else 2
        self._scales = np.stack([metric.scales(block) for block in self._blocks])
        if metric.way == 2:
            self._scales[_PIVOTS] = 0
        self._pair_cache: dict[tuple[int, int], np.ndarray] = {}
        self.starts = np.array([block.vectors.start for block in self._blocks])
        self.context: Context  # with float64 scales; hits() sets it before it yields anything

    def hits(
        self, least: float, limits: Callable[[], np.ndarray], scale: np.dtype, tally: Counter[str]
    ) -> Iterator[tuple[int, Hits]]:
        """Yield batches of the tuples that reach limits(), each with its pivot, or 0 for pairs.

        Triples that cannot have a value of `least` may be skipped, and are then counted in the
        tally. `scale` is the type in which the screen takes the vectors' scales.
        """
        if not len(self._chosen):
            return
        windows = self._triples(least, tally) if self._metric.way == 3 else [self._all_pairs()]
        if not windows:
            return
        sides = Sides(*(block.operand for block in self._blocks))
        self.context = Context(self._scales, *self._known_terms())
        rounded = self.context._replace(scales=self._scales.astype(scale))

        for window in windows:
            if self._fields:
                # The sums can be screened only once all the ranks have added their parts.
                sums = self._whole_sums(sides, window)
                if not self._fields.is_recorder:
                    continue
                batches = screen_sums(sums, window, rounded, limits)
            else:
                batches = self._multiplier.screen(sides, window, rounded, limits)
            for hits in batches:
                yield max(window.pivot, 0), hits

    def _whole_sums(self, sides: Sides, window: Window) -> np.ndarray:
        """Return a window's sums (products, rows, columns) over the fields of all the ranks."""
        sums = self._multiplier.multiply(sides, window)
        if self._fields:
            # The other ranks' devices may pad the rows differently, so the padding is cut off.
            sums = np.ascontiguousarray(sums[:, : len(window.rows)])
            self._fields.add_up(sums)
        return sums

    def _length(self, side: int) -> int:
        """Return the number of vectors on a side."""
        return len(self._blocks[side].vectors)

    def _all_pairs(self) -> Window:
        """Return the window of a task of pairs. Within a block, a row meets later columns only."""
        window = self._window(self._chosen, _COLUMNS)
        is_diagonal = self.starts[_ROWS] == self.starts[_COLUMNS]
        return window._replace(after=self._chosen) if is_diagonal else window

    def _window(self, rows: np.ndarray, side: int) -> Window:
        """Return the window in which the given rows meet every vector of a side, with no pivot."""
        groups = np.arange(-(-self._length(side) // GROUP), dtype=np.int32)
        after = np.full_like(rows, -1)
        return Window(rows, groups, after, self._length(side), NO_PIVOT, self._n_planes)

    def _triples(self, least: float, tally: Counter[str]) -> list[Window]:
        """Return a window for each pivot that may be in a triple with a value of `least`.

        It has the rows before the pivot and the groups of columns after it, less those that are
        too unlike the pivot. The triples that are so left out are counted as tally["pruned"].
        """
        n_columns = self._length(_COLUMNS)
        rows = np.arange(self._length(_ROWS))
        columns = np.arange(n_columns)

        # The vectors of a triple ascend. The masks are (pivots, rows) and (pivots, columns).
        pivots = self.starts[_PIVOTS] + self._chosen[:, None]
        wants_row = self.starts[_ROWS] + rows < pivots
        wants_column = self.starts[_COLUMNS] + columns > pivots
        n_later_columns = wants_column.sum(axis=1)
        n_triples = wants_row.sum(axis=1) @ n_later_columns

        if self._metric.can_prune(least):
            wants_row &= self._close(_ROWS, _COLUMNS, least)
            if wants_row.any():
                wants_column &= self._close(_COLUMNS, _ROWS, least)

        # A group of columns is multiplied whole if any of its columns is wanted.
        wants_group = np.logical_or.reduceat(wants_column, columns[::GROUP], axis=1)
        n_columns_met = np.minimum(GROUP * wants_group.sum(axis=1), n_later_columns)
        tally["pruned"] += int(n_triples - wants_row.sum(axis=1) @ n_columns_met)

        windows = []
        for i in np.flatnonzero(wants_row.any(axis=1) & wants_group.any(axis=1)):
            wanted_rows = np.flatnonzero(wants_row[i]).astype(np.int32)
            groups = np.flatnonzero(wants_group[i]).astype(np.int32)
            after = np.full_like(wanted_rows, n_columns - 1 - n_later_columns[i])
            pivot = int(self._chosen[i])
            windows.append(Window(wanted_rows, groups, after, n_columns, pivot, self._n_planes))
        return windows

    def _close(self, side: int, third: int, least: float) -> np.ndarray:
        """Return which pairs of a pivot and a vector of a side may be in a triple worth `least`.

        The triple's other vector is on the side `third`. The result is bool (pivots, vectors).
        """
        length = self._length(side)
        terms = self._pair_terms(_PIVOTS, side)
        if self._has_known_terms:
            # Only the first of a pair's four terms was multiplied.
            all_terms = np.empty((4, *terms.shape[1:]), np.int32)
            all_terms[0] = terms[0]
            all_terms[1] = self._blocks[_PIVOTS].facts[0, self._chosen, None]
            all_terms[2] = self._blocks[side].facts[0, :length]
            all_terms[3] = self._metric.n_fields
            terms = all_terms
        scales = (
            self._scales[_PIVOTS][:, self._chosen].copy(),
            self._scales[side, :, :length].copy(),
        )
        return self._metric.close_pairs(terms, scales, self._blocks[third], least)

    def _pair_terms(self, down: int, across: int) -> np.ndarray:
        """Return the sums for the pairs of two sides, as (products, down, across).

        Of the pivots, only the chosen ones run down. Each pair of sides is multiplied only once.
        """
        if (down, across) not in self._pair_cache:
            if down == _PIVOTS:
                rows = self._chosen
            else:
                rows = np.arange(self._length(down), dtype=np.int32)
            left = self._blocks[down].operand
            right = self._blocks[across].operand
            sums = self._whole_sums(Sides(left, left, right), self._window(rows, across))
            self._pair_cache[down, across] = sums[:, : len(rows), : self._length(across)].copy()
        return self._pair_cache[down, across]

    @property
    def _has_known_terms(self) -> bool:
        """Whether the vectors are calls with none missing, so that plane 1 is all ones."""
        return isinstance(self._metric, Allelic) and self._n_planes == 1

    def _known_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the arrays `known` and `strides` of a Context.

        A term's number has a bit for each vector, the first highest, which says which plane the
        term takes from it. If plane 1 is all ones, the vectors that give it drop out of the
        product. So every term but the first is a sum over two vectors, over one or over none.
        """
        way = self._metric.way
        pieces = [np.zeros(1, np.int32)]
        strides = np.zeros((2**way, 4), np.int32)
        if not self._has_known_terms:
            return pieces[0], strides

        sides = (_ROWS, _PIVOTS, _COLUMNS) if way == 3 else (_ROWS, _COLUMNS)
        width = self._scales.shape[2]
        for term in range(1, 2**way):
            present = [side for i, side in enumerate(sides) if not term >> (way - 1 - i) & 1]
            strides[term, 0] = sum(len(piece) for piece in pieces)
            if len(present) == 2:
                # The pivots always run down, since only the chosen ones are multiplied.
                down, across = present[::-1] if present[1] == _PIVOTS else present
                table = np.zeros((width, width), np.int32)
                rows = self._chosen if down == _PIVOTS else slice(self._length(down))
                table[rows, : self._length(across)] = self._pair_terms(down, across)[0]
                strides[term, 1 + down] = width
                strides[term, 1 + across] = 1
                pieces.append(table.ravel())
            elif len(present) == 1:
                strides[term, 1 + present[0]] = 1
                pieces.append(self._blocks[present[0]].facts[0].astype(np.int32))
            else:
                pieces.append(np.array([self._metric.n_fields], np.int32))
        return np.concatenate(pieces), strides

"""The products that one task needs of its two or three blocks."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from hpcgen.kernels.cpu.multiplier import screen_sums
from hpcgen.kernels.vectors import GROUP, NO_PIVOT, Context, Hits, Multiplier, Sides, Window
from hpcgen.methods.similarity.blocks import Block
from hpcgen.methods.similarity.metrics import Allelic, Metric

_ROWS, _PIVOTS, _COLUMNS = range(3)


class Fields(Protocol):
    """The ranks that run the same task on the other parts of the fields."""

    is_recorder: bool  # whether this one is to give the task's results

    def add_up(self, sums: np.ndarray) -> None:
        """Replace sums by their totals over those ranks, which all make the same calls."""


class BlockProduct:
    def __init__(
        self,
        blocks: Sequence[Block],
        chosen: range,
        metric: Metric,
        multiplier: Multiplier,
        fields: Fields | None,
    ) -> None:
        """The blocks ascend. See plans.Task."""
        self._blocks, self._chosen = (blocks[0], blocks[1], blocks[-1]), np.array(chosen, np.int32)
        self._metric, self._multiplier, self._fields = metric, multiplier, fields
        self._n_planes = 1 if all(block.is_complete for block in blocks) else 2
        self._scales = np.stack([metric.scales(block) for block in self._blocks])
        self._scales[_PIVOTS] *= metric.way == 3
        self._pairs: dict[tuple[int, int], np.ndarray] = {}
        self.starts = np.array([block.vectors.start for block in self._blocks])
        self.context: Context  # in float64, once there are hits

    def hits(
        self, least: float, limits: Callable[[], np.ndarray], scale: np.dtype, tally: Counter[str]
    ) -> Iterator[tuple[int, Hits]]:
        """With their pivots. Triples that cannot reach `least` may be skipped, and are counted."""
        if not len(self._chosen):
            return
        windows = self._triples(least, tally) if self._metric.way == 3 else [self._all_pairs()]
        if not windows:
            return
        sides, fields = Sides(*(block.operand for block in self._blocks)), self._fields
        self.context = Context(self._scales, *self._known())
        rounded = self.context._replace(scales=self._scales.astype(scale))
        on_device = None if fields else self._multiplier.context(rounded)
        for window in windows:
            if not fields:
                batches = self._multiplier.screen(sides, window, on_device, limits)
            else:
                sums = self._whole_sums(sides, window)
                batches = (
                    screen_sums(sums, window, rounded, limits) if fields.is_recorder else iter(())
                )
            for hits in batches:
                yield max(window.pivot, 0), hits

    def _whole_sums(self, sides: Sides, window: Window) -> np.ndarray:
        sums = self._multiplier.multiply(sides, window)
        if self._fields:  # whose devices may pad differently
            self._fields.add_up(sums := np.ascontiguousarray(sums[:, : len(window.rows)]))
        return sums

    def _length(self, side: int) -> int:
        return len(self._blocks[side].vectors)

    def _all_pairs(self) -> Window:
        window = self._window(self._chosen, _COLUMNS)
        is_diagonal = self.starts[_ROWS] == self.starts[_COLUMNS]
        return window._replace(after=self._chosen) if is_diagonal else window

    def _window(self, rows: np.ndarray, side: int) -> Window:
        groups = np.arange(-(-self._length(side) // GROUP), dtype=np.int32)
        return Window(
            rows, groups, np.full_like(rows, -1), self._length(side), NO_PIVOT, self._n_planes
        )

    def _triples(self, least: float, tally: Counter[str]) -> list[Window]:
        """One window for each pivot: the earlier rows and later groups that are close to it."""
        first, last = np.arange(self._length(_ROWS)), np.arange(self._length(_COLUMNS))
        pivots = self.starts[_PIVOTS] + self._chosen[:, None]
        rows, columns = self.starts[_ROWS] + first < pivots, self.starts[_COLUMNS] + last > pivots
        n_later, n_all = columns.sum(axis=1), rows.sum(axis=1) @ columns.sum(axis=1)
        if self._metric.can_prune(least):
            rows &= self._close(_ROWS, _COLUMNS, least)
            if rows.any():
                columns &= self._close(_COLUMNS, _ROWS, least)
        groups = np.logical_or.reduceat(columns, last[::GROUP], axis=1)
        n_met = np.minimum(GROUP * groups.sum(axis=1), n_later)
        tally["pruned"] += int(n_all - rows.sum(axis=1) @ n_met)
        windows = []
        for turn in np.flatnonzero(rows.any(axis=1) & groups.any(axis=1)):
            own, across = (np.flatnonzero(f[turn]).astype(np.int32) for f in (rows, groups))
            after = np.full_like(own, len(last) - 1 - n_later[turn])
            windows.append(
                Window(own, across, after, len(last), int(self._chosen[turn]), self._n_planes)
            )
        return windows

    def _close(self, side: int, third: int, least: float) -> np.ndarray:
        """For each pivot and vector of a side."""
        terms, length = self._pair_terms(_PIVOTS, side), self._length(side)
        if self._has_known_terms:
            signed = (
                self._blocks[_PIVOTS].facts[0, self._chosen, None],
                self._blocks[side].facts[0, :length],
            )
            whole = np.empty((4, *terms.shape[1:]), np.int32)
            whole[0], whole[1], whole[2], whole[3] = terms[0], *signed, self._metric.n_fields
            terms = whole
        scales = (
            self._scales[_PIVOTS][:, self._chosen].copy(),
            self._scales[side, :, :length].copy(),
        )
        return self._metric.close_pairs(terms, scales, self._blocks[third], least)

    def _pair_terms(self, down: int, across: int) -> np.ndarray:
        """(products, the chosen pivots or all rows, the vectors of another side)."""
        if (down, across) not in self._pairs:
            rows = (
                self._chosen if down == _PIVOTS else np.arange(self._length(down), dtype=np.int32)
            )
            left, right = self._blocks[down].operand, self._blocks[across].operand
            sums = self._whole_sums(Sides(left, left, right), self._window(rows, across))
            self._pairs[down, across] = sums[:, : len(rows), : self._length(across)].copy()
        return self._pairs[down, across]

    @property
    def _has_known_terms(self) -> bool:
        return isinstance(self._metric, Allelic) and self._n_planes == 1

    def _known(self) -> tuple[np.ndarray, np.ndarray]:
        """See Context. With no missing call, a term lacks each vector whose plane 1 it has."""
        way, width = self._metric.way, self._scales.shape[2]
        sides = (_ROWS, _PIVOTS, _COLUMNS) if way == 3 else (_ROWS, _COLUMNS)
        pieces, strides = [np.zeros(1, np.int32)], np.zeros((2**way, 4), np.int32)
        for term in range(1, 2**way if self._has_known_terms else 0):
            present = [side for at, side in enumerate(sides[::-1]) if not term >> at & 1][::-1]
            strides[term, 0] = sum(map(len, pieces))
            if len(present) == 2:
                down, across = present[::-1] if present[1] == _PIVOTS else present
                table = np.zeros((width, width), np.int32)
                rows = self._chosen if down == _PIVOTS else slice(self._length(down))
                table[rows, : self._length(across)] = self._pair_terms(down, across)[0]
                strides[term, 1 + down], strides[term, 1 + across] = width, 1
                pieces.append(table.ravel())
            elif present:
                strides[term, 1 + present[0]] = 1
                pieces.append(self._blocks[present[0]].facts[0].astype(np.int32))
            else:
                pieces.append(np.array([self._metric.n_fields], np.int32))
        return np.concatenate(pieces), strides

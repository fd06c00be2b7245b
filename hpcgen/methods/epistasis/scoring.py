"""Turn two sides of a product into exact records.

The device screens the combinations, the host scores those that pass, and the limits are applied
last.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from hpcgen.kernels.device import (
    Box,
    BoxDevice,
    Candidates,
    Device,
    Footprint,
    Operand,
    RowDevice,
    Shape,
)
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import Block
from hpcgen.kernels.screens import Screen
from hpcgen.methods.epistasis import separation
from hpcgen.methods.epistasis.interaction import CandidateTables, InteractionTest, Scores
from hpcgen.methods.epistasis.tables import margins

_RESCORING_BYTES = 8 * 2**20  # for a thread's candidates, their records and numpy's temporaries
_CELLS_AT_ONCE = 9 * 4096
_TRANSPOSED = np.arange(9).reshape(3, 3).T.ravel()  # a pair's cells with its variants swapped

_haplotype_r2 = Kernel("hpcgen.methods.epistasis.linkage", "haplotype_r2")


class Limits(NamedTuple):
    """What a combination must satisfy to have a row in the result, whatever its score."""

    min_cell: int = 0
    max_r2: float | None = None  # between any two of its variants
    min_distance: float = 0.0  # between any two of its variants, in bases
    loci: np.ndarray | None = None  # int64 (variants, 2): a chromosome's number, and a position


@dataclass(frozen=True)
class Side:
    """The rows or the columns of a product, ready on a device."""

    operand: Operand
    indices: np.ndarray  # (n, variants): the variants of each row or column, among those searched
    kept: Any  # what InteractionTest.kept gave for the block: None, or something with its planes

    @property
    def nbytes(self) -> int:
        return self.operand.nbytes + (self.kept.planes.nbytes if self.kept else 0)


class Scorer:
    """Scores combinations by one test, with one device to count and screen them."""

    def __init__(self, test: InteractionTest, device: Device, limits: Limits | None = None) -> None:
        self.test = test
        self.device = device
        self._limits = limits or Limits()
        self.record_type = test.record_type

    def seconds_each(self, is_screened: bool = True) -> float:
        """Return a guess at a CPU core's time for one combination, in seconds.

        The guess must not depend on the device.
        """
        test = self.test
        counting = 4e-12 * test.setup.n_samples * self._depth() * (test.order - 1)
        if is_screened and test.screen is not Screen.EVERYTHING:
            return counting + 2e-9 * 3**test.order
        return counting + test.exact_seconds

    def thread_bytes(self, n_rows: int, n_columns: int, n_samples: int) -> Footprint:
        """Return the most memory that a thread needs for slabs of these sizes.

        n_samples is the number of samples in the file.
        """
        order = self.test.order
        weighting = self.test.weighting
        n_layers = len(weighting.layers.masks) if weighting else 1
        shape = Shape(n_rows, n_columns, n_samples, 3**order, n_layers, self._depth())
        host_bytes, device_bytes = self.device.thread_bytes(shape)
        n_planes = 5 * max(n_columns, n_rows * (order - 1))  # .bed rows, and three planes
        if order > 2:
            n_planes += n_rows * 3 ** (order - 1)  # the planes of the prefixes
        elif self.test.keeps_blocks:
            n_planes += n_rows * 6
        host_bytes += n_planes * (n_samples // 8 + 20) + _RESCORING_BYTES
        if weighting:
            host_bytes += weighting.n_bytes
        return Footprint(host_bytes, device_bytes)

    def rows(
        self, load: Callable[[np.ndarray], Block], indices: np.ndarray, after: np.ndarray
    ) -> Side:
        """Load some variants or prefixes, and prepare them as the left side.

        `indices` has the variants of each row, in the shape (rows, order - 1).
        load(indices) returns the Block of those variants. RowDevice.rows explains `after`.
        """
        device = cast(RowDevice, self.device)
        if self.test.order > 2:
            lowest = indices.min()
            is_member = np.bincount((indices - lowest).ravel()) > 0
            variants = lowest + np.flatnonzero(is_member)
            members = (np.cumsum(is_member) - 1)[indices - lowest]
            return Side(device.prefixes(load(variants), members, after), indices, None)
        block = load(indices[:, 0])
        return Side(device.rows(self._weighted(block), after), indices, self.test.kept(block))

    def columns(self, load: Callable[[np.ndarray], Block], indices: np.ndarray) -> Side:
        """Load the variants of the given indices, and prepare them as the right side."""
        block = load(indices)
        operand = self.device.columns(self._weighted(block))
        return Side(operand, indices[:, None], self.test.kept(block))

    def records(
        self,
        rows: Side,
        columns: Side,
        first: int,
        cutoff: Callable[[], float],
        tally: Counter[str],
    ) -> Iterator[np.ndarray]:
        """Yield, in batches, the records that reach cutoff() and are within the limits.

        The columns are numbered from `first`. Failures are counted in tally, by their reason.
        """
        batches = cast(RowDevice, self.device).screen_pairs(
            rows.operand, columns.operand, first, self.test.screen, self._screen_cutoff(cutoff)
        )
        return self._records(batches, (rows, columns), cutoff, tally)

    def box_records(
        self, slabs: Sequence[Side], box: Box, cutoff: Callable[[], float], tally: Counter[str]
    ) -> Iterator[np.ndarray]:
        """Yield the records of a box as records() does, given the slab of each of its spans."""
        device = cast(BoxDevice, self.device)
        batches = device.screen_box(box, self.test.screen, self._screen_cutoff(cutoff))
        return self._records(batches, slabs, cutoff, tally)

    def score(
        self, index: np.ndarray, found: CandidateTables, cutoff: float, tally: Counter[str]
    ) -> np.ndarray:
        """Return the records of the tables that reach the cutoff and are within the limits.

        index has the variants of each table. Failures are counted in tally, by their reason.
        """
        scores = self.test.final_scores(found, cutoff)
        if self.test.notes_separation and self.test.setup.is_guarded:
            separation.note(index, found.tables, tally)
        reasons = np.broadcast_to(scores.failures, len(index))[np.isnan(scores.score)]
        tally.update(dict(zip(self.test.skip_reasons, np.bincount(reasons).tolist(), strict=False)))
        kept = np.flatnonzero(scores.score >= cutoff)
        if not len(kept):
            return np.empty(0, self.record_type)
        return self.within_limits(self.describe(kept, index, found, scores))

    def describe(
        self, kept: np.ndarray, index: np.ndarray, found: CandidateTables, scores: Scores
    ) -> np.ndarray:
        """Return a record for each of the scored tables whose index is in kept."""
        records = np.zeros(len(kept), self.record_type)
        cells = self.test.samples_used(found.tables[kept])
        for name in ("score", "stat", "beta", "se", "df"):
            values = getattr(scores, name)
            if values is None:
                values = scores.score
            records[name] = values[kept] if np.ndim(values) else values
        if scores.nominal is not None:
            records["nominal"] = scores.nominal[kept]
        records["index"], records["n"] = index[kept], cells.sum(axis=1)
        # This is the smallest cell that is not empty.
        records["min_cell"] = np.where(cells > 0, cells, records["n"][:, None]).min(axis=1)
        if self.test.order == 2 or self._limits.max_r2 is not None:
            # Take the largest r² between any two of the variants.
            pooled = margins(cells, self.test.order, 2)
            r2 = np.empty((len(pooled), len(kept)))
            for pair_cells, out in zip(pooled, r2, strict=True):
                _haplotype_r2(np.ascontiguousarray(pair_cells).reshape(-1, 3, 3), out)
            records["r2"] = np.fmax.reduce(r2)
        return records

    def within_limits(self, records: np.ndarray) -> np.ndarray:
        """Return the records that satisfy the Limits."""
        limits = self._limits
        fails = records["min_cell"] < limits.min_cell
        if limits.max_r2 is not None:
            fails |= records["r2"] > limits.max_r2
        if limits.loci is not None:
            for first, second in itertools.combinations(limits.loci[records["index"].T], 2):
                # A distance is known only on one chromosome, and if both positions are given.
                is_placed = (first[:, 0] == second[:, 0]) & (
                    np.minimum(first[:, 1], second[:, 1]) > 0
                )
                fails |= is_placed & (abs(first[:, 1] - second[:, 1]) < limits.min_distance)
        return records[~fails] if fails.any() else records

    def _screen_cutoff(self, cutoff: Callable[[], float]) -> Callable[[], float]:
        return lambda: self.test.screen_cutoff(cutoff())

    def _records(
        self,
        batches: Iterator[Candidates],
        sides: Sequence[Side],
        cutoff: Callable[[], float],
        tally: Counter[str],
    ) -> Iterator[np.ndarray]:
        """Yield the records of candidates, whose `pairs` have an index into each of the sides."""
        length = _CELLS_AT_ONCE // 3**self.test.order
        for batch in batches:
            # Score a batch in pieces, which bounds the size of numpy's temporaries.
            for start in range(0, len(batch.pairs), length):
                pairs = batch.pairs[start : start + length]
                tables = batch.tables[start : start + length]
                index = np.hstack([side.indices[pairs[:, i]] for i, side in enumerate(sides)])

                # A search of sets can put the later variant first. Restore the file's order.
                is_swapped = index[:, 0] > index[:, 1]
                if is_swapped.any():
                    index[is_swapped] = index[is_swapped, ::-1]
                    tables[is_swapped] = tables[is_swapped][:, :, _TRANSPOSED]

                found = CandidateTables(tables, pairs, tuple(side.kept for side in sides))
                records = self.score(index, found, cutoff(), tally)
                if len(records):
                    yield records

    def _weighted(self, block: Block) -> Block:
        weighting = self.test.weighting
        return weighting.weighted(block) if weighting else block

    def _depth(self) -> float:
        """Return the mean number of layers that a sample is in."""
        weighting = self.test.weighting
        return weighting.layers.depth if weighting else 1

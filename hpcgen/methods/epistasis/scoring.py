"""From two sides on a device to exact records: screen there, score here, and apply the limits."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.device import Device, Footprint, Operand, Shape
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import Block
from hpcgen.methods.epistasis.interaction import CandidateTables, InteractionTest, Scores
from hpcgen.methods.epistasis.tables import margins

_RESCORING_BYTES = 8 * 2**20  # for a thread's candidates, their records and numpy's temporaries
_CELLS_AT_ONCE = 9 * 4096
_TRANSPOSED = np.arange(9).reshape(3, 3).T.ravel()

_haplotype_r2 = Kernel("hpcgen.methods.epistasis.linkage", "haplotype_r2")


class Limits(NamedTuple):
    """What a combination must satisfy to have a row, whatever its score."""

    min_cell: int = 0
    max_r2: float | None = None  # between any two of its variants
    min_distance: float = 0.0  # likewise, in bases
    loci: np.ndarray | None = None  # int64 (variants, 2): a chromosome's number, and a position


@dataclass(frozen=True)
class Side:
    operand: Operand
    places: np.ndarray  # (n, variants): those of each row or column, among the searched
    block: Block | None  # if the test keeps_blocks

    @property
    def nbytes(self) -> int:
        return self.operand.nbytes + (self.block.planes.nbytes if self.block else 0)


class Scorer:
    def __init__(self, test: InteractionTest, device: Device, limits: Limits | None = None) -> None:
        self.test, self.device, self._limits = test, device, limits or Limits()
        self.record_type = test.record_type

    def seconds_each(self, is_screened: bool = True) -> float:
        """A guess at a CPU core's time for a combination. It must not depend on the device."""
        test = self.test
        counting = 4e-12 * test.setup.n_samples * self._depth() * (test.order - 1)
        return counting + (
            2e-9 * 3**test.order
            if is_screened and test.screen != "everything"
            else test.exact_seconds
        )

    def thread_bytes(self, n_rows: int, n_columns: int, n_samples: int) -> Footprint:
        """The most that a thread needs for slabs of these sizes, of a file with n_samples."""
        order, n_layers = self.test.order, len(self.test.layers.masks) if self.test.layers else 1
        shape = Shape(n_rows, n_columns, n_samples, 3**order, n_layers, self._depth())
        host, own = self.device.thread_bytes(shape)
        n_planes = 5 * max(n_columns, n_rows * (order - 1))  # .bed rows, and three planes
        n_planes += n_rows * (3 ** (order - 1) if order > 2 else 6 * self.test.keeps_blocks)
        return Footprint(host + n_planes * (n_samples // 8 + 20) + _RESCORING_BYTES, own)

    def rows(
        self, load: Callable[[np.ndarray], Block], places: np.ndarray, after: np.ndarray
    ) -> Side:
        if self.test.order > 2:
            variants = np.array(sorted(set(places.ravel().tolist())))
            members = np.searchsorted(variants, places)
            return Side(self.device.prefixes(load(variants), members, after), places, None)
        block = self.test.prepare(load(places[:, 0]))
        return Side(
            self.device.rows(block, after), places, block if self.test.keeps_blocks else None
        )

    def columns(self, load: Callable[[np.ndarray], Block], places: np.ndarray) -> Side:
        block = self.test.prepare(load(places))
        return Side(
            self.device.columns(block), places[:, None], block if self.test.keeps_blocks else None
        )

    def records(
        self,
        rows: Side,
        columns: Side,
        first: int,
        cutoff: Callable[[], float],
        tally: Counter[str],
    ) -> Iterator[np.ndarray]:
        """Those that reach cutoff(), in batches. Failures are counted in tally."""
        test, length = self.test, _CELLS_AT_ONCE // 3**self.test.order
        for batch in self.device.screen_pairs(
            rows.operand, columns.operand, first, test.screen, lambda: test.screen_cutoff(cutoff())
        ):
            for start in range(0, len(batch.pairs), length):
                pairs, tables = (array[start : start + length] for array in batch)
                index = np.hstack([rows.places[pairs[:, 0]], columns.places[pairs[:, 1]]])
                if (is_swapped := index[:, 0] > index[:, 1]).any():  # as sets can make them
                    index[is_swapped] = index[is_swapped, ::-1]
                    tables[is_swapped] = tables[is_swapped][:, :, _TRANSPOSED]
                found = CandidateTables(tables, pairs, (rows.block, columns.block))
                if len(records := self.score(index, found, cutoff(), tally)):
                    yield records

    def score(
        self, index: np.ndarray, found: CandidateTables, cutoff: float, tally: Counter[str]
    ) -> np.ndarray:
        scores = self.test.evaluate(found)
        reasons = np.broadcast_to(scores.failures, len(index))[np.isnan(scores.score)]
        tally.update(dict(zip(self.test.skip_reasons, np.bincount(reasons).tolist(), strict=False)))
        if not len(kept := np.flatnonzero(scores.score >= cutoff)):
            return np.empty(0, self.record_type)
        return self.within_limits(self.describe(kept, index, found, scores))

    def describe(
        self, kept: np.ndarray, index: np.ndarray, found: CandidateTables, scores: Scores
    ) -> np.ndarray:
        records = np.zeros(len(kept), self.record_type)
        cells = self.test.samples_used(found.tables[kept])
        for name in ("score", "stat", "beta", "se", "df"):
            values = scores.score if (own := getattr(scores, name)) is None else own
            records[name] = values[kept] if np.ndim(values) else values
        records["index"], records["n"] = index[kept], cells.sum(axis=1)
        records["min_cell"] = np.where(cells > 0, cells, records["n"][:, None]).min(axis=1)
        if self.test.order == 2 or self._limits.max_r2 is not None:
            r2 = np.empty((len(pooled := margins(cells, self.test.order, 2)), len(kept)))
            for pair_cells, out in zip(pooled, r2, strict=True):
                _haplotype_r2(np.ascontiguousarray(pair_cells).reshape(-1, 3, 3), out)
            records["r2"] = np.fmax.reduce(r2)
        return records

    def within_limits(self, records: np.ndarray) -> np.ndarray:
        limits = self._limits
        fails = records["min_cell"] < limits.min_cell
        if limits.max_r2 is not None:
            fails |= records["r2"] > limits.max_r2
        if limits.loci is not None:
            for a, b in itertools.combinations(limits.loci[records["index"].T], 2):
                is_placed = (a[:, 0] == b[:, 0]) & (np.minimum(a[:, 1], b[:, 1]) > 0)
                fails |= is_placed & (abs(a[:, 1] - b[:, 1]) < limits.min_distance)
        return records[~fails] if fails.any() else records

    def _depth(self) -> float:
        layers, n_samples = self.test.layers, self.test.setup.n_samples
        return 1 + (int(np.bitwise_count(layers.masks[1:]).sum()) / n_samples if layers else 0)

"""A kinship as a job: each task's arrays, and the matrices that they make, tile by tile."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hpcgen.jobs import TaskContext
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.samples import MARKER_STEP
from hpcgen.kernels.vectors import Multiplier
from hpcgen.methods.kinship.estimators import Estimator, Margins, Pairs, Recipe
from hpcgen.methods.kinship.plans import Plan
from hpcgen.methods.kinship.sums import MOST_MARKERS, REAL_MARKERS, Markers, Sums, Tile, join

LEAST_MARKERS = 2 * MARKER_STEP
_DIAGONAL, _DOWN, _ACROSS = "diagonal ", "down", "across"  # small arrays beside a task's sums
_OTHER_BYTES = 2**22
_BAND = 64  # rows of a tile that become values at once, in the cache


class Stored(Protocol):
    def read(self, task: int, is_wanted: Callable[[str], bool]) -> Sums: ...


@dataclass(frozen=True)
class KinshipJob:
    plan: Plan
    markers: Markers
    recipe: Recipe
    multiplier: Multiplier
    at_once: int = MOST_MARKERS  # that are counted; fewer need less memory

    @property
    def pair_bytes(self) -> int:
        """Of a task's result."""
        counted = self.recipe.counted
        return 4 * len(counted) + 4 * ("T" in counted) + 8 * len(self.recipe.weighted)

    @property
    def thread_bytes(self) -> Footprint:
        recipe, side = self.recipe, self.plan.side
        scans = "T" in recipe.counted
        calls = side * min(self.at_once, self.plan.n_markers + LEAST_MARKERS) * (2.7 + 1.8 * scans)
        values = side * REAL_MARKERS[recipe.dtype] * np.dtype(recipe.dtype).itemsize
        values *= 4 + 6 * (len(recipe.weighted) > 2) + 6 * ("T" in recipe.weighted)
        inputs = int(max(calls * bool(recipe.counted), values * bool(recipe.weighted)))
        host = side**2 * (2 * self.pair_bytes + 8 + 8 * scans) + inputs + _OTHER_BYTES
        is_on_gpu = bool(self.multiplier.block_bytes(1).device)
        return Footprint(host + inputs * is_on_gpu, (inputs + 8 * side**2) * is_on_gpu)

    @property
    def n_tasks(self) -> int:
        return self.plan.n_tasks

    def run(self, task: int, context: TaskContext) -> None:
        """Save a tile's sums over a range of markers, and the margins that estimators need."""
        recipe = self.recipe
        rows, columns = self.plan.samples(task // self.plan.n_ranges)
        markers = self.plan.markers(task)
        tile = Tile(self.markers, self.multiplier, rows, columns, context.check)
        sums = tile.counted(recipe.counted, markers, self.at_once)
        sums |= tile.weighted(recipe.weighted, markers, recipe.codings, recipe.dtype)
        for name, array in sums.items():
            context.save(name, array)

        if rows == columns:
            for name, array in sums.items():
                context.save(_DIAGONAL + name, array.diagonal())
            if recipe.own:
                context.save(_DIAGONAL + "own", tile.own_sums(markers, recipe.own))
        if recipe.counted == {"A"}:  # which may be for centring
            context.save(_DOWN, sums["A"].sum(axis=0, dtype=np.int64))
            context.save(_ACROSS, sums["A"].sum(axis=1, dtype=np.int64))


def _is_margin(name: str) -> bool:
    """Return whether a task's array has a value for each sample."""
    return name.startswith(_DIAGONAL) or name in (_DOWN, _ACROSS)


def _is_tile(name: str) -> bool:
    """Return whether a task's array has a value for each pair of samples."""
    return not _is_margin(name)


class Assembly:
    """The matrices, from the arrays of all tasks."""

    def __init__(self, plan: Plan, estimator: Estimator, stored: Stored) -> None:
        self._plan, self._estimator, self._stored = plan, estimator, stored
        pieces, totals = [], np.zeros(plan.n_samples, np.int64)
        for tile in range(plan.n_tiles):
            (rows, columns), diagonal = plan.samples(tile), Sums()
            for task in plan.tasks(tile):
                small = stored.read(task, _is_margin)
                totals[rows] += small.pop(_ACROSS, 0)
                totals[columns] += small.pop(_DOWN, 0) * (rows != columns)
                join(diagonal, {name.removeprefix(_DIAGONAL): own for name, own in small.items()})
            pieces += [diagonal] if diagonal else []
        whole = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        whole = {
            name: own.astype(np.int64) if own.dtype.kind == "i" else own
            for name, own in whole.items()
        }
        self._margins = Margins(whole, totals / plan.n_samples)

    def scale(self, kind: str) -> float:
        if (scale := self._estimator.scale(kind)) is not None:
            return scale
        everyone, margins = np.arange(self._plan.n_samples), self._margins
        pairs = Pairs(margins.diagonal, everyone, everyone, margins, self._plan.n_markers)
        return math.fsum(self._estimator.values(kind, pairs).tolist()) / len(everyone)

    def tiles(self) -> Iterator[tuple[range, range, Sums]]:
        """Of the upper triangle, each joined in the order of its markers."""
        for tile in range(self._plan.n_tiles):
            first, *later = self._plan.tasks(tile)
            sums = self._stored.read(first, _is_tile)
            for task in later:
                join(sums, self._stored.read(task, _is_tile))
            yield *self._plan.samples(tile), sums

    def matrices(self, scales: dict[str, float]) -> dict[str, np.ndarray]:
        """Whole, in memory, with 0 for a pair that has no value."""
        whole = {kind: np.empty((self._plan.n_samples,) * 2) for kind in scales}
        for rows, columns, sums in self.tiles():
            down, across = (slice(own.start, own.stop) for own in (rows, columns))
            for kind, scale in scales.items():
                values = self.values(kind, rows, columns, sums, scale)
                values[~np.isfinite(values)] = 0
                whole[kind][down, across], whole[kind][across, down] = values, values.T
        return whole

    def values(
        self, kind: str, rows: range, columns: range, sums: Sums, scale: float | None
    ) -> np.ndarray:
        """Whole numbers stay so if there is no scale. A pair with no value is not finite."""
        is_whole = scale is None and next(iter(sums.values())).dtype.kind == "i"
        out = np.empty((len(rows), len(columns)), np.int64 if is_whole else np.float64)
        down, across = (
            np.arange(rows.start, rows.stop)[:, None],
            np.arange(columns.start, columns.stop),
        )
        for band in (slice(start, start + _BAND) for start in range(0, len(rows), _BAND)):
            own = {name: array[band] for name, array in sums.items()}
            pairs = Pairs(own, down[band], across, self._margins, self._plan.n_markers)
            with np.errstate(all="ignore"):
                values = self._estimator.values(kind, pairs)
                if scale is None:
                    out[band] = values
                else:
                    np.divide(values, scale, out=out[band])
        return out

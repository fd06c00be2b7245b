"""The job that computes the sums of kinship, and the assembly of matrices from what it stores.

A task saves each of its sums as an array (rows, columns), under the name that sums.py gives it.
Beside those it saves margins, which have one value for each sample. An estimator may need the
margins of all tiles for the values of any one, so they are read first, without the large arrays.

Consecutive tasks of one tile may be run as a group. The first then saves the sums of them all, and
the others save nothing.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np

from hpcgen.jobs import TaskContext
from hpcgen.kernels.device import Device, Footprint
from hpcgen.kernels.samples import MARKER_STEP
from hpcgen.kernels.vectors import Multiplier, multiplier_of
from hpcgen.methods.kinship.estimators import Estimator, Margins, Pairs, Recipe
from hpcgen.methods.kinship.plans import Plan
from hpcgen.methods.kinship.sums import (
    MOST_MARKERS,
    REAL_MARKERS,
    Markers,
    Sums,
    Tile,
    join,
)

# The stored names of the margins.
_DIAGONAL = "diagonal "  # followed by the name of a sum
_COLUMN_SUMS = "down"  # of the tile's A
_ROW_SUMS = "across"  # of the tile's A

_OTHER_BYTES = 2**22  # that a thread needs beside its inputs and its sums
_BAND_ROWS = 64  # of a tile, which become values at once, so that the temporaries fit the cache


class Stored(Protocol):
    """The arrays that the tasks have saved."""

    def read_each(self, tasks: Iterable[int], is_wanted: Callable[[str], bool]) -> Iterator[Sums]:
        """Yield for each task those of its arrays whose names are wanted."""


@dataclass(frozen=True)
class KinshipJob:
    """A job in which each task computes the recipe's sums for one tile and range of markers."""

    plan: Plan
    markers: Markers
    recipe: Recipe
    multiplier: Multiplier
    at_once: int = MOST_MARKERS  # markers that are counted at once; fewer need less memory
    device: Any = field(default=None, repr=False)  # the GPU, for the job that keeps calls on it
    cache_bytes: int = 0  # of that GPU's memory, for those calls

    least_at_once: ClassVar[int] = 2 * MARKER_STEP

    @property
    def pair_bytes(self) -> int:
        """The bytes that a task saves for each pair of samples."""
        # A counted sum is int32, except that T is int64. A weighted one is float64.
        counted_bytes = sum(8 if name == "T" else 4 for name in self.recipe.counted)
        return counted_bytes + 8 * len(self.recipe.weighted)

    @property
    def thread_bytes(self) -> Footprint:
        """About the most memory that a thread needs."""
        # For each pair, allow for its sums twice over and for the product that is added to them.
        n_pairs = self.plan.side**2
        product_bytes = 16 if "T" in self.recipe.counted else 8
        input_bytes = self._input_bytes
        host = n_pairs * (2 * self.pair_bytes + product_bytes) + input_bytes + _OTHER_BYTES

        # A GPU multiplies real values here, which it needs a copy of.
        more_host, device = self.multiplier.thread_bytes(8 * n_pairs)
        return Footprint(host + more_host, device + self.multiplier.block_bytes(input_bytes).device)

    @property
    def _input_bytes(self) -> int:
        """About the most memory that the markers of a tile's two strips take at one time.

        Counting and weighting come one after the other, so this is the larger of their needs.
        """
        recipe = self.recipe
        side = self.plan.side

        counting_bytes = 0.0
        if recipe.counted:
            n_markers = min(self.at_once, self.plan.n_markers + self.least_at_once)
            counting_bytes = side * n_markers * 2.7

        weighting_bytes = 0
        if recipe.weighted:
            array_bytes = side * REAL_MARKERS[recipe.dtype] * np.dtype(recipe.dtype).itemsize
            n_arrays = 4
            if len(recipe.weighted) > 2:
                n_arrays += 6
            if "T" in recipe.weighted:
                n_arrays += 6
            weighting_bytes = n_arrays * array_bytes
        return int(max(counting_bytes, weighting_bytes))

    @property
    def keeps_all_samples(self) -> bool:
        """Whether the markers are read only once, and not for each tile."""
        return False

    @property
    def n_tasks(self) -> int:
        return self.plan.n_tasks

    def run(self, task: int, context: TaskContext) -> None:
        self.run_group(range(task, task + 1), context)

    def run_group(self, tasks: range, context: TaskContext) -> None:
        """Save a tile's sums over some ranges of markers, and the margins that estimators need."""
        recipe = self.recipe
        rows, columns = self.plan.samples(tasks.start // self.plan.n_ranges)
        markers = range(self.plan.markers(tasks[0]).start, self.plan.markers(tasks[-1]).stop)
        tile = Tile(self.markers, self.multiplier, rows, columns, context.check)
        sums = self.tile_sums(tile, markers)
        for name, array in sums.items():
            context.save(name, array)

        if rows == columns:
            for name, array in sums.items():
                context.save(_DIAGONAL + name, array.diagonal())
            if recipe.sample_coding:
                context.save(_DIAGONAL + "own", tile.sample_sums(markers, recipe.sample_coding))
        if recipe.counted == {"A"}:  # the estimator may centre the rows and columns of A
            context.save(_COLUMN_SUMS, sums["A"].sum(axis=0, dtype=np.int64))
            context.save(_ROW_SUMS, sums["A"].sum(axis=1, dtype=np.int64))

    def tile_sums(self, tile: Tile, span: range) -> Sums:
        """Return the recipe's sums for a tile, over a span of markers."""
        recipe = self.recipe
        sums = tile.counted(recipe.counted, span, self.at_once)
        return sums | tile.weighted(recipe.weighted, span, recipe.codings, recipe.dtype)


def kinship_job(plan: Plan, markers: Markers, recipe: Recipe, device: Device) -> KinshipJob:
    """Return the job for a device. On a GPU, calls have a job of their own."""
    multiplier = multiplier_of(device)
    if not (device.memory and markers.has_calls):
        return KinshipJob(plan, markers, recipe, multiplier)
    from hpcgen.methods.kinship.gpu_job import GpuKinshipJob, most_at_once  # which needs CuPy

    return GpuKinshipJob(plan, markers, recipe, multiplier, most_at_once(plan.side), device)


class Assembly:
    """Makes the matrices from the arrays that all the tasks of a KinshipJob have saved."""

    def __init__(self, plan: Plan, estimator: Estimator, stored: Stored) -> None:
        self._plan = plan
        self._estimator = estimator
        self._stored = stored
        self._margins = _read_margins(plan, stored)

    def scale(self, kind: str) -> float:
        """Return the number that divides a matrix: the estimator's, or else its mean diagonal."""
        scale = self._estimator.scale(kind)
        if scale is not None:
            return scale
        margins = self._margins
        samples = np.arange(self._plan.n_samples)
        diagonal = Pairs(margins.diagonal, samples, samples, margins, self._plan.n_markers)
        return math.fsum(self._estimator.values(kind, diagonal).tolist()) / len(samples)

    def tiles(self) -> Iterator[tuple[range, range, Sums]]:
        """Yield the rows, the columns and the sums of each tile of the upper triangle.

        The sums are over all the markers, whose ranges are joined in their order.
        """
        for tile in range(self._plan.n_tiles):
            task_sums = self._stored.read_each(self._plan.tasks(tile), _is_tile)
            sums = next(task_sums)
            for later_sums in task_sums:
                join(sums, later_sums)
            rows, columns = self._plan.samples(tile)
            yield rows, columns, sums

    def matrices(self, scales: dict[str, float]) -> dict[str, np.ndarray]:
        """Return the whole matrix of each kind in scales, with 0 for a pair that has no value."""
        n_samples = self._plan.n_samples
        matrices = {kind: np.empty((n_samples, n_samples)) for kind in scales}
        for rows, columns, sums in self.tiles():
            row_slice = slice(rows.start, rows.stop)
            column_slice = slice(columns.start, columns.stop)
            for kind, scale in scales.items():
                values = self.values(kind, rows, columns, sums, scale)
                values[~np.isfinite(values)] = 0
                matrices[kind][row_slice, column_slice] = values
                matrices[kind][column_slice, row_slice] = values.T
        return matrices

    def values(
        self, kind: str, rows: range, columns: range, sums: Sums, scale: float | None
    ) -> np.ndarray:
        """Return a tile's values (rows, columns) in one kind of matrix, divided by any scale.

        They are float64, and not finite for a pair that has no value. But if there is no scale and
        the sums are whole numbers, they are int64.
        """
        is_whole = scale is None and next(iter(sums.values())).dtype.kind == "i"
        out = np.empty((len(rows), len(columns)), np.int64 if is_whole else np.float64)
        row_samples = np.arange(rows.start, rows.stop)[:, None]
        column_samples = np.arange(columns.start, columns.stop)
        n_markers = self._plan.n_markers
        for start in range(0, len(rows), _BAND_ROWS):
            band = slice(start, start + _BAND_ROWS)
            band_sums = {name: array[band] for name, array in sums.items()}
            pairs = Pairs(band_sums, row_samples[band], column_samples, self._margins, n_markers)
            with np.errstate(all="ignore"):
                values = self._estimator.values(kind, pairs)
                if scale is None:
                    out[band] = values
                else:
                    np.divide(values, scale, out=out[band])
        return out


def _read_margins(plan: Plan, stored: Stored) -> Margins:
    """Return the margins of the whole matrix, from those of all its tasks."""
    row_sums = np.zeros(plan.n_samples, np.int64)
    strip_diagonals = []
    for tile in range(plan.n_tiles):
        rows, columns = plan.samples(tile)
        tile_diagonal = Sums()
        for margins in stored.read_each(plan.tasks(tile), _is_margin):
            row_sums[rows] += margins.pop(_ROW_SUMS, 0)
            column_sums = margins.pop(_COLUMN_SUMS, 0)
            if rows != columns:  # its columns are the rows of its mirror image, which has no task
                row_sums[columns] += column_sums
            task_diagonal = {name.removeprefix(_DIAGONAL): sums for name, sums in margins.items()}
            join(tile_diagonal, task_diagonal)
        if tile_diagonal:  # the tiles on the diagonal come in the order of their samples
            strip_diagonals.append(tile_diagonal)

    # Tasks that an earlier release saved may have further sums, which are not needed.
    diagonal = Sums()
    for name in set.intersection(*map(set, strip_diagonals)):
        sums = np.concatenate([strip[name] for strip in strip_diagonals])
        diagonal[name] = sums.astype(np.int64) if sums.dtype.kind == "i" else sums
    return Margins(diagonal, row_sums / plan.n_samples)


def _is_margin(name: str) -> bool:
    """Return whether a task's array has a value for each sample."""
    return name.startswith(_DIAGONAL) or name in (_COLUMN_SUMS, _ROW_SUMS)


def _is_tile(name: str) -> bool:
    """Return whether a task's array has a value for each pair of samples."""
    return not _is_margin(name)

"""A small kinship whose sums a GPU must share with the CPU before it is trusted."""

from dataclasses import dataclass, replace

import numpy as np

from hpcgen.jobs import TaskContext
from hpcgen.kernels import samples
from hpcgen.kernels.device import Device
from hpcgen.methods.kinship.estimators import Recipe
from hpcgen.methods.kinship.job import kinship_job
from hpcgen.methods.kinship.plans import Plan
from hpcgen.methods.kinship.sums import Coding, Sums

_N_SAMPLES = 32
_N_MARKERS = 700
_CODES = {"z": (-1, 0, 1), "w": (2, 1, 0), "u": (1, 1, 1)}  # whole, so that no sum is rounded


@dataclass(frozen=True)
class _Markers:
    """Random calls of one strip of samples, which have the same codes whatever is asked for."""

    has_calls: bool

    bed = np.random.default_rng(0).integers(0, 256, (_N_MARKERS, _N_SAMPLES // 4), np.uint8)

    def calls(
        self, span: range, strips: list[range], n_rows: int, counts: np.ndarray | None = None
    ) -> list[np.ndarray]:
        padding = (0, n_rows - len(span)), (0, 0)
        return [np.pad(self.bed[span], padding, constant_values=samples.ALL_MISSING)]

    def coded(self, span: range, strips: list[range], codings: dict, dtype: type) -> list[Sums]:
        tables: Sums = {
            name: np.array([codes] * len(span), dtype) for name, codes in _CODES.items()
        }
        return [{name: samples.decode(self.bed[span], table) for name, table in tables.items()}]


def outcome(device: Device, recipe: Recipe) -> dict[str, list]:
    """Return the arrays that a recipe gives for a small tile, as plain lists."""
    markers = _Markers(has_calls=bool(recipe.codings or not recipe.weighted))
    codings = {name: _constant(codes) for name, codes in _CODES.items()}
    recipe = replace(recipe, codings=codings, sample_coding=None)
    plan = Plan(_N_SAMPLES, _N_MARKERS, side=_N_SAMPLES, n_ranges=1)
    context = TaskContext()
    kinship_job(plan, markers, recipe, device).run(0, context)
    return {name: array.tolist() for name, array in context.arrays.items()}


def _constant(codes: tuple[int, ...]) -> Coding:
    """Return the coding that gives every marker the same values."""
    return lambda counts: np.broadcast_to(codes, counts.shape)

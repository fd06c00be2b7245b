"""A small kinship whose sums a GPU must share with the CPU before it is trusted."""

import numpy as np

from hpcgen.kernels import samples
from hpcgen.kernels.device import Device
from hpcgen.kernels.vectors import multiplier_of
from hpcgen.methods.kinship.estimators import Recipe
from hpcgen.methods.kinship.sums import MOST_MARKERS, Sums, Tile

_N_SAMPLES = 16
_N_MARKERS = 700
_FOUR_MISSING_CALLS = 0b01010101
_CODES = {"z": (-1, 0, 1), "w": (2, 1, 0), "u": (1, 1, 1)}  # whole, so that no sum is rounded


class _Markers:
    """Random calls of one strip of samples, which have the same codes whatever is asked for."""

    bed = np.random.default_rng(0).integers(0, 256, (_N_MARKERS, _N_SAMPLES // 4), np.uint8)

    def calls(self, span: range, strips: list[range], n_rows: int) -> list[np.ndarray]:
        padding = (0, n_rows - len(span)), (0, 0)
        return [np.pad(self.bed[span], padding, constant_values=_FOUR_MISSING_CALLS)]

    def coded(self, span: range, strips: list[range], codings: dict, dtype: type) -> list[Sums]:
        tables: Sums = {
            name: np.array([codes] * len(span), dtype) for name, codes in _CODES.items()
        }
        return [{name: samples.decode(self.bed[span], table) for name, table in tables.items()}]


def outcome(device: Device, recipe: Recipe) -> list[dict]:
    """Return a recipe's counted sums and its weighted sums for a small tile, as plain lists."""
    strip = range(_N_SAMPLES)
    span = range(_N_MARKERS)
    tile = Tile(_Markers(), multiplier_of(device), strip, strip, lambda: None)
    counted = tile.counted(recipe.counted, span, MOST_MARKERS)
    weighted = tile.weighted(recipe.weighted, span, {}, recipe.dtype)
    return [_as_lists(counted), _as_lists(weighted)]


def _as_lists(sums: Sums) -> dict[str, list]:
    return {name: array.tolist() for name, array in sums.items()}

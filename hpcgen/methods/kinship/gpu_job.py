"""The job of kinship on a GPU, which keeps the calls on the card and sums whole tiles there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hpcgen.kernels.cuda.samples import HeldCalls, StripProducts
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.samples import MARKER_STEP
from hpcgen.methods.caching import SharedCache
from hpcgen.methods.kinship.job import KinshipJob
from hpcgen.methods.kinship.sums import FACTORS, PLANES, REAL_MARKERS, CountedMarkers, Sums, Tile

SLICE = REAL_MARKERS[np.float32]  # markers whose real values are multiplied in one sum
_CALLS_AT_ONCE = 2**27  # of a strip, if memory allows
_MOST_SLICES = 64


class _Values(NamedTuple):
    """For each sum of real values, each genotype's factor (markers, 3) on the card."""

    of_sum: dict[str, Any]

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in self.of_sum.values())


def most_at_once(side: int) -> int:
    """Return the best value of GpuKinshipJob.at_once, which is SLICE times a power of two."""
    n_slices = min(max(1, _CALLS_AT_ONCE // (side * SLICE)), _MOST_SLICES)
    return SLICE << (n_slices.bit_length() - 1)


@dataclass(frozen=True)
class GpuKinshipJob(KinshipJob):
    """A KinshipJob of calls, whose threads share up to cache_bytes of them on the card."""

    markers: CountedMarkers

    least_at_once = SLICE

    @property
    def thread_bytes(self) -> Footprint:
        recipe = self.recipe
        n_pairs = self.plan.side**2
        n_markers = min(self.at_once, _padded(self.plan.n_markers))
        n_calls = self.plan.side * n_markers

        # All that a piece of the markers needs is held until its last product is done. A counted
        # product has slices enough to fill a card.
        n_counted = len(recipe.counted) + ("T" in recipe.counted)
        counted_sums = min(n_pairs * n_markers // MARKER_STEP, n_pairs + 2**24)
        piece_bytes = n_calls + n_counted * (n_calls // 4 + 4 * counted_sums)
        if "T" in recipe.counted:
            piece_bytes += 8 * n_calls
        n_weighted = len(recipe.weighted) + ("T" in recipe.weighted)
        n_reals = 2 * n_calls + (n_pairs * -(-n_markers // SLICE)) + 3 * n_markers
        piece_bytes += n_weighted * n_reals * np.dtype(recipe.dtype).itemsize

        total_bytes = n_pairs * self.pair_bytes
        host = self.device.stream_bytes.host + 2 * total_bytes + n_calls + 200 * n_markers
        if recipe.sample_coding:
            host += 16 * self.plan.side * REAL_MARKERS[np.float64]
        return Footprint(host, total_bytes + piece_bytes)

    def tile_sums(self, tile: Tile, span: range) -> Sums:
        recipe = self.recipe
        totals: dict[str, Any] = {}
        with self.device.stream() as stream:
            for piece in tile.pieces(span, self.at_once):
                strips = [self._held(stream, piece, strip) for strip in tile.sides]
                real_slice = min(SLICE, strips[0].n_markers)
                products = StripProducts(self.device, stream, strips[0], strips[-1], real_slice)
                counted = {name: _count(products, name) for name in recipe.counted}
                _join(products, totals, counted, lambda name: np.int64 if name == "T" else np.int32)
                if recipe.weighted:
                    values = self._values(stream, piece)
                    weighted = {name: _weigh(products, name, values) for name in recipe.weighted}
                    _join(products, totals, weighted, lambda name: np.float64)
                    del weighted  # free before allocating
                del counted
                stream.wait()
            shape = strips[0].n_samples, strips[-1].n_samples
            sums = {name: stream.download(total).reshape(shape) for name, total in totals.items()}
        return tile.finished(sums)

    @cached_property
    def _cache(self) -> SharedCache:
        return SharedCache(self.cache_bytes)

    def _held(self, stream: Any, piece: range, strip: range) -> HeldCalls:
        def upload() -> HeldCalls:
            (bed,) = self.markers.calls(piece, [strip], _padded(len(piece)))
            return HeldCalls.of(stream, bed)

        return self._cache.get((strip.start, piece.start, piece.stop), upload)

    def _values(self, stream: Any, piece: range) -> _Values:
        def upload() -> _Values:
            counts = self.markers.counts(piece)
            padding = (0, _padded(len(piece)) - len(piece)), (0, 0)
            coded: Sums = {
                name: np.pad(coding(counts).astype(self.recipe.dtype), padding)
                for name, coding in self.recipe.codings.items()
            }
            factors = {
                name: np.prod([coded[coding] for coding in FACTORS[name]], axis=0)
                for name in self.recipe.weighted - {"T"}
            }
            return _Values({name: stream.upload(values) for name, values in factors.items()})

        # Every tile needs these, so their key is higher than any strip's.
        return self._cache.get((self.plan.n_samples, piece.start, piece.stop), upload)


def _padded(n_markers: int) -> int:
    """Return a number of markers, rounded up to whole slices, or if it is less, to whole steps."""
    return n_markers + -n_markers % (SLICE if n_markers > SLICE else MARKER_STEP)


def _count(products: StripProducts, name: str) -> list:
    """Queue a counted sum, and return the parts that add up to it within each slice."""
    if name == "T":
        return products.ordered()
    return [products.signs() if name == "A" else products.common_bits(*PLANES[name])]


def _weigh(products: StripProducts, name: str, values: _Values) -> list:
    """Queue a sum of real values, and return it as _count does."""
    if name == "T":
        return [products.real_ordered(values.of_sum["A"], values.of_sum["D"])]
    return [products.real(values.of_sum[name])]


def _join(
    products: StripProducts, totals: dict, later: dict[str, list], type_of: Callable[[str], type]
) -> None:
    """Add the slices of some later markers to the totals, as sums.join does on the host."""
    for name in later.keys() - totals.keys():
        totals[name] = products.new_totals(type_of(name))
    if "T" in later:
        (a,), (d,) = later["A"], later["D"]
        products.add_across_slices(totals["A"], a, d, totals["T"])
    for name, parts in later.items():
        for part in parts:
            products.add(part, totals[name])

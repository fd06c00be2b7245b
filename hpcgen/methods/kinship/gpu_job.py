"""The job of kinship on a GPU, which keeps the calls on the card and sums whole tiles there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from hpcgen.kernels.cuda.samples import HeldCalls, StripProducts
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.samples import MARKER_STEP
from hpcgen.kernels.vectors import GROUP
from hpcgen.methods.caching import Key, SharedCache
from hpcgen.methods.kinship.job import KinshipJob
from hpcgen.methods.kinship.sums import FACTORS, PLANES, REAL_MARKERS, Sums, Tile

SLICE = REAL_MARKERS[np.float32]  # markers whose real values are multiplied in one sum
_CALLS_AT_ONCE = 2**27  # of a strip, if memory allows
_MOST_SLICES = 64
_SENT_CALLS = 2**24  # at once


class _Piece(NamedTuple):
    """What the card holds of some markers."""

    calls: HeldCalls
    factors: dict[str, Any]  # for each sum of real values, that of each genotype: (markers, 3)

    @property
    def nbytes(self) -> int:
        return self.calls.nbytes + sum(values.nbytes for values in self.factors.values())


def most_at_once(side: int) -> int:
    """Return the best value of GpuKinshipJob.at_once, which is SLICE times a power of two."""
    n_slices = min(max(1, _CALLS_AT_ONCE // (side * SLICE)), _MOST_SLICES)
    return SLICE << (n_slices.bit_length() - 1)


@dataclass(frozen=True)
class GpuKinshipJob(KinshipJob):
    """A KinshipJob of calls, whose threads share up to cache_bytes of them on the card."""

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
        host = self.device.stream_bytes.host + 2 * total_bytes + 2 * _SENT_CALLS + 200 * n_markers
        if recipe.sample_coding:
            host += 16 * self.plan.side * REAL_MARKERS[np.float64]
        return Footprint(host, total_bytes + piece_bytes + min(n_calls * 4, _SENT_CALLS) // 4)

    def tile_sums(self, tile: Tile, span: range) -> Sums:
        recipe = self.recipe
        totals: dict[str, Any] = {}
        with self.device.stream() as stream:
            # Help to send all the markers first, or the threads would all wait for each piece.
            if self.keeps_all_samples:
                for markers in tile.pieces(span, self.at_once):
                    self._cache.prepare(*self._entry(stream, markers, range(self.plan.n_samples)))

            for markers in tile.pieces(span, self.at_once):
                pieces = [self._piece(stream, markers, strip) for strip in tile.sides]
                rows, columns = pieces[0].calls, pieces[-1].calls
                real_slice = min(SLICE, rows.n_markers)
                products = StripProducts(self.device, stream, rows, columns, real_slice)
                counted = {name: _count(products, name) for name in recipe.counted}
                _join(products, totals, counted, lambda name: np.int64 if name == "T" else np.int32)
                weighted = {name: _weigh(products, name, pieces[0]) for name in recipe.weighted}
                _join(products, totals, weighted, lambda name: np.float64)
                del counted, weighted  # free before allocating
                stream.wait()
            shape = rows.n_samples, columns.n_samples
            sums = {name: stream.download(total).reshape(shape) for name, total in totals.items()}
        return tile.finished(sums)

    @cached_property
    def _cache(self) -> SharedCache:
        return SharedCache(self.cache_bytes)

    @property
    def keeps_all_samples(self) -> bool:
        """Whether the whole input fits the cache, so that a row need not be read for each strip."""
        plan = self.plan
        marker_bytes = (plan.n_samples + GROUP) // 4 + 24 * len(self.recipe.weighted)
        return (plan.n_markers + plan.n_ranges * SLICE) * marker_bytes <= self.cache_bytes

    def _piece(self, stream: Any, markers: range, strip: range) -> _Piece:
        """Return some markers of a strip, from the cache or else from the input."""
        if not self.keeps_all_samples:
            return self._cache.get(*self._entry(stream, markers, strip))
        whole = self._cache.get(*self._entry(stream, markers, range(self.plan.n_samples)))
        return whole._replace(calls=whole.calls.part(strip))

    def _entry(
        self, stream: Any, markers: range, samples: range
    ) -> tuple[Key, Callable[[], _Piece]]:
        key = samples.start, markers.start, markers.stop
        return key, partial(self._send, stream, markers, samples)

    def _send(self, stream: Any, markers: range, samples: range) -> _Piece:
        """Read some markers of some samples, and put them on the card."""
        recipe = self.recipe
        calls = HeldCalls.empty(stream, len(samples) + -len(samples) % GROUP, _padded(len(markers)))
        counts = np.zeros((calls.n_markers, 3), np.int64)
        length = 32 * max(1, _SENT_CALLS // (32 * calls.n_samples))
        for start in range(0, calls.n_markers, length):
            some_counts = counts[start : start + length]
            wanted_counts = some_counts if recipe.weighted else None
            some_markers = markers[start : start + length]
            (bed,) = self.markers.calls(some_markers, [samples], len(some_counts), wanted_counts)
            calls.put(stream, start, bed)

        factors = {}
        for name in recipe.weighted - {"T"}:
            codes = [recipe.codings[coding](counts) for coding in FACTORS[name]]
            factors[name] = stream.upload(np.prod(np.array(codes, recipe.dtype), axis=0))
        return _Piece(calls, factors)


def _padded(n_markers: int) -> int:
    """Return a number of markers, rounded up to whole slices, or if it is less, to whole steps."""
    return n_markers + -n_markers % (SLICE if n_markers > SLICE else MARKER_STEP)


def _count(products: StripProducts, name: str) -> list:
    """Queue a counted sum, and return the parts that add up to it within each slice."""
    if name == "T":
        return products.ordered()
    return [products.signs() if name == "A" else products.common_bits(*PLANES[name])]


def _weigh(products: StripProducts, name: str, piece: _Piece) -> list:
    """Queue a sum of real values, and return it as _count does."""
    if name == "T":
        return [products.real_ordered(piece.factors["A"], piece.factors["D"])]
    return [products.real(piece.factors[name])]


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

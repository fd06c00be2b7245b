"""The product of a kinship with vectors, of which each rank makes the part of its own variants.

With x for a centred variant and w for its weight, K v is the sum of w x (x'v). The root rounds the
vectors to whole numbers, and each block's weights w (x'v) are rounded too, both to about six
digits. All the sums are then exact. So the product has the same bits however the blocks are shared
out, and so has all that is computed from it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.device import Device
from hpcgen.kernels.packed import TILE, WORD, PackedDevice, Product, packed_device, padded
from hpcgen.methods.cohorts.markers import NONE, Markers

# Magnitudes are kept below these powers of two, which leaves room for the rounding.
_TILE_BITS = 30
_TOTAL_BITS = 61


class Request(NamedTuple):
    """What the root sends to all ranks. The last three have a value for each vector."""

    lines: np.ndarray  # int32 (groups, samples, LANES): the rounded vectors
    sums: np.ndarray  # over the samples
    left_out: np.ndarray  # the chromosome that its kinship lacks
    exponents: np.ndarray  # the answer is the product times 2 to this power


class Share:
    """One rank's blocks of variants. The first n_resident stay in memory, and the rest stream."""

    def __init__(
        self,
        markers: Markers,
        blocks: Sequence[slice],
        n_resident: int,
        read: Callable[[np.ndarray], np.ndarray],
        samples: np.ndarray,
        device: PackedDevice,
    ) -> None:
        """read gives the .bed rows of some numbers, and samples are the places to use in a row."""
        self._markers = markers
        self._blocks = blocks
        self._n_resident = n_resident
        self._read = read
        self._samples = samples
        self._device = device
        self._resident: list[Any] = []

    def answer(self, request: Request, check: Callable[[], None]) -> np.ndarray:
        """Return this rank's part of the product, as int64 lines. check() may raise to give up."""
        lines = aligned(request.lines.shape, np.int32)
        lines[:] = request.lines
        product = self._device.start(lines)
        offsets = np.zeros(request.sums.shape, np.int64)
        for number, variants in enumerate(self._blocks):
            check()
            offsets += self._add_block(product, self._calls(number), variants, request)
        totals = product.totals()
        totals -= offsets[:, None]
        return totals

    def _calls(self, number: int) -> Any:
        if number < len(self._resident):
            return self._resident[number]
        rows = self._read(self._markers.numbers[self._blocks[number]])
        calls = self._device.block(rows, self._samples)
        if number < self._n_resident:
            self._resident.append(calls)
        return calls

    def _add_block(
        self, product: Product, calls: Any, variants: slice, request: Request
    ) -> np.ndarray:
        """Add a block's uncentred part to the totals. Return what centring takes from each."""
        markers = self._markers
        means = markers.means[variants, None]
        of_copies, of_missing = product.sum_by_variant(calls)[:, :, : len(means)]
        weights = of_copies - means * (request.sums[:, None] - of_missing)
        weights *= markers.weights[variants, None]
        weights *= markers.chromosomes[variants, None] != request.left_out[:, None]

        exponents = _exponents(2 * abs(weights).sum(axis=1), _TILE_BITS)
        exponents = np.minimum(exponents, request.exponents)
        weights *= np.ldexp(1.0, exponents[:, None])
        rounded = aligned((2, len(weights), padded(len(means), WORD), LANES), np.int32)
        rounded[:, :, len(means) :] = 0
        rounded[0, :, : len(means)] = np.rint(weights)
        rounded[1, :, : len(means)] = np.rint(weights * means)  # a missing call is the mean

        shifts = request.exponents - exponents
        product.add_by_sample(calls, rounded, shifts)
        return rounded[1].sum(axis=1, dtype=np.int64) << shifts


@dataclass(frozen=True)
class Kinship:
    """The root's handle on the kinship of all chromosomes but one, with a mean diagonal of 1."""

    markers: Markers
    ask: Callable[[Request], np.ndarray]  # returns the sum of all ranks' answers
    left_out: int = NONE

    def without(self, chromosome: int) -> "Kinship":
        return replace(self, left_out=chromosome)

    def times(self, vectors: np.ndarray, left_out: np.ndarray | None = None) -> np.ndarray:
        """Return the kinship times each row of vectors (vectors, samples).

        left_out may give each row a chromosome of its own to leave out of the kinship.
        """
        n_vectors, n_samples = vectors.shape
        left_out = np.full(n_vectors, self.left_out) if left_out is None else left_out
        rows = np.zeros((padded(n_vectors, LANES), padded(n_samples, TILE)), np.float32)
        rows[:n_vectors, :n_samples] = vectors

        # Scale each vector by a power of two and round it, so that no tile's sum can overflow.
        largest_sums = abs(rows).reshape(len(rows), -1, TILE).sum(axis=2).max(axis=1)
        factors = np.ldexp(1.0, _exponents(2 * largest_sums, _TILE_BITS))
        rows *= factors[:, None].astype(np.float32)
        whole = np.rint(rows, out=rows).astype(np.int32)

        # Have the ranks multiply, at the largest scale at which their totals fit an int64.
        exponents = _exponents(self._most_gain * np.sqrt(np.vecdot(rows, rows)), _TOTAL_BITS)
        by_vector = whole.sum(axis=1), np.resize(left_out, len(rows)), exponents
        lines = np.ascontiguousarray(whole.reshape(-1, LANES, whole.shape[1]).swapaxes(1, 2))
        totals = self.ask(Request(lines, *(values.reshape(-1, LANES) for values in by_vector)))

        rows.reshape(len(lines), LANES, -1)[:] = totals.astype(np.float32).swapaxes(1, 2)

        # Undo both scales, and divide by the kinship's mean diagonal.
        diagonals = {name: self.markers.mean_diagonal(name) for name in set(left_out.tolist())}
        divisors = np.ldexp(factors, exponents)[:n_vectors]
        divisors *= [diagonals[name] for name in left_out.tolist()]
        return rows[:n_vectors, :n_samples] * (1 / divisors[:, None]).astype(np.float32)

    @cached_property
    def _most_gain(self) -> float:
        """A bound on any sample's total, for a vector of unit length."""
        return 2 * float(self.markers.weights @ np.sqrt(self.markers.lengths))


def _exponents(bounds: np.ndarray, n_bits: int) -> np.ndarray:
    """Return the highest powers of two that keep some magnitudes below 2**n_bits."""
    return n_bits - np.frexp(bounds)[1].astype(np.int64)


def self_test(device: Device) -> list:
    """Return a small product, which a GPU must share with the CPU before it is trusted."""
    n_variants, n_samples = 40, 1100
    generator = np.random.default_rng(0)
    rows = generator.integers(0, 256, (n_variants, n_samples // 4), np.uint8)
    numbers = np.arange(n_variants)
    counts = np.full((n_variants, 3), n_samples // 4)
    markers = Markers(numbers, counts, numbers % 2, n_samples, "gemma")
    packed = packed_device(device, 1)
    share = Share(markers, markers.blocks, 0, rows.__getitem__, np.arange(n_samples), packed)
    kinship = Kinship(markers, lambda request: share.answer(request, lambda: None))
    return kinship.times(generator.normal(size=(LANES + 1, n_samples))).tolist()

"""A CPU's products of packed calls. Each thread has its own range of the samples."""

import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packed import TILE, pack, padded

T = TypeVar("T")
U = TypeVar("U")

_FEWEST_TILES = 2  # of a thread, for which it is worth waking

_KERNELS = "hpcgen.kernels.cpu.packed_kernels"
_list_missing = Kernel(_KERNELS, "list_missing")
_sum_by_variant = Kernel(_KERNELS, "sum_by_variant")
_add_by_sample = Kernel(_KERNELS, "add_by_sample")


class _Piece(NamedTuple):
    """A block's calls in one thread's samples. See packed_kernels.list_missing for the arrays."""

    samples: slice
    calls: np.ndarray
    missing: np.ndarray
    starts: np.ndarray


class CpuPacked:
    """The PackedDevice of a CPU; see kernels/packed.py."""

    def __init__(self, n_threads: int) -> None:
        self._n_threads = n_threads
        self._threads = ThreadPoolExecutor(n_threads)  # which end when this object is freed

    def block(self, rows: np.ndarray, samples: np.ndarray) -> list[_Piece]:
        n_tiles = padded(len(samples), TILE) // TILE
        n_pieces = max(1, min(self._n_threads, n_tiles // _FEWEST_TILES))
        edges = [n_tiles * piece // n_pieces * TILE for piece in range(n_pieces + 1)]

        def prepare(span: slice) -> _Piece:
            calls, n_missing = pack(rows, samples[span])
            missing = np.empty(n_missing, np.uint32)
            starts = np.zeros(1 + (span.stop - span.start) // TILE, np.int64)
            if n_missing:
                _list_missing(calls, missing, starts)
            return _Piece(span, calls, missing, starts)

        return self.each(prepare, itertools.starmap(slice, itertools.pairwise(edges)))

    def block_bytes(self, n_calls: int, n_missing: int) -> Footprint:
        return Footprint(n_calls // 4 + 4 * n_missing)

    def start(self, lines: np.ndarray) -> "_CpuProduct":
        return _CpuProduct(self, lines)

    def each(self, work: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """Return what some work gives for each item, of which this thread takes the first."""
        first, *others = items
        futures = [self._threads.submit(work, item) for item in others]
        return [work(first), *(future.result() for future in futures)]


class _CpuProduct:
    def __init__(self, device: CpuPacked, lines: np.ndarray) -> None:
        self._device = device
        self._lines = lines
        self._totals = aligned(lines.shape, np.int64)
        self._totals[:] = 0

    def sum_by_variant(self, block: list[_Piece]) -> np.ndarray:
        def sum_piece(piece: _Piece) -> np.ndarray:
            sums = np.zeros((2, len(self._lines), piece.calls.shape[1], LANES), np.int64)
            for lines, of_copies, of_missing in zip(self._lines, *sums, strict=True):
                _sum_by_variant(*piece[1:], lines[piece.samples], of_copies, of_missing)
            return sums

        return np.sum(self._device.each(sum_piece, block), axis=0)

    def add_by_sample(self, block: list[_Piece], weights: np.ndarray, shifts: np.ndarray) -> None:
        def add_piece(piece: _Piece) -> None:
            for group, totals in enumerate(self._totals):
                _add_by_sample(*piece[1:], *weights[:, group], shifts[group], totals[piece.samples])

        self._device.each(add_piece, block)

    def totals(self) -> np.ndarray:
        return self._totals

"""A GPU's products of packed calls: this launches packed.cu. The totals stay on the card."""

from typing import Any, NamedTuple

import numpy as np

from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cuda import program
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.packed import STRIP, TILE, pack, padded

_THREADS = STRIP, 1  # of a block
_INT64 = np.dtype(np.int64)


class _Block(NamedTuple):
    calls: Any  # on the GPU
    n_variants: int  # with their padding


class CudaPacked:
    """The PackedDevice of a GPU; see kernels/packed.py."""

    def __init__(self, device: Any) -> None:
        """Work on the GPU of a CudaDevice."""
        self._device = device

    def block(self, rows: np.ndarray, samples: np.ndarray) -> _Block:
        calls, _ = pack(rows, samples)
        with self._device.stream() as stream:
            (uploaded,) = stream.upload(calls)
        return _Block(uploaded, calls.shape[1])

    def block_bytes(self, n_calls: int, n_missing: int) -> Footprint:
        return Footprint(0, n_calls // 4)

    def start(self, lines: np.ndarray) -> "_CudaProduct":
        return _CudaProduct(self._device, lines)


class _CudaProduct:
    def __init__(self, device: Any, lines: np.ndarray) -> None:
        self._device = device
        self._n_groups, self._n_samples, _ = self._shape = lines.shape
        with device.stream() as stream:
            (self._lines,) = stream.upload(lines.view(np.uint32))
            self._totals = stream.zeros(lines.size, np.uint64)

    def sum_by_variant(self, block: _Block) -> np.ndarray:
        shape = 2, self._n_groups, block.n_variants, LANES
        grid = self._n_samples // TILE, self._n_groups * padded(block.n_variants, STRIP) // STRIP
        with self._device.stream() as stream:
            sums = stream.zeros(int(np.prod(shape)), np.uint64)
            arguments = block.calls, self._lines, sums, *self._sizes(block)
            stream.run(self._kernel("sum_by_variant"), grid, _THREADS, arguments)
            return stream.fetch(sums.view(_INT64), shape, _INT64).copy()

    def add_by_sample(self, block: _Block, weights: np.ndarray, shifts: np.ndarray) -> None:
        grid = self._n_samples // STRIP, self._n_groups
        with self._device.stream() as stream:
            uploaded = stream.upload(weights.view(np.uint32), shifts)
            arguments = block.calls, *uploaded, self._totals, *self._sizes(block)
            stream.run(self._kernel("add_by_sample"), grid, _THREADS, arguments)

    def totals(self) -> np.ndarray:
        with self._device.stream() as stream:
            return stream.fetch(self._totals.view(_INT64), self._shape, _INT64).copy()

    def _kernel(self, name: str) -> Any:
        return self._device.kernel(name, program.PACKED_KERNELS)

    def _sizes(self, block: _Block) -> list[np.int32]:
        return [np.int32(size) for size in (block.n_variants, self._n_samples, self._n_groups)]

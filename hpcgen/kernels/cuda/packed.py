"""A GPU's products of packed calls: this launches packed.cu. The totals stay on the card."""

import math
from typing import Any, NamedTuple

import numpy as np

from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.packed import STRIP, TILE, pack, padded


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
        return self.hold(calls)

    def hold(self, calls: np.ndarray) -> _Block:
        """Send packed calls to the card."""
        with self._device.stream() as stream:
            return _Block(stream.upload(calls), calls.shape[1])

    def block_bytes(self, n_calls: int, n_missing: int) -> Footprint:
        return Footprint(0, n_calls // 4)

    def start(self, lines: np.ndarray) -> "_CudaProduct":
        return _CudaProduct(self._device, lines)


class _CudaProduct:
    def __init__(self, device: Any, lines: np.ndarray) -> None:
        self._device = device
        self._n_groups, self._n_samples, _ = self._shape = lines.shape
        with device.stream() as stream:
            self._lines = stream.upload(lines.view(np.uint32))
            self._totals = stream.zeros(lines.size, np.uint64)
            stream.wait()

    def sum_by_variant(self, block: _Block) -> np.ndarray:
        shape = 2, self._n_groups, block.n_variants, LANES
        grid = self._n_samples // TILE, self._n_groups * padded(block.n_variants, STRIP) // STRIP
        with self._device.stream() as stream:
            sums = stream.zeros(math.prod(shape), np.uint64)
            stream.launch(
                "sum_by_variant", grid, block.calls, self._lines, sums, *self._sizes(block)
            )
            return stream.download(sums).view(np.int64).reshape(shape)

    def add_by_sample(self, block: _Block, weights: np.ndarray, shifts: np.ndarray) -> None:
        grid = self._n_samples // STRIP, self._n_groups
        with self._device.stream() as stream:
            uploaded = stream.upload(weights.view(np.uint32)), stream.upload(shifts)
            arguments = block.calls, *uploaded, self._totals, *self._sizes(block)
            stream.launch("add_by_sample", grid, *arguments)
            stream.wait()

    def totals(self) -> np.ndarray:
        with self._device.stream() as stream:
            return stream.download(self._totals).view(np.int64).reshape(self._shape)

    def _sizes(self, block: _Block) -> tuple[int, int, int]:
        return block.n_variants, self._n_samples, self._n_groups

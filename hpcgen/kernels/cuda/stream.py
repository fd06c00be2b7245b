"""One thread's way to the GPU: a stream, and pinned buffers for what travels on it.

Each method ends with a wait, so its buffers are free again and other streams may use its result.
The overlap comes from having several threads, each with a stream: while one waits for its kernel,
the others read, pack, upload and rescore.
"""

import math
from typing import Any

import cupy
import cupyx
import numpy as np

from hpcgen.kernels.device import Candidates


class CudaStream:
    """A CUDA stream with its buffers, which only the thread that made it may use."""

    def __init__(self, gpu: int, capacity: int, n_cells: int) -> None:
        """Open a stream whose launches can each store `capacity` hits, with tables of n_cells."""
        cupy.cuda.Device(gpu).use()  # holds for this thread
        self.capacity = capacity
        self.n_cells = n_cells
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._done = cupy.cuda.Event(block=True, disable_timing=True)  # sleeps, and does not spin
        self._staging = np.empty(0, np.uint8)
        self._result = np.empty(0, np.uint8)

        # The hit buffer is a count, the pairs and their tables, on the host and on the GPU.
        shapes = [(1,), *(array.shape for array in Candidates.empty(capacity, n_cells))]
        self._host_count, *self._host_hits = (cupyx.empty_pinned(s, np.int32) for s in shapes)
        with self._stream:
            self._count, *self._hits = (cupy.empty(shape, np.int32) for shape in shapes)

    def upload(self, *arrays: np.ndarray) -> list[Any]:
        """Return flat copies of the arrays on the GPU, in one allocation to avoid fragments."""
        # Lay the arrays end to end in pinned memory, each at a multiple of 8 bytes.
        regions = []
        n_bytes = 0
        for array in arrays:
            regions.append((slice(n_bytes, n_bytes + array.nbytes), array.dtype))
            n_bytes += array.nbytes + -array.nbytes % 8
        if len(self._staging) < n_bytes:
            self._staging = cupyx.empty_pinned(n_bytes, np.uint8)
        for array, (region, kind) in zip(arrays, regions, strict=True):
            self._staging[region].view(kind).reshape(array.shape)[...] = array

        with self._stream:
            joined = cupy.empty(n_bytes, np.uint8)
            joined.set(self._staging[:n_bytes], self._stream)
        self._wait()
        return [joined[region].view(kind) for region, kind in regions]

    def launch(self, kernel: Any, grid: tuple, block: tuple, arguments: tuple) -> int:
        """Run a kernel whose last parameters are the hit buffer, and return its number of hits."""
        with self._stream:
            self._count.data.memset_async(0, self._count.nbytes, self._stream)
            kernel(grid, block, (*arguments, np.int32(self.capacity), self._count, *self._hits))
            self._count.get(self._stream, out=self._host_count, blocking=False)
        self._wait()
        return int(self._host_count[0])

    def compute(
        self, kernel: Any, grid: tuple, block: tuple, arguments: tuple, shape: tuple, kind: np.dtype
    ) -> np.ndarray:
        """Run a kernel with an output array in place of the hits' tables, and return that array.

        The result is valid until the next call of compute or gemm.
        """
        with self._stream:
            out = cupy.empty(math.prod(shape) * kind.itemsize // 4, np.int32)
            kernel(grid, block, (*arguments, np.int32(0), self._count, self._hits[0], out))
        return self.fetch(out.view(kind), shape, kind)

    def gemm(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return rows.T @ columns, which is valid until the next call of compute or gemm."""
        left, right = (flat.reshape(len(rows), -1) for flat in self.upload(rows, columns))
        with self._stream:
            out = cupy.matmul(left.T, right).reshape(-1)
        return self.fetch(out, (rows.shape[1], columns.shape[1]), rows.dtype)

    def zeros(self, length: int, kind: type) -> Any:
        """Return a flat array of zeros on the GPU."""
        with self._stream:
            array = cupy.empty(length, kind)
            array.data.memset_async(0, array.nbytes, self._stream)
        return array

    def run(self, kernel: Any, grid: tuple, block: tuple, arguments: tuple) -> None:
        """Run a kernel that leaves its results in arrays on the GPU."""
        with self._stream:
            kernel(grid, block, arguments)
        self._wait()  # after which the caller may free the arguments

    def fetch(self, flat: Any, shape: tuple, kind: np.dtype) -> np.ndarray:
        """Return a flat array of the GPU's in a pinned buffer, valid until the next fetch."""
        if len(self._result) < flat.nbytes:
            self._result = cupyx.empty_pinned(flat.nbytes, np.uint8)
        result = self._result[: flat.nbytes].view(kind)
        flat.get(self._stream, out=result, blocking=False)
        self._wait()
        return result.reshape(shape)

    def download(self, n_hits: int) -> Candidates:
        """Return the hits of the last launch, which are valid until the next download."""
        for hits, host_hits in zip(self._hits, self._host_hits, strict=True):
            hits[:n_hits].get(self._stream, out=host_hits[:n_hits], blocking=False)
        self._wait()
        return Candidates(*(hits[:n_hits] for hits in self._host_hits))

    def _wait(self) -> None:
        """Sleep until all the work that was put on the stream is done."""
        self._done.record(self._stream)
        self._done.synchronize()

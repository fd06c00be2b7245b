"""One thread's way to the GPU: a stream, and pinned buffers for what travels on it.

Each method ends with a wait, so its buffers are free again and other streams may use its
result. The overlap comes from having several lanes: while one waits for its kernel, the others
read, pack, upload and rescore.
"""

import math
from typing import Any

import cupy
import cupyx
import numpy as np

from hpcgen.kernels.device import Candidates


class CudaStream:
    def __init__(self, gpu: int, capacity: int, n_cells: int) -> None:
        """capacity is the number of hits that one launch can store."""
        cupy.cuda.Device(gpu).use()  # holds for this thread
        self.capacity, self.n_cells = capacity, n_cells
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._done = cupy.cuda.Event(block=True, disable_timing=True)  # sleeps, and does not spin
        self._staging, self._result = np.empty(0, np.uint8), np.empty(0, np.uint8)
        shapes = [(1,), *(array.shape for array in Candidates.empty(capacity, n_cells))]
        self._host_count, *self._host_hits = (cupyx.empty_pinned(s, np.int32) for s in shapes)
        with self._stream:
            self._count, *self._hits = (cupy.empty(shape, np.int32) for shape in shapes)

    def upload(self, *arrays: np.ndarray) -> list[Any]:
        """Flat copies on the GPU, in one allocation so as not to fragment its memory."""
        bounds = np.cumsum([0, *(a.nbytes + -a.nbytes % 8 for a in arrays)]).tolist()  # aligned
        places = [
            (slice(at, at + a.nbytes), a.dtype) for at, a in zip(bounds, arrays, strict=False)
        ]
        if len(self._staging) < bounds[-1]:
            self._staging = cupyx.empty_pinned(bounds[-1], np.uint8)
        for array, (place, kind) in zip(arrays, places, strict=True):
            self._staging[place].view(kind).reshape(array.shape)[...] = array
        with self._stream:
            joined = cupy.empty(bounds[-1], np.uint8)
            joined.set(self._staging[: bounds[-1]], self._stream)
        self._wait()
        return [joined[place].view(kind) for place, kind in places]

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
        """Run such a kernel with an array for its last parameter, and fetch that until the next."""
        with self._stream:
            out = cupy.empty(math.prod(shape) * kind.itemsize // 4, np.int32)
            kernel(grid, block, (*arguments, np.int32(0), self._count, self._hits[0], out))
        return self._fetch(out.view(kind), shape, kind)

    def gemm(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """rows.T @ columns, until the next result."""
        left, right = (flat.reshape(len(rows), -1) for flat in self.upload(rows, columns))
        with self._stream:
            out = cupy.matmul(left.T, right).reshape(-1)
        return self._fetch(out, (rows.shape[1], columns.shape[1]), rows.dtype)

    def _fetch(self, flat: Any, shape: tuple, kind: np.dtype) -> np.ndarray:
        if len(self._result) < flat.nbytes:
            self._result = cupyx.empty_pinned(flat.nbytes, np.uint8)
        result = self._result[: flat.nbytes].view(kind)
        flat.get(self._stream, out=result, blocking=False)
        self._wait()
        return result.reshape(shape)

    def download(self, n_hits: int) -> Candidates:
        """The last launch's hits, which stay valid until the next download."""
        for hits, host_hits in zip(self._hits, self._host_hits, strict=True):
            hits[:n_hits].get(self._stream, out=host_hits[:n_hits], blocking=False)
        self._wait()
        return Candidates(*(hits[:n_hits] for hits in self._host_hits))

    def _wait(self) -> None:
        self._done.record(self._stream)
        self._done.synchronize()

"""One thread's way to the GPU: a stream, and a pinned buffer for what travels on it.

The overlap comes from having several threads, each with a stream: while one waits for its kernels,
the others read, pack, upload and rescore. Arrays on the GPU are flat.
"""

from collections.abc import Callable
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy.typing import DTypeLike

from hpcgen.kernels.cuda.program import THREADS

STAGING_BYTES = 2**22

Array = Any  # on the GPU


class CudaStream:
    """A CUDA stream, which only the thread that made it may use.

    Work is queued, and is done by the end of the next call that waits. Only then may other streams
    use its results.
    """

    def __init__(self, gpu: int, kernels: Callable[[str], Any]) -> None:
        """Open a stream on a GPU. kernels(name) returns a compiled kernel."""
        cupy.cuda.Device(gpu).use()  # holds for this thread
        self._kernels = kernels
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._done = cupy.cuda.Event(block=True, disable_timing=True)  # sleeps, and does not spin
        self._staging = cupyx.empty_pinned(STAGING_BYTES, np.uint8)
        self._in_use: list[object] = []  # the arrays of the queued work

    def empty(self, length: int, kind: DTypeLike) -> Array:
        with self._stream:
            return cupy.empty(length, kind)

    def zeros(self, length: int, kind: DTypeLike) -> Array:
        array = self.empty(length, kind)
        array.data.memset_async(0, array.nbytes, self._stream)
        self._in_use.append(array)
        return array

    def upload(self, array: np.ndarray, target: Array = None) -> Array:
        """Copy an array to the GPU, into the start of any target, and wait. Return the copy."""
        if target is None:
            target = self.empty(array.size, array.dtype)
        source = array.reshape(-1)
        staging = self._staging.view(array.dtype)
        for start in range(0, len(source), len(staging)):
            piece = source[start : start + len(staging)]
            staging[: len(piece)] = piece
            target[start : start + len(piece)].set(staging[: len(piece)], self._stream)
            self.wait()
        return target

    def download(self, array: Array) -> np.ndarray:
        """Wait for the queued work, and return a copy of an array of the GPU's."""
        copy = np.empty(array.size, array.dtype)
        staging = self._staging.view(array.dtype)
        for start in range(0, len(copy), len(staging)):
            piece = copy[start : start + len(staging)]
            source = array[start : start + len(piece)]
            source.get(self._stream, out=staging[: len(piece)], blocking=False)
            self.wait()
            piece[:] = staging[: len(piece)]
        return copy

    def launch(self, kernel: str, grid: tuple[int, int], *arguments: object) -> None:
        """Queue a kernel on a grid of blocks. A Python int or bool is passed as an int32."""
        typed = tuple(np.int32(value) if isinstance(value, int) else value for value in arguments)
        function = self._kernels(kernel)
        with self._stream:
            function(grid, (THREADS, 1), typed)
        self._in_use.append(typed)

    def for_each(self, kernel: str, n_threads: int, *arguments: object) -> None:
        """Queue a kernel with at least so many threads."""
        self.launch(kernel, (-(-n_threads // THREADS), 1), *arguments)

    def matmul(self, left: Array, right: Array) -> Array:
        """Queue cuBLAS's product of two matrices or stacks of them, and return it flat."""
        with self._stream:
            product = cupy.matmul(left, right).reshape(-1)
        self._in_use += left, right, product
        return product

    def wait(self) -> None:
        """Sleep until all the queued work is done."""
        self._done.record(self._stream)
        self._done.synchronize()
        self._in_use.clear()

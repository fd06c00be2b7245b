"""A GPU as a device: its memory, its kernels and a stream for each thread."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import cupy

from hpcgen.kernels.cuda import program, tables
from hpcgen.kernels.cuda.gpus import Gpu, GpuError, brief
from hpcgen.kernels.cuda.stream import STAGING_BYTES, CudaStream
from hpcgen.kernels.device import BATCH_BYTES, Box, Candidates, Footprint, Shape
from hpcgen.kernels.packing import N_PLANES, Block
from hpcgen.kernels.screens import Screen

_USABLE_SHARE = 0.8  # of free memory; the rest is for what CuPy's pool holds on to
_FEWEST_STREAMS = 2
_MOST_STREAMS = 16


class CudaDevice:
    """The BoxDevice of one GPU; see kernels/device.py. The GPU's other products use it too."""

    name = "cuda"
    smallest_slab = 128

    def __init__(self, gpu: Gpu, uses_tensor_cores: bool, hit_bytes: int = BATCH_BYTES) -> None:
        """Open a GPU. hit_bytes is the size of each thread's buffer for hits."""
        self.gpu = gpu
        self.model = gpu.name
        self.program = program.Program(uses_tensor_cores)
        self.hit_bytes = hit_bytes
        self._local = threading.local()
        self._kernels: dict[str, Any] = {}
        self._compiling = threading.Lock()
        self.memory = int(self._free_bytes() * _USABLE_SHARE)

    @property
    def stream_bytes(self) -> Footprint:
        """The memory that a thread's stream and hits take."""
        return Footprint(STAGING_BYTES + 2 * self.hit_bytes, self.hit_bytes)

    def n_threads(self, n_cores: int) -> int:
        return min(max(n_cores, _FEWEST_STREAMS), _MOST_STREAMS)

    def thread_bytes(self, shape: Shape) -> Footprint:
        # A thread holds a slab for each variant of a combination, and as many prefixes as a slab
        # has variants. Each item's totals take less than the padding that is allowed for here.
        line_bytes = shape.n_samples // 8 + 160
        slab_bytes = (shape.n_columns * N_PLANES + shape.n_layers + 1) * line_bytes
        order = {9: 2, 27: 3, 81: 4}[shape.n_cells]
        prefix_bytes = shape.n_columns * shape.n_cells // 3 * line_bytes if order > 2 else 0
        host, device = self.stream_bytes
        return Footprint(host + slab_bytes, device + order * slab_bytes + prefix_bytes)

    def columns(self, block: Block) -> tables.Slab:
        with self.stream() as stream:
            return tables.Slab.of(block, stream)

    def screen_box(
        self, box: Box, screen: Screen, cutoff: Callable[[], float]
    ) -> Iterator[Candidates]:
        with self.stream() as stream:
            yield from tables.screen_box(self, stream, box, screen, cutoff)

    @contextlib.contextmanager
    def stream(self) -> Iterator[CudaStream]:
        """Yield this thread's stream, and turn any failure of the GPU meanwhile into a GpuError."""
        try:
            if not hasattr(self._local, "stream"):
                self._local.stream = CudaStream(self.gpu.number, self._kernel)
            yield self._local.stream
        except (RuntimeError, cupy.cuda.memory.OutOfMemoryError) as error:  # of any CUDA library
            raise self.failure(brief(error)) from error

    def failure(self, cause: str) -> GpuError:
        """Return the error that tells the user why this GPU failed, and what to do."""
        return GpuError(
            f"GPU {self.gpu.number} ({self.model}) failed: {cause}. Check that no other program "
            "uses it, and run the same command again, or add --device cpu."
        )

    def _free_bytes(self) -> int:
        cupy.cuda.Device(self.gpu.number).use()
        free, _ = cupy.cuda.runtime.memGetInfo()
        limit = cupy.get_default_memory_pool().get_limit() or free  # CUPY_GPU_MEMORY_LIMIT
        return min(free, limit)

    def _kernel(self, name: str) -> Any:
        """Return the kernel of a C++ name. CuPy compiles it, or finds it in its cache."""
        if name not in self._kernels:
            with self._compiling:
                if name not in self._kernels:
                    module = cupy.RawModule(
                        code=self.program.source(), options=program.OPTIONS, name_expressions=[name]
                    )
                    self._kernels[name] = module.get_function(name)
        return self._kernels[name]

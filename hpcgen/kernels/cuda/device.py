"""A GPU as a device: lays blocks out, launches the kernels, and retries a full hit buffer."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np

from hpcgen.kernels.cuda import program
from hpcgen.kernels.cuda.gpus import Gpu, GpuError, brief
from hpcgen.kernels.cuda.lane import Lane
from hpcgen.kernels.device import BATCH, CANDIDATE_BYTES, Candidates, Footprint
from hpcgen.kernels.packing import MISSING, N_PLANES, Block

_USABLE_SHARE = 0.8  # of free memory; the rest is for what CuPy's pool holds on to
_FEWEST_LANES, _MOST_LANES = 2, 16

Window = tuple[range, range]  # of rows and of columns


@dataclass(frozen=True)
class _Operand:
    """A Block on the GPU, less its third plane if no call is missing. It suits either side."""

    planes: Any
    totals: Any
    n_variants: int
    n_planes: int
    starts: list[int]

    @property
    def nbytes(self) -> int:
        return self.planes.nbytes + self.totals.nbytes


class CudaDevice:
    """See kernels.device.Device."""

    name = "cuda"
    smallest_slab = 4 * program.TILE

    def __init__(self, gpu: Gpu, capacity: int = BATCH) -> None:
        self.model, self._gpu, self._capacity = gpu.name, gpu, capacity
        self._local = threading.local()
        cupy.cuda.Device(gpu.number).use()
        names = program.kernel_names()
        module = cupy.RawModule(
            code=program.source(), options=program.OPTIONS, name_expressions=names
        )
        self._kernels = {name: module.get_function(name) for name in names}
        free, _ = cupy.cuda.runtime.memGetInfo()
        limit = cupy.get_default_memory_pool().get_limit() or free  # CUPY_GPU_MEMORY_LIMIT
        self.memory = int(min(free, limit) * _USABLE_SHARE) - capacity * CANDIDATE_BYTES

    def n_threads(self, n_cores: int) -> int:
        return min(max(n_cores, _FEWEST_LANES), _MOST_LANES)

    def thread_bytes(self, n_variants: int, n_samples: int) -> Footprint:
        operand = n_variants * (n_samples * N_PLANES // 8 + 80)
        hits = self._capacity * CANDIDATE_BYTES
        # CuPy rounds pinned buffers up to a power of two, and keeps the outgrown ones.
        return Footprint(host=4 * operand + 2 * hits, device=2 * operand + hits)

    def rows(self, block: Block) -> _Operand:
        n_planes = N_PLANES if block.totals[:, :, MISSING].any() else N_PLANES - 1
        with self._lane() as lane:
            planes, totals = lane.upload(block.planes[:, :n_planes], block.totals)
        return _Operand(planes, totals, len(block), n_planes, block.starts.tolist())

    columns = rows

    def screen_pairs(
        self,
        rows: _Operand,
        columns: _Operand,
        same: bool,
        screen: str,
        cutoff: Callable[[], float],
    ) -> Iterator[Candidates]:
        kernel = self._kernels[program.pair_kernel(screen, rows.n_planes, columns.n_planes)]
        arrays = rows.planes, rows.totals, columns.planes, columns.totals
        windows = [(range(rows.n_variants), range(columns.n_variants))]
        with self._lane() as lane:
            while windows:
                down, across = window = windows.pop()
                grid = -(-len(across) // program.TILE), -(-len(down) // program.TILE)
                bounds = *rows.starts[1:], down.start, down.stop, across.start, across.stop
                arguments = *arrays, *map(np.int32, (*bounds, same)), np.float32(cutoff())
                n_hits = lane.launch(kernel, grid, (program.SIDE, program.SIDE), arguments)
                if not 0 <= n_hits <= len(down) * len(across):  # splitting would never end
                    raise self._failure("it counted more hits than pairs")
                if n_hits > lane.capacity:
                    windows += _split(window, 1 + 3 * n_hits // (2 * lane.capacity))
                elif n_hits:
                    yield lane.download(n_hits)

    @contextlib.contextmanager
    def _lane(self) -> Iterator[Lane]:
        """This thread's, and an explanation if the GPU fails while it is in use."""
        cuda = cupy.cuda
        try:
            if not hasattr(self._local, "lane"):
                self._local.lane = Lane(self._gpu.number, self._capacity)
            yield self._local.lane
        except (
            cuda.runtime.CUDARuntimeError,
            cuda.driver.CUDADriverError,
            cuda.memory.OutOfMemoryError,
        ) as error:
            raise self._failure(brief(error)) from error

    def _failure(self, cause: str) -> GpuError:
        return GpuError(
            f"GPU {self._gpu.number} ({self.model}) failed: {cause}. Check that no other program "
            "uses it, and run the same command again, or add --device cpu."
        )


def _split(window: Window, n_pieces: int) -> list[Window]:
    """Cut the longer side, into whole tiles while it has several."""
    down, across = window
    side = max(down, across, key=len)
    length = -(-len(side) // n_pieces)
    if len(side) > program.TILE:
        length = max(1, length // program.TILE) * program.TILE
    pieces = [side[start : start + length] for start in range(0, len(side), length)]
    return [(piece, across) if side is down else (down, piece) for piece in pieces]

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
from hpcgen.kernels.cuda.stream import CudaStream
from hpcgen.kernels.device import BATCH_BYTES, Candidates, Footprint, Shape
from hpcgen.kernels.packing import N_PLANES, Block, Layers, combine

_USABLE_SHARE = 0.8  # of free memory; the rest is for what CuPy's pool holds on to
_FEWEST_LANES, _MOST_LANES = 2, 16

Window = tuple[range, range]  # of rows and of columns


@dataclass(frozen=True)
class _Operand:
    """A Block on the GPU."""

    arrays: list[Any]  # as the kernels take them
    n_variants: int
    n_cells: int  # of the tables that it makes
    n_planes: int | None  # less the last if no call is missing; None for screen_layers' rows
    starts: list[int]
    n_passes: int = 0

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)


class CudaDevice:
    """See kernels.device.Device."""

    name = "cuda"
    smallest_slab = 4 * program.TILE

    def __init__(self, gpu: Gpu, hit_bytes: int = BATCH_BYTES) -> None:
        self.model, self._gpu, self._hit_bytes = gpu.name, gpu, hit_bytes
        self._local = threading.local()
        self._kernels: dict[str, Any] = {}
        cupy.cuda.Device(gpu.number).use()
        free, _ = cupy.cuda.runtime.memGetInfo()
        limit = cupy.get_default_memory_pool().get_limit() or free  # CUPY_GPU_MEMORY_LIMIT
        self.memory = int(min(free, limit) * _USABLE_SHARE) - hit_bytes

    def n_threads(self, n_cores: int) -> int:
        return min(max(n_cores, _FEWEST_LANES), _MOST_LANES)

    def thread_bytes(self, shape: Shape) -> Footprint:
        plane = shape.n_samples // 8 + 40
        rows = (shape.n_rows * (shape.n_cells // 3) + shape.n_layers + 1) * plane
        columns, hits = shape.n_columns * N_PLANES * plane, self._hit_bytes
        # CuPy rounds pinned buffers up to a power of two, and keeps the outgrown ones.
        return Footprint(host=4 * max(rows, columns) + 2 * hits, device=rows + columns + hits)

    def rows(self, block: Block, after: np.ndarray) -> _Operand:
        starts, layers = block.starts.tolist(), block.layers or Layers.plain(block.planes.shape[2])
        spans = [(label, *starts[label : label + 2]) for label in range(2 - bool(block.layers))]
        passes = [
            (start, stop, weight, label + added)
            for label, start, stop in spans
            for weight, added in zip(layers.weights, layers.labels, strict=True)
        ]
        more = (
            after.astype(np.int32),
            np.tile(layers.masks, (len(spans), 1)),
            np.array(passes, np.int32),
        )
        is_plain = block.planes.shape[1] == N_PLANES and not block.layers
        return self._upload(block, is_plain, more, len(passes))

    def prefixes(self, block: Block, members: np.ndarray, after: np.ndarray) -> _Operand:
        return self.rows(combine(block, members), after)

    def columns(self, block: Block) -> _Operand:
        return self._upload(block, True)

    def _upload(
        self, block: Block, is_plain: bool, more: tuple = (), n_passes: int = 0
    ) -> _Operand:
        n_planes = N_PLANES - (not block.totals[:, :, -1].any()) if is_plain else None
        with self.lane() as lane:
            arrays = lane.upload(block.planes[:, :n_planes], block.totals, block.extras, *more)
        n_cells = 3 * block.planes.shape[1]
        return _Operand(arrays, len(block), n_cells, n_planes, block.starts.tolist(), n_passes)

    def screen_pairs(
        self,
        rows: _Operand,
        columns: _Operand,
        first: int,
        screen: str,
        cutoff: Callable[[], float],
    ) -> Iterator[Candidates]:
        arrays, windows = (
            (*rows.arrays, *columns.arrays),
            [(range(rows.n_variants), range(columns.n_variants))],
        )
        with self.lane(rows.n_cells) as lane:
            kernel = self._kernel(screen, rows, columns)
            while windows:
                down, across = window = windows.pop()
                grid = -(-len(across) // program.TILE), -(-len(down) // program.TILE)
                bounds = (
                    rows.n_passes,
                    *rows.starts[1:],
                    down.start,
                    down.stop,
                    across.start,
                    across.stop,
                )
                arguments = *arrays, *map(np.int32, (*bounds, first)), np.float32(cutoff())
                n_hits = lane.launch(kernel, grid, (program.SIDE, program.SIDE), arguments)
                if not 0 <= n_hits <= len(down) * len(across):  # splitting would never end
                    raise self.failure("it counted more hits than pairs")
                if n_hits > lane.capacity:
                    windows += _split(window, 1 + 3 * n_hits // (2 * lane.capacity))
                elif n_hits:
                    yield lane.download(n_hits)

    def _kernel(self, screen: str, rows: _Operand, columns: _Operand) -> Any:
        """The first use of a screen, in the trial at start-up, compiles all its kernels."""
        assert columns.n_planes
        name = program.kernel_name(screen, rows.n_cells, rows.n_planes, columns.n_planes)
        return self.kernel(name, program.kernel_names(screen, rows.n_cells, bool(rows.n_planes)))

    def kernel(self, name: str, names: tuple[str, ...]) -> Any:
        """One of some names, which are compiled together."""
        if name not in self._kernels:
            code, options = program.source(), program.OPTIONS
            module = cupy.RawModule(code=code, options=options, name_expressions=names)
            self._kernels |= {name: module.get_function(name) for name in names}
        return self._kernels[name]

    @contextlib.contextmanager
    def lane(self, n_cells: int | None = None) -> Iterator[CudaStream]:
        """This thread's, and an explanation if the GPU fails while it is in use."""
        lane = getattr(self._local, "lane", None)
        try:
            if lane is None or n_cells not in (None, lane.n_cells):
                self._local.lane = lane = None  # free before allocating
                capacity = Candidates.capacity(self._hit_bytes, n_cells or 9)
                self._local.lane = CudaStream(self._gpu.number, capacity, n_cells or 9)
            yield self._local.lane
        except (RuntimeError, cupy.cuda.memory.OutOfMemoryError) as error:  # of any CUDA library
            raise self.failure(brief(error)) from error

    def failure(self, cause: str) -> GpuError:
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

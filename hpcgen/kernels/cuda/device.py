"""A GPU as a device, which uploads blocks, launches the kernels and retries a full hit buffer."""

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
from hpcgen.kernels.packing import N_PLANES, Block, combine
from hpcgen.kernels.screens import Screen

_USABLE_SHARE = 0.8  # of free memory; the rest is for what CuPy's pool holds on to
_FEWEST_STREAMS = 2
_MOST_STREAMS = 16

Window = tuple[range, range]  # of rows and of columns


@dataclass(frozen=True)
class _Operand:
    """A Block that has been copied to the GPU."""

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
    """The Device that counts and screens tables on one GPU; see kernels/device.py."""

    name = "cuda"
    smallest_slab = 4 * program.TILE

    def __init__(self, gpu: Gpu, hit_bytes: int = BATCH_BYTES) -> None:
        """Open a GPU. hit_bytes is the size of each thread's buffer for hits."""
        self.model = gpu.name
        self._gpu = gpu
        self._hit_bytes = hit_bytes
        self._local = threading.local()
        self._kernels: dict[str, Any] = {}
        cupy.cuda.Device(gpu.number).use()
        free, _ = cupy.cuda.runtime.memGetInfo()
        limit = cupy.get_default_memory_pool().get_limit() or free  # CUPY_GPU_MEMORY_LIMIT
        self.memory = int(min(free, limit) * _USABLE_SHARE) - hit_bytes

    def n_threads(self, n_cores: int) -> int:
        return min(max(n_cores, _FEWEST_STREAMS), _MOST_STREAMS)

    def thread_bytes(self, shape: Shape) -> Footprint:
        plane = shape.n_samples // 8 + 40
        rows = (shape.n_rows * (shape.n_cells // 3) + shape.n_layers + 2) * plane
        columns = shape.n_columns * N_PLANES * plane
        hits = self._hit_bytes
        # CuPy rounds pinned buffers up to a power of two, and keeps the outgrown ones.
        return Footprint(host=4 * max(rows, columns) + 2 * hits, device=rows + columns + hits)

    def rows(self, block: Block, after: np.ndarray) -> _Operand:
        # A pass sums some words under a mask, and adds them to a class with a weight. With layers,
        # class 1 has no samples of its own.
        starts = block.starts.tolist()
        layers = block.layers
        passes = [(*starts[label : label + 2], 1, label) for label in range(1 if layers else 2)]
        masks = [block.present] * len(passes)
        if layers:
            for layer in np.flatnonzero(layers.weights):
                passes.append((*layers.spans[layer], layers.weights[layer], 1))
                masks.append(layers.masks[layer])
        row_arrays = after.astype(np.int32), np.array(masks), np.array(passes, np.int32)
        is_plain = block.planes.shape[1] == N_PLANES and not block.layers
        return self._upload(block, is_plain, row_arrays, len(passes))

    def prefixes(self, block: Block, members: np.ndarray, after: np.ndarray) -> _Operand:
        return self.rows(combine(block, members), after)

    def columns(self, block: Block) -> _Operand:
        return self._upload(block, True)

    def _upload(
        self, block: Block, is_plain: bool, row_arrays: tuple = (), n_passes: int = 0
    ) -> _Operand:
        """Copy a block to the GPU, followed by any arrays that only the left side has.

        A plain block holds single variants and is not read in layers. It leaves out the plane of
        missing calls if that is empty.
        """
        n_planes = None
        if is_plain:
            has_missing = block.totals[:, :, -1].any()
            n_planes = N_PLANES if has_missing else N_PLANES - 1
        with self.stream() as stream:
            arrays = stream.upload(
                block.planes[:, :n_planes], block.totals, block.extras, *row_arrays
            )
        n_cells = 3 * block.planes.shape[1]
        return _Operand(arrays, len(block), n_cells, n_planes, block.starts.tolist(), n_passes)

    def screen_pairs(
        self,
        rows: _Operand,
        columns: _Operand,
        first: int,
        screen: Screen,
        cutoff: Callable[[], float],
    ) -> Iterator[Candidates]:
        arrays = (*rows.arrays, *columns.arrays)
        windows = [(range(rows.n_variants), range(columns.n_variants))]
        with self.stream(rows.n_cells) as stream:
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
                n_hits = stream.launch(kernel, grid, (program.SIDE, program.SIDE), arguments)
                if not 0 <= n_hits <= len(down) * len(across):  # splitting would never end
                    raise self.failure("it counted more hits than pairs")
                # If the hits overflowed the buffer, try again in pieces that should fill two thirds
                # of it.
                if n_hits > stream.capacity:
                    windows += _split(window, 1 + 3 * n_hits // (2 * stream.capacity))
                elif n_hits:
                    yield stream.download(n_hits)

    def _kernel(self, screen: Screen, rows: _Operand, columns: _Operand) -> Any:
        """Return the kernel that applies a screen to these two sides.

        The first use of a screen, in the self-test at start-up, compiles all its kernels.
        """
        assert columns.n_planes
        name = program.kernel_name(screen, rows.n_cells, rows.n_planes, columns.n_planes)
        return self.kernel(name, program.kernel_names(screen, rows.n_cells, bool(rows.n_planes)))

    def kernel(self, name: str, names: tuple[str, ...]) -> Any:
        """Return the kernel called name. A new one is compiled together with all of names."""
        if name not in self._kernels:
            code = program.source()
            options = program.OPTIONS
            module = cupy.RawModule(code=code, options=options, name_expressions=names)
            self._kernels |= {name: module.get_function(name) for name in names}
        return self._kernels[name]

    @contextlib.contextmanager
    def stream(self, n_cells: int | None = None) -> Iterator[CudaStream]:
        """Yield this thread's stream, and turn a failure of the GPU during its use into a GpuError.

        If n_cells is given, the stream's hit buffer is for tables of that many cells.
        """
        stream = getattr(self._local, "stream", None)
        try:
            if stream is None or n_cells not in (None, stream.n_cells):
                self._local.stream = stream = None  # free before allocating
                capacity = Candidates.capacity(self._hit_bytes, n_cells or 9)
                self._local.stream = CudaStream(self._gpu.number, capacity, n_cells or 9)
            yield self._local.stream
        except (RuntimeError, cupy.cuda.memory.OutOfMemoryError) as error:  # of any CUDA library
            raise self.failure(brief(error)) from error

    def failure(self, cause: str) -> GpuError:
        """Return the error that tells the user why this GPU failed, and what to do."""
        return GpuError(
            f"GPU {self._gpu.number} ({self.model}) failed: {cause}. Check that no other program "
            "uses it, and run the same command again, or add --device cpu."
        )


def _split(window: Window, n_pieces: int) -> list[Window]:
    """Return about n_pieces windows, by cutting the longer side of one.

    A side of several tiles is cut into whole tiles.
    """
    down, across = window
    side = max(down, across, key=len)
    length = -(-len(side) // n_pieces)
    if len(side) > program.TILE:
        length = max(1, length // program.TILE) * program.TILE
    pieces = [side[start : start + length] for start in range(0, len(side), length)]
    if side is down:
        return [(piece, across) for piece in pieces]
    return [(down, piece) for piece in pieces]

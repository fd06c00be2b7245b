"""A GPU's products of blocks of vectors: this launches vectors.cu and retries a full hit buffer."""

import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hpcgen.kernels.cuda import program
from hpcgen.kernels.cuda.gpus import GpuError
from hpcgen.kernels.cuda.stream import CudaStream
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.vectors import (
    Context,
    Hits,
    Sides,
    Step,
    Window,
    scale_type,
    step_for,
    sum_type,
)

_CELLS = 4  # a stream for tables of this many cells has room for eight words in each hit


class _Operand:
    """A block's terms. They go to the GPU on the stream of the first thread that needs them."""

    def __init__(self, terms: np.ndarray, step: Step | None) -> None:
        self.step = step_for(terms, step)
        self.terms = terms
        self._words = list[Any]()
        self._lock = threading.Lock()

    def words(self, stream: CudaStream) -> Any:
        """Return the terms on the GPU, as a flat array of uint64."""
        with self._lock:
            self._words = self._words or stream.upload(self.terms.view(np.uint64))
        return self._words[0]


class CudaMultiplier:
    """The Multiplier of a GPU; see kernels/vectors.py."""

    is_on_cpu = False

    def __init__(self, device: Any) -> None:
        """Work on the GPU and with the streams of a CudaDevice."""
        self._device = device

    def operand(self, terms: np.ndarray, step: Step | None = None) -> _Operand:
        return _Operand(terms, step)

    def gemm(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if os.environ.get("CUPY_TF32", "0") not in ("0", ""):
            raise GpuError("CUPY_TF32 is set, which leaves products three digits. Unset it.")
        with self._device.stream(_CELLS) as stream:
            return stream.gemm(rows, columns)

    def context(self, context: Context) -> tuple[list[Any], int]:
        with self._device.stream(_CELLS) as stream:
            return stream.upload(*context), context.scales.shape[2]

    def block_bytes(self, n_bytes: int) -> Footprint:
        return Footprint(0, n_bytes)

    def multiply(self, sides: Sides, window: Window) -> np.ndarray:
        kind = sides.rows.terms.dtype
        with self._device.stream(_CELLS) as stream:
            rows, groups, after, limits = stream.upload(*window[:3], np.zeros(1, scale_type(kind)))
            # Without a screen the kernel reads no context, so any arrays of the right types will
            # do.
            no_context = [limits, rows, rows], 0
            launch = self._launch(
                stream, sides, window, [rows, groups, after, limits], no_context, False
            )
            return stream.compute(*launch, window.shape, sum_type(kind))

    def screen(
        self, sides: Sides, window: Window, context: Any, limits: Callable[[], np.ndarray]
    ) -> Iterator[Hits]:
        windows = [window]
        kind = sum_type(sides.rows.terms.dtype)
        with self._device.stream(_CELLS) as stream:
            while windows:
                window = windows.pop()
                n_products, n_rows, n_columns = window.shape
                lists = stream.upload(*window[:3], limits())
                n_hits = stream.launch(*self._launch(stream, sides, window, lists, context, True))
                if not 0 <= n_hits <= n_rows * n_columns:  # splitting would never end
                    raise self._device.failure("it counted more hits than pairs")
                # If the hits overflowed the buffer, try again in smaller windows.
                if n_hits > stream.capacity:
                    windows += _split(window, 1 + 3 * n_hits // (2 * stream.capacity))
                elif n_hits:
                    indices, words = stream.download(n_hits)
                    sums = words.reshape(n_hits, -1).view(kind)[:, :n_products]
                    yield Hits(indices, np.ascontiguousarray(sums))

    def _launch(
        self,
        stream: CudaStream,
        sides: Sides,
        window: Window,
        lists: list,
        context: Any,
        screens: bool,
    ) -> tuple:
        """Return a kernel, its grid, its block, and its arguments up to the hit buffer.

        lists holds the window's rows, groups and `after`, and then the limits, all on the GPU.
        """
        terms = sides.rows.terms
        (_, n_rows, n_columns) = window.shape
        (arrays, width) = context
        names = program.vector_kernel_names(sides.rows.step)
        word_bytes = 16 if sides.rows.step is Step.REAL_ORDER else 8
        sizes = (
            *(side.terms.shape[1] for side in sides),
            terms[0, 0].nbytes // word_bytes,
            n_rows,
            len(window.groups),
            window.pivot,
            window.n_planes,
            width,
        )
        arguments = *(side.words(stream) for side in sides), *lists, *arrays, *map(np.int32, sizes)
        grid = -(-n_columns // program.WIDE), -(-n_rows // program.WIDE)
        kernel = self._device.kernel(names[1] if screens else names[0], names)
        return kernel, grid, (program.SIDE, program.SIDE), arguments


def _split(window: Window, n_pieces: int) -> list[Window]:
    """Return up to n_pieces windows, cut by rows. A window of one row is halved by its groups."""
    if len(window.rows) == 1:
        return [window._replace(groups=groups) for groups in np.array_split(window.groups, 2)]
    pieces = np.array_split(np.arange(len(window.rows)), min(n_pieces, len(window.rows)))
    return [window._replace(rows=window.rows[piece], after=window.after[piece]) for piece in pieces]

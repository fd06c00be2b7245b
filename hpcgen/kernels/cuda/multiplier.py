"""A GPU's products of blocks of vectors: launches vectors.cu, and retries a full hit buffer."""

import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hpcgen.kernels.cuda import program
from hpcgen.kernels.cuda.gpus import GpuError
from hpcgen.kernels.cuda.stream import CudaStream
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.vectors import Context, Hits, Sides, Window, scale_type, sum_type

_CELLS = 4  # of a lane whose hits have room for eight words


class _Operand:
    """It goes to the GPU on the stream of the first thread that needs it."""

    def __init__(self, terms: np.ndarray, step: str) -> None:
        self.step = step or terms.dtype.name
        self.terms, self._words, self._lock = terms, list[Any](), threading.Lock()

    def words(self, lane: CudaStream) -> Any:
        with self._lock:
            self._words = self._words or lane.upload(self.terms.view(np.uint64))
        return self._words[0]


class CudaMultiplier:
    """See kernels.vectors.Multiplier."""

    def __init__(self, device: Any) -> None:
        """device is a CudaDevice."""
        self._device = device

    def operand(self, terms: np.ndarray, step: str = "") -> _Operand:
        return _Operand(terms, step)

    def gemm(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if os.environ.get("CUPY_TF32", "0") not in ("0", ""):
            raise GpuError("CUPY_TF32 is set, which leaves products three digits. Unset it.")
        with self._device.lane(_CELLS) as lane:
            return lane.gemm(rows, columns)

    def context(self, context: Context) -> tuple[list[Any], int]:
        with self._device.lane(_CELLS) as lane:
            return lane.upload(*context), context.scales.shape[2]

    def block_bytes(self, n_bytes: int) -> Footprint:
        return Footprint(0, n_bytes)

    def multiply(self, sides: Sides, window: Window) -> np.ndarray:
        kind = sides.rows.terms.dtype
        with self._device.lane(_CELLS) as lane:
            rows, groups, after, limits = lane.upload(*window[:3], np.zeros(1, scale_type(kind)))
            unused = [limits, rows, rows], 0
            launch = self._launch(lane, sides, window, [rows, groups, after, limits], unused, False)
            return lane.compute(*launch, window.shape, sum_type(kind))

    def screen(
        self, sides: Sides, window: Window, context: Any, limits: Callable[[], np.ndarray]
    ) -> Iterator[Hits]:
        windows, kind = [window], sum_type(sides.rows.terms.dtype)
        with self._device.lane(_CELLS) as lane:
            while windows:
                window = windows.pop()
                n_products, n_rows, n_columns = window.shape
                lists = lane.upload(*window[:3], limits())
                n_hits = lane.launch(*self._launch(lane, sides, window, lists, context, True))
                if not 0 <= n_hits <= n_rows * n_columns:  # splitting would never end
                    raise self._device.failure("it counted more hits than pairs")
                if n_hits > lane.capacity:
                    windows += _split(window, 1 + 3 * n_hits // (2 * lane.capacity))
                elif n_hits:
                    places, words = lane.download(n_hits)
                    sums = words.reshape(n_hits, -1).view(kind)[:, :n_products]
                    yield Hits(places, np.ascontiguousarray(sums))

    def _launch(
        self,
        lane: CudaStream,
        sides: Sides,
        window: Window,
        lists: list,
        context: Any,
        screens: bool,
    ) -> tuple:
        """A kernel, its grid and block, and its first arguments."""
        terms, (_, n_rows, n_columns), (arrays, width) = sides.rows.terms, window.shape, context
        names = program.vector_kernel_names(sides.rows.step)
        sizes = (
            *(side.terms.shape[1] for side in sides),
            terms[0, 0].nbytes // (16 if sides.rows.step == "real_order" else 8),
            *(n_rows, len(window.groups), window.pivot, window.n_planes, width),
        )
        arguments = *(side.words(lane) for side in sides), *lists, *arrays, *map(np.int32, sizes)
        grid = -(-n_columns // program.WIDE), -(-n_rows // program.WIDE)
        return self._device.kernel(names[screens], names), grid, (program.SIDE,) * 2, arguments


def _split(window: Window, n_pieces: int) -> list[Window]:
    """By rows while it has several."""
    if len(window.rows) == 1:
        return [window._replace(groups=groups) for groups in np.array_split(window.groups, 2)]
    pieces = np.array_split(np.arange(len(window.rows)), min(n_pieces, len(window.rows)))
    return [window._replace(rows=window.rows[own], after=window.after[own]) for own in pieces]

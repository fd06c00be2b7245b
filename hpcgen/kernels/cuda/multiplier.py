"""A GPU's products of blocks of vectors that come and go. The host screens their sums."""

import itertools
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from hpcgen.kernels.cpu.multiplier import screen_sums
from hpcgen.kernels.cuda import program, slices
from hpcgen.kernels.cuda.slices import Lines
from hpcgen.kernels.cuda.stream import Array, CudaStream
from hpcgen.kernels.device import Footprint
from hpcgen.kernels.vectors import GROUP, NO_PIVOT, Context, Hits, Sides, Step, Window, step_for

if TYPE_CHECKING:
    from hpcgen.kernels.cuda.device import CudaDevice


class _Operand:
    """A block's terms. They go to the GPU on the stream of the first thread that needs them."""

    def __init__(self, terms: np.ndarray, step: Step | None) -> None:
        self.step = step_for(terms, step)
        self.n_vectors = terms.shape[1]
        self._terms = terms
        self._uploaded: Array = None
        self._lock = threading.Lock()

    def matrix(self, stream: CudaStream) -> Array:
        """Return the first plane on the GPU, as (vectors, words). This is not for lines()."""
        return self._on_gpu(stream, self._terms[0]).reshape(self._terms.shape[1:])

    def lines(self, stream: CudaStream, plane: int, vectors: range) -> Lines:
        """Return one plane of some vectors on the GPU."""
        uploaded = self._on_gpu(stream, self._terms.view(np.uint32))
        n_planes, n_vectors, _ = self._terms.shape
        n_words = self._terms[0, 0].nbytes // program.WORD_BYTES
        whole = Lines(uploaded, n_planes * n_vectors, n_words)
        return whole.part(
            range(plane * n_vectors + vectors.start, plane * n_vectors + vectors.stop)
        )

    def _on_gpu(self, stream: CudaStream, terms: np.ndarray) -> Array:
        with self._lock:
            if self._uploaded is None:
                self._uploaded = stream.upload(terms)
        return self._uploaded


class CudaMultiplier:
    """The Multiplier of a GPU; see kernels/vectors.py."""

    def __init__(self, device: "CudaDevice") -> None:
        self._device = device

    def operand(self, terms: np.ndarray, step: Step | None = None) -> _Operand:
        return _Operand(terms, step)

    def gemm(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        slices.refuse_reduced_precision()
        with self._device.stream() as stream:
            left, right = (stream.upload(side).reshape(side.shape) for side in (rows, columns))
            return stream.download(stream.matmul(left.T, right)).reshape(rows.shape[1], -1)

    def unit_operand(self, units: np.ndarray) -> _Operand:
        return _Operand(units[None], None)

    def cosines(self, rows: _Operand, chosen: range, columns: _Operand) -> np.ndarray:
        slices.refuse_reduced_precision()
        with self._device.stream() as stream:
            left, right = rows.matrix(stream), columns.matrix(stream)
            products = stream.download(stream.matmul(left, right.T)).reshape(rows.n_vectors, -1)
        return np.ascontiguousarray(products[chosen.start : chosen.stop : chosen.step])

    def block_bytes(self, n_bytes: int) -> Footprint:
        return Footprint(0, n_bytes)

    def thread_bytes(self, n_sum_bytes: int) -> Footprint:
        host, _ = self._device.stream_bytes
        return Footprint(host + n_sum_bytes, 3 * n_sum_bytes + slices.MOST_SPARE_BYTES)

    def multiply(self, sides: Sides, window: Window) -> np.ndarray:
        # Multiply the whole rectangle that holds the window, and pick its rows and groups from it.
        step = sides.rows.step
        rows = range(int(window.rows[0]), int(window.rows[-1]) + 1)
        first_group, last_group = window.groups[[0, -1]].tolist()
        columns = range(GROUP * first_group, min(GROUP * (last_group + 1), window.n_columns))
        picked = (GROUP * window.groups[:, None] + np.arange(GROUP)).ravel() - columns.start

        has_pivot = window.pivot != NO_PIVOT
        pivots = range(window.pivot, window.pivot + 1)
        planes = range(window.n_planes)
        choices = itertools.product(planes, planes if has_pivot else [0], planes)
        out = np.empty(window.shape, slices.sum_type(step))
        with self._device.stream() as stream:
            for sums, (row_plane, pivot_plane, column_plane) in zip(out, choices, strict=True):
                whole = slices.product(
                    self._device.program,
                    stream,
                    step,
                    sides.rows.lines(stream, row_plane, rows),
                    sides.columns.lines(stream, column_plane, columns),
                    sides.pivots.lines(stream, pivot_plane, pivots) if has_pivot else None,
                )
                whole[window.rows - rows.start].take(picked, axis=1, out=sums, mode="clip")
        return out

    def screen(
        self, sides: Sides, window: Window, context: Context, limits: Callable[[], np.ndarray]
    ) -> Iterator[Hits]:
        return screen_sums(self.multiply(sides, window), window, context, limits)

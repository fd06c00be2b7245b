"""Vectors that all stay on a GPU, where panes of their tuples are screened by tuples.cu."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from hpcgen.kernels.cuda import program, slices
from hpcgen.kernels.cuda.hits import hits_of
from hpcgen.kernels.cuda.slices import Lines
from hpcgen.kernels.cuda.stream import Array
from hpcgen.kernels.panes import Panes
from hpcgen.kernels.vectors import Context, Hits, Step

if TYPE_CHECKING:
    from hpcgen.kernels.cuda.device import CudaDevice

_MOST_PANES = 2**16 - 1  # in one launch, whose grid can be no taller


class CudaResident:
    """The ResidentVectors of a GPU; see kernels/panes.py."""

    def __init__(
        self, device: "CudaDevice", step: Step, n_planes: int, n_vectors: int, line_bytes: int
    ) -> None:
        self._device = device
        self._step = step
        self._n_planes = n_planes
        self._n_vectors = n_vectors
        with device.stream() as stream:
            terms = stream.empty(n_planes * n_vectors * line_bytes // 4, np.uint32)
        self._lines = Lines(terms, n_planes * n_vectors, line_bytes // program.WORD_BYTES)
        self._context: tuple[Array, Array, Array]

    def put_values(self, vectors: range, terms: np.ndarray) -> None:
        with self._device.stream() as stream:
            stream.upload(terms.view(np.uint32), self._plane(0, vectors).terms)

    def put_calls(self, vectors: range, bed: np.ndarray, n_fields: int) -> None:
        line_words = self._lines.n_words * program.WORD_BYTES // 4
        with self._device.stream() as stream:
            stream.for_each(
                "pack_calls",
                len(bed) * line_words // 2,
                *(stream.upload(bed), *bed.shape, n_fields, line_words // 2, self._n_planes),
                np.int64(self._n_vectors * line_words),
                self._plane(0, vectors).terms,
            )
            stream.wait()

    def multiply(self, rows: range, row_plane: int = 0, column_plane: int = 0) -> np.ndarray:
        sides = self._plane(row_plane, rows), self._plane(column_plane, range(self._n_vectors))
        with self._device.stream() as stream:
            return slices.product(self._device.program, stream, self._step, *sides)

    def set_context(self, context: Context, n_pair_sums: int = 0) -> None:
        with self._device.stream() as stream:
            known = stream.empty(len(context.known), np.int32)
            if n_pair_sums:
                whole = self._plane(0, range(self._n_vectors))
                kernels = self._device.program
                slices.multiply(kernels, stream, self._step, whole, whole, whole.n_words, out=known)
            stream.upload(context.known[n_pair_sums:], known[n_pair_sums:])
            self._context = stream.upload(context.scales), known, stream.upload(context.strides)

    def screen(
        self, panes: Panes, way: int, limits: Callable[[], np.ndarray]
    ) -> Iterator[tuple[np.ndarray, Hits]]:
        kernel = self._device.program.screen_panes(self._step, way)
        width = self._context[0].size // 6

        def launch(piece: Panes, buffer: tuple) -> None:
            bounds = stream.upload(piece.bounds)
            on_card = stream.upload(limits())
            n_tiles = kernel.n_tiles(piece.n_rows, piece.n_columns)
            for first in range(0, len(piece.bounds), _MOST_PANES):
                some_tiles = n_tiles[first : first + _MOST_PANES]
                stream.launch(
                    kernel.name,
                    (int(some_tiles.max()), len(some_tiles)),
                    *(self._lines.terms, bounds[first * piece.bounds.shape[1] :], on_card),
                    *self._context,
                    *(self._n_planes, self._n_vectors, self._lines.n_words, width, *buffer),
                )

        with self._device.stream() as stream:
            for _, hits in hits_of(self._device, stream, panes, program.HIT_WORDS, launch):
                sums = hits.view(slices.sum_type(self._step))[:, : self._n_planes**way]
                places = np.ascontiguousarray(hits[:, [-3, -1]])
                yield hits[:, -2].copy(), Hits(places, np.ascontiguousarray(sums))

    def _plane(self, plane: int, vectors: range) -> Lines:
        shift = plane * self._n_vectors
        return self._lines.part(range(shift + vectors.start, shift + vectors.stop))

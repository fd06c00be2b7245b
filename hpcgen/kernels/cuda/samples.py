"""A GPU's products of strips of samples, whose calls stay on the card: this launches samples.cu."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hpcgen.kernels.cuda import program, slices
from hpcgen.kernels.cuda.slices import Lines
from hpcgen.kernels.cuda.stream import Array, CudaStream
from hpcgen.kernels.samples import MARKER_STEP
from hpcgen.kernels.vectors import GROUP, Step

if TYPE_CHECKING:
    from hpcgen.kernels.cuda.device import CudaDevice

_MARKERS_A_WORD = 4 * program.WORD_BYTES  # of calls
_MOST_ORDERED = 2**16  # markers in a slice, whose ordered sum must fit in an int32


class HeldCalls(NamedTuple):
    """The calls of a strip of samples on the GPU."""

    words: Array
    n_samples: int
    n_markers: int

    @classmethod
    def empty(cls, stream: CudaStream, n_samples: int, n_markers: int) -> "HeldCalls":
        """Return room for whole GROUPs of samples, at a whole number of MARKER_STEPs."""
        return cls(stream.empty(n_samples * n_markers // 16, np.uint32), n_samples, n_markers)

    def put(self, stream: CudaStream, first_marker: int, bed: np.ndarray) -> None:
        """Store the .bed rows of some markers. Their first and their number are multiples of 32."""
        sizes = self.n_samples, len(bed) // 32, self.n_markers // 32
        arguments = stream.upload(bed), *sizes, self.words[first_marker // 16 :]
        stream.for_each("transpose_calls", bed.size // 8, *arguments)
        stream.wait()

    def part(self, samples: range) -> "HeldCalls":
        """Return the calls of some consecutive samples, with any padding after them."""
        n_samples = len(samples) + -len(samples) % GROUP
        line_words = self.n_markers // 16
        words = self.words[samples.start * line_words : (samples.start + n_samples) * line_words]
        return HeldCalls(words, n_samples, self.n_markers)

    @property
    def nbytes(self) -> int:
        return self.words.nbytes

    def lines(self, terms: Array = None) -> Lines:
        """Return the calls themselves as the lines of a product, or some terms made from them."""
        terms = self.words if terms is None else terms
        return Lines(terms, self.n_samples, terms.nbytes // (self.n_samples * program.WORD_BYTES))


class StripProducts:
    """The products of two strips of samples over the same markers.

    Each is queued, and returned as the sums (slices, rows, columns) of each slice of the markers.
    If the two strips are the same object, only the upper triangle is right.
    """

    def __init__(
        self,
        device: "CudaDevice",
        stream: CudaStream,
        rows: HeldCalls,
        columns: HeldCalls,
        real_slice: int,
    ) -> None:
        """real_slice is the markers of a slice of real values, and divides those of the strips."""
        self._kernels = device.program
        self._stream = stream
        self._rows = rows
        self._columns = columns
        self._real_slice = real_slice
        # All counted products have the same slices, since add_across_slices needs that.
        n_tiles = self._kernels.multiply_slices(Step.BITS).n_tiles(
            rows.n_samples, columns.n_samples
        )
        n_words = slices.filling_slice(
            n_tiles, rows.n_markers // _MARKERS_A_WORD, MARKER_STEP // _MARKERS_A_WORD
        )
        self._counted_slice = min(n_words * _MARKERS_A_WORD, _MOST_ORDERED)

    def signs(self) -> Array:
        """Return the sums of a."""
        return self._multiply(Step.SIGNS, self._rows.lines(), self._columns.lines())

    def common_bits(self, row_plane: int, column_plane: int) -> Array:
        """Return how many markers are set in a plane of the row and in one of the column."""

        def plane_of(calls: HeldCalls, plane: int) -> Lines:
            bits = self._stream.empty(calls.words.size // 2, np.uint32)
            self._stream.for_each("take_plane", bits.size, calls.words, bits.size, plane, bits)
            return calls.lines(bits)

        rows = plane_of(self._rows, row_plane)
        is_same = self._rows is self._columns and row_plane == column_plane
        columns = rows if is_same else plane_of(self._columns, column_plane)
        return self._multiply(Step.BITS, rows, columns)

    def ordered(self) -> list[Array]:
        """Return the two parts of the sums of a[k] d[l] over each slice's markers k < l."""

        def close_pairs(calls: HeldCalls) -> Lines:
            terms = self._stream.empty(program.CLOSE_WORDS * calls.words.size, np.uint32)
            n_calls = calls.words.size // 2
            self._stream.for_each("close_pairs", terms.size // 2, calls.words, n_calls, terms)
            return calls.lines(terms)

        return [
            self._multiply(Step.ORDER, self._rows.lines(), self._columns.lines()),
            self._multiply(Step.SIGNS, *self._of_both(close_pairs)),
        ]

    def real(self, values: Array) -> Array:
        """Return the sums of the products of the calls' values, which are (markers, 3)."""
        slices.refuse_reduced_precision()
        rows, columns = self._rows, self._columns
        left = self._stream.empty(rows.n_samples * rows.n_markers, values.dtype)
        self._decode(rows, values, self._real_slice, 1, left)

        right = self._stream.empty(columns.n_samples * columns.n_markers, values.dtype)
        arguments = columns.words, values, columns.n_samples, columns.n_markers // 32, right
        kernel = program.instance("decode_by_marker", values.dtype)
        self._stream.for_each(kernel, right.size // 32, *arguments)
        return self._stream.matmul(
            left.reshape(-1, rows.n_samples, self._real_slice),
            right.reshape(-1, self._real_slice, columns.n_samples),
        )

    def real_ordered(self, z: Array, w: Array) -> Array:
        """Return the sums of a[k] d[l] over each slice's markers k < l, for codes in float64."""

        def alternating(calls: HeldCalls) -> Lines:
            terms = self._stream.empty(2 * calls.n_samples * calls.n_markers, np.float64)
            self._decode(calls, z, calls.n_markers, 2, terms)
            self._decode(calls, w, calls.n_markers, 2, terms[1:])
            return calls.lines(terms.view(np.uint32))

        return self._multiply(Step.REAL_ORDER, *self._of_both(alternating))

    def new_totals(self, kind: DTypeLike) -> Array:
        """Return zeros (rows, columns)."""
        return self._stream.zeros(self._rows.n_samples * self._columns.n_samples, kind)

    def add(self, sums: Array, totals: Array) -> None:
        """Add all the slices of some sums to their totals."""
        slices.add(self._stream, sums, totals)

    def add_across_slices(self, earlier: Array, a: Array, d: Array, totals: Array) -> None:
        """Add a[k] d[l] for each l in a slice, and each k before it or among earlier markers."""
        kernel = program.instance("add_across_slices", a.dtype, totals.dtype)
        sizes = a.size // totals.size, totals.size
        self._stream.for_each(kernel, totals.size, earlier, a, d, *sizes, totals)

    def _of_both(self, terms_of: Callable[[HeldCalls], Lines]) -> tuple[Lines, Lines]:
        """Return the terms of the rows and of the columns, made once if they are the same."""
        rows = terms_of(self._rows)
        return rows, rows if self._rows is self._columns else terms_of(self._columns)

    def _multiply(self, step: Step, rows: Lines, columns: Lines) -> Array:
        n_markers = self._real_slice if step is Step.REAL_ORDER else self._counted_slice
        slice_words = rows.n_words * n_markers // self._rows.n_markers
        is_upper = self._rows is self._columns
        return slices.multiply(
            self._kernels, self._stream, step, rows, columns, slice_words, is_upper=is_upper
        )

    def _decode(
        self, calls: HeldCalls, values: Array, slice_markers: int, step: int, out: Array
    ) -> None:
        kernel = program.instance("decode_by_sample", values.dtype)
        sizes = calls.n_samples, calls.n_markers // 32, slice_markers, step
        n_values = calls.n_samples * calls.n_markers
        self._stream.for_each(kernel, n_values, calls.words, values, *sizes, out)

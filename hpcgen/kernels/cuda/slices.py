"""Products of vectors on a GPU, in slices of their long axis: this launches vectors.cu."""

import os
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.cuda import program
from hpcgen.kernels.cuda.gpus import GpuError
from hpcgen.kernels.cuda.program import Program
from hpcgen.kernels.cuda.stream import Array, CudaStream
from hpcgen.kernels.vectors import Step

ENOUGH_BLOCKS = 1024  # in a launch: several rounds of those that the largest cards run at once
MOST_SPARE_BYTES = 2**26  # that the slices of a few long vectors take beyond their totals
_FEWEST_WORDS = 4 * program.STAGE_WORDS  # in a slice

_SUM_TYPES = {Step.MINIMA: np.float32, Step.DOUBLE_MINIMA: np.float64, Step.REAL_ORDER: np.float64}


class Lines(NamedTuple):
    """The terms of some vectors on the GPU."""

    terms: Array  # uint32, from the first vector on
    n_vectors: int
    n_words: int  # of program.WORD_BYTES in each vector

    def part(self, vectors: range) -> "Lines":
        """Return some consecutive vectors."""
        start = vectors.start * self.n_words * program.WORD_BYTES // 4
        return Lines(self.terms[start:], len(vectors), self.n_words)


def sum_type(step: Step) -> np.dtype:
    return np.dtype(_SUM_TYPES.get(step, np.int32))


def filling_slice(n_tiles: int, n_words: int, unit: int = program.STAGE_WORDS) -> int:
    """Return the words of a slice, in whole units, with which so many tiles fill a card."""
    n_slices = -(-ENOUGH_BLOCKS // n_tiles)
    return unit * -(-max(n_words // n_slices, _FEWEST_WORDS) // unit)


def multiply(
    kernels: Program,
    stream: CudaStream,
    step: Step,
    rows: Lines,
    columns: Lines,
    slice_words: int,
    pivot: Lines | None = None,
    is_upper: bool = False,
    out: Array = None,
) -> Array:
    """Queue a product, and return its sums (slices, rows, columns). See multiply_slices."""
    kernel = kernels.multiply_slices(step, pivot is not None)
    n_slices = -(-rows.n_words // slice_words)
    if out is None:
        out = stream.empty(n_slices * rows.n_vectors * columns.n_vectors, sum_type(step))
    stream.launch(
        kernel.name,
        (kernel.n_tiles(rows.n_vectors, columns.n_vectors), n_slices),
        *(rows.terms, (pivot or rows).terms, columns.terms),
        *(rows.n_vectors, columns.n_vectors, rows.n_words, slice_words, is_upper, out),
    )
    return out


def product(
    kernels: Program,
    stream: CudaStream,
    step: Step,
    rows: Lines,
    columns: Lines,
    pivot: Lines | None = None,
) -> np.ndarray:
    """Return a product's sums (rows, columns) on the host."""
    n_tiles = kernels.multiply_slices(step).n_tiles(rows.n_vectors, columns.n_vectors)
    # An ordered sum is not the sum of its slices.
    slice_words = rows.n_words if step is Step.REAL_ORDER else filling_slice(n_tiles, rows.n_words)
    totals = stream.zeros(rows.n_vectors * columns.n_vectors, sum_type(step))
    add(stream, multiply(kernels, stream, step, rows, columns, slice_words, pivot), totals)
    return stream.download(totals).reshape(rows.n_vectors, -1)


def add(stream: CudaStream, slices: Array, totals: Array) -> None:
    """Queue the addition of all the slices of some sums to their totals."""
    kernel = program.instance("add_slices", slices.dtype, totals.dtype)
    stream.for_each(kernel, totals.size, slices, slices.size // totals.size, totals.size, totals)


def refuse_reduced_precision() -> None:
    """Raise if cuBLAS has been told to round its factors."""
    if os.environ.get("CUPY_TF32", "0") not in ("0", ""):
        raise GpuError("CUPY_TF32 is set, which leaves products three digits. Unset it.")

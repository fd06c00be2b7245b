"""Kernels that transpose matrices of bits, which turns planes of variants into lines of samples."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES, PANEL, Columns
from hpcgen.kernels.cpu.vector import choose, load, prefetch, store, words, zip_lanes
from hpcgen.kernels.packing import N_CLASSES

_new_block = stack_array(np.uint32, LANES, LANES)
_new_squares = stack_array(np.uint32, LANES, 33, LANES)  # the spare row spreads them over the cache


@jit
def _swap_bits(vectors: np.ndarray, n_vectors: int, distance: int, mask: int, width: int) -> None:
    """Exchange blocks of bits between vectors that lie `distance` apart: one step of a transpose.

    An element has `width` bits. mask selects the low `distance` elements of every twice as many.
    """
    for pair in range(n_vectors // 2):
        i = pair + (pair & -distance)
        low, high = load(vectors, (i, 0)), load(vectors, (i + distance, 0))
        store(vectors, (i, 0), choose(words(mask), low, high << width * distance))
        store(vectors, (i + distance, 0), choose(words(mask), low >> width * distance, high))


@jit
def transpose_calls(vectors: np.ndarray) -> None:
    """Transpose a 16 by 16 matrix of two-bit calls in each lane.

    Call c of vector i becomes call i of vector c.
    """
    _swap_bits(vectors, 16, 8, 0x0000FFFF, 2)
    _swap_bits(vectors, 16, 4, 0x00FF00FF, 2)
    _swap_bits(vectors, 16, 2, 0x0F0F0F0F, 2)
    _swap_bits(vectors, 16, 1, 0x33333333, 2)


@jit
def transpose_halves(vectors: np.ndarray) -> None:
    """Transpose a 16 by 16 matrix of bits in each 16-bit half of each lane.

    Bit b of vector i becomes bit i of vector b.
    """
    _swap_bits(vectors, 16, 8, 0x00FF00FF, 1)
    _swap_bits(vectors, 16, 4, 0x0F0F0F0F, 1)
    _swap_bits(vectors, 16, 2, 0x33333333, 1)
    _swap_bits(vectors, 16, 1, 0x55555555, 1)


@jit
def transpose_bits(vectors: np.ndarray) -> None:
    """Transpose a 32 by 32 bit matrix in each lane: bit b of vector i becomes bit i of vector b."""
    _swap_bits(vectors, 32, 16, 0x0000FFFF, 1)
    for half in range(2):
        transpose_halves(vectors[16 * half :])


@jit
def _shuffle(vectors: np.ndarray, out: np.ndarray) -> None:
    """Interleave the lanes of each vector in the first half with its partner's in the second."""
    for i in range(LANES // 2):
        low, high = zip_lanes(load(vectors, (i, 0)), load(vectors, (i + LANES // 2, 0)))
        store(out, (2 * i, 0), low)
        store(out, (2 * i + 1, 0), high)


@jit
def transpose_words(vectors: np.ndarray) -> None:
    """Transpose a square of LANES vectors: lane l of vector i becomes lane i of vector l."""
    zipped = _new_block()
    for _ in range(2):
        _shuffle(vectors, zipped)
        _shuffle(zipped, vectors)


@jit
def _fill_lines(variants: np.ndarray, plane: int, start: int, stop: int, lines: np.ndarray) -> None:
    """Fill lines with the samples of the 32-bit words start .. stop of up to PANEL variants."""
    block = _new_block()
    squares = _new_squares()
    for first in range(start, stop, LANES):
        # A word of every variant covers 32 samples, and so fills a square of bits.
        n_words = min(LANES, stop - first)
        for group in range(32):
            for lane in range(LANES):
                variant = LANES * group + lane
                store(block, (lane, 0), words(0))
                if variant < len(variants) and n_words == LANES:
                    store(block, (lane, 0), load(variants, (variant, plane, first)))
                    prefetch(variants, (variant, plane, first + 2 * LANES))
                elif variant < len(variants):
                    for w in range(n_words):
                        block[lane, w] = variants[variant, plane, first + w]
            transpose_words(block)
            for w in range(LANES):
                store(squares, (w, group, 0), load(block, (w, 0)))
        for w in range(n_words):
            transpose_bits(squares[w])
            for i in range(32):
                store(lines, (32 * (first - start + w) + i, 0), load(squares, (w, i, 0)))


@jit
def _fill_plane(lines: np.ndarray, order: np.ndarray, variants: np.ndarray, plane: int) -> None:
    """Undo _fill_lines for a whole plane, but take sample i from the line order[i]."""
    block = _new_block()
    squares = _new_squares()
    for first in range(0, variants.shape[2], LANES):
        n_words = min(LANES, variants.shape[2] - first)
        for w in range(n_words):
            for i in range(32):
                store(squares, (w, i, 0), load(lines, (order[32 * (first + w) + i], 0)))
            transpose_bits(squares[w])
        for group in range(0, len(variants), LANES):
            for w in range(LANES):
                store(block, (w, 0), load(squares, (w, group // LANES, 0)))
            transpose_words(block)
            for lane in range(min(LANES, len(variants) - group)):
                if n_words == LANES:
                    store(variants, (group + lane, plane, first), load(block, (lane, 0)))
                else:
                    for w in range(n_words):
                        variants[group + lane, plane, first + w] = block[lane, w]


@jit
def transpose_columns(planes: np.ndarray, columns: Columns) -> None:
    """Fill columns.lines and sliced_totals. planes is uint32 (variants, N_PLANES, 2 * words)."""
    starts = columns.chunks.starts
    for panel in range(len(columns.lines)):
        variants = planes[panel * PANEL : (panel + 1) * PANEL]
        for plane in range(columns.n_planes[panel]):
            for chunk in range(len(starts) - 1):
                lines = columns.lines[panel, plane, 64 * starts[chunk] + chunk :]
                store(lines, (0, 0), words(0))
                _fill_lines(variants, plane, 2 * starts[chunk], 2 * starts[chunk + 1], lines[1:])
            for label in range(N_CLASSES):
                sliced = columns.sliced_totals[panel, label, plane]
                for i in range(32):
                    store(sliced, (i, 0), load(columns.totals, (panel, label, plane, i * LANES)))
                transpose_bits(sliced)


@jit
def reorder_samples(
    planes: np.ndarray, n_planes: int, order: np.ndarray, lines: np.ndarray, out: np.ndarray
) -> None:
    """Make sample i of `out` the sample order[i] of planes, in the first n_planes of each variant.

    Both are uint32 (variants, N_PLANES, words). lines (32 * words, LANES) is scratch space.
    """
    for first in range(0, len(planes), PANEL):
        for plane in range(n_planes):
            _fill_lines(planes[first : first + PANEL], plane, 0, planes.shape[2], lines)
            _fill_plane(lines, order, out[first : first + PANEL], plane)

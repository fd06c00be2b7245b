"""The kernels that turn rows of markers into rows of samples, for kernels/samples.py."""

import numpy as np

from hpcgen.kernels.cpu.bits import transpose_bits, transpose_words
from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.vector import choose, load, store, words

_new_squares = stack_array(np.uint32, LANES, 33, LANES)  # the spare row spreads them over the cache
_new_lines = stack_array(np.uint32, LANES, LANES)
_SHIFTS = np.arange(0, 32, 2, dtype=np.uint32)


@jit
def transpose_calls(bed: np.ndarray, planes: np.ndarray) -> None:
    """Fill the planes of a Strip from .bed rows, 512 markers by 256 samples at a time.

    bed is uint32 (markers, words >= LANES), and planes is (4, 16 * words, markers / 32).
    """
    squares = _new_squares()
    lines = _new_lines()
    for start in range(0, planes.shape[2], LANES):
        for at in range(0, bed.shape[1], LANES):
            # The last run of words overlaps the one before, so that no load passes a row's end.
            first = min(at, bed.shape[1] - LANES)
            for bit in range(32):
                for lane in range(LANES):
                    store(lines, (lane, 0), load(bed, (32 * (start + lane) + bit, first)))
                transpose_words(lines)
                for word in range(LANES):
                    store(squares, (word, bit, 0), load(lines, (word, 0)))
            for word in range(LANES):
                _split_square(squares[word], planes, 16 * (first + word), start)


@jit
def _split_square(square: np.ndarray, planes: np.ndarray, sample: int, start: int) -> None:
    """Transpose a word of 16 samples' calls at 512 markers, and store their four planes."""
    transpose_bits(square)
    for k in range(16):
        low, high = load(square, (2 * k, 0)), load(square, (2 * k + 1, 0))
        store(planes, (0, sample + k, start), ~(low ^ high))
        store(planes, (1, sample + k, start), low & high)
        store(planes, (2, sample + k, start), high & ~low)
        store(planes, (3, sample + k, start), high | ~low)


@jit
def interleave(low: np.ndarray, high: np.ndarray, out: np.ndarray) -> None:
    """Join each pair of 32-bit words into one word of 64 bits."""
    for at in range(len(out)):
        out[at] = np.uint64(low[at]) | np.uint64(high[at]) << np.uint64(32)


@jit
def decode(bed: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Fill out with the value of each call, looked up by its two-bit code.

    bed is uint8 (markers, bytes), values is (markers, 4) and out is (markers, 4 * bytes).
    """
    for marker in range(len(out)):
        by_code = values[marker]
        calls = bed[marker]
        row = out[marker]
        for at in range(len(calls)):
            for k in range(4):
                row[4 * at + k] = by_code[calls[at] >> 2 * k & 3]


@jit
def decode_words(bed: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Do the work of decode four times as fast, with all three arrays seen as uint32.

    A missing call gets 0, whatever values holds for it.
    """
    for marker in range(len(out)):
        two = words(values[marker, 0])
        one = words(values[marker, 2])
        none = words(values[marker, 3])
        calls = bed[marker]
        row = out[marker]
        for at in range(len(calls)):
            # Give each lane one of the word's 16 calls, and spread its two bits into masks.
            codes = words(calls[at]) >> load(_SHIFTS, (0,))
            low, high = 0 - (codes & 1), 0 - (codes >> 1 & 1)
            store(row, (LANES * at,), choose(high, choose(low, none, one), two & ~low))

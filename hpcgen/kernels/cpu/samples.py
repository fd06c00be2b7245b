"""The kernels of kernels/samples.py."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.product import transpose_bits
from hpcgen.kernels.cpu.vector import load, store

_new_square = stack_array(np.uint32, 32, LANES)


@jit
def transpose_calls(bed: np.ndarray, planes: np.ndarray) -> None:
    """bed is uint32 (markers, words), and planes (4, 16 * words, markers / 32); see Strip."""
    square = _new_square()
    for start in range(0, planes.shape[2], LANES):
        markers = bed[32 * start : 32 * (start + LANES)]
        for word in range(bed.shape[1]):
            for lane in range(LANES):
                for bit in range(32):
                    square[bit, lane] = markers[32 * lane + bit, np.uint64(word)]
            transpose_bits(square)
            for k in range(16):
                low, high, sample = (
                    load(square, (2 * k, 0)),
                    load(square, (2 * k + 1, 0)),
                    16 * word + k,
                )
                store(planes, (0, sample, start), ~(low ^ high))
                store(planes, (1, sample, start), low & high)
                store(planes, (2, sample, start), high & ~low)
                store(planes, (3, sample, start), high | ~low)


@jit
def _bytes(planes: np.ndarray, sample: int) -> tuple:
    return planes[0, sample], planes[1, sample], planes[2, sample]


@jit
def close_pairs(planes: np.ndarray, spread: np.ndarray, out: np.ndarray) -> None:
    """planes is uint8, and out uint64 (samples, bytes); see Strip.close_pairs."""
    for sample in range(len(out)):
        homozygous, negative, heterozygous = _bytes(planes, sample)
        for at in range(out.shape[1]):
            present = spread[0, homozygous[at]] & spread[1, heterozygous[at]]
            out[sample, at] = np.uint64(present) | np.uint64(spread[0, negative[at]]) << np.uint64(
                32
            )


@jit
def interleave_halves(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    """Two strips' planes as uint8, and out as int64 (samples, bytes); see Strip.in_order."""
    for sample in range(len(out)):
        a, b, own = _bytes(first, sample), _bytes(second, sample), out[sample]
        for at in range(len(own)):
            low = (a[0][at] ^ a[1][at]) | a[1][at] << 8 | np.int64(a[2][at]) << 32
            own[at] = low | ((b[0][at] ^ b[1][at]) | b[1][at] << 8 | np.int64(b[2][at]) << 32) << 16


@jit
def decode(bed: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """bed is uint8 (markers, bytes), values (markers, 4) and out (markers, 4 * bytes)."""
    for marker in range(len(out)):
        own, calls, row = values[marker], bed[marker], out[marker]
        for at in range(len(calls)):
            for k in range(4):
                row[4 * at + k] = own[calls[at] >> 2 * k & 3]

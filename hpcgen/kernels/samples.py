"""From rows of markers to rows of samples, as terms for the products of kernels/vectors.py.

A call's z is its copies of A1 less one, and its w is 1 if it is heterozygous. Both are 0 if it is
missing. For two samples, a marker's a is the product of their z, and its d that of their w.
"""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.vectors import GROUP

MARKER_STEP = 32 * GROUP  # a strip has a multiple of this many markers
ALL_MISSING = 0x55  # a byte of a .bed row, with which it is padded
HOMOZYGOUS, NEGATIVE, HETEROZYGOUS, CALLED = range(4)

_kernel = functools.cache(functools.partial(Kernel, "hpcgen.kernels.cpu.samples"))
# For each byte, a bit for each of the 28 pairs k < l of its bits: bit k, and bit l.
_PAIRS = np.array(list(itertools.combinations(range(8), 2))).T[:, None]
_SPREAD = (
    ((np.arange(256)[:, None] >> _PAIRS & 1) << np.arange(28)).sum(axis=2).astype(np.uint32, "C")
)


@dataclass(frozen=True)
class Strip:
    """Some samples' calls of consecutive markers."""

    planes: np.ndarray  # uint32 (4, samples, words): a bit for each marker, the first lowest

    @classmethod
    def from_bed(cls, bed: np.ndarray) -> "Strip":
        """bed is uint8 (markers, bytes): whole steps of markers, and whole GROUPs of samples."""
        wide = bed if bed.shape[1] >= 64 else np.pad(bed, [(0, 0), (0, 64 - bed.shape[1])])
        planes = aligned((4, 4 * wide.shape[1], len(bed) // 32))
        _kernel("transpose_calls")(wide.view(np.uint32), planes)
        return cls(np.ascontiguousarray(planes[:, : 4 * bed.shape[1]]))

    def bits(self, plane: int) -> np.ndarray:
        return self.planes[plane][None]

    def signs(self) -> np.ndarray:
        """z, as products of -1, 0 and 1 take it."""
        terms, flat = aligned((1, *self.planes.shape[1:]), np.uint64), self.planes.reshape(4, -1)
        _kernel("interleave")(flat[HOMOZYGOUS], flat[NEGATIVE], terms.reshape(-1))
        return terms.view(np.uint32)

    def close_pairs(self) -> np.ndarray:
        """Likewise z[k] w[l], for each k < l of one byte. Their product is a[k] d[l]."""
        planes = self.planes.view(np.uint8)
        terms = aligned((1, *planes.shape[1:]), np.uint64)
        _kernel("close_pairs")(planes, _SPREAD, terms[0])
        return terms.view(np.uint32)

    def in_order(self, other: "Strip") -> np.ndarray:
        """For the step `order`, with this strip in the low 16 bits of each word and another above.

        Eight markers take two words. The first has a byte for z = 1 and one for z = -1, and the
        second a byte for w.
        """
        first, second = self.planes.view(np.uint8), other.planes.view(np.uint8)
        terms = aligned((1, *first.shape[1:]), np.int64)
        _kernel("interleave_halves")(first, second, terms[0])
        return terms.view(np.uint32)


def decode(bed: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each call's value, given each marker's for none, one and two copies. A missing one's is 0."""
    by_code = np.zeros((len(values), 4), values.dtype)
    by_code[:, [3, 2, 0]] = values
    out = aligned((len(values), 4 * bed.shape[1]), values.dtype)
    if values.dtype == np.float32:
        _kernel("decode_words")(*(array.view(np.uint32) for array in (bed, by_code, out)))
    else:
        _kernel("decode")(bed, by_code, out)
    return out

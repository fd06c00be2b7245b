"""Turn rows of markers into rows of samples, as terms for the products of kernels/vectors.py.

A call's z is its copies of A1 less one, and its w is 1 if it is heterozygous. Both are 0 if it is
missing. For two samples, a marker's a is the product of their z, and its d is the product of their
w.
"""

from dataclasses import dataclass

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.vectors import GROUP

MARKER_STEP = 32 * GROUP  # a strip has a multiple of this many markers
ALL_MISSING = 0x55  # a byte of a .bed row, with which it is padded
# The planes of a Strip: z is not 0, z is -1, w is 1, and the call is not missing.
HOMOZYGOUS, NEGATIVE, HETEROZYGOUS, CALLED = range(4)

_KERNELS = "hpcgen.kernels.cpu.samples"
_transpose_calls = Kernel(_KERNELS, "transpose_calls")
_interleave = Kernel(_KERNELS, "interleave")
_decode = Kernel(_KERNELS, "decode")
_decode_words = Kernel(_KERNELS, "decode_words")


@dataclass(frozen=True)
class Strip:
    """The calls of some samples at consecutive markers, as four planes of bits."""

    planes: np.ndarray  # uint32 (4, samples, words): a bit for each marker, the first lowest

    @classmethod
    def from_bed(cls, bed: np.ndarray) -> "Strip":
        """Return the Strip of some .bed rows, which are uint8 (markers, bytes).

        They must hold whole MARKER_STEPs of markers, and whole GROUPs of samples.
        """
        # The kernel reads 64 bytes of a row at a time.
        wide = bed if bed.shape[1] >= 64 else np.pad(bed, [(0, 0), (0, 64 - bed.shape[1])])
        planes = aligned((4, 4 * wide.shape[1], len(bed) // 32))
        _transpose_calls(wide.view(np.uint32), planes)
        return cls(np.ascontiguousarray(planes[:, : 4 * bed.shape[1]]))

    def bits(self, plane: int) -> np.ndarray:
        """Return one of the planes as terms for Step.BITS."""
        return self.planes[plane][None]

    def signs(self) -> np.ndarray:
        """Return z as terms for Step.SIGNS, the product of -1, 0 and 1."""
        terms = aligned((1, *self.planes.shape[1:]), np.uint64)
        flat = self.planes.reshape(4, -1)
        _interleave(flat[HOMOZYGOUS], flat[NEGATIVE], terms.reshape(-1))
        return terms.view(np.uint32)


def decode(bed: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a value for each call of some .bed rows, in the shape (markers, 4 * bytes).

    values has each marker's values for none, one and two copies of A1. A missing call gets 0.
    """
    # Index each marker's values by the two-bit code of a .bed file.
    by_code = np.zeros((len(values), 4), values.dtype)
    by_code[:, [3, 2, 0]] = values
    out = aligned((len(values), 4 * bed.shape[1]), values.dtype)
    if values.dtype == np.float32:
        _decode_words(*(array.view(np.uint32) for array in (bed, by_code, out)))
    else:
        _decode(bed, by_code, out)
    return out

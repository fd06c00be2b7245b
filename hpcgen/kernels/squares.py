"""Operations on the tiles of a symmetric matrix that numpy and HDF5 do several times slower."""

import numpy as np

from hpcgen.kernels.native import Kernel

_transpose = Kernel("hpcgen.kernels.cpu.squares", "transpose")
_fletcher32 = Kernel("hpcgen.kernels.cpu.squares", "fletcher32")


def transposed(values: np.ndarray) -> np.ndarray:
    """Return a C-contiguous copy of the transpose of a matrix."""
    out = np.empty(values.shape[::-1], values.dtype)
    unsigned = f"u{values.itemsize}"
    _transpose(values.view(unsigned), out.view(unsigned), 0)
    return out


def mirror(source: np.ndarray, out: np.ndarray) -> None:
    """Set the part of out below its diagonal to the transpose of the part of source above it.

    The two may be the same array.
    """
    unsigned = f"u{out.itemsize}"
    _transpose(source.view(unsigned), out.view(unsigned), 1)


def fletcher32(chunk: np.ndarray) -> int:
    """Return HDF5's Fletcher-32 checksum of a chunk, which must have an even number of bytes."""
    return _fletcher32(chunk.reshape(-1).view(np.uint16))

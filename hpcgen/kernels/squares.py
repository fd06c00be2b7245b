"""For the tiles of a symmetric matrix, what numpy and HDF5 do several times more slowly."""

import numpy as np

from hpcgen.kernels.native import Kernel

_transpose = Kernel("hpcgen.kernels.cpu.squares", "transpose")
_fletcher32 = Kernel("hpcgen.kernels.cpu.squares", "fletcher32")


def transposed(values: np.ndarray) -> np.ndarray:
    out, bits = np.empty(values.shape[::-1], values.dtype), f"u{values.itemsize}"
    _transpose(values.view(bits), out.view(bits), 0)
    return out


def mirror(source: np.ndarray, out: np.ndarray) -> None:
    """Set what is below the diagonal of out from what is above that of source, which may be it."""
    bits = f"u{out.itemsize}"
    _transpose(source.view(bits), out.view(bits), 1)


def fletcher32(chunk: np.ndarray) -> int:
    """HDF5's checksum of a chunk."""
    return _fletcher32(chunk.reshape(-1).view(np.uint16))

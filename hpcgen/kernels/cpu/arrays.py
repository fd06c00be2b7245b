"""Arrays as the vector kernels like them."""

import math

import numpy as np
from numpy.typing import DTypeLike

from hpcgen.kernels.cpu.layout import LANES


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.uint32) -> np.ndarray:
    """An empty array on a 64-byte boundary: a load across cache lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.empty(size + 64, np.uint8)
    start = -space.ctypes.data % 64
    return space[start : start + size].view(dtype).reshape(shape)


def in_groups(vectors: np.ndarray) -> np.ndarray:
    """(n, ...) as (groups, ..., LANES), padded with zeros."""
    n_whole, n_left = divmod(len(vectors), LANES)
    groups = aligned((n_whole + bool(n_left), *vectors.shape[1:], LANES), vectors.dtype)
    places = np.moveaxis(groups, -1, 1)
    places[:n_whole] = vectors[: n_whole * LANES].reshape(n_whole, LANES, *vectors.shape[1:])
    if n_left:
        places[-1, :n_left], places[-1, n_left:] = vectors[-n_left:], 0
    return groups

"""Allocate and arrange arrays in the way that the vector kernels need them."""

import math

import numpy as np
from numpy.typing import DTypeLike

from hpcgen.kernels.cpu.layout import LANES


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.uint32) -> np.ndarray:
    """Return an empty array on a 64-byte boundary, since a load across cache lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.empty(size + 64, np.uint8)
    start = -space.ctypes.data % 64
    return space[start : start + size].view(dtype).reshape(shape)


def in_groups(vectors: np.ndarray) -> np.ndarray:
    """Return an array (n, ...) rearranged as (groups, ..., LANES), and padded with zeros.

    Vector i becomes lane i % LANES of group i // LANES.
    """
    n_whole, n_left = divmod(len(vectors), LANES)
    groups = aligned((n_whole + bool(n_left), *vectors.shape[1:], LANES), vectors.dtype)
    by_vector = np.moveaxis(groups, -1, 1)
    by_vector[:n_whole] = vectors[: n_whole * LANES].reshape(n_whole, LANES, *vectors.shape[1:])
    if n_left:
        by_vector[-1, :n_left], by_vector[-1, n_left:] = vectors[-n_left:], 0
    return groups

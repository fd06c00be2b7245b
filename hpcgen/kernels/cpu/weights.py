"""The kernels that sum values over the samples of planes, for kernels/weighting.py."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.vector import lowest_bit, popcount
from hpcgen.kernels.layers import Layers
from hpcgen.kernels.packing import N_PLANES


@jit
def weigh_planes(planes: np.ndarray, layers: Layers, totals: np.ndarray) -> None:
    """Set class 1 of a Block's totals to the sum of the weights, in each state that has a plane."""
    for variant in range(len(planes)):
        for plane in range(N_PLANES):
            total = 0
            for layer in range(len(layers.masks)):
                size = 0
                for w in range(
                    np.uint64(layers.spans[layer, 0]), np.uint64(layers.spans[layer, 1])
                ):
                    size += popcount(planes[variant, plane, w] & layers.masks[layer, w])
                total += layers.weights[layer] * size
            totals[variant, 1, plane + 1] = total


@jit
def sum_missing(planes: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Fill out with each variant's sum of the values of the samples that lack its call."""
    for variant in range(len(planes)):
        total = 0.0
        for w in range(planes.shape[2]):
            word = planes[variant, N_PLANES - 1, w]
            while word:
                total += values[np.uint64(64 * w + lowest_bit(word))]
                word &= word - np.uint64(1)  # clear the lowest bit
        out[variant] = total

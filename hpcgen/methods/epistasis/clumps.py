"""Clumps: best first, a hit joins the first leader whose every end it matches, or else leads."""

import itertools
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel

MOST_SAMPLES = 1024  # about; linkage is measured in so many

_assign = Kernel("hpcgen.methods.epistasis.clumping", "assign")


class HitVariants(NamedTuple):
    """The variants of the hits."""

    axis: np.ndarray  # int64: positions, with chromosomes and unplaced variants far apart
    words: np.ndarray  # uint64 (variants, words): some of each one's calls, as in a .bed row
    mask: np.ndarray  # uint64 (words,): the low bit of each analysed sample's call


def axis_of(chromosomes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """chromosomes are numbers."""
    own = np.where(
        positions > 0,
        np.unique(chromosomes, return_inverse=True)[1],
        -1 - np.arange(len(positions)),
    )
    return own * 2**42 + positions.clip(0, 2**40)


def chosen_words(mask: np.ndarray) -> np.ndarray:
    """The places of evenly spread words of a row, which hold enough of the analysed samples."""
    used = np.flatnonzero(mask)
    return used[:: max(1, int(np.bitwise_count(mask).sum()) // MOST_SAMPLES)]


def clump(
    hits: np.ndarray, ends: HitVariants, distance: float, r2: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each hit's leader, and its variants in that leader's order. hits has places in ends."""
    orders = np.array(list(itertools.permutations(range(hits.shape[1]))))
    leaders, ways, scratch = np.empty((3, len(hits)), np.int64)
    hits, lowest = np.ascontiguousarray(hits, np.int64), np.empty(len(hits), np.int64)
    _assign(
        hits, ends, int(min(distance, 2**40)), float(r2), orders, scratch, lowest, leaders, ways
    )
    return leaders, np.take_along_axis(hits, orders[ways], axis=1)

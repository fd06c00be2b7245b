"""Grouping hits into clumps, each of which is probably one signal.

The hits are taken best first. A hit joins the first leader that it matches, or else becomes a
leader. It matches if its variants, in some order, are each near one of the leader's and either the
same as it or in linkage disequilibrium with it.
"""

import itertools
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel

MOST_SAMPLES = 1024  # linkage is measured in about this many samples

_assign = Kernel("hpcgen.methods.epistasis.clumping", "assign")


class HitVariants(NamedTuple):
    """The positions and calls of the variants that occur in the hits."""

    axis: np.ndarray  # int64: positions, with chromosomes and unplaced variants far apart
    words: np.ndarray  # uint64 (variants, words): some of each one's calls, as in a .bed row
    mask: np.ndarray  # uint64 (words,): the low bit of each analysed sample's call


class Bins(NamedTuple):
    """The leaders so far, in bins by their start, which is the lowest position of their variants.

    Hits can match only if their starts are near, and so in the same bin or in adjacent ones.
    """

    hit_starts: np.ndarray  # int64 (hits,), as are the next three
    hit_bins: np.ndarray
    leaders: np.ndarray  # each bin's, best first, with room for all of its hits
    leader_starts: np.ndarray
    firsts: np.ndarray  # int64 (bins,): where each bin's leaders begin,
    stops: np.ndarray  # and where they end

    @classmethod
    def empty(cls, starts: np.ndarray, distance: int) -> "Bins":
        """Return bins with no leader yet, for hits that have these starts."""
        _, bins, sizes = np.unique(
            starts // (distance + 1), return_inverse=True, return_counts=True
        )
        firsts = np.cumsum(sizes) - sizes
        leaders, leader_starts = np.empty((2, len(starts)), np.int64)
        return cls(starts, bins, leaders, leader_starts, firsts, firsts.copy())


def axis_of(chromosomes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the variants' positions on one axis, on which the chromosomes are far apart.

    The chromosomes are given as numbers. A variant whose position is not positive is unplaced, and
    is put far from all others.
    """
    # Each chromosome has a stretch of the axis to itself, and so has each unplaced variant.
    chromosome_ranks = np.unique(chromosomes, return_inverse=True)[1]
    stretches = np.where(positions > 0, chromosome_ranks, -1 - np.arange(len(positions)))
    return stretches * 2**42 + positions.clip(0, 2**40)


def chosen_words(mask: np.ndarray) -> np.ndarray:
    """Return the indices of evenly spread words of a .bed row that hold enough analysed samples.

    mask is uint64 (words,), with one bit set for each analysed sample.
    """
    used = np.flatnonzero(mask)
    n_samples = int(np.bitwise_count(mask).sum())
    return used[:: max(1, n_samples // MOST_SAMPLES)]


def clump(
    hits: np.ndarray, variants: HitVariants, distance: float, r2: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each hit's leader, and each hit's variants in its leader's order.

    hits is (hits, order), best first, and holds indices into `variants`. Two match if they are at
    most `distance` bases apart, and the squared correlation of their copies is at least r2.
    """
    orders = np.array(list(itertools.permutations(range(hits.shape[1]))))
    hits = np.ascontiguousarray(hits, np.int64)
    leaders, hit_orders = np.empty((2, len(hits)), np.int64)
    bases = int(min(distance, 2**40))
    bins = Bins.empty(variants.axis[hits].min(axis=1), bases)
    _assign(hits, variants, bases, float(r2), orders, bins, leaders, hit_orders)
    return leaders, np.take_along_axis(hits, orders[hit_orders], axis=1)

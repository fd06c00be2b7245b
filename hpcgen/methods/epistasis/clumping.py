"""The kernel that assigns hits to clumps, by the rule that clumps.py describes."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.vector import popcount
from hpcgen.methods.epistasis.clumps import Bins, HitVariants

ONE = np.uint64(1)


@jit
def _are_linked(variants: HitVariants, first: int, second: int, least_r2: float) -> bool:
    """Return whether the squared correlation of two variants' copies is at least least_r2.

    Only the samples that have both calls count. The copies here are those of A2, so the two bits
    of a .bed call are 00 for none, 10 for one, 11 for two and 01 for missing.
    """
    n = sum_a = sum_b = twos_a = twos_b = product = 0
    for w in range(len(variants.mask)):
        a = variants.words[first, w]
        b = variants.words[second, w]

        # Each of these sets uses the low bit of a call. Its copies are `any` plus `two`.
        called = variants.mask[w] & ~(a & ~(a >> ONE)) & ~(b & ~(b >> ONE))
        any_a = a >> ONE & called
        two_a = a & called
        any_b = b >> ONE & called
        two_b = b & called

        # Shifting one set into the unused high bits lets one popcount count two sets.
        n += popcount(called)
        sum_a += popcount(any_a | two_a << ONE)
        twos_a += popcount(two_a)
        sum_b += popcount(any_b | two_b << ONE)
        twos_b += popcount(two_b)
        for bits_a in (any_a, two_a):
            product += popcount(bits_a & any_b | (bits_a & two_b) << ONE)

    # The sum of the squares of the copies is their sum, and 2 more for each call with two.
    spreads = float(n * (sum_a + 2 * twos_a) - sum_a**2) * (n * (sum_b + 2 * twos_b) - sum_b**2)
    return float(n * product - sum_a * sum_b) ** 2 >= least_r2 * max(spreads, 1.0)


@jit
def _matching_order(
    hit: np.ndarray,
    leader: np.ndarray,
    variants: HitVariants,
    distance: int,
    r2: float,
    orders: np.ndarray,
) -> int:
    """Return the first row of orders in which a hit's variants match a leader's, or -1."""
    axis = variants.axis
    for order in range(len(orders)):
        # Distances are cheap, so they are all checked before any linkage is.
        matches = True
        for k in range(len(hit)):
            matches &= abs(axis[hit[orders[order, k]]] - axis[leader[k]]) <= distance
        for k in range(len(hit)):
            variant = hit[orders[order, k]]
            matches = matches and (
                variant == leader[k] or _are_linked(variants, variant, leader[k], r2)
            )
        if matches:
            return order
    return -1


@jit
def assign(
    hits: np.ndarray,
    variants: HitVariants,
    distance: int,
    r2: float,
    orders: np.ndarray,
    bins: Bins,
    leaders: np.ndarray,
    hit_orders: np.ndarray,
) -> None:
    """Fill in the leader of each hit, and the row of orders in which the hit matches it.

    hits is (hits, order), best first, and orders has every permutation of a hit's variants. The
    last two arrays are int64 (hits,).
    """
    for hit in range(len(hits)):
        leaders[hit] = hit
        hit_orders[hit] = 0
        start, home = bins.hit_starts[hit], bins.hit_bins[hit]
        for nearby in range(max(home - 1, 0), min(home + 2, len(bins.stops))):
            for place in range(bins.firsts[nearby], bins.stops[nearby]):
                if abs(bins.leader_starts[place] - start) > distance:
                    continue
                leader = bins.leaders[place]
                if leader > leaders[hit]:  # a better one of another bin has matched
                    break
                order = _matching_order(hits[hit], hits[leader], variants, distance, r2, orders)
                if order >= 0:
                    leaders[hit] = leader
                    hit_orders[hit] = order
                    break
        if leaders[hit] == hit:
            bins.leaders[bins.stops[home]] = hit
            bins.leader_starts[bins.stops[home]] = start
            bins.stops[home] += 1

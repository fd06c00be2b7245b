"""The kernel of clumps.py."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.vector import popcount
from hpcgen.methods.epistasis.clumps import HitVariants

ONE = np.uint64(1)


@jit
def _are_linked(ends: HitVariants, first: int, second: int, least: float) -> bool:
    """By the squared correlation of their copies, among the samples that have both calls."""
    n = sum_a = sum_b = twos_a = twos_b = product = 0
    for w in range(len(ends.mask)):
        a, b = ends.words[first, w], ends.words[second, w]
        called = ends.mask[w] & ~(a & ~(a >> ONE)) & ~(b & ~(b >> ONE))
        some_a, both_a, some_b, both_b = (
            a >> ONE & called,
            a & called,
            b >> ONE & called,
            b & called,
        )
        n += popcount(called)
        sum_a, twos_a = sum_a + popcount(some_a | both_a << ONE), twos_a + popcount(both_a)
        sum_b, twos_b = sum_b + popcount(some_b | both_b << ONE), twos_b + popcount(both_b)
        for own in (some_a, both_a):
            product += popcount(own & some_b | (own & both_b) << ONE)
    spreads = float(n * (sum_a + 2 * twos_a) - sum_a**2) * (n * (sum_b + 2 * twos_b) - sum_b**2)
    return float(n * product - sum_a * sum_b) ** 2 >= least * max(spreads, 1.0)


@jit
def _way(
    hit: np.ndarray,
    leader: np.ndarray,
    ends: HitVariants,
    distance: int,
    r2: float,
    orders: np.ndarray,
) -> int:
    """The order in which the hit's ends match the leader's, or -1."""
    for way in range(len(orders)):
        matches = True
        for k in range(len(hit)):
            matches &= abs(ends.axis[hit[orders[way, k]]] - ends.axis[leader[k]]) <= distance
        for k in range(len(hit)):
            own = hit[orders[way, k]]
            matches = matches and (own == leader[k] or _are_linked(ends, own, leader[k], r2))
        if matches:
            return way
    return -1


@jit
def assign(
    hits: np.ndarray,
    ends: HitVariants,
    distance: int,
    r2: float,
    orders: np.ndarray,
    heads: np.ndarray,
    lowest: np.ndarray,
    leaders: np.ndarray,
    ways: np.ndarray,
) -> None:
    """heads and lowest are scratch: the leaders so far, and where the first end of each is."""
    n_heads = 0
    for hit in range(len(hits)):
        leaders[hit], ways[hit], own = hit, 0, ends.axis[hits[hit, 0]]
        for end in hits[hit]:
            own = min(own, ends.axis[end])
        for at in range(n_heads):
            if np.uint64(lowest[np.uint64(at)] - own + distance) <= np.uint64(2 * distance):
                way = _way(hits[hit], hits[heads[at]], ends, distance, r2, orders)
                if way >= 0:
                    leaders[hit], ways[hit] = heads[at], way
                    break
        if leaders[hit] == hit:
            heads[n_heads], lowest[n_heads] = hit, own
            n_heads += 1

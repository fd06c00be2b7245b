"""Combinations in colexicographic order, in which the first member changes fastest."""

import bisect
import math
from collections.abc import Iterator, Sequence


def rank(members: Sequence[int]) -> int:
    return sum(math.comb(member, size) for size, member in enumerate(members, 1))


def unrank(number: int, size: int) -> list[int]:
    members = []
    for k in range(size, 0, -1):
        low, high = k - 1, k
        while math.comb(high, k) <= number:
            low, high = high, 2 * high
        above = bisect.bisect_right(range(low, high), number, key=lambda n: math.comb(n, k))
        members.append(low + above - 1)
        number -= math.comb(members[-1], k)
    return members[::-1]


def starting_at(number: int, size: int) -> Iterator[tuple[int, ...]]:
    members = unrank(number, size)
    while True:
        yield tuple(members)
        i = 0
        while i + 1 < size and members[i] + 1 == members[i + 1]:
            members[i] = i
            i += 1
        members[i] += 1

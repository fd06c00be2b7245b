"""Combinations in colexicographic order, in which the first member changes fastest.

The members of a combination ascend. Pairs begin (0, 1), (0, 2), (1, 2), (0, 3), so the number of a
combination does not depend on how many items there are.
"""

import bisect
import math
from collections.abc import Iterator, Sequence


def rank(members: Sequence[int]) -> int:
    """Return the number of a combination, counted from 0."""
    return sum(math.comb(member, size) for size, member in enumerate(members, 1))


def unrank(number: int, size: int) -> list[int]:
    """Return the combination of `size` members that has this number."""
    members = []
    for k in range(size, 0, -1):
        # Member k is the largest n with comb(n, k) <= number. Bracket it, and then bisect.
        low, high = k - 1, k
        while math.comb(high, k) <= number:
            low, high = high, 2 * high
        above = bisect.bisect_right(range(low, high), number, key=lambda n: math.comb(n, k))
        members.append(low + above - 1)
        number -= math.comb(members[-1], k)
    return members[::-1]


def starting_at(number: int, size: int) -> Iterator[tuple[int, ...]]:
    """Yield the combinations of `size` members in order from this number on, without end."""
    members = unrank(number, size)
    while True:
        yield tuple(members)
        # Raise the first member that has room above it, and reset those before it.
        i = 0
        while i + 1 < size and members[i] + 1 == members[i + 1]:
            members[i] = i
            i += 1
        members[i] += 1

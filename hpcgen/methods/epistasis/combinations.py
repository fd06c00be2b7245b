"""Combinations in colexicographic order, in which the first member changes fastest.

The members of a combination ascend. Pairs begin (0, 1), (0, 2), (1, 2), (0, 3), so the number of a
combination does not depend on how many items there are.
"""

import bisect
import math


def unrank(number: int, size: int) -> list[int]:
    """Return the combination of `size` members that has this number, counted from 0."""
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

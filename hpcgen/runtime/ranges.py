"""Sets of task numbers, held as sorted lists of ranges that neither touch nor overlap.

The set {0, 1, 2, 7, 8} is [range(0, 3), range(7, 9)]. Every range has a step of 1.
"""

import bisect
from collections.abc import Iterable


def union(spans: Iterable[range]) -> list[range]:
    """Return the set of the numbers in some ranges, which may overlap and come in any order."""
    joined: list[range] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if joined and span.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, span.stop))
        else:
            joined.append(span)
    return joined


def complement(spans: list[range], whole: range) -> list[range]:
    """Return the numbers of `whole` that are not in a set, which must lie within `whole`."""
    gap_starts = [whole.start, *(span.stop for span in spans)]
    gap_stops = [*(span.start for span in spans), whole.stop]
    return [gap for gap in map(range, gap_starts, gap_stops) if gap]


def size(spans: Iterable[range]) -> int:
    """Return how many numbers a set has."""
    return sum(span.stop - span.start for span in spans)


def holds(spans: list[range], number: int) -> bool:
    """Return whether a number is in a set."""
    n_started = bisect.bisect_right(spans, number, key=lambda span: span.start)
    return n_started > 0 and number in spans[n_started - 1]


def part(span: range, which: int, n_parts: int) -> range:
    """Return part `which`, counted from 0, of a range that is cut into nearly equal parts."""
    length = span.stop - span.start
    return span[length * which // n_parts : length * (which + 1) // n_parts]


def share(spans: list[range], which: int, n_parts: int) -> list[range]:
    """Return part `which`, counted from 0, of a set that is cut into nearly equal parts."""
    wanted = part(range(size(spans)), which, n_parts)  # indices among the set's numbers
    pieces = []
    n_before = 0  # how many numbers the earlier spans have
    for span in spans:
        piece = span[max(0, wanted.start - n_before) : max(0, wanted.stop - n_before)]
        if piece:
            pieces.append(piece)
        n_before += span.stop - span.start
    return pieces

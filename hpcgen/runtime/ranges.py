"""Sets of task numbers, as sorted lists of ranges that neither touch nor overlap."""

import bisect
from collections.abc import Iterable


def union(spans: Iterable[range]) -> list[range]:
    joined: list[range] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if joined and span.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, span.stop))
        else:
            joined.append(span)
    return joined


def complement(spans: list[range], whole: range) -> list[range]:
    starts = [whole.start, *(span.stop for span in spans)]
    stops = [*(span.start for span in spans), whole.stop]
    return [gap for gap in map(range, starts, stops) if gap]


def size(spans: Iterable[range]) -> int:
    return sum(span.stop - span.start for span in spans)


def holds(spans: list[range], number: int) -> bool:
    at = bisect.bisect_right(spans, number, key=lambda span: span.start)
    return at > 0 and number in spans[at - 1]


def part(span: range, which: int, n_parts: int) -> range:
    """One of nearly equal pieces."""
    length = span.stop - span.start
    return span[length * which // n_parts : length * (which + 1) // n_parts]


def share(spans: list[range], which: int, n_parts: int) -> list[range]:
    """Likewise, of a set."""
    places, pieces = part(range(size(spans)), which, n_parts), []
    for span in spans:
        pieces.append(span[max(0, places.start) : max(0, places.stop)])
        places = range(places.start - size([span]), places.stop - size([span]))
    return list(filter(None, pieces))

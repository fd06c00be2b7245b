"""Sets of task numbers, as sorted lists of ranges that neither touch nor overlap."""

from collections.abc import Iterable


def union(spans: Iterable[range]) -> list[range]:
    joined: list[range] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if joined and span.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, span.stop))
        else:
            joined.append(span)
    return joined


def complement(spans: list[range], n_tasks: int) -> list[range]:
    starts = [0, *(span.stop for span in spans)]
    stops = [*(span.start for span in spans), n_tasks]
    return [gap for gap in map(range, starts, stops) if gap]


def size(spans: Iterable[range]) -> int:
    return sum(span.stop - span.start for span in spans)

"""Cuts the merge of some runs into consecutive ranges of scores, which different ranks can merge.

Every rank finds the same boundaries from the files alone, with no messages. Records with equal
scores fall in the same range, so the ranges put end to end are exactly the whole merge. Runs and
records are defined in runtime/records.py.
"""

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcgen.runtime.records import ExternalSorter, StoredRun

LEAST_ROWS = 2**17  # the fewest records that are worth a score range, which must open every run
MAX_RANGES = 256  # the most score ranges
MAX_RUNS = 512  # the most runs that are cut into score ranges without being merged first


def how_many(n_rows: int, n_ranks: int) -> int:
    """Return the number of score ranges to cut n_rows records into, at most one for each rank."""
    return max(1, min(n_rows // LEAST_ROWS, n_ranks, MAX_RANGES))


@dataclass(frozen=True)
class ScoreRange:
    """The records of some runs that lie between two scores.

    Those scores are quantiles of the longest run, so the ranges are of similar size if that run is
    typical of all. Each run must begin at the first row of its file.
    """

    runs: list[StoredRun]
    top: int | None  # the most records that all the ranges have together
    which: int  # the number of this range, where 0 has the best scores
    of: int  # the number of ranges

    def records(self, folder: Path, max_rows: int) -> Iterator[np.ndarray]:
        """Yield this range's records in order, in chunks. The arguments are an ExternalSorter's."""
        n_stored = sum(map(len, self.runs))
        n_wanted = min(n_stored, self.top or n_stored)

        # Divide the wanted fraction of the longest run evenly. The boundaries are negated scores,
        # which rise along a run as bisect requires.
        longest = max(self.runs, key=len)
        with longest.opened() as dataset:

            def boundary(n_ranges_before: int) -> float:
                row = len(longest) * n_wanted * n_ranges_before // (n_stored * self.of)
                return -dataset[row]["score"]

            low = boundary(self.which) if self.which > 0 else -math.inf
            high = boundary(self.which + 1) if self.which + 1 < self.of else math.inf

        # The records before each piece belong to earlier ranges, and use up some of `top`.
        pieces = [self._cut(run, low, high) for run in self.runs if len(run)]
        n_still_wanted = n_wanted - sum(piece.start for piece in pieces)
        if n_still_wanted > 0:
            yield from ExternalSorter(folder, max_rows, n_still_wanted).merged(pieces)

    def _cut(self, run: StoredRun, low: float, high: float) -> StoredRun:
        """Return the piece of a run in which low < -score <= high."""
        with run.opened() as dataset:
            start = bisect.bisect_right(dataset, low, 0, len(run), key=_negated_score)
            stop = bisect.bisect_right(dataset, high, 0, len(run), key=_negated_score)
        if self.which == 0:
            start = 0  # the best score may be infinite, and so equal to the bound
        return replace(run, start=start, length=stop - start)


def _negated_score(record: np.void) -> float:
    return -record["score"]

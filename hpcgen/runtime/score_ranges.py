"""Cut the merge of some runs into consecutive portions, which different ranks can make."""

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcgen.runtime.records import ExternalSorter, StoredRun

LEAST_ROWS = 2**17  # of a portion, which must open every run
MOST_PORTIONS = 256
MOST_RUNS = 512


def how_many(n_rows: int, n_ranks: int) -> int:
    return max(1, min(n_rows // LEAST_ROWS, n_ranks, MOST_PORTIONS))


@dataclass(frozen=True)
class ScoreRange:
    """The records between two scores, which are quantiles of the longest run."""

    runs: list[StoredRun]
    top: int | None  # of the whole merge
    which: int  # from 0
    of: int

    def records(self, folder: Path, max_rows: int) -> Iterator[np.ndarray]:
        """As Spool.merged."""
        total, longest = sum(map(len, self.runs)), max(self.runs, key=len)
        n_rows = min(total, self.top or total)
        with longest.opened() as stored:
            edges = [-math.inf, math.inf]  # of negated scores, which rise
            for side, k in enumerate((self.which, self.which + 1)):
                if 0 < k < self.of:
                    edges[side] = -stored[len(longest) * n_rows * k // (total * self.of)]["score"]
        pieces = [self._cut(run, *edges) for run in self.runs if len(run)]
        if (room := n_rows - sum(piece.start for piece in pieces)) > 0:
            yield from ExternalSorter(folder, max_rows, room).merged(pieces)

    def _cut(self, run: StoredRun, low: float, high: float) -> StoredRun:
        with run.opened() as stored:
            start, stop = (
                bisect.bisect_right(stored, edge, 0, len(run), key=lambda own: -own["score"])
                for edge in (low, high)
            )
        start = start if self.which else 0  # the best score may be infinite
        return replace(run, start=start, length=stop - start)

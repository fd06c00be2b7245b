"""Cuts the merge of some runs into consecutive ranges of scores, which different ranks can merge.

The root chooses the boundaries, and each run is then read once, by any rank, to find where they cut
it. Records with equal scores fall in the same range, so the ranges put end to end are exactly the
whole merge. Runs and records are defined in runtime/records.py.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcgen.runtime.records import ExternalSorter, StoredRun

LEAST_ROWS = 2**17  # the fewest records that are worth a score range, which must open every run
MAX_RANGES = 1024  # the most score ranges
MAX_RUNS = 512  # the most runs that are cut into score ranges without being merged first
_READ_AT_ONCE = 2**14  # records


def how_many(n_rows: int, n_ranks: int) -> int:
    """Return the number of score ranges to cut n_rows records into, at most one for each rank."""
    return max(1, min(n_rows // LEAST_ROWS, n_ranks, MAX_RANGES))


def boundaries(runs: list[StoredRun], n_wanted: int, n_ranges: int) -> np.ndarray:
    """Return the n_ranges - 1 falling scores that divide the best n_wanted records of some runs.

    They are quantiles of the longest run, so the ranges are of similar size if that run is typical
    of all. A record with the score of a boundary belongs to the range before it.
    """
    longest = max(runs, key=len)
    n_stored = sum(map(len, runs))
    rows = np.array(
        [len(longest) * n_wanted * k // (n_stored * n_ranges) for k in range(1, n_ranges)], np.int64
    )
    found = [np.empty(0)]
    for start, scores in _score_batches(longest, int(rows.max(initial=0)) + 1):
        found.append(scores[rows[(start <= rows) & (rows < start + len(scores))] - start])
    return np.concatenate(found)


def cuts(run: StoredRun, boundaries: np.ndarray) -> np.ndarray:
    """Return the row of a run at which each range begins, and last the run's length."""
    n_before = np.zeros(len(boundaries), np.int64)
    for _, scores in _score_batches(run, len(run)):
        n_before += np.searchsorted(-scores, -boundaries, side="right")
        if not len(boundaries) or scores[-1] < boundaries[-1]:
            break
    return np.concatenate([[0], n_before, [len(run)]])


@dataclass(frozen=True)
class ScoreRange:
    """The records of some runs that lie between two scores."""

    runs: list[StoredRun]  # each of which begins at the first row of its file
    starts: list[int]  # the range's first row in each run
    stops: list[int]
    n_wanted: int  # the most records that all the ranges have together

    @classmethod
    def between(
        cls, runs: list[StoredRun], run_cuts: list[np.ndarray], n_wanted: int
    ) -> list["ScoreRange"]:
        """Return all the ranges, best first, given the cuts() of each run."""
        edges = itertools.pairwise(np.array(run_cuts).T.tolist())
        return [cls(runs, starts, stops, n_wanted) for starts, stops in edges]

    def records(self, folder: Path, max_rows: int) -> Iterator[np.ndarray]:
        """Yield this range's records in order, in chunks. The arguments are an ExternalSorter's."""
        pieces = [
            replace(run, start=start, length=stop - start)
            for run, start, stop in zip(self.runs, self.starts, self.stops, strict=True)
        ]
        # The records before each piece belong to earlier ranges.
        n_still_wanted = self.n_wanted - sum(self.starts)
        if n_still_wanted > 0:
            yield from ExternalSorter(folder, max_rows, n_still_wanted).merged(pieces)


def _score_batches(run: StoredRun, n_rows: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the first row and the scores of each batch of a run's first n_rows records."""
    if n_rows:
        with run.opened() as dataset:
            for start in range(0, n_rows, _READ_AT_ONCE):
                yield start, dataset[start : min(start + _READ_AT_ONCE, n_rows)]["score"]

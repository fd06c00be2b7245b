"""The result of a finished search: a merge of its segments, in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from hpcgen.jobs import Counts
from hpcgen.runtime import records, score_ranges
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.records import ExternalSorter, StoredRun
from hpcgen.runtime.score_ranges import ScoreRange

T = TypeVar("T")


@dataclass
class Findings:
    """Every rank has one, but only the root's has the records and counts."""

    comm: Communicator
    folder: Path  # of the segments, and for temporary files
    runs: list[StoredRun]
    counts: Counts
    top: int | None
    sorter_rows: int  # that a merge may hold in memory
    held: np.ndarray | None = None  # the records of all the runs, in order, if they are few
    n_score_ranges: int = 1  # into which the ranks will cut the merge

    @property
    def n_records(self) -> int:
        """The number of records in the result."""
        total = sum(map(len, self.runs))
        return min(total, self.top or total)

    def records(self, most: int | None = None) -> Iterator[np.ndarray]:
        """Yield the records in chunks, best first: all, or at most so many."""
        n_wanted = self.n_records if most is None else min(most, self.n_records)
        if n_wanted and self.held is not None:
            yield self.held[:n_wanted].copy()
        elif n_wanted:
            yield from ExternalSorter(self.folder, self.sorter_rows, n_wanted).merged(self.runs)

    def prepare_merge(self, may_split: bool, check: Callable[[], None]) -> None:
        """Let all ranks merge groups of files until so few are left that each is read only once.

        If may_split, a long result is also planned as several ranges of scores, for
        map_score_ranges.
        """
        comm = self.comm
        n_ranges = score_ranges.how_many(self.n_records, comm.size) if may_split else 1
        most_runs = score_ranges.MAX_RUNS if n_ranges > 1 else records.MAX_FAN_IN

        def merge(groups: Sequence[list[StoredRun]]) -> list[StoredRun]:
            return [
                ExternalSorter(self.folder, self.sorter_rows, self.top).joined(group, check)
                for group in groups
            ]

        while comm.size > 1:
            has_too_many = self.held is None and len(self.runs) > most_runs
            self.n_score_ranges, has_too_many = comm.broadcast((n_ranges, has_too_many))
            if not has_too_many:
                return
            starts = range(0, len(self.runs), records.MAX_FAN_IN)
            groups = [self.runs[start : start + records.MAX_FAN_IN] for start in starts]
            self.runs = _flattened(comm.gather(comm.share_out(groups, merge)))

    def map_score_ranges(self, use: Callable[[Iterator[np.ndarray]], T]) -> list[T]:
        """Let each range's records be used on some rank. The root gets the values, in order."""

        def use_each(chosen: Sequence[ScoreRange]) -> list[T]:
            return [use(scores.records(self.folder, self.sorter_rows)) for scores in chosen]

        comm = self.comm
        boundaries = comm.from_root(
            lambda: score_ranges.boundaries(self.runs, self.n_records, self.n_score_ranges)
        )

        def cut_each(runs: Sequence[StoredRun]) -> list[np.ndarray]:
            return [score_ranges.cuts(run, boundaries) for run in runs]

        cuts = _flattened(comm.gather(comm.share_out(self.runs, cut_each)))
        all_ranges = ScoreRange.between(self.runs, cuts, self.n_records)
        return _flattened(comm.gather(comm.share_out(all_ranges, use_each)))


def _flattened(by_rank: list[list[T]]) -> list[T]:
    return [value for rank_values in by_rank for value in rank_values]

"""What the segments of a search cover. All ranks share the reading: there may be thousands."""

import itertools
import logging
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from hpcgen.errors import InputError
from hpcgen.runtime import ranges, segments
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.parts import DISCARDED, Parts, discard_if_damaged
from hpcgen.runtime.records import StoredRun
from hpcgen.runtime.segments import Segment

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CompletedTasks:
    """Neighbours on a ring did neighbouring tasks, so that joining theirs adds no ranges."""

    runs: list[StoredRun] = field(default_factory=list)
    tasks: list[range] = field(default_factory=list)
    n_tasks: int = 0  # counted once for each segment that has it
    tally: Counter[str] = field(default_factory=Counter)
    cutoff: float = -math.inf
    discarded: list[Path] = field(default_factory=list)

    @classmethod
    def take(cls, comm: Communicator, parts: Parts, verify: bool) -> "CompletedTasks":
        """The root gets it. Damaged and redundant files are deleted; verify reads all records."""
        paths = sorted(
            parts.folder.glob(segments.PATTERN) if comm.is_root else (), key=segments.writer_of
        )
        if not comm.any(bool(paths)):
            return cls()
        by_writer = [list(own) for _, own in itertools.groupby(paths, segments.writer_of)]
        count = partial(cls._count, parts.digest, verify)
        whole = comm.reduce(comm.share_out(by_writer, count), cls.joined)

        def conclude() -> "CompletedTasks":
            for path in whole.discarded:
                log.warning(DISCARDED, path)
            if whole.n_tasks == ranges.size(whole.tasks):
                return whole
            return count([[run.path for run in whole.runs]])

        return comm.on_root(conclude) or cls()

    def joined(self, other: "CompletedTasks") -> "CompletedTasks":
        return CompletedTasks(
            self.runs + other.runs,
            ranges.union(self.tasks + other.tasks),
            self.n_tasks + other.n_tasks,
            self.tally + other.tally,
            max(self.cutoff, other.cutoff),
            self.discarded + other.discarded,
        )

    @classmethod
    def _count(cls, plan: str, verify: bool, groups: Sequence[list[Path]]) -> "CompletedTasks":
        if len(groups) <= 1:
            return cls._disjoint(plan, verify, groups[0] if groups else ())
        halves = groups[: len(groups) // 2], groups[len(groups) // 2 :]
        return cls.joined(*(cls._count(plan, verify, own) for own in halves))

    @classmethod
    def _disjoint(cls, plan: str, verify: bool, paths: Iterable[Path]) -> "CompletedTasks":
        """A rank that is killed while it merges leaves the old segments beside the new one."""
        sound, kept = [], cls()
        for path in paths:
            try:
                own = Segment.read(path, plan, verify)
                sound.append(
                    cls([own.run], own.tasks, ranges.size(own.tasks), own.tally, own.cutoff)
                )
            except InputError as error:
                discard_if_damaged(path, error)
                kept.discarded.append(path)
        for one in sorted(sound, key=lambda own: -own.n_tasks):
            if (both := kept.joined(one)).n_tasks == ranges.size(both.tasks):
                kept = both
            else:
                one.runs[0].path.unlink(missing_ok=True)
        return kept

"""Finds what the segments of a search cover. They may be thousands, so all ranks read them."""

import itertools
import logging
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from hpcgen.errors import InputError
from hpcgen.runtime import ranges
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.parts import DISCARDED, PartsFolder, discard_if_damaged
from hpcgen.runtime.records import StoredRun
from hpcgen.runtime.segments import Segment, writer_of

log = logging.getLogger(__name__)

MOST_HELD_BYTES = 2**20


@dataclass(frozen=True)
class CompletedTasks:
    """The tasks that some segments hold, with their records' files and their summed counts."""

    runs: list[StoredRun] = field(default_factory=list)
    tasks: list[range] = field(default_factory=list)
    n_tasks: int = 0  # a task is counted once for each segment that has it
    counts: Counter[str] = field(default_factory=Counter)
    cutoff: float = -math.inf
    discarded: list[Path] = field(default_factory=list)
    # The bytes of the runs' records, unless those pass MOST_HELD_BYTES. They travel to the root
    # with the rest, which spares a short result a merge of thousands of files.
    held: bytes | None = b""

    @classmethod
    def find(cls, comm: Communicator, parts: PartsFolder, verify: bool) -> "CompletedTasks":
        """Return the completed tasks of a whole folder. All ranks call this.

        Only the root's result is filled in. The other ranks get just the cutoff.

        Damaged and redundant files are deleted. verify reads all records, and not only the lists.
        """
        names = sorted(parts.segment_names(), key=writer_of) if comm.is_root else []
        if verify and not comm.any(bool(names)):  # as is likely before a search
            return cls()

        # Neighbours on a ring did neighbouring tasks, so joining in rank order adds no ranges.
        by_writer = [list(group) for _, group in itertools.groupby(names, writer_of)]
        read = partial(_read_groups, parts, verify)
        completed = comm.reduce(comm.share_out(by_writer, read), cls.joined)

        def conclude() -> float:
            nonlocal completed
            for path in completed.discarded:
                log.warning(DISCARDED, path)
            if completed.has_repeats:  # among different ranks' files, which is rare
                completed = read([[run.path.name for run in completed.runs]])
            return completed.cutoff

        cutoff = comm.from_root(conclude)
        return completed if comm.is_root else cls(cutoff=cutoff)

    @property
    def has_repeats(self) -> bool:
        return self.n_tasks != ranges.size(self.tasks)

    def joined(self, other: "CompletedTasks") -> "CompletedTasks":
        held = None if self.held is None or other.held is None else self.held + other.held
        return CompletedTasks(
            self.runs + other.runs,
            ranges.union(self.tasks + other.tasks),
            self.n_tasks + other.n_tasks,
            self.counts + other.counts,
            max(self.cutoff, other.cutoff),
            self.discarded + other.discarded,
            held if held is not None and len(held) <= MOST_HELD_BYTES else None,
        )


def _read_groups(parts: PartsFolder, verify: bool, groups: Sequence[list[str]]) -> CompletedTasks:
    """Read each group of segments, and join them by halves, which keeps the ranges few."""
    if len(groups) <= 1:
        return _read_without_repeats(parts, verify, groups[0] if groups else ())
    middle = len(groups) // 2
    first_half = _read_groups(parts, verify, groups[:middle])
    return first_half.joined(_read_groups(parts, verify, groups[middle:]))


def _read_without_repeats(parts: PartsFolder, verify: bool, names: Iterable[str]) -> CompletedTasks:
    """Read some segments, and delete any whose tasks a larger one has too.

    A rank that is killed while it merges leaves its old segments beside the new one.
    """
    kept = CompletedTasks()
    sound: list[Segment] = []
    digest = parts.digest
    room = MOST_HELD_BYTES
    for name in names:
        path = parts.path / name
        try:
            sound.append(Segment.read(path, digest, verify, room))
            room -= len(sound[-1].held or b"")
        except InputError as error:
            discard_if_damaged(path, error)
            kept.discarded.append(path)

    for segment in sorted(sound, key=lambda segment: -ranges.size(segment.tasks)):
        n_tasks = ranges.size(segment.tasks)
        joined = kept.joined(
            CompletedTasks(
                [segment.run],
                segment.tasks,
                n_tasks,
                segment.counts,
                segment.cutoff,
                held=segment.held,
            )
        )
        if joined.has_repeats:
            segment.run.path.unlink(missing_ok=True)
        else:
            kept = joined
    return kept

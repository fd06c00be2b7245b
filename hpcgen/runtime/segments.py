"""Segments: the files that hold the records and counts of a search's finished tasks.

The output is the checkpoint. A segment is sorted, so the result is a merge of all segments, and it
names its tasks, so a resumed run knows what is left. It appears by a rename, and never changes.
"""

import json
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.jobs import TESTS, TaskContext
from hpcgen.runtime import ranges, records
from hpcgen.runtime.cutoff import Cutoff
from hpcgen.runtime.parts import PartsFolder, SaveTimer
from hpcgen.runtime.records import ExternalSorter

_SMALL_SEGMENT = 2**16  # records; up to this size, a segment is merged even into a tiny next one
_LARGE_SEGMENT = 2**22  # records; no merge is this large, since nothing is saved during one
_VERIFIED_AT_ONCE = 2**16  # records


def writer_of(name: str) -> tuple[int, str]:
    """Return a key that groups segments' names by the rank that wrote them, in the ranks' order."""
    rank = name.partition("-")[0]
    return len(rank), rank


@dataclass(frozen=True)
class Segment:
    """One closed file with all that some finished tasks kept."""

    run: records.StoredRun
    tasks: list[range]
    counts: Counter[str]  # summed over those tasks
    cutoff: float  # that the search had reached
    held: bytes | None = None  # its records, if they were read and kept

    @classmethod
    def write(
        cls,
        parts: PartsFolder,
        rank: int,
        chunks: Iterable[np.ndarray],
        tasks: list[range],
        counts: Counter[str],
        cutoff: float,
    ) -> "Segment":
        """Store sorted chunks of records, which are all that these tasks kept."""
        path = parts.path / f"rank{rank}-{secrets.token_hex(6)}.h5"
        with storage.publishing(path) as draft, records.FORMAT.create(draft) as file:
            length = records.write_run(file, chunks)
            # These are datasets, since attributes have no checksum.
            about = {"plan": parts.digest, "length": length, "tally": counts, "cutoff": cutoff}
            text = bytearray(json.dumps(about), "ascii")
            file.create_dataset("about", data=text, fletcher32=True)
            bounds = np.array([(span.start, span.stop) for span in tasks], np.int64)
            file.create_dataset("tasks", data=bounds, fletcher32=True)
        return cls(records.StoredRun(path, length), tasks, counts, cutoff)

    @classmethod
    def read(cls, path: Path, plan_digest: str, verify: bool, most_held: int = 0) -> "Segment":
        """Return the segment in a file, or raise InputError if it is damaged or of another plan.

        verify reads every record. The records are held if they take no more than most_held bytes.
        """
        with records.FORMAT.open(path) as file, records.FORMAT.reading(path):
            about = json.loads(file["about"][:].tobytes())
            tasks = [range(*bounds) for bounds in file["tasks"][:].tolist()]
            if about["plan"] != plan_digest:
                raise InputError(f"{path} belongs to another run.")
            stored = file.get("records", np.empty(0))
            if about["length"] != len(stored):
                raise InputError(f"{path} is damaged.")
            held = stored[:].tobytes() if stored.nbytes <= most_held else None
            if verify and held is None:  # HDF5 checks each chunk as it is read
                for start in range(0, about["length"], _VERIFIED_AT_ONCE):
                    stored[start : start + _VERIFIED_AT_ONCE]
        run = records.StoredRun(path, about["length"])
        return cls(run, tasks, Counter(about["tally"]), about["cutoff"], held)


class _SortingContext(TaskContext):
    """The context of one task, whose records wait in a sorter until the task has ended."""

    def __init__(self, sorter: ExternalSorter, cutoff: Cutoff) -> None:
        def emit(batch: np.ndarray) -> None:
            cutoff.observe(batch["score"])
            sorter.add(batch)

        super().__init__(emit, lambda: cutoff.value)
        self.sorter = sorter


class SegmentWriter:
    """Collects the results of one rank's threads, and writes a segment every few seconds."""

    def __init__(self, parts: PartsFolder, rank: int, cutoff: Cutoff, sorter_rows: int) -> None:
        self.seconds = 0.0  # that threads took to write
        self._parts = parts
        self._rank = rank
        self._cutoff = cutoff
        self._sorter_rows = sorter_rows
        self._timer = SaveTimer()

        self._pending_lock = threading.Lock()  # guards what is finished and not yet saved
        self._pending_records = self._new_sorter()
        self._pending_tasks: list[range] = []
        self._pending_counts: Counter[str] = Counter()
        self._is_broken = False
        self._is_closed = False

        self._writing_lock = threading.Lock()  # lets one thread write at a time
        self._written: list[Segment] = []

    def new_context(self) -> TaskContext:
        return _SortingContext(self._new_sorter(), self._cutoff)

    def keep(self, tasks: range, context: TaskContext) -> int:
        """Take the records and counts of finished tasks, and return their number of tests."""
        assert isinstance(context, _SortingContext)
        assert not context.arrays, "a search keeps records and counts, but no arrays"
        with self._pending_lock:
            if self._is_broken or self._is_closed:
                return 0
            self._is_broken = True  # stays so if absorbing fails half-way, on a full disk
            self._pending_records.absorb(context.sorter)
            self._is_broken = False
            self._pending_tasks.append(tasks)
            self._pending_counts.update(context.counts)
            is_due = self._timer.is_due()
        if is_due:
            self.save()
        return context.counts[TESTS]

    def close(self) -> None:
        """Save the finished tasks. One that was abandoned, and ends later, is then dropped."""
        with self._pending_lock:
            self._is_closed = True
        self.save()

    def save(self) -> None:
        """Write the finished tasks as a segment. Any thread may call this."""
        with self._writing_lock:
            with self._pending_lock:
                if self._is_broken or not self._pending_tasks:
                    return
                sorter = self._pending_records
                tasks = self._pending_tasks
                counts = self._pending_counts
                self._pending_records = self._new_sorter()
                self._pending_tasks = []
                self._pending_counts = Counter()

            # Taking in earlier segments of up to twice the size leaves few files.
            start = time.monotonic()
            replaced = []
            n_records = len(sorter)
            while self._written and _should_merge(len(self._written[-1].run), n_records):
                older = self._written.pop()
                replaced.append(older)
                n_records += len(older.run)
                tasks += older.tasks
                counts.update(older.counts)

            chunks = sorter.merged(older.run for older in replaced)
            segment = Segment.write(
                self._parts, self._rank, chunks, ranges.union(tasks), counts, self._cutoff.value
            )
            self._written.append(segment)
            for older in replaced:
                older.run.path.unlink(missing_ok=True)
            self.seconds += time.monotonic() - start

    def _new_sorter(self) -> ExternalSorter:
        return ExternalSorter(self._parts.path, self._sorter_rows, self._cutoff.top)


def _should_merge(n_older: int, n_newer: int) -> bool:
    return n_older <= max(2 * n_newer, _SMALL_SEGMENT) and n_older + n_newer < _LARGE_SEGMENT

"""PREFIX.parts/: a plan, and each rank's results so far, which are also the checkpoint."""

import contextlib
import hashlib
import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen import storage
from hpcgen.errors import HpcgenError, InputError
from hpcgen.runtime import ranges, segments
from hpcgen.runtime.records import ExternalSorter
from hpcgen.runtime.segments import Segment
from hpcgen.runtime.selection import Cutoff

log = logging.getLogger(__name__)

PLAN_VERSION = 1
_PLAN = "plan.json"
NOTES = "notes.json"  # what the root has concluded from jobs whose files are gone
FIRST_CHECKPOINT_SECONDS = 2.0  # the interval doubles from this to the next
CHECKPOINT_SECONDS = 20.0
_SMALL_SEGMENT = 2**16  # records; so few are always merged into the next segment
_LARGE_SEGMENT = 2**22  # and so many never are, since nothing is saved during a merge


@dataclass(frozen=True)
class Parts:
    """A job's folder. Its methods are for the root, with the lock on the output held."""

    folder: Path
    identity: dict[str, Any]  # all that the results depend on, under names that users know
    layout: dict[str, int]  # what the task numbers mean

    @classmethod
    def open(
        cls, folder: Path, identity: dict[str, Any], layout: dict[str, int], restart: bool
    ) -> "Parts":
        """Start a job, or take up an unfinished one with the layout that it began with."""
        parts, path = cls(folder, identity, layout), folder / _PLAN
        with storage.writing(folder):
            folder.mkdir(exist_ok=True)
        if path.exists() and not restart:
            parts._remove_files(f".*{storage.DRAFT_SUFFIX}")
            return cls(folder, identity, _read_layout(path, identity))
        parts._empty()
        plan = {"format_version": PLAN_VERSION, "identity": identity, "layout": layout}
        with storage.publishing(path) as draft:
            draft.write_text(json.dumps(plan, indent=2))
        return parts

    def stage(self, name: str) -> "Parts":
        """For a second search of the same run, in a folder within this one."""
        return Parts.open(
            self.folder / name, self.identity | {"the stage": name}, self.layout, False
        )

    @property
    def digest(self) -> str:
        text = json.dumps([self.identity, self.layout], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def write_notes(self, notes: Any) -> None:
        with storage.publishing(self.folder / NOTES) as draft:
            draft.write_text(json.dumps({"seal": self._seal(notes), "notes": notes}))

    def read_notes(self) -> Any:
        """None if there are none, or none to trust."""
        path = self.folder / NOTES
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            stored = json.loads(path.read_text())
            if stored["seal"] == self._seal(stored["notes"]):
                return stored["notes"]
        if path.exists():
            log.warning("%s is damaged or from another run; its work is redone.", path)
        return None

    def _seal(self, notes: Any) -> str:
        return hashlib.sha256(json.dumps([self.digest, notes]).encode()).hexdigest()

    def remove(self) -> None:
        self._empty()
        with contextlib.suppress(OSError):  # it holds something that is not ours
            self.folder.rmdir()

    def _empty(self) -> None:
        for plan in list(self.folder.glob(f"*/{_PLAN}")):
            Parts(plan.parent, {}, {}).remove()
        self._remove_files(segments.PATTERN, "task-*.h5", "*.arrays.h5", NOTES)
        self._remove_files(f".*{storage.DRAFT_SUFFIX}", _PLAN)

    def _remove_files(self, *patterns: str) -> None:
        with storage.writing(self.folder):
            for pattern in patterns:
                for path in list(self.folder.glob(pattern)):
                    path.unlink(missing_ok=True)


def _read_layout(path: Path, identity: dict[str, Any]) -> dict[str, int]:
    cure = "add --restart to discard that work"
    try:
        plan = json.loads(path.read_text())
        if plan["format_version"] > PLAN_VERSION:
            raise HpcgenError(f"A newer hpcgen wrote {path}. Upgrade hpcgen, or {cure}.")
        stored, layout = dict(plan["identity"]), dict(plan["layout"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise HpcgenError(f"{path} cannot be read. Restore it, or {cure}.") from error
    if changed := [name for name in stored | identity if stored.get(name) != identity.get(name)]:
        raise HpcgenError(
            f"{path.parent} holds unfinished work of a different run (it differs in: "
            f"{', '.join(changed)}). Repeat the first command, choose another --out, or {cure}."
        )
    return layout


DISCARDED = "%s is damaged or from another run; its tasks are redone."


def discard_if_damaged(path: Path, error: InputError) -> None:
    """Delete a damaged part. Raise the error if it cannot be read for any other reason."""
    is_whole = isinstance(error.__cause__, OSError) and error.__cause__.errno
    if is_whole or isinstance(error, storage.NewerFormatError | storage.FileInUseError):
        raise error
    path.unlink(missing_ok=True)


def has_plan(folder: Path) -> bool:
    return (folder / _PLAN).exists()


def foreign_files(folder: Path) -> list[Path]:
    """Return the files that a run might delete from a folder of that name that is not ours."""
    if has_plan(folder) or not folder.is_dir():
        return []
    foreign = [
        path
        for path in sorted(folder.glob("*.h5"))
        if not storage.format_name(path, even_if_damaged=True)
    ]
    if (notes := folder / NOTES).is_file() and not notes.read_bytes().startswith(b'{"seal": '):
        foreign.append(notes)
    return foreign


def saved_work(folder: Path) -> set[tuple[str, int]]:
    """Return the name and size of each file in the folder that spares a later run some work."""
    saved = set()
    for path in [*folder.glob("[!.]*.h5"), *folder.glob("*/[!.]*.h5"), folder / NOTES]:
        with contextlib.suppress(OSError):
            saved.add((path.name, path.stat().st_size))
    return saved


def lacking(folder: Path, n_tasks: int) -> HpcgenError:
    return HpcgenError(
        f"{folder} lacks the results of {n_tasks:,} finished tasks. "
        "See that every rank reaches that same folder, and run the command again."
    )


class CheckpointClock:
    def __init__(self) -> None:
        self._interval = FIRST_CHECKPOINT_SECONDS
        self._due = time.monotonic() + self._interval

    def strikes(self) -> bool:
        if time.monotonic() < self._due:
            return False
        self._interval = min(2 * self._interval, CHECKPOINT_SECONDS)
        self._due = time.monotonic() + self._interval
        return True


def _should_merge(n_older: int, n_newer: int) -> bool:
    return n_older <= max(2 * n_newer, _SMALL_SEGMENT) and n_older + n_newer < _LARGE_SEGMENT


class PartWriter:
    """Keeps the results of one rank's threads, and writes a segment every few seconds."""

    def __init__(self, parts: Parts, rank: int, cutoff: Cutoff, spool_rows: int) -> None:
        self._parts, self._rank, self._cutoff, self._spool_rows = parts, rank, cutoff, spool_rows
        self._pending_lock, self._writing_lock = threading.Lock(), threading.Lock()
        self._pending = self._new_spool()
        self._tasks: list[range] = []
        self._tally: Counter[str] = Counter()
        self._written: list[Segment] = []
        self._clock = CheckpointClock()
        self._is_broken = self._is_closed = False
        self.seconds = 0.0  # that threads took to write

    def keep(self, task: int, batches: Iterable[np.ndarray], tally: Counter[str]) -> None:
        """Draw all of a task's records from batches, and then take its tally as final."""
        spool = self._new_spool()
        for batch in batches:
            self._cutoff.observe(batch["score"])
            spool.add(batch)
        with self._pending_lock:
            if self._is_broken or self._is_closed:
                return
            self._is_broken = True  # stays so if absorbing fails half-way, on a full disk
            self._pending.absorb(spool)
            self._is_broken = False
            self._tasks.append(range(task, task + 1))
            self._tally.update(tally)
            if not self._clock.strikes():
                return
        self.checkpoint()

    def close(self) -> None:
        """Save the finished tasks. One that was abandoned, and ends later, is then dropped."""
        with self._pending_lock:
            self._is_closed = True
        self.checkpoint()

    def checkpoint(self) -> None:
        with self._writing_lock:
            with self._pending_lock:
                if self._is_broken or not self._tasks:
                    return
                spool, tasks, tally = self._pending, self._tasks, self._tally
                self._pending, self._tasks, self._tally = self._new_spool(), [], Counter()

            # Taking in segments of up to twice the size leaves few files.
            older, length, start = [], len(spool), time.monotonic()
            while self._written and _should_merge(len(self._written[-1].run), length):
                older.append(self._written.pop())
                length += len(older[-1].run)
                tasks += older[-1].tasks
                tally.update(older[-1].tally)
            chunks = spool.merged(segment.run for segment in older)
            where = self._parts.folder, self._rank, self._parts.digest
            segment = Segment.write(*where, chunks, ranges.union(tasks), tally, self._cutoff.value)
            self._written.append(segment)
            for replaced in older:
                replaced.run.path.unlink(missing_ok=True)
            self.seconds += time.monotonic() - start

    def _new_spool(self) -> ExternalSorter:
        return ExternalSorter(self._parts.folder, self._spool_rows, self._cutoff.top)

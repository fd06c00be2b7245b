"""The folder PREFIX.parts/, and the plan in it that says which run its files belong to."""

import contextlib
import fnmatch
import hashlib
import json
import logging
import os
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcgen import storage
from hpcgen.errors import HpcgenError, InputError
from hpcgen.runtime.comm import Communicator

log = logging.getLogger(__name__)

PLAN_VERSION = 1
SEGMENT_PATTERN = "rank*-*.h5"
SHARD_SUFFIX = ".arrays.h5"
STAGED = "result"  # begins the names of one trait's finished files, in a run of several
NOTES = "notes.json"  # what the root has concluded from jobs whose files are gone
DISCARDED = "%s is damaged or from another run; its tasks are redone."

FIRST_CHECKPOINT_SECONDS = 2.0  # the interval between saves doubles up to CHECKPOINT_SECONDS
CHECKPOINT_SECONDS = 20.0

_PLAN = "plan.json"
_DRAFTS = f".*{storage.DRAFT_SUFFIX}"

Identity = dict[str, Any]  # all that the results depend on, under names that users know
Layout = dict[str, int]  # the sizes that give task numbers their meaning
# Given a stored identity and a differing one, returns any sentences on how to resume the former.
Advice = Callable[[Identity, Identity], list[str]]


@dataclass(frozen=True)
class PartsFolder:
    """A folder with a plan, which only the root changes, and only with the lock on the output."""

    path: Path
    identity: Identity
    layout: Layout
    is_new: bool = True  # whether this attempt made the plan

    @classmethod
    def open(
        cls,
        path: Path,
        identity: Identity,
        layout: Layout,
        restart: bool,
        advise: Advice = lambda stored, wanted: [],
    ) -> "PartsFolder":
        """Start a plan, or take up an unfinished one with the layout that it began with."""
        folder = cls(path, identity, layout)
        with storage.writing(path):
            path.mkdir(exist_ok=True)
        if has_plan(path) and not restart:
            folder._remove_files(_DRAFTS)
            return cls(path, *_read_plan(path / _PLAN, identity, advise), is_new=False)

        folder._empty()
        plan = {"format_version": PLAN_VERSION, "identity": identity, "layout": layout}
        with storage.publishing(path / _PLAN) as draft:
            draft.write_text(json.dumps(plan, indent=2))
        return folder

    def subfolder(self, name: str) -> "PartsFolder":
        """Open a folder within this one, for a second search of the same run."""
        identity = self.identity | {"the stage": name}
        return PartsFolder.open(self.path / name, identity, self.layout, restart=False)

    @property
    def digest(self) -> str:
        """The plan's digest, which every file of saved work carries."""
        text = json.dumps([self.identity, self.layout], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def segment_names(self) -> list[str]:
        """Return the names of the segments in this folder."""
        return self._names(SEGMENT_PATTERN)

    def write_notes(self, notes: Any) -> None:
        """Store a small value that JSON can hold, in place of any earlier one."""
        with storage.publishing(self.path / NOTES) as draft:
            draft.write_text(json.dumps({"seal": self._seal(notes), "notes": notes}))

    def read_notes(self) -> Any:
        """Return the stored notes, or None if there are none or they cannot be trusted."""
        path = self.path / NOTES
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            stored = json.loads(path.read_text())
            if stored["seal"] == self._seal(stored["notes"]):
                return stored["notes"]
        if path.exists():
            log.warning("%s is damaged or from another run; its work is redone.", path)
        return None

    def remove(self) -> None:
        """Delete the plan and the saved work, and the folder unless it holds anything else."""
        self._empty()
        with contextlib.suppress(OSError):
            self.path.rmdir()

    def remove_together(self, comm: Communicator) -> None:
        """As remove(), with the segments and their merges divided up. All ranks call this."""
        # The merges are few and large, so they are spread evenly among the segments.
        names = self._names(SEGMENT_PATTERN, _DRAFTS) if comm.is_root else []
        random.Random(0).shuffle(names)
        for name in comm.deal(names):
            with contextlib.suppress(OSError):  # the root then tries too, and reports any failure
                (self.path / name).unlink()
            comm.supervisor.tick()
        comm.any(False)  # so that the root does not repeat what the others are still doing
        comm.on_root(self.remove)

    def _names(self, *patterns: str) -> list[str]:
        """Return the names that match some patterns. A folder that cannot be listed has none."""
        try:
            names = os.listdir(self.path)
        except OSError:
            return []
        return [name for pattern in patterns for name in fnmatch.filter(names, pattern)]

    def _seal(self, notes: Any) -> str:
        return hashlib.sha256(json.dumps([self.digest, notes]).encode()).hexdigest()

    def _empty(self) -> None:
        for inner_plan in list(self.path.glob(f"*/{_PLAN}")):
            PartsFolder(inner_plan.parent, {}, {}).remove()
        if has_plan(self.path.parent):  # only a folder within a run's has such files
            self._remove_files(f"{STAGED}.*")
        # The plan goes last, so that a kill leaves no saved work without one.
        self._remove_files(SEGMENT_PATTERN, f"*{SHARD_SUFFIX}", NOTES, _DRAFTS, _PLAN)

    def _remove_files(self, *patterns: str) -> None:
        with storage.writing(self.path):
            for pattern in patterns:
                for path in list(self.path.glob(pattern)):
                    path.unlink(missing_ok=True)


def differences(identity: Identity, other: Identity) -> list[str]:
    """Return the names in which two identities differ.

    An absent name is the same as None or False, so a new option that is unused refuses no resume.
    """

    def value(entries: Identity, name: str) -> Any:
        return None if entries.get(name) is False else entries.get(name)

    return [name for name in identity | other if value(identity, name) != value(other, name)]


def _read_plan(path: Path, identity: Identity, advise: Advice) -> tuple[Identity, Layout]:
    """Return a stored plan, if it is of the run with this identity.

    The stored identity is kept as it is spelled there, since the saved work carries its digest.
    """
    cure = "add --restart to discard that work"
    try:
        plan = json.loads(path.read_text())
        if plan["format_version"] > PLAN_VERSION:
            raise HpcgenError(f"A newer hpcgen wrote {path}. Upgrade hpcgen, or {cure}.")
        stored = dict(plan["identity"])
        layout = dict(plan["layout"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise HpcgenError(f"{path} cannot be read. Restore it, or {cure}.") from error
    if changed := differences(stored, identity):
        advice = " ".join(advise(stored, identity))
        options = f"{advice} Or" if advice else "Repeat the first command,"
        raise HpcgenError(
            f"{path.parent} holds unfinished work of a different run (it differs in: "
            f"{', '.join(changed)}). {options} choose another --out, or {cure}."
        )
    return stored, layout


def discard_if_damaged(path: Path, error: InputError) -> None:
    """Delete a damaged part. Raise the error if it cannot be read for any other reason."""
    is_system_error = isinstance(error.__cause__, OSError) and error.__cause__.errno
    if is_system_error or isinstance(error, storage.NewerFormatError | storage.FileInUseError):
        raise error
    path.unlink(missing_ok=True)


def has_plan(folder: Path) -> bool:
    return (folder / _PLAN).exists()


def stored_identity(folder: Path) -> Identity:
    """Return the identity in a folder's plan, or {} if it is unreadable, which open() reports."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return dict(json.loads((folder / _PLAN).read_text())["identity"])
    return {}


def foreign_files(folder: Path) -> list[Path]:
    """Return other people's files that a run might delete if it took a folder as PREFIX.parts/.

    A folder with a plan is ours, and has no such files.
    """
    if has_plan(folder) or not folder.is_dir():
        return []
    foreign = [
        path
        for path in sorted(folder.glob("*.h5"))
        if not storage.format_name(path, even_if_damaged=True)
    ]
    notes = folder / NOTES
    if notes.is_file() and not notes.read_bytes().startswith(b'{"seal": '):
        foreign.append(notes)
    return foreign


def saved_work(folder: Path) -> set[tuple[str, int]]:
    """Return the name and size of each file in the folder that spares a later run some work."""
    saved = set()
    for path in [*folder.rglob("[!.]*.h5"), *folder.rglob(NOTES)]:
        with contextlib.suppress(OSError):
            saved.add((str(path.relative_to(folder)), path.stat().st_size))
    return saved


def lacking(folder: Path, n_tasks: int) -> HpcgenError:
    """Return the error for finished tasks whose files the root cannot find."""
    return HpcgenError(
        f"{folder} lacks the results of {n_tasks:,} finished tasks. "
        "See that every rank reaches that same folder, and run the command again."
    )


class SaveTimer:
    """Says when a rank should save its finished tasks: soon at first, and then less often."""

    def __init__(self) -> None:
        self._interval = FIRST_CHECKPOINT_SECONDS
        self._due = time.monotonic() + self._interval

    def is_due(self) -> bool:
        """Return whether it is time to save, and if so, start the next interval."""
        if time.monotonic() < self._due:
            return False
        self._interval = min(2 * self._interval, CHECKPOINT_SECONDS)
        self._due = time.monotonic() + self._interval
        return True

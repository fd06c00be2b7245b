"""Keeps the state of an iterative method in PREFIX.parts/, so that it stops and resumes."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.jobs import Arrays
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.parts import SHARD_SUFFIX, PartsFolder, SaveTimer

# If a save takes t seconds, the next starts no sooner than this many times t after it began.
_WORK_PER_SAVE = 20
_RESULT = "result"


class StoredJournal:
    """The root's jobs.Journal. Each entry has its own store, in which a task is a version."""

    def __init__(self, parts: PartsFolder, name: str) -> None:
        self._parts = parts
        self._name = name
        self._unsaved: dict[str, Arrays] = {}
        self._timer = SaveTimer()
        self._earliest_save = 0.0
        self.has_advanced = False  # whether this attempt has noted anything

    @property
    def has_entries(self) -> bool:
        return bool(self._shards())

    def recall(self, entry: str) -> Arrays | None:
        if entry in self._unsaved:
            return self._unsaved[entry]
        store = self._store(entry)
        store.find_tasks(verify=True)
        return store.read(max(store.shard_of)) if store.shard_of else None

    def note(self, entry: str, state: Arrays) -> None:
        self._unsaved[entry] = state
        self.has_advanced = True
        if time.monotonic() > self._earliest_save and self._timer.is_due():
            self.save()

    def once(self, entry: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        if stored := self.recall(entry):
            return stored[_RESULT]
        result = make()
        for working in [name for name in self._unsaved if name.startswith(f"{entry}.")]:
            del self._unsaved[working]
        self.note(entry, {_RESULT: result})
        return result

    def save(self) -> None:
        """Write what has been noted since the last time. A kill leaves either version of each."""
        start = time.monotonic()
        for entry, state in self._unsaved.items():
            store = self._store(entry)
            store.find_tasks(verify=False)
            store.write(rank=0, results={max(store.shard_of, default=0) + 1: state})
            with storage.writing(self._parts.path):
                for path in store.shard_of.values():
                    path.unlink()
        self._unsaved.clear()
        self._earliest_save = start + _WORK_PER_SAVE * (time.monotonic() - start)

    def remove(self) -> None:
        """Delete all the entries, once the method's result is stored."""
        self._unsaved.clear()
        with storage.writing(self._parts.path):
            for path in self._shards():
                path.unlink()

    def _shards(self) -> list[Path]:
        return list(self._parts.path.glob(f"{self._name}.*{SHARD_SUFFIX}"))

    def _store(self, entry: str) -> ArrayStore:
        return ArrayStore(self._parts, f"{self._name}.{entry}")

"""Shards: the files that hold the arrays of a job's finished tasks, several tasks to a file."""

import functools
import itertools
import json
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from isal.isal_zlib import crc32

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.jobs import Arrays, TaskContext
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.parts import (
    DISCARDED,
    SHARD_SUFFIX,
    PartsFolder,
    SaveTimer,
    discard_if_damaged,
)

log = logging.getLogger(__name__)

FORMAT = storage.Hdf5Format(
    "hpcgen arrays of a finished task", 2, "Run the same command again, which redoes that part."
)
WAITING_BYTES = 2**23  # a rank writes its results once they are so large, or every few seconds


class _Entry(NamedTuple):
    """Where one array lies among a shard's bytes."""

    start: int
    dtype: str
    shape: list[int]
    crc: int  # a CRC-32 of the bytes, which is three times as fast as HDF5's own checksum


_Index = dict[int, dict[str, _Entry]]  # by task and name


@dataclass
class ArrayStore:
    """The shards of one job. It can be sent to another rank, which may then read them."""

    parts: PartsFolder
    name: str  # one word, which tells the job from the others in the same folder
    shard_of: dict[int, Path] = field(default_factory=dict)  # for each task that has been found

    def write(self, rank: int, results: dict[int, Arrays]) -> None:
        """Store the arrays of some tasks as a new shard."""
        path = self.parts.path / f"{self.name}-{rank}-{secrets.token_hex(6)}{SHARD_SUFFIX}"
        n_bytes = sum(array.nbytes for arrays in results.values() for array in arrays.values())
        index: _Index = {task: {} for task in results}
        with storage.publishing(path) as draft, FORMAT.create(draft) as file:
            content = file.create_dataset("bytes", (n_bytes,), np.uint8)
            start = 0
            for task, arrays in results.items():
                for name, array in arrays.items():
                    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
                    content[start : start + len(raw)] = raw
                    crc = crc32(raw.data)
                    index[task][name] = _Entry(start, array.dtype.str, list(array.shape), crc)
                    start += len(raw)
            about = json.dumps({"job": [self.parts.digest, self.name], "tasks": index})
            file.create_dataset("about", data=bytearray(about, "ascii"), fletcher32=True)

    def read(self, task: int, is_wanted: Callable[[str], bool] = bool) -> Arrays:
        """Return the arrays of a task: all, or those whose names are wanted."""
        return next(self.read_each([task], is_wanted))

    def read_each(
        self, tasks: Iterable[int], is_wanted: Callable[[str], bool] = bool
    ) -> Iterator[Arrays]:
        """Yield the arrays of each task in turn. Consecutive tasks share one opening of a shard."""
        for path, shard_tasks in itertools.groupby(tasks, self.shard_of.__getitem__):
            index = _read_index(path, self.parts.digest, self.name)
            with FORMAT.open(path) as file:
                with FORMAT.reading(path):
                    content = file["bytes"]
                for task in shard_tasks:
                    with FORMAT.reading(path):
                        arrays = {
                            name: _read_array(content, entry)
                            for name, entry in index[task].items()
                            if is_wanted(name)
                        }
                    yield arrays

    def find_tasks(self, verify: bool, comm: Communicator | None = None) -> None:
        """Fill shard_of from the folder. A damaged shard is deleted; verify reads all of each.

        With a comm, all its ranks call this and share the files, and the root's store is filled.
        """
        comm = comm or Communicator()
        self.shard_of = {}
        _read_index.cache_clear()
        paths = self._shards() if comm.is_root else []
        if not comm.any(bool(paths)):
            return
        rank_findings = comm.share_out(paths, functools.partial(self._inspect, verify))
        for shard_of, discarded in comm.gather(rank_findings):
            self.shard_of |= shard_of
            for path in discarded:
                log.warning(DISCARDED, path)

    def remove(self) -> None:
        with storage.writing(self.parts.path):
            for path in self._shards():
                path.unlink(missing_ok=True)

    def _inspect(self, verify: bool, paths: Sequence[Path]) -> tuple[dict[int, Path], list[Path]]:
        """Return the shard of each task in some files, and the files that were damaged."""
        shard_of: dict[int, Path] = {}
        discarded = []
        for path in paths:
            try:
                tasks = dict.fromkeys(_read_index(path, self.parts.digest, self.name), path)
                if verify:
                    for _ in ArrayStore(self.parts, self.name, tasks).read_each(tasks):
                        pass
                shard_of |= tasks
            except InputError as error:
                discard_if_damaged(path, error)
                discarded.append(path)
        return shard_of, discarded

    def _shards(self) -> list[Path]:
        return sorted(self.parts.path.glob(f"{self.name}-*{SHARD_SUFFIX}"))


@functools.lru_cache(64)
def _read_index(path: Path, plan_digest: str, job_name: str) -> _Index:
    with FORMAT.open(path) as file, FORMAT.reading(path):
        about = json.loads(file["about"][:].tobytes())
        if about["job"] != [plan_digest, job_name]:
            raise ValueError("not what this job wrote")
        return {
            int(task): {name: _Entry(*entry) for name, entry in entries.items()}
            for task, entries in about["tasks"].items()
        }


def _read_array(content: Any, entry: _Entry) -> np.ndarray:
    n_bytes = np.dtype(entry.dtype).itemsize * int(np.prod(entry.shape))
    array = content[entry.start : entry.start + n_bytes].view(entry.dtype).reshape(entry.shape)
    if crc32(array.data) != entry.crc:
        raise ValueError("not what this task wrote")
    return array


class ShardWriter:
    """Collects the arrays of one rank's threads until they are worth a file."""

    def __init__(self, store: ArrayStore, rank: int, task_sizes: Sequence[int]) -> None:
        self.seconds = 0.0  # that threads took to write
        self._store = store
        self._rank = rank
        self._task_sizes = task_sizes
        self._timer = SaveTimer()
        self._lock = threading.Lock()
        self._pending: dict[int, Arrays] = {}
        self._n_pending_bytes = 0
        self._is_closed = False

    def new_context(self) -> TaskContext:
        return TaskContext(emit=_refuse_records)

    def keep(self, tasks: range, context: TaskContext) -> int:
        """Keep the arrays of finished tasks under the first, and return their units of progress."""
        assert not context.counts, "a computation keeps arrays, but no counts"
        with self._lock:
            if self._is_closed:
                return 0
            self._pending |= {task: {} for task in tasks} | {tasks.start: context.arrays}
            self._n_pending_bytes += sum(array.nbytes for array in context.arrays.values())
            is_due = self._timer.is_due() or self._n_pending_bytes >= WAITING_BYTES
        if is_due:
            self.save()
        return sum(self._task_sizes[task] for task in tasks)

    def close(self) -> None:
        """Save the finished tasks. One that was abandoned, and ends later, is then dropped."""
        with self._lock:
            self._is_closed = True
        self.save()

    def save(self) -> None:
        """Write the finished tasks as a shard. Any thread may call this."""
        with self._lock:
            pending = self._pending
            self._pending = {}
            self._n_pending_bytes = 0
        if pending:
            start = time.monotonic()
            self._store.write(self._rank, pending)
            self.seconds += time.monotonic() - start


def _refuse_records(records: np.ndarray) -> None:
    raise AssertionError("a computation keeps arrays, but no records")

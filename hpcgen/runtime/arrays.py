"""The arrays that a job's finished tasks left, in files that each hold those of several tasks."""

import functools
import itertools
import json
import logging
import secrets
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.runtime import parts
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.parts import Parts, discard_if_damaged

log = logging.getLogger(__name__)

FORMAT = storage.Hdf5Format(
    "hpcgen arrays of a finished task", 2, "Run the same command again, which redoes that part."
)
WAITING_BYTES = 2**23  # a rank writes its results once they are so large, or every few seconds

Arrays = dict[str, np.ndarray]
# For each task and name: the array's start among the file's bytes, its type, shape and CRC.
_Index = dict[int, dict[str, tuple[int | None, str, list[int], int]]]


@dataclass
class ArrayStore:
    parts: Parts
    job: str  # one word, which tells it from the other jobs in the same folder
    homes: dict[int, Path] = field(default_factory=dict)  # of the tasks that survey() found

    def write(self, rank: int, results: dict[int, Arrays]) -> None:
        path = self.parts.folder / f"{self.job}-{rank}-{secrets.token_hex(6)}.arrays.h5"
        size = sum(array.nbytes for arrays in results.values() for array in arrays.values())
        index: _Index = {task: {} for task in results}
        with storage.publishing(path) as draft, FORMAT.create(draft) as file:
            content, start = file.create_dataset("bytes", (size,), np.uint8), 0
            for task, arrays in results.items():
                for name, array in arrays.items():
                    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
                    content[start : start + len(raw)] = raw
                    # A CRC is thrice as fast as HDF5's own checksum.
                    index[task][name] = start, array.dtype.str, [*array.shape], zlib.crc32(raw.data)
                    start += len(raw)
            about = json.dumps({"job": self._label, "tasks": index})
            file.create_dataset("about", data=bytearray(about, "ascii"), fletcher32=True)

    def read(self, task: int, wanted: Callable[[str], bool] = bool) -> Arrays:
        return next(self.read_each([task], wanted))

    def read_each(
        self, tasks: Iterable[int], wanted: Callable[[str], bool] = bool
    ) -> Iterator[Arrays]:
        for path, some in itertools.groupby(tasks, self.homes.__getitem__):
            index = _read_index(path, *self._label)
            with FORMAT.open(path) as file:
                find = functools.cache(file.__getitem__)  # finding costs more than a short read
                for task in some:
                    with FORMAT.reading(path):
                        places = index[task].items()
                        arrays = {n: _read_array(find, n, *at) for n, at in places if wanted(n)}
                    yield arrays

    def survey(self, verify: bool, comm: Communicator | None = None) -> None:
        """Find the finished tasks. A damaged file is deleted; verify reads all of each.

        With a comm, all its ranks call this and share the files, and the root's store learns.
        """
        comm, self.homes = comm or Communicator(), {}
        _read_index.cache_clear()
        if not comm.any(bool(paths := self._files() if comm.is_root else [])):
            return
        found = comm.gather(comm.share_out(paths, functools.partial(self._look, verify)))
        for homes, discarded in found:
            self.homes |= homes
            for path in discarded:
                log.warning(parts.DISCARDED, path)

    def _look(self, verify: bool, paths: Sequence[Path]) -> tuple[dict[int, Path], list[Path]]:
        homes, discarded = {}, []
        for path in paths:
            try:
                own = dict.fromkeys(_read_index(path, *self._label), path)
                for _ in ArrayStore(self.parts, self.job, own).read_each(own if verify else ()):
                    pass
                homes.update(own)
            except InputError as error:
                discard_if_damaged(path, error)
                discarded.append(path)
        return homes, discarded

    def remove(self) -> None:
        with storage.writing(self.parts.folder):
            for path in self._files():
                path.unlink(missing_ok=True)

    def _files(self) -> list[Path]:
        patterns = f"{self.job}-*.arrays.h5", "task-*.h5"  # the second is of version 1
        return sorted(path for own in patterns for path in self.parts.folder.glob(own))

    @property
    def _label(self) -> tuple[str, str]:
        return self.parts.digest, self.job


@functools.lru_cache(64)
def _read_index(path: Path, plan: str, job: str) -> _Index:
    with FORMAT.open(path) as file, FORMAT.reading(path):
        if file.attrs["format_version"] == 1:  # one task, and a dataset for each array
            theirs, task = json.loads(file.attrs["job"])
            places: Any = {name: (None, "", [], own.attrs["crc32"]) for name, own in file.items()}
            about: Any = {"job": [theirs, job], "tasks": {task: places}}
        else:
            about = json.loads(file["about"][:].tobytes())
        if about["job"] != [plan, job]:
            raise ValueError("not what this job wrote")
        return {int(task): places for task, places in about["tasks"].items()}


def _read_array(
    find: Callable[[str], Any], name: str, start: int | None, kind: str, shape: list[int], crc: int
) -> np.ndarray:
    if start is None:
        array = find(name)[:]
    else:
        size = np.dtype(kind).itemsize * int(np.prod(shape))
        array = find("bytes")[start : start + size].view(kind).reshape(shape)
    if zlib.crc32(array.data) != crc:
        raise ValueError("not what this task wrote")
    return array


class ArrayWriter:
    """Keeps the results of one rank's threads until they are worth a file."""

    def __init__(self, store: ArrayStore, rank: int) -> None:
        self._store, self._rank, self._lock = store, rank, threading.Lock()
        self._waiting: dict[int, Arrays] = {}
        self._n_bytes, self._clock = 0, parts.CheckpointClock()
        self._is_closed = False
        self.seconds = 0.0  # that threads took to write

    def keep(self, task: int, arrays: Arrays) -> None:
        with self._lock:
            if self._is_closed:
                return
            self._waiting[task] = arrays
            self._n_bytes += sum(array.nbytes for array in arrays.values())
            is_due = self._clock.strikes() or self._n_bytes >= WAITING_BYTES
        if is_due:
            self.checkpoint()

    def close(self) -> None:
        """Save the finished tasks. One that was abandoned, and ends later, is then dropped."""
        with self._lock:
            self._is_closed = True
        self.checkpoint()

    def checkpoint(self) -> None:
        with self._lock:
            waiting, self._waiting, self._n_bytes = self._waiting, {}, 0
        if waiting:
            start = time.monotonic()
            self._store.write(self._rank, waiting)
            self.seconds += time.monotonic() - start

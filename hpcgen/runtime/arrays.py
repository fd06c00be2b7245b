"""Tasks on the pool that each leave some arrays, in a file of their own among a job's parts."""

import json
import logging
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.errors import HpcgenError, InputError, StoppedEarly
from hpcgen.runtime import ranges
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.parts import Parts, discard_if_damaged
from hpcgen.runtime.pool import Pool
from hpcgen.runtime.progress import Progress
from hpcgen.runtime.selection import Cutoff
from hpcgen.runtime.stopping import Stopper

log = logging.getLogger(__name__)

FORMAT = storage.Hdf5Format(
    "hpcgen arrays of a finished task", 1, "Run the same command again, which redoes that part."
)

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class ArrayStore:
    parts: Parts

    def write(self, task: int, arrays: Arrays) -> None:
        with storage.publishing(self._path(task)) as draft, FORMAT.create(draft) as file:
            file.attrs["job"] = np.bytes_(self._label(task))
            for name, array in arrays.items():  # a CRC is thrice as fast as HDF5's own checksum
                whole = np.ascontiguousarray(array)
                file.create_dataset(name, data=whole).attrs["crc32"] = zlib.crc32(whole.data)

    def read(self, task: int, wanted: Callable[[str], bool]) -> Arrays:
        path = self._path(task)
        with FORMAT.open(path) as file, FORMAT.reading(path):
            arrays = {name: file[name][:] for name in file if wanted(name)}
            is_whole = all(
                zlib.crc32(own.data) == file[name].attrs["crc32"] for name, own in arrays.items()
            )
            if file.attrs["job"].decode() != self._label(task) or not is_whole:
                raise ValueError("not what this task wrote")
        return arrays

    def sound_tasks(self, n_tasks: int) -> list[int]:
        """The files of any others are deleted."""
        sound = []
        for task in (task for task in range(n_tasks) if self._path(task).exists()):
            try:
                self.read(task, lambda _: True)
                sound.append(task)
            except InputError as error:
                discard_if_damaged(self._path(task), error)
        return sound

    def _path(self, task: int) -> Path:
        return self.parts.folder / f"task-{task}.h5"

    def _label(self, task: int) -> str:
        return json.dumps([self.parts.digest, task])


class _GivenUp(Exception):
    pass


@dataclass
class Computation:
    comm: Communicator
    store: ArrayStore
    sizes: list[int]  # each task's units of progress
    n_threads: int
    stopper: Stopper
    quiet: bool
    _has_result: bool = field(default=False, init=False)

    def run(self, compute: Callable[[int, Callable[[], None]], Arrays]) -> None:
        """Do the tasks that the parts lack, or raise on every rank.

        compute(task, check) calls check() now and then, which ends it if the run must stop.
        """
        comm, folder, total = self.comm, self.store.parts.folder, sum(self.sizes)
        done = comm.on_root(lambda: self.store.sound_tasks(len(self.sizes))) or []
        n_done = sum(self.sizes[task] for task in done)
        if done:
            log.info("Resuming from %s: %.1f%% done.", folder, 100 * n_done / total)
        todo = ranges.complement(
            ranges.union(range(t, t + 1) for t in done), range(len(self.sizes))
        )

        cores = threading.Semaphore(self.n_threads)  # one more thread may wait for the disk

        def work(task: int) -> int:
            try:
                with cores:
                    arrays = compute(task, self._check)
                    self._has_result = True
            except _GivenUp:
                return 0
            self.store.write(task, arrays)
            return self.sizes[task]

        def finish(failure: HpcgenError | None) -> None:
            if failure:
                raise failure

        with Progress("tests", total, self.quiet or not comm.is_root, n_done) as progress:
            failure = Pool(comm, self.n_threads + 1, self.stopper, Cutoff(0), progress).run(
                todo, work
            )
        comm.everywhere(lambda: finish(failure))
        reason = next(filter(None, comm.gather(self.stopper.reason())), None)
        message = (
            f"Stopped by {reason} with {progress.done / total:.1%} saved in {folder}. "
            "Run the same command again to continue."
        )
        comm.on_root(lambda: finish(StoppedEarly(message) if progress.done < total else None))

    def _check(self) -> None:
        """A time limit lets a rank finish one task, so that running again and again does finish."""
        reason = self.stopper.reason()
        if reason and (self._has_result or reason != "--time-limit"):
            raise _GivenUp

"""A computation: tasks on the pool that each leave some arrays among a job's parts."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from hpcgen.errors import HpcgenError, StoppedEarly
from hpcgen.runtime import ranges
from hpcgen.runtime.arrays import Arrays, ArrayStore, ArrayWriter
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.parts import lacking
from hpcgen.runtime.pool import Pool, TaskInputs
from hpcgen.runtime.progress import Progress
from hpcgen.runtime.selection import Cutoff
from hpcgen.runtime.stopping import Stopper

log = logging.getLogger(__name__)

Compute = Callable[[int, Callable[[], None]], Arrays]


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
    unit: str = "tests"
    supply: TaskInputs = field(default_factory=TaskInputs)
    _has_result: bool = field(default=False, init=False)

    def run(self, compute: Compute) -> None:
        """Do the tasks that the store lacks, or raise on every rank. The root's then has them all.

        compute(task, check) calls check() now and then, which ends it if the run must stop.
        """
        comm, store, total = self.comm, self.store, sum(self.sizes) or 1
        store.survey(True, comm)
        if n_done := sum(self.sizes[task] for task in store.homes):
            log.info("Resuming from %s: %s.", store.parts.folder, self._share())
        writer = ArrayWriter(store, comm.rank)
        cores = threading.Semaphore(self.n_threads)  # one more thread may wait for the disk

        def work(task: int) -> int:
            try:
                with cores:
                    arrays = compute(task, self._check)
                    self._has_result = True
            except _GivenUp:
                return 0
            writer.keep(task, arrays)
            return self.sizes[task]

        def finish(failure: HpcgenError | None) -> None:
            writer.close()
            comm.spent["write"] += writer.seconds / (self.n_threads + 1)
            if failure:
                raise failure

        with (
            Progress(self.unit, total, self.quiet or not comm.is_root, n_done) as progress,
            comm.supervisor.saving_before_abort(writer.checkpoint),
        ):
            pool = Pool(comm, self.n_threads + 1, self.stopper, Cutoff(0), progress, self.supply)
            failure = pool.run(self._todo(), work)
        with self.stopper.saving():
            comm.everywhere(lambda: finish(failure))
            store.survey(False, comm)
            reason = next(filter(None, comm.gather(self.stopper.reason())), None)
            comm.on_root(lambda: self._check_complete(reason))

    def _todo(self) -> list[range]:
        done = ranges.union(range(task, task + 1) for task in self.store.homes)
        return ranges.complement(done, range(len(self.sizes)))

    def _share(self) -> str:
        n_done, total = sum(self.sizes[task] for task in self.store.homes), sum(self.sizes)
        return f"{n_done:,} of {total:,} {self.unit} ({n_done / max(1, total):.1%})"

    def _check(self) -> None:
        if self.stopper.ends_tasks(self._has_result):
            raise _GivenUp

    def _check_complete(self, reason: str | None) -> None:
        folder, n_absent = self.store.parts.folder, ranges.size(self._todo())
        if n_absent and reason:
            raise StoppedEarly(
                f"Stopped by {reason} with {self._share()} saved in {folder}. "
                "Run the same command again to continue."
            )
        if n_absent:
            raise lacking(folder, n_absent)

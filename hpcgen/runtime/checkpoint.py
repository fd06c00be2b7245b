"""Runs jobs so that nothing is lost: finished tasks are saved, and saved ones are not run again.

A job that keeps records is a search, whose tasks are saved in segments. One that keeps arrays is a
computation, whose tasks are saved in shards. Checkpoint._run is the same for both.
"""

import bisect
import logging
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from hpcgen.errors import StoppedEarly
from hpcgen.jobs import TESTS, Counts, Job, SearchJob, TaskContext
from hpcgen.runtime import ranges, records
from hpcgen.runtime.arrays import ArrayStore, ShardWriter
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.completed import CompletedTasks
from hpcgen.runtime.cutoff import Cutoff
from hpcgen.runtime.findings import Findings
from hpcgen.runtime.parts import PartsFolder, lacking
from hpcgen.runtime.pool import TaskInputs
from hpcgen.runtime.progress import Progress
from hpcgen.runtime.schedule import Assignment, Schedule, in_groups, on_pool
from hpcgen.runtime.segments import SegmentWriter
from hpcgen.runtime.stopping import Stopper

log = logging.getLogger(__name__)

_MAX_SORTER_ROWS = 2**21


class Phase(NamedTuple):
    """The part of a search that one job of an array does."""

    tasks: range
    n_tests: int  # an estimate

    @classmethod
    def of(
        cls, job: SearchJob, share_before: Callable[[int], float], number: int, n_phases: int
    ) -> "Phase":
        """Return a phase by its number from 1, given the share of the tests before each task."""

        def first_task(n_earlier_phases: int) -> int:
            share = n_earlier_phases / n_phases
            return bisect.bisect_left(range(job.n_tasks), share, key=share_before)

        stop = job.n_tasks if number == n_phases else first_task(number)
        return cls(range(first_task(number - 1), stop), max(1, job.n_tests // n_phases))


class _Writer(Protocol):
    """What SegmentWriter and ShardWriter have in common."""

    seconds: float

    def new_context(self) -> TaskContext: ...

    def keep(self, tasks: range, context: TaskContext) -> int: ...

    def save(self) -> None: ...

    def close(self) -> None: ...


class _Saved(NamedTuple):
    """What the root has found in the folder."""

    tasks: list[range]
    n_units: int  # of progress


class _Extent(NamedTuple):
    """How much there is to do."""

    tasks: range
    n_units: int
    unit: str
    is_estimate: bool = False

    def describe(self, n_done: int) -> str:
        total = f"about {self.n_units:,}" if self.is_estimate else f"{self.n_units:,}"
        share = min(1, n_done / max(1, self.n_units))
        return f"{n_done:,} of {total} {self.unit} ({share:.1%})"


class _GivenUp(Exception):
    """Ends a task that has found the run to be stopping."""


@dataclass(frozen=True)
class Checkpoint:
    """One rank's access to PREFIX.parts/. All ranks make the same calls, and meet each error."""

    comm: Communicator
    parts: PartsFolder
    stopper: Stopper
    n_threads: int
    record_bytes: int  # of this rank's memory, for the records of a search
    is_quiet: bool = True

    def search(
        self,
        job: SearchJob,
        *,
        least: float = -math.inf,
        top: int | None = None,
        phase: Phase | None = None,
        schedule: Schedule = on_pool,
        may_split: bool = False,
    ) -> Findings:
        """Run a job that keeps records, and return those that reach `least`, or the `top` best.

        may_split says that the caller can take a long result by Findings.map_score_ranges.
        """
        # Each thread has a sorter, and the writer has up to three. While a sorter sorts, it needs
        # three times the memory of its rows.
        n_sorters = self.n_threads + 3
        sorter_rows = self.record_bytes // (3 * n_sorters * job.record_type.itemsize)
        sorter_rows = min(sorter_rows, _MAX_SORTER_ROWS)
        cutoff = Cutoff(least, top)
        completed = CompletedTasks()

        def find_saved(verify: bool) -> _Saved:
            nonlocal completed
            completed = CompletedTasks.find(self.comm, self.parts, verify)
            cutoff.raise_to(completed.cutoff)
            return _Saved(completed.tasks, completed.counts[TESTS])

        if phase:
            extent = _Extent(phase.tasks, phase.n_tests, "tests", is_estimate=True)
        else:
            extent = _Extent(range(job.n_tasks), job.n_tests, "tests")
        writer = SegmentWriter(self.parts, self.comm.rank, cutoff, sorter_rows)
        self._run(job, extent, find_saved, writer, schedule, cutoff, self.n_threads)

        counts = Counts(completed.counts)
        findings = Findings(self.comm, self.parts.path, completed.runs, counts, top, sorter_rows)
        if completed.held:
            findings.held = records.in_order(np.frombuffer(completed.held, job.record_type))
        findings.prepare_merge(may_split, self.stopper.check)
        return findings

    def compute(
        self,
        job: Job,
        name: str,
        task_sizes: Sequence[int],
        unit: str = "tests",
        inputs: TaskInputs | None = None,
        group: int = 1,
    ) -> ArrayStore:
        """Run a job that keeps arrays, and return their store, in which the root finds them all.

        name tells the job from the others of this run. task_sizes are in units of progress.
        A GroupJob with no inputs may be run in groups of `group` tasks, on all ranks alike.
        """
        store = self.arrays(name)

        def find_saved(verify: bool) -> _Saved:
            store.find_tasks(verify, self.comm)
            tasks = ranges.union(range(task, task + 1) for task in store.shard_of)
            return _Saved(tasks, sum(task_sizes[task] for task in store.shard_of))

        extent = _Extent(range(job.n_tasks), sum(task_sizes), unit)
        writer = ShardWriter(store, self.comm.rank, task_sizes)
        schedule = partial(in_groups, size=group) if group > 1 else partial(on_pool, inputs=inputs)
        # Arrays are slow to write, so an extra thread computes while another waits for the disk.
        # _task_runner() still lets only n_threads compute at once.
        self._run(job, extent, find_saved, writer, schedule, Cutoff(0), self.n_threads + 1)
        return store

    def arrays(self, name: str) -> ArrayStore:
        """Return the store of that name, without looking for its tasks or running any."""
        return ArrayStore(self.parts, name)

    def within(self, name: str) -> "Checkpoint":
        """Return a checkpoint in a subfolder, which a second search of one run needs."""
        return replace(self, parts=self.comm.from_root(lambda: self.parts.subfolder(name)))

    def _run(
        self,
        job: Job,
        extent: _Extent,
        find_saved: Callable[[bool], _Saved],
        writer: _Writer,
        schedule: Schedule,
        cutoff: Cutoff,
        n_threads: int,
    ) -> None:
        """Do the tasks that are not saved yet. Unless all then are, raise on every rank."""
        comm = self.comm

        # Find what earlier attempts have saved, and read it all once to see that it is sound.
        saved = find_saved(True)
        if saved.tasks:
            log.info("Resuming from %s: %s done.", self.parts.path, extent.describe(saved.n_units))
        todo = ranges.complement(saved.tasks, extent.tasks)

        # Run the rest, until all are done, one fails or the run must stop.
        run_and_keep = self._task_runner(writer)
        is_quiet = self.is_quiet or not comm.is_root
        progress = Progress(
            extent.unit, max(1, extent.n_units), is_quiet, saved.n_units, comm.is_root
        )
        work = Assignment(
            job, extent.tasks, todo, run_and_keep, comm, n_threads, self.stopper, cutoff, progress
        )
        with progress, comm.supervisor.saving_before_abort(writer.save):
            failure = schedule(work)

        # Save what is finished in any case, and only then report a failure or a stop.
        def close() -> None:
            writer.close()
            comm.spent["write"] += writer.seconds / n_threads
            if failure:
                raise failure

        with self.stopper.saving():
            comm.everywhere(close)
            saved = find_saved(False)
            n_absent = ranges.size(ranges.complement(saved.tasks, extent.tasks))
            if comm.broadcast(n_absent):
                reason = next(filter(None, comm.gather(self.stopper.reason())), None)
                comm.on_root(lambda: self._raise_incomplete(extent, saved, n_absent, reason))

    def _task_runner(
        self, writer: _Writer
    ) -> Callable[[range, Callable[[TaskContext], None]], int]:
        """Return Assignment.run_and_keep for one job."""
        cores = threading.Semaphore(self.n_threads)
        has_finished_one = False

        def check() -> None:
            if self.stopper.ends_tasks(has_finished_one):
                raise _GivenUp

        def run_and_keep(tasks: range, run: Callable[[TaskContext], None]) -> int:
            nonlocal has_finished_one
            context = writer.new_context()
            context.check = check
            try:
                with cores:
                    run(context)
                    has_finished_one = True
            except _GivenUp:
                return 0
            return writer.keep(tasks, context)

        return run_and_keep

    def _raise_incomplete(
        self, extent: _Extent, saved: _Saved, n_absent: int, stop_reason: str | None
    ) -> None:
        if stop_reason:
            raise StoppedEarly(
                f"Stopped by {stop_reason} with {extent.describe(saved.n_units)} saved in "
                f"{self.parts.path}. Run the same command again to continue."
            )
        raise lacking(self.parts.path, n_absent)

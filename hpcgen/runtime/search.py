"""A search: tasks on a schedule that each keep a few scored records, merged at the end."""

import bisect
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol, TypeVar, cast

import numpy as np

from hpcgen.errors import HpcgenError, StoppedEarly
from hpcgen.runtime import ranges, records, score_ranges
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.completed import CompletedTasks
from hpcgen.runtime.parts import Parts, PartWriter, lacking
from hpcgen.runtime.pool import Pool
from hpcgen.runtime.progress import Progress
from hpcgen.runtime.records import ExternalSorter, StoredRun
from hpcgen.runtime.selection import Cutoff
from hpcgen.runtime.stopping import Stopper

log = logging.getLogger(__name__)

T = TypeVar("T")

_MAX_SPOOL_ROWS = 2**21


class Job(Protocol):
    @property
    def n_tasks(self) -> int: ...

    @property
    def n_tests(self) -> int: ...

    @property
    def record_type(self) -> np.dtype:
        """See runtime/records.py."""


class PoolJob(Job, Protocol):
    def run(
        self, task: int, cutoff: Callable[[], float], tally: Counter[str]
    ) -> Iterator[np.ndarray]:
        """Yield the task's records that reach cutoff(), and count its "tests" in tally.

        The records and the tally depend on the task alone. Threads call this at once.
        """


Run = Callable[[Callable[[], float], Counter[str]], Iterator[np.ndarray]]  # one task of a job
Keep = Callable[[int, Run], int]  # stores what a task's run yields, and returns its tests
# Does the root's list of tasks, unless stopped, and returns this rank's failure; see Pool.run.
Schedule = Callable[["Search", list[range], Keep, Progress], HpcgenError | None]


def on_pool(
    search: "Search", todo: list[range], keep: Keep, progress: Progress
) -> HpcgenError | None:
    job = cast(PoolJob, search.job)
    pool = Pool(search.comm, search.n_threads, search.stopper, search.cutoff, progress)
    return pool.run(todo, lambda task: keep(task, partial(job.run, task)))


def measure_speed(job: PoolJob, cutoff: Cutoff, n_threads: int) -> float:
    """This rank's tests a second, over a second or so of the job. Nothing is kept."""
    # From the middle, and with a cutoff that rises as the whole search's soon would.
    some = [*range(job.n_tasks // 2, job.n_tasks)[: 10**5], *range(min(job.n_tasks // 2, 10**5))]
    tasks = iter(2 * some)  # so that a short job has some left after the first
    rising = Cutoff(cutoff.value, cutoff.top and 1 + cutoff.top // job.n_tasks)

    def work(seconds: float) -> float:
        tally, start = Counter[str](), time.monotonic()
        for task in tasks:
            for found in job.run(task, lambda: rising.value, tally):
                rising.observe(found["score"])
            if tally["tests"] and time.monotonic() - start > seconds:
                break
        return tally["tests"] / (time.monotonic() - start)

    work(0)  # compiles the kernels
    with ThreadPoolExecutor(n_threads) as threads:
        return sum(threads.map(work, [1] * n_threads))


class Phase(NamedTuple):
    """A part of a job."""

    tasks: range
    n_tests: int  # about

    @classmethod
    def of(cls, job: Job, share_before: Callable[[int], float], which: int, of: int) -> "Phase":
        """Counting from 1. share_before(task) is the share of the tests in earlier tasks."""
        tasks = range(job.n_tasks)
        start, stop = (
            bisect.bisect_left(tasks, own / of, key=share_before) for own in (which - 1, which)
        )
        return cls(range(start, job.n_tasks if which == of else stop), max(1, job.n_tests // of))


@dataclass(frozen=True)
class Findings:
    """What the root gets from a finished search."""

    records: Iterator[np.ndarray]  # best first, in chunks, read from the parts as they go
    tally: Counter[str]


@dataclass
class Search:
    comm: Communicator
    parts: Parts
    job: Job
    cutoff: Cutoff
    n_threads: int
    memory: int  # bytes for records
    stopper: Stopper
    quiet: bool
    schedule: Schedule = on_pool
    phase: Phase | None = None
    may_portion: bool = False  # whether the caller can take the findings by in_portions()
    n_portions: int = field(default=1, init=False)  # after run()
    _done: CompletedTasks = field(default_factory=CompletedTasks, init=False)

    @property
    def tasks(self) -> range:
        return self.phase.tasks if self.phase else range(self.job.n_tasks)

    def run(self) -> None:
        """Do the tasks that the parts lack, or raise on every rank."""
        done = CompletedTasks.take(self.comm, self.parts, verify=True)
        n_done = done.tally["tests"]
        if done.runs:
            log.info("Resuming from %s: %s done.", self.parts.folder, self._share(n_done))
        self.cutoff.raise_to(self.comm.broadcast(done.cutoff))
        writer = PartWriter(self.parts, self.comm.rank, self.cutoff, self._spool_rows)

        def keep(task: int, run: Run) -> int:
            tally: Counter[str] = Counter()
            writer.keep(task, run(lambda: self.cutoff.value, tally), tally)
            return tally["tests"]

        def finish(failure: HpcgenError | None) -> None:
            writer.close()
            self.comm.spent["write"] += writer.seconds / self.n_threads
            if failure:
                raise failure

        quiet = self.quiet or not self.comm.is_root
        with (
            Progress("tests", self._n_tests, quiet, n_done) as progress,
            self.comm.supervisor.saving_before_abort(writer.checkpoint),
        ):
            failure = self.schedule(self, self._todo(done), keep, progress)
        with self.stopper.saving():
            self.comm.everywhere(lambda: finish(failure))
            self._done = done = CompletedTasks.take(self.comm, self.parts, verify=False)
            reason = next(filter(None, self.comm.gather(self.stopper.reason())), None)
            self.comm.on_root(lambda: self._check_complete(reason))
        if self.may_portion:
            self.n_portions = self.comm.broadcast(
                score_ranges.how_many(self.n_found, self.comm.size)
            )
        most_runs = score_ranges.MOST_RUNS if self.n_portions > 1 else records.MAX_FAN_IN
        while self.comm.size > 1 and self.comm.broadcast(len(done.runs) > most_runs):
            done.runs[:] = self._merge_groups(done.runs)

    @property
    def n_found(self) -> int:
        """On the root, after run()."""
        total = sum(map(len, self._done.runs))
        return min(total, self.cutoff.top or total)

    def findings(self, most: int | None = None) -> Findings:
        """Likewise. most cuts the records short."""
        top = self.n_found if most is None else min(most, self.n_found)
        spool = ExternalSorter(self.parts.folder, self._spool_rows, top)
        return Findings(spool.merged(self._done.runs) if top else iter(()), self._done.tally)

    def in_portions(self, use: Callable[[Iterator[np.ndarray]], T]) -> list[T]:
        """On all ranks, of which some use() a portion of the records. The root gets the values."""
        whole = partial(
            score_ranges.ScoreRange, self._done.runs, self.cutoff.top, of=self.n_portions
        )

        def use_own(own: Sequence[score_ranges.ScoreRange]) -> list[T]:
            return [use(one.records(self.parts.folder, self._spool_rows)) for one in own]

        mine = self.comm.share_out(list(map(whole, range(self.n_portions))), use_own)
        return [value for theirs in self.comm.gather(mine) for value in theirs]

    def _merge_groups(self, runs: list[StoredRun]) -> list[StoredRun]:
        """On all ranks, into temporary files, so that the root reads each record only once."""

        def merge(groups: Sequence[list[StoredRun]]) -> list[StoredRun]:
            return [self._new_spool().joined(own, self.stopper.check) for own in groups]

        groups = [
            runs[at : at + records.MAX_FAN_IN] for at in range(0, len(runs), records.MAX_FAN_IN)
        ]
        merged = self.comm.gather(self.comm.share_out(groups, merge))
        return [run for theirs in merged for run in theirs]

    def _new_spool(self) -> ExternalSorter:
        return ExternalSorter(self.parts.folder, self._spool_rows, self.cutoff.top)

    @property
    def _spool_rows(self) -> int:
        """Each thread has a spool and the writer three, and each needs thrice its size."""
        rows = self.memory // (3 * (self.n_threads + 3) * self.job.record_type.itemsize)
        return min(rows, _MAX_SPOOL_ROWS)

    def _todo(self, done: CompletedTasks) -> list[range]:
        return ranges.complement(done.tasks, self.tasks)

    @property
    def _n_tests(self) -> int:
        return self.phase.n_tests if self.phase else self.job.n_tests

    def _share(self, n_tests: int) -> str:
        about, share = "about " * bool(self.phase), min(1, n_tests / self._n_tests)
        return f"{n_tests:,} of {about}{self._n_tests:,} tests ({share:.1%})"

    def _check_complete(self, reason: str | None) -> None:
        n_absent, share = (
            ranges.size(self._todo(self._done)),
            self._share(self._done.tally["tests"]),
        )
        if n_absent and reason:
            raise StoppedEarly(
                f"Stopped by {reason} with {share} saved in {self.parts.folder}. "
                "Run the same command again to continue."
            )
        if n_absent:
            raise lacking(self.parts.folder, n_absent)

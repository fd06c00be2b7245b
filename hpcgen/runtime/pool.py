"""The pool schedule: rank 0 hands out ranges of tasks on request, and computes too.

On every rank the tasks run in a crew of threads, while the main thread alone calls MPI and
sleeps between calls. A worker has at most one report unanswered, and its last needs no answer.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from hpcgen.errors import HpcgenError
from hpcgen.runtime.comm import Communicator, expected_failure
from hpcgen.runtime.dispatch import Dispatcher
from hpcgen.runtime.progress import Progress
from hpcgen.runtime.selection import Cutoff
from hpcgen.runtime.stopping import Stopper
from hpcgen.runtime.worker_pool import WorkerPool

_POLL_SECONDS = 0.004
_SENDING_SECONDS = 0.0002
_IDLE_SECONDS = 0.1
_REPORTS_PER_SECOND = 200  # that the master is asked to take from all ranks together


def report_interval(n_ranks: int) -> float:
    return max(2.0, n_ranks / _REPORTS_PER_SECOND)


class TaskInputs:
    """What tasks need from the root, which travels with their numbers. Here, nothing."""

    longest = 2**62  # tasks whose cargo may be sent at once

    def pack(self, rank: int, tasks: range) -> Any:
        """On the root. Tasks come in ascending order, and a rank gets all that is packed for it."""

    def unpack(self, cargo: Any) -> None:
        """On that rank, before the tasks start."""


class Report(NamedTuple):
    units: int  # since the last report
    rate: float
    held: int
    is_hungry: bool
    must_stop: bool
    is_last: bool
    cutoff: float


class _Answer(NamedTuple):
    tasks: range | None  # None unless asked for
    cargo: Any
    must_stop: bool
    cutoff: float


@dataclass(frozen=True)
class Pool:
    comm: Communicator
    n_threads: int
    stopper: Stopper  # once it has a reason on any rank, running tasks get its grace to finish
    cutoff: Cutoff  # the highest on any rank spreads to all
    progress: Progress  # the root's counts the units of every rank
    supply: TaskInputs = TaskInputs()  # noqa: RUF009

    def run(self, todo: list[range], work: Callable[[int], int]) -> HpcgenError | None:
        """Run work(task) once for each of the root's todo, unless stopped or failed.

        Returns this rank's failure, if it is of a kind that lets all ranks end in good
        order. Any other is raised at once, and must end the whole job.
        """
        threads, interval = self.comm.gather(self.n_threads), report_interval(self.comm.size)
        crew, start = WorkerPool(work, self.n_threads), time.monotonic()
        try:
            if self.comm.is_root:
                self._lead(crew, Dispatcher(todo, threads, interval, self.supply.longest))
            else:
                self._follow(crew, interval)
        except BaseException:
            crew.abandon()  # the job is about to be aborted
            raise
        crew.join()
        idle = time.monotonic() - start - crew.busy_seconds / self.n_threads
        self.comm.spent["wait"] += idle
        return expected_failure(crew.failure)

    def _must_stop(self, crew: WorkerPool) -> bool:
        """Return whether to start no more tasks. Those that outlast the grace are abandoned."""
        self.comm.supervisor.tick()
        if self.stopper.is_overdue:
            crew.abandon()
        has_failed = bool(expected_failure(crew.failure))
        return has_failed or self.stopper.ends_tasks(has_finished_one=crew.rate > 0)

    def _lead(self, crew: WorkerPool, dispatcher: Dispatcher) -> None:
        n_workers, own_units, must_stop = self.comm.size - 1, 0, False
        while n_workers or not crew.is_done:
            crew.changed.clear()
            must_stop = self._must_stop(crew) or must_stop
            while received := self.comm.poll():
                rank, report = received
                self.progress.advance(report.units)
                self.cutoff.raise_to(report.cutoff)
                must_stop = must_stop or report.must_stop
                if report.is_last:
                    n_workers -= 1
                    continue
                tasks = None
                if report.is_hungry and not must_stop:
                    tasks = dispatcher.grant(rank, report.rate, report.held)
                cargo = self._pack(crew, rank, tasks)
                must_stop = must_stop or bool(crew.failure)
                self.comm.send(_Answer(tasks, cargo, must_stop, self.cutoff.value), rank)

            if must_stop:
                crew.halt()
            while crew.is_hungry:
                tasks = dispatcher.grant(0, crew.rate, crew.held)
                self._give(crew, tasks, self._pack(crew, 0, tasks))
            gained = crew.units - own_units
            own_units += gained
            self.progress.advance(gained)
            if n_workers or not crew.is_done:
                nap = _POLL_SECONDS if n_workers else _IDLE_SECONDS
                crew.changed.wait(_SENDING_SECONDS if self.comm.is_sending else nap)
        self.progress.advance(crew.units - own_units)

    def _pack(self, crew: WorkerPool, rank: int, tasks: range | None) -> Any:
        try:
            return self.supply.pack(rank, tasks) if tasks else None
        except HpcgenError as error:
            crew.failure = crew.failure or error
            crew.halt()
            return None

    def _give(self, crew: WorkerPool, tasks: range, cargo: Any) -> None:
        if cargo is not None:
            self.supply.unpack(cargo)
        crew.give(tasks)

    def _follow(self, crew: WorkerPool, interval: float) -> None:
        told_units, told_at, told_to_stop = 0, time.monotonic(), False
        while True:
            crew.changed.clear()
            if must_stop := self._must_stop(crew):
                crew.halt()
            is_last, is_hungry = crew.is_done, crew.is_hungry
            is_due = time.monotonic() - told_at > interval or (must_stop and not told_to_stop)
            if not (is_last or is_hungry or is_due):
                crew.changed.wait(_IDLE_SECONDS)
                continue

            gained = crew.units - told_units
            must_stop = must_stop or bool(crew.failure)
            cutoff = self.cutoff.value
            self.comm.send(
                Report(gained, crew.rate, crew.held, is_hungry, must_stop, is_last, cutoff), 0
            )
            if is_last:
                return
            told_units, told_at, told_to_stop = told_units + gained, time.monotonic(), must_stop

            while not (received := self.comm.poll()):
                self.comm.supervisor.tick()
                time.sleep(_POLL_SECONDS / 4)
            answer: _Answer = received[1]
            self.cutoff.raise_to(answer.cutoff)
            if answer.must_stop:
                crew.halt()
            elif answer.tasks is not None:
                self._give(crew, answer.tasks, answer.cargo)

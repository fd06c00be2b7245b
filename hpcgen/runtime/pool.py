"""The pool schedule: the root hands out ranges of tasks on request, and computes too.

On every rank the tasks run in the threads of a WorkerPool. The main thread alone calls MPI, and
sleeps between its calls. The ranks other than the root are called followers.

A follower sends the root a Report when it needs tasks, when it must stop, and otherwise every few
seconds. It then waits for the answer, so it has at most one report unanswered. Its last report,
which it sends when it has no more to do, gets no answer.

This cannot deadlock. No send blocks, and the root waits for no follower in particular: it answers
each report as it arrives, and keeps polling until it has had every follower's last. A stop or an
expected failure travels in the same reports and answers, so no message is left unreceived.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from hpcgen.errors import HpcgenError
from hpcgen.runtime.comm import Communicator, expected_failure
from hpcgen.runtime.cutoff import Cutoff
from hpcgen.runtime.dispatch import Dispatcher
from hpcgen.runtime.progress import Progress
from hpcgen.runtime.stopping import Stopper
from hpcgen.runtime.worker_pool import WorkerPool

# How long a main thread sleeps between two looks, in seconds.
_REPORT_POLL_SECONDS = 0.004  # the root, while reports may arrive
_ANSWER_POLL_SECONDS = 0.001  # a follower, while it waits for an answer
_SENDING_SECONDS = 0.0002  # the root, while an answer is under way, which moves only if it polls
_IDLE_SECONDS = 0.1  # any rank, while it expects no message

_REPORTS_PER_SECOND = 200  # the most periodic reports that all ranks together send to the root


def report_interval(n_ranks: int) -> float:
    """Return the seconds after which a follower reports even though it needs nothing."""
    return max(2.0, n_ranks / _REPORTS_PER_SECOND)


class TaskInputs:
    """The data that tasks need from the root, which travel with the tasks' numbers.

    This base class is for tasks that need none. Only main threads call these methods, but they do
    so while earlier tasks are running.
    """

    longest = 2**62  # the most tasks whose inputs may be sent in one message

    def pack(self, rank: int, tasks: range) -> Any:
        """Return the inputs to send to a rank with these tasks, or None. This runs on the root.

        Tasks come in ascending order, and a rank gets everything that is packed for it.
        """

    def unpack(self, cargo: Any) -> None:
        """Take in what pack() returned. This runs on the tasks' rank, before they start."""


class Report(NamedTuple):
    """A follower's message to the root."""

    units: int  # the progress made since its previous report
    rate: float  # its tasks a second, or 0 if that is not yet known
    held: int  # the number of tasks that it was given and has not finished
    needs_tasks: bool
    must_stop: bool  # whether it has failed or has a reason to stop, which then stops all ranks
    is_last: bool
    cutoff: float


class _Answer(NamedTuple):
    """The root's reply to a report."""

    tasks: range | None  # None unless tasks were asked for, and empty if no more will come
    inputs: Any  # what TaskInputs.pack() returned for the tasks
    must_stop: bool
    cutoff: float


@dataclass(frozen=True)
class Pool:
    """One rank's part in the pool schedule. All ranks make one, and run it in their main thread."""

    comm: Communicator
    n_threads: int
    stopper: Stopper  # once it has a reason on any rank, running tasks get its grace to finish
    cutoff: Cutoff  # the highest value on any rank spreads to all
    progress: Progress  # only the root's is advanced, by the units of every rank
    supply: TaskInputs = TaskInputs()
    in_stretches: bool = False  # as in Dispatcher, which is not for tasks that have inputs

    def run(
        self, todo: list[range], work: Callable[[range], int], in_batches: bool = False
    ) -> HpcgenError | None:
        """Give each task in the root's `todo` once, on some rank, to work(tasks).

        Several threads call work() at once, and it returns the tasks' units of progress. It gets
        one task at a time unless in_batches. After a stop or a failure the rest are left undone.

        Return this rank's failure, if it is of a kind that lets all ranks end in good order. Any
        other is raised at once, and must end the whole job.
        """
        rank_threads = self.comm.gather(self.n_threads)
        interval = report_interval(self.comm.size)
        workers = WorkerPool(work, self.n_threads, in_batches)
        start = time.monotonic()
        try:
            if self.comm.is_root:
                longest = self.supply.longest
                dispatcher = Dispatcher(todo, rank_threads, interval, longest, self.in_stretches)
                self._lead(workers, dispatcher)
            else:
                self._follow(workers, interval)
        except BaseException:
            workers.abandon()  # the job is about to be aborted
            raise
        workers.join()
        idle_seconds = time.monotonic() - start - workers.busy_seconds / self.n_threads
        self.comm.spent["wait"] += idle_seconds
        return expected_failure(workers.failure)

    def _lead(self, workers: WorkerPool, dispatcher: Dispatcher) -> None:
        """Run the root's loop, until its own workers and all followers are done."""
        n_followers = self.comm.size - 1  # those that have yet to send their last report
        counted_units = 0  # the part of the root's own units that the progress already shows
        must_stop = False
        while n_followers or not workers.is_done:
            workers.changed.clear()
            must_stop = self._check_for_stop(workers) or must_stop

            # Take in every report that has arrived, and answer it unless it is a rank's last.
            while received := self.comm.poll():
                rank, report = received
                self.progress.advance(report.units)
                self.cutoff.raise_to(report.cutoff)
                must_stop = must_stop or report.must_stop
                if report.is_last:
                    n_followers -= 1
                    continue
                tasks = None
                if report.needs_tasks and not must_stop:
                    tasks = dispatcher.grant(rank, report.rate, report.held)
                inputs = self._pack_inputs(workers, rank, tasks)
                must_stop = must_stop or bool(workers.failure)  # packing may just have failed
                self.comm.send(_Answer(tasks, inputs, must_stop, self.cutoff.value), rank)

            # Serve the root's own workers, which need no messages.
            if must_stop:
                workers.halt()
            while workers.needs_tasks:
                tasks = dispatcher.grant(0, workers.rate, workers.held)
                self._give(workers, tasks, self._pack_inputs(workers, 0, tasks))
            new_units = workers.units - counted_units
            counted_units += new_units
            self.progress.advance(new_units)

            # Sleep until the workers need something, or it is time to poll again.
            if n_followers or not workers.is_done:
                workers.changed.wait(self._root_sleep_seconds(n_followers))
        self.progress.advance(workers.units - counted_units)

    def _root_sleep_seconds(self, n_followers: int) -> float:
        if self.comm.is_sending:
            return _SENDING_SECONDS
        return _REPORT_POLL_SECONDS if n_followers else _IDLE_SECONDS

    def _follow(self, workers: WorkerPool, interval: float) -> None:
        """Run a follower's loop, until it has sent its last report."""
        reported_units = 0
        reported_at = time.monotonic()
        has_reported_stop = False
        while True:
            workers.changed.clear()
            must_stop = self._check_for_stop(workers)
            if must_stop:
                workers.halt()

            # Sleep on, unless there is a reason to report.
            is_last = workers.is_done
            needs_tasks = workers.needs_tasks
            is_due = time.monotonic() - reported_at > interval
            is_new_stop = must_stop and not has_reported_stop
            if not (is_last or needs_tasks or is_due or is_new_stop):
                workers.changed.wait(_IDLE_SECONDS)
                continue

            # Report. A task may have failed since the check above, and no report may follow.
            new_units = workers.units - reported_units
            must_stop = must_stop or bool(workers.failure)
            cutoff = self.cutoff.value
            report = Report(
                new_units, workers.rate, workers.held, needs_tasks, must_stop, is_last, cutoff
            )
            self.comm.send(report, 0)
            if is_last:
                return
            reported_units += new_units
            reported_at = time.monotonic()
            has_reported_stop = must_stop

            # Act on the answer. The workers go on with the tasks that they hold meanwhile.
            answer = self._await_answer()
            self.cutoff.raise_to(answer.cutoff)
            if answer.must_stop:
                workers.halt()
            elif answer.tasks is not None:
                self._give(workers, answer.tasks, answer.inputs)

    def _await_answer(self) -> _Answer:
        while not (received := self.comm.poll()):
            self.comm.supervisor.tick()
            time.sleep(_ANSWER_POLL_SECONDS)
        _, answer = received
        return answer

    def _check_for_stop(self, workers: WorkerPool) -> bool:
        """Return whether to start no more tasks, and abandon those that outlast a stop's grace.

        A task's failure is raised here if it is not of an expected kind.
        """
        self.comm.supervisor.tick()
        if self.stopper.is_overdue:
            workers.abandon()
        has_failed = bool(expected_failure(workers.failure))
        return has_failed or self.stopper.ends_tasks(has_finished_one=workers.rate > 0)

    def _pack_inputs(self, workers: WorkerPool, rank: int, tasks: range | None) -> Any:
        """Return the inputs of a rank's tasks, or None if there are no tasks or packing fails.

        An HpcgenError counts as a failure of the root's workers. Raising it here would leave the
        followers waiting for their answers.
        """
        if not tasks:
            return None
        try:
            return self.supply.pack(rank, tasks)
        except HpcgenError as error:
            workers.failure = workers.failure or error
            workers.halt()
            return None

    def _give(self, workers: WorkerPool, tasks: range, inputs: Any) -> None:
        """Hand tasks to this rank's workers, once their inputs are in place."""
        if inputs is not None:
            self.supply.unpack(inputs)
        workers.give(tasks)

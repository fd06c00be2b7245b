"""The threads of one rank of the pool, which work through the tasks that the rank is given.

The main thread gives the tasks, and in the end joins or abandons the workers. The workers never
call MPI. This cannot deadlock: there is one lock, which nobody holds while a task runs, and a
worker waits only for more tasks or for the pool to close. give() wakes it in either case.
"""

import threading
import time
from collections import deque
from collections.abc import Callable

_BATCH_SECONDS = 0.5  # the time that a batch should take, within a factor of two


def next_batch_length(length: int, n_done: int, seconds: float) -> int:
    """Return the most tasks that a thread should take in its next batch.

    `length` was the limit for its last batch, which had n_done tasks and took `seconds`.
    """
    if seconds < _BATCH_SECONDS / 2:
        return max(length, 2 * n_done)
    return max(1, n_done // 2) if seconds > 2 * _BATCH_SECONDS else length


class WorkerPool:
    """Threads that call work(tasks), which returns the tasks' units of progress.

    That is one task at a time, or if in_batches, as many as take a fraction of a second.

    Consecutive tasks share data, so a thread claims a whole range and keeps to it. A thread that
    finds no range left to claim steals half of another's. A task that raises halts the pool.

    The main thread sleeps on the event `changed`. It must clear the event before it looks at the
    pool's state, so that a change made after the look wakes it.
    """

    def __init__(
        self, work: Callable[[range], int], n_threads: int, in_batches: bool = False
    ) -> None:
        self.n_threads = n_threads
        self.units = 0  # the progress made by finished tasks
        self.busy_seconds = 0.0  # the time spent in finished tasks, summed over the threads
        self.held = 0  # the number of tasks that are waiting or running
        self.failure: BaseException | None = None  # the first exception of a task
        self.changed = threading.Event()  # set when needs_tasks, is_done or failure may be true

        self._work = work
        self._in_batches = in_batches
        self._batch_lengths = [1] * n_threads
        self._lock = threading.Condition()  # reentrant, which halt() relies on
        self._unclaimed: deque[range] = deque()
        self._claimed = [range(0)] * n_threads  # for each thread, the tasks that it will do next
        self._n_waiting = 0  # the number of tasks, claimed or not, that have yet to start
        self._is_closed = False  # whether no more tasks will be accepted
        self._is_abandoned = False
        # The number of finished tasks and their seconds, in which older tasks count for less.
        self._recent_tasks = 0.0
        self._recent_seconds = 0.0

        # These are daemons, so that an abandoned task does not delay the end of the process.
        self._threads = [
            threading.Thread(target=self._run_worker, args=(worker,), daemon=True)
            for worker in range(n_threads)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def rate(self) -> float:
        """The recent tasks a second with all threads busy, or 0 before any task has finished."""
        with self._lock:
            return self.n_threads * self._recent_tasks / max(self._recent_seconds, 1e-9)

    @property
    def needs_tasks(self) -> bool:
        """Whether to ask for more tasks now, so that they arrive before a thread runs out."""
        # Until a task has finished, the rank's speed is unknown, so it takes none in reserve.
        batches_per_thread = 2 if self._recent_tasks else 1
        return not self._is_closed and self.held < batches_per_thread * sum(self._batch_lengths)

    @property
    def is_done(self) -> bool:
        """Whether no more tasks will come, and none is left to wait for."""
        return self._is_abandoned or (self._is_closed and not self.held)

    def give(self, tasks: range) -> None:
        """Add tasks. An empty range closes the pool, which ignores any tasks given after that."""
        with self._lock:
            if not tasks:
                self._is_closed = True
            elif not self._is_closed:
                self._unclaimed.append(tasks)
                self._n_waiting += len(tasks)
                self.held += len(tasks)
            self._lock.notify_all()

    def halt(self) -> None:
        """Drop the tasks that have not started, and close the pool. Any thread may call this."""
        with self._lock:
            self.held -= self._n_waiting
            self._n_waiting = 0  # the ranges may stay, since no worker looks at them any more
            self.give(range(0))

    def abandon(self) -> None:
        """Halt, and wait no longer for the tasks that are running."""
        self.halt()
        self._is_abandoned = True

    def join(self) -> None:
        """Halt, and wait for the running tasks to finish unless they were abandoned."""
        self.halt()
        if not self._is_abandoned:
            for thread in self._threads:
                thread.join()

    def _run_worker(self, worker: int) -> None:
        """Run tasks in the thread with this index, until the pool is closed and none is waiting."""
        while tasks := self._next_tasks(worker):
            start = time.perf_counter()
            units = 0
            try:
                units = self._work(tasks)
            except BaseException as error:
                self.failure = self.failure or error
                self.halt()
            seconds = time.perf_counter() - start
            with self._lock:
                self.units += units
                self.held -= len(tasks)
                decay = 1 - 0.05 / self.n_threads  # the rate reflects about 20 batches a thread
                self._recent_tasks = decay * self._recent_tasks + len(tasks)
                self._recent_seconds = decay * self._recent_seconds + seconds
                self.busy_seconds += seconds
                if self._in_batches:
                    length = self._batch_lengths[worker]
                    self._batch_lengths[worker] = next_batch_length(length, len(tasks), seconds)
            if self.needs_tasks or self.is_done or self.failure:
                self.changed.set()

    def _next_tasks(self, worker: int) -> range:
        """Wait for a worker's next tasks and return them, or return none if no more will come."""
        with self._lock:
            self._lock.wait_for(lambda: self._n_waiting or self._is_closed)
            if not self._n_waiting:
                return range(0)
            claimed = self._claimed[worker] or self._claim_tasks()
            tasks = claimed[: self._batch_lengths[worker]]
            self._claimed[worker] = claimed[len(tasks) :]
            self._n_waiting -= len(tasks)
            return tasks

    def _claim_tasks(self) -> range:
        """Remove and return an unclaimed range, or else the later half of the longest claimed one.

        The caller holds the lock and knows that some task is waiting, so the result is not empty.
        """
        if self._unclaimed:
            return self._unclaimed.popleft()
        victim = max(range(self.n_threads), key=lambda worker: len(self._claimed[worker]))
        tasks = self._claimed[victim]
        middle = len(tasks) // 2
        self._claimed[victim] = tasks[:middle]
        return tasks[middle:]

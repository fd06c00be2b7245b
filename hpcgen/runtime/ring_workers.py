"""The worker threads of one rank of a ring, and their sums with the ranks along the fields.

The ranks along the fields run the same tasks, each on its share of the fields, and must add up
their partial sums within each task. Worker k of each such rank gets the same tasks in the same
order, and these workers are called partners. Each set of partners has its own communicator, so its
reductions match whatever the other workers do.

Only the main thread calls MPI. A worker asks it for a reduction and sleeps until that is done,
while the other workers compute.
"""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hpcgen.runtime.comm import Communicator, Transfer


class _Abandoned(Exception):
    """Ends a task whose sums cannot be completed, because this rank or a partner has stopped."""


class FieldReducer:
    """Adds up one worker's sums with those of its partners on the other ranks of `comm`.

    The worker calls add_up() and leave(), which set `changed` to wake the main thread. The main
    thread must keep calling serve() until the worker has ended.

    A worker that stops or fails leaves no partner waiting. Each sum is preceded by a reduction in
    which the partners say whether any of them is leaving, and a worker that ends for any reason
    joins one last such reduction to say so. That matches its partners' next, whether they are about
    to sum or to leave. All then know, and none of them starts another reduction.
    """

    def __init__(self, comm: Communicator, changed: threading.Event) -> None:
        self.seconds_waited = 0.0  # that the worker has slept
        self.is_abandoned = False  # set by the main thread, to end the task at its next sum

        self._comm = comm
        self._changed = changed
        self._served = threading.Event()
        # The reductions that the worker waits for. It sets this, and the main thread clears it.
        self._request: Iterator[Transfer] | None = None
        self._transfer = Transfer()  # the reduction that was started last
        self._anyone_left = np.zeros(1)  # a flag, in an array so that MPI can reduce it in place

    @property
    def is_in_use(self) -> bool:
        """Whether the worker is waiting for a reduction."""
        return self._request is not None

    def add_up(self, sums: np.ndarray) -> None:
        """Replace an array with its sum over all partners. Only the worker calls this.

        If a partner has left or this rank is abandoned, raise an exception that ends the task.
        """
        if not self.is_abandoned:
            self._request_and_wait(sums)
        if self._anyone_left[0] or self.is_abandoned:
            raise _Abandoned

    def leave(self) -> None:
        """Tell the partners that no more sums will come. The worker calls this as it ends."""
        if not self._anyone_left[0]:
            self._anyone_left[0] = 1
            self._request_and_wait(np.empty(0))

    def serve(self) -> None:
        """Advance the worker's request, if it has one, and wake the worker once that is complete.

        Only the main thread calls this, and it never blocks.
        """
        while self._request is not None and self._transfer.is_done():
            transfer = next(self._request, None)
            if transfer is None:
                self._request = None  # before the worker wakes, since it may then set the next one
                self._served.set()
            else:
                self._transfer = transfer

    def _request_and_wait(self, sums: np.ndarray) -> None:
        start = time.monotonic()
        self._served.clear()  # before the request is visible, since it may be served at once
        self._request = self._reductions(sums)
        self._changed.set()
        self._served.wait()
        self.seconds_waited += time.monotonic() - start

    def _reductions(self, sums: np.ndarray) -> Iterator[Transfer]:
        """Start and yield each reduction of a request. The next is asked for once it is done.

        The worker creates this generator, but its body runs in serve(), on the main thread.
        """
        yield self._comm.start_max(self._anyone_left)
        if not self._anyone_left[0]:
            yield self._comm.start_sum(sums)


@dataclass
class Fields:
    """What a task needs to know when the fields are divided among several ranks."""

    add_up: Callable[[np.ndarray], None]  # FieldReducer.add_up of the task's worker
    is_recorder: bool  # whether this is the one rank along the fields that keeps the task's results


# A task, which takes its worker's reducer, if there is one, and returns its units of progress.
Work = Callable[[FieldReducer | None], int]


class RingWorkers:
    """The threads that run one rank's tasks. Only the main thread calls the public methods.

    `fields` is the communicator of the ranks along the fields. Creating the workers is a collective
    call on it, in which all ranks must have the same n_threads.

    If there are several such ranks, each worker has its own FieldReducer and its own queue, and the
    tasks are dealt out in turn so that partners get the same ones. Otherwise there is one queue,
    and the first worker that is free takes the next task.

    The main thread must call close() in the end, even after a halt, since an idle worker sleeps on
    its queue and its partners may be waiting for it to leave.
    """

    def __init__(self, n_threads: int, fields: Communicator) -> None:
        self.n_threads = n_threads
        self.changed = threading.Event()  # set when a task or a worker ends, or a sum is requested
        self.units = 0  # the progress made by finished tasks
        self.n_given = 0
        self.n_finished = 0
        self.failure: BaseException | None = None  # the first exception of a task
        self.is_halted = False  # any thread may set this, and then no more tasks start

        self._lock = threading.Lock()  # for the counts that several workers change
        self._n_running = n_threads
        self._is_abandoned = False

        self.reducers: list[FieldReducer] = []  # a reducer for each worker, or none at all
        if fields.size > 1:
            self.reducers = [FieldReducer(fields.split(0), self.changed) for _ in range(n_threads)]
        n_queues = max(1, len(self.reducers))
        self._queues = [queue.SimpleQueue[Work | None]() for _ in range(n_queues)]

        # These are daemons, so that an abandoned task does not delay the end of the process.
        for worker in range(n_threads):
            threading.Thread(target=self._run_worker, args=(worker,), daemon=True).start()

    @property
    def held(self) -> int:
        """The number of tasks that were given and have not finished."""
        return self.n_given - self.n_finished

    @property
    def have_ended(self) -> bool:
        """Whether there is no worker left to wait for.

        A worker with a reducer is waited for even if it is abandoned. It needs the main thread to
        tell its partners that it leaves.
        """
        return not self._n_running or (self._is_abandoned and not self.reducers)

    def abandon(self) -> None:
        """Halt, and wait no longer for running tasks. One with a reducer ends at its next sum."""
        self.is_halted = True
        self._is_abandoned = True
        for reducer in self.reducers:
            reducer.is_abandoned = True

    def give(self, work: Work) -> None:
        """Queue a task. All ranks along the fields must give the same tasks in the same order."""
        self._queues[self.n_given % len(self._queues)].put(work)
        self.n_given += 1

    def close(self) -> None:
        """Tell each worker to end once its queue is empty. This does not wait for them."""
        for worker in range(self.n_threads):
            self._queue_of(worker).put(None)

    def _queue_of(self, worker: int) -> queue.SimpleQueue[Work | None]:
        return self._queues[worker % len(self._queues)]

    def _run_worker(self, worker: int) -> None:
        """Run tasks in the thread with this index, until its queue is closed or the rank halts."""
        reducer = self.reducers[worker] if self.reducers else None
        tasks = self._queue_of(worker)
        try:
            while True:
                work = tasks.get()
                if work is None or self.is_halted:
                    break
                units = work(reducer)
                del work  # which frees its blocks before the main thread sees room for more
                with self._lock:
                    self.units += units
                    self.n_finished += 1
                self.changed.set()
        except _Abandoned:
            self.is_halted = True
        except BaseException as error:
            self.failure = self.failure or error
            self.is_halted = True

        # However the worker came to end, its partners must not be left waiting for its next sum.
        if reducer:
            reducer.leave()
        with self._lock:
            self._n_running -= 1
        self.changed.set()

"""The threads of one rank, working through the tasks that it has been given."""

import threading
import time
from collections import deque
from collections.abc import Callable


class WorkerPool:
    """Each thread keeps to consecutive tasks, which share data, and steals when it has none."""

    def __init__(self, work: Callable[[int], int], n_threads: int) -> None:
        """work(task) returns how many units of progress the task made."""
        self.n_threads = n_threads
        self.units = 0
        self.busy_seconds = 0.0  # of all threads
        self.held = 0  # tasks given and not finished
        self.failure: BaseException | None = None
        self.changed = threading.Event()  # set when is_hungry or is_done may have become true

        self._work = work
        self._lock = threading.Condition()
        self._unclaimed: deque[range] = deque()
        self._claimed = [range(0)] * n_threads
        self._n_waiting = 0
        self._closed = self._is_abandoned = False
        self._recent_tasks = self._recent_seconds = 0.0
        self._threads = [
            threading.Thread(target=self._serve, args=(i,), daemon=True) for i in range(n_threads)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def rate(self) -> float:
        """Tasks a second, lately, when all threads are busy; 0 before the first has finished."""
        with self._lock:
            return self.n_threads * self._recent_tasks / max(self._recent_seconds, 1e-9)

    @property
    def is_hungry(self) -> bool:
        """Whether to ask for more now, so that it arrives before a thread runs out."""
        if not self._recent_tasks:
            return not self._closed and self.held < self.n_threads
        return not self._closed and self.held < 2 * self.n_threads

    @property
    def is_done(self) -> bool:
        return self._is_abandoned or (self._closed and not self.held)

    def give(self, tasks: range) -> None:
        """Add tasks. An empty range says that no more will come."""
        with self._lock:
            if not tasks:
                self._closed = True
            elif not self._closed:
                self._unclaimed.append(tasks)
                self._n_waiting += len(tasks)
                self.held += len(tasks)
            self._lock.notify_all()

    def halt(self) -> None:
        """Drop the tasks that have not started."""
        with self._lock:
            self.held -= self._n_waiting
            self._n_waiting = 0
            self.give(range(0))

    def abandon(self) -> None:
        """Halt, and wait no longer for the tasks that are running."""
        self.halt()
        self._is_abandoned = True

    def join(self) -> None:
        self.halt()
        if not self._is_abandoned:
            for thread in self._threads:
                thread.join()

    def _serve(self, me: int) -> None:
        while (task := self._next_task(me)) is not None:
            start, units = time.perf_counter(), 0
            try:
                units = self._work(task)
            except BaseException as error:
                self.failure = self.failure or error
                self.halt()
            with self._lock:
                self.units += units
                self.held -= 1
                decay = 1 - 0.05 / self.n_threads
                self._recent_tasks = decay * self._recent_tasks + 1
                self._recent_seconds = decay * self._recent_seconds + time.perf_counter() - start
                self.busy_seconds += time.perf_counter() - start
            if self.is_hungry or self.is_done or self.failure:
                self.changed.set()

    def _next_task(self, me: int) -> int | None:
        with self._lock:
            self._lock.wait_for(lambda: self._n_waiting or self._closed)
            if not self._n_waiting:
                return None
            mine = self._claimed[me] or self._claim()
            self._claimed[me] = mine[1:]
            self._n_waiting -= 1
            return mine[0]

    def _claim(self) -> range:
        if self._unclaimed:
            return self._unclaimed.popleft()
        victim = max(range(self.n_threads), key=lambda i: len(self._claimed[i]))
        theirs = self._claimed[victim]
        self._claimed[victim] = theirs[: len(theirs) // 2]
        return theirs[len(theirs) // 2 :]

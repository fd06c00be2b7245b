"""The threads of one rank of a ring, and their sums with the ranks along the fields."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hpcgen.runtime.comm import Communicator, Transfer


class _Abandoned(Exception):
    """A rank along the fields has stopped."""


class FieldReducer:
    """Joins one thread of each rank along the fields. They run the same tasks in the same order.

    The thread sleeps while the main thread does the reduction, and other threads compute. Before
    each, the ranks say whether they go on: so one that stops or fails leaves none waiting.
    """

    def __init__(self, comm: Communicator, changed: threading.Event) -> None:
        self._comm, self._changed, self._served = comm, changed, threading.Event()
        self._steps: Iterator[Transfer] | None = None
        self._transfer, self._has_left = Transfer(), np.zeros(1)
        self.seconds_waited = 0.0
        self.is_abandoned = False

    @property
    def is_in_use(self) -> bool:
        return self._steps is not None

    def add_up(self, sums: np.ndarray) -> None:
        if not self.is_abandoned:
            self._ask(sums)
        if self._has_left[0] or self.is_abandoned:
            raise _Abandoned

    def leave(self) -> None:
        if not self._has_left[0]:
            self._has_left[0] = 1
            self._ask(np.empty(0))

    def serve(self) -> None:
        """On the main thread."""
        while self._steps and self._transfer.is_done():
            if transfer := next(self._steps, None):
                self._transfer = transfer
            else:
                self._steps = None
                self._served.set()

    def _ask(self, sums: np.ndarray) -> None:
        def steps() -> Iterator[Transfer]:
            yield self._comm.start_max(self._has_left)
            if not self._has_left[0]:
                yield self._comm.start_sum(sums)

        start = time.monotonic()
        self._served.clear()
        self._steps = steps()
        self._changed.set()
        self._served.wait()
        self.seconds_waited += time.monotonic() - start


@dataclass
class Fields:
    """What a task sees of a channel."""

    add_up: Callable[[np.ndarray], None]
    is_recorder: bool


Work = Callable[[FieldReducer | None], int]  # returns its units of progress


class RingWorkers:
    """With channels, the threads take turns; otherwise the first that is free takes a task."""

    def __init__(self, n_threads: int, fields: Communicator) -> None:
        """Every rank along the fields makes these, with as many threads."""
        self.changed = threading.Event()
        self.n_threads, self.units, self.n_given, self.n_finished = n_threads, 0, 0, 0
        self.failure: BaseException | None = None
        self.is_halted, self._lock, self._n_running = False, threading.Lock(), n_threads
        self._is_abandoned = False
        n_channels = n_threads * (fields.size > 1)
        self.channels = [FieldReducer(fields.split(0), self.changed) for _ in range(n_channels)]
        self._queues = [queue.SimpleQueue[Work | None]() for _ in range(max(1, n_channels))]
        for me in range(n_threads):
            threading.Thread(target=self._serve, args=(me,), daemon=True).start()

    @property
    def held(self) -> int:
        return self.n_given - self.n_finished

    @property
    def have_ended(self) -> bool:
        return not self._n_running or (self._is_abandoned and not self.channels)

    def abandon(self) -> None:
        """Halt, and wait no longer for running tasks. One with a channel ends at its next sum."""
        self.is_halted = self._is_abandoned = True
        for channel in self.channels:
            channel.is_abandoned = True

    def give(self, work: Work) -> None:
        self._queues[self.n_given % len(self._queues)].put(work)
        self.n_given += 1

    def close(self) -> None:
        for me in range(self.n_threads):
            self._queues[me % len(self._queues)].put(None)

    def _serve(self, me: int) -> None:
        channel = self.channels[me] if self.channels else None
        try:
            while (work := self._queues[me % len(self._queues)].get()) and not self.is_halted:
                units = work(channel)
                del work  # and with it the blocks
                with self._lock:
                    self.units, self.n_finished = self.units + units, self.n_finished + 1
                self.changed.set()
        except _Abandoned:
            self.is_halted = True
        except BaseException as error:
            self.failure, self.is_halted = self.failure or error, True
        if channel:
            channel.leave()
        with self._lock:
            self._n_running -= 1
        self.changed.set()

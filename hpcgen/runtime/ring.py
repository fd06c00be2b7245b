"""The ring schedule: ranks own slabs of blocks, and pass other blocks on while they compute.

runtime/grid.py says who does what. On each rank the main thread reads, sends and receives, and
runs a few tasks ahead of the threads that compute.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np

from hpcgen.errors import HpcgenError
from hpcgen.runtime import ranges
from hpcgen.runtime.comm import expected_failure
from hpcgen.runtime.grid import Grid, Leg
from hpcgen.runtime.progress import Progress
from hpcgen.runtime.ring_messages import BlockExchange, StatusAllreduce
from hpcgen.runtime.ring_workers import FieldReducer, Fields, RingWorkers
from hpcgen.runtime.search import Job, Keep, Search

_ALONE_SECONDS, _POLL_SECONDS, _EAGER_SECONDS = 0.05, 0.004, 0.0002


class Layout(Protocol):
    @property
    def n_blocks(self) -> int: ...

    def offsets(self, step: int) -> tuple[int, ...]:
        """From one step to the next, each stays or grows by one, counted round the end."""


class RingJob(Job, Protocol):
    @property
    def plan(self) -> Layout: ...

    def new_buffer(self) -> np.ndarray:
        """Bytes that any block fits in."""

    def load(self, block: int) -> np.ndarray:
        """Read a block into such a buffer."""

    def hold(self, block: int, buffer: np.ndarray) -> Any:
        """What run takes for a block, which has the attribute `buffer`."""

    def run(
        self,
        number: int,
        blocks: Sequence[Any],
        fields: Fields | None,
        cutoff: Callable[[], float],
        tally: Counter[str],
    ) -> Iterator[np.ndarray]:
        """As PoolJob.run."""


def tasks_ahead(n_threads: int) -> int:
    return n_threads + 1 + n_threads // 4


def blocks_held(n_rows: int, n_windows: int, n_threads: int) -> int:
    """The slab and its windows, and what earlier tasks still use. Two more may be on their way."""
    return n_rows + n_windows * (n_rows + -(-tasks_ahead(n_threads) // n_rows))


@dataclass
class Ring:
    """A schedule for runtime.search. All ranks have the same grid, rows and, if fields, threads."""

    job: RingJob
    grid: Grid
    most_rows: int  # of a slab
    waiting_share: float = field(default=0.0, init=False)  # of its threads' time, for messages

    def __call__(
        self, search: Search, todo: list[range], keep: Keep, progress: Progress
    ) -> HpcgenError | None:
        tour = _Tour(self, search, search.comm.broadcast(todo), keep)
        start = time.monotonic()
        tour.run(progress)
        self.waiting_share = tour.seconds_waited / (time.monotonic() - start)
        search.comm.spent["wait"] += tour.seconds_waited + time.monotonic() - tour.ended
        return tour.failure


class _Halted(Exception):
    pass


class _Tour:
    """One rank's run. Its generators yield whenever they must wait."""

    def __init__(self, ring: Ring, search: Search, todo: list[range], keep: Keep) -> None:
        self._job, self._search, self._todo, self._keep = ring.job, search, todo, keep
        comm, grid, self._n_blocks = search.comm, ring.grid, ring.job.plan.n_blocks
        me, self._grid = grid.place(comm.rank), grid
        is_idle = me.vectors >= self._n_blocks or me.replicas >= grid.replicas
        alone = comm.size + comm.rank
        neighbours = comm.split(alone if is_idle else me.replicas * grid.fields + me.fields)
        self._link = BlockExchange(neighbours, self._job.new_buffer)
        self._lanes = RingWorkers(
            search.n_threads, comm.split(alone if is_idle else comm.rank // grid.fields)
        )
        self._legs = grid.legs(comm.rank, self._n_blocks, ring.most_rows, search.tasks, todo)
        self._resident: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._field, self._awaits_link = me.fields, False
        self.failure: HpcgenError | None = None
        self.seconds_waited = 0.0
        self.ended = 0.0  # when its own work did

    def run(self, progress: Progress) -> None:
        search, lanes, work, is_busy = self._search, self._lanes, self._work(), True
        pulse, shown = StatusAllreduce(search.comm), 0
        while not pulse.is_over:
            lanes.changed.clear()
            self._link.move_on()
            for channel in lanes.channels:
                channel.serve()
            must_wait = next(work, None) if is_busy else True
            is_busy = is_busy and must_wait is not None
            self.failure = self.failure or expected_failure(lanes.failure)
            search.comm.supervisor.tick()
            if search.stopper.is_overdue:
                lanes.abandon()
            is_due = search.stopper.ends_tasks(bool(pulse.n_tasks + lanes.n_finished))
            must_stop = is_due or bool(self.failure)
            pulse.beat(must_stop, is_busy, search.cutoff.value, lanes.units, lanes.n_finished)
            lanes.is_halted = lanes.is_halted or must_stop or pulse.must_stop
            search.cutoff.raise_to(pulse.cutoff)
            progress.advance(pulse.units - shown)
            shown = pulse.units
            if must_wait and not pulse.is_over:
                self._rest()
        self.seconds_waited += sum(own.seconds_waited for own in lanes.channels) / lanes.n_threads

    def _rest(self) -> None:
        lanes, start = self._lanes, time.monotonic()
        n_starved = max(0, lanes.n_threads - lanes.held) * self._awaits_link
        if n_starved or any(channel.is_in_use for channel in lanes.channels):
            lanes.changed.wait(_EAGER_SECONDS)
        else:
            lanes.changed.wait(_POLL_SECONDS if self._search.comm.size > 1 else _ALONE_SECONDS)
        self.seconds_waited += (time.monotonic() - start) * n_starved / lanes.n_threads

    def _work(self) -> Iterator[bool]:
        try:
            for leg in self._legs:
                yield from self._travel(leg)
        except _Halted:
            self._lanes.is_halted = True
        except HpcgenError as error:
            self.failure, self._lanes.is_halted = error, True
        self._awaits_link = False
        self._lanes.close()
        while not (self._link.close() and self._lanes.have_ended):
            yield True
        self.ended = time.monotonic()

    def _travel(self, leg: Leg) -> Iterator[bool]:
        plan, lanes = self._job.plan, self._lanes
        yield from self._until(lambda: lanes.held <= lanes.n_threads)  # they hold the last leg's
        offsets = 0, *plan.offsets(leg.steps[0])
        windows: list[deque] = [deque() for _ in offsets]
        for step in leg.steps:
            following = (0, *plan.offsets(step + 1)) if step + 1 in leg.steps else offsets
            moving = [k for k, offset in enumerate(offsets) if following[k] != offset]
            for place, row in enumerate(leg.rows):
                for window, offset in zip(windows, offsets, strict=True):
                    if len(window) == place:
                        window.append(self._block(row + offset))
                for k in moving if leg.sends and not place else ():
                    yield from self._await_link(partial(self._link.send, windows[k][0].buffer))
                if ranges.holds(self._todo, task := step * self._n_blocks + row):
                    yield from self._until(lambda: lanes.held < tasks_ahead(lanes.n_threads))
                    lanes.give(partial(self._compute, task, [window[place] for window in windows]))
                yield False
            for k in moving:
                windows[k].popleft()
                if leg.receives:
                    buffer = yield from self._await_link(self._receive)
                    windows[k].append(self._block(leg.rows[-1] + following[k], buffer))
            offsets = following

    def _receive(self) -> np.ndarray | None:
        buffer = self._link.receive()
        if self._link.has_ended:
            raise _Halted
        return buffer

    def _await_link(self, attempt: Callable[[], Any]) -> Generator[bool, None, Any]:
        self._awaits_link = True
        outcome = yield from self._until(attempt)
        self._awaits_link = False
        return outcome

    def _until(self, attempt: Callable[[], Any]) -> Generator[bool, None, Any]:
        while not self._lanes.is_halted:
            if (outcome := attempt()) is not None and outcome is not False:
                return outcome
            yield True
        raise _Halted

    def _block(self, number: int, buffer: np.ndarray | None = None) -> Any:
        number %= self._n_blocks
        if (block := self._resident.get(number)) is None:
            block = self._job.hold(number, self._job.load(number) if buffer is None else buffer)
            self._resident[number] = block
        return block

    def _compute(self, task: int, blocks: list, channel: FieldReducer | None) -> int:
        """The ranks along the fields take turns to keep the results."""
        is_recorder = sum(divmod(task, self._n_blocks)) % self._grid.fields == self._field
        fields = Fields(channel.add_up, is_recorder) if channel else None
        run = partial(self._job.run, task, blocks, fields)
        if is_recorder:
            return self._keep(task, run)
        deque(run(lambda: np.inf, Counter()), maxlen=0)
        return 0

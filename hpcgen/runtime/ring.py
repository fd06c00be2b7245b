"""The ring schedule: each rank owns some blocks, and passes others on while it computes.

runtime/grid.py says who does what. Task `step * n_blocks + i` joins block i with the blocks at that
step's offsets from it. A rank holds one window of blocks at each offset, as long as its own run of
blocks. When an offset grows by one, the rank sends the window's first block to its left neighbour
and receives a new last one from the right.

The main thread reads, sends and receives, and stays a few tasks ahead of the threads that compute.
"""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np

from hpcgen.errors import HpcgenError
from hpcgen.jobs import SearchJob, TaskContext
from hpcgen.runtime import ranges
from hpcgen.runtime.comm import expected_failure
from hpcgen.runtime.grid import Grid, Leg
from hpcgen.runtime.ring_messages import BlockExchange, StatusAllreduce
from hpcgen.runtime.ring_workers import FieldReducer, Fields, RingWorkers
from hpcgen.runtime.schedule import Assignment

# The main thread's longest sleep: with no other rank, with some, and while a thread waits for it.
_ALONE_SECONDS = 0.05
_POLL_SECONDS = 0.004
_EAGER_SECONDS = 0.0002


class RingPlan(Protocol):
    @property
    def n_blocks(self) -> int: ...

    def offsets(self, step: int) -> tuple[int, ...]:
        """Return a step's offsets. At the next step each stays or grows by one, round the end."""


class RingJob(SearchJob, Protocol):
    """A search whose tasks can be given their blocks, so that they need not read them."""

    @property
    def plan(self) -> RingPlan: ...

    def new_buffer(self) -> np.ndarray:
        """Return bytes that any block fits in."""

    def load(self, block: int) -> np.ndarray:
        """Read a block into such a buffer."""

    def hold(self, block: int, buffer: np.ndarray) -> Any:
        """Return a block as run_on_blocks takes it, which has the attribute `buffer`."""

    def run_on_blocks(
        self, task: int, blocks: Sequence[Any], fields: Fields | None, context: TaskContext
    ) -> None:
        """Do what run() does. With `fields`, the blocks hold a part of each vector."""


def tasks_ahead(n_threads: int) -> int:
    """Return the most tasks that a rank's threads hold, running or waiting."""
    return n_threads + 1 + n_threads // 4


def blocks_held(n_rows: int, n_windows: int, n_threads: int) -> int:
    """Return the most blocks that a rank has in memory.

    Those are its own n_rows, as many in each window, and any that have left a window but that an
    unfinished task still uses. Two more may be on their way between ranks.
    """
    return n_rows + n_windows * (n_rows + -(-tasks_ahead(n_threads) // n_rows))


@dataclass
class Ring:
    """The Schedule that runs a RingJob on a grid of ranks.

    All ranks must have the same grid and most_rows. If the fields are split, they must also have
    the same number of threads.
    """

    job: RingJob
    grid: Grid
    most_rows: int  # blocks that a rank may own in one pass
    waiting_share: float = field(default=0.0, init=False)  # of its threads' time, for messages

    def __call__(self, work: Assignment) -> HpcgenError | None:
        rank_run = _RankRun(self, work)
        start = time.monotonic()
        rank_run.run()
        end = time.monotonic()
        self.waiting_share = rank_run.seconds_waited / (end - start)
        work.comm.spent["wait"] += rank_run.seconds_waited + end - rank_run.ended_at
        return rank_run.failure


class _Halted(Exception):
    """Ends a rank's passes early, because the run is stopping or has failed."""


class _RankRun:
    """One rank's part in a ring.

    Its passes are generators that yield True whenever they must wait, and False after each task,
    so that the loop in run() can keep all kinds of message moving.
    """

    def __init__(self, ring: Ring, work: Assignment) -> None:
        self.failure: HpcgenError | None = None
        self.seconds_waited = 0.0  # by its threads for messages, on average
        self.ended_at = 0.0  # when its own tasks did, after which it waited for the other ranks

        comm = work.comm
        grid = ring.grid
        self._job = ring.job
        self._work = work
        self._grid = grid
        self._n_blocks = ring.job.plan.n_blocks
        self._todo = comm.broadcast(work.todo)
        self._legs = grid.legs(comm.rank, self._n_blocks, ring.most_rows, work.tasks, self._todo)
        self._resident_blocks: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._awaits_neighbour = False

        # A rank exchanges blocks along the vectors, and sums along the fields.
        position = grid.place(comm.rank)
        self._field_position = position.fields
        if position.vectors >= self._n_blocks or position.replicas >= grid.replicas:
            ring_group = field_group = comm.size + comm.rank  # it is idle, and so alone
        else:
            ring_group = position.replicas * grid.fields + position.fields
            field_group = comm.rank // grid.fields
        self._exchange = BlockExchange(comm.split(ring_group), self._job.new_buffer)
        self._workers = RingWorkers(work.n_threads, comm.split(field_group))

    def run(self) -> None:
        """Work and serve messages until every rank has ended."""
        work = self._work
        workers = self._workers
        status = StatusAllreduce(work.comm)
        passes = self._all_passes()
        is_busy = True
        n_units_shown = 0
        while not status.is_over:
            # Move messages along, and take this rank's next step.
            workers.changed.clear()
            self._exchange.advance()
            for reducer in workers.reducers:
                reducer.serve()
            must_wait = next(passes, None) if is_busy else True
            is_busy = is_busy and must_wait is not None

            # Decide whether this rank wants to stop.
            self.failure = self.failure or expected_failure(workers.failure)
            work.comm.supervisor.tick()
            if work.stopper.is_overdue:
                workers.abandon()
            has_finished_one = bool(status.n_tasks + workers.n_finished)
            must_stop = work.stopper.ends_tasks(has_finished_one) or bool(self.failure)

            # Share that, the cutoff and the progress with all ranks.
            status.update(must_stop, is_busy, work.cutoff.value, workers.units, workers.n_finished)
            workers.is_halted = workers.is_halted or must_stop or status.must_stop
            work.cutoff.raise_to(status.cutoff)
            work.progress.advance(status.units - n_units_shown)
            n_units_shown = status.units

            if must_wait and not status.is_over:
                self._sleep()
        seconds_on_sums = sum(reducer.seconds_waited for reducer in workers.reducers)
        self.seconds_waited += seconds_on_sums / workers.n_threads

    def _sleep(self) -> None:
        """Sleep until a thread wants something, or it is time to look for messages."""
        workers = self._workers
        n_starved = max(0, workers.n_threads - workers.held) if self._awaits_neighbour else 0
        start = time.monotonic()
        if n_starved or any(reducer.is_in_use for reducer in workers.reducers):
            workers.changed.wait(_EAGER_SECONDS)
        else:
            workers.changed.wait(_POLL_SECONDS if self._work.comm.size > 1 else _ALONE_SECONDS)
        self.seconds_waited += (time.monotonic() - start) * n_starved / workers.n_threads

    def _all_passes(self) -> Iterator[bool]:
        """Make every pass, and then wait until no message or task is left."""
        try:
            for leg in self._legs:
                yield from self._one_pass(leg)
        except _Halted:
            self._workers.is_halted = True
        except HpcgenError as error:
            self.failure = error
            self._workers.is_halted = True
        self._awaits_neighbour = False
        self._workers.close()
        while not (self._exchange.close() and self._workers.have_ended):
            yield True
        self.ended_at = time.monotonic()

    def _one_pass(self, leg: Leg) -> Iterator[bool]:
        """Give the threads the tasks of one run of blocks, over some consecutive steps."""
        plan = self._job.plan
        workers = self._workers
        # Waiting tasks would keep the last pass's blocks in memory.
        yield from self._until(lambda: workers.held <= workers.n_threads)

        offsets = 0, *plan.offsets(leg.steps[0])
        windows: list[deque] = [deque() for _ in offsets]
        for step in leg.steps:
            next_offsets = (0, *plan.offsets(step + 1)) if step + 1 in leg.steps else offsets
            moving = [k for k, offset in enumerate(offsets) if next_offsets[k] != offset]
            for index, row in enumerate(leg.rows):
                # Read whatever block a window lacks: all at first, and later any that is not sent.
                for window, offset in zip(windows, offsets, strict=True):
                    if len(window) == index:
                        window.append(self._block(row + offset))
                # Start sending early, so that the neighbour's next step need not wait.
                if leg.sends and index == 0:
                    for k in moving:
                        send = partial(self._exchange.send, windows[k][0].buffer)
                        yield from self._await_neighbour(send)
                task = step * self._n_blocks + row
                if ranges.holds(self._todo, task):
                    yield from self._until(lambda: workers.held < tasks_ahead(workers.n_threads))
                    blocks = [window[index] for window in windows]
                    workers.give(partial(self._compute, task, blocks))
                    del blocks  # or they would stay in memory after their task
                yield False

            for k in moving:
                windows[k].popleft()
                if leg.receives:
                    buffer = yield from self._await_neighbour(self._receive)
                    windows[k].append(self._block(leg.rows[-1] + next_offsets[k], buffer))
            offsets = next_offsets

    def _receive(self) -> np.ndarray | None:
        buffer = self._exchange.receive()
        if self._exchange.has_ended:
            raise _Halted
        return buffer

    def _await_neighbour(self, attempt: Callable[[], Any]) -> Generator[bool, None, Any]:
        self._awaits_neighbour = True
        outcome = yield from self._until(attempt)
        self._awaits_neighbour = False
        return outcome

    def _until(self, attempt: Callable[[], Any]) -> Generator[bool, None, Any]:
        """Wait until attempt() gives something other than None or False, and return that."""
        while not self._workers.is_halted:
            outcome = attempt()
            if outcome is not None and outcome is not False:
                return outcome
            yield True
        raise _Halted

    def _block(self, number: int, buffer: np.ndarray | None = None) -> Any:
        """Return a block that this rank still has, or else make it from a buffer or the input."""
        number %= self._n_blocks
        block = self._resident_blocks.get(number)
        if block is None:
            block = self._job.hold(number, self._job.load(number) if buffer is None else buffer)
            self._resident_blocks[number] = block
        return block

    def _compute(self, task: int, blocks: list, reducer: FieldReducer | None) -> int:
        """Run a task in a worker thread. The ranks along the fields take turns to keep results."""
        step, row = divmod(task, self._n_blocks)
        is_recorder = (step + row) % self._grid.fields == self._field_position
        fields = Fields(reducer.add_up, is_recorder) if reducer else None
        run = partial(self._job.run_on_blocks, task, blocks, fields)
        if is_recorder:
            return self._work.run_and_keep(range(task, task + 1), run)
        run(TaskContext(cutoff=lambda: np.inf))
        return 0

"""The ring's policy: which rank does which tasks, and in what order.

This module reads no clock and sends no messages. runtime/ring.py carries the policy out.

The tasks form a table with a row for each block and a column for each step. Task number
step * n_blocks + row needs the block `row`, and other blocks at the step's offsets from it. A rank
owns a slab of consecutive rows, and holds a window of as many blocks at each offset. When an offset
grows by one, the window's first block goes to the rank on the left, and a new last one comes from
the rank on the right.

Every rank derives its legs from the same arguments, so no agreement is needed at run time. A rank
that expects blocks during some steps has a right neighbour that sends them during the same steps.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hpcgen.runtime import ranges


class Leg(NamedTuple):
    """Consecutive steps of one rank's slab. Its windows are read from the file at the start."""

    rows: range
    steps: range
    sends: bool  # whether a block that leaves a window goes to the rank on the left
    receives: bool  # whether a new block comes from the rank on the right, and not from the file


class Grid(NamedTuple):
    """The number of ranks along each of three axes. Any ranks beyond their product are idle."""

    vectors: int  # these ranks form a ring, and divide the rows among them
    fields: int  # these run the same tasks on different fields, and add up their sums
    replicas: int  # these are whole rings, which divide the steps among them

    @classmethod
    def choose(cls, n_ranks: int, n_fields: int, n_blocks: int, tasks: range) -> "Grid":
        """Return the grid whose busiest rank has the fewest tasks. A tie goes to the longest ring.

        n_fields is the number of ranks along the fields, which is not chosen here.
        """
        ranks_per_field = n_ranks // n_fields
        whole_steps, *partial_steps = _cut_at_steps(tasks, n_blocks)

        def busiest_rank_tasks(grid: Grid) -> float:
            n_steps: float = _divide_up(len(whole_steps), n_blocks * grid.replicas)
            if grid.replicas > 1 and whole_steps:
                n_steps += 0.5  # steps may be unequal, and then replicas do not end together
            n_rows = _divide_up(n_blocks, grid.vectors)
            n_sharing = grid.vectors * grid.replicas
            n_partial = sum(_divide_up(len(span), n_sharing) for span in partial_steps)
            return n_rows * n_steps + n_partial

        # The longest ring comes first, since min() returns the first of equals.
        ring_lengths = range(min(ranks_per_field, n_blocks), 0, -1)
        candidates = (cls(length, n_fields, ranks_per_field // length) for length in ring_lengths)
        return min(candidates, key=busiest_rank_tasks)

    def place(self, rank: int) -> "Grid":
        """Return a rank's coordinate on each axis, counted from 0.

        The ranks along the fields talk the most, so they have consecutive numbers.
        """
        rest, field = divmod(rank, self.fields)
        replica, vector = divmod(rest, self.vectors)
        return Grid(vector, field, replica)

    def legs(
        self, rank: int, n_blocks: int, most_rows: int, tasks: range, todo: list[range]
    ) -> Iterator[Leg]:
        """Yield a rank's legs in order, each with at most `most_rows` rows.

        `tasks` is the whole job or one phase of it, and `todo` is the set of those that are not yet
        done. A leg may also cover tasks that are done, which the caller skips.
        """
        position = self.place(rank)
        ring_length = min(self.vectors, n_blocks)
        if position.replicas >= self.replicas or position.vectors >= ring_length:
            return
        whole_steps, *partial_steps = _cut_at_steps(tasks, n_blocks)

        # The whole steps go round the ring.
        overlaps = (
            range(max(span.start, whole_steps.start), min(span.stop, whole_steps.stop))
            for span in todo
        )
        yield from self._ring_legs(position, n_blocks, most_rows, list(filter(None, overlaps)))

        # A phase may begin or end within a step. The ranks of all rings share the tasks of such a
        # step, and read the blocks from the file.
        share_index = position.replicas * ring_length + position.vectors
        for span in partial_steps:
            rank_tasks = ranges.part(span, share_index, ring_length * self.replicas)
            for first_task in rank_tasks[::most_rows]:
                step, row = divmod(first_task, n_blocks)
                rows = range(row, row + min(most_rows, rank_tasks.stop - first_task))
                yield Leg(rows, range(step, step + 1), sends=False, receives=False)

    def _ring_legs(
        self, position: "Grid", n_blocks: int, most_rows: int, todo: list[range]
    ) -> Iterator[Leg]:
        """Yield the legs of the rank at a position, for tasks that lie in whole steps.

        If the slabs would exceed most_rows, there are several passes, each over some of the rows.
        """
        ring_length = min(self.vectors, n_blocks)
        n_passes = _divide_up(n_blocks, ring_length * most_rows)
        todo_bounds = np.array([(span.start, span.stop) for span in todo], np.int64).reshape(-1, 2)
        for pass_index in range(n_passes):
            rows = ranges.part(range(n_blocks), pass_index, n_passes)
            n_busy = min(ring_length, len(rows))
            if position.vectors >= n_busy:
                continue

            # The ring closes only if the last rank's slab borders on the first's. Otherwise it is a
            # chain, whose first rank sends nothing and whose last rank reads from the file.
            is_closed = n_passes == 1 and n_busy > 1
            sends = is_closed or position.vectors > 0
            receives = is_closed or position.vectors < n_busy - 1

            # The steps depend on the pass and not on the slab, so neighbours take the same ones.
            # The replicas rotate from pass to pass, so that the longer shares go to each in turn.
            steps = _steps_with_tasks(todo_bounds, rows, n_blocks)
            share_index = (position.replicas + pass_index) % self.replicas
            for span in ranges.share(steps, share_index, self.replicas):
                yield Leg(ranges.part(rows, position.vectors, n_busy), span, sends, receives)


def _steps_with_tasks(task_bounds: np.ndarray, rows: range, n_blocks: int) -> list[range]:
    """Return the set of steps in which any of the rows has one of the given tasks.

    task_bounds has shape (n, 2), and holds the start and the stop of n ranges of tasks.
    """
    starts, stops = task_bounds.T
    first_steps = -((rows[-1] - starts) // n_blocks)  # (starts - rows[-1]) / n_blocks, rounded up
    last_steps = (stops - 1 - rows[0]) // n_blocks
    return ranges.union(map(range, first_steps.tolist(), (last_steps + 1).tolist()))


def _cut_at_steps(tasks: range, n_blocks: int) -> tuple[range, range, range]:
    """Return the tasks that make up whole steps, the tasks before them, and those after them."""
    start = min(_divide_up(tasks.start, n_blocks) * n_blocks, tasks.stop)
    stop = max(start, tasks.stop // n_blocks * n_blocks)
    return range(start, stop), range(tasks.start, start), range(stop, tasks.stop)


def _divide_up(dividend: int, divisor: int) -> int:
    """Return the quotient of two integers, rounded up."""
    return -(-dividend // divisor)

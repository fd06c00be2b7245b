"""The ring's policy: which rank does which tasks, and in what order. No clock and no messages.

Task step * n_blocks + row needs the block `row` and some at offsets from it. A rank owns a slab
of rows, and holds a window of as many blocks at each offset. When an offset grows by one, the
window's first block goes to the rank on the left, and a new last one comes from the right.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hpcgen.runtime import ranges


class Leg(NamedTuple):
    """Consecutive steps of a rank's slab. Its windows are read from the file at the start."""

    rows: range
    steps: range
    sends: bool
    receives: bool  # otherwise it reads each new block


class Grid(NamedTuple):
    """Ranks along each axis. Any beyond their product are idle."""

    vectors: int
    fields: int
    replicas: int

    @classmethod
    def choose(cls, n_ranks: int, n_fields: int, n_blocks: int, tasks: range) -> "Grid":
        """The one whose busiest rank has the fewest tasks, and of those the longest ring."""
        left, (whole, *ends) = n_ranks // n_fields, _cut(tasks, n_blocks)

        def most_tasks(grid: Grid) -> float:
            slack = 0.5 * (grid.replicas > 1 and bool(whole))  # since steps may be unequal
            n_steps = -(-len(whole) // (n_blocks * grid.replicas)) + slack
            n_whole = -(-n_blocks // grid.vectors) * n_steps
            return n_whole + sum(-(-len(end) // (grid.vectors * grid.replicas)) for end in ends)

        return min(
            (cls(v, n_fields, left // v) for v in range(min(left, n_blocks), 0, -1)), key=most_tasks
        )

    def place(self, rank: int) -> "Grid":
        """A rank's coordinates. The field ranks, which talk the most, are neighbours."""
        rest, field = divmod(rank, self.fields)
        return Grid(rest % self.vectors, field, rest // self.vectors)

    def legs(
        self, rank: int, n_blocks: int, most_rows: int, tasks: range, todo: list[range]
    ) -> Iterator[Leg]:
        """For those of a phase's tasks that are to do. All ranks share its part of any step."""
        me, n_ranks = self.place(rank), min(self.vectors, n_blocks)
        if me.replicas >= self.replicas or me.vectors >= n_ranks:
            return
        whole, *ends = _cut(tasks, n_blocks)
        clipped = (range(max(own.start, whole.start), min(own.stop, whole.stop)) for own in todo)
        yield from self._rounds(me, n_blocks, most_rows, list(filter(None, clipped)))
        for end in ends:
            mine = ranges.part(end, me.replicas * n_ranks + me.vectors, n_ranks * self.replicas)
            for start in mine[::most_rows]:
                step, row = divmod(start, n_blocks)
                rows = range(row, row + min(most_rows, mine.stop - start))
                yield Leg(rows, range(step, step + 1), sends=False, receives=False)

    def _rounds(
        self, me: "Grid", n_blocks: int, most_rows: int, todo: list[range]
    ) -> Iterator[Leg]:
        """Slabs that would pass most_rows are done in several passes, over a part of the rows."""
        n_ranks = min(self.vectors, n_blocks)
        n_passes = -(-n_blocks // (n_ranks * most_rows))
        bounds = np.array([(span.start, span.stop) for span in todo], np.int64).reshape(-1, 2)
        for turn in range(n_passes):
            rows = ranges.part(range(n_blocks), turn, n_passes)
            n_busy = min(n_ranks, len(rows))
            if me.vectors >= n_busy:
                continue
            is_closed = n_passes == 1 and n_busy > 1
            sends, receives = is_closed or me.vectors > 0, is_closed or me.vectors < n_busy - 1
            firsts, lasts = (
                -((rows[-1] - bounds[:, 0]) // n_blocks),
                (bounds[:, 1] - 1 - rows[0]) // n_blocks,
            )
            steps = ranges.union(map(range, firsts.tolist(), (lasts + 1).tolist()))
            for span in ranges.share(steps, (me.replicas + turn) % self.replicas, self.replicas):
                yield Leg(ranges.part(rows, me.vectors, n_busy), span, sends, receives)


def _cut(tasks: range, n_blocks: int) -> tuple[range, range, range]:
    """The whole steps, and the tasks before and after those."""
    start = min(tasks.start + -tasks.start % n_blocks, tasks.stop)
    stop = max(start, tasks.stop - tasks.stop % n_blocks)
    return range(start, stop), range(tasks.start, start), range(stop, tasks.stop)

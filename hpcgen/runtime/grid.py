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
        left, n_steps = n_ranks // n_fields, -(-tasks.stop // n_blocks) - tasks.start // n_blocks
        grids = (cls(v, n_fields, left // v) for v in range(min(left, n_blocks), 0, -1))
        return min(grids, key=lambda g: -(-n_blocks // g.vectors) * -(-n_steps // g.replicas))

    def place(self, rank: int) -> "Grid":
        """A rank's coordinates. The field ranks, which talk the most, are neighbours."""
        rest, field = divmod(rank, self.fields)
        return Grid(rest % self.vectors, field, rest // self.vectors)

    def legs(self, rank: int, n_blocks: int, most_rows: int, todo: list[range]) -> Iterator[Leg]:
        """Slabs that would pass most_rows are done in several passes, over a part of the rows."""
        me, n_ranks = self.place(rank), min(self.vectors, n_blocks)
        n_passes = -(-n_blocks // (n_ranks * most_rows))
        bounds = np.array([(span.start, span.stop) for span in todo], np.int64).reshape(-1, 2)
        for turn in range(n_passes if me.replicas < self.replicas else 0):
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

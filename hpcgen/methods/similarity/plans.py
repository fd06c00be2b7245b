"""How the tuples are cut into tasks, from the shape of the input alone.

Task step * n_blocks + i is about block i and the blocks at that step's offsets from it, counted
round the end. For pairs the steps are the diagonals of a block-circulant matrix. For triples
they are all pairs of offsets, and each order in which three blocks meet takes its own slice of
the middle block. So nearly all tasks are equally long.
"""

import bisect
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.vectors import GROUP

_MOST_VECTORS = {2: 1024, 3: 512}  # in a block, for pairs and for triples
_FEWEST_BLOCKS = {2: 16, 3: 4}  # if there are that many groups, so that a few ranks can share
_BLOCK_BYTES = 2**22
_FEWEST_VECTORS = 64  # however long they are: fewer would leave the product waiting for memory


class Task(NamedTuple):
    """The blocks that a task joins, and the part of their tuples that it computes."""

    blocks: tuple[int, ...]  # ascending
    chosen: range  # of the second last block's vectors: the rows of pairs, the pivots of triples


@dataclass(frozen=True)
class Plan:
    """The division of the vectors into blocks, for tuples of `way` vectors."""

    way: int
    n_vectors: int
    n_blocks: int

    @classmethod
    def for_shape(cls, way: int, n_vectors: int, vector_bytes: int) -> "Plan":
        """Return the plan for n_vectors vectors that each take vector_bytes when packed."""
        n_groups = -(-n_vectors // GROUP)
        most_vectors = min(_MOST_VECTORS[way], max(_FEWEST_VECTORS, _BLOCK_BYTES // vector_bytes))
        most_groups = most_vectors // GROUP
        n_blocks = max(-(-n_groups // most_groups), _FEWEST_BLOCKS[way])
        n_blocks += -n_blocks % 4  # round up to a multiple of 4
        return cls(way, n_vectors, min(n_blocks, n_groups))

    @property
    def n_tests(self) -> int:
        """The number of tuples in the whole search."""
        return math.comb(self.n_vectors, self.way)

    @property
    def n_steps(self) -> int:
        """The number of steps of the ring, each of which has a task for every block."""
        return self.n_blocks // 2 + 1 if self.way == 2 else self.n_blocks**2

    @property
    def n_tasks(self) -> int:
        return self.n_steps * self.n_blocks

    @property
    def width(self) -> int:
        """The number of vectors, in whole groups, that any block fits in."""
        return GROUP * -(-self.n_vectors // (GROUP * self.n_blocks))

    def phase(self, which: int, n_phases: int) -> range:
        """Return the tasks of a phase, counted from 1. Phases have nearly equally many tuples."""
        # Among pairs, the tasks of the first step are half as long as the rest, since a block
        # meets itself. So are those of the last step if each pair of blocks meets twice there.
        n_short_first = n_short_last = 0
        if self.way == 2:
            n_short_first = self.n_blocks
            if self.n_blocks % 2 == 0:
                n_short_last = self.n_blocks

        def work_before(task: int) -> int:
            """Return the length of all the earlier tasks, in halves of a usual task."""
            return 2 * task - min(task, n_short_first) - max(0, task - self.n_tasks + n_short_last)

        def first_task_after(n_phases_done: int) -> int:
            work = work_before(self.n_tasks) * n_phases_done // n_phases
            return bisect.bisect_left(range(self.n_tasks), work, key=work_before)

        return range(first_task_after(which - 1), first_task_after(which))

    def vectors(self, block: int) -> range:
        """Return the vectors of a block. Every block begins at a multiple of GROUP."""
        n_groups = -(-self.n_vectors // GROUP)
        start = GROUP * (n_groups * block // self.n_blocks)
        stop = GROUP * (n_groups * (block + 1) // self.n_blocks)
        return range(start, min(stop, self.n_vectors))

    def offsets(self, step: int) -> tuple[int, ...]:
        """Return how far the other blocks of a step's tasks are from each task's first block."""
        return (step,) if self.way == 2 else divmod(step, self.n_blocks)

    def task(self, number: int) -> Task:
        """Return the task that has this number."""
        step, home = divmod(number, self.n_blocks)
        met = (home, *((home + offset) % self.n_blocks for offset in self.offsets(step)))
        blocks = tuple(sorted(met))

        # The tasks in which the same blocks meet in another order take turns at the vectors.
        is_met_twice = self.way == 2 and 2 * step == self.n_blocks
        if self.way == 3 or is_met_twice:
            orders = sorted(set(itertools.permutations(met)))
        else:
            orders = [met]
        n_vectors = len(self.vectors(blocks[-2]))
        return Task(blocks, range(orders.index(met), n_vectors, len(orders)))

    @property
    def starts(self) -> np.ndarray:
        """The first vector of each block, and then the number of vectors."""
        n_groups = -(-self.n_vectors // GROUP)
        starts = GROUP * (n_groups * np.arange(self.n_blocks + 1) // self.n_blocks)
        return np.minimum(starts, self.n_vectors)

    def tasks(self, numbers: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return many tasks: their blocks (way, tasks), and the start and step of each `chosen`."""
        step, home = np.divmod(np.arange(numbers.start, numbers.stop), self.n_blocks)
        offsets = (step,) if self.way == 2 else np.divmod(step, self.n_blocks)
        met = np.stack([home, *((home + offset) % self.n_blocks for offset in offsets)])
        n_inversions = sum(
            (first > second).astype(int) for first, second in itertools.combinations(met, 2)
        )
        lowest, highest = met.min(axis=0), met.max(axis=0)
        if self.way == 2:
            is_met_twice = 2 * step == self.n_blocks
            return np.stack([lowest, highest]), n_inversions * is_met_twice, 1 + is_met_twice
        blocks = np.stack([lowest, met.sum(axis=0) - lowest - highest, highest])

        # An order's rank among those of the same blocks is its inversions, unless all three differ.
        n_distinct = 1 + np.count_nonzero(np.diff(blocks, axis=0), axis=0)
        rank_of_distinct = 2 * n_inversions - (met[1] > met[2])
        turn = np.where(n_distinct == 3, rank_of_distinct, n_inversions)
        return blocks, turn, np.array([0, 1, 3, 6])[n_distinct]

    def n_tests_of(self, task: Task) -> int:
        """Return the number of tuples in a task."""
        chosen = np.array(task.chosen, int)
        middle, last = task.blocks[-2:]

        # Each chosen vector meets the later vectors of the last block,
        counts = np.full(len(chosen), len(self.vectors(last)))
        if middle == last:
            counts -= chosen + 1
        # and in a triple, also the earlier vectors of the first block.
        if len(task.blocks) == 3:
            first = task.blocks[0]
            counts *= chosen if first == middle else len(self.vectors(first))
        return int(counts.sum())

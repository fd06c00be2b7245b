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

_MOST_VECTORS = {2: 1024, 3: 512}  # of a block, by way
_FEWEST_BLOCKS = {2: 16, 3: 4}  # if there are that many groups, so that a few ranks can share
_BLOCK_BYTES, _FEWEST_VECTORS = 2**22, 64  # fewer would leave the product waiting for memory


class Task(NamedTuple):
    blocks: tuple[int, ...]  # ascending
    chosen: range  # of the second last block's vectors: the rows of pairs, the pivots of triples


@dataclass(frozen=True)
class Plan:
    way: int
    n_vectors: int
    n_blocks: int

    @classmethod
    def for_shape(cls, way: int, n_vectors: int, vector_bytes: int) -> "Plan":
        n_groups = -(-n_vectors // GROUP)
        most = min(_MOST_VECTORS[way], max(_FEWEST_VECTORS, _BLOCK_BYTES // vector_bytes))
        most_groups = most // GROUP
        n_blocks = max(-(-n_groups // most_groups), _FEWEST_BLOCKS[way])
        return cls(way, n_vectors, min(n_blocks + -n_blocks % 4, n_groups))

    @property
    def n_tests(self) -> int:
        return math.comb(self.n_vectors, self.way)

    @property
    def n_steps(self) -> int:
        return self.n_blocks // 2 + 1 if self.way == 2 else self.n_blocks**2

    @property
    def n_tasks(self) -> int:
        return self.n_steps * self.n_blocks

    @property
    def width(self) -> int:
        """Whole groups that any block fits in."""
        return GROUP * -(-self.n_vectors // (GROUP * self.n_blocks))

    def phase(self, which: int, n_phases: int) -> range:
        """One of some ranges of tasks, from 1, with nearly equal numbers of tuples."""
        is_even = not self.n_blocks % 2
        n_first, n_last = (self.n_blocks, self.n_blocks * is_even) if self.way == 2 else (0, 0)

        def halves_before(task: int) -> int:
            """Tasks on the main diagonal, and on one that is met twice, are half as long."""
            return 2 * task - min(task, n_first) - max(0, task - self.n_tasks + n_last)

        edges = (halves_before(self.n_tasks) * edge // n_phases for edge in (which - 1, which))
        return range(
            *(bisect.bisect_left(range(self.n_tasks), e, key=halves_before) for e in edges)
        )

    def vectors(self, block: int) -> range:
        n_groups = -(-self.n_vectors // GROUP)
        start, stop = (GROUP * (n_groups * edge // self.n_blocks) for edge in (block, block + 1))
        return range(start, min(stop, self.n_vectors))

    def offsets(self, step: int) -> tuple[int, ...]:
        return (step,) if self.way == 2 else divmod(step, self.n_blocks)

    def task(self, number: int) -> Task:
        step, own = divmod(number, self.n_blocks)
        met = own, *((own + offset) % self.n_blocks for offset in self.offsets(step))
        blocks = tuple(sorted(met))
        is_met_twice = self.way == 2 and 2 * step == self.n_blocks
        orders = (
            sorted(set(itertools.permutations(met))) if self.way == 3 or is_met_twice else [met]
        )
        return Task(blocks, range(orders.index(met), len(self.vectors(blocks[-2])), len(orders)))

    def n_tests_of(self, task: Task) -> int:
        chosen, (*others, middle, last) = np.array(task.chosen, int), task.blocks
        counts = np.full(len(chosen), len(self.vectors(last))) - (chosen + 1) * (middle == last)
        for first in others:
            counts *= chosen if first == middle else len(self.vectors(first))
        return int(counts.sum())

"""How a search is cut into tasks, from its shape alone.

A combination is a prefix, which is a row of the product, and a later variant, which is a column.
"""

import bisect
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcgen.kernels.cpu.layout import LANES, PANEL
from hpcgen.methods.epistasis import combinations

LARGEST_BLOCK, _USUAL_BLOCK, _SMALLEST_BLOCK = 4096, 512, 128
_LARGEST_SIDE = {3: 32, 4: 10}  # by order: of a tile of prefixes
_TASK_SECONDS = 4.0
_COLUMNS_PER_PREFIX_ROW = 4  # in a slab, since a prefix takes more room than a variant

TableChunk = tuple[np.ndarray, list[range]]  # prefixes (n, order - 1), and the slabs that they meet


@dataclass(frozen=True)
class Scope:
    """The combinations whose first variant is before n_firsts, and whose last is from `seconds`."""

    order: int
    n_variants: int
    n_firsts: int
    seconds: int = 0  # no more than n_firsts

    @classmethod
    def whole(cls, order: int, n_variants: int) -> "Scope":
        return cls(order, n_variants, n_variants)

    @property
    def n_tests(self) -> int:
        left_out = self.seconds, self.n_variants - self.n_firsts
        return math.comb(self.n_variants, self.order) - sum(
            math.comb(n, self.order) for n in left_out
        )

    def block(self, seconds_each: float) -> int:
        """Large blocks are packed less often, and small ones share out better."""
        n_tests, n_variants = int(_TASK_SECONDS / seconds_each), self.n_variants
        if self.order > 2:
            ideal = int((n_tests / n_variants) ** (1 / (self.order - 1)))
            return max(2, min(ideal, _LARGEST_SIDE[self.order]))
        ideal = min(max(8 * math.isqrt(n_variants), _USUAL_BLOCK), math.isqrt(n_tests))
        return 1 << (min(max(ideal, _SMALLEST_BLOCK), LARGEST_BLOCK).bit_length() - 1)

    def plan(self, block: int) -> "Plan":
        return (PairPlan if self.order == 2 else PrefixPlan)(self, block)


@dataclass(frozen=True)
class PairPlan:
    """A task is two blocks. Tasks run along the rows of the upper triangle, with its diagonal."""

    scope: Scope
    block: int

    @property
    def largest_slab(self) -> int:
        return self.block

    @property
    def n_tasks(self) -> int:
        return self._tasks_above(-(-self.scope.n_firsts // self.block))

    def n_rows(self, slab: int) -> int:
        return slab

    def share_before(self, task: int) -> float:
        """Of the tests, roughly."""
        return task / self.n_tasks

    def blocks(self, task: int) -> tuple[range, range]:
        """The variants of a task's rows and of its columns."""
        scope, block = self.scope, self.block
        row = (
            bisect.bisect_right(range(-(-scope.n_firsts // block)), task, key=self._tasks_above) - 1
        )
        column = max(row, scope.seconds // block) + task - self._tasks_above(row)
        columns = range(
            max(column * block, scope.seconds), min((column + 1) * block, scope.n_variants)
        )
        return range(row * block, min((row + 1) * block, scope.n_firsts)), columns

    def pieces(self, task: int, slab: int) -> Iterator[TableChunk]:
        rows, columns = (
            [block[start : start + slab] for start in range(0, len(block), slab)]
            for block in self.blocks(task)
        )
        for some in rows:
            yield np.arange(some.start, some.stop)[:, None], [c for c in columns if c[-1] > some[0]]

    def _tasks_above(self, row: int) -> int:
        first = self.scope.seconds // self.block
        width = -(-self.scope.n_variants // self.block) - first
        return row * width - math.comb(max(0, row - first), 2)


@dataclass(frozen=True)
class PrefixPlan:
    """A task is a tile of prefixes, with every variant after each.

    The tile takes each member from a block of variants, so its prefixes have much in common.
    A task's number is the rank of those blocks, as a combination with repeats.
    """

    scope: Scope
    block: int
    largest_slab = LARGEST_BLOCK

    @property
    def n_tasks(self) -> int:
        size = self.scope.order - 1
        return math.comb(-(-(self.scope.n_variants - 1) // self.block) + size - 1, size)

    def n_rows(self, slab: int) -> int:
        return min(slab // _COLUMNS_PER_PREFIX_ROW, self.block ** (self.scope.order - 1))

    def share_before(self, task: int) -> float:
        """Of the tests, roughly. The tasks whose tiles end in the same block are alike."""
        if task >= self.n_tasks:
            return 1.0
        n, size = self.scope.n_variants, self.scope.order - 1
        last = combinations.unrank(task, size)[-1] - (size - 1)
        first_task, next_task = (math.comb(own + size - 1, size) for own in (last, last + 1))
        edges = (min(own * self.block, n) for own in (last, last + 1))
        before, after = (math.comb(x, size + 1) + math.comb(x, size) * (n - x) for x in edges)
        return (
            before + (after - before) * (task - first_task) // (next_task - first_task)
        ) / self.scope.n_tests

    def pieces(self, task: int, slab: int) -> Iterator[TableChunk]:
        n_variants, size = self.scope.n_variants, self.scope.order - 1
        corner = self.block * (np.array(combinations.unrank(task, size)) - np.arange(size))
        members = corner[:, None] + np.indices([self.block] * size)[::-1].reshape(size, -1)
        is_prefix = (members[1:] > members[:-1]).all(axis=0) & (members[-1] < n_variants - 1)
        prefixes = np.ascontiguousarray(members.T[is_prefix])
        # Every prefix meets the last variants, so any part of a CPU's panel or vector comes first.
        odd_ends = (n_variants % min(slab, whole) for whole in (PANEL, LANES))
        cuts = sorted({0, *odd_ends, *range(n_variants, 0, -slab)})
        for start in range(0, len(prefixes), self.n_rows(slab)):
            some = prefixes[start : start + self.n_rows(slab)]
            spans = itertools.pairwise(cuts[bisect.bisect_right(cuts, some[0, -1] + 1) - 1 :])
            yield some, list(itertools.starmap(range, spans))


Plan = PairPlan | PrefixPlan

"""How a search is cut into tasks, from its shape alone.

A combination is a prefix, which is a row of the product, and a later variant, which is a column.
"""

import bisect
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcgen.methods.epistasis import combinations

LARGEST_BLOCK, _USUAL_BLOCK, _SMALLEST_BLOCK = 4096, 512, 128
_TASK_SECONDS = 4.0
_COLUMNS_PER_PREFIX_ROW = 16  # in a slab, since a prefix takes more room than a variant

Piece = tuple[np.ndarray, list[range]]  # prefixes (n, order - 1), and the slabs that they meet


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
            return max(32, min(n_tests // n_variants, math.comb(n_variants, self.order - 1) // 256))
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

    def pieces(self, task: int, slab: int) -> Iterator[Piece]:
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
    """A task is a range of `block` ranked prefixes, with every variant after each."""

    scope: Scope
    block: int
    largest_slab = LARGEST_BLOCK

    @property
    def n_tasks(self) -> int:
        return -(-self._n_prefixes // self.block)

    def n_rows(self, slab: int) -> int:
        return slab // _COLUMNS_PER_PREFIX_ROW

    def pieces(self, task: int, slab: int) -> Iterator[Piece]:
        start, n_variants = task * self.block, self.scope.n_variants
        length = min(self.block, self._n_prefixes - start)
        prefixes = itertools.islice(combinations.starting_at(start, self.scope.order - 1), length)
        # Every prefix meets the last variants, so any part of a CPU's panel comes first.
        cuts = sorted({0, n_variants % min(slab, _USUAL_BLOCK), *range(n_variants, 0, -slab)})
        while some := list(itertools.islice(prefixes, self.n_rows(slab))):
            spans = itertools.pairwise(cuts[bisect.bisect_right(cuts, some[0][-1] + 1) - 1 :])
            yield np.array(some), list(itertools.starmap(range, spans))

    @property
    def _n_prefixes(self) -> int:
        return math.comb(self.scope.n_variants - 1, self.scope.order - 1)


Plan = PairPlan | PrefixPlan

"""How a search is cut into tasks, from its shape alone.

A combination is a prefix, which is a row of the product, and a later variant, which is a column.
A task is computed in slabs, which are runs of rows or of columns that are short enough for the
memory. The tasks themselves do not depend on the memory.
"""

import bisect
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcgen.kernels.cpu.layout import LANES, PANEL
from hpcgen.methods.epistasis import combinations

LARGEST_BLOCK = 4096  # variants
_USUAL_BLOCK = 512
_SMALLEST_BLOCK = 128
_LARGEST_SIDE = {3: 32, 4: 10}  # variants along a side of a tile of prefixes, by order
_TASK_SECONDS = 4.0  # what a task should take a core
_COLUMNS_PER_PREFIX_ROW = 4  # in a slab, since a prefix takes more room than a variant

Piece = tuple[np.ndarray, list[range]]  # prefixes (n, order - 1), and the slabs that they meet


@dataclass(frozen=True)
class Scope:
    """The combinations of `order` variants that a search tests.

    They are those whose first variant is before n_firsts, and whose last is at `seconds` or later.
    """

    order: int
    n_variants: int
    n_firsts: int
    seconds: int = 0  # no more than n_firsts

    @classmethod
    def whole(cls, order: int, n_variants: int) -> "Scope":
        """Return the scope that has every combination."""
        return cls(order, n_variants, n_variants)

    @property
    def n_tests(self) -> int:
        """The number of combinations."""
        n_ending_too_early = math.comb(self.seconds, self.order)
        n_starting_too_late = math.comb(self.n_variants - self.n_firsts, self.order)
        return math.comb(self.n_variants, self.order) - n_ending_too_early - n_starting_too_late

    def block(self, seconds_each: float) -> int:
        """Return how many variants a block should have, given the time that a combination takes.

        Large blocks are packed less often, and small ones are shared out more evenly.
        """
        tests_per_task = int(_TASK_SECONDS / seconds_each)
        if self.order > 2:
            # A task has block ** (order - 1) prefixes, which each meet up to all the variants.
            ideal = int((tests_per_task / self.n_variants) ** (1 / (self.order - 1)))
            return max(2, min(ideal, _LARGEST_SIDE[self.order]))

        # A task has block ** 2 pairs.
        ideal = min(max(8 * math.isqrt(self.n_variants), _USUAL_BLOCK), math.isqrt(tests_per_task))
        allowed = min(max(ideal, _SMALLEST_BLOCK), LARGEST_BLOCK)
        return 1 << (allowed.bit_length() - 1)  # round down to a power of two

    def plan(self, block: int) -> "Plan":
        """Return the tasks for blocks of this many variants."""
        if self.order == 2:
            return PairPlan(self, block)
        return PrefixPlan(self, block)


@dataclass(frozen=True)
class PairPlan:
    """The tasks of a search of pairs, each of which joins two blocks of variants.

    The tasks run along the rows of the upper triangle of blocks, which includes the diagonal.
    """

    scope: Scope
    block: int

    @property
    def largest_slab(self) -> int:
        return self.block

    @property
    def n_tasks(self) -> int:
        return self._tasks_above(-(-self.scope.n_firsts // self.block))

    def n_rows(self, slab: int) -> int:
        """Return the most rows that are computed at once, with slabs of this many columns."""
        return slab

    def share_before(self, task: int) -> float:
        """Return roughly what fraction of the combinations lies in the tasks before this one."""
        return task / self.n_tasks

    def blocks(self, task: int) -> tuple[range, range]:
        """Return the variants of a task's rows, and those of its columns."""
        scope = self.scope
        block = self.block
        n_block_rows = -(-scope.n_firsts // block)
        row = bisect.bisect_right(range(n_block_rows), task, key=self._tasks_above) - 1
        first_column = max(row, scope.seconds // block)
        column = first_column + task - self._tasks_above(row)

        rows = range(row * block, min((row + 1) * block, scope.n_firsts))
        columns = range(
            max(column * block, scope.seconds), min((column + 1) * block, scope.n_variants)
        )
        return rows, columns

    def pieces(self, task: int, slab: int) -> Iterator[Piece]:
        """Yield each slab of a task's rows, with the slabs of columns that have a later variant."""
        rows, columns = self.blocks(task)
        column_slabs = [columns[start : start + slab] for start in range(0, len(columns), slab)]
        for start in range(0, len(rows), slab):
            row_slab = rows[start : start + slab]
            prefixes = np.arange(row_slab.start, row_slab.stop)[:, None]
            yield prefixes, [span for span in column_slabs if span[-1] > row_slab[0]]

    def boxes(self, tasks: range) -> Iterator[tuple[range, ...]]:
        """Yield ranges of rows and of columns, whose ascending pairs are those of some tasks."""
        while tasks:
            rows, columns = self.blocks(tasks.start)
            n_in_row = self._tasks_above(rows.start // self.block + 1) - tasks.start
            _, last_columns = self.blocks(tasks[:n_in_row][-1])
            yield rows, range(columns.start, last_columns.stop)
            tasks = tasks[n_in_row:]

    def _tasks_above(self, row: int) -> int:
        """Return the number of tasks in the rows of blocks before this one."""
        first_column = self.scope.seconds // self.block
        n_columns = -(-self.scope.n_variants // self.block) - first_column
        n_below_diagonal = math.comb(max(0, row - first_column), 2)
        return row * n_columns - n_below_diagonal


@dataclass(frozen=True)
class PrefixPlan:
    """The tasks of a search of order 3 or 4: each is a tile of prefixes, with all later variants.

    The tile takes each member from a block of variants, so its prefixes have much in common. A
    task's number is the rank of those blocks, as a combination with repeats.
    """

    scope: Scope
    block: int
    largest_slab = LARGEST_BLOCK

    @property
    def n_tasks(self) -> int:
        size = self.scope.order - 1
        n_blocks = -(-(self.scope.n_variants - 1) // self.block)  # no prefix has the last variant
        return math.comb(n_blocks + size - 1, size)

    def n_rows(self, slab: int) -> int:
        """Return the most rows that are computed at once, with slabs of this many columns."""
        return min(slab // _COLUMNS_PER_PREFIX_ROW, self.block ** (self.scope.order - 1))

    def share_before(self, task: int) -> float:
        """Return roughly what fraction of the combinations lies in the tasks before this one."""
        if task >= self.n_tasks:
            return 1.0
        size = self.scope.order - 1
        last_block = combinations.unrank(task, size)[-1] - (size - 1)

        # Interpolate among the tasks whose tiles end in that block, which are alike.
        first_task = math.comb(last_block + size - 1, size)
        n_alike = math.comb(last_block + size, size) - first_task
        before = self._tests_before(last_block)
        after = self._tests_before(last_block + 1)
        return (before + (after - before) * (task - first_task) // n_alike) / self.scope.n_tests

    def pieces(self, task: int, slab: int) -> Iterator[Piece]:
        """Yield each slab of a task's prefixes, with the slabs of columns that it meets."""
        prefixes = self._prefixes(task)

        # Every prefix meets the last variants, so the slabs are counted from the end, and any
        # incomplete panel or vector of the CPU's product comes first.
        n_variants = self.scope.n_variants
        remainders = [n_variants % min(slab, whole) for whole in (PANEL, LANES)]
        cuts = sorted({0, *remainders, *range(n_variants, 0, -slab)})

        n_rows = self.n_rows(slab)
        for first_row in range(0, len(prefixes), n_rows):
            row_slab = prefixes[first_row : first_row + n_rows]
            first_column = row_slab[0, -1] + 1
            first_cut = bisect.bisect_right(cuts, first_column) - 1
            spans = itertools.pairwise(cuts[first_cut:])
            yield row_slab, [range(start, stop) for start, stop in spans]

    def boxes(self, tasks: range) -> Iterator[tuple[range, ...]]:
        """Yield a range for each variant, whose ascending combinations are those of some tasks."""
        variants = range(self.scope.n_variants)
        while tasks:
            # Consecutive tasks differ in their first block, until that has reached the second.
            first, *others = self._blocks(tasks.start).tolist()
            n_alike = min(others[0] - first + 1, len(tasks))
            firsts = variants[first * self.block : (first + n_alike) * self.block]
            middles = [variants[block * self.block : (block + 1) * self.block] for block in others]
            yield firsts, *middles, variants[middles[-1].start + 1 :]
            tasks = tasks[n_alike:]

    def _blocks(self, task: int) -> np.ndarray:
        """Return the block from which a task's tile takes each member."""
        size = self.scope.order - 1
        # Taking i from member i turns a combination into one with repeats.
        return np.array(combinations.unrank(task, size)) - np.arange(size)

    def _prefixes(self, task: int) -> np.ndarray:
        """Return the prefixes (n, order - 1) of a task's tile, in colexicographic order."""
        size = self.scope.order - 1
        blocks = self._blocks(task)
        offsets = np.indices([self.block] * size)[::-1].reshape(size, -1)
        members = self.block * blocks[:, None] + offsets
        is_ascending = (members[1:] > members[:-1]).all(axis=0)
        has_later_variant = members[-1] < self.scope.n_variants - 1
        return np.ascontiguousarray(members.T[is_ascending & has_later_variant])

    def _tests_before(self, block: int) -> int:
        """Return the number of combinations whose whole prefix lies before a block."""
        order = self.scope.order
        n_before = min(block * self.block, self.scope.n_variants)
        n_after = self.scope.n_variants - n_before
        return math.comb(n_before, order) + math.comb(n_before, order - 1) * n_after


Plan = PairPlan | PrefixPlan


def can_ascend(ranges: tuple[range, ...]) -> bool:
    """Return whether a variant can be taken from each range so that they ascend."""
    lowest = -1
    for variants in ranges:
        lowest = max(lowest + 1, variants.start)
        if lowest >= variants.stop:
            return False
    return True


def count_ascending(ranges: tuple[range, ...]) -> int:
    """Return in how many ways a variant can be taken from each range so that they ascend."""
    if all(earlier.stop <= later.start for earlier, later in itertools.pairwise(ranges)):
        return math.prod(map(len, ranges))

    # Count the ways in which all but the last ascend, by the variant at which they end.
    *firsts, lasts = ranges
    n_ending_at = np.ones(len(firsts[0]), np.int64)
    for earlier, later in itertools.pairwise(firsts):
        n_ending_before = np.append(0, np.cumsum(n_ending_at))
        places = np.arange(later.start, later.stop) - earlier.start
        n_ending_at = n_ending_before[places.clip(0, len(earlier))]
    n_later = lasts.stop - 1 - np.arange(firsts[-1].start, firsts[-1].stop)
    return int(n_ending_at @ n_later.clip(0, len(lasts)))

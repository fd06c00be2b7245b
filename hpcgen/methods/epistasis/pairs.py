"""The search of all pairs. A task is a pair of blocks of variants."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hpcgen.kernels.device import Footprint, Operand
from hpcgen.kernels.packing import Block
from hpcgen.methods.epistasis.pair_test import RECORD, PairTest

LARGEST_BLOCK = 4096
_RESCORING_BYTES = 6 * 2**20  # for a thread's batch of candidates and their records


@dataclass(frozen=True)
class PairPlan:
    """Tasks run along the rows of the upper triangle of blocks, its diagonal included."""

    n_variants: int
    block: int

    @classmethod
    def for_shape(cls, n_variants: int, n_samples: int, limits: tuple[int, int]) -> "PairPlan":
        """Large blocks are packed less often, and small ones share out better."""
        smallest, largest_task = limits  # which keep a task to a few seconds of one core
        ideal = min(8 * math.isqrt(n_variants), math.isqrt(largest_task // n_samples))
        block = 1 << (min(max(ideal, smallest), LARGEST_BLOCK).bit_length() - 1)
        return cls(n_variants, block)

    @property
    def n_tasks(self) -> int:
        return math.comb(self._n_blocks + 1, 2)

    def blocks(self, task: int) -> tuple[range, range]:
        """The variants of a task's rows and of its columns."""
        from_end = self.n_tasks - 1 - task
        rows_below = (math.isqrt(8 * from_end + 1) - 1) // 2
        columns_right = from_end - math.comb(rows_below + 1, 2)
        return self._block_from_end(rows_below), self._block_from_end(columns_right)

    @property
    def _n_blocks(self) -> int:
        return -(-self.n_variants // self.block)

    def _block_from_end(self, n_after: int) -> range:
        start = (self._n_blocks - 1 - n_after) * self.block
        return range(start, min(start + self.block, self.n_variants))


def thread_bytes(test: PairTest, slab: int, n_samples: int) -> Footprint:
    """The most that a thread needs when it works on slabs of so many variants."""
    packing = slab * (n_samples * 5 // 8 + 100)  # .bed rows, and three planes
    host, own = test.thread_bytes(slab, n_samples)
    return Footprint(host + packing + _RESCORING_BYTES, own)


class PairSearch:
    """A job for runtime.search. Blocks are cut into slabs, of a size that fits the memory."""

    record_type = RECORD

    def __init__(
        self,
        plan: PairPlan,
        load: Callable[[range], Block],
        test: PairTest,
        slab: int,
        cache_bytes: int,
    ) -> None:
        self.n_tasks, self.n_tests = plan.n_tasks, math.comb(plan.n_variants, 2)
        self._plan, self._load, self._test, self._slab = plan, load, test, slab
        self._latest = threading.local()  # a thread's next task mostly has the same rows
        self._cache: dict[int, Operand] = {}
        self._cache_room = cache_bytes
        self._cache_lock = threading.Lock()

    def run(
        self, task: int, cutoff: Callable[[], float], tally: Counter[str]
    ) -> Iterator[np.ndarray]:
        row_block, column_block = self._plan.blocks(task)
        for rows in self._slabs(row_block):
            for columns in self._slabs(column_block):
                if rows.start <= columns.start:
                    yield from self._run_slabs(rows, columns, cutoff, tally)

    def release(self) -> None:
        self._cache.clear()

    def _run_slabs(
        self, rows: range, columns: range, cutoff: Callable[[], float], tally: Counter[str]
    ) -> Iterator[np.ndarray]:
        same = rows == columns
        tally["tests"] += math.comb(len(rows), 2) if same else len(rows) * len(columns)
        sides = self._rows(rows), self._columns(columns)
        for records in self._test.records(*sides, same, cutoff, tally):
            records["index"] += np.array([rows.start, columns.start], np.int32)
            yield records

    def _slabs(self, block: range) -> list[range]:
        return [block[start : start + self._slab] for start in range(0, len(block), self._slab)]

    def _rows(self, variants: range) -> Operand:
        if getattr(self._latest, "variants", None) != variants:
            self._latest.variants = self._latest.rows = None  # free before allocating
            self._latest.rows = self._test.rows(self._load(variants))
            self._latest.variants = variants
        return self._latest.rows

    def _columns(self, variants: range) -> Operand:
        """The cache favours the last slabs, which every later row needs too."""
        if (columns := self._cache.get(variants.start)) is not None:
            return columns
        columns = self._test.columns(self._load(variants))
        with self._cache_lock:
            if variants.start not in self._cache:
                self._cache[variants.start] = columns
                self._cache_room -= columns.nbytes
            while self._cache_room < 0 and self._cache:
                self._cache_room += self._cache.pop(min(self._cache)).nbytes
        return columns

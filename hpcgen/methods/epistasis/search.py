"""The exhaustive search of combinations of variants, as a job for a CPU or for a GPU."""

import itertools
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from hpcgen.jobs import TESTS, TaskContext
from hpcgen.kernels.device import Box, BoxDevice, Span
from hpcgen.kernels.packing import N_PLANES, Block
from hpcgen.methods.caching import SharedCache
from hpcgen.methods.epistasis.plans import Plan, can_ascend, count_ascending
from hpcgen.methods.epistasis.scoring import Scorer, Side

_SLACK_BYTES = 512  # of a variant on a GPU, for its totals and the padding of its planes

# Given a function that returns a cutoff, this yields batches of the records of one product.
Product = Callable[[Callable[[], float]], Iterator[np.ndarray]]


def emit_passing(product: Product, context: TaskContext) -> None:
    """Emit the records of a product that reach the run's cutoff."""
    for records in product(context.cutoff):
        context.emit(records)


class CombinationSearch(ABC):
    """A job that scores all the combinations of a plan, and emits those that reach the cutoff.

    A task is a product. Its rows are prefixes, which are all the variants of a combination but the
    last, and its columns are the last variants. To fit the memory it is done in slabs, of at most
    `slab` columns. The threads share the prepared columns, in a cache of cache_bytes.

    load(indices) returns the Block of some variants, and the plan's variant i is indices[i] there.
    `emit` decides what is kept of each product.
    """

    def __init__(
        self,
        plan: Plan,
        load: Callable[[np.ndarray], Block],
        indices: np.ndarray,
        scorer: Scorer,
        slab: int,
        cache_bytes: int,
        emit: Callable[[Product, TaskContext], None] = emit_passing,
    ) -> None:
        self.n_tasks = plan.n_tasks
        self.n_tests = plan.scope.n_tests
        self.scorer = scorer
        self.record_type = scorer.record_type
        self.share_before = plan.share_before
        self._plan = plan
        self._load = load
        self._indices = indices
        self._slab = slab
        self._emit = emit
        self._cache = SharedCache(cache_bytes)  # of columns, by their slab's start and stop
        self._latest = threading.local()  # what each thread has used last

    @abstractmethod
    def run(self, task: int, context: TaskContext) -> None: ...

    def release(self) -> None:
        """Free the cached slabs."""
        self._cache.clear()

    def _columns(self, slab: range) -> Side:
        """Return a slab of the plan's variants, prepared as the right side."""
        return self._cache.get(*self._cache_entry(slab))

    def _cache_entry(self, slab: range) -> tuple[tuple[int, int], Callable[[], Side]]:
        indices = self._indices[slab.start : slab.stop]
        return (slab.start, slab.stop), partial(self.scorer.columns, self._load, indices)


def search_for(scorer: Scorer) -> type["RowSearch | BoxSearch"]:
    """Return the kind of search that suits a scorer's device."""
    return BoxSearch if isinstance(scorer.device, BoxDevice) else RowSearch


class RowSearch(CombinationSearch):
    """The search on a CPU, which prepares each task's rows in a layout of their own."""

    def run(self, task: int, context: TaskContext) -> None:
        for prefixes, slabs in self._plan.pieces(task, self._slab):
            for slab in slabs:
                # A prefix is tested only with the variants that come after its last one.
                first_partners = np.clip(prefixes[:, -1] + 1, slab.start, slab.stop)
                context.add(TESTS, int((slab.stop - first_partners).sum()))
                self._score(self._rows(prefixes), self._columns(slab), slab.start, context)

    def _score(self, rows: Side, columns: Side, first_column: int, context: TaskContext) -> None:
        """Emit the records of one slab of rows with one slab of columns."""
        product = partial(self.scorer.records, rows, columns, first_column, tally=context.counts)
        self._emit(product, context)

    def _rows(self, prefixes: np.ndarray) -> Side:
        """Return consecutive prefixes (rows, order - 1), prepared as the left side.

        Each thread keeps its latest rows, since its next task usually has the same.
        """
        latest = self._latest
        key = prefixes[0].tolist(), len(prefixes)
        if getattr(latest, "key", None) != key:
            latest.key = latest.rows = None  # free before allocating
            latest.rows = self.scorer.rows(self._load, self._indices[prefixes], prefixes[:, -1])
            latest.key = key
        return latest.rows


class BoxSearch(CombinationSearch):
    """The search on a GPU, which takes every variant of a combination from the cached slabs.

    A slab may be far longer than a task's block, so that one launch serves many tasks.
    """

    def run(self, task: int, context: TaskContext) -> None:
        self.run_batch(range(task, task + 1), context)

    def run_batch(self, tasks: range, context: TaskContext) -> None:
        for whole in self._plan.boxes(tasks):
            self._send_slabs(whole[0].start, context)
            context.add(TESTS, count_ascending(whole))
            for ranges in filter(can_ascend, self._within_slabs(whole)):
                context.check()
                self._score(ranges, context)

    def _send_slabs(self, first_variant: int, context: TaskContext) -> None:
        """Help to prepare all the slabs from a variant on, if the cache can keep them.

        Otherwise the threads would all wait for each slab in turn.
        """
        if first_variant >= getattr(self._latest, "first_sent", math.inf):
            return
        self._latest.first_sent = first_variant
        variants = range(len(self._indices))
        n_bytes = len(variants) * (N_PLANES * self.scorer.test.setup.n_samples // 8 + _SLACK_BYTES)
        if 2 * n_bytes <= self._cache.n_bytes:  # the host may keep a copy, which counts too
            for start in variants[first_variant - first_variant % self._slab :: self._slab]:
                context.check()
                self._cache.prepare(*self._cache_entry(variants[start : start + self._slab]))

    def _within_slabs(self, ranges: tuple[range, ...]) -> Iterator[tuple[range, ...]]:
        """Yield the parts of a box that have no more rows than a slab, and cross no slab's end."""
        first, *others = ranges
        n_firsts = max(1, self._slab // max(1, math.prod(map(len, others[:-1]))))
        firsts = [
            part[start : start + n_firsts]
            for part in self._cut(first)
            for start in range(0, len(part), n_firsts)
        ]
        return itertools.product(firsts, *map(self._cut, others))

    def _cut(self, variants: range) -> list[range]:
        """Return the parts of a range that lie in each slab."""
        first_end = variants.start - variants.start % self._slab + self._slab
        cuts = variants.start, *range(first_end, variants.stop, self._slab), variants.stop
        return [range(start, stop) for start, stop in itertools.pairwise(cuts)]

    def _score(self, ranges: tuple[range, ...], context: TaskContext) -> None:
        """Emit the records of a box whose every range lies in one slab."""
        # Each thread keeps its latest slabs, in case the cache has had to drop them.
        starts = [variants.start - variants.start % self._slab for variants in ranges]
        latest = getattr(self._latest, "slabs", {})
        self._latest.slabs = latest = {start: latest[start] for start in starts if start in latest}
        for start in starts:
            if start not in latest:
                stop = min(start + self._slab, len(self._indices))
                latest[start] = self._columns(range(start, stop))

        sides = [latest[start] for start in starts]
        spans = (
            Span(side.operand, variants.start - start, variants)
            for side, start, variants in zip(sides, starts, ranges, strict=True)
        )
        box = Box(tuple(spans))
        self._emit(partial(self.scorer.box_records, sides, box, tally=context.counts), context)

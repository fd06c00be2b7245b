"""The exhaustive search of combinations of variants, as a job."""

import threading
from collections.abc import Callable

import numpy as np

from hpcgen.jobs import TESTS, TaskContext
from hpcgen.kernels.packing import Block
from hpcgen.methods.epistasis.plans import Plan
from hpcgen.methods.epistasis.scoring import Scorer, Side


class CombinationSearch:
    """A job that scores all the combinations of a plan, and emits those that reach the cutoff.

    A task is a product. Its rows are prefixes, which are all the variants of a combination but the
    last, and its columns are the last variants. To fit the memory it is done in slabs, of at most
    `slab` columns. The threads share the prepared columns, in a cache of cache_bytes.

    load(indices) returns the Block of some variants, and the plan's variant i is indices[i] there.
    """

    def __init__(
        self,
        plan: Plan,
        load: Callable[[np.ndarray], Block],
        indices: np.ndarray,
        scorer: Scorer,
        slab: int,
        cache_bytes: int,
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
        self._latest = threading.local()  # a thread's latest rows, and their key
        self._cache: dict[tuple[int, int], Side] = {}  # columns, by their slab's start and stop
        self._cache_room = cache_bytes
        self._cache_lock = threading.Lock()

    def run(self, task: int, context: TaskContext) -> None:
        for prefixes, slabs in self._plan.pieces(task, self._slab):
            for slab in slabs:
                # A prefix is tested only with the variants that come after its last one.
                first_partners = np.clip(prefixes[:, -1] + 1, slab.start, slab.stop)
                context.add(TESTS, int((slab.stop - first_partners).sum()))
                self._score(self._rows(prefixes), self._columns(slab), slab.start, context)

    def release(self) -> None:
        """Free the cached slabs."""
        self._cache.clear()

    def _score(self, rows: Side, columns: Side, first_column: int, context: TaskContext) -> None:
        """Emit the records of one slab of rows with one slab of columns."""
        batches = self.scorer.records(rows, columns, first_column, context.cutoff, context.counts)
        for records in batches:
            context.emit(records)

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

    def _columns(self, slab: range) -> Side:
        """Return a slab of the plan's variants, prepared as the right side.

        A full cache drops its earliest slabs, since the last ones are needed by every later row.
        """
        key = slab.start, slab.stop
        columns = self._cache.get(key)
        if columns is not None:
            return columns

        columns = self.scorer.columns(self._load, self._indices[slab.start : slab.stop])
        with self._cache_lock:
            if key not in self._cache:  # another thread may have been quicker
                self._cache[key] = columns
                self._cache_room -= columns.nbytes
            while self._cache_room < 0 and self._cache:
                self._cache_room += self._cache.pop(min(self._cache)).nbytes
        return columns

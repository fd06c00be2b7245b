"""The search of all combinations, of variants, as a job."""

import threading
from collections.abc import Callable

import numpy as np

from hpcgen.jobs import TESTS, TaskContext
from hpcgen.kernels.packing import Block
from hpcgen.methods.epistasis.plans import Plan
from hpcgen.methods.epistasis.scoring import Scorer, Side


class CombinationSearch:
    """Tasks are cut into slabs, of a size that fits the memory."""

    def __init__(
        self,
        plan: Plan,
        load: Callable[[np.ndarray], Block],
        places: np.ndarray,
        scorer: Scorer,
        slab: int,
        cache_bytes: int,
    ) -> None:
        """The plan's variant i is load's places[i]."""
        self.n_tasks, self.n_tests = plan.n_tasks, plan.scope.n_tests
        self.scorer, self.record_type = scorer, scorer.record_type
        self.share_before = plan.share_before
        self._plan, self._load, self._places, self._slab = plan, load, places, slab
        self._latest = threading.local()  # a thread's next task mostly has the same rows
        self._cache: dict[tuple[int, int], Side] = {}
        self._cache_room = cache_bytes
        self._cache_lock = threading.Lock()

    def run(self, task: int, context: TaskContext) -> None:
        for prefixes, slabs in self._plan.pieces(task, self._slab):
            for slab in slabs:
                first_partners = np.clip(prefixes[:, -1] + 1, slab.start, slab.stop)
                context.add(TESTS, int((slab.stop - first_partners).sum()))
                self._score(self._rows(prefixes), self._columns(slab), slab.start, context)

    def release(self) -> None:
        """Free the cached slabs."""
        self._cache.clear()

    def _score(self, rows: Side, columns: Side, first_column: int, context: TaskContext) -> None:
        batches = self.scorer.records(rows, columns, first_column, context.cutoff, context.counts)
        for records in batches:
            context.emit(records)

    def _rows(self, prefixes: np.ndarray) -> Side:
        key = prefixes[0].tolist(), len(prefixes)
        if getattr(self._latest, "key", None) != key:
            self._latest.key = self._latest.rows = None  # free before allocating
            self._latest.rows = self.scorer.rows(
                self._load, self._places[prefixes], prefixes[:, -1]
            )
            self._latest.key = key
        return self._latest.rows

    def _columns(self, slab: range) -> Side:
        """The cache favours the last slabs, which every later row needs too."""
        key = slab.start, slab.stop
        if (columns := self._cache.get(key)) is not None:
            return columns
        columns = self.scorer.columns(self._load, self._places[slab.start : slab.stop])
        with self._cache_lock:
            if key not in self._cache:
                self._cache[key] = columns
                self._cache_room -= columns.nbytes
            while self._cache_room < 0 and self._cache:
                self._cache_room += self._cache.pop(min(self._cache)).nbytes
        return columns

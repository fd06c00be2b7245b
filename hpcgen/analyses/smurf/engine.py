"""Growing and scoring on all ranks, within each one's memory."""

import hashlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hpcgen.analyses.budget import too_little
from hpcgen.analyses.session import Session
from hpcgen.analyses.smurf.data import FeatureTable
from hpcgen.analyses.smurf.growing import Ensemble, Grower, Growth, RowPrefetcher
from hpcgen.analyses.smurf.scoring import Scoring
from hpcgen.analyses.smurf.slabs import Cache, Slabs, slab_length
from hpcgen.errors import UsageError
from hpcgen.kernels.forests import Forest
from hpcgen.kernels.trees import Tree
from hpcgen.methods.smurf import ensemble
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.computation import Computation
from hpcgen.runtime.parts import Parts
from hpcgen.runtime.pool import TaskInputs
from hpcgen.units import format_size

NODE_BYTES = 13  # as stored
_BUSY_NODE_BYTES = 90  # while a forest is made ready for scoring
_BUSY_VALUE_BYTES = 48  # for each feature of a row of a part that is being grown
_ROWS_A_NODE = 6  # of a part, for each node of a tree; about
_LARGEST_PART = 2**30  # bytes of its negatives, which travel in one message
# Of a rank's memory. The rest is for the interpreter, and what the allocator holds on to.
_THREADS, _SLABS, _FORESTS, _PARTS = 0.4, 0.2, 0.1, 0.05


def n_nodes(sheet: FeatureTable, own: Ensemble) -> int:
    """About."""
    return own.n_trees * (1 + sum(own.part_rows(sheet)) // _ROWS_A_NODE)


@dataclass(frozen=True)
class Budget:
    memory: int
    n_threads: int
    thread_bytes: int

    @classmethod
    def fit(
        cls,
        sheet: FeatureTable,
        grown: Iterable[Ensemble],
        scored_nodes: int,
        n_cores: int,
        memory: int,
    ) -> "Budget":
        """scored_nodes is the size of the largest forest that scores rows."""
        width, parts = len(sheet.features), [own.part_rows(sheet) for own in grown] or [(0, 0)]
        if 4 * width * max(map(sum, parts)) > _LARGEST_PART:
            raise UsageError(
                f"A part would have {max(map(sum, parts)):,} rows, beyond the limit of "
                f"{format_size(_LARGEST_PART)}. Raise --parts, or lower --ratio or --fp."
            )
        slab = 4 * sheet.examples.n_columns * min(sheet.n_rows, slab_length(sheet))
        growing = _BUSY_VALUE_BYTES * (width + 2) * max(map(sum, parts))
        needed = max(growing, 2 * slab + _BUSY_NODE_BYTES * scored_nodes)
        if needed > memory * _THREADS:
            raise too_little(memory, needed / _THREADS)
        return cls(memory, min(n_cores, int(memory * _THREADS) // needed), needed)

    def share(self, fraction: float) -> int:
        return int(self.memory * fraction)

    def used(self, sheet: FeatureTable) -> int:
        slabs = min(self.share(_SLABS), 4 * sheet.n_rows * len(sheet.features))
        return self.n_threads * self.thread_bytes + slabs + min(self.share(_FORESTS), 2**27)


class Engine:
    """All ranks make the same calls. Labels are the root's alone."""

    def __init__(
        self,
        session: Session,
        sheet: FeatureTable,
        labels: np.ndarray | None,
        budget: Budget,
        parts: Parts,
    ) -> None:
        self.comm, self.sheet, self.parts = session.comm, sheet, parts
        self._session, self._budget = session, budget
        self._slabs = Slabs(sheet, budget.share(_SLABS))
        where = self._slabs, session.options.seed, budget.share(_PARTS)
        self._larder = None if labels is None else RowPrefetcher(sheet, labels, *where)

    def grow(self, ensembles: Iterable[Ensemble]) -> Growth:
        """Each is grown once, however often it is named."""
        chosen = sorted(dict.fromkeys(ensembles), key=lambda own: own.held_out)
        name = hashlib.sha256(repr(chosen).encode()).hexdigest()[:12]
        growth, seed = (
            Growth(chosen, ArrayStore(self.parts, f"trees{name}")),
            self._session.options.seed,
        )
        grower = Grower(growth, self.sheet, seed, self._larder, self._budget.share(_PARTS))
        sizes = [chosen[number].settings.trees for number, _ in growth.tasks]
        self._computation(growth.store, sizes, "trees", grower).run(grower.run)
        growth.store.homes = self.comm.broadcast(growth.store.homes)
        return growth

    def score_held_out(self, growth: Growth) -> Scoring:
        held_out = [own.held_out for own in growth.ensembles]
        return self.score(growth.store.job.replace("trees", "scores"), growth.forest, held_out)

    def score(
        self, job: str, make: Callable[[int], Forest], held_out: list[tuple[int, ...]]
    ) -> Scoring:
        scoring = Scoring(self.sheet, self._slabs, held_out, ArrayStore(self.parts, job))
        forests = Cache(make, self._budget.share(_FORESTS))
        computation = self._computation(scoring.store, scoring.sizes(), "rows", TaskInputs())
        computation.run(partial(scoring.run, forests))
        return scoring

    def _computation(
        self, store: ArrayStore, sizes: list[int], unit: str, supply: TaskInputs
    ) -> Computation:
        session, n_threads = self._session, self._budget.n_threads
        return Computation(
            self.comm, store, sizes, n_threads, session.stopper, session.options.quiet, unit, supply
        )


def time_growing(sheet: FeatureTable, labels: np.ndarray, own: Ensemble) -> tuple[float, Forest]:
    """A thread's seconds for a tree like this ensemble's, and a forest of such trees."""
    n_negatives, settings = (
        own.part_rows(sheet)[0],
        replace(own.settings, trees=min(own.settings.trees, 10)),
    )
    rows = sheet.read(np.flatnonzero(labels)[: sheet.training(own.held_out)[1]])
    positives = ensemble.Positives.of(rows, settings.k)
    negatives = sheet.read(np.flatnonzero(labels[: n_negatives + labels.sum()] == 0)[:n_negatives])
    ensemble.grow_part(positives, negatives[:1], replace(settings, trees=1), (0,), 0)  # compiles
    start = time.monotonic()
    trees = ensemble.grow_part(positives, negatives, settings, (0,), 0)[0]
    seconds = (time.monotonic() - start) / settings.trees
    return seconds, Forest(Tree.join([trees] * min(100, own.n_trees // settings.trees)))


def time_scoring(sheet: FeatureTable, forest: Forest) -> float:
    """A thread's seconds for one row and tree."""
    rows = sheet.read(np.arange(min(sheet.n_rows, 2048)))
    forest.totals(rows[:1])  # compiles
    start = time.monotonic()
    forest.totals(rows)
    return (time.monotonic() - start) / len(rows) / len(forest)

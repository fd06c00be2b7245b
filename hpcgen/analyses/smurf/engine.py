"""Growing and scoring on all ranks, within each one's memory."""

import hashlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from hpcgen.analyses.smurf.data import FeatureTable
from hpcgen.analyses.smurf.growing import Ensemble, Grower, Growth, RowPrefetcher
from hpcgen.analyses.smurf.scoring import Scoring, ScoringJob
from hpcgen.analyses.smurf.slabs import Cache, Slabs, slab_length
from hpcgen.errors import UsageError
from hpcgen.kernels.forests import Forest
from hpcgen.kernels.trees import Tree
from hpcgen.methods.smurf import ensemble
from hpcgen.run.budget import Budget, Needs
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.units import format_size

NODE_BYTES = 13  # as stored
_BUSY_NODE_BYTES = 90  # while a forest is made ready for scoring
_BUSY_VALUE_BYTES = 48  # for each feature of a row of a part that is being grown
_ROWS_A_NODE = 6  # of a part, for each node of a tree; about
_LARGEST_PART = 2**30  # bytes of its negatives, which travel in one message
# Of a rank's memory. The rest is for the interpreter, and what the allocator holds on to.
_THREADS, _SLABS, _FORESTS, _PARTS = 0.4, 0.2, 0.1, 0.05


def n_nodes(table: FeatureTable, own: Ensemble) -> int:
    """About."""
    return own.n_trees * (1 + sum(own.part_rows(table)) // _ROWS_A_NODE)


@dataclass(frozen=True)
class Workspace:
    """How one rank's memory is divided."""

    memory: int
    n_threads: int
    thread_bytes: int

    @classmethod
    def fit(
        cls, table: FeatureTable, grown: Iterable[Ensemble], n_scoring_nodes: int, budget: Budget
    ) -> "Workspace":
        """Fit the threads for the largest ensemble that is grown, and the largest that scores."""
        n_features = len(table.features)
        n_part_rows = max((sum(ensemble.part_rows(table)) for ensemble in grown), default=0)
        if 4 * n_features * n_part_rows > _LARGEST_PART:
            raise UsageError(
                f"A part would have {n_part_rows:,} rows, beyond the limit of "
                f"{format_size(_LARGEST_PART)}. Raise --parts, or lower --ratio or --fp."
            )
        slab_bytes = 4 * table.examples.n_columns * min(table.n_rows, slab_length(table))
        growing_bytes = _BUSY_VALUE_BYTES * (n_features + 2) * n_part_rows
        thread_bytes = max(growing_bytes, 2 * slab_bytes + _BUSY_NODE_BYTES * n_scoring_nodes)
        n_threads = replace(budget, work_share=_THREADS).most_threads(
            lambda n: Needs(n * thread_bytes), budget.n_cores
        )
        return cls(budget.memory, n_threads, thread_bytes)

    def share(self, fraction: float) -> int:
        return int(self.memory * fraction)

    def used_bytes(self, table: FeatureTable) -> int:
        """Return about how much is really used, for a forecast."""
        slabs = min(self.share(_SLABS), 4 * table.n_rows * len(table.features))
        return self.n_threads * self.thread_bytes + slabs + min(self.share(_FORESTS), 2**27)


class Engine:
    """Grows and scores. All ranks make the same calls, but only the root has labels."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        table: FeatureTable,
        labels: np.ndarray | None,
        workspace: Workspace,
        seed: int,
    ) -> None:
        self.checkpoint = checkpoint
        self.table = table
        self._workspace = workspace
        self._seed = seed
        self._slabs = Slabs(table, workspace.share(_SLABS))
        self._prefetcher = None
        if labels is not None:
            room = workspace.share(_PARTS)
            self._prefetcher = RowPrefetcher(table, labels, self._slabs, seed, room)

    def grow(self, ensembles: Iterable[Ensemble]) -> Growth:
        """Grow each ensemble once, however often it is named. Every rank can then read them."""
        chosen = sorted(dict.fromkeys(ensembles), key=lambda ensemble: ensemble.held_out)
        # Released checkpoints have this name, so the repr of an Ensemble must never change.
        name = f"trees{hashlib.sha256(repr(chosen).encode()).hexdigest()[:12]}"
        growth = Growth(chosen, self.checkpoint.arrays(name))
        room = self._workspace.share(_PARTS)
        job = Grower(growth, self.table, self._seed, self._prefetcher, room)
        task_sizes = [chosen[number].settings.trees for number, _ in growth.tasks]
        store = self.checkpoint.compute(job, name, task_sizes, "trees", inputs=job)
        return replace(growth, store=self.checkpoint.comm.broadcast(store))

    def score_held_out(self, growth: Growth) -> Scoring:
        """Let each ensemble score the rows of the folds that it has not seen."""
        held_out = [ensemble.held_out for ensemble in growth.ensembles]
        return self.score(growth.store.name.replace("trees", "scores"), growth.forest, held_out)

    def score(
        self, name: str, make_forest: Callable[[int], Forest], held_out: list[tuple[int, ...]]
    ) -> Scoring:
        """Let forest number i score the rows of the folds held_out[i]."""
        scoring = Scoring(self.table, self._slabs, held_out, self.checkpoint.arrays(name))
        job = ScoringJob(scoring, Cache(make_forest, self._workspace.share(_FORESTS)))
        return replace(scoring, store=self.checkpoint.compute(job, name, scoring.sizes(), "rows"))


def time_growing(table: FeatureTable, labels: np.ndarray, own: Ensemble) -> tuple[float, Forest]:
    """A thread's seconds for a tree like this ensemble's, and a forest of such trees."""
    n_negatives, settings = (
        own.part_rows(table)[0],
        replace(own.settings, trees=min(own.settings.trees, 10)),
    )
    rows = table.read(np.flatnonzero(labels)[: table.training(own.held_out)[1]])
    positives = ensemble.Positives.of(rows, settings.k)
    negatives = table.read(np.flatnonzero(labels[: n_negatives + labels.sum()] == 0)[:n_negatives])
    ensemble.grow_part(positives, negatives[:1], replace(settings, trees=1), (0,), 0)  # compiles
    start = time.monotonic()
    trees = ensemble.grow_part(positives, negatives, settings, (0,), 0)[0]
    seconds = (time.monotonic() - start) / settings.trees
    return seconds, Forest(Tree.join([trees] * min(100, own.n_trees // settings.trees)))


def time_scoring(table: FeatureTable, forest: Forest) -> float:
    """A thread's seconds for one row and tree."""
    rows = table.read(np.arange(min(table.n_rows, 2048)))
    forest.totals(rows[:1])  # compiles
    start = time.monotonic()
    forest.totals(rows)
    return (time.monotonic() - start) / len(rows) / len(forest)

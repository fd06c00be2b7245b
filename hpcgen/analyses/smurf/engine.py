"""Runs the jobs that grow forests and score rows, on all ranks and within each one's memory."""

import hashlib
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpcgen.analyses.smurf.data import FeatureTable
from hpcgen.analyses.smurf.growing import (
    Ensemble,
    GrowingJob,
    Growth,
    RowPrefetcher,
    shares_of_trees,
)
from hpcgen.analyses.smurf.options import MOST_PARTS
from hpcgen.analyses.smurf.scoring import Scoring, ScoringJob
from hpcgen.analyses.smurf.slabs import Cache, Slabs, slab_length
from hpcgen.errors import UsageError
from hpcgen.kernels.forests import Forest
from hpcgen.kernels.trees import Tree
from hpcgen.methods.smurf.ensemble import Positives, grow_part
from hpcgen.run.budget import Budget, Needs
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.units import format_size

NODE_BYTES = 13  # of a tree's node, as it is stored
_SCORING_NODE_BYTES = 90  # of a node, while its forest is made ready for scoring
_GROWING_VALUE_BYTES = 48  # for each feature of each row, while a part is grown
_ROWS_PER_NODE = 6  # a tree has about one node for so many rows of its part
_LARGEST_PART_BYTES = 2**30  # since a part's negatives travel in one message

# These are fractions of a rank's memory. The rest is for the interpreter, and for what the
# allocator holds on to.
_FOR_THREADS = 0.4
_FOR_SLABS = 0.2
_FOR_FORESTS = 0.1
_FOR_PARTS = 0.05  # the rows of the parts that are waiting to be grown


def n_nodes(table: FeatureTable, ensemble: Ensemble) -> int:
    """Return about how many nodes all the trees of an ensemble have."""
    return ensemble.n_trees * (1 + sum(ensemble.part_rows(table)) // _ROWS_PER_NODE)


def _how_to_shrink_parts(table: FeatureTable, grown: Sequence[Ensemble]) -> str:
    """Return a sentence of advice that brings the parts of all the ensembles within the limit."""
    most_rows = _LARGEST_PART_BYTES // (4 * len(table.features))
    n_negatives, n_positives = table.training_counts(())

    # Every part has all the positives, real and new, so only --fp makes them fewer. If it must be
    # lowered, half of the part is left for the negatives.
    asked_fp = max(ensemble.settings.fp for ensemble in grown)
    fp = min(asked_fp, max(0, most_rows // (2 * n_positives) - 1))
    room_for_negatives = most_rows - (fp + 1) * n_positives
    if room_for_negatives * MOST_PARTS < n_negatives:
        return "Every part has all the positives, so leave out some features with --ignore."

    # So many parts are small enough even if --ratio keeps every negative.
    n_parts = -(-n_negatives // room_for_negatives)
    changes = []
    if fp < asked_fp:
        changes.append(f"--fp {fp} or less")
    if n_parts > min(ensemble.settings.parts for ensemble in grown):
        changes.append(f"--parts {n_parts} or more")
    return f"Give {' and '.join(changes)}."


@dataclass(frozen=True)
class Workspace:
    """How one rank's memory is divided."""

    memory: int  # bytes, in all
    n_threads: int
    thread_bytes: int  # of each thread

    @classmethod
    def fit(
        cls, table: FeatureTable, grown: Sequence[Ensemble], n_scoring_nodes: int, budget: Budget
    ) -> "Workspace":
        """Fit the threads for the largest ensemble that is grown, and the largest that scores."""
        n_features = len(table.features)
        n_part_rows = max((sum(ensemble.part_rows(table)) for ensemble in grown), default=0)
        if 4 * n_features * n_part_rows > _LARGEST_PART_BYTES:
            raise UsageError(
                f"A part would have {n_part_rows:,} rows, beyond the limit of "
                f"{format_size(_LARGEST_PART_BYTES)}. {_how_to_shrink_parts(table, grown)}"
            )

        # A thread either grows a part or scores a slab, and never does both at once.
        growing_bytes = _GROWING_VALUE_BYTES * (n_features + 2) * n_part_rows
        slab_bytes = 4 * table.examples.n_columns * min(table.n_rows, slab_length(table))
        scoring_bytes = 2 * slab_bytes + _SCORING_NODE_BYTES * n_scoring_nodes
        thread_bytes = max(growing_bytes, scoring_bytes)
        n_threads = replace(budget, work_share=_FOR_THREADS).most_threads(
            lambda n: Needs(n * thread_bytes), budget.n_cores
        )
        return cls(budget.memory, n_threads, thread_bytes)

    def room(self, fraction: float) -> int:
        """Return a fraction of the rank's memory, in bytes."""
        return int(self.memory * fraction)

    def used_bytes(self, table: FeatureTable) -> int:
        """Return about how much is really used, for a forecast."""
        slab_bytes = min(self.room(_FOR_SLABS), 4 * table.n_rows * len(table.features))
        forest_bytes = min(self.room(_FOR_FORESTS), 2**27)
        return self.n_threads * self.thread_bytes + slab_bytes + forest_bytes


class Engine:
    """Grows ensembles and scores rows. All ranks make the same calls, but only the root has labels.

    Each call is a job of the checkpoint, so whatever an earlier attempt has saved is not redone.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        table: FeatureTable,
        labels: np.ndarray | None,
        workspace: Workspace,
        seed: int,
        most_tasks_of_part: int,
    ) -> None:
        self.checkpoint = checkpoint
        self.table = table
        self._workspace = workspace
        self._seed = seed
        self._most_tasks_of_part = most_tasks_of_part
        self._slabs = Slabs(table, workspace.room(_FOR_SLABS))
        self._prefetcher = None
        if labels is not None:
            room = workspace.room(_FOR_PARTS)
            self._prefetcher = RowPrefetcher(table, labels, self._slabs, seed, room)

    def grow(self, ensembles: Iterable[Ensemble]) -> Growth:
        """Grow each ensemble once, however often it is named. Every rank can then read them."""
        distinct = sorted(dict.fromkeys(ensembles), key=lambda ensemble: ensemble.held_out)
        # Released checkpoints have this name, so the repr of an Ensemble must never change.
        # If tasks share a part, the name differs, or 0.1.0 would take each task for a whole part.
        description = repr(distinct)
        if any(len(shares_of_trees(each, self._most_tasks_of_part)) > 1 for each in distinct):
            description += f" in up to {self._most_tasks_of_part} tasks"
        name = f"trees{hashlib.sha256(description.encode()).hexdigest()[:12]}"
        growth = Growth(distinct, self.checkpoint.arrays(name), self._most_tasks_of_part)
        room = self._workspace.room(_FOR_PARTS)
        job = GrowingJob(growth, self.table, self._seed, self._prefetcher, room)
        task_sizes = [len(trees) for _, _, trees in growth.tasks]
        store = self.checkpoint.compute(job, name, task_sizes, "trees", inputs=job)
        # Only the root's store knows where each task was saved.
        return replace(growth, store=self.checkpoint.comm.broadcast(store))

    def score_held_out(self, growth: Growth) -> Scoring:
        """Let each ensemble score the rows of the folds that it has not seen."""
        held_out = [ensemble.held_out for ensemble in growth.ensembles]
        return self.score(growth.store.name.replace("trees", "scores"), growth.forest, held_out)

    def score(
        self, name: str, make_forest: Callable[[int], Forest], held_out: list[tuple[int, ...]]
    ) -> Scoring:
        """Let make_forest(i) score the rows of the folds held_out[i], in a job of this name."""
        scoring = Scoring(self.table, self._slabs, held_out, self.checkpoint.arrays(name))
        job = ScoringJob(scoring, Cache(make_forest, self._workspace.room(_FOR_FORESTS)))
        store = self.checkpoint.compute(job, name, scoring.task_sizes(), "rows")
        return replace(scoring, store=store)


def time_growing(
    table: FeatureTable, labels: np.ndarray, ensemble: Ensemble
) -> tuple[float, Forest]:
    """Return a thread's seconds for one tree like an ensemble's, and a forest of such trees."""
    # Make a part of the right size from the first rows of each class.
    settings = replace(ensemble.settings, trees=min(ensemble.settings.trees, 10))
    _, n_positives = table.training_counts(ensemble.held_out)
    n_negatives, _ = ensemble.part_rows(table)
    positives = Positives.of(table.read(np.flatnonzero(labels)[:n_positives]), settings.k)
    first_labels = labels[: n_negatives + labels.sum()]  # which include enough negatives
    negatives = table.read(np.flatnonzero(first_labels == 0)[:n_negatives])

    key = (0,)
    grow_part(positives, negatives[:1], replace(settings, trees=1), key, 0)  # compiles the kernels
    start = time.monotonic()
    trees, _ = grow_part(positives, negatives, settings, key, 0)
    seconds = (time.monotonic() - start) / settings.trees

    # The speed of scoring depends on a forest's size, so these trees are repeated.
    n_repeats = min(100, ensemble.n_trees // settings.trees)
    return seconds, Forest(Tree.join([trees] * n_repeats))


def time_scoring(table: FeatureTable, forest: Forest) -> float:
    """Return a thread's seconds for scoring one row by one tree of a forest."""
    rows = table.read(np.arange(min(table.n_rows, 2048)))
    forest.totals(rows[:1])  # compiles the kernels
    start = time.monotonic()
    forest.totals(rows)
    return (time.monotonic() - start) / len(rows) / len(forest)

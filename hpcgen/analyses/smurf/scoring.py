"""The job that scores rows, with a task for each ensemble and slab, and the reading of its scores.

Ensembles are known here by their numbers. A task saves one array, `scores`: a float32 for each row
of its slab that is in a fold which its ensemble holds out, in the order of the rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcgen.analyses.smurf.data import FeatureTable
from hpcgen.analyses.smurf.slabs import Slabs
from hpcgen.jobs import TaskContext
from hpcgen.kernels.forests import Forest
from hpcgen.methods.smurf.folds import is_in
from hpcgen.methods.smurf.ranking import Ranking
from hpcgen.runtime.arrays import ArrayStore

# So many ensembles score a slab before the next slab is read. It fixes the tasks' numbers, which
# are in checkpoints.
_ENSEMBLES_AT_ONCE = 5
_VISITS_AT_ONCE = 2**26  # of a row to a tree, between two looks at whether to stop
_ROW_STEP = 2**11  # rows are scored in batches that are a multiple of this

# A pooling chooses scores: for each of some folds, the number of the ensemble whose scores count.
Pooling = dict[int, int]
# The scores of one slab, by a fold and the number of the ensemble that has scored it.
_SlabScores = dict[tuple[int, int], np.ndarray]


@dataclass(frozen=True)
class Scoring:
    """The tasks of one ScoringJob, and the store that has their scores once it has run."""

    table: FeatureTable
    slabs: Slabs
    held_out: list[tuple[int, ...]]  # the folds that each ensemble scores
    store: ArrayStore

    @cached_property
    def tasks(self) -> list[tuple[int, int]]:
        """The number of each task's ensemble, and its slab."""
        all_numbers = range(len(self.held_out))
        tasks = []
        for start in range(0, len(all_numbers), _ENSEMBLES_AT_ONCE):
            numbers = all_numbers[start : start + _ENSEMBLES_AT_ONCE]
            for slab in range(len(self.slabs)):
                tasks += [(number, slab) for number in numbers]
        return tasks

    def folds_in(self, slab: int) -> np.ndarray:
        """Return the fold of each row of a slab."""
        return self.table.folds_of(self.slabs.rows(slab))

    def task_sizes(self) -> list[int]:
        """Return the number of rows that each task scores."""
        n_folds = len(self.table.class_counts)
        fold_sizes_by_slab = [
            np.bincount(self.folds_in(slab), minlength=n_folds).tolist()
            for slab in range(len(self.slabs))
        ]
        sizes = []
        for number, slab in self.tasks:
            sizes.append(sum(fold_sizes_by_slab[slab][fold] for fold in self.held_out[number]))
        return sizes

    def in_order(self, pooling: Pooling) -> Iterator[tuple[slice, np.ndarray]]:
        """Root: yield each slab's rows and their scores. The pooling must have every fold."""
        for rows, slab_scores in self._read_slabs([pooling]):
            folds = self.table.folds_of(rows)
            scores = np.empty(len(folds), np.float32)
            for (fold, _), fold_scores in slab_scores.items():
                scores[folds == fold] = fold_scores
            yield rows, scores

    def rankings(self, labels: np.ndarray, poolings: list[Pooling]) -> list[Ranking]:
        """Root: return the ranking of the scores that each pooling chooses.

        A Ranking needs all its positives before any negative, so the scores are read twice.
        """
        positives: list[list[np.ndarray]] = [[] for _ in poolings]
        for which, scores in self._scores_of_class(labels, 1, poolings):
            positives[which].append(scores)
        rankings = [Ranking(np.concatenate(pieces)) for pieces in positives]

        for which, scores in self._scores_of_class(labels, 0, poolings):
            rankings[which].add_negatives(scores)
        return rankings

    def _scores_of_class(
        self, labels: np.ndarray, label: int, poolings: list[Pooling]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield, slab by slab, each pooling's index and its scores of the rows with one label."""
        n_folds = len(self.table.class_counts)
        for rows, slab_scores in self._read_slabs(poolings):
            folds = self.table.folds_of(rows)
            has_label = [labels[rows][folds == fold] == label for fold in range(n_folds)]
            class_scores = {
                (fold, number): scores[has_label[fold]]
                for (fold, number), scores in slab_scores.items()
            }
            for which, pooling in enumerate(poolings):
                pieces = [class_scores[fold, number] for fold, number in pooling.items()]
                yield which, np.concatenate(pieces)

    def _read_slabs(self, poolings: list[Pooling]) -> Iterator[tuple[slice, _SlabScores]]:
        """Yield each slab's rows, and those of its scores that any of the poolings chooses."""
        wanted = {choice for pooling in poolings for choice in pooling.items()}
        numbers = sorted({number for _, number in wanted})
        slabs = range(len(self.slabs))
        task_of = {ensemble_and_slab: task for task, ensemble_and_slab in enumerate(self.tasks)}

        # One stream gives the tasks' arrays, in the order in which the loops below take them.
        stored = self.store.read_each(task_of[number, slab] for slab in slabs for number in numbers)
        for slab in slabs:
            folds = self.folds_in(slab)
            slab_scores = {}
            for number in numbers:
                scores = next(stored)["scores"]
                scored_folds = folds[is_in(folds, self.held_out[number])]
                for fold in self.held_out[number]:
                    if (fold, number) in wanted:
                        slab_scores[fold, number] = scores[scored_folds == fold]
            yield self.slabs.rows(slab), slab_scores


@dataclass(frozen=True)
class ScoringJob:
    """The job that runs the tasks of a Scoring."""

    scoring: Scoring
    forests: Callable[[int], Forest]  # returns the forest of an ensemble, by its number

    @property
    def n_tasks(self) -> int:
        return len(self.scoring.tasks)

    def run(self, task: int, context: TaskContext) -> None:
        """Save the scores of a slab's rows in the folds held out. Each is a mean over the trees."""
        scoring = self.scoring
        number, slab = scoring.tasks[task]
        is_scored = is_in(scoring.folds_in(slab), scoring.held_out[number])
        scores = np.empty(is_scored.sum(), np.float32)
        if len(scores):
            forest = self.forests(number)
            rows = scoring.slabs.features(slab)
            if not is_scored.all():
                rows = rows[is_scored]
            length = _ROW_STEP * (1 + _VISITS_AT_ONCE // _ROW_STEP // len(forest))
            for start in range(0, len(rows), length):
                context.check()
                batch = slice(start, start + length)
                scores[batch] = forest.totals(rows[batch]) / len(forest)
        context.save("scores", scores)

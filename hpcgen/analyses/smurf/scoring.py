"""The tasks that score rows, one for each ensemble and slab, and the reading of their scores."""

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

TOGETHER = 5  # ensembles that score a slab before the next is read
_VISITS_AT_ONCE = 2**26  # of a row to a tree, between two looks at whether to stop

Pooling = dict[int, int]  # for each of some folds, the ensemble whose scores count


@dataclass(frozen=True)
class Scoring:
    table: FeatureTable
    slabs: Slabs
    held_out: list[tuple[int, ...]]  # the folds that each ensemble scores
    store: ArrayStore

    @cached_property
    def tasks(self) -> list[tuple[int, int]]:
        """Each one's ensemble and slab."""
        numbers = range(len(self.held_out))
        groups = (numbers[start : start + TOGETHER] for start in numbers[::TOGETHER])
        return [(own, slab) for some in groups for slab in range(len(self.slabs)) for own in some]

    def sizes(self) -> list[int]:
        """Each task's rows."""
        n_folds, slabs = len(self.table.census), map(self.slabs.rows, range(len(self.slabs)))
        counts = [
            np.bincount(self.table.folds_of(own), minlength=n_folds).tolist() for own in slabs
        ]
        return [sum(counts[slab][fold] for fold in self.held_out[own]) for own, slab in self.tasks]

    def in_order(self, pooling: Pooling) -> Iterator[tuple[slice, np.ndarray]]:
        """On the root: each slab's rows and their scores. All folds must have an ensemble."""
        for rows, found in self._by_slab([pooling]):
            folds = self.table.folds_of(rows)
            scores = np.empty(len(folds), np.float32)
            for (fold, _), own in found.items():
                scores[folds == fold] = own
            yield rows, scores

    def rankings(self, labels: np.ndarray, poolings: list[Pooling]) -> list[Ranking]:
        """Likewise, in two passes."""

        def of_class(label: int) -> Iterator[Iterator[np.ndarray]]:
            for rows, found in self._by_slab(poolings):
                folds = self.table.folds_of(rows)
                is_it = [
                    labels[rows][folds == fold] == label for fold in range(len(self.table.census))
                ]
                kept = {key: own[is_it[key[0]]] for key, own in found.items()}
                yield (np.concatenate([kept[key] for key in own.items()]) for own in poolings)

        positives = zip(*map(list, of_class(1)), strict=True)
        rankings = [Ranking(np.concatenate(own)) for own in positives]
        for negatives in of_class(0):
            for ranking, own in zip(rankings, negatives, strict=True):
                ranking.add_negatives(own)
        return rankings

    def _by_slab(
        self, poolings: list[Pooling]
    ) -> Iterator[tuple[slice, dict[tuple[int, int], np.ndarray]]]:
        """The scores of each fold and ensemble that they name."""
        keys, tasks = (
            {key for own in poolings for key in own.items()},
            {t: i for i, t in enumerate(self.tasks)},
        )
        numbers, slabs = sorted({number for _, number in keys}), range(len(self.slabs))
        stored = self.store.read_each(tasks[number, slab] for slab in slabs for number in numbers)
        for slab in slabs:
            folds, found = self.table.folds_of(self.slabs.rows(slab)), {}
            for number in numbers:
                scores, theirs = next(stored)["scores"], folds[is_in(folds, self.held_out[number])]
                for fold in (own for own in self.held_out[number] if (own, number) in keys):
                    found[fold, number] = scores[theirs == fold]
            yield self.slabs.rows(slab), found


@dataclass(frozen=True)
class ScoringJob:
    """The tasks of a Scoring. Each saves the scores of one slab's rows in the folds held out."""

    scoring: Scoring
    forests: Callable[[int], Forest]  # by the ensemble's number

    @property
    def n_tasks(self) -> int:
        return len(self.scoring.tasks)

    def run(self, task: int, context: TaskContext) -> None:
        scoring = self.scoring
        number, slab = scoring.tasks[task]
        is_scored = is_in(
            scoring.table.folds_of(scoring.slabs.rows(slab)), scoring.held_out[number]
        )
        scores = np.empty(is_scored.sum(), np.float32)
        if len(scores):
            forest = self.forests(number)
            rows = scoring.slabs.features(slab)
            if not is_scored.all():
                rows = rows[is_scored]
            length = 2**11 * (1 + _VISITS_AT_ONCE // 2**11 // len(forest))
            for start in range(0, len(rows), length):
                context.check()
                batch = slice(start, start + length)
                scores[batch] = forest.totals(rows[batch]) / len(forest)
        context.save("scores", scores)

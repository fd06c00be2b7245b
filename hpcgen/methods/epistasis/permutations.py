"""The best score of each search with the trait shuffled, and family-wise P values from those."""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from hpcgen.jobs import TESTS, TaskContext
from hpcgen.methods.epistasis.refit import AdjustedSearch
from hpcgen.methods.epistasis.search import CombinationSearch

LEVEL, FEWEST = 0.05, 19
RECORD_TYPE = np.dtype([("score", "<f8"), ("index", "<i8", (2,))])  # the permutation, and a task


class PermutedSearches:
    """All searches as one job. A task emits its best score, unless its thread knows a better."""

    record_type = RECORD_TYPE

    def __init__(
        self, n_permutations: int, prepare: Callable[[int], CombinationSearch | AdjustedSearch]
    ) -> None:
        """prepare gives a permutation's search."""
        each = prepare(0)
        self.n_tasks, self.n_tests = n_permutations * each.n_tasks, n_permutations * each.n_tests
        self._n_each, self._prepare, self._latest = each.n_tasks, prepare, threading.local()

    def run(self, task: int, context: TaskContext) -> None:
        permutation, inner_task = divmod(task, self._n_each)
        latest = self._latest  # this thread's search, and the best score that it has seen there
        if getattr(latest, "permutation", None) != permutation:
            latest.permutation = latest.search = None  # free before allocating
            latest.search = self._prepare(permutation)
            latest.best = -math.inf
            latest.permutation = permutation

        task_best = -math.inf

        def note(records: np.ndarray) -> None:
            nonlocal task_best
            task_best = records["score"].max(initial=task_best)
            latest.best = max(latest.best, task_best)

        inner_context = TaskContext(emit=note, cutoff=lambda: latest.best)
        latest.search.run(inner_task, inner_context)
        context.add(TESTS, inner_context.counts[TESTS])
        if task_best > -math.inf:
            context.emit(np.array([(task_best, (permutation, inner_task))], RECORD_TYPE))


@dataclass(frozen=True)
class PermutationMaxima:
    scores: np.ndarray  # ascending; -inf for a permutation with no result

    @classmethod
    def of(cls, n_permutations: int, chunks: Iterable[np.ndarray]) -> "PermutationMaxima":
        best = np.full(n_permutations, -np.inf)
        for records in chunks:
            np.maximum.at(best, records["index"][:, 0], records["score"])
        return cls(np.sort(best))

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """The real trait counts as one more permutation, and so does a tie within rounding."""
        n_below = np.searchsorted(self.scores, scores - 1e-9 * abs(scores))
        return (1 + len(self.scores) - n_below) / (1 + len(self.scores))

    @property
    def threshold(self) -> float | None:
        """The score that must be exceeded at LEVEL. None if the permutations are too few."""
        rank = int(LEVEL * (len(self.scores) + 1) + 1e-9)
        return float(self.scores[-rank]) if rank and self.scores[-rank] > -np.inf else None

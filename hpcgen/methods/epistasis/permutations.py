"""Family-wise P values, from the best score of each of many searches with the trait shuffled."""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from hpcgen.jobs import TESTS, TaskContext, run_tasks
from hpcgen.methods.epistasis.screening import AdjustedSearch
from hpcgen.methods.epistasis.search import CombinationSearch

LEVEL = 0.05  # the family-wise error rate whose threshold is reported
FEWEST_PERMUTATIONS = 19  # with which a P value can be as low as LEVEL

# A record's index has the permutation, and the task of that permutation's search.
RECORD_TYPE = np.dtype([("score", "<f8"), ("index", "<i8", (2,))])


class PermutedSearches:
    """A job that has the tasks of all the permutations' searches, one search after another.

    prepare(permutation) returns a permutation's search. A batch emits only its best score, and not
    even that if its thread has already seen a better one in the same permutation.
    """

    record_type = RECORD_TYPE

    def __init__(
        self, n_permutations: int, prepare: Callable[[int], CombinationSearch | AdjustedSearch]
    ) -> None:
        first_search = prepare(0)
        self.n_tasks = n_permutations * first_search.n_tasks
        self.n_tests = n_permutations * first_search.n_tests
        self._tasks_per_search = first_search.n_tasks
        self._prepare = prepare
        # A thread's latest permutation, its search, and the best score that it has seen there.
        self._latest = threading.local()

    def run(self, task: int, context: TaskContext) -> None:
        self.run_batch(range(task, task + 1), context)

    def run_batch(self, tasks: range, context: TaskContext) -> None:
        while tasks:
            permutation, first = divmod(tasks.start, self._tasks_per_search)
            inner_tasks = range(first, self._tasks_per_search)[: len(tasks)]
            context.check()
            self._run_within(permutation, inner_tasks, context)
            tasks = tasks[len(inner_tasks) :]

    def _run_within(self, permutation: int, tasks: range, context: TaskContext) -> None:
        """Do some tasks of one permutation's search."""
        latest = self._latest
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

        # With the best score so far as the cutoff, the screen drops nearly everything.
        inner_context = TaskContext(emit=note, cutoff=lambda: latest.best)
        run_tasks(latest.search, tasks, inner_context)
        context.add(TESTS, inner_context.counts[TESTS])
        if task_best > -math.inf:
            context.emit(np.array([(task_best, (permutation, tasks.start))], RECORD_TYPE))


@dataclass(frozen=True)
class PermutationMaxima:
    """The best score of each permutation."""

    scores: np.ndarray  # ascending; -inf for a permutation with no result

    @classmethod
    def of(cls, n_permutations: int, chunks: Iterable[np.ndarray]) -> "PermutationMaxima":
        """Return the maxima among the records of a PermutedSearches."""
        best = np.full(n_permutations, -np.inf)
        for records in chunks:
            np.maximum.at(best, records["index"][:, 0], records["score"])
        return cls(np.sort(best))

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """Return the family-wise P value of each score: the fraction of the maxima that reach it.

        The real trait counts as one more permutation that reaches it. So does a maximum that falls
        short only by rounding.
        """
        n_below = np.searchsorted(self.scores, scores - 1e-9 * abs(scores))
        return (1 + len(self.scores) - n_below) / (1 + len(self.scores))

    @property
    def threshold(self) -> float | None:
        """The score that a hit must exceed at LEVEL, or None if too few permutations have one."""
        rank = int(LEVEL * (len(self.scores) + 1) + 1e-9)  # counted from the highest, which is 1
        if not rank or self.scores[-rank] == -np.inf:
            return None
        return float(self.scores[-rank])

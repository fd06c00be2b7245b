"""The best score of each search with the trait shuffled, and family-wise P values from those."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from hpcgen.methods.epistasis.refit import AdjustedSearch
from hpcgen.methods.epistasis.search import CombinationSearch

LEVEL, FEWEST = 0.05, 19
RECORD_TYPE = np.dtype([("score", "<f8"), ("index", "<i8", (2,))])  # the permutation, and a task


class PermutedSearches:
    """A job for runtime.search. A task yields its best score, unless its thread knows a better."""

    record_type = RECORD_TYPE

    def __init__(
        self, n_permutations: int, prepare: Callable[[int], CombinationSearch | AdjustedSearch]
    ) -> None:
        """prepare gives a permutation's search."""
        each = prepare(0)
        self.n_tasks, self.n_tests = n_permutations * each.n_tasks, n_permutations * each.n_tests
        self._n_each, self._prepare, self._latest = each.n_tasks, prepare, threading.local()

    def run(self, task: int, _: Callable[[], float], tally: Counter[str]) -> Iterator[np.ndarray]:
        (permutation, inner), own = divmod(task, self._n_each), self._latest
        if getattr(own, "permutation", None) != permutation:
            own.permutation = own.search = None  # free before allocating
            own.search, own.best = self._prepare(permutation), -math.inf
            own.permutation = permutation
        found, counts = -math.inf, Counter[str]()
        for records in own.search.run(inner, lambda: own.best, counts):
            found = records["score"].max(initial=found)
            own.best = max(own.best, found)
        tally["tests"] += counts["tests"]
        if found > -math.inf:
            yield np.array([(found, (permutation, inner))], RECORD_TYPE)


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

"""The values of all tuples of a few random vectors, which foretell the size of the output."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from hpcgen.methods.similarity.plans import Plan
from hpcgen.methods.similarity.search import TupleSearch

_N_VECTORS = {2: 400, 3: 64}  # by way
_FEWEST_TO_TRUST = 5  # values that pass, among the sample's


@dataclass(frozen=True)
class Sample:
    values: np.ndarray  # those that pass the thresholds, highest first
    weight: float  # tuples of the search for each of the sample's

    @classmethod
    def of(cls, search: TupleSearch, n_tests: float, seed: int) -> "Sample":
        way, n_vectors = search.plan.way, search.plan.n_vectors
        size = min(n_vectors, _N_VECTORS[way])
        places = np.sort(np.random.default_rng(seed).choice(n_vectors, size, replace=False))
        plan = Plan(way, size, n_blocks=-(-size // min(search.plan.width, 208)))
        few = replace(search, plan=plan, places=places, has_histogram=False)
        tasks = (few.run_alone(task, lambda: -math.inf, Counter()) for task in range(plan.n_tasks))
        scores = [records["score"].copy() for task in tasks for records in task]
        return cls(np.sort(np.concatenate([[], *scores]))[::-1], n_tests / plan.n_tests)

    @property
    def is_telling(self) -> bool:
        return len(self.values) >= _FEWEST_TO_TRUST or self.weight <= 1

    @property
    def n_rows(self) -> int:
        """Too few to tell count as that many."""
        return round(self.weight * (len(self.values) if self.is_telling else _FEWEST_TO_TRUST))

    def threshold_for(self, n_rows: float) -> float | None:
        """One that about so many values pass; None if that is beyond what the sample shows."""
        place = int(n_rows / self.weight)
        if place < _FEWEST_TO_TRUST and self.weight > 1:
            return None
        return math.ceil(1e6 * self.values[min(place, len(self.values) - 1)] + 0.1) / 1e6

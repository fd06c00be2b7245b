"""A forecast of the size of a search's output, from all the tuples of a few random vectors."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hpcgen.jobs import collect_records
from hpcgen.methods.similarity.plans import Plan
from hpcgen.methods.similarity.search import Search

_N_VECTORS = {2: 400, 3: 64}  # in the sample, for pairs and for triples
_FEWEST_TO_TRUST = 5  # if fewer of the sample's values pass, they say too little


@dataclass(frozen=True)
class Sample:
    """The values that a search keeps when it is run on a few random vectors."""

    values: np.ndarray  # those that pass the thresholds, highest first
    weight: float  # how many tuples of the search each tuple of the sample stands for

    @classmethod
    def of(cls, search: Search, n_tests: float, seed: int) -> "Sample":
        """Run the search on a few of its vectors. The whole search has n_tests tuples."""
        way = search.plan.way
        n_vectors = search.plan.n_vectors
        size = min(n_vectors, _N_VECTORS[way])
        indices = np.sort(np.random.default_rng(seed).choice(n_vectors, size, replace=False))
        plan = Plan(way, size, n_blocks=-(-size // min(search.plan.width, 208)))
        few = replace(search, plan=plan, indices=indices, has_histogram=False)
        tasks = (collect_records(few, task) for task in range(plan.n_tasks))
        scores = [records["score"].copy() for task in tasks for records in task]
        return cls(np.sort(np.concatenate([[], *scores]))[::-1], n_tests / plan.n_tests)

    @property
    def is_reliable(self) -> bool:
        """Whether enough values passed for a forecast, or the sample is as large as the search."""
        return len(self.values) >= _FEWEST_TO_TRUST or self.weight <= 1

    @property
    def n_rows(self) -> int:
        """The number of rows that the whole search is expected to give.

        If too few values passed to tell, it is as if the fewest that can be trusted had passed.
        """
        n_passing = len(self.values) if self.is_reliable else _FEWEST_TO_TRUST
        return round(self.weight * n_passing)

    def threshold_for(self, n_rows: float) -> float | None:
        """Return a threshold that about n_rows values pass, or None if the sample cannot tell."""
        n_in_sample = int(n_rows / self.weight)
        if n_in_sample < _FEWEST_TO_TRUST and self.weight > 1:
            return None
        # Round up to six decimals, and stay clear of the first value that is not to pass.
        first_excluded = self.values[min(n_in_sample, len(self.values) - 1)]
        return math.ceil(1e6 * first_excluded + 0.1) / 1e6

"""A pilot: exact scores of all combinations of a few variants, which foretell the whole search."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hpcgen.kernels.packing import Block
from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.interaction import ChiSquareTest
from hpcgen.methods.epistasis.plans import LARGEST_BLOCK, Scope
from hpcgen.methods.epistasis.scoring import Scorer
from hpcgen.methods.epistasis.search import CombinationSearch

_N_VARIANTS = {2: 200, 3: 40}  # by order
_FEWEST_TO_TRUST = 20  # hits among the pilot's combinations


def all_records(
    scorer: Scorer,
    load: Callable[[np.ndarray], Block],
    places: np.ndarray,
    cutoff: float,
    tally: Counter[str],
) -> Iterator[np.ndarray]:
    """Of a few variants, on one thread."""
    scope = Scope.whole(scorer.test.order, len(places))
    plan = scope.plan(scope.block(scorer.seconds_each()))
    search = CombinationSearch(plan, load, places, scorer, LARGEST_BLOCK // 8, cache_bytes=2**24)
    for task in range(plan.n_tasks):
        yield from search.run(task, lambda: cutoff, tally)


@dataclass(frozen=True)
class Pilot:
    test: ChiSquareTest
    scores: np.ndarray  # of the combinations that have a result
    n_tests: int

    @classmethod
    def run(
        cls, scorer: Scorer, load: Callable[[np.ndarray], Block], n_variants: int, seed: int
    ) -> "Pilot":
        test, tally, random = scorer.test, Counter[str](), np.random.default_rng(seed)
        assert isinstance(test, ChiSquareTest)
        places = np.sort(random.choice(n_variants, min(_N_VARIANTS[test.order], n_variants), False))
        scores = [
            records["score"] for records in all_records(scorer, load, places, -math.inf, tally)
        ]
        return cls(test, np.concatenate([[], *scores]), tally["tests"])

    @property
    def inflation(self) -> float | None:
        """The median statistic over that of the null distribution."""
        if not len(self.scores):
            return None
        ordered = np.sort(self.scores)
        median = (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
        return self.test.chi_square(float(median)) / chi_square.threshold(0.5)

    def share_passing(self, p_max: float) -> float:
        """As seen in the pilot, if enough pass there; otherwise as expected by chance."""
        n_passing = int(np.count_nonzero(self.scores >= self.test.cutoff(p_max)))
        if n_passing >= _FEWEST_TO_TRUST:
            return n_passing / self.n_tests
        return p_max * len(self.scores) / self.n_tests

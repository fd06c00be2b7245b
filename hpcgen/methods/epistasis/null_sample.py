"""A pilot: exact scores of a seeded sample of the combinations, which foretell the whole search."""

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

FEWEST_PAIRS, MOST_PAIRS, _N_GROUPS = 2000, 20_000, 8
_TRIPLE_VARIANTS = 40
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


def sample_pairs(
    scope: Scope, places: np.ndarray, seed: int, n_pairs: int = MOST_PAIRS
) -> list[np.ndarray]:
    """All of a small scope. Otherwise, random groups that each need few variants read."""
    random, sides = (
        np.random.default_rng(seed),
        (range(scope.n_firsts), range(scope.seconds, len(places))),
    )
    n_each = n_pairs // _N_GROUPS
    if scope.n_tests <= n_pairs:
        pairs = _pairs_of(places, *map(np.array, sides))
        return np.split(pairs, range(n_each, len(pairs), n_each))
    groups = []
    for _ in range(_N_GROUPS):
        lengths = [
            min(len(own), max(math.isqrt(6 * n_each), n_each // len(other)))
            for own, other in (sides, sides[::-1])
        ]
        chosen = (
            own.start + random.choice(len(own), n, False)
            for own, n in zip(sides, lengths, strict=True)
        )
        pairs = _pairs_of(places, *chosen)
        groups.append(pairs[np.sort(random.permutation(len(pairs))[:n_each])])
    return groups


def _pairs_of(places: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    a, b = places[firsts].astype(np.int64)[:, None], places[seconds]
    keys = np.sort((np.minimum(a, b) << 32 | np.maximum(a, b))[a != b])
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.column_stack([keys >> 32, keys & 2**32 - 1]).astype(np.int32)


@dataclass(frozen=True)
class NullSample:
    test: ChiSquareTest
    scores: np.ndarray  # ascending, of the combinations that have a result
    n_tests: int

    @property
    def inflation(self) -> float | None:
        """The median statistic over that of the null distribution."""
        if not len(self.scores):
            return None
        median = (self.scores[len(self.scores) // 2] + self.scores[(len(self.scores) - 1) // 2]) / 2
        return self.test.chi_square(float(median)) / chi_square.threshold(0.5)

    @property
    def is_inflated(self) -> bool:
        """By a tenth, beyond thrice the standard error of independent tests."""
        return (self.inflation or 0) > 1.1 + 7 / math.sqrt(max(1, len(self.scores)))

    def share_passing(self, p_max: float) -> float:
        """As seen in the pilot, if enough pass there; otherwise as expected by chance."""
        n_passing = int(np.count_nonzero(self.scores >= self.test.cutoff(p_max)))
        if n_passing >= _FEWEST_TO_TRUST:
            return n_passing / self.n_tests
        return p_max * len(self.scores) / self.n_tests


def of_triples(
    scorer: Scorer, load: Callable[[np.ndarray], Block], n_variants: int, seed: int
) -> NullSample:
    """All those of a few variants."""
    assert isinstance(scorer.test, ChiSquareTest)
    places = np.sort(np.random.default_rng(seed).permutation(n_variants)[:_TRIPLE_VARIANTS])
    found = [own["score"].copy() for own in all_records(scorer, load, places, -math.inf, Counter())]
    return NullSample(scorer.test, np.sort(np.concatenate([[], *found])), math.comb(len(places), 3))

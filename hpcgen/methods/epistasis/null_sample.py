"""The exact scores of a seeded random sample of the combinations.

Few combinations truly interact, so the sample shows whether the test is inflated, and foretells how
many rows the whole search will give.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from hpcgen.jobs import collect_records
from hpcgen.kernels.packing import Block
from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.interaction import ChiSquareTest
from hpcgen.methods.epistasis.plans import LARGEST_BLOCK, Scope
from hpcgen.methods.epistasis.scoring import Scorer
from hpcgen.methods.epistasis.search import search_for

FEWEST_PAIRS = 2000
MOST_PAIRS = 20_000
_N_GROUPS = 8  # into which a sample of pairs is divided
_TRIPLE_VARIANTS = 40  # a sample of triples has all those of this many variants
_STRONGEST_SHARE = 0.02  # of a sample's pairs, on which a model's screen is tried
_FEWEST_TO_TRUST = 20  # if fewer of the sample's combinations pass, they say too little


def all_records(
    scorer: Scorer,
    load: Callable[[np.ndarray], Block],
    indices: np.ndarray,
    cutoff: float,
    tally: Counter[str],
) -> Iterator[np.ndarray]:
    """Yield, in batches, the records of all combinations of a few variants that reach the cutoff.

    `indices` says which variants those are. The search runs on the calling thread.
    """
    scope = Scope.whole(scorer.test.order, len(indices))
    plan = scope.plan(scope.block(scorer.seconds_each()))
    search = search_for(scorer)(plan, load, indices, scorer, LARGEST_BLOCK // 8, cache_bytes=2**24)
    for task in range(plan.n_tasks):
        yield from collect_records(search, task, cutoff, tally)


def sample_pairs(
    scope: Scope, indices: np.ndarray, seed: int, n_pairs: int = MOST_PAIRS
) -> list[np.ndarray]:
    """Return about n_pairs of a scope's pairs, in groups that are each int32 (pairs, 2).

    The scope's variant i is indices[i], and the pairs hold those indices. A small scope is returned
    whole. Otherwise each group is drawn from a few random variants, so that few must be read for
    it.
    """
    firsts = range(scope.n_firsts)
    seconds = range(scope.seconds, len(indices))
    group_size = n_pairs // _N_GROUPS
    if scope.n_tests <= n_pairs:
        pairs = _pairs_of(indices, np.array(firsts), np.array(seconds))
        return np.split(pairs, range(group_size, len(pairs), group_size))

    random = np.random.default_rng(seed)

    def choose(side: range, other_side: range) -> np.ndarray:
        """Draw enough variants of one side for a group, and more if the other side is short."""
        n_wanted = max(math.isqrt(6 * group_size), group_size // len(other_side))
        return side.start + random.choice(len(side), min(len(side), n_wanted), replace=False)

    groups = []
    for _ in range(_N_GROUPS):
        pairs = _pairs_of(indices, choose(firsts, seconds), choose(seconds, firsts))
        kept = np.sort(random.permutation(len(pairs))[:group_size])
        groups.append(pairs[kept])
    return groups


def _pairs_of(variants: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Return the distinct pairs of one of variants[firsts] and another of variants[seconds].

    The result is int32 (pairs, 2). It is sorted, and each pair has its lower variant first.
    """
    a = variants[firsts].astype(np.int64)[:, None]
    b = variants[seconds]
    # A key has the lower variant in its high 32 bits, so sorting brings repeated pairs together.
    keys = np.sort((np.minimum(a, b) << 32 | np.maximum(a, b))[a != b])
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.column_stack([keys >> 32, keys & (2**32 - 1)]).astype(np.int32)


def strongest_pairs(records: np.ndarray) -> list[tuple[int, int, float]]:
    """Return the two variants and the statistic of the few records whose statistics are highest."""
    order = np.lexsort((*records["index"].T, -records["stat"]))
    strongest = records[order[: int(_STRONGEST_SHARE * len(records))]]
    return list(zip(*strongest["index"].T.tolist(), strongest["stat"].tolist(), strict=True))


@dataclass(frozen=True)
class NullSample:
    """The scores of a random sample of a search's combinations."""

    test: ChiSquareTest
    scores: np.ndarray  # ascending, of the combinations that have a result
    n_tests: int  # the size of the sample, with the combinations that have no result
    strongest: list[tuple[int, int, float]] = field(default_factory=list)  # see strongest_pairs

    @property
    def inflation(self) -> float | None:
        """The median statistic over the null distribution's median, or None if there is none."""
        if not len(self.scores):
            return None
        median = (self.scores[len(self.scores) // 2] + self.scores[(len(self.scores) - 1) // 2]) / 2
        return self.test.chi_square(float(median)) / chi_square.threshold(0.5)

    @property
    def is_inflated(self) -> bool:
        return chi_square.is_inflated(self.inflation, len(self.scores))

    def share_passing(self, p_max: float) -> float:
        """Return the fraction of all combinations that is expected to have P <= p_max.

        It is the fraction seen in the sample if enough pass there, and otherwise what chance alone
        would give.
        """
        n_passing = int(np.count_nonzero(self.scores >= self.test.cutoff(p_max)))
        if n_passing >= _FEWEST_TO_TRUST:
            return n_passing / self.n_tests
        return p_max * len(self.scores) / self.n_tests


def of_triples(
    scorer: Scorer, load: Callable[[np.ndarray], Block], n_variants: int, seed: int
) -> NullSample:
    """Return the sample that holds all the triples of a few random variants."""
    assert isinstance(scorer.test, ChiSquareTest)
    variants = np.sort(np.random.default_rng(seed).permutation(n_variants)[:_TRIPLE_VARIANTS])
    found = [
        records["score"].copy()
        for records in all_records(scorer, load, variants, -math.inf, Counter())
    ]
    scores = np.sort(np.concatenate([[], *found]))
    return NullSample(scorer.test, scores, math.comb(len(variants), 3))

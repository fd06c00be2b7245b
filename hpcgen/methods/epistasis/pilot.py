"""A pilot: exact fits of all pairs among a few variants, which foretell the whole search."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from hpcgen.kernels.packing import Block
from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.pair_test import PairTest

N_VARIANTS = 200
_FEWEST_TO_TRUST = 20  # hits among the pilot's pairs


@dataclass(frozen=True)
class Pilot:
    test: PairTest
    scores: np.ndarray  # of the pairs that have a result
    n_pairs: int

    @classmethod
    def run(cls, block: Block, test: PairTest) -> "Pilot":
        batches = test.records(test.rows(block), test.columns(block), True, lambda: 0.0, Counter())
        scores = np.concatenate([[], *(records["score"] for records in batches)])
        return cls(test, scores, len(block) * (len(block) - 1) // 2)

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
            return n_passing / self.n_pairs
        return p_max * len(self.scores) / self.n_pairs


def choose_variants(n_variants: int, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    return np.sort(random.choice(n_variants, min(N_VARIANTS, n_variants), replace=False))

"""The scoring of pairs that are given as a list, rather than as all the pairs of two blocks."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hpcgen.jobs import TESTS, TaskContext
from hpcgen.kernels.packing import Block, count_listed
from hpcgen.methods.epistasis.interaction import CandidateTables, InteractionTest
from hpcgen.methods.epistasis.scoring import Scorer

TASK_PAIRS = 1024  # in each task of a ListSearch but the last


class PairScorer(Protocol):
    """Anything that gives listed pairs their records, with or without a model."""

    @property
    def test(self) -> InteractionTest:
        """The test that the records are of."""

    def records(self, pairs: np.ndarray, cutoff: float, tally: Counter[str]) -> np.ndarray:
        """Return the records of the pairs that reach the cutoff and are within the limits.

        pairs is (pairs, 2), and each row has two variants' indices in ascending order. Failures
        are counted in tally, by their reason.
        """


@dataclass(frozen=True)
class ListScorer:
    """A PairScorer that counts each pair's genotype table on the host, and uses no screen."""

    scorer: Scorer
    load: Callable[[np.ndarray], Block]  # packs the variants of some indices

    @property
    def test(self) -> InteractionTest:
        return self.scorer.test

    def records(self, pairs: np.ndarray, cutoff: float, tally: Counter[str]) -> np.ndarray:
        """Return the records of the pairs that reach the cutoff. See PairScorer."""
        return self.scorer.score(pairs, self.count_tables(pairs), cutoff, tally)

    def every_record(self, pairs: np.ndarray) -> np.ndarray:
        """Return a record for every pair, whatever the limits. A failure has a score of NaN."""
        tables = self.count_tables(pairs)
        scores = self.test.final_scores(tables, -math.inf)
        return self.scorer.describe(np.arange(len(pairs)), pairs, tables, scores)

    def count_tables(self, pairs: np.ndarray) -> CandidateTables:
        """Return the pairs' genotype tables, from one block that has each variant once."""
        variants, pair_rows = np.unique(pairs, return_inverse=True)
        pair_rows = pair_rows.astype(np.int32)
        block = self.load(variants)
        kept = self.test.kept(block)
        return CandidateTables(count_listed(block, pair_rows), pair_rows, (kept, kept))


class ListSearch:
    """A job that scores a list of pairs. least_score is the lowest score of a result."""

    def __init__(self, pairs: np.ndarray, scorer: PairScorer, least_score: float) -> None:
        self.n_tasks = -(-len(pairs) // TASK_PAIRS)
        self.n_tests = len(pairs)
        self.record_type = scorer.test.record_type
        self._pairs = pairs
        self._scorer = scorer
        self._least_score = least_score

    def run(self, task: int, context: TaskContext) -> None:
        pairs = self._pairs[task * TASK_PAIRS : (task + 1) * TASK_PAIRS]
        context.add(TESTS, len(pairs))
        records = self._scorer.records(pairs, self._least_score, context.counts)
        context.emit(records[records["score"] >= context.cutoff()])

    def share_before(self, task: int) -> float:
        """Return about what fraction of the tests is in the tasks before this one."""
        return task / self.n_tasks

    def release(self) -> None:
        """Do nothing, since this search has no cache to free."""

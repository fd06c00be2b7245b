"""Pairs that are given as a list, rather than as two blocks."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hpcgen.jobs import TESTS, TaskContext
from hpcgen.kernels.packing import Block, count_listed
from hpcgen.methods.epistasis.interaction import CandidateTables, InteractionTest
from hpcgen.methods.epistasis.scoring import Scorer

TASK_PAIRS = 1024


class PairScorer(Protocol):
    @property
    def test(self) -> InteractionTest: ...

    def records(self, pairs: np.ndarray, cutoff: float, tally: Counter[str]) -> np.ndarray:
        """Those that reach the cutoff. pairs has ascending places among the kept variants."""


@dataclass(frozen=True)
class ListScorer:
    scorer: Scorer
    load: Callable[[np.ndarray], Block]

    @property
    def test(self) -> InteractionTest:
        return self.scorer.test

    def records(self, pairs: np.ndarray, cutoff: float, tally: Counter[str]) -> np.ndarray:
        return self.scorer.score(pairs, self._found(pairs), cutoff, tally)

    def every_record(self, pairs: np.ndarray) -> np.ndarray:
        """With no limits, and with a score of NaN for a failure."""
        found = self._found(pairs)
        return self.scorer.describe(np.arange(len(pairs)), pairs, found, self.test.evaluate(found))

    def _found(self, pairs: np.ndarray) -> CandidateTables:
        variants, places = np.unique(pairs, return_inverse=True)
        block, places = self.load(variants), places.astype(np.int32)
        prepared = self.test.prepare(block)
        return CandidateTables(count_listed(block, places), places, (prepared, prepared))


class ListSearch:
    """The search of a list of pairs, as a job."""

    def __init__(self, pairs: np.ndarray, scorer: PairScorer, least: float) -> None:
        self.n_tasks, self.n_tests = -(-len(pairs) // TASK_PAIRS), len(pairs)
        self.record_type = scorer.test.record_type
        self._pairs, self._scorer, self._least = pairs, scorer, least

    def run(self, task: int, context: TaskContext) -> None:
        pairs = self._pairs[task * TASK_PAIRS :][:TASK_PAIRS]
        context.add(TESTS, len(pairs))
        records = self._scorer.records(pairs, self._least, context.counts)
        context.emit(records[records["score"] >= context.cutoff()])

    def share_before(self, task: int) -> float:
        return task / self.n_tasks

    def release(self) -> None:
        """It holds nothing."""

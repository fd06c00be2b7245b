"""An adjusted search: the tuned scan screens a stand-in trait, and what passes is refitted."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcgen.jobs import TESTS, TaskContext
from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.adjusted import Fitter
from hpcgen.methods.epistasis.interaction import (
    CandidateTables,
    ChiSquareTest,
    LogPTest,
    Scores,
    Setup,
    record_type,
)
from hpcgen.methods.epistasis.listed import ListScorer
from hpcgen.methods.epistasis.plans import PairPlan
from hpcgen.methods.epistasis.scores import linear
from hpcgen.methods.epistasis.search import CombinationSearch

# By default a pair passes with this share of the chi-square that a hit needs, under a model with
# no matrix, one, or more. Epistatic matrices shrink the products of linked variants most.
_SCREEN_SHARES = 0.6, 0.4, 0.2
_LOOSEST_SCREEN = 0.3  # beyond this P a screen saves too little

_OFF_DIAGONALS = [[1, 2, 3, 5, 6, 7], [0, 1, 3, 5, 7, 8]]


def default_screen(p_max: float, n_matrices: int) -> float:
    stat = _SCREEN_SHARES[min(n_matrices, 2)] * chi_square.threshold(p_max)
    p = float(f"{math.erfc(math.sqrt(stat / 2)):.2g}")
    return p if p < _LOOSEST_SCREEN else 1.0


class AdjustedTest(LogPTest):
    """What the table and the summary need to know of one."""

    def __init__(self, setup: Setup, is_logistic: bool, has_raw: bool) -> None:
        super().__init__(setup)
        self._name = "logistic" if is_logistic else "linear"
        self.column_names = ("BETA", "SE", *["OR"] * is_logistic, "STAT", "DF", "P", "LOG10P")
        self.skip_reasons = "rank_deficient", "not_converged" if is_logistic else "no_residual"
        self.last_columns = ("P_RAW",) * has_raw
        self.record_type = np.dtype([*record_type(2).descr, ("raw", "<f8")])

    @property
    def name(self) -> str:
        return self._name

    def columns(self, records: np.ndarray) -> dict[str, np.ndarray]:
        return super().columns(records) | {"P_RAW": self.tail(records["raw"])[0]}


class MixedScreen(linear.Test):
    """It passes a variant with its duplicate, whose product the mixed model tests as dominance."""

    def evaluate(self, found: CandidateTables) -> Scores:
        scores, cells = super().evaluate(found), found.tables[:, 0]
        is_copy = (cells[:, _OFF_DIAGONALS].sum(axis=2) == 0).any(axis=1) & (
            np.count_nonzero(cells, 1) == 3
        )
        scores.score[is_copy] = np.inf
        return scores


@dataclass(frozen=True)
class Refitter:
    """A ListScorer for an adjusted test."""

    test: AdjustedTest
    fitter: Fitter
    copies: Callable[[np.ndarray], np.ndarray]  # the calls of some of the kept variants
    plain: ListScorer  # of the unadjusted test
    plain_fitter: Fitter | None  # in its place, for P_RAW with 4 degrees of freedom

    def records(self, pairs: np.ndarray, cutoff: float, tally: Counter[str]) -> np.ndarray:
        variants, places = np.unique(pairs, return_inverse=True)
        tests = self.fitter.fit(copies := self.copies(variants), places)
        failed_df = tests.df[np.isnan(tests.score)]
        tally.update(
            dict(zip(self.test.skip_reasons, np.bincount(failed_df > 0).tolist(), strict=False))
        )
        records = np.zeros(
            len(kept := np.flatnonzero(tests.score >= cutoff)), self.test.record_type
        )
        if not len(kept):
            return records
        plain, raw_test = self.plain.every_record(pairs[kept]), self.plain.scorer.test
        assert isinstance(raw_test, ChiSquareTest)
        for name in ("index", "n", "min_cell", "r2"):
            records[name] = plain[name]
        for name, values in tests._asdict().items():
            records[name] = values[kept]
        signs = np.where((copies == 2).sum(axis=1) > (copies == 0).sum(axis=1), -1, 1)
        records["beta"] *= signs[places[kept]].prod(axis=1)  # records count the minor alleles
        records["raw"] = (
            self.plain_fitter.fit(copies, places[kept]).score
            if self.plain_fitter
            else raw_test.tail(plain["score"])[1]
        )
        return self.plain.scorer.within_limits(records)


class AdjustedSearch:
    """The search as a job. The screen's cutoff stays, so a task's batches never vary."""

    def __init__(
        self,
        plan: PairPlan,
        places: np.ndarray,
        screen: CombinationSearch | None,
        passing: float,
        refitter: Refitter,
        least: float,
    ) -> None:
        """passing is the screen's least score, and least that of a result."""
        self.n_tasks, self.n_tests = plan.n_tasks, plan.scope.n_tests
        self.record_type, self.share_before = refitter.test.record_type, plan.share_before
        self._plan, self._places, self._screen, self._passing = plan, places, screen, passing
        self._refitter, self._least = refitter, least

    def run(self, task: int, context: TaskContext) -> None:
        if self._screen:
            passed = [np.empty((0, 2), np.int32)]
            screening = TaskContext(
                emit=lambda records: passed.append(records["index"].copy()),
                cutoff=lambda: self._passing,
            )
            self._screen.run(task, screening)
            pairs = np.concatenate(passed)
            for name in (TESTS, "rank_deficient"):
                context.add(name, screening.counts[name])
        else:
            rows, columns = map(np.array, self._plan.blocks(task))
            first, second = np.nonzero(rows[:, None] < columns)
            pairs = np.sort(self._places[np.column_stack([rows[first], columns[second]])])
            context.add(TESTS, len(pairs))
        context.add("refitted", len(pairs))
        if len(pairs):
            in_order = pairs[np.lexsort(pairs.T[::-1])]
            records = self._refitter.records(in_order, self._least, context.counts)
            context.emit(records[records["score"] >= context.cutoff()])

    def release(self) -> None:
        if self._screen:
            self._screen.release()

"""The search of pairs under a model with covariates or kinship.

Fitting such a model to every pair is slow. So the tuned scan first screens the pairs with a plain
linear test of a stand-in trait, and only those that pass are refitted under the model.
"""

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

# By default, a pair passes the screen if it reaches this fraction of the chi-square that a hit
# needs. The three values are for models with no kinship matrix, with one, and with more. The last
# is lowest because epistatic matrices shrink the products of linked variants most.
_SCREEN_FRACTIONS = 0.6, 0.4, 0.2
_LOOSEST_SCREEN = 0.3  # at this P value or above, a screen saves too little

# The cells of a pair's 3 by 3 table that are off its diagonal, and those off its other diagonal.
_OFF_DIAGONALS = [[1, 2, 3, 5, 6, 7], [0, 1, 3, 5, 7, 8]]


def default_screen(p_max: float, n_matrices: int) -> float:
    """Return the default --screen-p, to two digits. It is 1 if every pair is to be refitted."""
    statistic = _SCREEN_FRACTIONS[min(n_matrices, 2)] * chi_square.threshold(p_max)
    p = math.erfc(math.sqrt(statistic / 2))
    rounded = float(f"{p:.2g}")
    return rounded if rounded < _LOOSEST_SCREEN else 1.0


class AdjustedTest(LogPTest):
    """The name, columns and records of a test under a model. A Refitter does its scoring.

    The records have the further field `raw`, which is -log10 P without the adjustment. has_raw says
    whether the table shows that, as P_RAW.
    """

    def __init__(self, setup: Setup, is_logistic: bool, has_raw: bool) -> None:
        super().__init__(setup)
        if is_logistic:
            self._name = "logistic"
            self.column_names = "BETA", "SE", "OR", "STAT", "DF", "P", "LOG10P"
            self.skip_reasons = "rank_deficient", "not_converged"
        else:
            self._name = "linear"
            self.column_names = "BETA", "SE", "STAT", "DF", "P", "LOG10P"
            self.skip_reasons = "rank_deficient", "no_residual"
        self.last_columns = ("P_RAW",) if has_raw else ()
        self.record_type = np.dtype([*record_type(2).descr, ("raw", "<f8")])

    @property
    def name(self) -> str:
        return self._name

    def columns(self, records: np.ndarray) -> dict[str, np.ndarray]:
        return super().columns(records) | {"P_RAW": self.tail(records["raw"])[0]}


class MixedScreen(linear.Test):
    """The linear test as the screen of a mixed model, which also passes any pair of duplicates.

    The product of a variant and its duplicate is a term of dominance, which that model does test.
    """

    def evaluate(self, found: CandidateTables) -> Scores:
        scores = super().evaluate(found)
        # Duplicates fill the three cells of one diagonal, and no others.
        cells = found.tables[:, 0]
        is_on_a_diagonal = (cells[:, _OFF_DIAGONALS].sum(axis=2) == 0).any(axis=1)
        has_three_cells = np.count_nonzero(cells, axis=1) == 3
        scores.score[is_on_a_diagonal & has_three_cells] = np.inf
        return scores


@dataclass(frozen=True)
class Refitter:
    """A PairScorer that fits a model to each pair."""

    test: AdjustedTest
    fitter: Fitter
    copies: Callable[[np.ndarray], np.ndarray]  # gives int8 (variants, samples) for some indices
    plain: ListScorer  # the unadjusted test, which gives the counts, r² and usually P_RAW
    plain_fitter: Fitter | None  # gives P_RAW instead, if the test has 4 degrees of freedom

    def records(self, pairs: np.ndarray, cutoff: float, tally: Counter[str]) -> np.ndarray:
        """Return the records of the pairs that reach the cutoff. See PairScorer."""
        # Read each variant once, and fit all the pairs.
        variants, pair_rows = np.unique(pairs, return_inverse=True)
        copies = self.copies(variants)
        fits = self.fitter.fit(copies, pair_rows)

        # A failed fit with no degree of freedom is rank deficient. Any other has the second reason.
        failed_df = fits.df[np.isnan(fits.score)]
        n_failed = np.bincount(failed_df > 0).tolist()
        tally.update(dict(zip(self.test.skip_reasons, n_failed, strict=False)))

        kept = np.flatnonzero(fits.score >= cutoff)
        records = np.zeros(len(kept), self.test.record_type)
        if not len(kept):
            return records

        # The genotype tables give the counts and r², and the fits give the statistics.
        plain_records = self.plain.every_record(pairs[kept])
        for name in ("index", "n", "min_cell", "r2"):
            records[name] = plain_records[name]
        for name, values in fits._asdict().items():
            records[name] = values[kept]

        # The fitter counts the copies of A1, but a record's effect is that of the minor alleles.
        a1_is_major = (copies == 2).sum(axis=1) > (copies == 0).sum(axis=1)
        signs = np.where(a1_is_major, -1, 1)
        records["beta"] *= signs[pair_rows[kept]].prod(axis=1)

        if self.plain_fitter:
            records["raw"] = self.plain_fitter.fit(copies, pair_rows[kept]).score
        else:
            plain_test = self.plain.test
            assert isinstance(plain_test, ChiSquareTest)
            records["raw"] = plain_test.tail(plain_records["score"])[1]
        return self.plain.scorer.within_limits(records)


class AdjustedSearch:
    """A job in which each task screens its pairs, and refits those that pass.

    The plan's variant i is the variant of index indices[i]. A pair passes the screen with a score
    of at least passing_score, and without a screen all pairs pass. least_score is the lowest score
    of a result.

    Neither score rises with the run's cutoff. So a task always fits the same batches of pairs, and
    BLAS always rounds them in the same way.
    """

    def __init__(
        self,
        plan: PairPlan,
        indices: np.ndarray,
        screen: CombinationSearch | None,
        passing_score: float,
        refitter: Refitter,
        least_score: float,
    ) -> None:
        self.n_tasks = plan.n_tasks
        self.n_tests = plan.scope.n_tests
        self.record_type = refitter.test.record_type
        self.share_before = plan.share_before
        self._plan = plan
        self._indices = indices
        self._screen = screen
        self._passing_score = passing_score
        self._refitter = refitter
        self._least_score = least_score

    def run(self, task: int, context: TaskContext) -> None:
        if self._screen:
            pairs = self._passing_pairs(self._screen, task, context)
        else:
            pairs = self._all_pairs(task)
            context.add(TESTS, len(pairs))
        context.add("refitted", len(pairs))
        if len(pairs):
            # The screen's order depends on the device and the slabs, which the batches must not.
            in_order = pairs[np.lexsort(pairs.T[::-1])]
            records = self._refitter.records(in_order, self._least_score, context.counts)
            context.emit(records[records["score"] >= context.cutoff()])

    def release(self) -> None:
        """Free the screen's cached slabs."""
        if self._screen:
            self._screen.release()

    def _passing_pairs(
        self, screen: CombinationSearch, task: int, context: TaskContext
    ) -> np.ndarray:
        """Return the indices (pairs, 2) of a task's pairs that pass, and count the tests."""
        passed = [np.empty((0, 2), np.int32)]
        screening = TaskContext(
            emit=lambda records: passed.append(records["index"].copy()),
            cutoff=lambda: self._passing_score,
        )
        screen.run(task, screening)
        for name in (TESTS, "rank_deficient"):
            context.add(name, screening.counts[name])
        return np.concatenate(passed)

    def _all_pairs(self, task: int) -> np.ndarray:
        """Return the indices (pairs, 2) of all a task's pairs, each with the lower index first."""
        rows, columns = map(np.array, self._plan.blocks(task))
        firsts, seconds = np.nonzero(rows[:, None] < columns)
        return np.sort(self._indices[np.column_stack([rows[firsts], columns[seconds]])])

"""The records of pairs under a model with covariates or kinship, which is fitted to each pair."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcgen.methods.epistasis import separation
from hpcgen.methods.epistasis.adjusted import Fitter, Mixed
from hpcgen.methods.epistasis.interaction import ChiSquareTest, LogPTest, Setup
from hpcgen.methods.epistasis.listed import ListScorer
from hpcgen.methods.epistasis.main_effects import MainEffects
from hpcgen.methods.lmm.least_squares import Tests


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
        self.record_type = np.dtype([*self.record_type.descr, ("raw", "<f8")])

    @property
    def name(self) -> str:
        return self._name

    def columns(self, records: np.ndarray) -> dict[str, np.ndarray]:
        return super().columns(records) | {"P_RAW": self.tail(records["raw"])[0]}


@dataclass(frozen=True)
class Refitter:
    """A PairScorer that fits a model to each pair."""

    test: AdjustedTest
    fitter: Fitter
    copies: Callable[[np.ndarray], np.ndarray]  # gives int8 (variants, samples) for some indices
    plain: ListScorer  # the unadjusted test, which gives the counts, r² and usually P_RAW
    plain_fitter: Fitter | None  # gives P_RAW instead, if the test has 4 degrees of freedom
    classes: ListScorer | None  # counts the cases and controls, if separation is to be reported
    main_effects: MainEffects | None = None  # of a Mixed fitter, if they are kept between tasks

    def records(self, pairs: np.ndarray, cutoff: float, tally: Counter[str]) -> np.ndarray:
        """Return the records of the pairs that reach the cutoff. See PairScorer."""
        return self.refit(pairs, cutoff, cutoff, tally)[0]

    def refit(
        self, pairs: np.ndarray, least_score: float, cutoff: float, tally: Counter[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the records that reach the cutoff, and every pair's nominal statistic.

        least_score is the same in every launch, and so may decide which pairs are fitted together.
        The cutoff may be higher, and only saves work.
        """
        # Read each variant once, and fit all the pairs.
        variants, pair_rows = np.unique(pairs, return_inverse=True)
        copies = self.copies(variants)
        if self.main_effects and least_score > 0:
            assert isinstance(self.fitter, Mixed)
            effects = self.main_effects.of(variants)
            usual = self.fitter.fit_roughly_first(copies, pair_rows, least_score, effects)
        else:
            usual = self.fitter.fit(copies, pair_rows, least_score)
        nominal = usual.nominal()
        fits = self._final(self.fitter, copies, pair_rows, usual, cutoff)
        if self.classes:
            separation.note(pairs, self.classes.count_tables(pairs).tables, tally)

        # A failed fit with no degree of freedom is rank deficient. Any other has the second reason.
        failed_df = fits.df[np.isnan(fits.score)]
        n_failed = np.bincount(failed_df > 0).tolist()
        tally.update(dict(zip(self.test.skip_reasons, n_failed, strict=False)))

        kept = np.flatnonzero(fits.score >= cutoff)
        records = np.zeros(len(kept), self.test.record_type)
        if not len(kept):
            return records, nominal.stat

        # The genotype tables give the counts and r², and the fits give the statistics.
        plain_records = self.plain.every_record(pairs[kept])
        for name in ("index", "n", "min_cell", "r2"):
            records[name] = plain_records[name]
        for name, values in fits._replace(stat=nominal.stat)._asdict().items():
            records[name] = values[kept]
        if self.test.setup.is_guarded:
            records["nominal"] = nominal.score[kept]

        # The fitter counts the copies of A1, but a record's effect is that of the minor alleles.
        kept_rows, places = np.unique(pair_rows[kept], return_inverse=True)
        signs = np.array([_sign_of_minor(copies[row]) for row in kept_rows])
        records["beta"] *= signs[places].prod(axis=1)

        if self.plain_fitter:
            eligible = np.flatnonzero(usual.score >= least_score)
            raw = self.plain_fitter.fit(copies, pair_rows[eligible])
            raw = raw.take(np.searchsorted(eligible, kept))
            records["raw"] = self._final(self.plain_fitter, copies, pair_rows[kept], raw, 0).score
        else:
            plain_test = self.plain.test
            assert isinstance(plain_test, ChiSquareTest)
            records["raw"] = plain_test.tail(plain_records["score"])[1]
        return self.plain.scorer.within_limits(records), nominal.stat

    def _final(
        self, fitter: Fitter, copies: np.ndarray, pairs: np.ndarray, tests: Tests, cutoff: float
    ) -> Tests:
        """Return a fitter's tests with the scores that select and rank the rows."""
        if self.test.setup.is_guarded:
            return fitter.guarded(copies, pairs, tests, cutoff)
        return tests.nominal()


def _sign_of_minor(copies: np.ndarray) -> int:
    """Return -1 if A1 is a variant's major allele, and otherwise 1."""
    return -1 if np.count_nonzero(copies == 2) > np.count_nonzero(copies == 0) else 1

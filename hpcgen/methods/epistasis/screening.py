"""The search of pairs under a model, with a screen that checks itself.

Fitting a model to every pair is slow. So the tuned scan first tests a stand-in for the trait, and
only the pairs that look promising there are fitted. A pair's exact statistic is usually close to
its screen statistic, but nothing guarantees it. So the search looks at the ratio of the two among
the pairs that only just passed. A ratio is a warning if, with it, a pair that only just failed
would come near to being a result.

A task that meets a warning widens its own screen, shell by shell. That is enough where warnings are
rare, since they then come in clusters of linked variants. If they are common, the whole search is
repeated with a wider screen; see wider_screen.

Those warnings miss a pair whose ratio is very high, since such a pair seldom passes at all. That
happens when the model explains most of the product of two variants, as it does in a panel of
distant populations. So the screen is also tried on the strongest of some random pairs, which were
fitted whatever it thought of them; see screen_for_ratios. Where such pairs are too few for that,
explained.py finds them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcgen.jobs import TESTS, Counts, TaskContext, collect_records
from hpcgen.methods.epistasis import chi_square, separation
from hpcgen.methods.epistasis.explained import ExplainedVariants
from hpcgen.methods.epistasis.interaction import CandidateTables, ChiSquareTest, Scores, Setup
from hpcgen.methods.epistasis.listed import ListScorer
from hpcgen.methods.epistasis.plans import PairPlan
from hpcgen.methods.epistasis.refit import Refitter
from hpcgen.methods.epistasis.scores import linear, logistic
from hpcgen.methods.epistasis.search import CombinationSearch

REFITTED = "refitted"  # the count of the pairs that were fitted

# At first, a pair passes the screen if it reaches this fraction of the chi-square that a result
# needs. A model's level chooses one. The first is for covariates and for the iterative solver,
# whose denominators are near the screen's. The others are for one kinship matrix, and for more. The
# last is lowest because epistatic matrices shrink the products of linked variants most.
_SCREEN_FRACTIONS = 0.6, 0.4, 0.2
_CLOSER = 4 / 3  # times the chi-square; see closer_aim
_LOOSEST_SCREEN = 0.3  # at this P value or above, a screen saves too little

_LOGISTIC_AT_ONCE = 1024  # pairs

_SHELL = 1.5  # a shell's highest chi-square over its lowest
_NEAR = 0.65  # a pair is near to being a result with this fraction of the chi-square that one needs
_COMMON = 0.01  # warnings are common if they are this share of the outermost shell
_GROSS_RATIO = 4  # a random pair's statistic is small, so a lower ratio than this may be noise
_HELD_BACK = "held back"  # the count of the tasks that would have widened further, but for the time
WARNED = "warned"  # the count of the times that a task met a warning
_RATIOS = "screen ratios"  # their histogram, from 1 upwards
_BINS_PER_DOUBLING = 16
_N_BINS = 8 * _BINS_PER_DOUBLING

# The cells of a pair's 3 by 3 table that are off its diagonal, and those off its other diagonal.
_OFF_DIAGONALS = [[1, 2, 3, 5, 6, 7], [0, 1, 3, 5, 7, 8]]


def rounded_screen(p: float) -> float:
    """Return a P value as a --screen-p: to two digits, or 1 if every pair is to be refitted."""
    rounded = float(f"{p:.2g}")
    return rounded if rounded < _LOOSEST_SCREEN else 1.0


def _screen_at(statistic: float) -> float:
    return rounded_screen(math.erfc(math.sqrt(statistic / 2)))


def screen_fraction(level: int) -> float:
    """Return the share of a result's chi-square with which a pair passes the first screen."""
    return _SCREEN_FRACTIONS[min(level, 2)]


def default_screen(p_max: float, level: int) -> float:
    """Return the --screen-p that usually finds every pair with a P of at most p_max."""
    return _screen_at(screen_fraction(level) * chi_square.threshold(p_max))


def closer_aim(last_p: float, n_tests: int) -> float:
    """Return the P value that a screen should aim at, if its statistics are nearly the model's.

    Rows that are far from significant then have a narrower margin, which saves most of the fits.
    Those that pass Bonferroni's threshold keep the whole of it.
    """
    closer = math.erfc(math.sqrt(_CLOSER * chi_square.threshold(last_p) / 2))
    return max(closer, min(last_p, 0.05 / n_tests))


def next_screen(screen_p: float) -> float:
    """Return the --screen-p that is one shell wider."""
    return _screen_at(chi_square.threshold(screen_p) / _SHELL)


def _warning_ratio(screen_p: float, last_p: float) -> float:
    """Return the least ratio that is a warning, if results have a P of at most last_p."""
    return _NEAR * chi_square.threshold(last_p) / chi_square.threshold(screen_p)


def wider_screen(screen_p: float, last_p: float, level: int, counts: Counts) -> float | None:
    """Return the --screen-p with which a finished search should be repeated, or None if none.

    last_p is the highest P value that a further pair could have and be a result.
    """
    if screen_p == 1:
        return None
    n_at_least = np.cumsum(counts.array(_RATIOS, _N_BINS)[::-1])[::-1]
    n_common_bins = np.count_nonzero(n_at_least > _COMMON * n_at_least[0])
    common_ratio = 2 ** ((n_common_bins - 1) / _BINS_PER_DOUBLING)
    # With --top, the last row may also be weaker than the first screen was chosen for.
    usual_ratio = screen_fraction(0) / screen_fraction(level)
    is_wide_enough = max(common_ratio, usual_ratio) < _warning_ratio(screen_p, last_p)
    return None if is_wide_enough and not counts[_HELD_BACK] else next_screen(screen_p)


def ratios_of(strongest: np.ndarray, screens: Sequence[ListScorer]) -> np.ndarray:
    """Return the ratios of exact to screen statistics, for rows of two variants and a statistic."""
    pairs = strongest[:, :2].astype(np.int32)
    screen_stats = np.fmax.reduce([screen.every_record(pairs)["stat"] for screen in screens])
    is_telling = screen_stats > 0
    return strongest[is_telling, 2] / screen_stats[is_telling]


def screen_for_ratios(ratios: np.ndarray, last_p: float, n_outliers: int) -> float:
    """Return the --screen-p that would pass a result that is underrated as some random pairs are.

    ratios has their exact statistics divided by the screen's. The highest n_outliers are ignored.
    If none of the rest is badly underrated, any screen will do, and the result is 0.
    """
    gross = np.sort(ratios[ratios >= _GROSS_RATIO])[::-1][n_outliers:]
    return _screen_at(_NEAR * chi_square.threshold(last_p) / gross[0]) if len(gross) else 0.0


class Screening(NamedTuple):
    """How the tasks of a search screen their pairs."""

    screen_p: float  # a pair passes at first with a screen P value of at most this
    last_p: float | None = None  # the highest P of a result; None if no task may widen its screen
    widest_p: float = 1.0  # no task widens beyond this, where its fits would take too long
    explained: ExplainedVariants | None = None  # whose pairs pass whatever the screen says


class LinearScreen(linear.Test):
    """The linear test as a screen, which passes exact fits too."""

    def final_scores(self, found: CandidateTables, cutoff: float) -> Scores:
        return self.evaluate(found)


class MixedScreen(LinearScreen):
    """The screen of a mixed model, which also passes any pair of duplicates.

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


class LogisticScreen(logistic.Test):
    """The second screen of a logistic model, since the linear one is blind to risks that add.

    It is Firth's test without the covariates, and also passes any pair that separates the classes.
    """

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup._replace(is_guarded=True))
        self.notes_separation = False

    def final_scores(self, found: CandidateTables, cutoff: float) -> Scores:
        scores = super().final_scores(found, cutoff)
        scores.stat = scores.score.copy()
        scores.score[separation.is_pure(found.tables) & ~np.isnan(scores.score)] = np.inf
        return scores


class AdjustedSearch:
    """A job in which each task screens its pairs, and refits those that pass.

    The plan's variant i is the variant of index indices[i]. A pair's screen P value is the lowest
    that any of the screens gives, and with no screen every pair is fitted. least_score is the
    lowest score of a result.

    The screen does not narrow as the run's cutoff rises. So a task always fits the same batches of
    pairs, and BLAS always rounds them in the same way.
    """

    def __init__(
        self,
        plan: PairPlan,
        indices: np.ndarray,
        screens: Sequence[CombinationSearch],
        screening: Screening,
        refitter: Refitter,
        least_score: float,
    ) -> None:
        self.n_tasks = plan.n_tasks
        self.n_tests = plan.scope.n_tests
        self.record_type = refitter.test.record_type
        self.share_before = plan.share_before
        self._plan = plan
        self._indices = indices
        self._screens = screens
        self._screening = screening
        self._refitter = refitter
        self._least_score = least_score

    def run(self, task: int, context: TaskContext) -> None:
        if not self._screens:
            pairs = self._pairs_of(*map(np.array, self._plan.blocks(task)))
            context.add(TESTS, len(pairs))
            self._refit(pairs, context)
            return

        screen_p, last_p, widest_p, _ = self._screening
        ratios = self._fit_shell(task, screen_p, None, context)
        bins = _BINS_PER_DOUBLING * np.log2(ratios.clip(min=1))
        context.add(_RATIOS, np.bincount(bins.clip(max=_N_BINS - 1).astype(int)))
        while last_p and screen_p < 1 and (ratios >= _warning_ratio(screen_p, last_p)).any():
            context.add(WARNED, 1)
            earlier_p, screen_p = screen_p, next_screen(screen_p)
            if screen_p > widest_p:
                context.add(_HELD_BACK, 1)
                break
            ratios = self._fit_shell(task, screen_p, earlier_p, context)

    def release(self) -> None:
        """Free the screens' cached slabs."""
        for screen in self._screens:
            screen.release()

    def _fit_shell(
        self, task: int, screen_p: float, earlier_p: float | None, context: TaskContext
    ) -> np.ndarray:
        """Fit the pairs that pass at screen_p but not at earlier_p.

        Return the ratios of exact to screen statistics among those that only just passed.
        """
        pairs, screen_stats = self._passing_pairs(task, screen_p, earlier_p, context)
        stats = self._refit(pairs, context)
        cutoff = chi_square.threshold(screen_p)
        is_telling = (screen_stats >= cutoff) & (screen_stats < _SHELL * cutoff) & (stats >= 0)
        return stats[is_telling] / screen_stats[is_telling]

    def _refit(self, pairs: np.ndarray, context: TaskContext) -> np.ndarray:
        """Emit the records of some pairs, and return every pair's nominal statistic."""
        context.add(REFITTED, len(pairs))
        # Firth's fits are slow, so with --top they must not wait for the task to raise the cutoff.
        length = _LOGISTIC_AT_ONCE if self._refitter.test.name == "logistic" else max(1, len(pairs))
        stats = np.empty(len(pairs))
        for start in range(0, len(pairs), length):
            batch = slice(start, start + length)
            cutoff = max(self._least_score, context.cutoff())
            records, stats[batch] = self._refitter.refit(
                pairs[batch], self._least_score, cutoff, context.counts
            )
            context.emit(records)
        return stats

    def _passing_pairs(
        self, task: int, screen_p: float, earlier_p: float | None, context: TaskContext
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a shell's pairs, in order, and their screen statistics."""
        passed = []
        for number, screen in enumerate(self._screens):
            test = screen.scorer.test
            assert isinstance(test, ChiSquareTest)
            counts = Counts()
            batches = collect_records(screen, task, test.cutoff(screen_p), counts)
            records = np.concatenate([np.empty(0, screen.record_type), *batches])
            earlier_score = test.cutoff(earlier_p) if earlier_p else math.nan
            passed.append((records["index"], records["stat"], records["score"] >= earlier_score))
            if number == 0 and not earlier_p:
                context.add(TESTS, counts[TESTS])
                context.add("rank_deficient", counts["rank_deficient"])

        if explained := self._screening.explained:
            pairs = self._pairs_of(*map(explained.among, self._plan.blocks(task)))
            passed.append(
                (pairs, np.full(len(pairs), np.nan), np.full(len(pairs), bool(earlier_p)))
            )

        # The screens' order depends on the device and the slabs, which the batches must not.
        all_pairs, all_stats, was_fitted = map(np.concatenate, zip(*passed, strict=True))
        keys = all_pairs[:, 0].astype(np.int64) << 32 | all_pairs[:, 1]
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        stats = np.full(len(firsts), np.nan)
        np.fmax.at(stats, which, all_stats)
        is_new = np.bincount(which[was_fitted], minlength=len(firsts)) == 0
        return all_pairs[firsts[is_new]], stats[is_new]

    def _pairs_of(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the indices (pairs, 2) of some of a task's pairs, in order, the lower first."""
        firsts, seconds = np.nonzero(rows[:, None] < columns)
        pairs = np.sort(self._indices[np.column_stack([rows[firsts], columns[seconds]])])
        return pairs[np.lexsort(pairs.T[::-1])]

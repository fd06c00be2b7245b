"""The search of pairs under a model, with a screen that can be checked and widened.

Fitting a model to every pair is slow. So the tuned scan first tests a stand-in for the trait, and
only the pairs that look promising there are fitted. A pair's exact statistic is usually close to
its screen statistic, but nothing guarantees it. So the search notes by how much the exact statistic
exceeds the other among the pairs that only just passed. If a pair that only just failed could
thereby have been a result, the search is repeated for a further shell of pairs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcgen.jobs import TESTS, Counts, TaskContext, collect_records
from hpcgen.methods.epistasis import chi_square, separation
from hpcgen.methods.epistasis.interaction import CandidateTables, ChiSquareTest, Scores, Setup
from hpcgen.methods.epistasis.plans import PairPlan
from hpcgen.methods.epistasis.refit import Refitter
from hpcgen.methods.epistasis.scores import linear, logistic
from hpcgen.methods.epistasis.search import CombinationSearch

REFITTED = "refitted"  # the count of the pairs that were fitted

# At first, a pair passes the screen if it reaches this fraction of the chi-square that a result
# needs. The three values are for models with no kinship matrix, with one, and with more. The last
# is lowest because epistatic matrices shrink the products of linked variants most.
_SCREEN_FRACTIONS = 0.6, 0.4, 0.2
_LOOSEST_SCREEN = 0.3  # at this P value or above, a screen saves too little

_SHELL = 1.5  # a shell's highest chi-square over its lowest
# The screen is wide enough if its cutoff, times the highest ratio of an exact statistic to a screen
# statistic in the outermost shell, is below this fraction of what a result needs.
_SAFE_FRACTION = 0.65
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


def default_screen(p_max: float, n_matrices: int) -> float:
    """Return the --screen-p that usually finds every pair with a P of at most p_max."""
    return _screen_at(_SCREEN_FRACTIONS[min(n_matrices, 2)] * chi_square.threshold(p_max))


def wider_screen(screen_p: float, last_p: float, n_matrices: int, counts: Counts) -> float | None:
    """Return the next --screen-p, or None if this one is wide enough for results up to last_p.

    counts are those of the search of the outermost shell.
    """
    if screen_p == 1:
        return None
    seen = np.flatnonzero(counts.array(_RATIOS, _N_BINS))
    highest_seen = 2 ** (seen[-1] / _BINS_PER_DOUBLING) if len(seen) else 1
    usual = _SCREEN_FRACTIONS[0] / _SCREEN_FRACTIONS[min(n_matrices, 2)]
    cutoff = chi_square.threshold(screen_p)
    if cutoff * max(highest_seen, usual) < _SAFE_FRACTION * chi_square.threshold(last_p):
        return None
    return _screen_at(cutoff / _SHELL)


class Shell(NamedTuple):
    """The pairs whose screen P value is at most screen_p, and above that of any earlier shell."""

    screen_p: float
    earlier_p: float | None = None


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
    """The second screen of a logistic model, for which a linear one is blind to risks that add.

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
    """A job in which each task screens its pairs, and refits those of one shell.

    The plan's variant i is the variant of index indices[i]. A pair's screen P value is the lowest
    that any of the screens gives, and with no screen every pair is fitted. least_score is the
    lowest score of a result.

    The shell does not narrow as the run's cutoff rises. So a task always fits the same batches of
    pairs, and BLAS always rounds them in the same way.
    """

    def __init__(
        self,
        plan: PairPlan,
        indices: np.ndarray,
        screens: Sequence[CombinationSearch],
        shell: Shell,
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
        self._shell = shell
        self._refitter = refitter
        self._least_score = least_score

    def run(self, task: int, context: TaskContext) -> None:
        if self._screens:
            pairs, screen_stats = self._passing_pairs(task, context)
        else:
            pairs = self._all_pairs(task)
            context.add(TESTS, len(pairs))
        context.add(REFITTED, len(pairs))
        if not len(pairs):
            return
        cutoff = max(self._least_score, context.cutoff())
        records, stats = self._refitter.refit(pairs, self._least_score, cutoff, context.counts)
        context.emit(records)
        if self._screens:
            self._note_ratios(stats, screen_stats, context)

    def release(self) -> None:
        """Free the screens' cached slabs."""
        for screen in self._screens:
            screen.release()

    def _passing_pairs(self, task: int, context: TaskContext) -> tuple[np.ndarray, np.ndarray]:
        """Return the shell's pairs in a task, in order, and their screen statistics."""
        shell = self._shell
        passed = []
        for number, screen in enumerate(self._screens):
            test = screen.scorer.test
            assert isinstance(test, ChiSquareTest)
            counts = Counts()
            batches = collect_records(screen, task, test.cutoff(shell.screen_p), counts)
            records = np.concatenate([np.empty(0, screen.record_type), *batches])
            earlier_score = test.cutoff(shell.earlier_p) if shell.earlier_p else math.nan
            passed.append((records["index"], records["stat"], records["score"] >= earlier_score))
            if number == 0:
                context.add(TESTS, counts[TESTS])
            if number == 0 and not shell.earlier_p:
                context.add("rank_deficient", counts["rank_deficient"])

        # The screens' order depends on the device and the slabs, which the batches must not.
        all_pairs, all_stats, was_fitted = map(np.concatenate, zip(*passed, strict=True))
        keys = all_pairs[:, 0].astype(np.int64) << 32 | all_pairs[:, 1]
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        stats = np.full(len(firsts), np.nan)
        np.fmax.at(stats, which, all_stats)
        is_new = np.bincount(which[was_fitted], minlength=len(firsts)) == 0
        return all_pairs[firsts[is_new]], stats[is_new]

    def _all_pairs(self, task: int) -> np.ndarray:
        """Return the indices (pairs, 2) of all a task's pairs, in order, with the lower first."""
        rows, columns = map(np.array, self._plan.blocks(task))
        firsts, seconds = np.nonzero(rows[:, None] < columns)
        pairs = np.sort(self._indices[np.column_stack([rows[firsts], columns[seconds]])])
        return pairs[np.lexsort(pairs.T[::-1])]

    def _note_ratios(
        self, stats: np.ndarray, screen_stats: np.ndarray, context: TaskContext
    ) -> None:
        """Count the ratios of exact to screen statistics among the pairs that only just passed."""
        cutoff = chi_square.threshold(self._shell.screen_p)
        is_telling = (screen_stats >= cutoff) & (screen_stats < _SHELL * cutoff)
        is_telling &= stats > screen_stats
        bins = _BINS_PER_DOUBLING * np.log2(stats[is_telling] / screen_stats[is_telling])
        context.add(_RATIOS, np.bincount(bins.clip(max=_N_BINS - 1).astype(int)))

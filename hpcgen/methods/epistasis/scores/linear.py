"""Least squares with the product term, as in PLINK's --epistasis, with an exact F test."""

import math
import threading
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import N_STATES, Block
from hpcgen.kernels.screens import Screen
from hpcgen.kernels.weighting import Weighting
from hpcgen.methods.epistasis.interaction import CandidateTables, LogPTest, Scores, Setup
from hpcgen.methods.epistasis.tables import full_rank
from hpcgen.methods.guards import arrangements, binary
from hpcgen.methods.guards.measured import MeasuredGuard

EXACT = 2  # the outcome of a fit whose product term leaves no residual

_sum_by_state = Kernel("hpcgen.methods.epistasis.linear_fit", "sum_by_state")
_fit_pairs = Kernel("hpcgen.methods.epistasis.linear_fit", "fit_pairs")


class Side(NamedTuple):
    """What the exact fit needs of a block: its planes and totals, and its sums of the trait."""

    planes: np.ndarray
    totals: np.ndarray
    sums: np.ndarray  # float64 (variants, N_STATES, 2): of y and y² over the samples in each state


class _Variants:
    """A block as the exact fit takes it. Threads may share one.

    Few variants are ever fitted, so a variant's sums are computed only when it first is.
    """

    def __init__(self, block: Block, traits: list[np.ndarray]) -> None:
        self.planes = block.planes
        self._traits = traits
        self._sides = [
            Side(block.planes, block.totals, np.empty((len(block), N_STATES, 2))) for _ in traits
        ]
        self._has_sums = np.zeros((len(traits), len(block)), bool)
        self._lock = threading.Lock()

    def side(self, trait: int, variants: np.ndarray) -> Side:
        """Return the Side for one of the traits, with the sums of at least the given variants."""
        with self._lock:
            is_wanted = np.zeros(len(self.planes), bool)
            is_wanted[variants] = True
            lacking = np.flatnonzero(is_wanted & ~self._has_sums[trait])
            if len(lacking):
                _sum_by_state(self._sides[trait], lacking, self._traits[trait])
                self._has_sums[trait, lacking] = True
        return self._sides[trait]


class Test(LogPTest):
    """The F test of the product term, for a measured trait.

    The device sums the trait rounded to coarse steps, and the host refits what passes.
    """

    column_names = ("BETA", "SE", "STAT", "DF", "P", "LOG10P")
    skip_reasons = ("rank_deficient", "no_residual")
    needs_classes = False
    keeps_blocks = True
    screen = Screen.LINEAR
    plink_suffix = "qt"
    notes_separation = False

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        trait = setup.measured
        n = setup.n_samples
        assert trait is not None
        # Centred, so that sums of squares keep their digits; scaled, so that they stay finite.
        self._scale = 2.0 ** (math.frexp(np.abs(trait).max())[1] - 1)
        self._y = trait / self._scale - math.fsum(trait / self._scale) / n
        self.exact_seconds = 1e-9 * n

        # A guard needs the cells' sums of a second trait: the classes, or the normal scores.
        self._highest_score = arrangements.highest_score(trait)
        self._guard = None
        self._traits = [self._y]
        if setup.is_guarded and binary.is_binary(trait):
            self._traits.append((trait == trait.max()).astype(float))
        elif setup.is_guarded:
            self._guard = MeasuredGuard(self.design, self._y)
            self._traits = list(self._guard.traits)

    @cached_property
    def weighting(self) -> Weighting:
        return Weighting(self._y, self.setup.likely_p)

    def kept(self, block: Block) -> _Variants:
        return _Variants(block, self._traits)

    def evaluate(self, found: CandidateTables) -> Scores:
        """Return the nominal scores. A fit with no residual is scored as in least_squares.Tests."""
        return self._fit(found, 0)[0]

    def final_scores(self, found: CandidateTables, cutoff: float) -> Scores:
        scores, sums = self._fit(found, 0)
        assert scores.stat is not None
        is_exact = np.asarray(scores.failures) == EXACT
        nominal = np.where(is_exact, np.nan, scores.score)
        failures = np.minimum(scores.failures, 1)
        if not self.setup.is_guarded:
            return replace(scores, score=nominal, failures=failures)

        kept = np.flatnonzero(scores.score >= cutoff)
        _, second_sums = self._fit(found.take(kept), 1)
        if self._guard:
            guards = self._guard.of_sums(np.stack([sums[kept], second_sums], axis=1)).scores
        else:  # the sum of squares counts one class, whichever value the fit took as its origin
            sizes, _, one_class = np.moveaxis(second_sums, 2, 0)
            tables = np.stack([sizes - one_class, one_class], axis=1)
            guards = binary.table_scores(self.design, tables, is_exact[kept])
        guards = arrangements.limited(guards, self._highest_score)
        scores.score[kept] = np.minimum(scores.score[kept], guards)
        stat = np.where(is_exact, np.nan, scores.stat)
        se = np.where(is_exact, 0, scores.se)
        return replace(scores, stat=stat, se=se, failures=failures, nominal=nominal)

    def _fit(self, found: CandidateTables, trait: int) -> tuple[Scores, np.ndarray]:
        """Return the scores for one of the traits, and each cell's count, sum and squares."""
        assert found.blocks and found.pairs is not None
        n_pairs = len(found.pairs)
        fits = np.full((3, n_pairs), np.nan)
        outcomes = np.zeros(n_pairs, np.int8)
        sums = np.zeros((n_pairs, 9, 3))

        # Real genotypes have many duplicates, whose tables alone show that they have no fit.
        occupied = (found.tables[:, 0] > 0) @ (1 << np.arange(9))
        which = np.flatnonzero(full_rank()[occupied])
        both = zip(found.blocks, found.pairs[which].T, strict=True)
        sides = (block.side(trait, variants) for block, variants in both)
        _fit_pairs(*sides, found.pairs, which, self._traits[trait], fits, outcomes, sums)
        scores, beta, precision = fits
        se = self._scale / np.sqrt(precision)
        return Scores(scores, beta * beta * precision, beta * self._scale, se, 1, outcomes), sums

    def samples_used(self, tables: np.ndarray) -> np.ndarray:
        return tables[:, 0]

    def screen_cutoff(self, score: float) -> float:
        return self.chi_square(score)  # the normal tail is thinner than F's

"""Least squares with the product term, as in PLINK's --epistasis, with an exact F test."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import MISSING, N_STATES, Block, Layers
from hpcgen.kernels.screens import Screen
from hpcgen.methods.epistasis.interaction import CandidateTables, LogPTest, Scores, Setup
from hpcgen.methods.guards import arrangements, binary
from hpcgen.methods.guards.measured import MeasuredGuard

EXACT = 2  # the outcome of a fit whose product term leaves no residual

_SLACK = 0.4  # what rounding the trait may add to the screen's bound on t

_sum_by_state = Kernel("hpcgen.methods.epistasis.linear_fit", "sum_by_state")
_fit_pairs = Kernel("hpcgen.methods.epistasis.linear_fit", "fit_pairs")


class Side(NamedTuple):
    """What the exact fit needs of a block: its planes and totals, and its sums of the trait."""

    planes: np.ndarray
    totals: np.ndarray
    sums: np.ndarray  # float64 (variants, N_STATES, 2): of y and y² over the samples in each state


@dataclass(frozen=True)
class _Block(Block):
    """A Block that also carries its Sides for the exact fit."""

    sides: tuple[Side, ...] = ()  # of the trait, and of a guard's second trait


class Test(LogPTest):
    """The F test of the product term, for a measured trait.

    The device sums the trait rounded to whole numbers, and the host refits what passes.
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
        # Give the rounded trait a standard deviation at which rounding costs the bound only _SLACK.
        spread = min(max(math.sqrt(n) / (2 * _SLACK), 8), 2**29 / n)  # sums must fit 32 bits
        self._rounded = np.rint(self._y * spread / math.sqrt(math.fsum(self._y**2) / n))
        self.layers = Layers.from_weights(self._rounded.astype(np.int64))
        self.exact_seconds = 5e-10 * n

        # A guard needs the cells' sums of a second trait: the classes, or the normal scores.
        self._highest_score = arrangements.highest_score(trait)
        self._guard = None
        self._traits = [self._y]
        if setup.is_guarded and binary.is_binary(trait):
            self._traits.append((trait == trait.max()).astype(float))
        elif setup.is_guarded:
            self._guard = MeasuredGuard(self.design, self._y)
            self._traits = list(self._guard.traits)

    def prepare(self, block: Block) -> Block:
        """Return the block with the rounded trait's layers and sums, and the exact fit's Sides."""
        exact = tuple(self._side(block, trait) for trait in self._traits)
        rounded = self._side(block, self._rounded)
        totals = block.totals.copy()
        totals[:, 1] = rounded.sums[:, :, 0]
        # A pair's sum of squares is at least the whole less each variant's missing part.
        squares = rounded.sums[:, :, 1]
        extra = (0.5 - 1e-6) * squares.sum(axis=1) - squares[:, MISSING]
        return _Block(
            block.planes, totals, block.starts, self.layers, extra.astype(np.float32), exact
        )

    def evaluate(self, found: CandidateTables) -> Scores:
        """Return the scores. That of an exact fit is as in least_squares.Tests."""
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
        fits = np.empty((3, n_pairs))
        outcomes = np.zeros(n_pairs, np.int8)
        sums = np.empty((n_pairs, 9, 3))
        sides = (block.sides[trait] for block in found.blocks)
        _fit_pairs(*sides, found.pairs, self._traits[trait], fits, outcomes, sums)
        scores, beta, precision = fits
        se = self._scale / np.sqrt(precision)
        return Scores(scores, beta * beta * precision, beta * self._scale, se, 1, outcomes), sums

    def samples_used(self, tables: np.ndarray) -> np.ndarray:
        return tables[:, 0]

    def screen_cutoff(self, score: float) -> float:
        return self.chi_square(score)  # the normal tail is thinner than F's

    def _side(self, block: Block, y: np.ndarray) -> Side:
        """Return the block's Side for the trait y."""
        side = Side(block.planes, block.totals, np.empty((len(block), N_STATES, 2)))
        _sum_by_state(side, y)
        return side

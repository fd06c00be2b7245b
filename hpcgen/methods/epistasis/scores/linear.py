"""Least squares with the product term, as in PLINK's --epistasis, with an exact F test."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import MISSING, N_STATES, Block, Layers
from hpcgen.kernels.screens import Screen
from hpcgen.methods.epistasis.interaction import CandidateTables, LogPTest, Scores, Setup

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
    """A Block that also carries its Side for the exact fit."""

    side: Side | None = None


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

    def prepare(self, block: Block) -> Block:
        """Return the block with the rounded trait's layers and sums, and the exact trait's Side."""
        exact = self._side(block, self._y)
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
        assert found.blocks and found.pairs is not None
        fits = np.empty((3, len(found.pairs)))
        failures = np.zeros(len(found.pairs), np.int8)
        _fit_pairs(*(block.side for block in found.blocks), found.pairs, self._y, fits, failures)
        scores, beta, precision = fits
        return Scores(
            scores,
            stat=beta * beta * precision,
            beta=beta * self._scale,
            se=self._scale / np.sqrt(precision),
            failures=failures,
        )

    def samples_used(self, tables: np.ndarray) -> np.ndarray:
        return tables[:, 0]

    def screen_cutoff(self, score: float) -> float:
        return self.chi_square(score)  # the normal tail is thinner than F's

    def _side(self, block: Block, y: np.ndarray) -> Side:
        """Return the block's Side for the trait y."""
        side = Side(block.planes, block.totals, np.empty((len(block), N_STATES, 2)))
        _sum_by_state(side, y)
        return side

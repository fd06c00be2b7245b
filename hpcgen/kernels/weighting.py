"""Give a block's samples the weights of a measured trait, rounded so that a device can sum them.

A value is rounded up or down at random, with the chances that leave its mean as it is. The errors
are then independent, and mostly cancel in any sum. So the steps can be coarse, and the samples of
one weight can be counted together. kernels/screens.py has the bound on what the errors add up to.
"""

import math
from statistics import NormalDist

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.layers import Layers
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import MISSING, N_PLANES, Block
from hpcgen.kernels.screens import ROUNDING_SLACK

# Few samples are summed by the digits of their weights, for which fine steps cost little. Many are
# sorted by weight, and each step then costs its own lists.
_FEW_SAMPLES = 4000
_MOST_STEPS = 32  # in a standard deviation
_FEWEST_STEPS = 4
_LARGEST_WEIGHT = 2**14

_STEP_SECONDS = 3e-9  # that each step in a standard deviation adds to the scan of a pair
_FIT_SECONDS = 5e-10  # for each sample, of a pair that passes the screen

_SEED = 0x68706367656E  # unlike any with which a user may have simulated the data

_reorder_samples = Kernel("hpcgen.kernels.cpu.bits", "reorder_samples")
_weigh_planes = Kernel("hpcgen.kernels.cpu.weights", "weigh_planes")
_sum_missing = Kernel("hpcgen.kernels.cpu.weights", "sum_missing")


def _best_steps(n_samples: int, likely_p: float) -> int:
    """Return the steps in a standard deviation at which the scan and the fits cost least."""
    z = -NormalDist().inv_cdf(max(likely_p, 1e-300) / 2)

    def seconds(n_steps: int) -> float:
        share_passing = 2 * NormalDist().cdf(min(0, ROUNDING_SLACK / n_steps - z))
        return n_steps * _STEP_SECONDS + share_passing * n_samples * _FIT_SECONDS

    # An outlier may lie as many standard deviations out as the root of the number of samples.
    most_steps = min(_MOST_STEPS, _LARGEST_WEIGHT // math.isqrt(n_samples))
    return min(range(_FEWEST_STEPS, most_steps + 1), key=seconds)


class Weighting:
    """The weights of a centred trait (samples,), whose unit is a step.

    likely_p is about the P value at which pairs will be screened. It affects only the speed.
    """

    def __init__(self, trait: np.ndarray, likely_p: float) -> None:
        n_samples = len(trait)
        is_few = n_samples <= _FEW_SAMPLES
        deviation = math.sqrt(math.fsum(trait**2) / n_samples)
        values = trait * ((_MOST_STEPS if is_few else _best_steps(n_samples, likely_p)) / deviation)
        self._squares = values**2
        self.weights = np.floor(values + np.random.default_rng(_SEED).random(n_samples)).astype(int)

        self._order = None if is_few else np.argsort(self.weights, kind="stable")
        if self._order is None:
            self.layers = Layers.by_digits(self.weights)
        else:
            self.layers = Layers.by_levels(self.weights[self._order])

    @property
    def n_bytes(self) -> int:
        """The memory that this takes, with what weighted() needs however few the variants."""
        lines_bytes = 0 if self._order is None else 4 * LANES * (len(self._order) + 64)
        return self.layers.masks.nbytes + 4 * self.weights.nbytes + lines_bytes

    def weighted(self, block: Block) -> Block:
        """Return a block of one class with the layers added, and its samples ordered to match.

        Class 1 of its totals has the sums of the weights.

        A variant's `extra` is just under half of the unrounded trait's sum of squares, less the
        squares of the samples that miss its call. Adding those of two variants therefore gives a
        lower bound on the sum of squares in the samples that have both calls.
        """
        missing_squares = np.empty(len(block))
        _sum_missing(block.planes, self._squares, missing_squares)
        extra = (0.5 - 1e-6) * self._squares.sum() - missing_squares

        planes = self._reordered(block)
        totals = block.totals.copy()
        _weigh_planes(planes, self.layers, totals)
        totals[:, 1, 0] = self.weights.sum() - totals[:, 1, 1:].sum(axis=1)
        return Block(planes, totals, block.starts, self.layers, extra.astype(np.float32))

    def _reordered(self, block: Block) -> np.ndarray:
        """Return the block's planes, with the samples sorted by weight if there are many."""
        if self._order is None:
            return block.planes
        n_places = 64 * block.planes.shape[2]
        order = np.append(self._order, np.arange(len(self._order), n_places))
        n_planes = N_PLANES if block.totals[:, 0, MISSING].any() else N_PLANES - 1
        planes = np.empty_like(block.planes)
        planes[:, n_planes:] = 0
        lines = aligned((n_places, LANES))
        _reorder_samples(
            block.planes.view(np.uint32), n_planes, order, lines, planes.view(np.uint32)
        )
        return planes

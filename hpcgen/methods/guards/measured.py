"""The guards of a least-squares test of a measured trait, either of which may vouch for it.

One is the same test of the trait's normal scores, on which no outlier or skew can act. The other
keeps the trait's own scale, and takes the errors from the residuals of the very samples that the
test rests on. The first has the power where cells are small, and the second sees what ranks hide.
"""

import functools
import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.methods.guards.designs import Design
from hpcgen.methods.lmm.least_squares import Tests, f_tail

# The guards share the error rate in these proportions.
RANK_SHARE = 0.9
ROBUST_SHARE = 0.1

_sum_cells = Kernel("hpcgen.methods.guards.cell_kernel", "sum_cells")
_sum_genotypes = Kernel("hpcgen.methods.guards.cell_kernel", "sum_genotypes")
_test_cells = Kernel("hpcgen.methods.guards.cell_kernel", "test_cells")


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Return the normal quantile of each value's (rank - 1/2) / n. Ties share their mean rank."""
    _, which, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return _normal_quantiles(2 * len(values))[2 * np.cumsum(sizes) - sizes - 1][which]


@functools.lru_cache(1)
def _normal_quantiles(n_steps: int) -> np.ndarray:
    """Return the standard normal's quantiles of 1 / n_steps, 2 / n_steps and so on below 1."""
    return np.array(list(map(NormalDist().inv_cdf, (np.arange(1, n_steps) / n_steps).tolist())))


def _variance_lost_to_ties(scores: np.ndarray) -> float:
    """Return how much more variance some normal scores would have if none were tied.

    Ties in the middle shrink the variance but not the extremes, which would then look too rare.
    """
    return max(0.0, float(_normal_quantiles(2 * len(scores))[::2].var() - scores.var()))


def sum_by_cell(
    design: Design, copies: np.ndarray, members: np.ndarray, traits: np.ndarray
) -> np.ndarray:
    """Return each cell's count, sum and sum of squares, as (tests, traits, cells, 3).

    members (tests, order) holds indices into copies (variants, samples), and traits is (traits,
    samples). A sample that lacks any of a test's calls is left out of it.
    """
    sums = np.zeros((len(members), len(traits), design.n_cells, 3))
    add_up = _sum_genotypes if design.order == 1 else _sum_cells
    add_up(np.ascontiguousarray(copies), np.ascontiguousarray(members, np.int64), traits, sums)
    return sums


class CellTests(NamedTuple):
    """Three tests of the same terms, with no covariate. A statistic is df times F."""

    plain: np.ndarray  # the usual statistic
    rank: np.ndarray  # that of the normal scores
    robust: np.ndarray  # that with robust errors
    df: np.ndarray  # 0, as the statistics are, if the cells cannot estimate any tested term
    residual_df: np.ndarray  # of the first two
    robust_df: np.ndarray

    def scaled_to(self, stat: np.ndarray) -> "CellTests":
        """Return the tests as under a model in which the usual statistic is `stat`."""
        ratio = stat / np.where(self.plain > 0, self.plain, np.inf)
        return self._replace(plain=stat, rank=ratio * self.rank, robust=ratio * self.robust)

    @property
    def rank_scores(self) -> np.ndarray:
        """-log10 P of the normal scores."""
        return f_tail(self.rank, self.df, self.residual_df)

    @property
    def scores(self) -> np.ndarray:
        """-log10 P of the better guard, after each has paid for its share of the error rate."""
        by_rank = self.rank_scores + math.log10(RANK_SHARE)
        by_robust = f_tail(self.robust, self.df, self.robust_df) + math.log10(ROBUST_SHARE)
        return np.fmax(np.fmax(by_rank, by_robust), 0)


class MeasuredGuard:
    """Guards the tests of one design. `residuals` is what the null model leaves of the trait."""

    def __init__(self, design: Design, residuals: np.ndarray) -> None:
        self._design = design
        scores = normal_scores(residuals)
        self.traits = np.array([residuals, scores])
        self._lost_variance = _variance_lost_to_ties(scores)

    def scores(self, copies: np.ndarray, members: np.ndarray, tests: Tests) -> np.ndarray:
        """Return the guard's -log10 P for tests of members (tests, order), indices into copies."""
        return self.cell_tests(copies, members).scaled_to(tests.stat).scores

    def cell_tests(self, copies: np.ndarray, members: np.ndarray) -> CellTests:
        return self.of_sums(sum_by_cell(self._design, copies, members, self.traits))

    def of_sums(self, sums: np.ndarray) -> CellTests:
        """Return the tests for what sum_by_cell gives of self.traits."""
        design = self._design
        results = np.zeros((len(CellTests._fields), len(sums)))
        _test_cells(sums, design.x, design.genotypes, design.n_tested, self._lost_variance, results)
        return CellTests(*results)

"""Discounts a statistic for the ways in which its approximate denominator may be too small.

The constant of model.py is right for a typical term, which relatives share. What belongs to one
sample alone meets the mean eigenvalue of M instead, which is higher. A term has two such parts. It
may rest on a few samples. And a missing call, which takes the mean, sets a sample apart from its
relatives: if a share f of them lack one, the constant moves by f of the way to that mean.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.methods.guards.choice import Guard
from hpcgen.methods.lmm.least_squares import Tests, f_tail

_MOST_SPREADS = 3  # that a statistic is discounted by, however large it is


class Exposure(NamedTuple):
    """How much of each of some terms belongs to single samples, in the two ways."""

    rarity: np.ndarray  # from 0 to 1
    missingness: np.ndarray  # the share of the samples that lack one of its calls

    @classmethod
    def of(cls, counts: np.ndarray, n_samples: int) -> "Exposure":
        """Return the exposure of products of nearly independent variants.

        counts (terms, variants, 3) has the genotype counts of each term's variants.
        """
        # A term rests mostly on n_samples / kurtosis samples. Their relatives' part in it averages
        # out as the square root of that number, and we allow for two standard errors.
        n_effective = n_samples / _kurtoses(counts).prod(axis=1)
        called = (counts.sum(axis=2) / n_samples).prod(axis=1)
        return cls(np.minimum(1, 2 / np.sqrt(n_effective)), 1 - called)


def _kurtoses(counts: np.ndarray) -> np.ndarray:
    """Return the kurtosis of each variant's calls, or 1 if they do not vary."""
    shares = counts / np.maximum(1, counts.sum(axis=-1, keepdims=True))
    squares = (np.arange(3) - (shares @ np.arange(3))[..., None]) ** 2
    variances = np.vecdot(shares, squares)
    fourth_moments = np.vecdot(shares, squares**2)
    return np.divide(fourth_moments, variances**2, out=np.ones_like(variances), where=variances > 0)


class Doubt(NamedTuple):
    """The shares by which exact denominators may exceed the approximate ones."""

    spread: float  # among random terms
    for_rarity: float = 0  # at a rarity of 1
    for_missingness: float = 0  # if no sample had a call
    usual_missingness: float = 0  # which the constant already allows for

    def discounts(self, stat: np.ndarray, exposure: Exposure) -> np.ndarray:
        """Return the divisors that give statistics the tail which exact ones would have.

        A random error of s in the denominator raises the tail at x as if x were smaller by a share
        of s² x / 4.
        """
        random = np.minimum(self.spread**2 * stat / 4, _MOST_SPREADS * self.spread)
        unusual = np.maximum(0, exposure.missingness - self.usual_missingness)
        return 1 + random + self.for_rarity * exposure.rarity + self.for_missingness * unusual


@dataclass(frozen=True)
class DoubtingGuard:
    """A guard that first discounts each statistic for the doubt in its denominator."""

    guard: Guard
    doubt: Doubt

    def scores(self, copies: np.ndarray, members: np.ndarray, tests: Tests) -> np.ndarray:
        n_samples = copies.shape[1]
        variants, places = np.unique(members, return_inverse=True)
        counts = [[np.count_nonzero(copies[row] == call) for call in range(3)] for row in variants]
        exposure = Exposure.of(np.reshape(counts, (-1, 3))[places], n_samples)
        stat = tests.stat / self.doubt.discounts(tests.stat, exposure)
        discounted = f_tail(stat, tests.df, n_samples)
        return np.minimum(discounted, self.guard.scores(copies, members, tests._replace(stat=stat)))

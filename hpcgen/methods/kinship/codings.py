"""Codings, which give each genotype of a marker a value.

A coding takes the counts (markers, 3) of the samples with 0, 1 and 2 copies of A1, and returns the
values (markers, 3) of those genotypes. Below, g is the number of copies, p is the frequency of A1,
and q is 1 - p.
"""

import numpy as np

_COPIES = np.arange(3.0)


def frequency(counts: np.ndarray) -> np.ndarray:
    """Return p among each marker's calls, as (markers, 1). It is 0 if there are no calls."""
    return ((counts[:, 1] + 2.0 * counts[:, 2]) / np.maximum(1, 2 * counts.sum(axis=1)))[:, None]


def variance(counts: np.ndarray) -> np.ndarray:
    """Return 2pq, the variance of g in Hardy-Weinberg equilibrium, as (markers, 1)."""
    p = frequency(counts)
    return 2 * p * (1 - p)


def _over(values: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    """Return values / divisors, with 0 for a marker that does not vary and so has no divisor."""
    return np.divide(values, divisors, out=np.zeros_like(values), where=divisors > 0)


def centred(counts: np.ndarray) -> np.ndarray:
    """Return g - 2p."""
    return _COPIES - 2 * frequency(counts)


def standardised(counts: np.ndarray) -> np.ndarray:
    """Return (g - 2p) / sqrt(2pq)."""
    return _over(centred(counts), np.sqrt(variance(counts)))


def to_unit_squares(counts: np.ndarray) -> np.ndarray:
    """Return g - 2p, scaled so that the squares of a marker's calls add up to 1."""
    values = centred(counts)
    return _over(values, np.sqrt((counts * values**2).sum(axis=1, keepdims=True)))


def dominance_deviation(counts: np.ndarray) -> np.ndarray:
    """Return -2p², 2pq and -2q², the dominance coding of Vitezica et al. 2013."""
    p = frequency(counts)
    return -2 * np.hstack([p * p, -p * (1 - p), (1 - p) * (1 - p)])


def centred_heterozygosity(counts: np.ndarray) -> np.ndarray:
    """Return -2pq, 1 - 2pq and -2pq, the dominance coding of Su et al. 2012."""
    return np.array([0, 1, 0]) - variance(counts)


def inbreeding(counts: np.ndarray) -> np.ndarray:
    """Return (g² - (1 + 2p) g + 2p²) / 2pq, the estimate of inbreeding of Yang et al. 2011."""
    p = frequency(counts)
    return _over(_COPIES**2 - (1 + 2 * p) * _COPIES + 2 * p * p, variance(counts))


def ibs_weight(counts: np.ndarray) -> np.ndarray:
    """Return, for every genotype alike, the square root of PLINK's weight for the marker.

    The weight is pq (1 - pq), and says how much it matters that a pair lacks the marker. PLINK
    gives 1 to a marker with one allele, and takes p to be 1/2 if there is no call.
    """
    pq = variance(counts) / 2
    weight = np.where(pq > 0, pq * (1 - pq), 1)
    has_calls = counts.any(axis=1, keepdims=True)
    return np.sqrt(np.where(has_calls, weight, 3 / 16)) * np.ones(3)

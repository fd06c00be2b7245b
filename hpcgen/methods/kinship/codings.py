"""The value of none, one and two copies of A1, from markers' counts (markers, 3) of those."""

import numpy as np

_COPIES = np.arange(3.0)


def frequency(counts: np.ndarray) -> np.ndarray:
    """Of A1 among the calls, as a column."""
    return ((counts[:, 1] + 2.0 * counts[:, 2]) / np.maximum(1, 2 * counts.sum(axis=1)))[:, None]


def variance(counts: np.ndarray) -> np.ndarray:
    """2pq."""
    p = frequency(counts)
    return 2 * p * (1 - p)


def _over(values: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    """0 for a marker that does not vary."""
    return np.divide(values, divisors, out=np.zeros_like(values), where=divisors > 0)


def centred(counts: np.ndarray) -> np.ndarray:
    return _COPIES - 2 * frequency(counts)


def standardised(counts: np.ndarray) -> np.ndarray:
    return _over(centred(counts), np.sqrt(variance(counts)))


def to_unit_squares(counts: np.ndarray) -> np.ndarray:
    """So that the squares of the calls add up to 1."""
    values = centred(counts)
    return _over(values, np.sqrt((counts * values**2).sum(axis=1, keepdims=True)))


def dominance_deviation(counts: np.ndarray) -> np.ndarray:
    """Vitezica et al. 2013."""
    p = frequency(counts)
    return -2 * np.hstack([p * p, -p * (1 - p), (1 - p) * (1 - p)])


def centred_heterozygosity(counts: np.ndarray) -> np.ndarray:
    """Su et al. 2012."""
    return np.array([0, 1, 0]) - variance(counts)


def inbreeding(counts: np.ndarray) -> np.ndarray:
    """Yang et al. 2011."""
    p = frequency(counts)
    return _over(_COPIES**2 - (1 + 2 * p) * _COPIES + 2 * p * p, variance(counts))


def ibs_weight(counts: np.ndarray) -> np.ndarray:
    """The root of PLINK's weight for a marker that a pair lacks, which is for any call.

    PLINK gives 1 to a marker with one allele, and takes p for 1/2 if there is no call.
    """
    half = variance(counts) / 2
    weight = np.where(half > 0, half * (1 - half), 1)
    return np.sqrt(np.where(counts.any(axis=1, keepdims=True), weight, 3 / 16)) * np.ones(3)

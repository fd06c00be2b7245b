"""The chi-square distribution with one degree of freedom. Importing scipy would cost 0.3 s."""

import math
import sys
from statistics import NormalDist

import numpy as np


def threshold(p: float) -> float:
    """Return the statistic whose upper tail is p."""
    return NormalDist().inv_cdf(p / 2) ** 2


def tail(statistic: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each statistic's P, which is 0 below 2e-308, and -log10 P, which never underflows."""
    p = np.array(list(map(math.erfc, np.sqrt(statistic / 2).tolist())))
    far = p < sys.float_info.min
    p[far] = 0
    log10p = -np.log10(np.where(far, 1, p))

    # Where P underflows the statistic is above 1,400, and the asymptotic series is good to 1e-10.
    x = statistic[far]
    log_p = -x / 2 - np.log(np.pi * x / 2) / 2 + np.log1p(-1 / x + 3 / x**2 - 15 / x**3)
    log10p[far] = -log_p / math.log(10)
    return p, log10p


def p_of(log10p: np.ndarray) -> np.ndarray:
    """Return P from -log10 P. As in tail(), a P below 2e-308 becomes 0."""
    p = 10.0**-log10p
    return np.where(p < sys.float_info.min, 0, p)


def of_log10p(log10p: float) -> float:
    """Return the statistic that has this -log10 P, which is first clipped to [0, 300]."""
    return threshold(10 ** -min(max(log10p, 0), 300))


def inflation(median_log10p: float) -> float:
    """Return the genomic inflation factor: the median statistic over the one that chance gives."""
    return of_log10p(median_log10p) / threshold(0.5)

"""The chi-square distribution, with one degree of freedom unless a function takes more.

Importing scipy would cost 0.3 s.
"""

import math
import sys
from statistics import NormalDist

import numpy as np

_FEWEST_FOR_INFLATION = 20  # tests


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


def log10p(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return -log10 P of statistics that have up to 4 degrees of freedom. With none, P is 1."""
    half = statistic / 2
    scores = (half - (df == 4) * np.log1p(half)) / math.log(10)
    is_odd = df % 2 == 1
    scores[is_odd] = tail(statistic[is_odd])[1]

    # The tail with three degrees of freedom is that with one, and sqrt(2 x / pi) exp(-x / 2).
    is_three = (df == 3) & (half > 0)
    log_more = np.log(4 * half[is_three] / np.pi) / 2 - half[is_three]
    scores[is_three] = -np.logaddexp(-scores[is_three] * math.log(10), log_more) / math.log(10)
    return np.where(df > 0, scores.clip(min=0), 0.0)


def p_of(log10p: np.ndarray) -> np.ndarray:
    """Return P from -log10 P. As in tail(), a P below 2e-308 becomes 0."""
    p = 10.0**-log10p
    return np.where(p < sys.float_info.min, 0, p)


def of_log10p(log10p: float) -> float:
    """Return the statistic that has this -log10 P, which is first clipped to [0, 300]."""
    return threshold(10 ** -min(max(log10p, 0), 300))


def deviance(tables: np.ndarray) -> np.ndarray:
    """Return the likelihood-ratio statistic of independence in tables (n, rows, columns)."""
    margins = tables.sum(axis=2, keepdims=True) * tables.sum(axis=1, keepdims=True)
    totals = tables.sum(axis=(1, 2), keepdims=True)
    ratios = np.divide(tables * totals, margins, out=np.ones(tables.shape), where=tables > 0)
    return 2 * (tables * np.log(ratios)).sum(axis=(1, 2)).clip(min=0)


def is_inflated(factor: float | None, n_tests: int) -> bool:
    """Return whether an inflation factor exceeds 1.1 by three standard errors of so many tests.

    Among a handful of tests, the median may be that of a true finding, and so says nothing.
    """
    return n_tests >= _FEWEST_FOR_INFLATION and (factor or 0) > 1.1 + 7 / math.sqrt(n_tests)


def inflation(median_log10p: float) -> float:
    """Return the genomic inflation factor: the median statistic over the one that chance gives."""
    return of_log10p(median_log10p) / threshold(0.5)

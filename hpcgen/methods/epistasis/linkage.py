"""A kernel for the haplotype r² of two variants, from their 3 x 3 table of genotypes.

Only a sample that is heterozygous at both variants has an unknown phase: it carries either the
haplotypes 00 and 11, or 01 and 10. How many carry each is estimated by maximum likelihood, which
leads to a cubic equation. With D = P(00) - P(0.) P(.0), r² is D² over the product of the four
allele frequencies.
"""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit

# The numbers of the haplotypes 00, 01, 10 and 11 whose phase is known, and then the number of
# samples that are heterozygous at both variants.
Haplotypes = tuple[float, float, float, float, float]


@jit
def _weighted_log(weight: float, value: float) -> float:
    """Return weight * ln(value), or 0 if there is no weight, even if the value is 0."""
    return weight * math.log(value) if weight > 0 else 0.0


@jit
def _climb(counts: Haplotypes, x: float) -> tuple[float, float]:
    """Return the root of the likelihood's cubic that is reached from x, and the log likelihood.

    x is how many of the double heterozygotes carry 00 and 11. The cubic is concave below its first
    turning point and convex above its second, so Newton's method cannot overshoot.
    """
    f00, f01, f10, f11, h = counts
    cis = trans = 0.0
    for _ in range(100):
        # cis and trans are in proportion to the chances of the two phases. At a root, they divide
        # the double heterozygotes as x does.
        cis = (f00 + x) * (f11 + x)
        trans = (f01 + h - x) * (f10 + h - x)
        value = x * trans - (h - x) * cis
        slope = cis + trans - x * (f01 + f10 + 2 * (h - x)) - (h - x) * (f00 + f11 + 2 * x)
        if slope <= 0 or abs(value) <= 1e-13 * h * slope:
            break
        x = min(max(x - value / slope, 0.0), h)
    known = _weighted_log(f00, f00 + x) + _weighted_log(f11, f11 + x)
    known += _weighted_log(f01, f01 + h - x) + _weighted_log(f10, f10 + h - x)
    return x, known + _weighted_log(h, cis + trans)


@jit
def _haplotype_r2(n: np.ndarray) -> float:
    """Return r² for a table n (3, 3), at the likeliest phase of the double heterozygotes.

    If two phases are equally likely, the larger r² is returned.
    """
    f00 = float(2 * n[0, 0] + n[0, 1] + n[1, 0])
    f01 = float(2 * n[0, 2] + n[0, 1] + n[1, 2])
    f10 = float(2 * n[2, 0] + n[1, 0] + n[2, 1])
    f11 = float(2 * n[2, 2] + n[2, 1] + n[1, 2])
    h = float(n[1, 1])
    total = f00 + f01 + f10 + f11 + 2 * h
    p = f00 + f01 + h  # the haplotypes with allele 0 at the first variant
    q = f00 + f10 + h  # and those with allele 0 at the second

    # The maximum is the lowest or the highest root. A climb that finds none ends lower.
    best = -math.inf
    best_d2 = math.nan
    for end in range(2):
        x, likelihood = _climb((f00, f01, f10, f11, h), end * h)
        d2 = ((f00 + x) * total - p * q) ** 2  # (D total²)²
        tolerance = 1e-14 * abs(likelihood)
        if likelihood > best + tolerance or (likelihood >= best - tolerance and d2 > best_d2):
            best = likelihood
            best_d2 = d2
    return best_d2 / (p * (total - p) * q * (total - q))


@jit
def haplotype_r2(tables: np.ndarray, out: np.ndarray) -> None:
    """Fill out (n,) with the r² of tables (n, 3, 3). It is NaN where a variant has one allele."""
    for i in range(len(tables)):
        out[i] = _haplotype_r2(tables[i])

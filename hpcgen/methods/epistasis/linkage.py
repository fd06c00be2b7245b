"""The haplotype r² of two variants, from their 3 x 3 table."""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit

# The haplotypes 00, 01, 10 and 11 whose phase is known, and the double heterozygotes.
Haplotypes = tuple[float, float, float, float, float]


@jit
def _weighted_log(weight: float, value: float) -> float:
    return weight * math.log(value) if weight > 0 else 0.0


@jit
def _climb(counts: Haplotypes, x: float) -> tuple[float, float]:
    """From x, the nearest root of the likelihood's cubic, and the log likelihood there.

    x is how many of the double heterozygotes carry 00 and 11. The cubic is concave below its
    first turning point and convex above its second, so Newton's method cannot overshoot.
    """
    f00, f01, f10, f11, h = counts
    cis = trans = 0.0
    for _ in range(100):
        cis, trans = (f00 + x) * (f11 + x), (f01 + h - x) * (f10 + h - x)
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
    """r² at the most likely phase of the double heterozygotes; of equals, the larger."""
    f00, f01 = 2 * n[0, 0] + n[0, 1] + n[1, 0], 2 * n[0, 2] + n[0, 1] + n[1, 2]
    f10, f11 = 2 * n[2, 0] + n[1, 0] + n[2, 1], 2 * n[2, 2] + n[2, 1] + n[1, 2]
    f00, f01, f10, f11, h = float(f00), float(f01), float(f10), float(f11), float(n[1, 1])
    total, p, q = f00 + f01 + f10 + f11 + 2 * h, f00 + f01 + h, f00 + f10 + h

    # The maximum is the lowest or the highest root. A climb that finds none ends lower.
    best, best_d2 = -math.inf, math.nan
    for end in range(2):
        x, likelihood = _climb((f00, f01, f10, f11, h), end * h)
        d2 = ((f00 + x) * total - p * q) ** 2
        tolerance = 1e-14 * abs(likelihood)
        if likelihood > best + tolerance or (likelihood >= best - tolerance and d2 > best_d2):
            best, best_d2 = likelihood, d2
    return best_d2 / (p * (total - p) * q * (total - q))


@jit
def haplotype_r2(tables: np.ndarray, out: np.ndarray) -> None:
    """NaN where a variant has one allele."""
    for i in range(len(tables)):
        out[i] = _haplotype_r2(tables[i])

"""The upper tail of the F distribution as a logarithm, for kernels. scipy's would underflow."""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit


@jit
def _log_beta_with_half(a: float) -> float:
    """Return ln B(a, 1/2), by Stirling's series after a recurrence has raised a to 30 or more."""
    ratio = 1.0
    while a < 30:
        ratio *= (a + 0.5) / a
        a += 1
    series = 1 / (8 * a) - 1 / (192 * a**3) + 1 / (640 * a**5)
    return math.log(ratio * math.sqrt(math.pi / a)) + series


@jit
def _continued_fraction(a: float, b: float, x: float) -> float:
    """Return the continued fraction of the incomplete beta function (DLMF 8.17.22).

    It is evaluated by Lentz's method.
    """
    c = 1.0
    d = 1 / (1 - (a + b) * x / (a + 1))
    value = d
    for m in range(1, 10_000):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even, odd):
            c = 1 + term / c
            d = 1 / (1 + term * d)
            value *= c * d
        if abs(c * d - 1) < 1e-14:
            break
    return value


@jit
def log10_p(statistic: float, n_terms: int, df: float) -> float:
    """Return -log10 P of statistic / n_terms in the distribution F(n_terms, df).

    P is the regularised incomplete beta function I(x; a, b), with x = df / (df + statistic), a = df
    / 2 and b = n_terms / 2.
    """
    if statistic <= 0:
        return 0.0
    a = df / 2
    x = df / (df + statistic)
    rest = statistic / (df + statistic)  # 1 - x, without cancellation

    # Find ln B(a, b) at b = 1/2 or 1, and step b up to n_terms / 2.
    if n_terms % 2:
        b = 0.5
        log_beta = _log_beta_with_half(a)
    else:
        b = 1.0
        log_beta = -math.log(a)
    while 2 * b < n_terms:
        log_beta += math.log(b / (a + b))
        b += 1

    # front is the logarithm of x^a (1 - x)^b / B(a, b). The fraction converges quickly only for a
    # small x, so otherwise P is taken as 1 - I(1 - x; b, a).
    front = -a * math.log1p(statistic / df) + b * math.log(rest) - log_beta
    if x < (a + 1) / (a + b + 2):
        return -(front + math.log(_continued_fraction(a, b, x) / a)) / math.log(10)
    return -math.log1p(-math.exp(front) * _continued_fraction(b, a, rest) / b) / math.log(10)


@jit
def tails(arguments: np.ndarray, out: np.ndarray) -> None:
    """Fill out (n,) with log10_p of arguments (3, n), whose rows are its three parameters.

    A statistic that is NaN gives NaN.
    """
    for i in range(len(out)):
        out[i] = statistic = arguments[0, i]
        if not math.isnan(statistic):
            out[i] = log10_p(statistic, int(arguments[1, i]), arguments[2, i])

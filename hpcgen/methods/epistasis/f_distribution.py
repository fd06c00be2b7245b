"""The upper tail of F as a logarithm, for kernels. scipy's would underflow."""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit


@jit
def _log_beta_with_half(a: float) -> float:
    """ln B(a, 1/2), by Stirling's series once a has been stepped up."""
    ratio = 1.0
    while a < 30:
        ratio *= (a + 0.5) / a
        a += 1
    series = 1 / (8 * a) - 1 / (192 * a**3) + 1 / (640 * a**5)
    return math.log(ratio * math.sqrt(math.pi / a)) + series


@jit
def _continued_fraction(a: float, b: float, x: float) -> float:
    """That of the incomplete beta function (DLMF 8.17.22), by Lentz's method."""
    c, d = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    value = d
    for m in range(1, 10_000):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even, odd):
            c, d = 1 + term / c, 1 / (1 + term * d)
            value *= c * d
        if abs(c * d - 1) < 1e-14:
            break
    return value


@jit
def log10_p(statistic: float, n_terms: int, df: float) -> float:
    """-log10 P of statistic / n_terms in F(n_terms, df)."""
    if statistic <= 0:
        return 0.0
    a, x, rest = df / 2, df / (df + statistic), statistic / (df + statistic)
    b, log_beta = (0.5, _log_beta_with_half(a)) if n_terms % 2 else (1.0, -math.log(a))
    while 2 * b < n_terms:
        b, log_beta = b + 1, log_beta + math.log(b / (a + b))
    front = -a * math.log1p(statistic / df) + b * math.log(rest) - log_beta
    if x < (a + 1) / (a + b + 2):
        return -(front + math.log(_continued_fraction(a, b, x) / a)) / math.log(10)
    return -math.log1p(-math.exp(front) * _continued_fraction(b, a, rest) / b) / math.log(10)


@jit
def tails(arguments: np.ndarray, out: np.ndarray) -> None:
    """Of the three rows of arguments. NaN stays."""
    for i in range(len(out)):
        out[i] = statistic = arguments[0, i]
        if not math.isnan(statistic):
            out[i] = log10_p(statistic, int(arguments[1, i]), arguments[2, i])

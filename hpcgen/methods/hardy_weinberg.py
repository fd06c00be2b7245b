"""A kernel for the exact test of Hardy-Weinberg equilibrium.

The test is that of Wigginton, Cutler and Abecasis (2005).
"""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit

_TIE = 1 + 1e-9  # outcomes this close in probability are equally likely


@jit
def _p_value(n_none: int, n_one: int, n_two: int) -> float:
    """Return the P value of a variant, given the numbers of samples with 0, 1 and 2 copies.

    P is the total probability of the outcomes that have the same allele counts and are no likelier
    than the observed one. The observed outcome is given the relative probability 1. From there, a
    recurrence walks to more heterozygotes and then to fewer, two at a time, until its terms are too
    small to matter.
    """
    tail = total = 1.0
    for step in (1, -1):
        none, one, two = float(n_none), float(n_one), float(n_two)
        term = 1.0  # the relative probability of the outcome (none, one, two)
        while term > 1e-17 * tail:
            if step > 0:
                term *= 4 * none * two / ((one + 1) * (one + 2))
            else:
                term *= one * (one - 1) / (4 * (none + 1) * (two + 1))
            none, one, two = none - step, one + 2 * step, two - step
            total += term
            tail += term if term < _TIE else 0.0
            if total > 1e305:  # the sum is about to overflow, and P is as good as 0
                return 0.0
    return tail / total


@jit
def p_values(counts: np.ndarray, out: np.ndarray) -> None:
    """Fill out (variants,) with P values, from counts (variants, 3) of 0, 1 and 2 copies."""
    for i in range(len(counts)):
        out[i] = _p_value(counts[i, 0], counts[i, 1], counts[i, 2])

"""The exact test of Hardy-Weinberg equilibrium (Wigginton, Cutler and Abecasis, 2005): a kernel."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit

_TIE = 1 + 1e-9  # outcomes this close in probability are equally likely


@jit
def _p_value(n_none: int, n_one: int, n_two: int) -> float:
    """Walk from the observed outcome, given probability 1, to more heterozygotes and to fewer."""
    tail = total = 1.0
    for step in (1, -1):
        none, one, two, term = float(n_none), float(n_one), float(n_two), 1.0
        while term > 1e-17 * tail:
            if step > 0:
                term *= 4 * none * two / ((one + 1) * (one + 2))
            else:
                term *= one * (one - 1) / (4 * (none + 1) * (two + 1))
            none, one, two = none - step, one + 2 * step, two - step
            total += term
            tail += term if term < _TIE else 0.0
            if total > 1e305:
                return 0.0
    return tail / total


@jit
def p_values(counts: np.ndarray, out: np.ndarray) -> None:
    """counts is (variants, 3): samples with 0, 1 and 2 copies."""
    for i in range(len(counts)):
        out[i] = _p_value(counts[i, 0], counts[i, 1], counts[i, 2])

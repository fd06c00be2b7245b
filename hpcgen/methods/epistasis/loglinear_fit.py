"""Iterative proportional fitting of a 2 x 3 x 3 table, with PLINK's order and stopping rule.

The axes are the class and the genotypes a and b of two variants. The log-linear model has every
association of two axes, but no interaction of all three. Its fitted counts, the means, are kept
flat: cell 9 class + 3 a + b.
"""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array

CONVERGED_CHANGE = 1e-3  # a fit ends once a round changes the cells by no more than this in all

_means = stack_array(np.float64, 18)
_before = stack_array(np.float64, 18)


@jit
def _rescale(table: np.ndarray, means: np.ndarray, first: int, step: int, length: int) -> None:
    """Scale `length` means, `step` apart from `first` on, to the sum that they have in table."""
    seen = fitted = 0.0
    for k in range(length):
        cell = first + k * step
        seen += table[cell // 9, cell // 3 % 3, cell % 3]
        fitted += means[cell]
    factor = seen / fitted if fitted else 0.0
    for k in range(length):
        means[first + k * step] *= factor


@jit
def deviances(tables: np.ndarray, out: np.ndarray) -> None:
    """Fill out (n,) with the deviances of tables (n, 2, 3, 3): 2 sum(seen ln(seen / fitted))."""
    means = _means()
    before = _before()
    for i in range(len(tables)):
        table = tables[i]
        change = math.inf
        for cell in range(18):
            means[cell] = 1.0
        while change > CONVERGED_CHANGE:
            for cell in range(18):
                before[cell] = means[cell]
            # Match the sums over the classes, then over b, and then over a.
            for cell in range(9):
                _rescale(table, means, cell, 9, 2)
            for k in range(6):
                _rescale(table, means, 3 * k, 1, 3)
            for k in range(6):
                _rescale(table, means, k // 3 * 9 + k % 3, 3, 3)
            change = 0.0
            for cell in range(18):
                change += abs(means[cell] - before[cell])
        total = 0.0
        for cell in range(18):
            seen = table[cell // 9, cell // 3 % 3, cell % 3]
            total += seen * math.log(seen / means[cell]) if seen else 0.0
        out[i] = max(2 * total, 0.0)

"""The screens of the CPU: bounds on a score, in float32, with one table in each lane.

A screen is a function (tables, cutoff, extra, lanes) that returns those of the lanes to keep.
tables is float32 (N_CLASSES, cells, LANES), extra is the sum of the row's and the columns'
Block.extra, and lanes is a mask with one bit for each lane. A lane is dropped only when a
comparison holds, so NaN always passes.
"""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.firth import firth
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.regression import linear, logistic
from hpcgen.kernels.cpu.vector import (
    Lanes,
    floats,
    load,
    log,
    maximum,
    reciprocal,
    rough_log,
    store,
)
from hpcgen.kernels.packing import N_CLASSES
from hpcgen.kernels.screens import FACTORIAL_MARGIN, SHARE_MARGIN, Screen

_new_margin = stack_array(np.float32, N_CLASSES, 27, LANES)
_LN_10 = math.log(10)


@jit
def everything(tables: np.ndarray, cutoff: float, extra: Lanes, lanes: int) -> int:
    """Return all the lanes, for a test that has no bound."""
    return lanes


@jit
def _cell(tables: np.ndarray, cell: int) -> tuple[Lanes, Lanes]:
    """Return the controls and the cases of a cell."""
    return load(tables, (0, cell, 0)), load(tables, (1, cell, 0))


@jit
def _class_sizes(tables: np.ndarray) -> tuple[Lanes, Lanes]:
    """Return the controls and the cases of the whole table."""
    controls = cases = floats(0)
    for first in range(0, tables.shape[1], 3):  # in threes, since an addition waits for the last
        (a0, a1) = _cell(tables, first)
        (b0, b1) = _cell(tables, first + 1)
        c0, c1 = _cell(tables, first + 2)
        controls, cases = controls + (a0 + b0 + c0), cases + (a1 + b1 + c1)
    return controls, cases


@jit
def _drop_variant(tables: np.ndarray, n_cells: int, stride: int, out: np.ndarray) -> None:
    """Sum the tables over the variant whose states lie stride cells apart. out may be tables."""
    for label in range(N_CLASSES):
        for high in range(n_cells // (3 * stride)):
            for low in range(stride):
                at = 3 * stride * high + low
                pair = load(tables, (label, at, 0)) + load(tables, (label, at + stride, 0))
                store(
                    out,
                    (label, stride * high + low, 0),
                    pair + load(tables, (label, at + 2 * stride, 0)),
                )


@jit
def _information(tables: np.ndarray, n_cells: int, controls: Lanes, cases: Lanes) -> Lanes:
    """Return N times the mutual information. It uses ratios near 1, so that nothing cancels."""
    n = maximum(controls + cases, 1.0)
    per_control = n / maximum(controls, 1.0)
    per_case = n / maximum(cases, 1.0)
    total = floats(0)
    for cell in range(n_cells):
        n0, n1 = _cell(tables, cell)
        share = 1.0 / maximum(n0 + n1, 1.0)
        total += n0 * log(maximum(n0, 1.0) * share * per_control)
        total += n1 * log(maximum(n1, 1.0) * share * per_case)
    return total


@jit
def _rough_bound(tables: np.ndarray, controls: Lanes, cases: Lanes, is_k2: bool) -> Lanes:
    """Return an upper bound on _information, less half of each cell's _penalty if is_k2.

    It has a fifth of their cost. Let p be the table's share of cases. A cell whose share is p + t
    adds its size times second t² + third t³ + rest(t) t⁴. Like the fourth derivative, rest is
    convex, so it lies below its chord between the pure cells. The penalties are bounded by

        2πn + 1 <= (n! e^n / n^n)² <= 6.39n + 1.
    """
    controls, cases = maximum(controls, 1.0), maximum(cases, 1.0)  # any other p only adds to it
    p, q = cases * reciprocal(controls + cases), controls * reciprocal(controls + cases)
    per_p, per_q = reciprocal(p), reciprocal(q)
    second = 0.5 * per_p * per_q
    third = (per_q * per_q - per_p * per_p) * (1 / 6)
    # These are rest(t) at the two pure cells. Their chord gives the terms in t⁴ and t⁵.
    low = (((log(per_q) + 1e-6) * per_p * per_p - second) * per_p + third) * per_p
    high = (((log(per_p) + 1e-6) * per_q * per_q - second) * per_q - third) * per_q
    fourth = low * q + high * p + 1e-5 * maximum(low, high)  # the last term is for rounding
    fifth = high - low
    information = penalty = floats(0)
    for first in range(0, tables.shape[1], 3):
        product = floats(1)  # an overflow only lowers its logarithm
        for k in range(3):
            n0, n1 = _cell(tables, first + k)
            size = n0 + n1 + 1e-20
            excess = n1 * q - n0 * p
            if is_k2:
                parts = (6.39 * n0 + 1.0) * (6.39 * n1 + 1.0)
                inverse = reciprocal(size * parts)  # one serves both
                whole = (size + 1.0) * (size + 1.0) * (2 * math.pi * size + 1.0)
                t = excess * (inverse * parts)
                product = product * (whole * (inverse * size))
            else:
                t = excess * reciprocal(size)
            information += excess * t * (second + t * (third + t * (fourth + t * fifth)))
        penalty += rough_log(product)
    return 1.001 * information - 0.5 * penalty


@jit
def mi(tables: np.ndarray, cutoff: float, extra: Lanes, lanes: int) -> int:
    """Return the lanes whose mutual information may reach the cutoff. A rough bound goes first."""
    controls, cases = _class_sizes(tables)
    least = (cutoff - SHARE_MARGIN) * (controls + cases)
    if not lanes & ~(_rough_bound(tables, controls, cases, False) < least):
        return 0
    total = _information(tables, tables.shape[1], controls, cases)
    return lanes & ~(total < least)


@jit
def ig(tables: np.ndarray, cutoff: float, extra: Lanes, lanes: int) -> int:
    """Return the lanes whose information gain may reach the cutoff, for pairs and triples."""
    (controls, cases) = _class_sizes(tables)
    n_cells = tables.shape[1]
    margin = _new_margin()
    total = _information(tables, n_cells, controls, cases)
    stride = 1
    while stride < n_cells:
        _drop_variant(tables, n_cells, stride, margin)
        total -= _information(margin, n_cells // 3, controls, cases)
        if n_cells == 27:  # AB leaves A, AC leaves C, and BC leaves B
            _drop_variant(margin, 9, 3 if stride == 3 else 1, margin)
            total += _information(margin, 3, controls, cases)
        stride *= 3
    return lanes & ~(total < (cutoff - 7 * SHARE_MARGIN) * (controls + cases))


@jit
def _stirling(n: Lanes) -> Lanes:
    """Return (n! e^n / n^n)², to within 0.3%."""
    return 0.0 - maximum(-2 * math.pi * n - 1.09, -100.0 * n - 1.0)


@jit
def _penalty(n0: Lanes, n1: Lanes) -> Lanes:
    """Return twice what a cell adds to K2 beyond its entropy."""
    n = n0 + n1
    return log((n + 1.0) * (n + 1.0) * _stirling(n) / (_stirling(n0) * _stirling(n1)))


@jit
def k2(tables: np.ndarray, cutoff: float, extra: Lanes, lanes: int) -> int:
    """Return the lanes whose log Bayes factor by K2 may reach the cutoff, or that are empty."""
    (controls, cases) = _class_sizes(tables)
    n_cells = tables.shape[1]
    least = cutoff - 0.5 * _penalty(controls, cases) - SHARE_MARGIN * (controls + cases)
    least -= FACTORIAL_MARGIN * (n_cells + 1)
    has_samples = controls + cases > 0.5
    rough = _rough_bound(tables, controls, cases, True)
    if not lanes & ~((rough < least) & has_samples):
        return 0
    bound = _information(tables, n_cells, controls, cases)
    for cell in range(n_cells):
        bound -= 0.5 * _penalty(*_cell(tables, cell))
    return lanes & ~((bound < least) & has_samples)


@jit
def _impurity(tables: np.ndarray, n_cells: int) -> Lanes:
    """Return N (1 - BitEpi's beta) / 2."""
    total = floats(0)
    for cell in range(n_cells):
        n0, n1 = _cell(tables, cell)
        total += n0 * n1 / maximum(n0 + n1, 1.0)
    return total


@jit
def beta(tables: np.ndarray, cutoff: float, extra: Lanes, lanes: int) -> int:
    """Return the lanes in which BitEpi's beta may reach the cutoff."""
    controls, cases = _class_sizes(tables)
    n = controls + cases
    return lanes & ~(n - 2.0 * _impurity(tables, tables.shape[1]) < (cutoff - 3 * SHARE_MARGIN) * n)


@jit
def alpha(tables: np.ndarray, cutoff: float, extra: Lanes, lanes: int) -> int:
    """Return the lanes in which BitEpi's alpha may reach the cutoff."""
    (controls, cases) = _class_sizes(tables)
    n_cells = tables.shape[1]
    margin = _new_margin()
    impurity = _impurity(tables, n_cells)
    least = (cutoff - 3 * SHARE_MARGIN) * (controls + cases)
    stride = 1
    while lanes and stride < n_cells:
        _drop_variant(tables, n_cells, stride, margin)
        lanes &= ~(2.0 * (_impurity(margin, n_cells // 3) - impurity) < least)
        stride *= 3
    return lanes


@jit
def boost(tables: np.ndarray, cutoff: float, extra: Lanes, lanes: int) -> int:
    """Return the lanes in which BOOST's -log10 P may reach the cutoff, or is undefined.

    The Kirkwood superposition has the form of the model, so its deviance bounds that of the fit.
    """
    (controls, cases) = _class_sizes(tables)
    first = _new_margin()
    second = _new_margin()
    _drop_variant(tables, 9, 1, first)
    _drop_variant(tables, 9, 3, second)
    # The superposition expects a cell's size times each variant's share of the class, over the
    # class's share of all samples.
    n_first = _to_shares(first)
    n_second = _to_shares(second)
    n = maximum(controls + cases, 1.0)
    expected = floats(0)
    half_deviance = floats(0)
    for label in range(N_CLASSES):
        scale = n / maximum(cases if label else controls, 1.0)
        for cell in range(9):
            n0, n1 = _cell(tables, cell)
            seen = n1 if label else n0
            shares = load(first, (label, cell // 3, 0)) * load(second, (label, cell % 3, 0))
            mean = (n0 + n1) * shares * scale
            expected += mean
            half_deviance += seen * log(maximum(seen, 1.0) / maximum(mean, 1e-20))
    x = maximum(half_deviance + n * (log(expected / n) + 2 * SHARE_MARGIN), 0.0)
    # -ln P with four degrees of freedom, and a bound on it with one or two.
    is_full = (n_first > 2.5) & (n_second > 2.5)
    limit = 0.999 * cutoff * _LN_10 - 1e-4
    is_weak = (is_full & (x - log(1.0 + x) < limit)) | (
        x + 0.5 * log(1.0 + math.pi * x) + 0.4 < limit
    )
    return lanes & ~(is_weak & (n_first > 1.5) & (n_second > 1.5))


@jit
def _to_shares(margin: np.ndarray) -> Lanes:
    """Make each genotype's classes sum to 1, and return the number of genotypes that occur."""
    n_present = floats(0)
    for genotype in range(3):
        n0, n1 = _cell(margin, genotype)
        share = 1.0 / maximum(n0 + n1, 1.0)
        store(margin, (0, genotype, 0), n0 * share)
        store(margin, (1, genotype, 0), n1 * share)
        n_present += (n0 + n1) * share
    return n_present


FUNCTIONS = {
    Screen.EVERYTHING: everything,
    Screen.LOGISTIC: logistic,
    Screen.FIRTH: firth,
    Screen.LINEAR: linear,
    Screen.BOOST: boost,
    Screen.K2: k2,
    Screen.MI: mi,
    Screen.IG: ig,
    Screen.ALPHA: alpha,
    Screen.BETA: beta,
}

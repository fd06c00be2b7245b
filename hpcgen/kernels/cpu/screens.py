"""The screens of the CPU: bounds on a score, in float32, a table to a lane. See scan._scan."""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.regression import linear, logistic
from hpcgen.kernels.cpu.vector import (
    RingWorkers,
    floats,
    load,
    log,
    maximum,
    reciprocal,
    rough_log,
    store,
)
from hpcgen.kernels.packing import N_CLASSES
from hpcgen.kernels.screens import FACTORIAL_MARGIN, SHARE_MARGIN

__all__ = ["linear", "logistic"]

_new_margin = stack_array(np.float32, N_CLASSES, 27, LANES)
_LN_10 = math.log(10)


@jit
def everything(tables: np.ndarray, cutoff: float, extra: RingWorkers, lanes: int) -> int:
    return lanes


@jit
def _cell(tables: np.ndarray, cell: int) -> tuple[RingWorkers, RingWorkers]:
    return load(tables, (0, cell, 0)), load(tables, (1, cell, 0))


@jit
def _class_sizes(tables: np.ndarray) -> tuple[RingWorkers, RingWorkers]:
    controls = cases = floats(0)
    for first in range(0, tables.shape[1], 3):  # in threes, since an addition waits for the last
        (a0, a1), (b0, b1) = _cell(tables, first), _cell(tables, first + 1)
        c0, c1 = _cell(tables, first + 2)
        controls, cases = controls + (a0 + b0 + c0), cases + (a1 + b1 + c1)
    return controls, cases


@jit
def _drop_variant(tables: np.ndarray, n_cells: int, stride: int, out: np.ndarray) -> None:
    """Sum over the variant whose states lie stride cells apart. out may be tables."""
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
def _information(
    tables: np.ndarray, n_cells: int, controls: RingWorkers, cases: RingWorkers
) -> RingWorkers:
    """N times the mutual information, from ratios near 1 so that nothing cancels."""
    n = maximum(controls + cases, 1.0)
    per_control, per_case = n / maximum(controls, 1.0), n / maximum(cases, 1.0)
    total = floats(0)
    for cell in range(n_cells):
        n0, n1 = _cell(tables, cell)
        share = 1.0 / maximum(n0 + n1, 1.0)
        total += n0 * log(maximum(n0, 1.0) * share * per_control)
        total += n1 * log(maximum(n1, 1.0) * share * per_case)
    return total


@jit
def _rough_bound(
    tables: np.ndarray, controls: RingWorkers, cases: RingWorkers, is_k2: bool
) -> RingWorkers:
    """More than _information, less half of each _penalty if is_k2, at a fifth of their cost.

    A cell whose share of cases is p + t adds its size times second t² + third t³ + rest(t) t⁴.
    Like the fourth derivative, rest is convex. So it lies below its chord between the pure cells.
    For the penalties, 2πn + 1 <= (n! e^n / n^n)² <= 6.39n + 1.
    """
    controls, cases = maximum(controls, 1.0), maximum(cases, 1.0)  # any other p only adds to it
    p, q = cases * reciprocal(controls + cases), controls * reciprocal(controls + cases)
    per_p, per_q = reciprocal(p), reciprocal(q)
    second, third = 0.5 * per_p * per_q, (per_q * per_q - per_p * per_p) * (1 / 6)
    low = (((log(per_q) + 1e-6) * per_p * per_p - second) * per_p + third) * per_p
    high = (((log(per_p) + 1e-6) * per_q * per_q - second) * per_q - third) * per_q
    fourth, fifth = low * q + high * p + 1e-5 * maximum(low, high), high - low  # for rounding
    information = penalty = floats(0)
    for first in range(0, tables.shape[1], 3):
        product = floats(1)  # an overflow only lowers its logarithm
        for k in range(3):
            n0, n1 = _cell(tables, first + k)
            size, excess = n0 + n1 + 1e-20, n1 * q - n0 * p
            if is_k2:
                parts = (6.39 * n0 + 1.0) * (6.39 * n1 + 1.0)
                inverse = reciprocal(size * parts)  # one serves both
                whole = (size + 1.0) * (size + 1.0) * (2 * math.pi * size + 1.0)
                t, product = excess * (inverse * parts), product * (whole * (inverse * size))
            else:
                t = excess * reciprocal(size)
            information += excess * t * (second + t * (third + t * (fourth + t * fifth)))
        penalty += rough_log(product)
    return 1.001 * information - 0.5 * penalty


@jit
def mi(tables: np.ndarray, cutoff: float, extra: RingWorkers, lanes: int) -> int:
    controls, cases = _class_sizes(tables)
    least = (cutoff - SHARE_MARGIN) * (controls + cases)
    if not lanes & ~(_rough_bound(tables, controls, cases, False) < least):
        return 0
    total = _information(tables, tables.shape[1], controls, cases)
    return lanes & ~(total < least)


@jit
def ig(tables: np.ndarray, cutoff: float, extra: RingWorkers, lanes: int) -> int:
    (controls, cases), n_cells, margin = _class_sizes(tables), tables.shape[1], _new_margin()
    total, stride = _information(tables, n_cells, controls, cases), 1
    while stride < n_cells:
        _drop_variant(tables, n_cells, stride, margin)
        total -= _information(margin, n_cells // 3, controls, cases)
        if n_cells == 27:  # AB leaves A, AC leaves C, and BC leaves B
            _drop_variant(margin, 9, 3 if stride == 3 else 1, margin)
            total += _information(margin, 3, controls, cases)
        stride *= 3
    return lanes & ~(total < (cutoff - 7 * SHARE_MARGIN) * (controls + cases))


@jit
def _stirling(n: RingWorkers) -> RingWorkers:
    """(n! e^n / n^n)², to 0.3%."""
    return 0.0 - maximum(-2 * math.pi * n - 1.09, -100.0 * n - 1.0)


@jit
def _penalty(n0: RingWorkers, n1: RingWorkers) -> RingWorkers:
    """Twice what a cell adds to K2 beyond its entropy."""
    n = n0 + n1
    return log((n + 1.0) * (n + 1.0) * _stirling(n) / (_stirling(n0) * _stirling(n1)))


@jit
def k2(tables: np.ndarray, cutoff: float, extra: RingWorkers, lanes: int) -> int:
    (controls, cases), n_cells = _class_sizes(tables), tables.shape[1]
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
def _impurity(tables: np.ndarray, n_cells: int) -> RingWorkers:
    """N (1 - BitEpi's beta) / 2."""
    total = floats(0)
    for cell in range(n_cells):
        n0, n1 = _cell(tables, cell)
        total += n0 * n1 / maximum(n0 + n1, 1.0)
    return total


@jit
def beta(tables: np.ndarray, cutoff: float, extra: RingWorkers, lanes: int) -> int:
    controls, cases = _class_sizes(tables)
    n = controls + cases
    return lanes & ~(n - 2.0 * _impurity(tables, tables.shape[1]) < (cutoff - 3 * SHARE_MARGIN) * n)


@jit
def alpha(tables: np.ndarray, cutoff: float, extra: RingWorkers, lanes: int) -> int:
    (controls, cases), n_cells, margin = _class_sizes(tables), tables.shape[1], _new_margin()
    own, least, stride = (
        _impurity(tables, n_cells),
        (cutoff - 3 * SHARE_MARGIN) * (controls + cases),
        1,
    )
    while lanes and stride < n_cells:
        _drop_variant(tables, n_cells, stride, margin)
        lanes &= ~(2.0 * (_impurity(margin, n_cells // 3) - own) < least)
        stride *= 3
    return lanes


@jit
def boost(tables: np.ndarray, cutoff: float, extra: RingWorkers, lanes: int) -> int:
    """The Kirkwood superposition has the form of the model, so its deviance bounds the fit's."""
    (controls, cases), first, second = _class_sizes(tables), _new_margin(), _new_margin()
    _drop_variant(tables, 9, 1, first)
    _drop_variant(tables, 9, 3, second)
    n_first, n_second = _to_shares(first), _to_shares(second)
    n, expected, half_deviance = maximum(controls + cases, 1.0), floats(0), floats(0)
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
    is_full, limit = (n_first > 2.5) & (n_second > 2.5), 0.999 * cutoff * _LN_10 - 1e-4
    is_weak = (is_full & (x - log(1.0 + x) < limit)) | (
        x + 0.5 * log(1.0 + math.pi * x) + 0.4 < limit
    )
    return lanes & ~(is_weak & (n_first > 1.5) & (n_second > 1.5))


@jit
def _to_shares(margin: np.ndarray) -> RingWorkers:
    """Make each genotype's classes sum to 1, and return the number of genotypes that occur."""
    n_present = floats(0)
    for genotype in range(3):
        n0, n1 = _cell(margin, genotype)
        share = 1.0 / maximum(n0 + n1, 1.0)
        store(margin, (0, genotype, 0), n0 * share)
        store(margin, (1, genotype, 0), n1 * share)
        n_present += (n0 + n1) * share
    return n_present

"""The screen of Firth's penalised likelihood ratio for the product term of a pair.

The arithmetic is in float32, with one pair in each lane. screens.py describes the arguments that
all screens take, and docs/architecture.md derives the bound.

The screen has three stages. The first is a quick bound, which decides most tables of common
variants with weak main effects. The second fits the main effects, and bounds the statistic from
there. That decides nearly all tables whose occupied cells are large. The third climbs the full
model's penalised likelihood, until its top is clearly too low.

Coefficients and steps are tuples of four, for (1, a, b, ab). `cells` is float32 (4, 9, LANES). It
holds four values for each cell at the latest coefficients: the chance p that a sample is a case,
1 - p, the cell's weight and its residual.
"""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.regression import (
    eliminated_gradient,
    factorise,
    largest_log_odds,
    row_sums,
    substitute,
)
from hpcgen.kernels.cpu.vector import (
    Lanes,
    absolute,
    exp,
    floats,
    load,
    log,
    maximum,
    minimum,
    sqrt,
    store,
)
from hpcgen.kernels.screens import (
    FINISHED,
    FIRTH_MARGIN,
    LEAST_CONCAVITY,
    LIKELIHOOD_ROUNDING,
    LONGEST_MOVE,
    MARGIN,
    MAX_LOG_ODDS,
    MAX_NULL_STEPS,
    MAX_STEPS,
    NEAR_MOVE,
    NULL_SETTLED,
    REMAINING_GAIN,
)

_P, _Q, _WEIGHT, _RESIDUAL = range(4)  # p, 1 - p, n p (1 - p), and cases - n p

_new_cells = stack_array(np.float32, 4, 9, LANES)


@jit
def _size(tables: np.ndarray, cell: int) -> Lanes:
    return load(tables, (0, cell, 0)) + load(tables, (1, cell, 0))


@jit
def _at_cell(coefficients: tuple, cell: int) -> Lanes:
    """Return c0 + c1 a + c2 b + c3 ab in a cell."""
    c0, c1, c2, c3 = coefficients
    return (c0 + (cell // 3) * c1) + (cell % 3) * (c2 + (cell // 3) * c3)


@jit
def _set_cell(tables: np.ndarray, cell: int, p: Lanes, q: Lanes, cells: np.ndarray) -> None:
    controls, cases = load(tables, (0, cell, 0)), load(tables, (1, cell, 0))
    store(cells, (_P, cell, 0), p)
    store(cells, (_Q, cell, 0), q)
    store(cells, (_WEIGHT, cell, 0), (controls + cases) * (p * q))
    store(cells, (_RESIDUAL, cell, 0), cases * q - controls * p)


@jit
def _set_cells(tables: np.ndarray, beta: tuple, cells: np.ndarray) -> None:
    """Fill `cells` for some coefficients."""
    row_odds, row_ratio = exp(beta[0]), exp(beta[1])
    ratio, interaction = exp(beta[2]), exp(beta[3])
    for a in range(3):
        odds = row_odds
        for b in range(3):
            q = 1.0 / (1.0 + odds)
            _set_cell(tables, 3 * a + b, odds * q, q, cells)
            odds = odds * ratio
        row_odds = row_odds * row_ratio
        ratio = ratio * interaction


@jit
def _terms(cells: np.ndarray, cell: int) -> tuple[Lanes, Lanes]:
    return load(cells, (_WEIGHT, cell, 0)), load(cells, (_RESIDUAL, cell, 0))


@jit
def _row(cells: np.ndarray, a: int) -> tuple[Lanes, ...]:
    return row_sums(_terms(cells, 3 * a), _terms(cells, 3 * a + 1), _terms(cells, 3 * a + 2))


@jit
def _newton(cells: np.ndarray) -> tuple:
    """Return the eliminated gradient of the cells' residuals, and what factorise gives."""
    x, y, z = _row(cells, 0), _row(cells, 1), _row(cells, 2)
    inverses, lower, sound = factorise(x, y, z)
    return eliminated_gradient(x, y, z, lower), inverses, lower, sound


@jit
def _variance(inverses: tuple, lower: tuple, cell: int) -> Lanes:
    """Return the variance of a cell's fitted log odds, x' I⁻¹ x."""
    l10, l20, l21, l30, l31, l32 = lower
    t1 = cell // 3 - l10
    t2 = cell % 3 - (l20 + l21 * t1)
    t3 = (cell // 3) * (cell % 3) - (l30 + l31 * t1) - l32 * t2
    return (inverses[0] + t1 * t1 * inverses[1]) + t2 * t2 * inverses[2] + t3 * t3 * inverses[3]


@jit
def _add_to_bound(
    sums: tuple, tables: np.ndarray, cells: np.ndarray, cell: int, step: Lanes, variance: Lanes
) -> tuple[Lanes, ...]:
    """Return the four sums of _bounded_below with one more cell, given its step and variance."""
    p = load(cells, (_P, cell, 0))
    is_occupied = minimum(_size(tables, cell), 1.0)
    move = step + variance * (0.5 - p)
    # This is the fraction of its expected cases, or controls, that the move takes from the cell.
    stretch = p * move - minimum(move, 0.0)
    square = load(cells, (_WEIGHT, cell, 0)) * move * move
    most_stretch = maximum(sums[2], is_occupied * stretch)
    most_variance = maximum(sums[3], is_occupied * variance)
    return sums[0] + square, sums[1] + square * stretch, most_stretch, most_variance


@jit
def _add_row_to_bound(
    sums: tuple, tables: np.ndarray, cells: np.ndarray, a: int, step: tuple, factors: tuple
) -> tuple[Lanes, ...]:
    """Return the sums with the cells of row a, along which step and variance are polynomials."""
    (i0, i1, i2, i3), (l10, l20, l21, l30, l31, l32) = factors
    t1 = a - l10
    t2 = 0.0 - (l20 + l21 * t1)
    t3 = 0.0 - (l30 + l31 * t1) - l32 * t2
    slope = a - l32
    constant = (i0 + t1 * t1 * i1) + t2 * t2 * i2 + t3 * t3 * i3
    linear = 2.0 * (t2 * i2 + t3 * slope * i3)
    quadratic = i2 + slope * slope * i3
    first, rise = step[0] + a * step[1], step[2] + a * step[3]
    sums = _add_to_bound(sums, tables, cells, 3 * a, first, constant)
    middle = constant + linear + quadratic
    sums = _add_to_bound(sums, tables, cells, 3 * a + 1, first + rise, middle)
    last = constant + 2.0 * linear + 4.0 * quadratic
    return _add_to_bound(sums, tables, cells, 3 * a + 2, first + 2.0 * rise, last)


@jit
def _bounded_below(
    tables: np.ndarray, cells: np.ndarray, step: tuple, factors: tuple, cutoff: float
) -> int:
    """Return the lanes whose statistic is provably below the cutoff.

    `cells` is at any coefficients of the null model, and step is the full model's Newton step.
    """
    zero = floats(0)
    sums = _add_row_to_bound((zero, zero, zero, zero), tables, cells, 0, step, factors)
    sums = _add_row_to_bound(sums, tables, cells, 1, step, factors)
    sums = _add_row_to_bound(sums, tables, cells, 2, step, factors)
    squares, stretched_squares, most_stretch, most_variance = sums
    concavity = 1.0 - 0.5 * most_variance
    least = (cutoff - MARGIN) / (1 + 2 * MARGIN)
    is_low = squares * concavity + stretched_squares < least * concavity * concavity
    return is_low & (concavity > LEAST_CONCAVITY) & (most_stretch < concavity)


@jit
def _null_terms(tables: np.ndarray, cell: int, p: Lanes, q: Lanes) -> tuple[Lanes, Lanes]:
    """Return a cell's size, and its residual if every sample is a case with the chance p."""
    controls, cases = load(tables, (0, cell, 0)), load(tables, (1, cell, 0))
    return controls + cases, cases * q - controls * p


@jit
def _null_row(tables: np.ndarray, a: int, p: Lanes, q: Lanes) -> tuple[Lanes, ...]:
    zero, one = _null_terms(tables, 3 * a, p, q), _null_terms(tables, 3 * a + 1, p, q)
    return row_sums(zero, one, _null_terms(tables, 3 * a + 2, p, q))


@jit
def _far_below(tables: np.ndarray, p: Lanes, q: Lanes, cutoff: float) -> int:
    """Return the lanes that a looser form of _bounded_below rules out, with no main effects.

    p and q are the shares of cases and of controls. Every weight is then p q times a cell's size.
    In docs/architecture.md, step_length is √D, most_variance is V and imbalance is h.
    """
    x, y, z = _null_row(tables, 0, p, q), _null_row(tables, 1, p, q), _null_row(tables, 2, p, q)
    inverses, lower, sound = factorise(x, y, z)
    _, decrement = substitute(eliminated_gradient(x, y, z, lower), inverses, lower)
    # The variance is convex along each side of the table, and so is largest at a corner.
    first_row = maximum(_variance(inverses, lower, 0), _variance(inverses, lower, 2))
    last_row = maximum(_variance(inverses, lower, 6), _variance(inverses, lower, 8))
    per_weight = 1.0 / (p * q)
    most_variance = maximum(first_row, last_row) * per_weight

    imbalance = absolute(0.5 - p)
    step_length, deviation = sqrt(decrement * per_weight), sqrt(most_variance)
    length = step_length + 2.0 * imbalance * deviation
    stretch = (0.5 + imbalance) * (step_length * deviation + imbalance * most_variance)
    concavity = 1.0 - 0.5 * most_variance
    least = (cutoff - MARGIN) / (1 + 2 * MARGIN)
    is_low = length * length * (concavity + stretch) < least * concavity * concavity
    return sound & is_low & (concavity > LEAST_CONCAVITY) & (stretch < concavity)


@jit
def _penalise(tables: np.ndarray, beta: tuple, cells: np.ndarray) -> tuple[Lanes, int]:
    """Return twice the penalised log likelihood, and the lanes in which I is well conditioned.

    `cells` is at beta. Each cell then gets half a case and half a control for each unit of its
    leverage, so that a Newton step from there climbs the penalised likelihood.
    """
    _, inverses, lower, sound = _newton(cells)
    likelihood = floats(0)
    for cell in range(9):
        p, q = load(cells, (_P, cell, 0)), load(cells, (_Q, cell, 0))
        likelihood += load(tables, (1, cell, 0)) * _at_cell(beta, cell)
        likelihood += _size(tables, cell) * log(q)
        weight, residual = _terms(cells, cell)
        leverage = weight * _variance(inverses, lower, cell)
        store(cells, (_WEIGHT, cell, 0), weight + leverage * (p * q))
        store(cells, (_RESIDUAL, cell, 0), residual + leverage * (0.5 - p))
    return 2.0 * likelihood - log(inverses[0] * inverses[1] * inverses[2] * inverses[3]), sound


@jit
def _longest_move(tables: np.ndarray, step: tuple) -> Lanes:
    """Return the most that a step moves the log odds of an occupied cell."""
    longest = floats(0)
    for cell in range(9):
        is_occupied = minimum(_size(tables, cell), 1.0)
        longest = maximum(longest, is_occupied * absolute(_at_cell(step, cell)))
    return longest


@jit
def _moved(beta: tuple, step: tuple, longest_move: Lanes) -> tuple[Lanes, ...]:
    """Return the coefficients after a step, which is shortened to LONGEST_MOVE if need be."""
    length = LONGEST_MOVE / maximum(longest_move, LONGEST_MOVE)
    return (
        beta[0] + length * step[0],
        beta[1] + length * step[1],
        beta[2] + length * step[2],
        beta[3] + length * step[3],
    )


@jit
def firth(tables: np.ndarray, cutoff: float, extra: Lanes, lanes: int) -> int:
    """Return the lanes whose Firth statistic may reach the cutoff, or that have none.

    A table in which no cell has both classes passes too, since the host reports those.
    """
    controls = cases = mixing = floats(0)
    for cell in range(9):
        controls += load(tables, (0, cell, 0))
        cases += load(tables, (1, cell, 0))
        mixing += load(tables, (0, cell, 0)) * load(tables, (1, cell, 0))
    n = controls + cases
    # A lane that leaves `undecided` without being dropped has passed.
    undecided = lanes & (mixing > 0.5) & (n > 4.5) if cutoff > 0 else 0
    p, q = cases / n, controls / n
    dropped = undecided & _far_below(tables, p, q, cutoff)
    lanes &= ~dropped
    undecided &= ~dropped
    if not undecided:
        return lanes

    # Fit the main effects from the share of cases, and try the bound at each step.
    cells = _new_cells()
    zero = floats(0)
    beta = log(cases / controls), zero, zero, zero
    for cell in range(9):
        _set_cell(tables, cell, p, q, cells)
    for n_steps in range(MAX_NULL_STEPS + 1):
        gradient, inverses, lower, sound = _newton(cells)
        undecided &= sound
        step, _ = substitute(gradient, inverses, lower)
        dropped = undecided & _bounded_below(tables, cells, step, (inverses, lower), cutoff)
        lanes &= ~dropped
        undecided &= ~dropped
        if not undecided:
            return lanes
        step, promise = substitute((gradient[0], gradient[1], gradient[2], zero), inverses, lower)
        if n_steps == MAX_NULL_STEPS or not undecided & (promise > NULL_SETTLED):
            break
        beta = _moved(beta, step, _longest_move(tables, step))
        _set_cells(tables, beta, cells)

    # Climb the full model from there. The null model's top is no lower than this start.
    start = zero
    for n_steps in range(MAX_STEPS):
        value, sound = _penalise(tables, beta, cells)
        if not n_steps:
            start = value - LIKELIHOOD_ROUNDING * (n - value)
        undecided &= sound & (largest_log_odds(beta[0], beta[1], beta[2], beta[3]) < MAX_LOG_ODDS)
        gradient, inverses, lower, _ = _newton(cells)
        step, promise = substitute(gradient, inverses, lower)
        longest_move = _longest_move(tables, step)
        highest = value - start + REMAINING_GAIN * promise + FIRTH_MARGIN
        dropped = undecided & (longest_move < NEAR_MOVE) & (highest < cutoff)
        lanes &= ~dropped
        undecided &= ~dropped & (longest_move > FINISHED) & (value - start < cutoff)
        if not undecided:
            break
        beta = _moved(beta, step, longest_move)
        _set_cells(tables, beta, cells)
    return lanes

"""The screens of the logistic and linear regressions on (1, a, b, ab).

Here a and b are the minor-allele counts of two variants. The arithmetic is in float32, with one
pair in each lane. screens.py describes the arguments that all screens take.
"""

import math

import numpy as np

from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.vector import Lanes, absolute, exp, floats, load, maximum, sqrt
from hpcgen.kernels.screens import (
    FINISHED,
    MARGIN,
    MAX_LOG_ODDS,
    MAX_STEPS,
    MIN_DETERMINANT,
    ROUNDING_SLACK,
    SETTLED,
)


@jit
def _cell(tables: np.ndarray, a: int, b: int, odds: Lanes) -> tuple[Lanes, Lanes]:
    """Return a cell's weight, n p (1 - p), and its residual, cases - n p."""
    controls, cases = load(tables, (0, 3 * a + b, 0)), load(tables, (1, 3 * a + b, 0))
    q = 1.0 / (1.0 + odds)
    p = odds * q
    return (controls + cases) * (p * q), cases * q - controls * p


@jit
def row_sums(zero: tuple, one: tuple, two: tuple) -> tuple[Lanes, ...]:
    """Return the sums of w, w b, w b², r and r b over a row of the table.

    Each argument is the weight w and the residual r of a cell, for b = 0, 1 and 2.
    """
    (w0, r0), (w1, r1), (w2, r2) = zero, one, two
    return w0 + w1 + w2, w1 + 2.0 * w2, w1 + 4.0 * w2, r0 + r1 + r2, r1 + 2.0 * r2


@jit
def _row(tables: np.ndarray, a: int, odds: Lanes, ratio: Lanes) -> tuple[Lanes, ...]:
    """Return the row_sums of row a, whose odds start at `odds` and grow by `ratio` with each b."""
    zero, one = _cell(tables, a, 0, odds), _cell(tables, a, 1, odds * ratio)
    return row_sums(zero, one, _cell(tables, a, 2, odds * ratio * ratio))


@jit
def _newton_step(tables: np.ndarray, e0: Lanes, e1: Lanes, e2: Lanes, e3: Lanes) -> tuple:
    """Return the result of _solve at the coefficients whose exponentials are e0 to e3."""
    x = _row(tables, 0, e0, e2)
    y = _row(tables, 1, e0 * e1, e2 * e3)
    return _solve(x, y, _row(tables, 2, e0 * e1 * e1, e2 * e3 * e3))


@jit
def factorise(x: tuple, y: tuple, z: tuple) -> tuple:
    """Return the Hessian H as L D Lᵀ, given the row_sums of the three rows.

    The result has the diagonal of 1 / D, the entries of L below its diagonal by rows, and the lanes
    in which H is well conditioned.
    """
    # Sum the rows a = 0, 1 and 2 into the Hessian. H21 equals H30.
    h00, h10, h11 = x[0] + y[0] + z[0], y[0] + 2.0 * z[0], y[0] + 4.0 * z[0]
    h20, h30, h31 = x[1] + y[1] + z[1], y[1] + 2.0 * z[1], y[1] + 4.0 * z[1]
    h22, h32, h33 = x[2] + y[2] + z[2], y[2] + 2.0 * z[2], y[2] + 4.0 * z[2]

    i0 = 1.0 / h00
    l10, l20, l30 = h10 * i0, h20 * i0, h30 * i0
    d1 = h11 - l10 * h10
    m21, m31 = h30 - l20 * h10, h31 - l30 * h10
    i1 = 1.0 / d1
    l21, l31 = m21 * i1, m31 * i1
    d2 = h22 - l20 * h20 - l21 * m21
    m32 = h32 - l30 * h20 - l31 * m21
    i2 = 1.0 / d2
    l32 = m32 * i2
    d3 = h33 - l30 * h30 - l31 * m31 - l32 * m32
    sound = (d1 > 0.0) & (d2 > 0.0) & (d1 * d2 * d3 > MIN_DETERMINANT * h11 * h22 * h33)
    return (i0, i1, i2, 1.0 / d3), (l10, l20, l21, l30, l31, l32), sound


@jit
def eliminated_gradient(x: tuple, y: tuple, z: tuple, lower: tuple) -> tuple[Lanes, ...]:
    """Return L⁻¹ gradient, given the row_sums of the three rows and the entries of L."""
    l10, l20, l21, l30, l31, l32 = lower
    g0 = x[3] + y[3] + z[3]
    g1 = y[3] + 2.0 * z[3] - l10 * g0
    g2 = x[4] + y[4] + z[4] - l20 * g0 - l21 * g1
    g3 = y[4] + 2.0 * z[4] - l30 * g0 - l31 * g1 - l32 * g2
    return g0, g1, g2, g3


@jit
def substitute(gradient: tuple, inverses: tuple, lower: tuple) -> tuple:
    """Return the Newton step for an eliminated_gradient, and the squared Newton decrement."""
    g0, g1, g2, g3 = gradient
    i0, i1, i2, i3 = inverses
    l10, l20, l21, l30, l31, l32 = lower
    s3 = g3 * i3
    s2 = g2 * i2 - l32 * s3
    s1 = g1 * i1 - l31 * s3 - l21 * s2
    s0 = g0 * i0 - l30 * s3 - l20 * s2 - l10 * s1
    return (s0, s1, s2, s3), g0 * g0 * i0 + g1 * g1 * i1 + g2 * g2 * i2 + g3 * s3


@jit
def _solve(x: tuple, y: tuple, z: tuple) -> tuple:
    """Solve H step = gradient, given the row_sums of the three rows.

    Returns the step's four parts, the variance of the last coefficient, the squared Newton
    decrement, and the lanes in which H is well conditioned.
    """
    inverses, lower, sound = factorise(x, y, z)
    step, decrement = substitute(eliminated_gradient(x, y, z, lower), inverses, lower)
    return step[0], step[1], step[2], step[3], inverses[3], decrement, sound


@jit
def largest_log_odds(c0: Lanes, c1: Lanes, c2: Lanes, c3: Lanes) -> Lanes:
    """Return the largest |c0 + c1 a + c2 b + c3 ab| over the table, which is at a corner."""
    low, high = c0 + 2.0 * c1, c0 + 2.0 * c2
    far = low + 2.0 * c2 + 4.0 * c3
    return maximum(maximum(absolute(c0), absolute(low)), maximum(absolute(high), absolute(far)))


@jit
def logistic(tables: np.ndarray, cutoff: float, extra: Lanes, lanes: int) -> int:
    """Return the lanes whose Wald statistic may reach the cutoff, or whose fit may fail.

    This takes the exact fit's own Newton steps. A pair is dropped only when its fit has all but
    converged, is well conditioned, and has a bound on its Wald statistic that is below the cutoff.
    Every other pair goes to the exact fit, so the screen changes neither the results nor the counts
    of failed fits.
    """
    z_cutoff = (math.sqrt(max(cutoff, 0.0)) - MARGIN) / (1 + MARGIN)
    # The coefficients b start at zero, and e holds their exponentials.
    b0 = b1 = b2 = b3 = floats(0)
    e0 = e1 = e2 = e3 = floats(1)
    undecided = lanes if z_cutoff > 0 else 0
    step = 0
    while undecided and step < MAX_STEPS:
        if step:
            e0, e1, e2, e3 = exp(b0), exp(b1), exp(b2), exp(b3)
        step += 1
        s0, s1, s2, s3, variance, decrement, sound = _newton_step(tables, e0, e1, e2, e3)
        b0, b1, b2, b3 = b0 + s0, b1 + s1, b2 + s2, b3 + s3
        # A lane that leaves `undecided` without being dropped has passed.
        undecided &= sound & (largest_log_odds(b0, b1, b2, b3) < MAX_LOG_ODDS)
        if step >= 5:  # stay well clear of the exact fit's two rules for giving up
            size = absolute(s0) + absolute(s1) + absolute(s2) + absolute(s3)
            undecided &= size < 15.0
            if step >= 8:
                undecided &= absolute(size - 1.0) > 0.05

        # Bound the Wald ratio that the remaining steps could reach; see docs/architecture.md.
        moved = largest_log_odds(s0, s1, s2, s3)
        z_bound = (1.0 + moved) * (absolute(b3) / sqrt(variance) + moved * sqrt(decrement))
        dropped = undecided & (moved < SETTLED) & (z_bound < z_cutoff)
        lanes &= ~dropped
        undecided &= ~dropped & (moved > FINISHED)
    return lanes


@jit
def _sums(tables: np.ndarray, cell: int) -> tuple[Lanes, Lanes]:
    """Return a cell's number of samples and its sum of the rounded trait."""
    return load(tables, (0, cell, 0)), load(tables, (1, cell, 0))


@jit
def _linear_row(tables: np.ndarray, a: int) -> tuple[Lanes, ...]:
    """Return the row_sums of row a for least squares."""
    return row_sums(_sums(tables, 3 * a), _sums(tables, 3 * a + 1), _sums(tables, 3 * a + 2))


@jit
def linear(tables: np.ndarray, cutoff: float, squares: Lanes, lanes: int) -> int:
    """Return the lanes whose F statistic may reach the cutoff, or whose fit may fail.

    Class 1 of the tables sums the rounded trait, and the unrounded one's sum of squares is at least
    `squares`. Rounding moves the effect by at most ROUNDING_SLACK, and the whole fit by twice that.
    """
    x, y, z = _linear_row(tables, 0), _linear_row(tables, 1), _linear_row(tables, 2)
    _, _, _, beta, variance, explained, sound = _solve(x, y, z)
    n = x[0] + y[0] + z[0]
    # Bound the effect from above and the residual from below, and so the F statistic from above.
    length = sqrt(explained)
    effect = absolute(beta) / sqrt(variance) + MARGIN * length + ROUNDING_SLACK
    longest = (1 + MARGIN) * length + 2 * ROUNDING_SLACK
    residual = squares - longest * longest
    is_weak = effect * effect * (n - 4.0) < (1 - MARGIN) * cutoff * residual
    return lanes & ~(sound & (n > 4.5) & (residual > 0.0) & is_weak)

"""Firth's penalised likelihood ratio test in a logistic regression (Heinze and Schemper 2002).

The penalised log likelihood is l(beta) + ln det I(beta) / 2, where I is Fisher's information. It
has a maximum even if the cases and controls are separated. The statistic is twice the difference
between that maximum and the one with the tested coefficients held at 0. Both have the whole I.

A step solves C step = gradient. C is the information of the data with half a case and half a
control added for each unit of leverage, which is close to the curvature even in the smallest cells.

of_samples takes any columns, and firth_kernel.py takes the same steps on tables of counts.
"""

import contextlib
import functools
import math
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.methods.guards.designs import Design
from hpcgen.methods.lmm.least_squares import Factors
from hpcgen.methods.lmm.sample_fits import PairTerms, SampleFits

MOST_STEPS = 300  # of one climb, with those that are halved
LONGEST_STEP = 3.0  # in the log odds of any sample
ROUNDING = 1e-13  # a fall of the likelihood by this fraction of itself is no fall

# A climb ends when its next step promises to add less than a tolerance to the statistic. Both
# models are first fitted roughly, which is enough to see that most tests are far below a cutoff.
ROUGH = 1e-2
POLISHED = 1e-12
ROUGH_FACTOR = 1.1  # polishing leaves the statistic below ROUGH_FACTOR * rough + ROUGH_MARGIN
ROUGH_MARGIN = 1.5

# If the fitted log odds of some sample have a variance above LOOSE, the penalty can outweigh the
# data, and make a plateau or a second maximum. That happens with linked variants that differ in a
# few samples. A rough fit is then not trusted. A null fit on a lower maximum would give a false
# finding, so it is begun again with that sample's log odds moved by each of SHIFTS.
LOOSE = 1.0
SHIFTS = np.array([0.0, 2.0, -2.0, 6.0, -6.0])
HIGHER = 1e-8  # by which a later maximum must exceed an earlier one to count


class FirthFits(NamedTuple):
    """The results of some tests, with a value for each in every array.

    A test that is far below the cutoff has only a rough result, which is below the cutoff too.
    """

    stat: np.ndarray  # chi-square; 0 if df is
    beta: np.ndarray  # the last coefficient
    se: np.ndarray
    df: np.ndarray  # the tested terms that can be estimated; 0 too if a class has no sample
    rank: np.ndarray  # all the terms that can be estimated, but fewer than the samples


def of_tables(design: Design, tables: np.ndarray, cutoff: float = -math.inf) -> FirthFits:
    """Test tables (n, 2, cells) of controls and cases. Dependent terms are left out."""
    results = np.empty((5, len(tables)))
    _kernel(design)(np.ascontiguousarray(tables, np.int32), float(cutoff), results)
    stat, beta, se, df, rank = results
    return FirthFits(stat, beta, se, df.astype(np.int32), rank.astype(np.int32))


@functools.cache
def _kernel(design: Design) -> Kernel:
    return Kernel("hpcgen.methods.guards.firth_kernel", design.name)


class FirthFit(NamedTuple):
    """The result of one test, with the meanings that FirthFits gives."""

    stat: float
    beta: float
    se: float
    df: int


def of_samples(
    columns: np.ndarray,
    is_case: np.ndarray,
    n_tested: int,
    start: np.ndarray,
    cutoff: float = -math.inf,
) -> FirthFit:
    """Test the last n_tested of the columns (terms, samples). Dependent terms are left out.

    is_case (samples,) is 0 or 1. The fits begin near the log odds `start` (samples,).
    """
    # Drop the dependent columns, and regress the start on the others that are not tested.
    with_start = np.vstack([columns, start])
    factors = Factors.of((with_start @ with_start.T)[None])
    is_free = factors.pivots[0] > 0
    df = int(is_free[-n_tested:].sum())
    if not df or is_case.min() == is_case.max():
        return FirthFit(0.0, math.nan, math.nan, 0)
    upper = factors.upper[0][is_free]
    x = np.ascontiguousarray(columns if is_free.all() else columns[is_free])
    is_case = np.ascontiguousarray(is_case, float)
    n_null = len(x) - df
    beta = np.zeros(len(x))
    beta[:n_null] = np.linalg.solve(upper[:, :-1][:, is_free][:n_null, :n_null], upper[:n_null, -1])

    null = _climb(x, is_case, _evaluate(x, is_case, beta), n_null, ROUGH)
    full = _climb(x, is_case, null, len(x), ROUGH)
    null_value = null.value
    may_reach = ROUGH_FACTOR * 2 * (full.value - null_value) + ROUGH_MARGIN >= cutoff
    if may_reach or full.loosest > LOOSE:
        null_value = _highest_null(x, is_case, null, n_null)
        full = _climb(x, is_case, full, len(x), POLISHED)
    stat = max(0.0, 2 * (full.value - null_value))
    return FirthFit(stat, float(full.beta[-1]), full.se, df)


class _Point(NamedTuple):
    """The penalised log likelihood and its derivatives at some coefficients."""

    beta: np.ndarray
    value: float
    gradient: np.ndarray
    curvature: np.ndarray
    lower: np.ndarray  # the information's Cholesky factor
    loosest: float  # the largest variance of any sample's fitted log odds

    @property
    def se(self) -> float:
        """The standard error of the last coefficient."""
        return 1 / float(self.lower[-1, -1])


def _evaluate(x: np.ndarray, is_case: np.ndarray, beta: np.ndarray) -> _Point:
    """Return the _Point at beta. Raise LinAlgError if the information is singular there."""
    fits = SampleFits(x, is_case)
    sums = fits.newton_step(PairTerms.none(len(is_case)), np.zeros(len(is_case)), beta[None])
    lower = np.linalg.cholesky(sums.grams[0, :-1, :-1].T)  # which reads only the lower triangle
    value = sums.likelihoods[0] + np.log(lower.diagonal()).sum()
    gradient, curvature, loosest = fits.penalised_slopes(beta, np.linalg.inv(lower))
    return _Point(beta, float(value), gradient, curvature, lower, loosest)


def _loosest_direction(x: np.ndarray, point: _Point, n_null: int) -> tuple[np.ndarray, float]:
    """Find the sample whose log odds have the largest variance under the null model.

    Return the cheapest change of the coefficients that raises them by 1, and that variance.
    """
    inverse = np.linalg.inv(point.lower[:n_null, :n_null])
    standardised = inverse @ x[:n_null]
    variances = np.einsum("ts,ts->s", standardised, standardised)
    sample = variances.argmax()
    direction = np.zeros(len(x))
    direction[:n_null] = standardised[:, sample] @ inverse / variances[sample]
    return direction, float(variances[sample])


def _highest_null(x: np.ndarray, is_case: np.ndarray, rough: _Point, n_null: int) -> float:
    """Return the null model's highest maximum, given a rough fit."""
    highest = _climb(x, is_case, rough, n_null, POLISHED).value
    direction, variance = _loosest_direction(x, rough, n_null)
    for shift in SHIFTS[1:] if variance > LOOSE else ():
        with contextlib.suppress(np.linalg.LinAlgError):
            start = _evaluate(x, is_case, rough.beta + shift * direction)
            value = _climb(x, is_case, start, n_null, POLISHED).value
            if value > highest + HIGHER:
                highest = value
    return highest


def _climb(
    x: np.ndarray, is_case: np.ndarray, point: _Point, n_moving: int, tolerance: float
) -> _Point:
    """Return the maximum that is reached from a point by moving its first n_moving coefficients."""
    step = np.zeros(len(x))
    has_moved = True
    for _ in range(MOST_STEPS):
        if has_moved:
            gradient = point.gradient[:n_moving]
            step[:n_moving] = np.linalg.solve(point.curvature[:n_moving, :n_moving], gradient)
            if gradient @ step[:n_moving] < tolerance:
                break
            step *= min(1, LONGEST_STEP / abs(step @ x).max())
        else:
            step /= 2
        try:
            trial = _evaluate(x, is_case, point.beta + step)
            has_moved = trial.value >= point.value - ROUNDING * abs(point.value)
        except np.linalg.LinAlgError:
            has_moved = False
        if has_moved:
            point = trial
    return point

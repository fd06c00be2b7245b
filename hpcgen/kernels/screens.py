"""The screens that a test may choose, and the limits that they use on every device.

A screen is a cheap float32 bound on a score. It may pass too many tables but never too few, and the
host scores exactly whatever passes. docs/architecture.md explains the limits.
"""

import enum


class Screen(enum.Enum):
    """The bound by which a device drops tables. Each but the first is named after its score."""

    EVERYTHING = enum.auto()  # no bound: every table passes
    LOGISTIC = enum.auto()  # the Wald statistic
    FIRTH = enum.auto()  # the penalised likelihood ratio
    LINEAR = enum.auto()
    BOOST = enum.auto()
    K2 = enum.auto()
    MI = enum.auto()
    IG = enum.auto()
    ALPHA = enum.auto()  # BitEpi's alpha
    BETA = enum.auto()  # BitEpi's beta


# cuda/program.py copies every upper-case name of this module into the CUDA source.

# The limits of the two regressions.
MAX_STEPS = 10  # Newton steps, after which an undecided pair passes
SETTLED = 0.25  # a step that moves no cell's log odds by more is in Newton's quadratic range
FINISHED = 0.01  # after a step this small the bound gets no tighter
MIN_DETERMINANT = 1e-4  # of the Hessian scaled to a unit diagonal: float32 then holds 1%
MAX_LOG_ODDS = 40.0  # a pair passes once the log odds of a cell reach this size
MARGIN = 0.02  # for rounding, on the scale of z, both relative and absolute

# Rounding a trait at random moves its product with a unit vector by more than t steps with a chance
# of at most 2 exp(-2 t²), by Hoeffding's inequality. A pair's fit rests on four such products, and
# the chance that any of them moves by more than this is below 1e-15.
ROUNDING_SLACK = 4.3

# The further limits of Firth's test.
MAX_NULL_STEPS = 4  # Newton steps in the fit of the main effects
NULL_SETTLED = 0.5  # that fit stops once a step would take less than this from the statistic
LEAST_CONCAVITY = 0.1  # below this the bound at the null model is not used
LONGEST_MOVE = 2.0  # a step is shortened so that it moves no cell's log odds by more
NEAR_MOVE = 0.5  # a climb whose next step moves no cell's log odds by more is near its top
# Near the top, the statistic is taken to rise by less than REMAINING_GAIN times the gain that the
# next step promises, plus FIRTH_MARGIN, which allows for a second maximum made by the penalty.
REMAINING_GAIN = 4.0
FIRTH_MARGIN = 4.0
LIKELIHOOD_ROUNDING = 2e-6  # float32's error in a likelihood, for each sample and each unit of it

# The limits of the scores that are sums over cells.
SHARE_MARGIN = 3e-6  # float32's error in a mean over the samples of logarithms or shares
FACTORIAL_MARGIN = 0.004  # the error of Stirling's formula, as we adjust it, in a cell of K2

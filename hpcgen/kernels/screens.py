"""The limits of the float32 screens, on every device. docs/architecture.md says why."""

MAX_STEPS = 10
SETTLED = 0.25  # a step that moves no cell's log odds by more is in Newton's quadratic range
FINISHED = 0.01  # after a step this small the bound gets no tighter
MIN_DETERMINANT = 1e-4  # of the Hessian scaled to a unit diagonal: float32 then holds 1%
MAX_LOG_ODDS = 40.0
MARGIN = 0.02  # for rounding, on the scale of z, both relative and absolute

SHARE_MARGIN = 3e-6  # float32's error in a mean over the samples of logarithms or shares
FACTORIAL_MARGIN = 0.004  # the error of Stirling's formula, as we adjust it, in a cell of K2

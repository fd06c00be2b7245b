"""The verdict on a finding, from its tests."""

import math

from hpcgen.methods.epistasis import chi_square

INTERACTION = "interaction"
SCALE = "scale"
SINGLE_VARIANT = "single-variant"
SUGGESTIVE = "suggestive"
VERDICTS = INTERACTION, SCALE, SINGLE_VARIANT, SUGGESTIVE

# A finding just past the threshold would fail any retest half the time. So it also survives one in
# which it keeps this fraction of its chi-square.
_KEPT_FRACTION = 0.8


def verdict(score: float, conditional: float, rank: float, threshold: float) -> str:
    """Return the verdict on a significant finding. Each argument is a -log10 P."""

    def survives(before: float, after: float) -> bool:
        least = _KEPT_FRACTION * chi_square.of_log10p(before)
        return after >= threshold or chi_square.of_log10p(after) >= least

    if not survives(score, conditional):
        return SINGLE_VARIANT
    if not math.isnan(rank) and not survives(conditional, rank):
        return SCALE
    return INTERACTION

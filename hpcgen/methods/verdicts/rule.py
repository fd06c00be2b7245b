"""The verdict on a finding, from its tests."""

import math

from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.verdicts.retests import Retested

INTERACTION = "interaction"
SCALE = "scale"
SINGLE_VARIANT = "single-variant"
SUGGESTIVE = "suggestive"
VERDICTS = INTERACTION, SCALE, SINGLE_VARIANT, SUGGESTIVE

# A finding just past the threshold would fail any retest half the time. So it also survives one in
# which it keeps this fraction of its chi-square.
_KEPT_FRACTION = 0.8


def verdict(score: float, retested: Retested, share_retested: float, threshold: float) -> str:
    """Return the verdict on a significant finding. The score and the threshold are -log10 P.

    share_retested is the share of the finding's samples that the retests could use.
    """

    def survives(before: float, after: float, share: float) -> bool:
        least = _KEPT_FRACTION * share * chi_square.of_log10p(before)
        return after >= threshold or chi_square.of_log10p(after) >= least

    if not survives(score, retested.conditional, share_retested):
        return SCALE if retested.risk >= threshold else SINGLE_VARIANT
    if not math.isnan(retested.rank) and not survives(retested.conditional, retested.rank, 1):
        return SCALE
    return INTERACTION

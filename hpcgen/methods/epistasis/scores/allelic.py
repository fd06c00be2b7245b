"""PLINK's default --fast-epistasis: do two variants' alleles associate alike in both classes?"""

import numpy as np

from hpcgen.methods.epistasis.interaction import CandidateTables, ChiSquareTest, Scores
from hpcgen.methods.epistasis.tables import allelic_effect


class Test(ChiSquareTest):
    """The chi-square of the difference between the classes' log odds ratios of alleles."""

    def evaluate(self, found: CandidateTables) -> Scores:
        control_effect, control_variance = allelic_effect(found.tables[:, 0])
        case_effect, case_variance = allelic_effect(found.tables[:, 1])
        has_both = found.tables.sum(axis=2).min(axis=1) > 0
        statistic = (case_effect - control_effect) ** 2 / (control_variance + case_variance)
        return Scores(np.where(has_both, statistic, np.nan))

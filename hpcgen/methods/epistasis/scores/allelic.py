"""PLINK's default --fast-epistasis: do two variants' alleles associate alike in both classes?"""

import numpy as np

from hpcgen.methods.epistasis.interaction import CandidateTables, ChiSquareTest, Scores
from hpcgen.methods.epistasis.tables import allelic_effect


class Test(ChiSquareTest):
    def evaluate(self, found: CandidateTables) -> Scores:
        (controls, v0), (cases, v1) = map(allelic_effect, found.tables.swapaxes(0, 1))
        has_both = found.tables.sum(axis=2).min(axis=1) > 0
        return Scores(np.where(has_both, (cases - controls) ** 2 / (v0 + v1), np.nan))

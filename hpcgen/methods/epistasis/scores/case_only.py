"""Do two variants' alleles associate among the cases? Near ones would, and are left out."""

import numpy as np

from hpcgen.methods.epistasis.interaction import CandidateTables, ChiSquareTest, Scores
from hpcgen.methods.epistasis.tables import allelic_effect, margins


class Test(ChiSquareTest):
    default_distance = 1000.0
    plink_suffix = "co"

    def evaluate(self, found: CandidateTables) -> Scores:
        effect, variance = allelic_effect(found.tables[:, 1])
        # With one allele among the cases, the halves added to empty cells would make a hit.
        genotypes = margins(found.tables[:, 1], 2, 1)
        varies = [(g[:, 0] + g[:, 1] > 0) & (g[:, 1] + g[:, 2] > 0) for g in genotypes]
        return Scores(np.where(varies[0] & varies[1], effect**2 / variance, np.nan))

    def samples_used(self, tables: np.ndarray) -> np.ndarray:
        return tables[:, 1]

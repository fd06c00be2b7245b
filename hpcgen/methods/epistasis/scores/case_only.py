"""Do two variants' alleles associate among the cases? Near ones would, and are left out."""

import numpy as np

from hpcgen.methods.epistasis.interaction import ChiSquareTest, Found, Scores
from hpcgen.methods.epistasis.tables import allelic_effect


class Test(ChiSquareTest):
    default_distance = 1000.0
    plink_suffix = "co"

    def evaluate(self, found: Found) -> Scores:
        effect, variance = allelic_effect(found.tables[:, 1])
        return Scores(effect**2 / variance)

    def samples_used(self, tables: np.ndarray) -> np.ndarray:
        return tables[:, 1]

"""BitEpi's alpha: the gain in purity over the best set of one variant fewer."""

import numpy as np

from hpcgen.kernels.screens import Screen
from hpcgen.methods.epistasis.interaction import CandidateTables, InteractionTest, Scores
from hpcgen.methods.epistasis.tables import margins, purity


class Test(InteractionTest):
    """A table's purity, less the highest purity that is left when one variant is summed out."""

    skip_reasons = ("no_samples",)
    screen = Screen.ALPHA

    def evaluate(self, found: CandidateTables) -> Scores:
        subsets = map(purity, margins(found.tables, self.order, self.order - 1))
        return Scores(purity(found.tables) - np.max(list(subsets), axis=0))

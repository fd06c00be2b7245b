"""BitEpi's beta: the mean purity of the genotype cells."""

from hpcgen.kernels.screens import Screen
from hpcgen.methods.epistasis.interaction import CandidateTables, InteractionTest, Scores
from hpcgen.methods.epistasis.tables import purity


class Test(InteractionTest):
    """The purity of a table's cells, averaged with their sizes as weights."""

    skip_reasons = ("no_samples",)
    screen = Screen.BETA

    def evaluate(self, found: CandidateTables) -> Scores:
        return Scores(purity(found.tables))

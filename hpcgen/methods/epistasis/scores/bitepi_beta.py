"""BitEpi's beta: the mean purity of the genotype cells."""

from hpcgen.methods.epistasis.interaction import CandidateTables, InteractionTest, Scores
from hpcgen.methods.epistasis.tables import purity


class Test(InteractionTest):
    skip_reasons = ("no_samples",)
    screen = "beta"

    def evaluate(self, found: CandidateTables) -> Scores:
        return Scores(purity(found.tables))

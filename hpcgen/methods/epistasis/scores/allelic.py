"""PLINK's default --fast-epistasis: do two variants' alleles associate alike in both classes?"""

from hpcgen.methods.epistasis.interaction import ChiSquareTest, Found, Scores
from hpcgen.methods.epistasis.tables import allelic_effect


class Test(ChiSquareTest):
    def evaluate(self, found: Found) -> Scores:
        (controls, v0), (cases, v1) = map(allelic_effect, found.tables.swapaxes(0, 1))
        return Scores((cases - controls) ** 2 / (v0 + v1))

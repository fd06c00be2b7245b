"""BOOST (Wan et al. 2010): the deviance of the log-linear model with no three-way term."""

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.kernels.screens import Screen
from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.interaction import CandidateTables, LogPTest, Scores
from hpcgen.methods.epistasis.tables import margins
from hpcgen.methods.guards import firth
from hpcgen.methods.guards.designs import Design

_deviances = Kernel("hpcgen.methods.epistasis.loglinear_fit", "deviances")


class Test(LogPTest):
    """BOOST's likelihood-ratio test, which has 1, 2 or 4 degrees of freedom."""

    skip_reasons = ("one_genotype",)
    screen = Screen.BOOST
    design = Design.PAIR_WITH_DOMINANCE
    notes_separation = False  # its screen drops such tables

    def evaluate(self, found: CandidateTables) -> Scores:
        # The degrees of freedom are the product of each variant's observed genotypes less one.
        pooled = margins(found.tables.sum(axis=1), 2, 1)
        first, second = (np.count_nonzero(genotypes, axis=1) - 1 for genotypes in pooled)
        df = first.clip(min=0) * second
        statistic = np.empty(len(first))
        _deviances(found.tables.reshape(-1, 2, 3, 3), statistic)
        scores = np.where(df > 0, chi_square.log10p(statistic, df), np.nan)
        return Scores(scores, statistic, df=df)

    def guard(self, found: CandidateTables) -> np.ndarray:
        """Return -log10 P of Firth's test of the same terms, as far as the cells estimate them."""
        fits = firth.of_tables(self.design, found.tables)
        return chi_square.log10p(fits.stat, fits.df)

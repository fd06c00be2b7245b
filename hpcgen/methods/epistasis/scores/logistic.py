"""The product term in a logistic model.

STAT is its Wald chi-square, as in PLINK's --epistasis, and P is that of Firth's penalised
likelihood ratio.
"""

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.kernels.screens import Screen
from hpcgen.methods.epistasis.interaction import CandidateTables, ChiSquareTest, Scores, Setup
from hpcgen.methods.guards import firth
from hpcgen.methods.guards.designs import Design

RANK_DEFICIENT, NOT_CONVERGED, CONVERGED = range(3)  # the outcomes of a fit

_FITS = {
    2: Kernel("hpcgen.methods.epistasis.logistic_fit", "fit_pairs"),
    3: Kernel("hpcgen.methods.epistasis.logistic_fit", "fit_triples"),
}


class Test(ChiSquareTest):
    """The test of the product of all the variants. Only pairs have a screen."""

    orders = (2, 3)
    column_names = ("BETA", "SE", "OR", "STAT", "DF", "P", "LOG10P")
    skip_reasons = ("rank_deficient", "not_converged")

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if self.order == 2:
            self.screen = Screen.FIRTH if setup.is_guarded else Screen.LOGISTIC
            self.exact_seconds = 2e-6
        else:
            self.screen = Screen.EVERYTHING
            self.exact_seconds = 1e-5
            self.design = Design.TRIPLE
            self.notes_separation = False

    def evaluate(self, found: CandidateTables) -> Scores:
        outcomes = np.empty(len(found.tables), np.int8)
        beta, precision = np.empty((2, len(found.tables)))
        _FITS[self.order](found.tables, outcomes, beta, precision)
        wald = beta * beta * precision
        return Scores(wald, beta=beta, se=1 / np.sqrt(precision), failures=outcomes)

    def final_scores(self, found: CandidateTables, cutoff: float) -> Scores:
        """Return Firth's scores, which replace the Wald test's unless the search is nominal."""
        if not self.setup.is_guarded:
            return self.evaluate(found)
        fits = firth.of_tables(self.design, found.tables, cutoff)
        is_deficient = fits.rank < 2**self.order
        scores = np.where(is_deficient | (fits.df == 0), np.nan, fits.stat)

        # Only the tables that are kept need the usual fit. A separated one keeps Firth's effect.
        kept = np.flatnonzero(scores >= cutoff)
        usual = self.evaluate(found.take(kept))
        wald = np.full(len(scores), np.nan)
        wald[kept] = usual.score
        has_converged = ~np.isnan(usual.score)
        fits.beta[kept] = np.where(has_converged, usual.beta, fits.beta[kept])
        fits.se[kept] = np.where(has_converged, usual.se, fits.se[kept])
        failures = np.where(is_deficient, RANK_DEFICIENT, NOT_CONVERGED)
        return Scores(scores, wald, fits.beta, fits.se, failures=failures, nominal=wald)

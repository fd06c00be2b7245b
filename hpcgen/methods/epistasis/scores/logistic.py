"""The Wald chi-square of the product term in a logistic model, as in PLINK's --epistasis."""

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.kernels.screens import Screen
from hpcgen.methods.epistasis.interaction import CandidateTables, ChiSquareTest, Scores, Setup

RANK_DEFICIENT, NOT_CONVERGED, CONVERGED = range(3)  # the outcomes of a fit

_FITS = {
    2: Kernel("hpcgen.methods.epistasis.logistic_fit", "fit_pairs"),
    3: Kernel("hpcgen.methods.epistasis.logistic_fit", "fit_triples"),
}


class Test(ChiSquareTest):
    """The Wald test of the product of all the variants. Only pairs have a screen."""

    orders = (2, 3)
    column_names = ("BETA", "SE", "OR", "STAT", "DF", "P", "LOG10P")
    skip_reasons = ("rank_deficient", "not_converged")

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if self.order == 2:
            self.screen = Screen.LOGISTIC
            self.exact_seconds = 2e-6
        else:
            self.screen = Screen.EVERYTHING
            self.exact_seconds = 1e-5

    def evaluate(self, found: CandidateTables) -> Scores:
        outcomes = np.empty(len(found.tables), np.int8)
        beta, precision = np.empty((2, len(found.tables)))
        _FITS[self.order](found.tables, outcomes, beta, precision)
        wald = beta * beta * precision
        return Scores(wald, beta=beta, se=1 / np.sqrt(precision), failures=outcomes)

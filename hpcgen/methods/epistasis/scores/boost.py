"""BOOST (Wan et al. 2010): the deviance of the log-linear model with no three-way term."""

import math

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.kernels.screens import Screen
from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.interaction import CandidateTables, LogPTest, Scores
from hpcgen.methods.epistasis.tables import margins

_deviances = Kernel("hpcgen.methods.epistasis.loglinear_fit", "deviances")


class Test(LogPTest):
    """BOOST's likelihood-ratio test, which has 1, 2 or 4 degrees of freedom."""

    skip_reasons = ("one_genotype",)
    screen = Screen.BOOST

    def evaluate(self, found: CandidateTables) -> Scores:
        # The degrees of freedom are the product of each variant's observed genotypes less one.
        pooled = margins(found.tables.sum(axis=1), 2, 1)
        first, second = (np.count_nonzero(genotypes, axis=1) - 1 for genotypes in pooled)
        df = first.clip(min=0) * second
        statistic = np.empty(len(first))
        _deviances(found.tables.reshape(-1, 2, 3, 3), statistic)
        # With two or four degrees of freedom, -log10 P has a closed form.
        scores = (statistic / 2 - (df == 4) * np.log1p(statistic / 2)) / math.log(10)
        scores[df == 1] = chi_square.tail(statistic[df == 1])[1]
        scores[df == 0] = np.nan
        return Scores(scores.clip(min=0), statistic, df=df)

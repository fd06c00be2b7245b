"""BOOST (Wan et al. 2010): the deviance of the log-linear model with no three-way term."""

import math

import numpy as np

from hpcgen.kernels.native import Kernel
from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.interaction import CandidateTables, LogPTest, Scores
from hpcgen.methods.epistasis.tables import margins

_deviances = Kernel("hpcgen.methods.epistasis.loglinear_fit", "deviances")


class Test(LogPTest):
    skip_reasons = ("one_genotype",)
    screen = "boost"

    def evaluate(self, found: CandidateTables) -> Scores:
        pooled = margins(found.tables.sum(axis=1), 2, 1)
        first, second = (np.count_nonzero(genotypes, axis=1) - 1 for genotypes in pooled)
        df, statistic = first.clip(min=0) * second, np.empty(len(first))
        _deviances(found.tables.reshape(-1, 2, 3, 3), statistic)
        scores = (statistic / 2 - (df == 4) * np.log1p(statistic / 2)) / math.log(10)
        scores[df == 1] = chi_square.tail(statistic[df == 1])[1]
        scores[df == 0] = np.nan
        return Scores(scores.clip(min=0), statistic, df=df)

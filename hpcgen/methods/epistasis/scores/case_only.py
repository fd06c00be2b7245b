"""The case-only test: do two variants' alleles associate among the cases?

Variants that lie near each other would do so anyway, and are left out by default.
"""

import numpy as np

from hpcgen.methods.epistasis.interaction import CandidateTables, ChiSquareTest, Scores
from hpcgen.methods.epistasis.tables import allele_pairs, allelic_effect, margins


class Test(ChiSquareTest):
    """The chi-square of the log odds ratio of two variants' alleles among the cases."""

    default_distance = 1000.0
    plink_suffix = "co"

    def evaluate(self, found: CandidateTables) -> Scores:
        effect, variance = allelic_effect(found.tables[:, 1])
        # With one allele among the cases, the halves added to empty cells would make a hit.
        genotypes = margins(found.tables[:, 1], 2, 1)
        both_vary = _has_both_alleles(genotypes[0]) & _has_both_alleles(genotypes[1])
        return Scores(np.where(both_vary, effect**2 / variance, np.nan))

    def guard(self, found: CandidateTables) -> np.ndarray:
        """Return the likelihood-ratio chi-square of the cases' two by two table of alleles."""
        # A case has two haplotypes, which are shared out over its four pairs of alleles.
        seen = allele_pairs(found.tables[:, 1]).reshape(-1, 2, 2) / 2
        expected = seen.sum(axis=2, keepdims=True) * seen.sum(axis=1, keepdims=True)
        expected /= seen.sum(axis=(1, 2), keepdims=True)
        ratios = np.where(seen > 0, seen / expected, 1)
        return (4 * seen * np.log(ratios)).sum(axis=(1, 2)).clip(min=0)

    def samples_used(self, tables: np.ndarray) -> np.ndarray:
        return tables[:, 1]


def _has_both_alleles(genotypes: np.ndarray) -> np.ndarray:
    """Return whether both alleles occur in each row of genotype counts, (n, 3)."""
    none, one, two = genotypes.T
    return (none + one > 0) & (one + two > 0)

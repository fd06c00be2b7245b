"""The case-only test: do two variants' alleles associate among the cases?

Variants that lie near each other would do so anyway, and are left out by default.
"""

import numpy as np

from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.interaction import CandidateTables, ChiSquareTest, Scores
from hpcgen.methods.epistasis.tables import allele_pairs, allelic_effect, margins

_LINKED_P = 0.01  # at which the controls show that two variants are not independent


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
        """Return the likelihood-ratio chi-square of the cases' two by two table of alleles.

        The test takes the variants to be independent in the population. Where the controls show
        the same association as the cases, they are not, so Firth's test must pass the pair too.
        """
        controls, cases = found.tables[:, 0], found.tables[:, 1]
        statistics = _allelic_ratio(cases)
        is_alike = allelic_effect(controls)[0] * allelic_effect(cases)[0] > 0
        is_linked = is_alike & (_allelic_ratio(controls) > chi_square.threshold(_LINKED_P))
        linked = np.flatnonzero(is_linked)
        statistics[linked] = np.minimum(statistics[linked], super().guard(found.take(linked)))
        return statistics

    def samples_used(self, tables: np.ndarray) -> np.ndarray:
        return tables[:, 1]


def _allelic_ratio(cells: np.ndarray) -> np.ndarray:
    """Return the likelihood-ratio chi-square of two variants' alleles, given the cells (n, 9)."""
    # A sample has two haplotypes, which are shared out over its four pairs of alleles. That halves
    # their association, for which the factor of 2 allows.
    return 2 * chi_square.deviance(allele_pairs(cells).reshape(-1, 2, 2) / 2)


def _has_both_alleles(genotypes: np.ndarray) -> np.ndarray:
    """Return whether both alleles occur in each row of genotype counts, (n, 3)."""
    none, one, two = genotypes.T
    return (none + one > 0) & (one + two > 0)

"""On the root: which combinations are tested, from --set1, --set2, --pairs and the limits."""

import logging
import math
from typing import Any, NamedTuple

import numpy as np

from hpcgen.analyses.epistasis.options import EpistasisOptions
from hpcgen.data import alleles, runs
from hpcgen.data.dataset import VariantLabels
from hpcgen.errors import InputError, UsageError
from hpcgen.io.text import TextSource, quoted_list
from hpcgen.methods.epistasis.plans import Scope
from hpcgen.methods.epistasis.scoring import Limits
from hpcgen.units import counted

log = logging.getLogger(__name__)

_MOST_PREFIXES = 2**66  # so that task numbers fit 63 bits


class Selection(NamedTuple):
    """The combinations that a run tests. The root chooses them, and every rank gets a copy."""

    scope: Scope
    # The dataset's index of each variant in the scope. With sets, those only in set 1 come first,
    # then those in both, and then those only in set 2.
    indices: np.ndarray
    pairs: np.ndarray | None  # (pairs, 2) indices, if only those of --pairs are tested
    limits: Limits
    n_corrected_for: int  # the tests over which Bonferroni's threshold shares out the error rate
    signs: np.ndarray | None = None  # the sign that --pairs gives each pair's BETA, or 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the indices as runs of consecutive ones, which makes the broadcast small."""
        return _from_runs, (self.scope, runs.of(self.indices), *self[2:])

    @property
    def bonferroni(self) -> float:
        return 0.05 / self.n_corrected_for

    def listed_signs(self, pairs: np.ndarray) -> np.ndarray:
        """Return the sign that the list gives BETA, or else 0, for some of its pairs (n, 2)."""
        assert self.pairs is not None
        assert self.signs is not None
        to_key = np.array([2**32, 1])
        return self.signs[np.searchsorted(self.pairs @ to_key, pairs @ to_key)]

    @property
    def n_tests(self) -> int:
        return self.scope.n_tests if self.pairs is None else len(self.pairs)


def _from_runs(scope: Scope, index_runs: np.ndarray, *others: Any) -> Selection:
    """Return a Selection that was sent to this rank."""
    return Selection(scope, runs.expanded(index_runs), *others)


def select(labels: VariantLabels, options: EpistasisOptions) -> Selection:
    scope, indices = _find_scope(labels, options)
    pairs = signs = None
    n_corrected_for = scope.n_tests
    if options.pairs:
        pairs, signs, n_listed = _find_pairs(labels, options.pairs)
        if options.replicate:
            n_corrected_for = n_listed
    limits = Limits(options.min_cell, options.max_r2, 1000 * (options.min_distance or 0))
    if limits.min_distance:
        limits = limits._replace(loci=labels.loci)
    return Selection(scope, indices, pairs, limits, n_corrected_for, signs)


def _find_scope(labels: VariantLabels, options: EpistasisOptions) -> tuple[Scope, np.ndarray]:
    order = options.order
    scope = Scope.whole(order, len(labels))
    indices = np.arange(len(labels), dtype=np.int32)
    if options.set1:
        in_first = _members(labels, "--set1", options.set1)
        in_second = np.ones(len(labels), bool)
        if options.set2:
            in_second = _members(labels, "--set2", options.set2)
        only_first = indices[in_first & ~in_second]
        in_both = indices[in_first & in_second]
        only_second = indices[in_second & ~in_first]
        indices = np.concatenate([only_first, in_both, only_second])
        scope = Scope(order, len(indices), len(only_first) + len(in_both), len(only_first))

    if not scope.n_tests:
        raise InputError(
            f"With {counted(len(indices), 'variant')} left, there is no combination of {order}. "
            "Check the genotypes, the filters and any sets."
        )
    if math.comb(len(indices), order - 1) > _MOST_PREFIXES:
        raise UsageError(
            f"{scope.n_tests:.1e} tests would never end. Use fewer variants, with --extract."
        )
    return scope, indices


def _members(labels: VariantLabels, flag: str, listing: TextSource) -> np.ndarray:
    """Return a bool for each analysed variant, which says whether a set has it."""
    is_listed, are_ranges = labels.qc.read_list(listing, is_one_set=True)
    is_member = is_listed[labels.numbers]
    if not is_member.any():
        problem = f"No range in {listing} holds" if are_ranges else f"No ID in {listing} is of"
        raise InputError(f"{problem} an analysed variant. Check it, and the filters.")
    log.info("%s %s has %s.", flag, listing, counted(int(is_member.sum()), "analysed variant"))
    return is_member


def _find_pairs(labels: VariantLabels, listing: TextSource) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the pairs that can be tested, their signs, and the number listed.

    The labels' alleles are aligned with the list's.
    """
    from hpcgen.io import lists  # which is large, and most runs have no list

    pairs, unknown, listed_alleles, signs = lists.listed_pairs(listing, labels.ids)
    which = f"variants that are not analysed, such as {quoted_list(unknown, 1)}"
    if not len(pairs):
        exception = f", but for those with {which}" if unknown else ""
        raise InputError(f"{listing} has no pair{exception}. Check it, and the filters.")
    if unknown:
        log.warning("Left out: %s of %s with %s.", counted(len(unknown), "pair"), listing, which)
    unmatched = alleles.align(labels, listed_alleles, listing)
    signs[np.isin(pairs, unmatched).any(axis=1)] = 0
    return pairs, signs, len(pairs) + len(unknown)

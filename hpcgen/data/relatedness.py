"""On the root: what a sample of the calls says about a mixed model's samples and matrices.

It shows whether a kinship with no IDs has its rows in the samples' order, and which samples are
there twice.
"""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hpcgen.data.qc import QualityControl
from hpcgen.data.spot_checks import evenly_spaced, is_common, read_copies, some_samples
from hpcgen.errors import InputError
from hpcgen.io.codes import MISSING
from hpcgen.io.kinship import INDEX_OF_A_FRAME
from hpcgen.io.text import quoted, quoted_list
from hpcgen.units import counted

if TYPE_CHECKING:
    from hpcgen.io.relationships import Relationship

log = logging.getLogger(__name__)

_VARIANTS = 4000  # that are read
_FEWEST_VARIANTS = 20  # common ones, that can show relatedness
_SAMPLES = 600  # whose pairs are compared
_FEWEST_SAMPLES = 12
_CLEAR = 6  # standard errors by which a correlation must pass 0
_SHORTEST_REGION = 10**7  # bases. In a shorter one, linkage would pass for relatedness.

_DUPLICATE_VARIANTS = 500  # at which samples are compared
_FEWEST_DUPLICATE_VARIANTS = 50  # with fewer, two samples may agree by chance
_DUPLICATE_DISTANCE = 0.05  # as a share of the distance between two random samples
_BAND_ROWS = 256
_NAMED_DUPLICATES = 10


class _Agreement(NamedTuple):
    """How a matrix compares with the kinship of the genotypes. The numbers are correlations."""

    correlation: float  # over the pairs of samples
    least: float | None  # that a matrix in the right order has; None if no relatedness shows
    misplaced: np.ndarray  # the indices of the samples whose rows clearly belong to others


def check_order(
    qc: QualityControl, relationship: Relationship, matrix: np.ndarray, kinds: list[str]
) -> None:
    """Refuse a matrix of the analysed samples that the genotypes contradict.

    It may be of any of these kinds, of which the first is the likeliest.
    """
    path = relationship.path
    chosen = some_samples(len(matrix), _SAMPLES)
    samples = qc.samples.numbers[chosen]
    iids = qc.genotypes.samples.iid
    rows = relationship.places[samples]

    # The samples that these rows would belong to, in the orders that programs often leave.
    owners = {"as given": samples}
    if relationship.places.min() >= 0 and relationship.places.max() < len(iids):
        owners["reversed"] = len(iids) - 1 - rows
        owners["sorted by ID"] = np.argsort(iids, stable=True)[rows]
    variants = _spread_variants(qc, _VARIANTS)
    all_copies = read_copies(qc.genotypes.calls, variants, np.concatenate(list(owners.values())))
    is_used = is_common(all_copies[:, : len(samples)])
    copies = dict(zip(owners, np.hsplit(all_copies[is_used], len(owners)), strict=True))
    if is_used.sum() < _FEWEST_VARIANTS or len(samples) < _FEWEST_SAMPLES:
        log.info("There are too few calls to check the order of %s.", path)
        return

    # Compare the matrix with the kinship of those calls, and keep the kind that agrees best.
    given = _pair_effects(matrix[np.ix_(chosen, chosen)])
    if not given.any():  # then every order is as good
        return
    genome = _GenomeHalves(qc, variants[is_used])
    agreements = {kind: genome.compare(given, copies["as given"], kind) for kind in kinds}
    kind = max(kinds, key=lambda kind: agreements[kind].correlation)
    correlation, _, misplaced = agreements[kind]
    least = agreements[kinds[0]].least
    clear = _CLEAR * _standard_error(len(samples))

    def refusal(problem: str) -> InputError:
        if relationship.wanted_listing == INDEX_OF_A_FRAME:
            cure = "Give it as a DataFrame whose index and columns are the samples' IDs."
        else:
            cure = (
                "A file of IDs beside it settles the matter: list the sample of each row in "
                f"{relationship.wanted_listing}, one to a line."
            )
        return InputError(
            f"{path} does not name its samples, and disagrees with the genotypes: {problem}. {cure}"
        )

    # Refuse it if another order fits better, if it agrees too little, or if some rows are swapped.
    for order in list(owners)[1:]:
        other = _correlation(given, _pair_effects(_kinship(copies[order], kind)))
        # Fisher's transformation, on which a gain counts alike for low and high correlations.
        as_given, reordered = np.arctanh(np.clip([correlation, other], 0, 0.999))
        if reordered - as_given > max(clear, 0.15):
            raise refusal(
                f"it fits them better in another order, with the samples {order} (a correlation of "
                f"{other:.2f} against {correlation:.2f})"
            )
    if correlation < -clear or (least is not None and correlation < least):
        raise refusal(
            f"its correlation with their kinship is {correlation:.2f}. It is in another order, or "
            "it is an inverse or holds distances, in which case give the kinship itself"
        )
    if len(misplaced) > 1:
        names = quoted_list(iids[samples[misplaced]].tolist())
        raise refusal(f"it is in another order, since the rows of {names} fit other samples")

    if correlation > clear:
        log.info("%s agrees with the genotypes, with a correlation of %.2f.", path, correlation)
    else:
        log.info("The genotypes show too little relatedness to check the order of %s.", path)


class _GenomeHalves:
    """Some variants in two halves. Where the halves' kinships agree, the samples are related."""

    def __init__(self, qc: QualityControl, variants: np.ndarray) -> None:
        chromosomes = qc.chromosomes.numbers()[variants]
        positions = qc.genotypes.variants.position[variants]
        boundaries = 1 + np.flatnonzero(np.diff(chromosomes))
        self._cut = len(variants) // 2
        if len(boundaries):  # so that no linkage joins the halves
            self._cut = int(boundaries[abs(boundaries - self._cut).argmin()])
        self._is_one_chromosome = not len(boundaries) and positions.max() > 0
        self._is_one_region = self._is_one_chromosome and np.ptp(positions) < _SHORTEST_REGION

    def compare(self, given: np.ndarray, copies: np.ndarray, kind: str) -> _Agreement:
        """Compare a matrix's pair effects with the kinship of copies (variants, samples)."""
        whole = _pair_effects(_kinship(copies, kind))
        correlation = _correlation(given, whole)
        halves = [_pair_effects(_kinship(half, kind)) for half in np.vsplit(copies, [self._cut])]
        between_halves = _correlation(*halves)
        error = _standard_error(len(given))
        if self._is_one_region or between_halves < max(_CLEAR * error, 0.05):
            return _Agreement(correlation, None, np.empty(0, int))

        # The Spearman-Brown formula gives the share of the whole kinship's variance that is not
        # noise. A matrix from a pedigree or from other markers agrees with only a part of that.
        reliability = 2 * between_halves / (1 + between_halves)
        least = min(0.3 * reliability**0.5, 0.5 * reliability)
        if self._is_one_chromosome or kind != "a":  # a true matrix may then agree but little
            return _Agreement(correlation, min(least, 3 * error), np.empty(0, int))
        return _Agreement(correlation, least, _misplaced(given, whole))


def _misplaced(given: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return the samples whose given row fits another sample's found row, and not their own."""
    given_sizes = np.linalg.norm(given, axis=1)
    found_sizes = np.linalg.norm(found, axis=1)
    cosines = given @ found.T / np.maximum(np.outer(given_sizes, found_sizes), 1e-300)
    best = cosines.max(axis=1)
    # A small row is mostly noise, and among few samples some rows fit by chance.
    is_telling = best > max(0.6, _CLEAR / len(given) ** 0.5)
    for sizes in given_sizes, found_sizes:
        is_telling &= sizes**2 > np.mean(sizes**2) / 4
    return np.flatnonzero(is_telling & (cosines.diagonal() < best / 4))


def _spread_variants(qc: QualityControl, n_wanted: int) -> np.ndarray:
    """Return the numbers of variants that are spread over the autosomes, whatever the filters."""
    autosomal = np.flatnonzero(~qc.chromosomes.on(["X", "Y", "MT"]))
    return autosomal[evenly_spaced(len(autosomal), n_wanted)]


def _centred(values: np.ndarray, is_called: np.ndarray) -> np.ndarray:
    """Return float32 (variants, samples): the values less each variant's mean, or 0 if missing."""
    means = values.sum(axis=1, where=is_called) / np.maximum(1, is_called.sum(axis=1))
    return np.where(is_called, values - means[:, None].astype(np.float32), np.float32(0))


def _kinship(copies: np.ndarray, kind: str) -> np.ndarray:
    """Return a kinship of some kind, such as a or ad, up to its scale."""
    product = np.ones((copies.shape[1], copies.shape[1]))
    for letter in kind:
        coded = _centred(copies if letter == "a" else copies == 1, copies != MISSING)
        product *= coded.T @ coded
    return product


def _pair_effects(matrix: np.ndarray) -> np.ndarray:
    """Return a matrix without its diagonal, and without each sample's own effect on its pairs.

    Estimators differ in those two, and agree in what is left. That is 0 if it is only rounding.
    """
    n = len(matrix)
    effects = matrix - np.diag(matrix.diagonal())
    sums = effects.sum(axis=1)
    effects -= (sums[:, None] + sums) / (n - 2) - sums.sum() / ((n - 1) * (n - 2))
    np.fill_diagonal(effects, 0)
    return np.where(abs(effects) > 1e-9 * abs(matrix).max(), effects, 0)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the correlation of two matrices of pair effects, or 0 if either has none."""
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.vdot(first, second) / scale) if scale else 0.0


def _standard_error(n_samples: int) -> float:
    """Return the standard error of that correlation, if the matrices are unrelated."""
    return (n_samples * (n_samples - 3) / 2) ** -0.5


def warn_of_duplicates(qc: QualityControl, samples: np.ndarray, trait: np.ndarray) -> None:
    """Warn of analysed samples that have an earlier one's trait, and nearly all of its calls.

    A mixed model takes such a pair for proof that the trait has no residual variance.
    """
    _, group_of, group_sizes = np.unique(trait, return_inverse=True, return_counts=True)
    if group_sizes.max() < 2:
        return
    variants = _spread_variants(qc, _VARIANTS)
    calls = qc.genotypes.calls
    some = samples[some_samples(len(samples), _SAMPLES)]
    variants = variants[is_common(read_copies(calls, variants, some))]
    if len(variants) < _FEWEST_DUPLICATE_VARIANTS:
        return
    copies = read_copies(
        calls, variants[evenly_spaced(len(variants), _DUPLICATE_VARIANTS)], samples
    )
    is_called = copies != MISSING
    centred = _centred(copies, is_called)
    usual_distance = 2 * float(np.square(centred).sum()) / is_called.sum()

    original_of: dict[int, int] = {}
    for group in np.flatnonzero(group_sizes > 1):
        members = np.flatnonzero(group_of == group)
        found = _duplicates(centred[:, members], is_called[:, members], usual_distance)
        original_of |= {members[later]: members[earlier] for later, earlier in found}
    if not original_of:
        return

    iids = qc.genotypes.samples.iid[samples]
    pairs = [f"{quoted(iids[i])} of {quoted(iids[original_of[i]])}" for i in sorted(original_of)]
    listed = ", ".join(pairs[:_NAMED_DUPLICATES])
    if len(pairs) > _NAMED_DUPLICATES:
        listed += ", ..."
        log.info("All the duplicates: %s.", ", ".join(pairs))
    log.warning(
        f"Found {counted(len(pairs), 'duplicate')}, in both genotypes and trait: {listed}. They "
        "inflate the kinship's share of the variance. Unless they were measured separately, give "
        "the first of each pair to --remove."
    )


def _duplicates(
    centred: np.ndarray, is_called: np.ndarray, usual_distance: float
) -> list[tuple[int, int]]:
    """Return the index of each sample that repeats an earlier one, with that of the earliest.

    The distance of two samples is their mean squared difference where both have a call.
    """
    called = is_called.astype(np.float32)
    squares = np.square(centred)
    found = []
    for start in range(0, centred.shape[1], _BAND_ROWS):
        band = np.s_[:, start : start + _BAND_ROWS]
        so_far = np.s_[:, : start + _BAND_ROWS]
        n_shared = called[band].T @ called[so_far]
        sums = squares[band].T @ called[so_far] + called[band].T @ squares[so_far]
        sums -= 2 * centred[band].T @ centred[so_far]
        is_same = sums < _DUPLICATE_DISTANCE * usual_distance * n_shared
        is_same = np.tril(is_same & (n_shared >= _FEWEST_DUPLICATE_VARIANTS / 2), start - 1)
        for row in np.flatnonzero(is_same.any(axis=1)).tolist():
            found.append((start + row, int(is_same[row].argmax())))
    return found

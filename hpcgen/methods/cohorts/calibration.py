"""Fits the constant of model.py to exact solves for random terms, and measures what it misses."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.packing import MISSING
from hpcgen.methods.cohorts import proximal
from hpcgen.methods.cohorts.doubt import Doubt, Exposure
from hpcgen.methods.cohorts.lanczos import without
from hpcgen.methods.cohorts.markers import NONE, Markers
from hpcgen.methods.cohorts.model import Inverse
from hpcgen.methods.lmm.least_squares import imputed

BATCH = 2 * LANES  # terms
MOST_BATCHES = 8
# The number of one further batch, which is not random. Its first half is made of the rarest
# markers, and its second half of those that lack the most calls.
EXTREMES = MOST_BATCHES

_N_WINDOWS = 16  # from which variants are drawn, if each needs its window
_LEAST_LEFT = 1e-3  # a term of whose squares the covariates leave less is of no use

# A bound on the doubt is used as it is up to this size, at which it costs little power.
HARMLESS_DOUBT = 0.5

# Takes a strength, and returns the share of each term that is not absorbed; see proximal.py.
Shrinkage = Callable[[float], np.ndarray | float]


@dataclass(frozen=True)
class Terms(ABC):
    """Random terms of the kind that will be tested. They come in numbered batches.

    Relatives share less of a dominance term than of an additive one, so the two would have
    different constants. A test with both is calibrated on an even mixture of its terms.
    """

    markers: Markers
    read: proximal.Copies
    seed: int
    has_dominance: bool

    @abstractmethod
    def members(self, batch: int) -> np.ndarray:
        """Return the indices of each term's markers, as (terms, variants)."""

    def rows(self, batch: int) -> np.ndarray:
        """Return a batch as (terms, samples). With dominance, the odd rows are dominance terms."""
        rows = np.empty((BATCH, self.markers.n_samples), np.float32)
        for place, (index,) in enumerate(self.members(batch)):
            codings = self._codings(index)
            rows[place] = codings[place % len(codings)]
        return rows

    def left_out(self, batch: int) -> np.ndarray:
        """Return, for each term of a batch, the chromosome that its kinship lacks, or NONE."""
        return np.full(BATCH, NONE)

    def shrinkage(self, batches: Iterable[int], directions: np.ndarray) -> Shrinkage:
        """Return what the kinship leaves of the terms of some batches, for any strength."""
        return lambda strength: 1.0

    def exposure(self, batches: Iterable[int]) -> Exposure:
        members = np.vstack(list(map(self.members, batches)))
        return Exposure.of(self.markers.counts[members], self.markers.n_samples)

    def _draw(self, batch: int, among: np.ndarray, order: int = 1) -> np.ndarray:
        """Return members() for terms that are made of some of the markers."""
        generator = np.random.default_rng([self.seed, batch])
        if batch != EXTREMES:
            return generator.choice(among, (order, BATCH)).T
        exposure = Exposure.of(self.markers.counts[among, None], self.markers.n_samples)
        halves = [among[np.argsort(-values, kind="stable")[: BATCH // 2]] for values in exposure]
        halves = [np.resize(half, BATCH // 2) for half in halves]
        return np.column_stack([np.roll(halves, shift, axis=1).ravel() for shift in range(order)])

    def _codings(self, index: int) -> np.ndarray:
        """Return a marker's centred copies as a row and, if the test has dominance, a second row.

        That row is the residual of its heterozygosity after regression on its copies.
        """
        copies = self.read(self.markers.numbers[[index]])
        codings = imputed(copies)
        if self.has_dominance:
            is_heterozygous = np.where(copies == MISSING, MISSING, copies == 1)
            codings = np.vstack([codings, _remainder(imputed(is_heterozygous)[0], codings)])
        return codings


@dataclass(frozen=True)
class PairProducts(Terms):
    """Products of random pairs of markers, with the two main effects regressed out."""

    def members(self, batch: int) -> np.ndarray:
        return self._draw(batch, np.arange(len(self.markers)), 2)

    def rows(self, batch: int) -> np.ndarray:
        rows = np.empty((BATCH, self.markers.n_samples), np.float32)
        for place, pair in enumerate(self.members(batch)):
            first, second = map(self._codings, pair)
            product = first[place % len(first)] * second[place // 2 % len(second)]
            rows[place] = _remainder(product, np.vstack([first, second]))
        return rows


@dataclass(frozen=True)
class LeftOutVariants(Terms):
    """Variants of some chromosomes, each under the kinship that lacks its own.

    If no marker is on those chromosomes, as for MT, any others serve.
    """

    chromosomes: list[int]

    def members(self, batch: int) -> np.ndarray:
        among = np.flatnonzero(np.isin(self.markers.chromosomes, self.chromosomes))
        return self._draw(batch, among if len(among) else np.arange(len(self.markers)))

    def left_out(self, batch: int) -> np.ndarray:
        return self.markers.chromosomes[self.members(batch)[:, 0]]


@dataclass(frozen=True)
class KinshipVariants(Terms):
    """Variants that are in the kinship. They are drawn from a few windows, which are costly."""

    def members(self, batch: int) -> np.ndarray:
        cores = np.arange(len(self.markers)) // proximal.CORE
        is_drawn = np.isin(cores, np.linspace(0, cores[-1], _N_WINDOWS).round())
        return self._draw(batch, np.flatnonzero(is_drawn | (batch == EXTREMES)))

    def shrinkage(self, batches: Iterable[int], directions: np.ndarray) -> Shrinkage:
        numbers = self.markers.numbers[np.vstack(list(map(self.members, batches)))[:, 0]]
        windows = list(proximal.windows(self.markers, numbers, self.read, directions))

        def at(strength: float) -> np.ndarray:
            shares = np.empty(len(numbers))
            for places, window in windows:
                shares[places] = window.shrinkage(strength)
            if self.has_dominance:
                shares[1::2] = 1
            return shares

        return at


class Calibration(NamedTuple):
    inverse: Inverse
    strength: float  # of proximal.py
    spread: float  # the standard deviation of the approximate denominators over the exact ones
    n_terms: int


def calibrate(
    terms: Terms,
    exact: list[np.ndarray],
    directions: np.ndarray,
    inverses: np.ndarray,
    ratio: float,
) -> Calibration:
    """Return the stand-in for M whose denominators are on average the exact ones.

    exact has w'M w for each of the first batches. The directions and their inverses are as in
    Inverse, and ratio is that of the variances.
    """
    measured = [_measure(terms.rows(batch), directions, inverses) for batch in range(len(exact))]
    leading, rest, is_useful = np.hstack(measured)
    is_useful = np.flatnonzero(is_useful)
    forms = np.concatenate(exact)
    shrinkage = terms.shrinkage(range(len(exact)), directions)
    if len(is_useful) < 2:  # as when the covariates are all the variants
        return Calibration(Inverse(directions, inverses, 1.0), ratio, 0.0, 0)

    def ratios(constant: float) -> np.ndarray:
        approximate = leading + constant * rest * shrinkage(ratio * constant)
        return approximate[is_useful] / forms[is_useful]

    # The ratios rise with the constant, which lies between the leading inverses and 1.
    low, high = float(inverses.max(initial=1e-4)) / 2, 1.0
    for _ in range(30):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if ratios(middle).mean() < 1 else (low, middle)
    mean = float(ratios(high).mean())  # which is 1 unless the constant has met a bound
    spread = float(ratios(high).std(ddof=1)) / mean
    inverse = Inverse(directions, inverses / mean, high / mean)
    return Calibration(inverse, ratio * high, spread, len(is_useful))


def measured_doubt(terms: Terms, exact: np.ndarray, fitted: Calibration, bound: Doubt) -> Doubt:
    """Return the doubt that the batch of EXTREMES shows, but no more than `bound`.

    `exact` has the exact w'M w of that batch's terms. Measuring helps where samples are genetically
    identical, as are the plots of one line. The bound is then far too high, since no variant can
    set one of them apart.
    """
    inverse = fitted.inverse
    leading, rest, is_useful = _measure(terms.rows(EXTREMES), inverse.directions, inverse.inverses)
    rest *= terms.shrinkage([EXTREMES], inverse.directions)(fitted.strength)
    approximate = leading + inverse.constant * rest
    rarity, missingness = terms.exposure([EXTREMES])
    is_rare = np.arange(BATCH) < BATCH // 2

    def highest(is_chosen: np.ndarray, exposure: np.ndarray, most: float) -> float:
        is_chosen = is_chosen & (is_useful > 0) & (exposure > 0)
        slopes = (exact[is_chosen] / approximate[is_chosen] - 1) / exposure[is_chosen]
        return float(np.clip(slopes.max(), HARMLESS_DOUBT, most)) if len(slopes) else most

    unusual = missingness - bound.usual_missingness
    is_rare_alone = is_rare & (unusual <= max(0, np.median(unusual[is_rare])))
    return bound._replace(
        for_rarity=highest(is_rare_alone, rarity, bound.for_rarity),
        for_missingness=highest(~is_rare, unusual, bound.for_missingness),
    )


def _remainder(row: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the residual of a row after regression on others, which may be dependent."""
    return row - np.linalg.lstsq(others @ others.T, others @ row, rcond=1e-9)[0] @ others


def _measure(rows: np.ndarray, directions: np.ndarray, inverses: np.ndarray) -> np.ndarray:
    """Return the parts of each term's approximate denominator (see model.py), as (3, terms).

    The rows are the part from the leading directions, the squared length outside those directions,
    and whether enough of the term is left by the covariates for it to be of use.
    """
    squares = (rows @ directions.T).astype(float) ** 2
    remainders = without(rows, directions)
    rest = np.vecdot(remainders, remainders)
    is_useful = rest + squares @ (inverses > 0) > _LEAST_LEFT * np.maximum(1, np.vecdot(rows, rows))
    return np.array([squares @ inverses, rest, is_useful])

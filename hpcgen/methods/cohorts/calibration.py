"""Fits the constant of model.py to exact solves for random terms, and measures what it misses."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.packing import MISSING
from hpcgen.methods.cohorts import proximal
from hpcgen.methods.cohorts.lanczos import without
from hpcgen.methods.cohorts.markers import NONE, Markers
from hpcgen.methods.cohorts.model import Inverse
from hpcgen.methods.lmm.least_squares import imputed

BATCH = 2 * LANES  # terms
MOST_BATCHES = 8

_N_WINDOWS = 16  # from which variants are drawn, if each needs its window
_LEAST_LEFT = 1e-3  # a term of whose squares the covariates leave less is of no use

Shrinkage = Callable[[float], np.ndarray | float]  # that of proximal.py for some terms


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
    def rows(self, batch: int) -> np.ndarray:
        """Return the terms of a batch, as (terms, samples)."""

    def left_out(self, batch: int) -> np.ndarray:
        """Return the chromosome that each one's kinship lacks."""
        return np.full(BATCH, NONE)

    def shrinkage(self, n_batches: int, directions: np.ndarray) -> Shrinkage:
        """Return what the kinship leaves of the terms of the first batches, for any strength."""
        return lambda strength: 1.0

    def _draw(self, batch: int, among: np.ndarray, order: int = 1) -> np.ndarray:
        """Return some of the given indices of markers, as (order, terms)."""
        return np.random.default_rng([self.seed, batch]).choice(among, (order, BATCH))

    def _codings(self, index: int) -> np.ndarray:
        """Return as rows a marker's centred copies, and perhaps what they leave of dominance."""
        copies = self.read(self.markers.numbers[[index]])
        codings = imputed(copies)
        if self.has_dominance:
            is_heterozygous = np.where(copies == MISSING, MISSING, copies == 1)
            codings = np.vstack([codings, _remainder(imputed(is_heterozygous)[0], codings)])
        return codings

    def _single_rows(self, indices: np.ndarray) -> np.ndarray:
        """Return a row for each of some markers. With dominance, every second row is of that."""
        rows = np.empty((len(indices), self.markers.n_samples), np.float32)
        for place, index in enumerate(indices):
            codings = self._codings(index)
            rows[place] = codings[place % len(codings)]
        return rows


@dataclass(frozen=True)
class Products(Terms):
    """What the main effects leave of the products of pairs."""

    def rows(self, batch: int) -> np.ndarray:
        rows = np.empty((BATCH, self.markers.n_samples), np.float32)
        for place, pair in enumerate(self._draw(batch, np.arange(len(self.markers)), 2).T):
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

    def rows(self, batch: int) -> np.ndarray:
        return self._single_rows(self._indices(batch))

    def left_out(self, batch: int) -> np.ndarray:
        return self.markers.chromosomes[self._indices(batch)]

    def _indices(self, batch: int) -> np.ndarray:
        among = np.flatnonzero(np.isin(self.markers.chromosomes, self.chromosomes))
        return self._draw(batch, among if len(among) else np.arange(len(self.markers)))[0]


@dataclass(frozen=True)
class KinshipVariants(Terms):
    """Variants that are in the kinship. They are drawn from a few windows, which are costly."""

    def rows(self, batch: int) -> np.ndarray:
        return self._single_rows(self._indices(batch))

    def shrinkage(self, n_batches: int, directions: np.ndarray) -> Shrinkage:
        numbers = self.markers.numbers[np.concatenate(list(map(self._indices, range(n_batches))))]
        windows = list(proximal.windows(self.markers, numbers, self.read, directions))

        def at(strength: float) -> np.ndarray:
            shares = np.empty(len(numbers))
            for places, window in windows:
                shares[places] = window.shrinkage(strength)
            if self.has_dominance:
                shares[1::2] = 1
            return shares

        return at

    def _indices(self, batch: int) -> np.ndarray:
        cores = np.arange(len(self.markers)) // proximal.CORE
        chosen = np.linspace(0, cores[-1], _N_WINDOWS).round()
        return self._draw(batch, np.flatnonzero(np.isin(cores, chosen)))[0]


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
    shrinkage = terms.shrinkage(len(exact), directions)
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


def _remainder(row: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return what some rows, which may depend on each other, leave of one."""
    return row - np.linalg.lstsq(others @ others.T, others @ row, rcond=1e-9)[0] @ others


def _measure(rows: np.ndarray, directions: np.ndarray, inverses: np.ndarray) -> np.ndarray:
    """Return three rows: the terms' leading forms, their other squares, and which are of use."""
    squares = (rows @ directions.T).astype(float) ** 2
    remainders = without(rows, directions)
    rest = np.vecdot(remainders, remainders)
    is_useful = rest + squares @ (inverses > 0) > _LEAST_LEFT * np.maximum(1, np.vecdot(rows, rows))
    return np.array([squares @ inverses, rest, is_useful])

"""The design effect of a test that rests on a few related samples.

Three affected siblings who share a rare allele are not three separate pieces of evidence. A mixed
model allows only for the average likeness of relatives, which is slight if cases are few. So the
variance of the test's score is also estimated from the samples' own parts in it, with each two of
them weighted by their relatedness, as a sandwich estimator for clusters would do.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hpcgen.methods.guards.designs import Design
from hpcgen.methods.kinship import codings

# A test that rests on many samples is served by the mixed model's average, and its design effect
# would mostly be that of a true finding. So it counts fully up to the first of these effective
# numbers of samples, and not at all from the second.
_FEW = 12
_MANY = 24
_MOST_COMPARED = 32  # samples, which are those with the largest parts
_BAND = 256  # rows of a matrix that are converted at once


class Relatives(ABC):
    """How closely each two samples are related."""

    @abstractmethod
    def correlations(self, samples: np.ndarray) -> np.ndarray:
        """Return a new matrix of the correlations among some samples' genotypes."""

    def design_effect(self, design: Design, copies: np.ndarray, trait: np.ndarray) -> float:
        """Return the factor, at least 1, by which relatives widen the variance of a test's score.

        The test is of a trait (samples,) on the calls (order, samples).
        """
        parts = _parts_of_score(design, copies, trait)
        squares = parts**2
        if not squares @ squares:
            return 1.0
        n_effective = squares.sum() ** 2 / (squares @ squares)
        weight = min(1.0, (_MANY - n_effective) / (_MANY - _FEW))
        if weight <= 0:
            return 1.0

        largest = np.argsort(-squares, kind="stable")[:_MOST_COMPARED]
        correlations = self.correlations(largest)
        np.fill_diagonal(correlations, 0)
        covariance = parts[largest] @ correlations @ parts[largest]
        return 1 + max(0.0, float(weight * covariance / squares.sum()))


@dataclass(frozen=True)
class TabledRelatives(Relatives):
    """The relatives of a kinship that is held whole."""

    percents: np.ndarray  # int8 (samples, samples): the correlation of their genotypes, times 100

    @classmethod
    def of(cls, kinship: np.ndarray) -> "TabledRelatives":
        """Return the correlations that a centred kinship matrix gives."""
        variances = kinship.diagonal()
        deviations = np.sqrt(np.where(variances > 0, variances, np.inf))
        percents = np.empty(kinship.shape, np.int8)
        for start in range(0, len(kinship), _BAND):
            band = slice(start, start + _BAND)
            correlations = kinship[band] / deviations[band, None] / deviations
            percents[band] = np.rint(100 * correlations.clip(-1, 1))
        return cls(percents)

    def correlations(self, samples: np.ndarray) -> np.ndarray:
        return self.percents[np.ix_(samples, samples)] / 100


@dataclass(frozen=True)
class GenotypedRelatives(Relatives):
    """The relatives of a large cohort, which some markers show to within about 0.03."""

    N_MARKERS: ClassVar[int] = 1024

    rows: np.ndarray  # of a .bed file
    counts: np.ndarray  # (markers, 3), by copies of A1
    samples: np.ndarray  # the analysed samples' places in a row

    def correlations(self, samples: np.ndarray) -> np.ndarray:
        places = self.samples[samples]
        bed_codes = self.rows[:, places // 4] >> 2 * (places % 4) & 3
        none, one, two = codings.centred(self.counts).T
        by_code = np.column_stack([two, np.zeros(len(two)), one, none])
        values = np.take_along_axis(by_code, bed_codes, axis=1)
        values /= np.maximum(np.linalg.norm(values, axis=0), 1e-9)
        return values.T @ values


def _parts_of_score(design: Design, copies: np.ndarray, trait: np.ndarray) -> np.ndarray:
    """Return each sample's residual without the tested terms, times what they add to its fit."""
    is_called, cells = design.cells_of(copies)
    sizes = np.bincount(cells, minlength=design.n_cells)
    sums = np.bincount(cells, trait[is_called], design.n_cells)

    def fitted(x: np.ndarray) -> np.ndarray:
        return x @ np.linalg.lstsq((x.T * sizes) @ x, sums @ x, rcond=1e-10)[0]

    without = fitted(design.x[:, : -design.n_tested])
    added = fitted(design.x) - without
    parts = np.zeros(len(trait))
    parts[is_called] = (trait[is_called] - without[cells]) * added[cells]
    return parts

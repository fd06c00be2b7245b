"""The design effect of a test that rests on a few related samples.

Three affected siblings who share a rare allele are not three separate pieces of evidence. A mixed
model allows only for the average likeness of relatives, which is slight if cases are few. So the
variance of the test's score is also estimated from the samples' own parts in it, with each two of
them weighted by their relatedness, as a sandwich estimator for clusters would do.
"""

from dataclasses import dataclass

import numpy as np

from hpcgen.methods.guards.designs import Design

# Only the samples with the largest parts are compared. A test that rests on many more than these is
# served by the mixed model's average.
_MOST_SAMPLES = 128
_BAND = 256  # rows of a matrix that are converted at once


@dataclass(frozen=True)
class Relatives:
    """How closely each two samples are related."""

    percents: np.ndarray  # int8 (samples, samples): the correlation of their genotypes, times 100

    @classmethod
    def of(cls, matrices: list[np.ndarray]) -> "Relatives":
        """Return the highest correlations that any of some centred kinship matrices gives."""
        percents = np.full(matrices[0].shape, -100, np.int8)
        for matrix in matrices:
            variances = matrix.diagonal()
            deviations = np.sqrt(np.where(variances > 0, variances, np.inf))
            for start in range(0, len(matrix), _BAND):
                band = slice(start, start + _BAND)
                correlations = matrix[band] / deviations[band, None] / deviations
                rounded = np.rint(100 * correlations.clip(-1, 1)).astype(np.int8)
                percents[band] = np.maximum(percents[band], rounded)
        return cls(percents)

    def design_effect(self, design: Design, copies: np.ndarray, trait: np.ndarray) -> float:
        """Return the factor, at least 1, by which relatives widen the variance of a test's score.

        The test is of a trait (samples,) on the calls (order, samples).
        """
        parts = _parts_of_score(design, copies, trait)
        if not parts.any():
            return 1.0
        largest = np.argsort(-abs(parts), kind="stable")[:_MOST_SAMPLES]
        correlations = self.percents[np.ix_(largest, largest)] / 100
        np.fill_diagonal(correlations, 0)
        covariance = parts[largest] @ correlations @ parts[largest]
        return 1 + max(0.0, float(covariance / (parts @ parts)))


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

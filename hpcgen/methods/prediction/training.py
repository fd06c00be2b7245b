"""The values that a prediction learns from, and its fixed effects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.methods.lmm import replicates
from hpcgen.methods.lmm.replicates import Replicates

_DEPENDENT = 1e-10  # a direction of the covariates is dropped if it varies less than this
_NOTHING_LEFT = 1e-12  # of the values' size


class Prediction(NamedTuple):
    """What a fit predicts for some samples."""

    fixed: np.ndarray  # (samples,): the effects of the intercept and the covariates
    genetic: np.ndarray  # (matrices, samples)


@dataclass(frozen=True)
class Training:
    """One value for each sample of a fit."""

    samples: np.ndarray  # their indices among all the samples, ascending
    values: np.ndarray
    basis: np.ndarray  # (those samples, columns): orthonormal, with the intercept first
    replicates: Replicates | None
    design: np.ndarray  # (all samples, columns): its rows for those samples span what basis does

    @property
    def residuals(self) -> np.ndarray:
        """What the covariates leave of the values."""
        return self.values - self.basis @ (self.basis.T @ self.values)

    @property
    def has_variance(self) -> bool:
        return bool(self.residuals.std() > _NOTHING_LEFT * abs(self.values).max())

    def fixed_effects(self, random_parts: np.ndarray) -> np.ndarray:
        """Return the fixed effects of all samples, given V P y, which is the rest of the values."""
        explained = self.values - random_parts
        return self.design @ np.linalg.lstsq(self.design[self.samples], explained)[0]


@dataclass(frozen=True)
class Measured:
    """Every value of a trait, of which a sample may have none or several."""

    samples: np.ndarray  # (values,): each one's index among all the samples
    values: np.ndarray
    columns: np.ndarray  # (values, covariates): each scaled to a range of about 1
    of_samples: np.ndarray  # (all samples, covariates): those at which each sample is predicted

    def without(self, is_held_out: np.ndarray) -> "Measured":
        """Return the values of all but some samples, given a bool for each."""
        kept = ~is_held_out[self.samples]
        return Measured(self.samples[kept], self.values[kept], self.columns[kept], self.of_samples)

    def training(self) -> Training:
        """Return the samples' means. A covariate that these values cannot tell apart is dropped."""
        n_values = len(self.values)
        centre = self.columns.mean(axis=0)
        vectors, lengths, turn = np.linalg.svd(self.columns - centre, full_matrices=False)
        rank = np.count_nonzero(lengths > _DEPENDENT * n_values**0.5)
        to_basis = turn[:rank].T / lengths[:rank]
        basis = np.column_stack([np.full(n_values, n_values**-0.5), vectors[:, :rank]])

        samples, lines = np.unique(self.samples, return_inverse=True)
        means = replicates.by_line(lines, self.values, basis)
        intercept = np.full(len(self.of_samples), n_values**-0.5)
        design = np.column_stack([intercept, (self.of_samples - centre) @ to_basis]) @ means.between
        return Training(samples, means.values, means.basis, means.replicates, design)

"""The values that a prediction learns from, and its fixed effects."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpcgen.methods.lmm import replicates
from hpcgen.methods.lmm.replicates import LineMeans, Replicates

_DEPENDENT = 1e-10  # a direction of the covariates is dropped if it varies less than this
_NOTHING_LEFT = 1e-12  # of the values' size


class Prediction(NamedTuple):
    """What a fit predicts for all the samples."""

    predicted: np.ndarray
    by_genotypes: np.ndarray  # the part of that from the matrices and the genetic covariates
    genetic: np.ndarray  # (matrices, samples)
    observed: np.ndarray  # each mean, corrected to the covariates of its prediction; or NaN


@dataclass(frozen=True)
class Training:
    """One value for each sample of a fit. Covariates are centred on the mean of its rows."""

    samples: np.ndarray  # their indices among all the samples, ascending
    means: LineMeans
    plain_means: np.ndarray  # of their rows, with no correction
    of_means: np.ndarray  # (those samples, covariates): the means of their rows' covariates
    of_samples: np.ndarray  # (all samples, covariates): those at which each sample is predicted
    to_basis: np.ndarray  # turns covariates into the columns that `means` was made with
    is_genetic: np.ndarray  # (covariates,)

    @property
    def values(self) -> np.ndarray:
        return self.means.values

    @property
    def basis(self) -> np.ndarray:
        return self.means.basis

    @property
    def replicates(self) -> Replicates | None:
        return self.means.replicates

    @property
    def residuals(self) -> np.ndarray:
        """What the covariates leave of the values."""
        return self.values - self.basis @ (self.basis.T @ self.values)

    @property
    def has_variance(self) -> bool:
        return bool(self.residuals.std() > _NOTHING_LEFT * abs(self.values).max())

    def predict(
        self, genetic: np.ndarray, errors: np.ndarray, corrections: np.ndarray | float = 0.0
    ) -> Prediction:
        """Return the prediction, given the matrices' parts and the errors of these values.

        corrections is what comparisons between lines add to the covariates' effects within lines.
        """
        of_matrices = genetic.sum(axis=0)
        means = self.means
        to_between = self.to_basis @ means.to_between
        design = np.column_stack([np.ones(len(errors)), self.of_means @ to_between])
        effects = np.linalg.lstsq(design, self.values - of_matrices[self.samples] - errors)[0]
        slopes = to_between @ effects[1:]
        slopes += self.to_basis @ means.to_within @ (means.within_effects + corrections)

        observed = np.full(len(of_matrices), np.nan)
        excess = self.of_means - self.of_samples[self.samples]
        observed[self.samples] = self.plain_means - excess @ slopes
        predicted = effects[0] + self.of_samples @ slopes + of_matrices
        by_genotypes = self.of_samples @ (slopes * self.is_genetic) + of_matrices
        return Prediction(predicted, by_genotypes, genetic, observed)


@dataclass(frozen=True)
class Measured:
    """Every value of a trait, of which a sample may have none or several."""

    samples: np.ndarray  # (values,): each one's index among all the samples
    values: np.ndarray
    columns: np.ndarray  # (values, covariates): each scaled to a range of about 1
    of_samples: np.ndarray  # (all samples, covariates): those at which each sample is predicted
    is_genetic: np.ndarray  # (covariates,): whether each is a variant or a principal component

    @property
    def has_own_covariates(self) -> bool:
        """Whether the samples with values are predicted at different covariates, not genetic."""
        return bool(np.ptp(self.of_samples[self.samples][:, ~self.is_genetic], axis=0).any())

    def without(self, is_held_out: np.ndarray) -> "Measured":
        """Return the values of all but some samples, given a bool for each."""
        kept = ~is_held_out[self.samples]
        return replace(
            self, samples=self.samples[kept], values=self.values[kept], columns=self.columns[kept]
        )

    def training(self) -> Training:
        """Return the samples' means. A covariate that these values cannot tell apart is dropped."""
        n_values = len(self.values)
        centre = self.columns.mean(axis=0)
        vectors, lengths, turn = np.linalg.svd(self.columns - centre, full_matrices=False)
        rank = np.count_nonzero(lengths > _DEPENDENT * n_values**0.5)
        to_basis = turn[:rank].T / lengths[:rank]
        basis = np.column_stack([np.full(n_values, n_values**-0.5), vectors[:, :rank]])

        samples, lines, counts = np.unique(self.samples, return_inverse=True, return_counts=True)
        sums = np.zeros((len(samples), len(centre)))
        np.add.at(sums, lines, self.columns)
        return Training(
            samples,
            replicates.by_line(lines, self.values, basis),
            np.bincount(lines, self.values) / counts,
            sums / counts[:, None] - centre,
            self.of_samples - centre,
            to_basis,
            self.is_genetic,
        )

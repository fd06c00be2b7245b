"""Cross-validation from whole matrices. Each fold's variances and effects are fitted without it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hpcgen.jobs import Arrays, TaskContext
from hpcgen.methods.lmm import components, reml, starts
from hpcgen.methods.prediction import dense
from hpcgen.methods.prediction.dense import Solution
from hpcgen.methods.prediction.training import Measured, Prediction, Training

NO_FOLD = -1  # of a sample that is never held out

_SMALL_FOLD = 0.17  # of the samples. A larger one is fitted sooner by eigenvectors of its own
_RATIOS = np.geomspace(1e-5, 1e6, 17)  # at which a small fold's likelihood is first looked at


def at_random(n_samples: int, n_folds: int, seed: int) -> np.ndarray:
    """Return each sample's fold. Their sizes differ by at most one."""
    return np.random.default_rng(seed).permutation(n_samples) % n_folds


def is_small(n_held_out: int, n_samples: int) -> bool:
    """Return whether a fold of a single matrix is fitted with the eigenvectors of all samples."""
    return n_held_out <= _SMALL_FOLD * n_samples


def fold_arrays(
    prediction: Prediction, is_held_out: np.ndarray, has_converged: bool = True
) -> Arrays:
    """Return what is stored of a fold."""
    return {
        "predicted": prediction.predicted[is_held_out],
        "by_genotypes": prediction.by_genotypes[is_held_out],
        "has_converged": np.array([has_converged]),
    }


def by_covariates_alone(training: Training) -> Prediction:
    """Return the prediction from values of which the covariates leave nothing."""
    genetic = np.zeros((1, len(training.of_samples)))
    return training.predict(genetic, np.zeros(len(training.values)))


@dataclass(frozen=True)
class FoldJob:
    """A task for each fold. All the samples here have values."""

    matrices: dict[str, np.ndarray]  # semidefinite and normalised
    eigen: tuple[np.ndarray, np.ndarray] | None  # of a single matrix
    measured: Measured
    folds: np.ndarray

    @classmethod
    def of_measured_samples(
        cls,
        matrices: dict[str, np.ndarray],
        eigen: tuple[np.ndarray, np.ndarray] | None,
        measured: Measured,
        folds: np.ndarray,
    ) -> "FoldJob":
        """Return the job, given `measured` and `folds` for all the samples."""
        samples, places = np.unique(measured.samples, return_inverse=True)
        among = replace(measured, samples=places, of_samples=measured.of_samples[samples])
        return cls(matrices, eigen, among, folds[samples])

    @property
    def n_tasks(self) -> int:
        return int(self.folds.max()) + 1

    def run(self, task: int, context: TaskContext) -> None:
        is_held_out = self.folds == task
        training = self.measured.without(is_held_out).training()
        if not training.has_variance:
            context.arrays |= fold_arrays(by_covariates_alone(training), is_held_out)
            return
        if self.eigen and not training.replicates and is_small(is_held_out.sum(), len(is_held_out)):
            solution, found = _in_the_basis_of_all(
                *self.eigen, training, is_held_out, context.check
            )
        else:
            kinships = dense.among(self.matrices, training.samples, list(self.matrices))
            x, y = training.basis, training.residuals
            fitted = kinships.fit(x, y, training.replicates, context.check)
            solution, found = (
                Solution.of(kinships, fitted, training, context.check)[0],
                fitted.components,
            )
        prediction = solution.predict(list(self.matrices.values()), training)
        context.arrays |= fold_arrays(prediction, is_held_out, not found.is_unsettled.any())


def _in_the_basis_of_all(
    eigenvalues: np.ndarray,
    vectors: np.ndarray,
    training: Training,
    is_held_out: np.ndarray,
    check: Callable[[], None],
) -> tuple[Solution, reml.Components]:
    """Fit the training samples with the eigenvectors of all, and so with no decomposition.

    Each held-out sample gets the value 0 and a fixed effect of its own. That effect absorbs any
    value, so the restricted likelihood and P are those of the other samples alone.
    """
    columns = np.zeros((len(vectors), training.basis.shape[1] + 1))
    columns[training.samples] = np.column_stack([training.basis, training.residuals])
    rotated = vectors.T @ columns
    x, y = np.column_stack([rotated[:, :-1], vectors[is_held_out].T]), rotated[:, -1].copy()

    variance = components.total_variance(training.basis, training.residuals)
    peaks = starts.peaks(eigenvalues, x, y, _RATIOS)
    found = reml.maximise(reml.diagonal(eigenvalues, x, y), peaks, variance, check)

    weights = 1 / (found.theta[0] * eigenvalues + found.theta[1])
    weighted = x.T * weights
    effects = np.linalg.solve(weighted @ x, weighted @ y)
    projected = (vectors @ (weights * (y - x @ effects)))[training.samples]
    return Solution(found.theta[:1], projected, found.theta[1] * projected), found

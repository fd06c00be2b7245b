"""Predictions by products with a kinship that is never formed. dense.py has the formulas."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from hpcgen.jobs import Arrays, Journal, TaskContext
from hpcgen.methods.cohorts import solver
from hpcgen.methods.cohorts.fit import Fit
from hpcgen.methods.cohorts.kinship import Kinship
from hpcgen.methods.cohorts.markers import NONE, Markers
from hpcgen.methods.cohorts.proximal import Copies
from hpcgen.methods.prediction.training import Prediction, Training

_MOST_EXACT = 1024  # samples, up to which each has a probe of its own
_N_PROBES = 256
_MOST_DIAGONAL_TASKS = 64
_CALLS_AT_ONCE = 2**20


def n_probes(n_samples: int) -> int:
    """Return the number of probes, each a solve, that estimate the errors' variances."""
    return n_samples if n_samples <= _MOST_EXACT else _N_PROBES


@dataclass(frozen=True)
class DiagonalJob:
    """Each task saves the part of the kinship's diagonal that some of the markers make."""

    markers: Markers
    copies: Copies

    @property
    def n_tasks(self) -> int:
        return min(_MOST_DIAGONAL_TASKS, len(self.markers.blocks))

    def run(self, task: int, context: TaskContext) -> None:
        markers = self.markers
        indices = np.array_split(np.arange(len(markers)), self.n_tasks)[task]
        length = max(1, _CALLS_AT_ONCE // markers.n_samples)
        diagonal = np.zeros(markers.n_samples)
        for start in range(0, len(indices), length):
            context.check()
            batch = indices[start : start + length]
            copies = self.copies(markers.numbers[batch])
            squares = markers.weights[batch] * (np.arange(3)[:, None] - markers.means[batch]) ** 2
            for n_copies in range(3):
                diagonal += squares[n_copies] @ (copies == n_copies)
        context.save("diagonal", diagonal / markers.mean_diagonal())


@dataclass(frozen=True)
class _SubsetKinship(Kinship):
    """The kinship of some samples, centred among them and with a mean diagonal of 1."""

    samples: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    scale: float = 1.0  # the mean diagonal that it has once centred

    def times(self, vectors: np.ndarray, left_out: np.ndarray | None = None) -> np.ndarray:
        centred = vectors - vectors.mean(axis=1, keepdims=True)
        products = self.with_all(centred).take(self.samples, axis=1)
        return products - products.mean(axis=1, keepdims=True)

    def with_all(self, vectors: np.ndarray) -> np.ndarray:
        """Return the products of all the samples' rows with vectors of these samples."""
        whole = np.zeros((len(vectors), self.markers.n_samples), np.float32)
        whole[:, self.samples] = vectors
        return super().times(whole) / np.float32(self.scale)


@dataclass(frozen=True)
class IterativePrediction:
    """Fits a model to the training samples and predicts all the samples. It runs on the root."""

    kinship: Kinship  # of all the samples
    diagonal: np.ndarray  # of that kinship
    training: Training
    seed: int
    most_steps: int
    journal: Journal

    def variance_arrays(self) -> Arrays:
        """Return the variances, as analyses/mixed_model.py stores them."""
        arrays = self._fit.variance_arrays()
        return arrays | {"scales": arrays["scales"] * [self._subset.scale, 1]}

    def predict(self) -> Prediction:
        """Return the prediction for all the samples."""
        training = self.training
        (errors,) = self._fit.adjusted([training.values], np.array([NONE]))
        size = np.linalg.norm(errors)  # which keeps any unit within float32's range
        genetic = self._subset.with_all(errors[None] / size) * np.float64(self._ratio * size)
        return training.predict(genetic, errors)

    def variances(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Return each sample's genetic variance, that of its error, and the noise of their ratio.

        The errors' covariance is multiplied by probes, each with random signs at every so many
        samples and 0 elsewhere. A sample's entry in its own probe's product is its variance, plus
        its signed covariances with the others there. Its entries in the other products are such
        sums alone, and so show their size.
        """
        n_samples = len(self.diagonal)
        all_probes = np.arange(n_probes(n_samples))
        length = solver.batch_length(n_samples)
        sums = np.zeros((2, n_samples))
        for first in all_probes[::length]:
            name = f"probes{first}"
            probe = partial(self._probe, name, all_probes[first : first + length])
            sums += self.journal.once(name, probe)

        noise = 0.0
        if len(all_probes) < n_samples:
            noise = float(np.sqrt(np.mean(sums[1] / self.diagonal**2) / (len(all_probes) - 1)))
        variance = self._fit.variance_arrays()["theta"][0] / self._subset.scale
        return variance * self.diagonal, variance * sums[0], noise

    def _probe(self, name: str, probes: np.ndarray) -> np.ndarray:
        """Return two rows (samples,) from the products of some probes, as variances() describes.

        The first has each sample's entry in its own probe's product, times its sign, or 0 if that
        probe is not among these. The second has the sum of the squares of its other entries.
        """
        n_samples = len(self.diagonal)
        signs = np.random.default_rng(self.seed).choice(np.array([-1, 1], np.float32), n_samples)
        is_own = np.arange(n_samples) % n_probes(n_samples) == probes[:, None]
        products = self.kinship.times(is_own * signs)
        targets = products.take(self.training.samples, axis=1)
        left_out = np.full(len(probes), NONE)
        solutions = self._fit.solver.solve(name, targets, left_out, solver.FOR_VECTORS)
        products -= np.float32(self._ratio) * self._subset.with_all(solutions)
        entries = (products * is_own).sum(axis=0) * signs
        return np.array([entries, (products * products * ~is_own).sum(axis=0)])

    @property
    def _ratio(self) -> float:
        return self._fit.solver.ratio

    @cached_property
    def _subset(self) -> _SubsetKinship:
        samples = self.training.samples
        uncentred = _SubsetKinship(self.kinship.markers, self.kinship.ask, samples=samples)

        def scale() -> np.ndarray:
            sums = uncentred.with_all(np.ones((1, len(samples))))[0, samples]
            return np.array([self.diagonal[samples].mean() - sums.mean(dtype=float) / len(samples)])

        return _SubsetKinship(
            uncentred.markers, uncentred.ask, NONE, samples, self.journal.once("scale", scale)[0]
        )

    @cached_property
    def _fit(self) -> Fit:
        basis, values = self.training.basis, self.training.values
        return Fit(self._subset, basis, values, self.seed, self.most_steps, self.journal)

"""The two ways in which hpcgen predict makes its fit and those of its folds."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hpcgen.analyses import mixed_model
from hpcgen.analyses.cohorts import null_model
from hpcgen.analyses.cohorts.cohort import Cohort
from hpcgen.analyses.cohorts.products import Demand
from hpcgen.analyses.cohorts.sources import KinshipSource, Matrices
from hpcgen.data.study import Study
from hpcgen.jobs import Arrays, Journal
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.methods.cohorts import fit
from hpcgen.methods.cohorts.kinship import Kinship
from hpcgen.methods.cohorts.markers import WEIGHTINGS
from hpcgen.methods.cohorts.solver import batch_length
from hpcgen.methods.lmm.kinships import Kinships
from hpcgen.methods.prediction import dense, folds, iterative
from hpcgen.methods.prediction.dense import Solution
from hpcgen.methods.prediction.folds import FoldJob
from hpcgen.methods.prediction.iterative import DiagonalJob, IterativePrediction
from hpcgen.methods.prediction.training import Measured, Prediction
from hpcgen.run.budget import Budget, Needs
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.checkpoint import Checkpoint

# The tasks of the store of the whole fit.
VARIANCES, PREDICTIONS = range(2)

_STEPS_OF_A_SOLVE = 14  # typically
_SMALL_FOLD_SHARE = 0.08  # of a whole fit's time, for a single matrix


class Fits(NamedTuple):
    """Where the results are. Only the root's stores have found their tasks."""

    whole: ArrayStore
    folds: list[tuple[ArrayStore, int]]  # a store and a task for each


def is_additive(name: str) -> bool:
    return name.partition(" ")[0] == "a"


def additive(names: list[str]) -> np.ndarray:
    """Return the indices of the matrices that make a breeding value: those of kind a, or all."""
    is_chosen = np.array([is_additive(name) for name in names])
    return np.flatnonzero(is_chosen | ~is_chosen.any())


def _predictions(prediction: Prediction, prior: np.ndarray, of_errors: np.ndarray) -> Arrays:
    """Return the arrays of the task PREDICTIONS.

    prior is the variance of each sample's breeding value, and of_errors is that of the error in its
    prediction.
    """
    return prediction._asdict() | {"prior": prior, "of_errors": of_errors}


@dataclass
class Solver(ABC):
    """Makes the fit of all the values, and that of each fold. Every rank has one."""

    cohort: Cohort
    study: Study
    folds: np.ndarray  # each sample's fold, as in Folds.of_samples

    @property
    def n_folds(self) -> int:
        return int(self.folds.max()) + 1

    @abstractmethod
    def allocate(self, budget: Budget, is_root: bool) -> tuple[int, int]:
        """Return this rank's threads and bytes, and raise if it has too few."""

    @abstractmethod
    def seconds(self, n_threads: int) -> float:
        """Return a forecast of the time, given the threads of all ranks."""

    @property
    @abstractmethod
    def disk_bytes(self) -> int: ...

    @abstractmethod
    def run(self, checkpoint: Checkpoint, measured: Measured) -> Fits:
        """All ranks: make the fits that are not stored yet."""


class DenseSolver(Solver):
    """The root makes the whole fit, and then the folds are tasks for all the threads."""

    def allocate(self, budget: Budget, is_root: bool) -> tuple[int, int]:
        n_matrices, square_bytes = self.study.n_fitted_matrices, self._square_bytes
        whole_bytes = 8 * self.study.dataset.n_samples**2
        reserved = self.study.root_bytes - self.study.kept_bytes if is_root else 0
        budget = replace(budget, reserved=reserved)
        fit_bytes = 0
        if is_root:
            fit_bytes = n_matrices * whole_bytes + (n_matrices + 4) * square_bytes
            fit_bytes = max(
                fit_bytes, 0 if self._is_semidefinite else (n_matrices + 5) * whole_bytes
            )
        budget.require(Needs(fit_bytes))
        if not self.n_folds:
            return budget.n_cores, fit_bytes

        held_bytes = (n_matrices + 1) * square_bytes
        if is_root and self.study.kept_bytes:
            held_bytes += n_matrices * whole_bytes + held_bytes
        thread_bytes = square_bytes if self._has_small_folds else (n_matrices + 4) * square_bytes
        n_threads = budget.most_threads(
            lambda n: Needs(held_bytes + n * thread_bytes), budget.n_cores
        )
        return n_threads, max(fit_bytes, held_bytes + n_threads * thread_bytes)

    def seconds(self, n_threads: int) -> float:
        of_one = mixed_model.fit_seconds(len(self.study.trait.values), self.study.n_fitted_matrices)
        n_rounds = -(-self.n_folds // n_threads)
        return of_one * (1.5 + n_rounds * (_SMALL_FOLD_SHARE if self._has_small_folds else 1))

    @property
    def disk_bytes(self) -> int:
        tiles = len(self.cohort.kinds) * 8 * self.study.dataset.n_samples**2
        return tiles + (self.study.n_fitted_matrices + 1) * self._square_bytes

    @mixed_model.scipy_on_one_thread()
    def run(self, checkpoint: Checkpoint, measured: Measured) -> Fits:
        comm, shared = checkpoint.comm, self.cohort.shared
        whole, for_folds = checkpoint.arrays("fit"), checkpoint.arrays("matrices")
        source = self.cohort.dense_kinship(checkpoint).source
        stores = [for_folds, whole] if self.n_folds else [whole]
        if not comm.from_root(lambda: mixed_model.are_stored(stores)):
            matrices = shared.once("matrices", partial(self._matrices, checkpoint, source))
            sources = source.sources
            comm.on_root(
                partial(self._fit, checkpoint, matrices, sources, measured, whole, for_folds)
            )
            del matrices
        source.release(shared.n_traits > 1)
        if shared.n_traits == 1:
            shared.forget_all()
        if not self.n_folds:
            return Fits(whole, [])

        arrays, _ = mixed_model.read_for_tests(comm, for_folds)
        eigen = (arrays.pop("eigenvalues"), arrays.pop("vectors")) if "vectors" in arrays else None
        job = FoldJob.of_measured_samples(arrays, eigen, measured, self.folds)
        store = checkpoint.compute(job, "folds", [1] * self.n_folds, "folds")
        return Fits(whole, [(store, task) for task in range(self.n_folds)])

    @property
    def _square_bytes(self) -> int:
        """The size of a matrix of the samples that have values."""
        return 8 * len(self.study.trait.values) ** 2

    @property
    def _has_small_folds(self) -> bool:
        """Whether every fold can use the eigenvectors of all the samples."""
        sizes = np.bincount(self.folds[self.folds >= 0], minlength=1)
        is_small = folds.is_small(int(sizes.max()), len(self.study.trait.values))
        return is_small and self.study.n_fitted_matrices == 1

    @property
    def _is_semidefinite(self) -> bool:
        """Whether the matrices are semidefinite and centred by definition, and need no repair."""
        return self.cohort.kinds == ("a",) and self.cohort.estimator in WEIGHTINGS

    def _matrices(self, checkpoint: Checkpoint, source: KinshipSource) -> Matrices:
        """All ranks: give the root the matrices of all the samples."""
        matrices = source.matrices()

        def repair() -> None:
            with mixed_model.discarding_on_bad_input(checkpoint):
                for matrix, name in zip(matrices.values(), source.sources, strict=True):
                    checkpoint.stopper.check()
                    dense.make_centred_and_semidefinite(matrix, name)

        if not self._is_semidefinite:
            checkpoint.comm.on_root(repair)
        return matrices

    def _fit(
        self,
        checkpoint: Checkpoint,
        matrices: Matrices,
        sources: list[str],
        measured: Measured,
        whole: ArrayStore,
        for_folds: ArrayStore,
    ) -> None:
        """Root: fit all the values, and store the result and what any folds need."""
        check = checkpoint.stopper.check
        training = measured.training()
        with mixed_model.discarding_on_bad_input(checkpoint):
            among = partial(dense.among, matrices, training.samples, sources)
            key = hashlib.sha256(training.samples.tobytes()).digest()
            kinships = self.cohort.shared.once("kinships of the measured", among, key)
            fitted = kinships.fit(training.basis, training.residuals, training.replicates, check)
            variances = mixed_model.variance_arrays(kinships, fitted)

            solution, whitened = Solution.of(kinships, fitted, training, check)
            all_matrices = list(matrices.values())
            chosen = additive(kinships.names)
            of_additive = [all_matrices[index] for index in chosen], solution.weights[chosen]
            errors = dense.variances(*of_additive, whitened, training, check)
            predictions = _predictions(solution.predict(all_matrices, training), *errors)
        check()
        if self.n_folds:
            mixed_model.store_alone(for_folds, self._for_folds(kinships))
        mixed_model.store_alone(whole, variances, predictions)

    def _for_folds(self, kinships: Kinships) -> Arrays:
        arrays = {f"matrix {number}": it for number, it in enumerate(kinships.matrices, 1)}
        if self.study.n_fitted_matrices == 1:
            arrays["eigenvalues"], arrays["vectors"] = kinships.eigen
        return arrays


class IterativeSolver(Solver):
    """All ranks share the products of each fit in turn."""

    def allocate(self, budget: Budget, is_root: bool) -> tuple[int, int]:
        return budget.n_cores, self.cohort.products.memory(self._demand)

    def seconds(self, n_threads: int) -> float:
        demand = self._demand
        n_passes = (1 + self.n_folds) * demand.n_passes
        n_passes += _STEPS_OF_A_SOLVE * iterative.n_probes(self.study.dataset.n_samples) // LANES
        return self.cohort.products.seconds(demand._replace(n_passes=n_passes))

    @property
    def disk_bytes(self) -> int:
        return 2 * self._demand.root_bytes

    def run(self, checkpoint: Checkpoint, measured: Measured) -> Fits:
        products = self.cohort.products
        diagonal = self.cohort.shared.once("diagonal", partial(self._diagonal, checkpoint))

        def fitted(
            values: Measured, kinship: Kinship, journal: Journal, optional_bytes: int
        ) -> IterativePrediction:
            assert diagonal is not None
            training = values.training()
            most_steps = fit.least_steps(*training.basis.shape)
            most_steps += optional_bytes // fit.step_bytes(len(training.values))
            seed = products.context.options.seed
            return IterativePrediction(kinship, diagonal, training, seed, most_steps, journal)

        def of_all(kinship: Kinship, journal: Journal, optional_bytes: int) -> dict[int, Arrays]:
            model = fitted(measured, kinship, journal, optional_bytes)
            prediction = model.predict()
            prior, of_errors, noise = model.variances()
            predictions = _predictions(prediction, prior, of_errors) | {"noise": np.array([noise])}
            return {VARIANCES: model.variance_arrays(), PREDICTIONS: predictions}

        def of_fold(
            fold: int, kinship: Kinship, journal: Journal, optional_bytes: int
        ) -> dict[int, Arrays]:
            is_held_out = self.folds == fold
            model = fitted(measured.without(is_held_out), kinship, journal, optional_bytes)
            if not model.training.has_variance:
                return {
                    0: folds.fold_arrays(folds.by_covariates_alone(model.training), is_held_out)
                }
            return {0: folds.fold_arrays(model.predict(), is_held_out)}

        whole = products.run_once(checkpoint, "fit", "the predictions", self._demand, of_all)
        stores = []
        for fold in range(self.n_folds):
            what = f"the fit without fold {fold + 1}"
            method = partial(of_fold, fold)
            stores.append(products.run_once(checkpoint, f"fold{fold}", what, self._demand, method))
        return Fits(whole, [(store, 0) for store in stores])

    @property
    def _demand(self) -> Demand:
        n_samples = self.study.dataset.n_samples
        demand = null_model.demand(self.study.trait, 1)
        probe_bytes = 32 * n_samples * batch_length(n_samples)
        n_passes = 2 * _STEPS_OF_A_SOLVE
        return demand._replace(root_bytes=demand.root_bytes + probe_bytes, n_passes=n_passes)

    def _diagonal(self, checkpoint: Checkpoint) -> np.ndarray | None:
        """All ranks: give the root the diagonal of the kinship."""
        job = DiagonalJob(self.cohort.products.markers, self.study.dataset.copies_in_file)
        store = checkpoint.compute(job, "diagonal", [1] * job.n_tasks, "parts of the diagonal")
        parts = store.read_each(range(job.n_tasks))
        zeros = np.zeros(self.study.dataset.n_samples)
        return checkpoint.comm.on_root(lambda: sum((part["diagonal"] for part in parts), zeros))

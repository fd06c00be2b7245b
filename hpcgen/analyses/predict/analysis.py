"""hpcgen predict: breeding values of all the genotyped samples, and their cross-validation."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from hpcgen.analyses.cohorts.cohort import cohort_for, estimator_for
from hpcgen.analyses.lmm.output import VARIANCES, write_variances
from hpcgen.analyses.mixed_model import RESIDUAL, Variances
from hpcgen.analyses.predict import folds, solvers
from hpcgen.analyses.predict.options import PredictOptions
from hpcgen.analyses.predict.output import Predictions
from hpcgen.analyses.predict.solvers import DenseSolver, IterativeSolver
from hpcgen.analyses.traits.turns import TraitAnalysis, Turn
from hpcgen.data.options import StudyInputs
from hpcgen.data.sources import input_paths
from hpcgen.data.training import TrainingPhenotypes
from hpcgen.options import refuse_first
from hpcgen.run.analysis import DiskNeeds, Estimate
from hpcgen.run.auto_device import GpuWork
from hpcgen.run.budget import Allocation, Budget, fit_stages
from hpcgen.run.context import RunContext
from hpcgen.run.devices import SelfTest, all_of
from hpcgen.run.results import Results
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.parts import Identity, Layout
from hpcgen.units import counted, format_size

log = logging.getLogger(__name__)

_ROW_BYTES = 100  # typically


class Predict(TraitAnalysis):
    """The methods stand in the order in which the driver calls them."""

    name = "predict"
    options: PredictOptions

    def __init__(
        self, context: RunContext, inputs: StudyInputs, options: PredictOptions, turn: Turn
    ) -> None:
        super().__init__(context, _with_defaults(inputs, options, context.options.device))
        self._inputs = inputs
        self._cohort = cohort_for(context, inputs, self.options.estimator, turn)

    def output_paths(self) -> Sequence[Path]:
        return [self.context.path(".tsv"), self.context.path(VARIANCES)]

    def input_paths(self) -> Sequence[Path]:
        return input_paths(self._inputs)

    def load(self, budget: Budget) -> None:
        self._study = study = self._cohort.load(False, budget, TrainingPhenotypes)
        self._phenotypes = cast(TrainingPhenotypes, study.phenotypes)
        seed = self.context.options.seed
        self._folds = self.comm.from_root(
            lambda: folds.choose(study, self._inputs.trait, self.options, seed)
        )
        solver = IterativeSolver if self._cohort.is_iterative else DenseSolver
        self._solver = solver(self._cohort, study, self._folds.of_samples)

    def self_test(self) -> SelfTest | None:
        return all_of(self._cohort.self_tests())

    def gpu_work(self) -> GpuWork:
        work = GpuWork.of_all(self._cohort.gpu_work())
        n_fits = 1 + self._solver.n_folds if self._cohort.is_iterative else 1
        return work._replace(core_seconds=n_fits * work.core_seconds)

    def allocate(self, layout: Layout, budget: Budget) -> Allocation:
        self._cohort.allocate(budget)
        stages = (
            self._cohort.components_memory,
            lambda: self._solver.allocate(budget, self.comm.is_root),
        )
        of_components, (n_threads, n_bytes) = self.comm.everywhere(lambda: fit_stages(*stages))
        self._n_bytes = max(of_components, n_bytes)
        self._n_threads = n_threads
        return Allocation(n_threads, budget.n_cores)

    def describe(self) -> None:
        n_samples = self._study.dataset.n_samples
        n_measured = len(self._study.trait.values)
        log.info(
            f"Predicting {counted(n_samples, 'sample')} from the {n_measured:,} that have a value, "
            f"with {self._cohort.describe_kinship()}."
        )
        if self._phenotypes.is_binary:
            log.info(
                "A control is 0 and a case 1, so a prediction is a linear approximation of risk."
            )
        if not any(map(solvers.is_additive, self._names)):
            log.info("No matrix is known to be of the kind a, so GEBV is the part of them all.")
        if self._folds.names:
            log.info(
                "Then %s, each with a fit of its own.", counted(len(self._folds.names), "fold")
            )

    def prepare_forecast(self) -> None:
        n_threads = sum(self.comm.allgather(self._n_threads))

        def seconds() -> float:
            return self._solver.seconds(n_threads) + self._cohort.components_seconds()

        self._seconds = max(self.comm.allgather(self.comm.everywhere(seconds)))

    def measure_speed(self, n_threads: int) -> float:
        """Return this rank's threads. A dry run fits no model."""
        return n_threads

    def estimate(self, speeds: list[float]) -> Estimate:
        n_samples = self._study.dataset.n_samples
        fits = f"none, but {counted(1 + self._solver.n_folds, 'fit')}"
        table = f"{counted(n_samples, 'row')}, about {format_size(n_samples * _ROW_BYTES)}"
        return Estimate(fits, self._n_bytes, self._seconds, table)

    def fingerprints(self) -> Identity:
        of_folds = hashlib.sha256(self._folds.of_samples.tobytes()).hexdigest()
        model = {"--kinds": self._names, "the folds": of_folds} | self._cohort.fingerprints()
        return super().fingerprints() | self._study.fingerprints() | model

    def disk_needs(self) -> DiskNeeds:
        return DiskNeeds(2 * self._study.dataset.n_samples * _ROW_BYTES + self._solver.disk_bytes)

    def compute(self, checkpoint: Checkpoint) -> None:
        components = self._cohort.components(checkpoint)
        vectors = components.vectors if components else None
        self._measured = self.comm.from_root(lambda: self._phenotypes.measured(vectors))
        self._fits = self._solver.run(checkpoint, self._measured)

    def write(self, results: Results) -> dict[str, Any]:
        names = self._names
        variances = Variances([*names, RESIDUAL], **self._fits.whole.read(solvers.VARIANCES))
        variances.announce()
        write_variances(results, [variances], [])
        predictions = Predictions(self._fits, names, self._measured, self._folds)
        n_rows = predictions.write(results, self._phenotypes)
        results.announce(f"Wrote {counted(n_rows, 'sample')} to {self.context.path('.tsv')}.")
        results.announce(f"Wrote the variance components to {self.context.path(VARIANCES)}.")

        facts = self._study.facts() | variances.facts(self._phenotypes) | self._cohort.facts()
        facts |= {"estimator": self.options.estimator, "n_tests": 0, "n_results": n_rows}
        return facts | predictions.facts()

    @property
    def _names(self) -> list[str]:
        """Root: what the results call the matrices."""
        return self._phenotypes.kinships.names or list(self._cohort.kinds)


def _with_defaults(inputs: StudyInputs, options: PredictOptions, device: str) -> PredictOptions:
    """Refuse options that do not go together, and fill in the estimator."""
    is_given = bool(inputs.adjustment.kinship)
    refuse_first(
        (options.folds and options.fold, "--folds and --fold both make the folds. Leave one out."),
        (
            options.fold and not inputs.trait.pheno,
            "--fold needs --pheno, the table that has that column. Or use --folds.",
        ),
        (
            is_given and options.estimator,
            "--estimator is for a computed kinship. Leave it out, or --kinship.",
        ),
        (
            is_given and device == "cuda" and not inputs.adjustment.pcs,
            "Only a computed kinship uses the GPU. Leave out --device.",
        ),
    )
    if is_given:
        return options
    estimator = estimator_for(options.estimator or "vanraden", inputs.adjustment.kinds)
    return replace(options, estimator=estimator)

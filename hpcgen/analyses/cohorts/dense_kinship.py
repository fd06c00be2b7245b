"""The kinship matrices of the analysed samples, for a model that no file gives one."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hpcgen.analyses.cohorts.sources import Matrices
from hpcgen.analyses.kinship import tiles
from hpcgen.analyses.kinship.markers import CalledMarkers, Runs
from hpcgen.data.study import Study
from hpcgen.errors import InputError
from hpcgen.methods.cohorts.markers import NONE
from hpcgen.methods.kinship import estimators, self_test
from hpcgen.methods.kinship.estimators import Estimator, Totals
from hpcgen.methods.kinship.job import Assembly, kinship_job
from hpcgen.methods.kinship.plans import Plan
from hpcgen.run.auto_device import GpuWork
from hpcgen.run.budget import Budget
from hpcgen.run.devices import SelfTest
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.comm import Communicator


@dataclass(frozen=True)
class ComputedKinship:
    """A KinshipSource for one fit. All ranks make the same calls."""

    checkpoint: Checkpoint
    budget: Budget
    study: Study
    estimator: str
    kinds: tuple[str, ...]
    number: int  # of the fit
    left_out: int  # the chromosome that it lacks, as in Genome

    @property
    def names(self) -> list[str]:
        return list(self.kinds)

    @property
    def sources(self) -> list[str]:
        return [f"the {self.estimator} kinship ({kind})" for kind in self.kinds]

    def matrices(self) -> Matrices:
        comm = self.checkpoint.comm
        dataset = self.study.dataset
        chosen, estimator = _choose_markers(comm, self.study, self.estimator, self.left_out)
        plan = Plan.for_shape(dataset.n_samples, len(chosen))
        markers = CalledMarkers.of(dataset.calls, chosen, dataset.samples)
        whole = kinship_job(plan, markers, estimator.recipe(self.kinds), self.budget.device)
        job, allocation = comm.everywhere(lambda: tiles.within_memory(whole, self.budget))
        checkpoint = replace(self.checkpoint, n_threads=allocation.n_threads)
        sums = tiles.compute(checkpoint, job, self._job_name, "products for this fit's kinship")

        def assemble() -> Matrices:
            assembly = Assembly(plan, estimator, sums)
            return assembly.matrices({kind: assembly.scale(kind) or 1 for kind in self.kinds})

        return comm.on_root(assemble) or {}

    def release(self, has_more_traits: bool) -> None:
        self.checkpoint.comm.on_root(self.checkpoint.arrays(self._job_name).remove)

    @property
    def _job_name(self) -> str:
        return f"tiles{self.number}"


def self_test_for(
    comm: Communicator, study: Study, estimator_name: str, kinds: tuple[str, ...]
) -> SelfTest:
    """All ranks: return the self-test of the products that these matrices need."""
    _, estimator = _choose_markers(comm, study, estimator_name, left_out=NONE)
    return partial(self_test.outcome, recipe=estimator.recipe(kinds))


def gpu_work_for(
    comm: Communicator, study: Study, estimator_name: str, kinds: tuple[str, ...]
) -> GpuWork:
    """All ranks: return a guess at the products of these matrices, for one fit."""
    chosen, estimator = _choose_markers(comm, study, estimator_name, left_out=NONE)
    return tiles.gpu_work(Plan.for_shape(estimator.n_samples, len(chosen)), estimator.recipe(kinds))


def _choose_markers(
    comm: Communicator, study: Study, estimator_name: str, left_out: int
) -> tuple[Runs, Estimator]:
    """Return the autosomal variants but for one chromosome's, and the estimator for them."""

    def choose() -> tuple[Runs, Totals]:
        genome = study.genome
        is_used = genome.is_autosomal & (genome.chromosomes != left_out)
        if not is_used.any():
            raise InputError(
                "No autosomal variant is left for the kinship. Give one with --kinship."
            )
        totals = Totals.of(genome.counts[is_used].astype(np.int64))
        return Runs.of_numbers(genome.numbers[is_used]), totals

    chosen, totals = comm.from_root(choose)
    return chosen, estimators.BY_NAME[estimator_name](study.dataset.n_samples, totals)

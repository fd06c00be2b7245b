"""The kinship of the analysed samples and variants, for a model that no file gives one."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hpcgen.analyses.kinship import tiles
from hpcgen.analyses.kinship.markers import CalledMarkers, Runs
from hpcgen.analyses.lmm.scan import Round
from hpcgen.analyses.mixed_model import Matrices
from hpcgen.data.study import Study
from hpcgen.errors import InputError
from hpcgen.kernels.vectors import multiplier_of
from hpcgen.methods.kinship import estimators, self_test
from hpcgen.methods.kinship.estimators import Estimator, Totals
from hpcgen.methods.kinship.job import Assembly, KinshipJob
from hpcgen.methods.kinship.plans import Plan
from hpcgen.run.budget import Budget
from hpcgen.run.devices import SelfTest
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.comm import Communicator


@dataclass(frozen=True)
class ComputedKinship:
    """All ranks make the same calls."""

    comm: Communicator
    study: Study
    estimator: str
    kinds: tuple[str, ...]

    @property
    def sources(self) -> list[str]:
        """What messages call the matrices."""
        return [f"the {self.estimator} kinship ({kind})" for kind in self.kinds]

    def self_test(self) -> SelfTest:
        _, estimator = self._choose_markers(left_out=None)
        return partial(self_test.outcome, recipe=estimator.recipe(self.kinds))

    def matrices(self, checkpoint: Checkpoint, budget: Budget, round_: Round) -> Matrices:
        """Return the matrices for one fit on the root, and none elsewhere."""
        dataset = self.study.dataset
        chosen, estimator = self._choose_markers(round_.left_out)
        plan = Plan.for_shape(dataset.n_samples, len(chosen))
        markers = CalledMarkers.of(dataset.calls, chosen, dataset.samples)
        whole = KinshipJob(
            plan, markers, estimator.recipe(self.kinds), multiplier_of(budget.device)
        )
        job, allocation = self.comm.everywhere(lambda: tiles.within_memory(whole, budget))
        sums = tiles.compute(
            replace(checkpoint, n_threads=allocation.n_threads),
            job,
            _job_name(round_),
            unit="products for this fit's kinship",
        )

        def assemble() -> Matrices:
            assembly = Assembly(plan, estimator, sums)
            return assembly.matrices({kind: assembly.scale(kind) or 1 for kind in self.kinds})

        return self.comm.on_root(assemble) or {}

    def drop_tiles(self, checkpoint: Checkpoint, round_: Round) -> None:
        """Free the disk, once the round's fit is stored."""
        self.comm.on_root(checkpoint.arrays(_job_name(round_)).remove)

    def _choose_markers(self, left_out: int | None) -> tuple[Runs, Estimator]:
        def choose() -> tuple[Runs, Totals]:
            labels = self.study.labels
            is_used = ~labels.qc.is_on("MT") & (labels.loci[:, 0] != left_out)
            if not is_used.any():
                raise InputError(
                    "No autosomal variant is left for the kinship. Give one with --kinship."
                )
            totals = Totals.of(labels.counts[is_used].astype(np.int64))
            return Runs.of_numbers(labels.numbers[is_used]), totals

        chosen, totals = self.comm.from_root(choose)
        return chosen, estimators.BY_NAME[self.estimator](self.study.dataset.n_samples, totals)


def _job_name(round_: Round) -> str:
    return f"tiles{round_.number}"

"""The kinship of the analysed samples and variants, where no file gives one."""

from functools import partial

import numpy as np

from hpcgen.analyses import devices
from hpcgen.analyses.kinship import tiles
from hpcgen.analyses.kinship.markers import CalledMarkers, Runs
from hpcgen.analyses.lmm.scan import Stage
from hpcgen.analyses.mixed_model import Matrices
from hpcgen.analyses.session import Session
from hpcgen.analyses.study import Catalogue, Study
from hpcgen.errors import InputError
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.vectors import multiplier_of
from hpcgen.methods.kinship import estimators, self_test
from hpcgen.methods.kinship.estimators import Estimator, Totals
from hpcgen.methods.kinship.job import Assembly, KinshipJob
from hpcgen.methods.kinship.plans import Plan
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.comm import Communicator, Rooted
from hpcgen.runtime.parts import Parts


class Computer:
    """Every rank makes the same calls."""

    def __init__(
        self,
        session: Session,
        study: Study,
        catalogue: Rooted[Catalogue],
        name: str,
        kinds: tuple[str, ...],
    ) -> None:
        self._session, self._study, self._catalogue = session, study, catalogue
        self._name, self._kinds = name, kinds

    def choose_device(self, node: Communicator, n_cores: int, memory: int) -> None:
        comm, wanted = self._session.comm, self._session.options.device
        outcome = partial(self_test.outcome, recipe=self._markers(None)[1].recipe(self._kinds))
        self._device = devices.choose(comm, node, wanted, outcome, CpuDevice())
        self._limits = n_cores, memory

    @property
    def device_names(self) -> tuple[str, str]:
        return self._device.name, self._device.model

    def store(self, parts: Parts, stage: Stage) -> ArrayStore:
        return ArrayStore(parts, f"tiles{stage.number}")

    def matrices(self, parts: Parts, stage: Stage) -> Matrices:
        """The root alone gets them."""
        session, study, (kept, estimator) = (
            self._session,
            self._study,
            self._markers(stage.left_out),
        )
        plan, store = Plan.for_shape(study.n_samples, len(kept)), self.store(parts, stage)
        markers, recipe = (
            CalledMarkers.of(study.calls, kept, study.samples),
            estimator.recipe(self._kinds),
        )
        whole = KinshipJob(plan, markers, recipe, multiplier_of(self._device))
        job = session.comm.everywhere(
            lambda: tiles.within_memory(whole, self._device, *self._limits)
        )
        tiles.compute(session, store, *job, unit="products for this fit's kinship")

        def assemble() -> Matrices:
            assembly = Assembly(plan, estimator, store)
            return assembly.matrices({kind: assembly.scale(kind) or 1 for kind in self._kinds})

        with session.timing("compute"):
            return session.comm.on_root(assemble) or {}

    def _markers(self, left_out: int | None) -> tuple[Runs, Estimator]:
        def choose(catalogue: Catalogue) -> tuple[Runs, Totals]:
            is_used = ~catalogue.chromosomes.on(["MT"])[catalogue.variants.numbers]
            is_used &= catalogue.loci[:, 0] != left_out
            if not is_used.any():
                raise InputError(
                    "No autosomal variant is left for the kinship. Give one with --kinship."
                )
            return Runs.of_numbers(catalogue.variants.numbers[is_used]), Totals.of(
                catalogue.counts[is_used].astype(np.int64)
            )

        kept, totals = self._catalogue.share(choose)
        return kept, estimators.BY_NAME[self._name](self._study.n_samples, totals)

"""A study whose kinship or components come from its whole genome."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

from hpcgen.analyses import mixed_model
from hpcgen.analyses.cohorts import choosing, components, dense_kinship
from hpcgen.analyses.cohorts.cohort import Cohort
from hpcgen.analyses.cohorts.products import Products, packed_gpu_work
from hpcgen.analyses.cohorts.sources import DenseKinship
from hpcgen.analyses.traits.turns import Turn
from hpcgen.data import inbreeding, kinships
from hpcgen.data.options import StudyInputs
from hpcgen.data.phenotypes import Phenotypes
from hpcgen.data.study import Study
from hpcgen.errors import InputError, UsageError
from hpcgen.methods.cohorts import kinship
from hpcgen.methods.cohorts.components import ESTIMATOR as STANDARDISING
from hpcgen.methods.cohorts.components import Components
from hpcgen.methods.cohorts.markers import NONE, Markers
from hpcgen.run.auto_device import GpuWork
from hpcgen.run.budget import Budget
from hpcgen.run.context import RunContext
from hpcgen.run.devices import SelfTest
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.parts import Identity, stored_identity
from hpcgen.units import counted

log = logging.getLogger(__name__)

_MOST_COMPARED_SAMPLES = 20_000  # in search of duplicates, which may take time as their square
_GENOME = "the kinship's variants"  # the entry of an identity that version 0.1.0 did not have


class GenomeCohort(Cohort):
    """A study with a computed kinship, or --pcs, or both."""

    # From load() on.
    _markers: Markers  # if the solver is iterative, or there are --pcs
    _resumes_0_1_0: bool  # whether the run continues unfinished work of that version

    # From allocate() on.
    _budget: Budget
    _reserved_bytes: int  # that the study holds during a fit, with the components

    def __init__(
        self,
        context: RunContext,
        inputs: StudyInputs,
        turn: Turn,
        estimator: str | None,
        is_loco: bool,
        searches_pairs: bool,
    ) -> None:
        super().__init__(context, inputs, turn)
        self._is_loco = is_loco
        self._searches_pairs = searches_pairs
        self._n_pcs = inputs.adjustment.pcs or 0
        self.estimator = estimator
        self.kinds = (inputs.adjustment.kinds or ("a",)) if estimator else ()
        if estimator and inputs.adjustment.solver == "iterative":
            choosing.require_iterable(estimator, self.kinds)

    def load(
        self, as_classes: bool | None, budget: Budget, kind: type[Phenotypes] = Phenotypes
    ) -> Study:
        """All ranks: read the study, and choose the solver and the kinship's variants.

        In the study that is returned, random covariates stand in for those of --pcs, so that the
        run can be sized. with_components() gives the real ones.
        """
        context, comm, shared = self._context, self._context.comm, self.shared
        self._resumes_0_1_0 = bool(self.estimator) and comm.from_root(self._began_in_0_1_0)
        self._load_study(as_classes, budget, not self._resumes_0_1_0, kind)
        study = self._study
        self._study = study._replace(n_matrices=study.n_matrices or len(self.kinds))
        if self._study.n_matrices:
            shared.once("checks", lambda: comm.on_root(self._check_kinship))
        if self.estimator:
            choose = partial(self._choose_solver, self.estimator, budget.memory)
            self.is_iterative = comm.from_root(choose)
        if self.is_iterative or self._n_pcs:
            comm.on_root(self._require_autosomes)
            estimator = str(self.estimator if self.is_iterative else STANDARDISING)
            thin = partial(
                choosing.thinned_markers, context, study.dataset, study.genome, estimator
            )
            self._markers = shared.once("markers", thin, key=estimator)
        self._with_room_for_matrices(budget)
        if not self._n_pcs:
            return self._study
        trait = comm.everywhere(lambda: components.with_placeholders(study.trait, self._n_pcs))
        return self._study._replace(trait=trait)

    def refuse_a_small_kinship(self) -> None:
        if not self.estimator or self._resumes_0_1_0 or self._inputs.adjustment.solver == "dense":
            return
        n_variants = choosing.fewest_in_a_kinship(self._study.genome, self._is_loco)
        if 0 < n_variants < choosing.FEWEST_VARIANTS:  # none at all has a message of its own
            cure = "if the samples are one cross or one unrelated population, add --solver dense"
            raise choosing.too_few_variants(n_variants, cure)

    def self_tests(self) -> list[SelfTest]:
        tests: list[SelfTest] = [kinship.self_test] if self.is_iterative or self._n_pcs else []
        if self.estimator and not self.is_iterative:
            comm = self._context.comm
            tests.append(dense_kinship.self_test_for(comm, self._study, self.estimator, self.kinds))
        return tests

    def gpu_work(self) -> list[GpuWork]:
        study = self._study
        parts = []
        if self.is_iterative or self._n_pcs:
            parts.append(packed_gpu_work(study.dataset.n_samples, len(self._markers)))
        if self.estimator and not self.is_iterative:
            comm = self._context.comm
            parts.append(dense_kinship.gpu_work_for(comm, study, self.estimator, self.kinds))
        return parts

    def allocate(self, budget: Budget) -> None:
        self._budget = budget
        n_samples, n_covariates = self._study.trait.basis.shape
        n_columns = n_covariates + self._n_pcs
        self._reserved_bytes = self._study.root_bytes + 24 * n_samples * n_columns

    def components_memory(self) -> int:
        if not self._n_pcs:
            return 0
        needs = components.demand(self._study.dataset.n_samples, self._n_pcs)
        return self._standardised_products.memory(needs)

    @property
    def products(self) -> Products:
        study = self._study
        budget = replace(self._budget, reserved=self._reserved_bytes)
        return Products(self._context, budget, study.dataset, self._markers)

    def describe_kinship(self) -> str:
        study = self._study
        if not self.estimator:
            return super().describe_kinship()
        n_variants = len(self._markers) if self.is_iterative else study.genome.is_autosomal.sum()
        variants = counted(int(n_variants), "variant")
        n_dropped = study.labels.qc.variants.dropped
        if self._resumes_0_1_0 and n_dropped.get("chr"):
            log.warning(
                f"The unfinished work began with a kinship of only the {variants} of --chr, and "
                "ends with it. For that of the whole genome, add --restart."
            )
        elif n_dropped.get("extract", 0) > len(study.genome.numbers):
            log.warning(
                f"The kinship is of only the {variants} chosen. For that of all, leave out "
                "--extract, and take these rows from the result."
            )
        how = ", by the iterative solver" if self.is_iterative else ""
        return f"the {self.estimator} kinship ({','.join(self.kinds)}) of {variants}{how}"

    def components_seconds(self) -> float:
        if not self._n_pcs:
            return 0.0
        needs = components.demand(self._study.dataset.n_samples, self._n_pcs)
        return self._standardised_products.seconds(needs)

    def fingerprints(self) -> Identity:
        if self._resumes_0_1_0:
            return {}
        is_random = self.is_iterative or self._n_pcs
        return {
            _GENOME: self._study.genome.digest(),
            "--solver": self._solver,
            "--pcs": self._n_pcs or None,
            "--seed": str(self._context.options.seed) if is_random else None,
        }

    def components(self, checkpoint: Checkpoint) -> Components | None:
        if not self._n_pcs:
            return None
        find = partial(components.find_once, self._standardised_products, checkpoint, self._n_pcs)
        return self.shared.once("components", find)

    def with_components(self, checkpoint: Checkpoint) -> Study:
        if found := self.components(checkpoint):

            def extend() -> Any:
                with mixed_model.discarding_on_bad_input(checkpoint):
                    return components.as_covariates(self._study.trait, found)

            self._study = self._study._replace(trait=self._context.comm.from_root(extend))
        return self._study

    def dense_kinship(
        self, checkpoint: Checkpoint, number: int = 0, left_out: int | None = None
    ) -> DenseKinship:
        if not self.estimator:
            return super().dense_kinship(checkpoint)
        left_out = NONE if left_out is None else left_out
        source = dense_kinship.ComputedKinship(
            checkpoint, self._budget, self._study, self.estimator, self.kinds, number, left_out
        )
        return DenseKinship(source, checkpoint, self.shared, number)

    def facts(self) -> dict[str, Any]:
        facts = super().facts()
        if self._n_pcs:
            facts["pcs"] = self._n_pcs
        if self.is_iterative:
            facts["n_kinship_variants"] = len(self._markers)
        return facts

    @property
    def _solver(self) -> str | None:
        if not self.estimator:
            return None
        return "iterative" if self.is_iterative else "dense"

    @property
    def _standardised_products(self) -> Products:
        return replace(self.products, markers=replace(self._markers, estimator=STANDARDISING))

    def _began_in_0_1_0(self) -> bool:
        """Root: return whether this run continues an unfinished lmm of version 0.1.0.

        That version computed a dense kinship from only the variants of --chr, so this run must too.
        """
        stored = stored_identity(self._context.parts_path) if self._context.will_resume else {}
        is_plain = not self._n_pcs and self._inputs.adjustment.solver != "iterative"
        return stored.get("the command") == "lmm" and _GENOME not in stored and is_plain

    def _require_autosomes(self) -> None:
        if not self._study.genome.is_autosomal.any():
            raise InputError("No autosomal variant is left for --pcs. Loosen the filters.")

    def _check_kinship(self) -> None:
        """Root: refuse matrices that the genotypes contradict, or kinds that they cannot have."""
        if not self.estimator:
            self._check_given_kinship()
            return
        qc = self._study.labels.qc
        inbreeding.check_kinds(qc.counts, qc.source.path, self.kinds)
        is_dense = self._inputs.adjustment.solver == "dense" or self.kinds != ("a",)
        if is_dense or self._study.dataset.n_samples <= _MOST_COMPARED_SAMPLES:
            self._warn_of_duplicates()

    def _choose_solver(self, estimator: str, memory: int) -> bool:
        """Root: return whether a computed kinship goes to the iterative solver."""
        wanted = "dense" if self._resumes_0_1_0 else self._inputs.adjustment.solver
        n_samples = self._study.dataset.n_samples
        n_variants = choosing.fewest_in_a_kinship(self._study.genome, self._is_loco)
        obstacle = choosing.obstacle_to_iterating(estimator, self.kinds)
        if self._study.trait.replicates:
            obstacle = (
                "The iterative solver cannot weight unbalanced repeated measures: give it one row "
                "for each sample, with its mean."
            )
            if wanted == "iterative":
                raise UsageError(f"{obstacle} Or use --solver dense.")
        if n_variants < choosing.FEWEST_VARIANTS:
            if wanted == "iterative":
                cure = (
                    "leave out --loco" if self._is_loco and not n_variants else "use --solver dense"
                )
                raise choosing.too_few_variants(n_variants, cure)
            obstacle = "With the whole genome's variants, the iterative solver needs far less."

        is_large = choosing.is_large(n_samples, n_variants, self._searches_pairs)
        if wanted == "iterative" or (wanted != "dense" and is_large and not obstacle):
            return True
        cure = obstacle or "--solver iterative needs far less."
        kinships.check_memory(n_samples, len(self.kinds), memory, cure)
        return False

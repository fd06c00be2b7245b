"""What lmm and epistasis share: a study whose kinship or components come from its whole genome."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hpcgen.analyses import mixed_model
from hpcgen.analyses.cohorts import choosing, components, dense_kinship
from hpcgen.analyses.cohorts.products import Products
from hpcgen.analyses.kinship.tiles import check_kinds
from hpcgen.data import inbreeding, kinships, relatedness
from hpcgen.data.options import StudyInputs
from hpcgen.data.study import Study, load_study
from hpcgen.errors import InputError
from hpcgen.methods.cohorts import kinship
from hpcgen.methods.cohorts.components import ESTIMATOR as STANDARDISING
from hpcgen.methods.cohorts.markers import NONE, Markers
from hpcgen.run.budget import Budget
from hpcgen.run.context import RunContext
from hpcgen.run.devices import SelfTest
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.parts import Identity, stored_identity
from hpcgen.units import counted

log = logging.getLogger(__name__)

_MOST_COMPARED_SAMPLES = 20_000  # in search of duplicates, which may take time as their square
_GENOME = "the kinship's variants"  # the entry of an identity that version 0.1.0 did not have


def estimator_for(given: str | None, kinds: Sequence[str]) -> str:
    """Return the estimator of a kinship that a model computes, and refuse one without its kinds."""
    estimator = given or ("gemma" if tuple(kinds) in ((), ("a",)) else "vanraden")
    check_kinds(estimator, tuple(kinds) or ("a",))
    return estimator


class Cohort:
    """Every rank has one. The methods stand in the order in which an analysis calls them."""

    # From load() on.
    _study: Study
    _markers: Markers  # if the solver is iterative, or there are --pcs
    _is_released_run: bool
    _needs_genome: bool

    # From allocate() on.
    _budget: Budget
    _reserved_bytes: int  # that the study holds during a fit, with the components

    def __init__(
        self,
        context: RunContext,
        inputs: StudyInputs,
        estimator: str | None,
        *,
        is_loco: bool = False,
        searches_pairs: bool = False,
    ) -> None:
        """Take the estimator of the kinship to compute, if there is one."""
        self._context = context
        self._inputs = inputs
        self._is_loco = is_loco
        self._searches_pairs = searches_pairs
        self._n_pcs = inputs.adjustment.pcs or 0
        self.estimator = estimator
        self.kinds = (inputs.adjustment.kinds or ("a",)) if estimator else ()
        self.is_iterative = False
        choosing.check_solver(inputs.adjustment.solver, estimator, self.kinds)

    def load(self, as_classes: bool | None, budget: Budget) -> Study:
        """All ranks: read the study, and choose the solver. See load_study for as_classes.

        Until with_components(), random covariates stand in for those of --pcs.
        """
        context, comm = self._context, self._context.comm
        self._is_released_run = bool(self.estimator) and comm.from_root(self._began_in_0_1_0)
        self._needs_genome = bool(self.estimator or self._n_pcs) and not self._is_released_run
        study = load_study(context, self._inputs, as_classes, budget, self._needs_genome)
        self._study = study._replace(n_matrices=study.n_matrices or len(self.kinds))
        if self._study.n_matrices:
            self.is_iterative = comm.from_root(partial(self._check_model, budget.memory))
        if self.is_iterative or self._n_pcs:
            comm.on_root(self._require_autosomes)
            estimator = self.estimator if self.is_iterative else STANDARDISING
            self._markers = choosing.thinned_markers(
                context, study.dataset, study.genome, str(estimator)
            )
        if not self._n_pcs:
            return self._study
        trait = comm.everywhere(lambda: components.with_placeholders(study.trait, self._n_pcs))
        return self._study._replace(trait=trait)

    def self_tests(self) -> list[SelfTest]:
        """All ranks: return the small cases of the products that the run needs."""
        tests: list[SelfTest] = [kinship.self_test] if self.is_iterative or self._n_pcs else []
        if self.estimator and not self.is_iterative:
            comm = self._context.comm
            tests.append(dense_kinship.self_test_for(comm, self._study, self.estimator, self.kinds))
        return tests

    def allocate(self, budget: Budget) -> None:
        """Take the rank's resources."""
        self._budget = budget
        n_samples, n_covariates = self._study.trait.basis.shape
        self._reserved_bytes = self._study.root_bytes + 24 * n_samples * (
            n_covariates + self._n_pcs
        )

    def components_memory(self) -> int:
        """Return the bytes that this rank needs for --pcs, and raise if it has too few."""
        if not self._n_pcs:
            return 0
        needs = components.demand(self._study.dataset.n_samples, self._n_pcs)
        return self._standardised_products.memory(needs)

    @property
    def products(self) -> Products:
        """This rank's part in the products with the kinship, if the solver is iterative."""
        study = self._study
        budget = replace(self._budget, reserved=self._reserved_bytes)
        return Products(self._context, budget, study.dataset, self._markers)

    def describe_kinship(self) -> str:
        """Root: return the words for the model's matrices, and warn if few variants make them."""
        study = self._study
        if not self.estimator:
            return ", ".join(study.phenotypes.kinships.sources)
        n_variants = len(self._markers) if self.is_iterative else study.genome.is_autosomal.sum()
        variants = counted(int(n_variants), "variant")
        n_dropped = study.labels.qc.variants.dropped
        if self._is_released_run and n_dropped.get("chr"):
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
        """Return a forecast of this rank's time for --pcs."""
        if not self._n_pcs:
            return 0.0
        needs = components.demand(self._study.dataset.n_samples, self._n_pcs)
        return self._standardised_products.seconds(needs)

    def fingerprints(self) -> Identity:
        """Root: return what the kinship and the components depend on."""
        if not self._needs_genome:
            return {}
        is_random = self.is_iterative or self._n_pcs
        return {
            _GENOME: self._study.genome.digest(),
            "--solver": self._solver,
            "--pcs": self._n_pcs or None,
            "--seed": str(self._context.options.seed) if is_random else None,
        }

    def with_components(self, checkpoint: Checkpoint) -> Study:
        """All ranks: return the study, with the components of --pcs among its covariates."""
        if self._n_pcs:
            found = components.find_once(self._standardised_products, checkpoint, self._n_pcs)

            def extend() -> Any:
                with mixed_model.discarding_on_bad_input(checkpoint):
                    return components.as_covariates(self._study.trait, found)

            self._study = self._study._replace(trait=self._context.comm.from_root(extend))
        return self._study

    def dense_kinship(
        self, checkpoint: Checkpoint, number: int = 0, left_out: int = NONE
    ) -> mixed_model.KinshipSource:
        """Return the source of the matrices for the dense fit that has a number."""
        if not self.estimator:
            return mixed_model.GivenKinship(self._study)
        return dense_kinship.ComputedKinship(
            checkpoint, self._budget, self._study, self.estimator, self.kinds, number, left_out
        )

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"pcs": self._n_pcs} if self._n_pcs else {}
        if self._study.n_matrices:
            facts["solver"] = self._solver or "dense"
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
        """Root: return whether there is unfinished work with a dense kinship of --chr alone."""
        stored = stored_identity(self._context.parts_path) if self._context.will_resume else {}
        is_plain = not self._n_pcs and self._inputs.adjustment.solver != "iterative"
        return stored.get("the command") == "lmm" and _GENOME not in stored and is_plain

    def _require_autosomes(self) -> None:
        if not self._study.genome.is_autosomal.any():
            raise InputError("No autosomal variant is left for --pcs. Loosen the filters.")

    def _check_model(self, memory: int) -> bool:
        """Root: refuse a model that cannot work, and return whether its solver is iterative."""
        study = self._study
        qc = study.labels.qc
        is_iterative = False
        if self.estimator:
            inbreeding.check_kinds(qc.counts, qc.source.path, self.kinds)
            is_iterative = self._choose_solver(self.estimator, memory)
        else:
            study.phenotypes.kinships.compare_with_genotypes(qc)
        if not is_iterative or study.dataset.n_samples <= _MOST_COMPARED_SAMPLES:
            relatedness.warn_of_duplicates(qc, study.trait.values)
        return is_iterative

    def _choose_solver(self, estimator: str, memory: int) -> bool:
        """Root: return whether a computed kinship goes to the iterative solver."""
        wanted = "dense" if self._is_released_run else self._inputs.adjustment.solver
        n_samples = self._study.dataset.n_samples
        n_variants = choosing.fewest_in_a_kinship(self._study.genome, self._is_loco)
        obstacle = choosing.obstacle_to_iterating(estimator, self.kinds)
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

"""What the analyses of a trait share: a study, with the source of its kinship and of any --pcs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hpcgen.analyses.cohorts.sources import DenseKinship, GivenKinship
from hpcgen.analyses.traits.turns import Turn
from hpcgen.data import kinships, relatedness
from hpcgen.data.options import StudyInputs
from hpcgen.data.phenotypes import Phenotypes
from hpcgen.data.study import Study, load_study
from hpcgen.errors import UsageError
from hpcgen.run.auto_device import GpuWork
from hpcgen.run.budget import Budget
from hpcgen.run.context import RunContext
from hpcgen.run.devices import SelfTest
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.parts import Identity

if TYPE_CHECKING:
    from hpcgen.analyses.cohorts.products import Products
    from hpcgen.methods.cohorts.components import Components


def cohort_for(
    context: RunContext,
    inputs: StudyInputs,
    estimator: str | None,
    turn: Turn,
    *,
    is_loco: bool = False,
    searches_pairs: bool = False,
) -> Cohort:
    """Return the cohort of a run. There is an estimator if the run computes a kinship."""
    if inputs.adjustment.solver == "iterative" and not estimator:
        raise UsageError("--solver iterative computes its own kinship. Leave it out, or --kinship.")
    if not (estimator or inputs.adjustment.pcs):
        return Cohort(context, inputs, turn)
    from hpcgen.analyses.cohorts.whole_genome import GenomeCohort  # which is slow to import

    return GenomeCohort(context, inputs, turn, estimator, is_loco, searches_pairs)


def estimator_for(given: str | None, kinds: Sequence[str]) -> str:
    """Return the estimator of a kinship that a model computes, and refuse one without its kinds."""
    from hpcgen.analyses.kinship.tiles import check_kinds

    estimator = given or ("gemma" if tuple(kinds) in ((), ("a",)) else "vanraden")
    check_kinds(estimator, tuple(kinds) or ("a",))
    return estimator


class Cohort:
    """Loads a study, and supplies its kinship, its principal components and its solver.

    This base class serves a run that has --kinship or no kinship, and no --pcs, so many of its
    methods do nothing. GenomeCohort overrides them to compute from the whole genome.

    Every rank has one. The methods stand in the order in which an analysis calls them.
    """

    estimator: str | None = None  # of a computed kinship
    kinds: tuple[str, ...] = ()  # likewise
    is_iterative = False

    _study: Study  # from load() on

    def __init__(self, context: RunContext, inputs: StudyInputs, turn: Turn) -> None:
        self._context = context
        self._inputs = inputs
        self._turn = turn
        self.shared = turn.shared

    def load(
        self, as_classes: bool | None, budget: Budget, kind: type[Phenotypes] = Phenotypes
    ) -> Study:
        """All ranks: read the study, and choose the solver. See load_study for the arguments."""
        self._load_study(as_classes, budget, False, kind)
        if self._study.n_matrices:
            self.shared.once(
                "checks", lambda: self._context.comm.on_root(self._check_given_kinship)
            )
        return self._with_room_for_matrices(budget)

    def refuse_a_small_kinship(self) -> None:
        """Root: refuse to test variants under a computed kinship of too few of them.

        It would not correct for families and populations. --solver dense overrides this.
        """

    def self_tests(self) -> list[SelfTest]:
        """All ranks: return the self-tests that a GPU must pass for the kinship and --pcs."""
        return []

    def gpu_work(self) -> list[GpuWork]:
        """All ranks: return guesses at the work on the kinship and --pcs that a GPU could do."""
        return []

    def allocate(self, budget: Budget) -> None:
        """Take the rank's resources."""

    def components_memory(self) -> int:
        """Return the bytes that this rank needs for --pcs, and raise if it has too few."""
        return 0

    @property
    def products(self) -> Products:
        """This rank's part in the products with the kinship, if the solver is iterative."""
        raise AssertionError("The solver is not iterative.")

    def describe_kinship(self) -> str:
        """Root: return the words for the model's matrices, and warn if few variants make them."""
        return ", ".join(self._study.phenotypes.kinships.sources)

    def components_seconds(self) -> float:
        """Return a forecast of this rank's time for --pcs."""
        return 0.0

    def fingerprints(self) -> Identity:
        """Root: return what a computed kinship and the components depend on."""
        return {}

    def components(self, checkpoint: Checkpoint) -> Components | None:
        """All ranks: return the principal components of --pcs."""
        return None

    def with_components(self, checkpoint: Checkpoint) -> Study:
        """All ranks: return the study, with the components of --pcs among its covariates."""
        return self._study

    def dense_kinship(
        self, checkpoint: Checkpoint, number: int = 0, left_out: int | None = None
    ) -> DenseKinship:
        """Return the matrices for the dense fit of this number.

        left_out is the chromosome that a computed kinship lacks under --loco.
        """
        return DenseKinship(GivenKinship(self._study), checkpoint, self.shared, number)

    def facts(self) -> dict[str, Any]:
        """Return what the summary says of the solver and the components."""
        if not self._study.n_matrices:
            return {}
        return {"solver": "iterative" if self.is_iterative else "dense"}

    def _load_study(
        self, as_classes: bool | None, budget: Budget, keeps_genome: bool, kind: type[Phenotypes]
    ) -> None:
        """All ranks: read the study, or only its trait if the last one had the same samples."""
        comm, turn, shared = self._context.comm, self._turn, self.shared
        key = kind.study_key(turn.pattern)
        if earlier := shared.recall("study", key):
            self._study = earlier.with_trait(comm, turn.opened)
        else:
            shared.forget_all()
            arguments = self._inputs, as_classes, budget, keeps_genome, turn.opened, kind
            self._study = shared.once("study", lambda: load_study(self._context, *arguments), key)
        if self.estimator:
            comm.on_root(lambda: self._study.phenotypes.check_range())

    def _with_room_for_matrices(self, budget: Budget) -> Study:
        """All ranks: refuse weights that the memory cannot hold, and note any matrices kept."""
        study = self._study
        n_samples = study.dataset.n_samples
        if study.trait.replicates:
            cure = "Repeated measures need that; one row for each sample, with its mean, does not."
            self._context.comm.on_root(
                lambda: kinships.check_memory(n_samples, study.n_matrices + 1, budget.memory, cure)
            )
        if self.shared.n_traits > 1 and study.n_matrices and not self.is_iterative:
            self._study = study._replace(kept_bytes=8 * n_samples**2 * (study.n_matrices + 1))
        return self._study

    def _check_given_kinship(self) -> None:
        self._study.phenotypes.kinships.compare_with_genotypes(self._study.labels.qc)
        self._warn_of_duplicates()

    def _warn_of_duplicates(self) -> None:
        study = self._study
        measured = study.phenotypes.samples.numbers
        relatedness.warn_of_duplicates(study.labels.qc, measured, study.trait.values)

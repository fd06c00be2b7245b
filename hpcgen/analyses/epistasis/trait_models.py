"""The models under which a pair can be tested with more than the two variants in it.

Fitting such a model to every pair is slow. So the tuned scan first tests a stand-in for the trait,
and only the pairs that look promising there get the full fit. docs/architecture.md says how
to add a model.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hpcgen.analyses import mixed_model
from hpcgen.analyses.cohorts.cohort import Cohort
from hpcgen.data.kinships import fit_bytes
from hpcgen.data.phenotypes import Trait
from hpcgen.data.study import Study
from hpcgen.methods.epistasis import adjusted, explained
from hpcgen.methods.epistasis.adjusted import Costs, Fitter
from hpcgen.methods.epistasis.adjusted_logistic import Logistic
from hpcgen.methods.epistasis.interaction import InteractionTest
from hpcgen.methods.epistasis.screening import LinearScreen, MixedScreen
from hpcgen.methods.guards.relatives import Relatives
from hpcgen.methods.lmm.fixed import Whitened
from hpcgen.methods.verdicts.job import RetestJob
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.checkpoint import Checkpoint


@dataclass(frozen=True)
class TraitModel(ABC):
    """A model of the trait under which each promising pair is fitted. Every rank has one.

    A search with no model tests each pair's table as it is.
    """

    trait: Trait
    n_terms: int  # of the interaction: 1, or 4 with dominance

    screen_test: ClassVar[type[InteractionTest]] = LinearScreen  # of the fitter's screened_trait()
    # The time that any search may take for its null sample. It has as much again for the fits that
    # a wider screen adds.
    spare_seconds: ClassVar[float] = 0.75
    # Whether the fitter's statistics are only close to the exact ones. They are then close to the
    # screen's too, and the best findings get exact_scores().
    is_approximate: ClassVar[bool] = False

    @property
    @abstractmethod
    def fitter(self) -> Fitter:
        """What gives the stand-in trait, and fits the pairs that pass."""

    @property
    @abstractmethod
    def costs(self) -> Costs:
        """The fitter's time and memory, guessed from the data's shape alone."""

    @property
    def is_adjusting(self) -> bool:
        """Whether P differs from that of the same test with no model, which is then P_RAW."""
        return True

    @property
    def is_fitted(self) -> bool:
        """Whether the fitter gives final results. If not, it serves only for sizing and timing."""
        return True

    @property
    def screen_level(self) -> int:
        """How loosely the screen follows the model; see screening.default_screen."""
        return 0

    def unexplained(self) -> explained.Unexplained:
        """Return what measures how much of a variant the fitted model leaves unexplained."""
        return explained.unexplained_by_covariates(self.trait.basis)

    def null_fit_bytes(self) -> int:
        """Return the memory that fit_null takes on this rank, and raise if it has too little."""
        return 0

    def null_fit_seconds(self) -> float:
        """Return a forecast of this rank's time for fit_null."""
        return 0

    def fit_null(self, study: Study, checkpoint: Checkpoint) -> tuple["TraitModel", dict[str, Any]]:
        """All ranks: fit whatever is the same for all pairs. Return the model, and its facts."""
        return self, {}

    def exact_scores(
        self, checkpoint: Checkpoint, job: RetestJob, retests: ArrayStore
    ) -> np.ndarray:
        """All ranks: return -log10 P of a job's first findings, without and with its terms."""
        return np.empty((0, 2))


@dataclass(frozen=True)
class Regression(TraitModel):
    """Linear or logistic regression, with any covariates."""

    @cached_property
    def fitter(self) -> Fitter:
        if self.trait.as_classes:
            return Logistic(self.trait.basis, self.trait.values)
        return adjusted.Linear(self.trait.basis, self.trait.values, self.n_terms)

    @cached_property
    def costs(self) -> Costs:
        n_samples, n_columns = self.trait.basis.shape
        return Costs.of(n_samples, n_columns, self.n_terms, False, self.trait.as_classes)

    @property
    def is_adjusting(self) -> bool:
        return self.trait.has_covariates


@dataclass(frozen=True)
class MixedModel(TraitModel):
    """A linear mixed model with whole kinship matrices, whose variances are fitted once."""

    cohort: Cohort
    n_matrices: int  # with that of the errors of any repeated measures
    whitened: Whitened | None = None  # after fit_null
    relatives: Relatives | None = None  # after it too, if the trait is binary

    screen_test = MixedScreen
    spare_seconds = 3.0

    @cached_property
    def fitter(self) -> Fitter:
        basis, values = self.trait.basis, self.trait.values
        if self.whitened is None:  # as in a dry run. The covariates alone then stand in.
            return adjusted.Linear(basis, values, self.n_terms)
        return adjusted.Mixed(self.whitened, basis, values, self.n_terms, self.relatives)

    @cached_property
    def costs(self) -> Costs:
        n_samples, n_columns = self.trait.basis.shape
        return Costs.of(n_samples, n_columns, self.n_terms, True, False)

    @property
    def is_fitted(self) -> bool:
        return self.whitened is not None

    @property
    def screen_level(self) -> int:
        return max(1, self.n_matrices - bool(self.trait.replicates))

    def unexplained(self) -> explained.Unexplained:
        assert self.whitened
        return explained.unexplained_by_mixed_model(self.whitened)

    def null_fit_bytes(self) -> int:
        return fit_bytes(len(self.trait.values), self.n_matrices)

    def null_fit_seconds(self) -> float:
        return mixed_model.fit_seconds(len(self.trait.values), self.n_matrices)

    def fit_null(self, study: Study, checkpoint: Checkpoint) -> tuple[TraitModel, dict[str, Any]]:
        model = mixed_model.NullModel(checkpoint, study.trait)
        kinship = self.cohort.dense_kinship(checkpoint)
        variances = model.fit_once(kinship, mixed_model.Use.WHITENED)
        kinship.release()
        facts = variances.facts(study.phenotypes) if variances else {}
        whitened, relatives = model.whitened()
        return replace(self, whitened=whitened, relatives=relatives), facts


def choose_model(study: Study, cohort: Cohort, n_terms: int) -> TraitModel | None:
    """Return the model that a study's options ask for, if they ask for any."""
    if cohort.is_iterative:
        from hpcgen.analyses.epistasis.iterative_model import IterativeMixedModel

        return IterativeMixedModel(study.trait, n_terms, cohort)
    if n_matrices := study.n_fitted_matrices:
        return MixedModel(study.trait, n_terms, cohort, n_matrices)
    if study.trait.has_covariates or n_terms > 1:
        return Regression(study.trait, n_terms)
    return None

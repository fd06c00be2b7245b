"""The models under which a pair can be tested with more than the two variants in it.

Fitting such a model to every pair is slow. So the tuned scan first tests a stand-in for the trait,
and only the pairs that look promising there get the full fit. docs/architecture.md says how
to add a model.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from hpcgen.analyses import mixed_model
from hpcgen.data.kinships import fit_bytes
from hpcgen.data.study import Study, Trait
from hpcgen.methods.epistasis import adjusted
from hpcgen.methods.epistasis.adjusted import Costs, Fitter
from hpcgen.methods.epistasis.adjusted_logistic import Logistic
from hpcgen.methods.epistasis.interaction import InteractionTest
from hpcgen.methods.epistasis.screening import LinearScreen, MixedScreen
from hpcgen.methods.guards.relatives import Relatives
from hpcgen.methods.lmm.fixed import Whitened
from hpcgen.runtime.checkpoint import Checkpoint


@dataclass(frozen=True)
class TraitModel(ABC):
    """Every rank has one. A search with no model tests each pair's table as it is."""

    trait: Trait
    n_terms: int  # of the interaction: 1, or 4 with dominance

    screen_test: ClassVar[type[InteractionTest]] = LinearScreen  # of the fitter's screened_trait()
    # The time that any search may take for its null sample. It has as much again for the fits that
    # a wider screen adds.
    spare_seconds: ClassVar[float] = 0.75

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

    def null_fit_costs(self) -> tuple[float, int]:
        """Return the seconds and the bytes that fit_null takes on the root."""
        return 0, 0

    def fit_null(self, study: Study, checkpoint: Checkpoint) -> tuple["TraitModel", dict[str, Any]]:
        """All ranks: fit whatever is the same for all pairs. Return the model, and its facts."""
        return self, {}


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

    n_matrices: int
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

    def null_fit_costs(self) -> tuple[float, int]:
        shape = len(self.trait.values), self.n_matrices
        return mixed_model.fit_seconds(*shape), fit_bytes(*shape)

    def fit_null(self, study: Study, checkpoint: Checkpoint) -> tuple[TraitModel, dict[str, Any]]:
        null_model = mixed_model.NullModel(checkpoint, study.trait)
        variances = null_model.fit_once(mixed_model.GivenKinship(study), mixed_model.Use.WHITENED)
        facts = variances.facts(study.phenotypes) if variances else {}
        whitened, relatives = null_model.whitened()
        return replace(self, whitened=whitened, relatives=relatives), facts


def choose_model(study: Study, n_terms: int) -> TraitModel | None:
    """Return the model that a study's options ask for, if they ask for any."""
    if study.n_matrices:
        return MixedModel(study.trait, n_terms, study.n_matrices)
    if study.trait.has_covariates or n_terms > 1:
        return Regression(study.trait, n_terms)
    return None

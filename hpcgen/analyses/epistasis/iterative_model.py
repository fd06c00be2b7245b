"""The trait model of a mixed model under the iterative solver."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hpcgen.analyses.cohorts import null_model
from hpcgen.analyses.cohorts.cohort import Cohort
from hpcgen.analyses.cohorts.null_model import IterativeModel, Solves
from hpcgen.analyses.epistasis import exact_tests
from hpcgen.analyses.epistasis.trait_models import TraitModel
from hpcgen.data.study import Study
from hpcgen.methods.cohorts import calibration
from hpcgen.methods.cohorts.association import PairTests
from hpcgen.methods.cohorts.markers import NONE
from hpcgen.methods.cohorts.model import RootModel
from hpcgen.methods.epistasis import adjusted
from hpcgen.methods.epistasis.adjusted import Costs, Fitter
from hpcgen.methods.epistasis.screening import MixedScreen
from hpcgen.methods.guards.binary import is_binary
from hpcgen.methods.verdicts.job import RetestJob
from hpcgen.methods.verdicts.retests import ranked_trait
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.units import MIB


@dataclass(frozen=True)
class IterativeMixedModel(TraitModel):
    """A linear mixed model whose kinship is never formed."""

    cohort: Cohort
    fitted: PairTests | None = None  # after fit_null
    stored: IterativeModel | None = None

    screen_test = MixedScreen
    spare_seconds = 1.5
    is_approximate = True

    @cached_property
    def fitter(self) -> Fitter:
        return self.fitted or adjusted.Linear(self.trait.basis, self.trait.values, self.n_terms)

    @cached_property
    def costs(self) -> Costs:
        n_samples, n_columns = self.trait.basis.shape
        return Costs(
            seconds=1e-5 * self.n_terms + n_samples * 4e-11 * (n_columns + 24),
            shared_bytes=null_model.model_bytes(self.trait),
            batch_bytes=16 * MIB + 32 * n_samples * (n_columns + 24),  # for a guard or a retest
            variant_bytes=3 * n_samples,
        )

    @property
    def is_fitted(self) -> bool:
        return self.fitted is not None

    def null_fit_bytes(self) -> int:
        return self.cohort.products.memory(null_model.demand(self.trait, 2))

    def null_fit_seconds(self) -> float:
        return self.cohort.products.seconds(null_model.demand(self.trait, 2))

    def fit_null(self, study: Study, checkpoint: Checkpoint) -> tuple[TraitModel, dict[str, Any]]:
        # A measured trait's verdicts will need the solve for its normal scores too.
        trait, products = self.trait, self.cohort.products
        traits = [trait.values]
        if not is_binary(trait.values):
            traits.append(ranked_trait(trait.values, trait.basis))
        source = products.markers, study.dataset.copies_in_file, products.context.options.seed
        terms = calibration.PairProducts(*source, has_dominance=self.n_terms > 1)
        solves = Solves(traits, [NONE] * len(traits), terms)
        stored = IterativeModel.fit_once(products, checkpoint, trait, solves)

        def describe() -> dict[str, Any]:
            variances = stored.variances()
            variances.announce()
            return variances.facts(study.phenotypes) | stored.facts()

        def read() -> PairTests:
            solutions = np.array(list(map(stored.adjusted_trait, range(len(traits)))))
            model = RootModel(stored.inverse, np.array(traits), solutions, solutions[:0])
            arguments = trait.basis, trait.values, self.n_terms, stored.relatives, stored.doubt
            return PairTests(model, *arguments)

        facts = checkpoint.comm.on_root(describe) or {}
        return replace(self, fitted=checkpoint.comm.everywhere(read), stored=stored), facts

    def exact_scores(
        self, checkpoint: Checkpoint, job: RetestJob, retests: ArrayStore
    ) -> np.ndarray:
        assert self.stored
        assert self.fitted
        return exact_tests.run(checkpoint, self.stored, self.fitted, job, retests)

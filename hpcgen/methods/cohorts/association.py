"""The tests of single variants and of pairs under an iterative fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcgen.methods.cohorts import proximal
from hpcgen.methods.cohorts.doubt import Doubt, DoubtingGuard
from hpcgen.methods.cohorts.markers import Markers
from hpcgen.methods.cohorts.model import CellModel, RootModel, codings
from hpcgen.methods.epistasis.adjusted import Mixed, fit_in_batches
from hpcgen.methods.guards.choice import Guard
from hpcgen.methods.guards.relatives import Relatives
from hpcgen.methods.lmm.fixed import single_tests
from hpcgen.methods.lmm.least_squares import Tests

_PAIRS_AT_ONCE = 256

_FIRST, _SECOND = np.divmod(np.arange(16), 4)  # the calls of a pair in each of its cells
_LACKS_A_CALL = ((_FIRST == 3) | (_SECOND == 3)).astype(float)


@dataclass(frozen=True)
class Absorption:
    """The inputs of proximal.py, for variants whose own chromosomes are in the kinship."""

    markers: Markers
    read: proximal.Copies
    strength: float


@dataclass(frozen=True)
class VariantTests:
    """Tests single variants by "wald", "score" or "lrt". A df of 2 adds their heterozygosity."""

    model: CellModel
    test: str
    df: int
    absorption: Absorption | None

    def __call__(self, copies: np.ndarray, numbers: np.ndarray) -> Tests:
        """Test the calls (variants, samples) of the variants that have these rows in the file."""
        sums = self.model.sums(copies, np.arange(len(copies))[:, None])
        terms = np.stack(codings(sums[:, :, 0], self.df > 1), axis=1)
        factors = self.model.factors(sums, terms, self._shrinkage(numbers))
        return single_tests(factors, self.test, self.df, copies.shape[1], self.model.n_free)

    def _shrinkage(self, numbers: np.ndarray) -> np.ndarray | None:
        if not self.absorption:
            return None
        markers, read = self.absorption.markers, self.absorption.read
        shares = np.empty(len(numbers))
        for places, window in proximal.windows(
            markers, numbers, read, self.model.inverse.directions
        ):
            shares[places] = window.shrinkage(self.absorption.strength)
        return shares


class PairTests(Mixed):
    """The F test of pairs, from their sums by cell. No pair's result depends on its batch.

    A test with further covariates, which changed() gives, works on the samples themselves.
    """

    def __init__(
        self,
        model: RootModel,
        basis: np.ndarray,
        trait: np.ndarray,
        n_terms: int,
        relatives: Relatives | None,
        doubt: Doubt,
    ) -> None:
        super().__init__(model, basis, trait, n_terms, relatives)
        self.cells = CellModel(model.inverse, model.adjusted[0], model.total)
        self._doubt = doubt

    def screened_trait(self) -> np.ndarray:
        return self.cells.adjusted_trait

    def fit(self, copies: np.ndarray, pairs: np.ndarray, least_score: float = 0) -> Tests:
        return fit_in_batches(lambda batch: self._test(copies, batch, False), pairs, _PAIRS_AT_ONCE)

    @cached_property
    def _guard(self) -> Guard:
        return DoubtingGuard(self._new_guard(), self._doubt)

    def _fit_with_missing_calls(self, copies: np.ndarray, pairs: np.ndarray) -> Tests:
        return self._test(copies, pairs, True)

    def _test(self, copies: np.ndarray, pairs: np.ndarray, separates_missing: bool) -> Tests:
        sums = self.cells.sums(copies, pairs)
        sizes = sums[:, :, 0].reshape(-1, 4, 4)
        first = [code[:, _FIRST] for code in codings(sizes.sum(axis=2), self.n_terms > 1)]
        second = [code[:, _SECOND] for code in codings(sizes.sum(axis=1), self.n_terms > 1)]
        terms = [*first, *second]
        if separates_missing:
            lacks_a_call = np.broadcast_to(_LACKS_A_CALL, first[0].shape)
            terms += [lacks_a_call, *(lacks_a_call * effect for effect in terms)]
        terms += [a * b for a in first for b in second]
        factors = self.cells.factors(sums, np.stack(terms, axis=1))
        return factors.f_test(self.n_terms, self.cells.n_free)

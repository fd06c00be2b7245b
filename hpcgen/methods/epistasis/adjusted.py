"""Exact tests of pairs with covariates, or under a mixed model, on the samples themselves.

A model has the covariates, the main effects of both variants, and then the products of those, which
are what is tested. The last bits of a mixed model's result depend on which pairs are fitted
together, so callers batch the pairs by the plan alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from hpcgen.kernels.packing import MISSING
from hpcgen.methods.guards.choice import Guard, guard_for, guarded_scores
from hpcgen.methods.guards.designs import Design
from hpcgen.methods.guards.relatives import Relatives
from hpcgen.methods.lmm.fixed import Columns, Scaled, Whitened, Whitening
from hpcgen.methods.lmm.least_squares import Factors, Tests, imputed
from hpcgen.methods.lmm.sample_fits import PairTerms, SampleFits

_AT_ONCE = 2**17  # values in the Gram matrices of a batch of regressions
_WHITENED_AT_ONCE = 256  # pairs in a batch of a mixed model in float64
_GUARDED_AT_ONCE = 32  # pairs in a batch of its fits that allow for missing calls

# A fit in float32 stands if its score is below this share of what a result needs, and if the trait
# and every column keep this share of their squares when the earlier columns are taken out.
_ROUGH_SHARE = 0.9
_ROUGHLY_INDEPENDENT = 1e-3


class Fitter(Protocol):
    """A model of the trait, in which the interaction of pairs of variants can be tested."""

    n_terms: int  # the interaction terms that are tested: 1, or 4 with dominance

    def screened_trait(self) -> np.ndarray:
        """Return a trait (samples,) whose plain linear test is close to this model's test."""

    def fit(self, copies: np.ndarray, pairs: np.ndarray, least_score: float = 0) -> Tests:
        """Test pairs (n, 2) of indices into the calls (variants, samples).

        A pair that is well below least_score may get a rough score and statistic, and no effect.
        """

    def guarded(self, copies: np.ndarray, pairs: np.ndarray, tests: Tests, cutoff: float) -> Tests:
        """Return the tests that fit() gave, with the scores that hold in the tail.

        A pair that is below the cutoff may get any score that is below it too. No other pair's
        result may depend on the cutoff.
        """


@dataclass(frozen=True)
class Costs:
    """Guesses at the time and memory that a fitter needs, from the shape of the data alone."""

    seconds: float  # that a core takes for a pair
    shared_bytes: int  # that all threads share
    batch_bytes: int  # that a thread needs, however few the variants
    variant_bytes: int  # that it needs besides for each variant

    @classmethod
    def of(
        cls, n: int, n_covariates: int, n_terms: int, is_mixed: bool, is_logistic: bool
    ) -> "Costs":
        """Return the costs of a model of n samples."""
        if is_mixed:
            return cls(
                seconds=n_terms * n * (3e-11 * n + 1e-8),
                shared_bytes=9 * n * n,  # the whitening triangle, and any relatives
                batch_bytes=8 * n * _WHITENED_AT_ONCE * (6 + 2 * n_terms),
                variant_bytes=n * (20 + 8 * n_terms),
            )
        side = n_covariates + 3 * n_terms + 1
        n_passes = 4 if is_logistic else 1
        return cls(
            seconds=n_passes * (5e-6 + n * (2e-9 + 1.5e-11 * side**2)),
            shared_bytes=24 * n * n_covariates,
            batch_bytes=8 * (6 * _AT_ONCE + 4 * n * side),  # the latter for a guard's columns
            variant_bytes=3 * n,
        )


def fit_in_batches(fit: Callable[[np.ndarray], Tests], pairs: np.ndarray, length: int) -> Tests:
    """Call fit on `length` pairs at a time, and join the results."""
    results = [fit(pairs[start : start + length]) for start in range(0, len(pairs), length)]
    return Tests(*(np.concatenate(arrays) for arrays in zip(*results, strict=True)))


def sample_codings(copies: np.ndarray, n_terms: int) -> list[np.ndarray]:
    """Return the variants' centred copies and, for a test with dominance, their heterozygosity."""
    codings = [imputed(copies)]
    if n_terms > 1:
        codings.append(imputed(copies, heterozygosity=True))
    return codings


def design_of(n_terms: int) -> Design:
    """Return the design of a test of pairs that has so many interaction terms."""
    return Design.PAIR if n_terms == 1 else Design.PAIR_WITH_DOMINANCE


class Mixed:
    """The F test under a mixed model whose covariance is fixed.

    A missing call takes its variant's mean. A dependent main effect is left out of the model. The
    covariates' basis and the trait are those that were whitened.
    """

    def __init__(
        self,
        whitened: Whitening,
        basis: np.ndarray,
        trait: np.ndarray,
        n_terms: int,
        relatives: Relatives | None = None,
    ) -> None:
        self._relatives = relatives
        self.null_model = whitened
        self.trait = trait
        self.basis = basis
        self.n_terms = n_terms

    def screened_trait(self) -> np.ndarray:
        return self.null_model.adjusted_trait()

    def changed(self, trait: np.ndarray, covariates: np.ndarray) -> "Mixed":
        """Return the test of another trait, with further covariates as rows."""
        basis = np.linalg.qr(np.hstack([self.basis, covariates.T]))[0]
        null_model = self.null_model.changed(trait, covariates)
        return Mixed(null_model, basis, trait, self.n_terms, self._relatives)

    def fit(self, copies: np.ndarray, pairs: np.ndarray, least_score: float = 0) -> Tests:
        if least_score > 0 and self.can_fit_roughly:
            return self.fit_roughly_first(copies, pairs, least_score)
        return self._fit(sample_codings(copies, self.n_terms), pairs, self.null_model.whiten)

    @property
    def can_fit_roughly(self) -> bool:
        return isinstance(self.null_model, Whitened) and self.null_model.fits_in_float32

    def fit_roughly_first(
        self,
        copies: np.ndarray,
        pairs: np.ndarray,
        least_score: float,
        main_effects: list[Columns] | None = None,
    ) -> Tests:
        """Test pairs as fit() does, in float32 first, and again in float64 where that is in doubt.

        Most pairs are far from being results, which float32 is enough to show. The variants' main
        effects may be given, as Whitened.whiten_roughly makes them.
        """
        assert isinstance(self.null_model, Whitened)
        whiten = self.null_model.whiten_roughly
        codings = [coding.astype(np.float32) for coding in sample_codings(copies, self.n_terms)]
        tests = self._fit(codings, pairs, whiten, _ROUGHLY_INDEPENDENT, main_effects)
        tests.beta[:] = tests.se[:] = np.nan
        doubtful = np.flatnonzero(~(tests.score < _ROUGH_SHARE * least_score))
        if len(doubtful):
            variants, rows = np.unique(pairs[doubtful], return_inverse=True)
            for values, exact in zip(tests, self.fit(copies[variants], rows), strict=True):
                values[doubtful] = exact
        return tests

    def _fit(
        self,
        codings: list[np.ndarray],
        pairs: np.ndarray,
        whiten: Callable[[np.ndarray], Columns],
        least_share: float = 0,
        main_effects: list[Columns] | None = None,
    ) -> Tests:
        """Test pairs, given the variants' codings and a way to whiten columns of their type.

        A fit gets no score if the trait or any column keeps less than least_share of its squares.
        """
        model = self.null_model
        effects = main_effects or [whiten(coding) for coding in codings]  # once for all the pairs

        def fit_batch(batch: np.ndarray) -> Tests:
            first, second = batch.T
            columns = [effect.take(first) for effect in effects]
            columns += [effect.take(second) for effect in effects]
            columns += [whiten(a[first] * b[second]) for a in codings for b in codings]
            factors = model.factors(columns)
            tests = factors.f_test(self.n_terms, model.n_free)
            lengths = np.column_stack([column.lengths for column in columns])
            tests.score[(factors.pivots**2 < least_share * lengths).any(axis=1)] = np.nan
            if least_share:
                least_residual = least_share * (model.trait @ model.trait)
                tests.score[~(factors.residual > least_residual)] = np.nan
            return tests

        return fit_in_batches(fit_batch, pairs, _WHITENED_AT_ONCE * 8 // codings[0].itemsize)

    def guarded(self, copies: np.ndarray, pairs: np.ndarray, tests: Tests, cutoff: float) -> Tests:
        # The pairs with missing calls are fitted again, best first, so that no batch depends on
        # where the cutoff ends them.
        is_incomplete = copies.max(axis=1)[pairs].max(axis=1) == MISSING
        order = np.argsort(-tests.score, kind="stable")
        order = order[is_incomplete[order]]
        scores = tests.score.copy()
        stats = tests.stat.copy()
        for start in range(0, len(order), _GUARDED_AT_ONCE):
            batch = order[start : start + _GUARDED_AT_ONCE]
            if not tests.score[batch[0]] >= cutoff:
                break
            refits = self._fit_with_missing_calls(copies, pairs[batch])
            scores[batch] = np.minimum(scores[batch], np.nan_to_num(refits.score))
            stats[batch] = np.nan_to_num(refits.stat)

        refitted = tests._replace(score=scores, stat=stats)
        return tests._replace(score=guarded_scores(self._guard, copies, pairs, refitted, cutoff))

    @cached_property
    def _guard(self) -> Guard:
        return self._new_guard()

    def _new_guard(self) -> Guard:
        design = design_of(self.n_terms)
        return guard_for(design, self.trait, self.basis, self.screened_trait(), self._relatives)

    def _fit_with_missing_calls(self, copies: np.ndarray, pairs: np.ndarray) -> Tests:
        """Test pairs with separate main effects for the samples that lack a call.

        Otherwise the product would mark the samples whose main effects the means have got wrong.
        """
        model = self.null_model
        first, second = copies[pairs.T]
        first_codings = sample_codings(first, self.n_terms)
        second_codings = sample_codings(second, self.n_terms)
        main_effects = [*first_codings, *second_codings]
        lacks_a_call = ((first == MISSING) | (second == MISSING)).astype(float)
        columns = [*main_effects, lacks_a_call]
        columns += [lacks_a_call * effect for effect in main_effects]
        columns += [a * b for a in first_codings for b in second_codings]
        return model.factors(list(map(model.whiten, columns))).f_test(self.n_terms, model.n_free)


class Linear:
    """The F test in a linear model with covariates, on the samples that have both calls.

    basis (samples, covariates) has orthonormal columns. A main effect that the covariates explain
    is left out of the model.
    """

    def __init__(self, basis: np.ndarray, trait: np.ndarray, n_terms: int) -> None:
        self.basis = basis
        self._covariates = np.ascontiguousarray(basis.T)
        self.trait = trait
        self.n_terms = n_terms
        self._residual = trait - basis @ (basis.T @ trait)

    def screened_trait(self) -> np.ndarray:
        return self._residual

    @cached_property
    def null_model(self) -> Scaled:
        return Scaled(np.ones(len(self.trait)), self.basis, self._residual)

    def changed(self, trait: np.ndarray, covariates: np.ndarray) -> "Linear":
        """Return the linear test of another trait, with further covariates as rows."""
        basis = np.linalg.qr(np.hstack([self.basis, covariates.T]))[0]
        return Linear(basis, trait, self.n_terms)

    def fit(self, copies: np.ndarray, pairs: np.ndarray, least_score: float = 0) -> Tests:
        all_terms = PairTerms.of(copies, pairs, has_dominance=self.n_terms > 1)

        def fit_batch(batch: np.ndarray) -> Tests:
            terms = all_terms.take(batch)
            factors, tests = self._fit(terms, least_score)

            # A pair has no result if its variants' copies are dependent without the covariates too.
            additive = len(self._covariates) + np.array([0, terms.means.shape[1]])
            is_estimable = factors.pivots[:, additive].min(axis=1) > 0
            doubtful = np.flatnonzero(~is_estimable)
            if len(doubtful):
                intercept = SampleFits(np.ones((1, len(self.trait))), self._residual)
                grams = intercept.least_squares(terms.take(doubtful).without_dominance()).grams
                is_estimable[doubtful] = (Factors.of(grams).pivots[:, :3] > 0).all(axis=1)
            return tests._replace(
                score=np.where(is_estimable, tests.score, np.nan),
                df=np.where(is_estimable, tests.df, 0),
            )

        return fit_in_batches(fit_batch, np.arange(len(pairs)), self._batch_length)

    def guarded(self, copies: np.ndarray, pairs: np.ndarray, tests: Tests, cutoff: float) -> Tests:
        return tests._replace(score=guarded_scores(self._guard, copies, pairs, tests, cutoff))

    @cached_property
    def _guard(self) -> Guard:
        return guard_for(design_of(self.n_terms), self.trait, self.basis, self._residual)

    @property
    def _batch_length(self) -> int:
        return max(4, _AT_ONCE // (len(self._covariates) + 9) ** 2)

    def _fit(self, terms: PairTerms, least_score: float) -> tuple[Factors, Tests]:
        """Fit the covariates and each pair's terms, and test the last n_terms of those."""
        sums = SampleFits(self._covariates, self._residual).least_squares(terms)
        factors = Factors.of(sums.grams)
        return factors, factors.f_test(self.n_terms, sums.n_samples)

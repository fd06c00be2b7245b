"""Exact tests of pairs with covariates, or under a mixed model, on the samples themselves.

A model has the covariates, the main effects of both variants, and then the products of those, which
are what is tested. The last bits of a result depend on which pairs are fitted together, so callers
batch the pairs by the plan alone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.guards import firth
from hpcgen.methods.guards.binary import sample_columns
from hpcgen.methods.guards.choice import Guard, guard_for, guarded_scores
from hpcgen.methods.guards.designs import Design
from hpcgen.methods.lmm.fixed import Scaled, Whitened, with_chi_square
from hpcgen.methods.lmm.least_squares import Factors, Tests, Weighted, imputed

_AT_ONCE = 2**16  # values in each array of a batch, so that the arrays stay in the cache
_WHITENED_AT_ONCE = 256  # pairs in a batch of a mixed model
_GUARDED_AT_ONCE = 32  # pairs in a batch of its fits that allow for missing calls
_MOST_STEPS = 20
_CONVERGED = 1e-7  # a logistic fit ends when a step moves every sample's log odds by less
_WIDEST_LOG_ODDS = 30.0  # log odds are clipped to this, so that no sample's variance is 0


class Fitter(Protocol):
    """A model of the trait, in which the interaction of pairs of variants can be tested."""

    n_terms: int  # the interaction terms that are tested: 1, or 4 with dominance

    def screened_trait(self) -> np.ndarray:
        """Return a trait (samples,) whose plain linear test is close to this model's test."""

    def fit(self, copies: np.ndarray, pairs: np.ndarray) -> Tests:
        """Test pairs (n, 2) of indices into the calls (variants, samples)."""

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
                shared_bytes=8 * n * n,
                batch_bytes=8 * n * _WHITENED_AT_ONCE * (6 + 2 * n_terms),
                variant_bytes=n * (20 + 8 * n_terms),
            )
        n_steps = 5 if is_logistic else 1
        return cls(
            seconds=n_steps * n_terms * n * (1e-8 + 5e-11 * n_covariates**2),
            shared_bytes=8 * n * n_covariates**2,
            batch_bytes=8 * max(_AT_ONCE, 4 * n) * (20 + 3 * (n_covariates + 9) ** 2 // n),
            variant_bytes=3 * n,
        )


def _fit_in_batches(fit: Callable[[np.ndarray], Tests], pairs: np.ndarray, length: int) -> Tests:
    """Call fit on `length` pairs at a time, and join the results."""
    results = [fit(pairs[start : start + length]) for start in range(0, len(pairs), length)]
    return Tests(*(np.concatenate(arrays) for arrays in zip(*results, strict=True)))


def _codings(copies: np.ndarray, n_terms: int) -> list[np.ndarray]:
    """Return the variants' centred copies and, for a test with dominance, their heterozygosity."""
    codings = [imputed(copies)]
    if n_terms > 1:
        codings.append(imputed(copies, heterozygosity=True))
    return codings


def design_of(n_terms: int) -> Design:
    """Return the design of a test of pairs that has so many interaction terms."""
    return Design.PAIR if n_terms == 1 else Design.PAIR_WITH_DOMINANCE


def _probability(log_odds: np.ndarray) -> np.ndarray:
    """Return the probabilities that have these log odds, kept away from 0 and 1."""
    return 1 / (1 + np.exp(-log_odds.clip(-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS)))


class Mixed:
    """The F test under a mixed model whose covariance is fixed.

    A missing call takes its variant's mean. A dependent main effect is left out of the model. The
    covariates' basis and the trait are those that were whitened.
    """

    def __init__(
        self, whitened: Whitened, basis: np.ndarray, trait: np.ndarray, n_terms: int
    ) -> None:
        self.null_model = whitened
        self.trait = trait
        self._basis = basis
        self.n_terms = n_terms

    def screened_trait(self) -> np.ndarray:
        return self.null_model.adjusted_trait()

    def changed(self, trait: np.ndarray, covariates: np.ndarray) -> "Mixed":
        """Return the test of another trait, with further covariates as rows."""
        basis = np.linalg.qr(np.hstack([self._basis, covariates.T]))[0]
        return Mixed(self.null_model.changed(trait, covariates), basis, trait, self.n_terms)

    def fit(self, copies: np.ndarray, pairs: np.ndarray) -> Tests:
        model = self.null_model
        codings = _codings(copies, self.n_terms)
        main_effects = [model.whiten(coding) for coding in codings]  # once for all the pairs

        def fit_batch(batch: np.ndarray) -> Tests:
            first, second = batch.T
            columns = [effect.take(first) for effect in main_effects]
            columns += [effect.take(second) for effect in main_effects]
            columns += [model.whiten(a[first] * b[second]) for a in codings for b in codings]
            return model.factors(columns).f_test(self.n_terms, model.n_free)

        return _fit_in_batches(fit_batch, pairs, _WHITENED_AT_ONCE)

    def guarded(self, copies: np.ndarray, pairs: np.ndarray, tests: Tests, cutoff: float) -> Tests:
        # The pairs with missing calls are fitted again, best first, so that no batch depends on
        # where the cutoff ends them.
        is_incomplete = copies.max(axis=1)[pairs].max(axis=1) > 2
        order = np.argsort(-tests.score, kind="stable")
        order = order[is_incomplete[order]]
        scores = tests.score.copy()
        stats = tests.stat.copy()
        for start in range(0, len(order), _GUARDED_AT_ONCE):
            batch = order[start : start + _GUARDED_AT_ONCE]
            if not tests.score[batch[0]] >= cutoff:
                break
            refits = self._fit_with_missing_calls(copies[pairs[batch, 0]], copies[pairs[batch, 1]])
            scores[batch] = np.minimum(scores[batch], np.nan_to_num(refits.score))
            stats[batch] = np.nan_to_num(refits.stat)

        refitted = tests._replace(score=scores, stat=stats)
        return tests._replace(score=guarded_scores(self._guard, copies, pairs, refitted, cutoff))

    @cached_property
    def _guard(self) -> Guard:
        return guard_for(design_of(self.n_terms), self.trait, self._basis, self.screened_trait())

    def _fit_with_missing_calls(self, first: np.ndarray, second: np.ndarray) -> Tests:
        """Test pairs of calls (pairs, samples), with separate main effects where one is missing.

        Otherwise the product would mark the samples whose main effects the means have got wrong.
        """
        model = self.null_model
        first_codings = _codings(first, self.n_terms)
        second_codings = _codings(second, self.n_terms)
        main_effects = [*first_codings, *second_codings]
        lacks_a_call = ((first > 2) | (second > 2)).astype(float)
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
        self._covariates = Weighted(basis)
        self.trait = trait
        self.n_terms = n_terms
        self._residual = trait - basis @ (basis.T @ trait)

    def screened_trait(self) -> np.ndarray:
        return self._residual

    @cached_property
    def null_model(self) -> Scaled:
        return Scaled(np.ones(len(self.trait)), self._covariates.shared, self._residual)

    def changed(self, trait: np.ndarray, covariates: np.ndarray) -> "Linear":
        """Return the linear test of another trait, with further covariates as rows."""
        basis = np.linalg.qr(np.hstack([self._covariates.shared, covariates.T]))[0]
        return Linear(basis, trait, self.n_terms)

    def fit(self, copies: np.ndarray, pairs: np.ndarray) -> Tests:
        def fit_batch(batch: np.ndarray) -> Tests:
            first, second = copies[batch[:, 0]], copies[batch[:, 1]]
            first_codings = _codings(first, self.n_terms)
            second_codings = _codings(second, self.n_terms)
            interactions = [a * b for a in first_codings for b in second_codings]
            columns = [*first_codings, *second_codings, *interactions]
            is_called = ((first <= 2) & (second <= 2)).astype(float)
            factors, tests = self._fit(is_called, columns)

            # A pair has no result if its variants' copies are dependent without the covariates too.
            added_pivots = factors.pivots[:, -len(columns) :]
            is_estimable = added_pivots[:, [0, len(first_codings)]].min(axis=1) > 0
            doubtful = np.flatnonzero(~is_estimable)
            if len(doubtful):
                both = [first_codings[0][doubtful], second_codings[0][doubtful], self._residual]
                alone = Weighted(np.ones((len(self.trait), 1))).factors(is_called[doubtful], both)
                is_estimable[doubtful] = (alone.pivots > 0).all(axis=1)
            return tests._replace(
                score=np.where(is_estimable, tests.score, np.nan),
                df=np.where(is_estimable, tests.df, 0),
            )

        return _fit_in_batches(fit_batch, pairs, max(4, _AT_ONCE // copies.shape[1]))

    def guarded(self, copies: np.ndarray, pairs: np.ndarray, tests: Tests, cutoff: float) -> Tests:
        return tests._replace(score=guarded_scores(self._guard, copies, pairs, tests, cutoff))

    @cached_property
    def _guard(self) -> Guard:
        basis = self._covariates.shared
        return guard_for(design_of(self.n_terms), self.trait, basis, self._residual)

    def _fit(self, is_called: np.ndarray, columns: list[np.ndarray]) -> tuple[Factors, Tests]:
        """Fit the covariates and columns, and test the last n_terms of the columns.

        All the arrays are (pairs, samples). is_called is 1 for a sample with both calls, or else 0.
        """
        factors = self._covariates.factors(is_called, [*columns, self._residual])
        return factors, factors.f_test(self.n_terms, is_called.sum(axis=1))


def highest_firth(beta: np.ndarray, se: np.ndarray) -> np.ndarray:
    """Return the most that Firth's statistic can be, given the product's usual fit.

    The penalty moves a coefficient by a few times its variance, and the likelihood departs from a
    parabola as the coefficient grows. The constants leave a margin on the tests' hostile tables.
    """
    with np.errstate(over="ignore"):
        return (abs(beta) / se + 4 * se) ** 2 * np.exp(2 * abs(beta))


class Logistic(Linear):
    """The Wald test in a logistic model with covariates, which Firth's test guards by replacing it.

    Newton's method starts from the fit of the covariates alone: `log_odds` (samples,) is that fit,
    and `has_converged` says whether it was found.
    """

    def __init__(self, basis: np.ndarray, trait: np.ndarray) -> None:
        super().__init__(basis, trait, 1)
        self.log_odds = np.zeros(len(trait))  # where the fit of the covariates alone starts
        _, beta, has_converged = self._newton(np.ones((1, len(trait))), [])
        self.log_odds = basis @ beta[0]
        self.has_converged = bool(has_converged[0])
        self._residual = trait - _probability(self.log_odds)

    @cached_property
    def null_model(self) -> Scaled:
        """The least-squares problem of a Newton step from the fit of the covariates alone."""
        p = _probability(self.log_odds)
        deviations = np.sqrt(p * (1 - p))
        basis = np.linalg.qr(deviations[:, None] * self._covariates.shared)[0]
        return Scaled(deviations, basis, self._residual / deviations)

    def guarded(self, copies: np.ndarray, pairs: np.ndarray, tests: Tests, cutoff: float) -> Tests:
        least = chi_square.of_log10p(cutoff)
        is_far_below = highest_firth(tests.beta, tests.se) < least
        scores, betas, errors = tests.score.copy(), tests.beta.copy(), tests.se.copy()
        for pair in np.flatnonzero((tests.df > 0) & ~is_far_below):
            fit = self.firth_fit(Design.PAIR, copies[pairs[pair]], cutoff=least)
            scores[pair] = chi_square.tail(np.array([fit.stat]))[1][0] if fit.df else math.nan
            if math.isnan(tests.score[pair]):  # the classes are separated
                betas[pair], errors[pair] = fit.beta, fit.se
        return tests._replace(score=scores, beta=betas, se=errors)

    def firth_fit(
        self,
        design: Design,
        copies: np.ndarray,
        covariates: np.ndarray | None = None,
        cutoff: float = -math.inf,
    ) -> firth.FirthFit:
        """Return Firth's test of some calls (order, samples), with any more covariates as rows."""
        basis = self._covariates.shared
        if covariates is not None:
            basis = np.hstack([basis, covariates.T])
        is_called, columns = sample_columns(design, basis, copies)
        start = self.log_odds[is_called]
        return firth.of_samples(columns, self.trait[is_called], design.n_tested, start, cutoff)

    def _fit(self, is_called: np.ndarray, columns: list[np.ndarray]) -> tuple[Factors, Tests]:
        factors, beta, has_converged = self._newton(is_called, columns)
        pivot = factors.pivots[:, -1]  # the interaction's, which is 1 / its standard error
        df = (pivot > 0).astype(int)
        se = np.where(has_converged & (df > 0), 1 / np.maximum(pivot, 1e-300), np.nan)
        stat = (beta[:, -1] / se) ** 2
        return factors, with_chi_square(Tests(stat, stat, beta[:, -1], se, df), stat)

    def _newton(
        self, is_called: np.ndarray, columns: list[np.ndarray]
    ) -> tuple[Factors, np.ndarray, np.ndarray]:
        """Return each fit's factors, its coefficients, and whether it converged.

        The coefficients are (fits, covariates + columns), and those of the covariates are changes
        from the start. A fit that did not converge keeps the factors of its first step.
        """
        basis = self._covariates.shared
        n_fits = len(is_called)
        n_covariates = basis.shape[1]
        beta = np.zeros((n_fits, n_covariates + len(columns)))
        has_converged = np.zeros(n_fits, bool)

        # log_odds, is_called and the columns have a row for each fit that is still active.
        active = np.arange(n_fits)
        log_odds = np.tile(self.log_odds, (n_fits, 1))
        for iteration in range(_MOST_STEPS):
            # Newton's step is a weighted least-squares fit of the working residual.
            p = _probability(log_odds)
            variance = p * (1 - p)
            factors = self._covariates.factors(
                is_called * variance, [*columns, (self.trait - p) / variance]
            )
            if iteration == 0:
                final = factors
            step = factors.solve()
            beta[active] += step

            # Move each sample's log odds by the step.
            move = step[:, :n_covariates] @ basis.T
            for coefficients, column in zip(step.T[n_covariates:], columns, strict=True):
                move += coefficients[:, None] * column
            log_odds += move

            # A column that vanishes on the way has lost its samples to separation.
            keeps_columns = ((factors.pivots > 0) == (final.pivots[active] > 0)).all(axis=1)
            is_done = keeps_columns & (abs(move * is_called).max(axis=1) < _CONVERGED)
            has_converged[active[is_done]] = True
            final.upper[active[is_done]] = factors.upper[is_done]

            # Drop the fits that have converged or failed.
            stays = keeps_columns & ~is_done
            if stays.all():
                continue
            active = active[stays]
            log_odds = log_odds[stays]
            is_called = is_called[stays]
            columns = [column[stays] for column in columns]
            if not len(active):
                break
        return final, beta, has_converged

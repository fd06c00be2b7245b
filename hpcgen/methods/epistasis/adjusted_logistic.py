"""Exact logistic tests of pairs with covariates, on the samples themselves. See adjusted.py."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from hpcgen.methods.epistasis import chi_square, score_sums
from hpcgen.methods.epistasis.adjusted import Linear
from hpcgen.methods.guards import firth
from hpcgen.methods.guards.binary import sample_columns
from hpcgen.methods.guards.designs import Design
from hpcgen.methods.lmm.fixed import Scaled, with_chi_square
from hpcgen.methods.lmm.least_squares import Factors, Tests
from hpcgen.methods.lmm.sample_fits import WIDEST_LOG_ODDS, PairTerms, SampleFits

_MOST_STEPS = 20
_CONVERGED = 1e-7  # a logistic fit ends when a step moves every sample's log odds by less

# It ends sooner if a step adds less than this to the deviance, and the highest that its statistic
# can be is below this share of what a result needs.
_ROUGHLY_CONVERGED = 0.01
_ROUGH_SHARE = 0.95

# Firth's statistic is below _penalised_ratios plus this margin, if the product's standard error is
# below _WELL_DETERMINED.
_RATIO_MARGIN = 2.5
_WELL_DETERMINED = 0.6


def _probability(log_odds: np.ndarray) -> np.ndarray:
    """Return the probabilities that have these log odds, kept away from 0 and 1."""
    return 1 / (1 + np.exp(-log_odds.clip(-WIDEST_LOG_ODDS, WIDEST_LOG_ODDS)))


def _highest_firth(beta: np.ndarray, se: np.ndarray) -> np.ndarray:
    """Return the most that Firth's statistic can be, given the product's usual fit.

    The penalty moves a coefficient by a few times its variance, and the likelihood departs from a
    parabola as the coefficient grows. The constants leave a margin on the tests' hostile tables.
    """
    with np.errstate(over="ignore"):
        return (abs(beta) / se + 4 * se) ** 2 * np.exp(2 * abs(beta))


class Logistic(Linear):
    """The Wald test in a logistic model with covariates. Its guarded P is that of Firth's test.

    Newton's method starts from the fit of the covariates alone: `log_odds` (samples,) is that fit,
    and `has_converged` says whether it was found.
    """

    def __init__(self, basis: np.ndarray, trait: np.ndarray) -> None:
        super().__init__(basis, trait, 1)
        self._fits = SampleFits(self._covariates, np.ascontiguousarray(trait, float))
        self.log_odds = np.zeros(len(trait))  # where the fit of the covariates alone starts
        _, beta, has_converged = self._newton(PairTerms.none(len(trait)))
        self.log_odds = basis @ beta[0]
        self.has_converged = bool(has_converged[0])
        self._residual = trait - _probability(self.log_odds)

    @cached_property
    def null_model(self) -> Scaled:
        """The least-squares problem of a Newton step from the fit of the covariates alone."""
        p = _probability(self.log_odds)
        deviations = np.sqrt(p * (1 - p))
        basis = np.linalg.qr(deviations[:, None] * self.basis)[0]
        return Scaled(deviations, basis, self._residual / deviations)

    def guarded(self, copies: np.ndarray, pairs: np.ndarray, tests: Tests, cutoff: float) -> Tests:
        least = chi_square.of_log10p(cutoff)

        # Firth's fit is slow, so two cheaper bounds first rule out most pairs.
        is_far_below = _highest_firth(tests.beta, tests.se) < least
        is_weak = (tests.stat < least - _RATIO_MARGIN) & (tests.se < _WELL_DETERMINED)
        doubtful = np.flatnonzero(is_weak & ~is_far_below)
        for start in range(0, len(doubtful), self._batch_length):
            batch = doubtful[start : start + self._batch_length]
            variants, rows = np.unique(pairs[batch], return_inverse=True)
            ratios = self._penalised_ratios(PairTerms.of(copies[variants], rows, False))
            is_far_below[batch] = ratios + _RATIO_MARGIN < least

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
        basis = self.basis
        if covariates is not None:
            basis = np.hstack([basis, covariates.T])
        is_called, columns = sample_columns(design, basis, copies)
        start = self.log_odds[is_called]
        return firth.of_samples(columns, self.trait[is_called], design.n_tested, start, cutoff)

    def _penalised_ratios(self, terms: PairTerms) -> np.ndarray:
        """Return Firth's statistic as it would be if neither of its two fits took a step.

        The full model is at its usual fit, and the null model is where a parabola would put it.
        """
        factors, beta, _ = self._newton(terms)
        product_on_others = replace(factors, upper=factors.upper[:, :-1, :-1]).solve()
        null_beta = np.zeros_like(beta)
        null_beta[:, :-1] = beta[:, :-1] + beta[:, -1:] * product_on_others

        def penalised_likelihood(beta: np.ndarray) -> np.ndarray:
            sums = self._fits.newton_step(terms, self.log_odds, beta)
            pivots = Factors.of(sums.grams).pivots
            return sums.likelihoods + np.log(np.where(pivots > 0, pivots, 1)).sum(axis=1)

        return 2 * (penalised_likelihood(beta) - penalised_likelihood(null_beta))

    def _fit(self, terms: PairTerms, least_score: float) -> tuple[Factors, Tests]:
        least = chi_square.of_log10p(least_score) if least_score > 0 else 0.0
        factors, beta, has_converged = self._newton(terms, least)
        pivot = factors.pivots[:, -1]  # the interaction's, which is 1 / its standard error
        df = (pivot > 0).astype(int)
        se = np.where(has_converged & (df > 0), 1 / np.maximum(pivot, 1e-300), np.nan)
        stat = (beta[:, -1] / se) ** 2
        return factors, with_chi_square(Tests(stat, stat, beta[:, -1], se, df), stat)

    def _step(self, terms: PairTerms, beta: np.ndarray) -> Factors:
        """Return the factors whose solutions are Newton's steps from beta (fits, columns)."""
        return Factors.of(self._fits.newton_step(terms, self.log_odds, beta).grams)

    def _newton(self, terms: PairTerms, least: float = 0) -> tuple[Factors, np.ndarray, np.ndarray]:
        """Return each fit's factors, its coefficients, and whether it converged.

        The coefficients are (fits, covariates + terms), and those of the covariates are changes
        from the start. A fit that did not converge keeps the factors of its first step. One
        whose statistic cannot reach `least` may be rough.
        """
        n_fits = len(terms.pairs)
        beta = np.zeros((n_fits, len(self._covariates) + terms.n_columns))
        has_converged = np.zeros(n_fits, bool)
        active = np.arange(n_fits)
        for iteration in range(_MOST_STEPS):
            factors = self._step(terms.take(active), beta[active])
            if iteration == 0:
                final = factors
            step = factors.solve()
            beta[active] += step

            # A column that vanishes on the way has lost its samples to separation.
            keeps_columns = ((factors.pivots > 0) == (final.pivots[active] > 0)).all(axis=1)

            # No weight is above 1/4, so the moves' weighted squares show most long steps at once.
            squares = factors.explained(beta.shape[1])
            is_done = keeps_columns & (squares < len(self.trait) / 4 * _CONVERGED**2)
            moves = self._fits.largest_moves(terms.take(active[is_done]), step[is_done])
            is_done[is_done] = moves < _CONVERGED
            errors = 1 / np.maximum(factors.pivots[:, -1], 1e-100)
            is_far_below = _highest_firth(beta[active, -1], errors) < _ROUGH_SHARE * least
            is_done |= keeps_columns & is_far_below & (squares < _ROUGHLY_CONVERGED)
            has_converged[active[is_done]] = True
            final.upper[active[is_done]] = factors.upper[is_done]

            active = active[keeps_columns & ~is_done]
            if not len(active):
                break
        return final, beta, has_converged


class LogisticScoreTest(Logistic):
    """The score test, which is the first of Newton's steps. It serves if a null sample is slow."""

    def _newton(self, terms: PairTerms, least: float = 0) -> tuple[Factors, np.ndarray, np.ndarray]:
        if not terms.n_columns:  # the covariates alone get their whole fit
            return super()._newton(terms)
        factors = Factors.of(score_sums.grams(self._shared, self.null_model.scales, terms))
        return factors, factors.solve(), np.ones(len(terms.pairs), bool)

    @cached_property
    def _shared(self) -> np.ndarray:
        """The covariates and the response of that step, weighted, as (samples, columns)."""
        null_model = self.null_model
        return np.column_stack([self.basis * null_model.scales[:, None], null_model.trait])

"""Exact logistic tests of pairs with covariates, on the samples themselves. See adjusted.py."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.adjusted import Linear
from hpcgen.methods.guards import firth
from hpcgen.methods.guards.binary import sample_columns
from hpcgen.methods.guards.designs import Design
from hpcgen.methods.lmm.fixed import Scaled, with_chi_square
from hpcgen.methods.lmm.least_squares import Factors, Tests

_MOST_STEPS = 20
_CONVERGED = 1e-7  # a logistic fit ends when a step moves every sample's log odds by less
_WIDEST_LOG_ODDS = 30.0  # log odds are clipped to this, so that no sample's variance is 0

# Firth's statistic is below _penalised_ratios plus this margin, if the product's standard error is
# below _WELL_DETERMINED.
_RATIO_MARGIN = 2.5
_WELL_DETERMINED = 0.6


def _probability(log_odds: np.ndarray) -> np.ndarray:
    """Return the probabilities that have these log odds, kept away from 0 and 1."""
    return 1 / (1 + np.exp(-log_odds.clip(-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS)))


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
            ratios = self._penalised_ratios(*self._columns(copies, pairs[batch]))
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

    def _penalised_ratios(self, is_called: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
        """Return Firth's statistic as it would be if neither of its two fits took a step.

        The full model is at its usual fit, and the null model is where a parabola would put it.
        """
        factors, beta, _ = self._newton(is_called, columns)
        product_on_others = replace(factors, upper=factors.upper[:, :-1, :-1]).solve()
        null_beta = np.zeros_like(beta)
        null_beta[:, :-1] = beta[:, :-1] + beta[:, -1:] * product_on_others

        def penalised_likelihood(beta: np.ndarray) -> np.ndarray:
            p = _probability(self.log_odds + self._log_odds_of(beta, columns))
            likelihood = np.vecdot(is_called, np.log(np.where(self.trait > 0, p, 1 - p)))
            pivots = self._covariates.factors(is_called * p * (1 - p), [*columns, p]).pivots
            return likelihood + np.log(np.where(pivots > 0, pivots, 1)).sum(axis=1)

        return 2 * (penalised_likelihood(beta) - penalised_likelihood(null_beta))

    def _log_odds_of(self, beta: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
        """Return what coefficients (fits, covariates + columns) add to each sample's log odds."""
        basis = self.basis
        log_odds = beta[:, : basis.shape[1]] @ basis.T
        for coefficients, column in zip(beta.T[basis.shape[1] :], columns, strict=True):
            log_odds += coefficients[:, None] * column
        return log_odds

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
        basis = self.basis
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
            move = self._log_odds_of(step, columns)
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

"""Tests of a finding with single-variant terms as further covariates, under the run's model."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.adjusted import Linear, Mixed, design_of
from hpcgen.methods.epistasis.adjusted_logistic import Logistic
from hpcgen.methods.guards.binary import is_binary
from hpcgen.methods.guards.designs import Design
from hpcgen.methods.guards.measured import MeasuredGuard, normal_scores
from hpcgen.methods.lmm.fixed import Scaled, Whitening

_THE_PAIR = np.array([[0, 1]])
_CLEARLY_LESS = 0.99  # so that covariates which explain nearly nothing never undo the ties


class Retested(NamedTuple):
    """Values of -log10 P with the selected terms as covariates. One that does not apply is NaN."""

    conditional: float
    rank: float = math.nan  # of a measured trait's normal scores
    risk: float = math.nan  # of a binary trait, by least squares, in which risks add and not odds


class Retest(Protocol):
    """A run's test, in a form that takes further covariates. Threads call it at once."""

    @property
    def design(self) -> Design: ...

    @property
    def null_model(self) -> Whitening | Scaled:
        """The model with no variant, under which terms are selected."""

    def run(self, copies: np.ndarray, covariates: np.ndarray, score: float) -> Retested:
        """Retest the calls (order, samples), whose -log10 P in the run was `score`.

        covariates is (terms, samples). With no term, the conditional test is the run's.
        """


@dataclass(frozen=True)
class LeastSquaresRetest:
    """The linear test, with or without a mixed model."""

    fitter: Linear | Mixed
    is_guarded: bool

    @property
    def design(self) -> Design:
        return design_of(self.fitter.n_terms)

    @property
    def null_model(self) -> Whitening | Scaled:
        return self.fitter.null_model

    def run(self, copies: np.ndarray, covariates: np.ndarray, score: float) -> Retested:
        # A test that the terms have made impossible has nothing left to show.
        if len(covariates):
            fitter = self.fitter.changed(self.fitter.trait, covariates)
            tests = fitter.fit(copies, _THE_PAIR)
            if self.is_guarded:
                tests = fitter.guarded(copies, _THE_PAIR, tests, 0)
            score = float(np.nan_to_num(tests.score[0]))
        if is_binary(self.fitter.trait):
            return Retested(score, risk=_least_squares_score(self.fitter, copies, covariates))

        fitter = self.fitter.changed(self._normal_scores, covariates)
        tests = fitter.fit(copies, _THE_PAIR)
        cells = MeasuredGuard(self.design, fitter.screened_trait()).cell_tests(copies, _THE_PAIR)
        rank = np.minimum(tests.score, cells.scaled_to(tests.stat).rank_scores)
        return Retested(score, float(np.nan_to_num(rank[0])))

    @cached_property
    def _normal_scores(self) -> np.ndarray:
        return ranked_trait(self.fitter.trait, self.fitter.basis)


def ranked_trait(trait: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the normal scores of a trait, or of its residuals if the covariates add on its scale.

    A large effect of a covariate would otherwise bend the scores, and weaken every finding.
    """

    def residuals(values: np.ndarray) -> np.ndarray:
        return values - basis @ (basis.T @ values)

    scores = normal_scores(trait)
    left_of_trait = residuals(trait).var() / trait.var()
    left_of_scores = residuals(scores).var() / scores.var()
    if left_of_trait < _CLEARLY_LESS * left_of_scores:
        return normal_scores(residuals(trait))
    return scores


def _least_squares_score(
    fitter: Linear | Mixed, copies: np.ndarray, covariates: np.ndarray
) -> float:
    """Return the nominal -log10 P of a pair's linear test, with further covariates."""
    return float(fitter.changed(fitter.trait, covariates).fit(copies, _THE_PAIR).score[0])


@dataclass(frozen=True)
class LogisticRetest:
    """The retest by Firth's test, which serves every test of cases and controls.

    If the run used another test, its chi-square is cut in the proportion in which the selected
    terms cut Firth's.
    """

    fitter: Logistic
    design: Design
    is_the_runs_test: bool

    @property
    def null_model(self) -> Scaled:
        return self.fitter.null_model

    def run(self, copies: np.ndarray, covariates: np.ndarray, score: float) -> Retested:
        if not len(covariates):
            return Retested(score)
        statistic = self.fitter.firth_fit(self.design, copies, covariates).stat
        if not self.is_the_runs_test:
            # Adding 1 keeps the proportion from being mere noise where Firth's test sees nothing.
            share = (1 + statistic) / (1 + self.fitter.firth_fit(self.design, copies).stat)
            statistic = min(1, share) * chi_square.of_log10p(score)
        conditional = float(chi_square.tail(np.array([statistic]))[1][0])
        if self.design is not Design.PAIR:
            return Retested(conditional)
        return Retested(conditional, risk=_least_squares_score(self.fitter, copies, covariates))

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
from hpcgen.methods.lmm.fixed import Scaled, Whitened

_THE_PAIR = np.array([[0, 1]])


class Retested(NamedTuple):
    """Two values of -log10 P."""

    conditional: float
    rank: float  # of the trait's normal scores, with the same covariates; NaN for a binary trait


class Retest(Protocol):
    """A run's test, in a form that takes further covariates. Threads call it at once."""

    @property
    def design(self) -> Design: ...

    @property
    def null_model(self) -> Whitened | Scaled:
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
    def null_model(self) -> Whitened | Scaled:
        return self.fitter.null_model

    def run(self, copies: np.ndarray, covariates: np.ndarray, score: float) -> Retested:
        # A test that the terms have made impossible has nothing left to show.
        if len(covariates):
            fitter = self.fitter.changed(self.fitter.trait, covariates)
            tests = fitter.fit(copies, _THE_PAIR)
            if self.is_guarded:
                tests = fitter.guarded(copies, _THE_PAIR, tests, 0)
            score = float(np.nan_to_num(tests.score[0]))
        if self._normal_scores is None:
            return Retested(score, math.nan)

        fitter = self.fitter.changed(self._normal_scores, covariates)
        tests = fitter.fit(copies, _THE_PAIR)
        cells = MeasuredGuard(self.design, fitter.screened_trait()).cell_tests(copies, _THE_PAIR)
        rank = np.minimum(tests.score, cells.scaled_to(tests.stat).rank_scores)
        return Retested(score, float(np.nan_to_num(rank[0])))

    @cached_property
    def _normal_scores(self) -> np.ndarray | None:
        return None if is_binary(self.fitter.trait) else normal_scores(self.fitter.trait)


@dataclass(frozen=True)
class LogisticRetest:
    """Firth's test, for any test of cases and controls.

    Unless that is the run's own test, the run's chi-square is cut in the proportion in which the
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
            return Retested(score, math.nan)
        statistic = self.fitter.firth_fit(self.design, copies, covariates).stat
        if not self.is_the_runs_test:
            # Adding 1 keeps the proportion from being mere noise where Firth's test sees nothing.
            share = (1 + statistic) / (1 + self.fitter.firth_fit(self.design, copies).stat)
            statistic = min(1, share) * chi_square.of_log10p(score)
        return Retested(float(chi_square.tail(np.array([statistic]))[1][0]), math.nan)

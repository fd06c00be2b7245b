"""The guard of a least-squares test of a binary trait, which is Firth's logistic test.

Least squares goes wrong where cases or carriers are few, and takes odds ratios that multiply for an
interaction. Firth's test has neither fault, but knows nothing of relatives. So its statistic is cut
in the proportion in which a mixed model cuts that of least squares, or by the design effect of
relatives.py if that is more. Both are heuristics, whose calibration docs/p-values.md gives.
"""

import math

import numpy as np

from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.guards import firth
from hpcgen.methods.guards.designs import Design
from hpcgen.methods.guards.measured import MeasuredGuard, sum_by_cell
from hpcgen.methods.guards.relatives import Relatives
from hpcgen.methods.lmm.least_squares import Factors, Tests

# Covariates and relatives slow the guard. A lower score than this, of P = 0.01, is not in the tail,
# and goes without them.
_TAIL_SCORE = 2.0


def is_binary(values: np.ndarray) -> bool:
    """Return whether a trait has only two values."""
    return bool(((values == values.min()) | (values == values.max())).all())


def sample_columns(design: Design, basis: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return which samples have all of some calls (order, samples), and their terms as rows.

    The rows are the columns of basis (samples, covariates), and then the design's terms.
    """
    is_called, cells = design.cells_of(copies)
    return is_called, np.vstack(
        [basis.T.compress(is_called, axis=1), design.x.T[1:].take(cells, axis=1)]
    )


def table_scores(
    design: Design, tables: np.ndarray, is_exact: np.ndarray, shares: np.ndarray | float = 1.0
) -> np.ndarray:
    """Return the guard's -log10 P for tables (n, 2, cells), with a share of each statistic."""
    fits = firth.of_tables(design, tables)
    scores = chi_square.log10p(fits.stat * shares, fits.df)
    scores[is_exact] = _exact_fit_scores(tables[is_exact].sum(axis=2))
    return scores


def _exact_fit_scores(class_sizes: np.ndarray) -> np.ndarray:
    """Return -log10 P of fits that leave no residual, given their controls and cases (n, 2).

    Such a fit may need no product term in log odds, so it is credited with the whole deviance.
    """
    shares = class_sizes / class_sizes.sum(axis=1, keepdims=True)
    return chi_square.tail(-2 * (class_sizes * np.log(shares)).sum(axis=1))[1]


class BinaryGuard:
    """Guards the tests of one design. basis (samples, covariates) spans the intercept too."""

    def __init__(
        self, design: Design, trait: np.ndarray, basis: np.ndarray, relatives: Relatives | None
    ) -> None:
        self._design = design
        self._is_case = (trait == trait.max()).astype(float)
        self._basis = basis
        self._relatives = relatives
        self._residuals = self._is_case - basis @ (basis.T @ self._is_case)
        self._least_squares = MeasuredGuard(design, self._is_case)

    def scores(self, copies: np.ndarray, members: np.ndarray, tests: Tests) -> np.ndarray:
        """Return the guard's -log10 P for tests of members (tests, order), indices into copies."""
        sums = sum_by_cell(self._design, copies, members, self._least_squares.traits)
        sizes, cases = sums[:, 0, :, 0], sums[:, 0, :, 1]
        tables = np.stack([sizes - cases, cases], axis=1)
        shares = _unpenalised_shares(self._design, tables)
        in_tail = np.flatnonzero(tests.score > _TAIL_SCORE)
        independent_shares = np.ones(len(members))
        independent_shares[in_tail] = [
            self._independent_share(copies[variants]) for variants in members[in_tail]
        ]

        if self._basis.shape[1] == 1:
            model_shares = _shares(tests.stat, self._least_squares.of_sums(sums).plain)
            shares *= np.minimum(model_shares, independent_shares)
            return table_scores(self._design, tables, tests.is_exact, shares)

        scores = tests.score.copy()
        for test in in_tail:
            fit, plain = self._fit_with_covariates(copies[members[test]])
            share = np.minimum(_shares(tests.stat[test], plain), independent_shares[test])
            scores[test] = chi_square.log10p(fit.stat * shares[test] * share, np.array([fit.df]))[0]
        scores[tests.is_exact] = _exact_fit_scores(tables[tests.is_exact].sum(axis=2))
        return scores

    def _independent_share(self, copies: np.ndarray) -> float:
        """Return the share of a test's statistic that is left if relatives count for less."""
        if not self._relatives:
            return 1.0
        return 1 / self._relatives.design_effect(self._design, copies, self._residuals)

    def _fit_with_covariates(self, copies: np.ndarray) -> tuple[firth.FirthFit, np.ndarray]:
        """Return Firth's test of some calls (order, samples), and least squares' statistic."""
        n_tested = self._design.n_tested
        is_called, columns = sample_columns(self._design, self._basis, copies)
        is_case = self._is_case[is_called]
        share_of_cases = self._is_case.mean()
        start = np.full(len(is_case), math.log(share_of_cases / (1 - share_of_cases)))
        fit = firth.of_samples(columns, is_case, n_tested, start)

        terms = np.vstack([columns, is_case])
        return fit, Factors.of((terms @ terms.T)[None]).f_test(n_tested, len(is_case)).stat


def _unpenalised_shares(design: Design, tables: np.ndarray) -> np.ndarray:
    """Return how much of Firth's statistic each table (n, 2, cells) bears out, at most 1.

    The penalty adds half a case to a rare variant's carriers. Where cases are few, that alone makes
    P three times too small. So a single variant's statistic may not exceed its table's deviance,
    which no unpenalised likelihood ratio can. An interaction has no such simple bound.
    """
    if design.order > 1:
        return np.ones(len(tables))
    return _shares(chi_square.deviance(tables), firth.of_tables(design, tables).stat)


def _shares(stat: np.ndarray | float, plain: np.ndarray) -> np.ndarray:
    """Return how much of a plain statistic another one keeps, at most 1."""
    return np.minimum(1, stat / np.where(plain > 0, plain, np.inf))

"""Exact tests of pairs with covariates, or under a mixed model, on the samples themselves.

A fitter takes the calls of some variants, and pairs of places among them. Its results depend on
which pairs come together in their last bits, so callers batch them by the plan alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hpcgen.methods.lmm.fixed import Columns, Whitened, with_chi_square
from hpcgen.methods.lmm.least_squares import Factors, Tests, Weighted, imputed

_AT_ONCE = 2**16  # values of an array of a batch, which then stays in the cache
_WHITENED_AT_ONCE = 256  # columns
_MOST_STEPS, _CONVERGED = 20, 1e-7
_WIDEST_ODDS = 30.0


class Fitter(Protocol):
    n_terms: int  # 1, or 4 with dominance

    def screened_trait(self) -> np.ndarray:
        """One whose plain linear test is close to this."""

    def fit(self, copies: np.ndarray, pairs: np.ndarray) -> Tests: ...


@dataclass(frozen=True)
class Costs:
    """Guesses at what a fitter needs, from the shape alone."""

    seconds: float  # of a core, for a pair
    shared_bytes: int
    batch_bytes: int  # a thread's, however few the variants
    variant_bytes: int

    @classmethod
    def of(
        cls, n: int, n_covariates: int, n_terms: int, is_mixed: bool, is_logistic: bool
    ) -> "Costs":
        if is_mixed:
            batch = 8 * n * _WHITENED_AT_ONCE * (6 + 2 * n_terms)
            return cls(n_terms * n * (3e-11 * n + 1e-8), 8 * n * n, batch, n * (20 + 8 * n_terms))
        seconds = (1 + 4 * is_logistic) * n_terms * n * (1e-8 + 5e-11 * n_covariates**2)
        batch = 8 * max(_AT_ONCE, 4 * n) * (20 + 3 * (n_covariates + 9) ** 2 // n)
        return cls(seconds, 8 * n * n_covariates**2, batch, 3 * n)


def _batches(n: int, length: int) -> Iterator[slice]:
    return (slice(start, start + length) for start in range(0, n, length))


def _each_batch(fit: Callable[[np.ndarray], Tests], pairs: np.ndarray, length: int) -> Tests:
    found = [fit(pairs[own]) for own in _batches(len(pairs), length)]
    return Tests(*map(np.concatenate, zip(*found, strict=True)))


def _codings(copies: np.ndarray, n_terms: int) -> list[np.ndarray]:
    return [imputed(copies, bool(k)) for k in range(1 + (n_terms > 1))]


class Mixed:
    """A missing call takes its variant's mean. A dependent main effect is left out."""

    def __init__(self, whitened: Whitened, n_terms: int) -> None:
        self._whitened, self.n_terms = whitened, n_terms

    def screened_trait(self) -> np.ndarray:
        return self._whitened.adjusted_trait()

    def fit(self, copies: np.ndarray, pairs: np.ndarray) -> Tests:
        model, coded = self._whitened, _codings(copies, self.n_terms)
        mains = [model.whiten(own) for own in coded]

        def fit(some: np.ndarray) -> Tests:
            first, second = some.T
            columns: list[Columns] = [own.take(side) for side in some.T for own in mains]
            columns += [model.whiten(a[first] * b[second]) for a in coded for b in coded]
            return model.factors(columns).f_test(self.n_terms, model.n_free)

        return _each_batch(fit, pairs, _WHITENED_AT_ONCE)


class Linear:
    """On the samples that have both calls. Both main effects must be estimable."""

    def __init__(self, basis: np.ndarray, trait: np.ndarray, n_terms: int) -> None:
        self._shared, self.n_terms = Weighted(basis), n_terms
        self._residual = trait - basis @ (basis.T @ trait)

    def screened_trait(self) -> np.ndarray:
        return self._residual

    def fit(self, copies: np.ndarray, pairs: np.ndarray) -> Tests:
        def fit(some: np.ndarray) -> Tests:
            first, second = copies[some[:, 0]], copies[some[:, 1]]
            ours, theirs = _codings(first, self.n_terms), _codings(second, self.n_terms)
            columns = [*ours, *theirs, *(a * b for a in ours for b in theirs)]
            factors, tests = self._fit(((first <= 2) & (second <= 2)).astype(float), columns)
            mains = factors.pivots[:, -len(columns) :][:, [0, len(ours)]]
            is_sound = (mains > 0).all(axis=1)
            return tests._replace(
                score=np.where(is_sound, tests.score, np.nan), df=tests.df * is_sound
            )

        return _each_batch(fit, pairs, max(4, _AT_ONCE // copies.shape[1]))

    def _fit(self, is_called: np.ndarray, columns: list[np.ndarray]) -> tuple[Factors, Tests]:
        factors = self._shared.factors(is_called, [*columns, self._residual])
        return factors, factors.f_test(self.n_terms, is_called.sum(axis=1))


class Logistic(Linear):
    """Likewise, the Wald test, by Newton's method from the fit of the covariates alone."""

    def __init__(self, basis: np.ndarray, trait: np.ndarray) -> None:
        super().__init__(basis, trait, 1)
        self._trait, self.log_odds = trait, np.zeros(len(trait))
        _, beta, has_converged = self._newton(np.ones((1, len(trait))), [])
        self.log_odds, self.has_converged = basis @ beta[0], bool(has_converged[0])
        self._residual = trait - 1 / (1 + np.exp(-self.log_odds.clip(-_WIDEST_ODDS, _WIDEST_ODDS)))

    def _fit(self, is_called: np.ndarray, columns: list[np.ndarray]) -> tuple[Factors, Tests]:
        factors, beta, has_converged = self._newton(is_called, columns)
        df = (factors.pivots[:, -1] > 0).astype(int)
        se = np.where(
            has_converged & (df > 0), 1 / np.maximum(factors.pivots[:, -1], 1e-300), np.nan
        )
        stat = (beta[:, -1] / se) ** 2
        return factors, with_chi_square(Tests(stat, stat, beta[:, -1], se, df), stat)

    def _newton(
        self, is_called: np.ndarray, columns: list[np.ndarray]
    ) -> tuple[Factors, np.ndarray, np.ndarray]:
        """Each fit's factors, coefficients and whether it converged; if not, its first factors."""
        basis, going = self._shared.shared, np.arange(len(is_called))
        log_odds, c = np.tile(self.log_odds, (len(going), 1)), basis.shape[1]
        beta, has_converged = np.zeros((len(going), c + len(columns))), np.zeros(len(going), bool)
        for turn in range(_MOST_STEPS):
            p = 1 / (1 + np.exp(-log_odds.clip(-_WIDEST_ODDS, _WIDEST_ODDS)))
            variance = p * (1 - p)
            factors = self._shared.factors(
                is_called * variance, [*columns, (self._trait - p) / variance]
            )
            if not turn:
                final = factors
            beta[going] += (step := factors.solve())
            move = step[:, :c] @ basis.T
            for own, column in zip(step.T[c:], columns, strict=True):
                move += own[:, None] * column
            log_odds += move
            # A column that vanishes on the way has lost its samples to separation.
            is_whole = ((factors.pivots > 0) == (final.pivots[going] > 0)).all(axis=1)
            is_done = is_whole & (abs(move * is_called).max(axis=1) < _CONVERGED)
            has_converged[going[is_done]], final.upper[going[is_done]] = (
                True,
                factors.upper[is_done],
            )
            if (stays := is_whole & ~is_done).all():
                continue
            going, log_odds, is_called, *columns = (
                a[stays] for a in (going, log_odds, is_called, *columns)
            )
            if not len(going):
                break
        return final, beta, has_converged

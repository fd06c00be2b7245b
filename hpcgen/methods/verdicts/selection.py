"""Forward selection of the single-variant terms that explain most of the trait.

Whitening a term can cost as much as a whole test, and there may be thousands. So each round ranks
them by a statistic with the exact numerator and the plain denominator, which needs only products
with the packed calls. The best few are then tested exactly.
"""

import itertools

import numpy as np

from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.guards.designs import Design
from hpcgen.methods.lmm.fixed import Scaled, Whitening
from hpcgen.methods.lmm.least_squares import NO_RESIDUAL, imputed
from hpcgen.methods.verdicts.terms import Candidates

MOST_TERMS = 10
ENTRY_P = 1e-4  # that a term needs to be selected

# A term that resembles a finding's product needs only this share of the finding's chi-square.
_SHARE_OF_FINDING = 0.5
_LEAST_LIKENESS = 0.1  # the r2 of such a term and the product, given the terms so far

_SHORTLIST = 6
_DEPENDENT = 1e-7  # a term of which the model leaves less than this fraction adds nothing
_ROUGHLY_DEPENDENT = 2e-5  # the same, as far as the products with packed calls can tell


def _main_effects(design: Design, copies: np.ndarray) -> np.ndarray:
    """Return the terms that a design does not test, as rows, for calls (order, samples)."""
    additive = imputed(copies)
    rows = list(additive)
    if design.has_dominance:
        rows += list(imputed(copies, heterozygosity=True))
    if design.order == 3:
        products = [a * b for a, b in itertools.combinations(additive, 2)]
        rows += [product - product.mean() for product in products]
    return np.array(rows)


def select(
    model: Whitening | Scaled,
    design: Design,
    copies: np.ndarray,
    score: float,
    candidates: Candidates,
) -> np.ndarray:
    """Return the selected terms, in order, for a finding's calls (order, samples) and -log10 P."""
    selection = _Selection(model, candidates)
    given = _main_effects(design, copies)
    whitened = model.whiten(given)
    for values, row, length in zip(given, whitened.rows, whitened.lengths, strict=True):
        selection.include(values, row, length)
    entry = chi_square.threshold(ENTRY_P)
    selection.extend(entry)

    # A weak finding, as in a replication, may have a cause that is too weak to be selected. But a
    # cause resembles the product, and so can be looked for among few terms, at a lower level.
    weak_entry = _SHARE_OF_FINDING * chi_square.of_log10p(score)
    if weak_entry < entry:
        selection.keep_those_like(imputed(copies).prod(axis=0))
        selection.extend(weak_entry)
    return np.array(selection.terms, np.int64)


class _Span:
    """Orthonormal rows that span some terms."""

    def __init__(self, n_samples: int) -> None:
        self.rows = np.empty((0, n_samples))

    def remainder(self, rows: np.ndarray) -> np.ndarray:
        """Return what the span leaves of a row, or of each of several."""
        return rows - (rows @ self.rows.T) @ self.rows

    def add(self, row: np.ndarray, length: float) -> bool:
        """Add a row, unless little is left of its squared length. Return whether it was added."""
        remainder = self.remainder(row)
        if remainder @ remainder <= _DEPENDENT * length:
            return False
        self.rows = np.vstack([self.rows, remainder / np.linalg.norm(remainder)])
        return True


class _Selection:
    """The terms so far, both as they are and whitened."""

    def __init__(self, model: Whitening | Scaled, candidates: Candidates) -> None:
        self._model = model
        self._candidates = candidates
        self._plain = _Span(len(model.trait))
        self._whitened = _Span(len(model.trait))
        self._residual = model.trait
        self._unexplained = candidates.lengths.copy()  # what the plain span leaves of each term
        self._is_eligible = np.ones(len(candidates.terms), bool)
        self.terms: list[int] = []  # the candidates that have been selected

    def extend(self, entry: float) -> None:
        """Select one term after another, while the best has a chi-square above `entry`."""
        while len(self.terms) < MOST_TERMS and len(terms := self._shortlist()):
            values = self._candidates.values(terms)
            whitened = self._model.whiten(values)
            statistics = self._statistics(*whitened)
            best = int(statistics.argmax())
            if statistics[best] <= entry:
                return
            self.terms.append(terms[best])
            self.include(values[best], whitened.rows[best], whitened.lengths[best])

    def keep_those_like(self, values: np.ndarray) -> None:
        """Consider from now on only the terms that are correlated with some values (samples,)."""
        remainder = self._plain.remainder(values - values.mean())
        least_squares = _LEAST_LIKENESS * self._unexplained * (remainder @ remainder)
        self._is_eligible = self._candidates.products(remainder) ** 2 > least_squares

    def include(self, values: np.ndarray, whitened: np.ndarray, whitened_length: float) -> None:
        if self._plain.add(values, values @ values):
            self._unexplained -= self._candidates.products(self._plain.rows[-1]) ** 2
        self._whitened.add(whitened, whitened_length)
        self._residual = self._whitened.remainder(self._model.trait)

    def _shortlist(self) -> np.ndarray:
        """Return the terms that promise most. There are none if nothing is left to explain."""
        trait = self._model.trait
        has_residual = self._residual @ self._residual > NO_RESIDUAL * (trait @ trait)
        is_free = self._unexplained > _ROUGHLY_DEPENDENT * np.maximum(self._candidates.lengths, 1)
        free = np.flatnonzero(is_free & self._is_eligible & has_residual)
        products = self._candidates.products(self._model.unwhiten(self._residual))[free]
        best = np.argsort(-(products**2) / self._unexplained[free], kind="stable")[:_SHORTLIST]
        return self._candidates.terms[free[best]]

    def _statistics(self, whitened: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the score chi-square of each of some whitened terms, given those so far."""
        remainders = self._whitened.remainder(whitened)
        remaining = np.vecdot(remainders, remainders)
        remaining[remaining <= _DEPENDENT * lengths] = np.inf
        n_free = self._model.n_free - len(self._whitened.rows)
        explained = (remainders @ self._residual) ** 2 / remaining
        return n_free * explained / (self._residual @ self._residual)

"""Forward selection of the single-variant terms that explain most of the trait.

Whitening a term can cost as much as a whole test, and there may be thousands. So each round ranks
them by a statistic with the exact numerator and the plain denominator, which needs only products
with the packed calls. The best few are then tested exactly.
"""

import itertools

import numpy as np

from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.guards.designs import Design
from hpcgen.methods.lmm.fixed import Scaled, Whitened
from hpcgen.methods.lmm.least_squares import NO_RESIDUAL, imputed
from hpcgen.methods.verdicts.terms import Candidates

MOST_TERMS = 10
ENTRY_P = 1e-4  # that a term needs to be selected

_SHORTLIST = 6
_DEPENDENT = 1e-7  # a term of which the model leaves less than this fraction adds nothing
_ROUGHLY_DEPENDENT = 2e-5  # the same, as far as the products with packed calls can tell


def main_effects(design: Design, copies: np.ndarray) -> np.ndarray:
    """Return the terms that a design does not test, as rows, for calls (order, samples)."""
    additive = imputed(copies)
    rows = list(additive)
    if design.has_dominance:
        rows += list(imputed(copies, heterozygosity=True))
    if design.order == 3:
        products = [a * b for a, b in itertools.combinations(additive, 2)]
        rows += [product - product.mean() for product in products]
    return np.array(rows)


def select(model: Whitened | Scaled, given: np.ndarray, candidates: Candidates) -> np.ndarray:
    """Return the terms that are selected, in order, beside the given ones (terms, samples)."""
    selection = _Selection(model, candidates)
    whitened = model.whiten(given)
    for values, row, length in zip(given, whitened.rows, whitened.lengths, strict=True):
        selection.include(values, row, length)

    selected: list[int] = []
    while len(selected) < MOST_TERMS:
        terms = selection.shortlist()
        if not len(terms):
            break
        values = candidates.values(terms)
        whitened = model.whiten(values)
        statistics = selection.statistics(*whitened)
        best = int(statistics.argmax())
        if statistics[best] <= chi_square.threshold(ENTRY_P):
            break
        selected.append(terms[best])
        selection.include(values[best], whitened.rows[best], whitened.lengths[best])
    return np.array(selected, np.int64)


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

    def __init__(self, model: Whitened | Scaled, candidates: Candidates) -> None:
        self._model = model
        self._candidates = candidates
        self._plain = _Span(len(model.trait))
        self._whitened = _Span(len(model.trait))
        self._residual = model.trait
        self._unexplained = candidates.lengths.copy()  # what the plain span leaves of each term

    def include(self, values: np.ndarray, whitened: np.ndarray, whitened_length: float) -> None:
        if self._plain.add(values, values @ values):
            self._unexplained -= self._candidates.products(self._plain.rows[-1]) ** 2
        self._whitened.add(whitened, whitened_length)
        self._residual = self._whitened.remainder(self._model.trait)

    def shortlist(self) -> np.ndarray:
        """Return the terms that promise most. There are none if nothing is left to explain."""
        trait = self._model.trait
        has_residual = self._residual @ self._residual > NO_RESIDUAL * (trait @ trait)
        is_free = self._unexplained > _ROUGHLY_DEPENDENT * np.maximum(self._candidates.lengths, 1)
        free = np.flatnonzero(is_free & has_residual)
        products = self._candidates.products(self._model.unwhiten(self._residual))[free]
        best = np.argsort(-(products**2) / self._unexplained[free], kind="stable")[:_SHORTLIST]
        return self._candidates.terms[free[best]]

    def statistics(self, whitened: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the score chi-square of each of some whitened terms, given those so far."""
        remainders = self._whitened.remainder(whitened)
        remaining = np.vecdot(remainders, remainders)
        remaining[remaining <= _DEPENDENT * lengths] = np.inf
        n_free = self._model.n_free - len(self._whitened.rows)
        explained = (remainders @ self._residual) ** 2 / remaining
        return n_free * explained / (self._residual @ self._residual)

"""Chooses the guard of a least-squares test from the trait's values."""

from typing import Protocol

import numpy as np

from hpcgen.methods.guards import arrangements
from hpcgen.methods.guards.binary import BinaryGuard, is_binary
from hpcgen.methods.guards.designs import Design
from hpcgen.methods.guards.measured import MeasuredGuard
from hpcgen.methods.guards.relatives import Relatives
from hpcgen.methods.lmm.least_squares import Tests


class Guard(Protocol):
    def scores(self, copies: np.ndarray, members: np.ndarray, tests: Tests) -> np.ndarray:
        """Return the guard's -log10 P for tests of members (tests, order), indices into copies.

        The tests are those of the least-squares fit, whose statistics are df times F.
        """


def guard_for(
    design: Design,
    trait: np.ndarray,
    basis: np.ndarray,
    residuals: np.ndarray,
    relatives: Relatives | None = None,
) -> Guard:
    """Return the guard for a trait, its covariates' basis, and what the null model leaves of it.

    Only the guard of a binary trait has a use for the relatives.
    """
    if is_binary(trait):
        return _Limited(BinaryGuard(design, trait, basis, relatives), trait)
    return _Limited(MeasuredGuard(design, residuals), trait)


class _Limited:
    """A guard whose P values are no smaller than the trait's arrangements allow."""

    def __init__(self, guard: Guard, trait: np.ndarray) -> None:
        self._guard = guard
        self._highest = arrangements.highest_score(trait)

    def scores(self, copies: np.ndarray, members: np.ndarray, tests: Tests) -> np.ndarray:
        return arrangements.limited(self._guard.scores(copies, members, tests), self._highest)


def guarded_scores(
    guard: Guard, copies: np.ndarray, members: np.ndarray, tests: Tests, cutoff: float
) -> np.ndarray:
    """Return the lower of each test's score and its guard's. One below the cutoff is left alone."""
    scores = tests.score.copy()
    kept = np.flatnonzero(scores >= cutoff)
    if len(kept):
        guards = guard.scores(copies, members[kept], tests.take(kept))
        scores[kept] = np.minimum(scores[kept], guards)
    return scores

"""Conjugate gradients, which give the exact product of the null model's inverse with vectors.

The inverse is M = (ratio A + I)^-1, among the vectors that the covariates leave. It is the P of
methods/lmm/reml.py times the residual variance, which each test estimates for itself.
"""

from dataclasses import dataclass

import numpy as np

from hpcgen.jobs import Arrays, Journal
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.methods.cohorts.kinship import Kinship
from hpcgen.methods.cohorts.lanczos import NotConverging, without

# A solution x = M b is done once its residual's squares are below a tolerance squared, times b'x.
# That product, b'M b, is then right to the square of the tolerance.
FOR_VECTORS = 5e-4
FOR_FORMS = 0.03

_MOST_STEPS = 500
_VALUES_AT_ONCE = 2**22


def batch_length(n_samples: int) -> int:
    """Return how many vectors are solved for together, and so share each pass over the calls."""
    return LANES * int(np.clip(_VALUES_AT_ONCE // (LANES * n_samples), 1, 4))


@dataclass(frozen=True)
class Equations:
    """The equations (ratio A + I) x = b of one fit."""

    kinship: Kinship
    covariates: np.ndarray  # orthonormal rows
    ratio: float
    directions: np.ndarray  # A's leading eigenvectors, which the preconditioner evens out
    inverses: np.ndarray  # M's eigenvalues for them, ascending
    journal: Journal

    def solve(
        self, name: str, rows: np.ndarray, left_out: np.ndarray, tolerance: float
    ) -> np.ndarray:
        """Return M times each row, under the kinship that lacks its chromosome of left_out."""
        length = batch_length(rows.shape[1])
        batches = [slice(start, start + length) for start in range(0, len(rows), length)]
        solutions = [
            self._solve_batch(f"{name}.{batch.start}", rows[batch], left_out[batch], tolerance)
            for batch in batches
        ]
        return np.vstack(solutions)

    def _solve_batch(
        self, name: str, rows: np.ndarray, left_out: np.ndarray, tolerance: float
    ) -> np.ndarray:
        targets = without(rows.astype(np.float32), self.covariates)
        state = self.journal.recall(name) or self._begin(targets)
        while len(state["active"]):
            if state["n_steps"][0] > _MOST_STEPS:
                raise NotConverging(
                    "The mixed model's equations do not converge, as when the kinship leaves "
                    "almost nothing of the trait. Check the trait, or add --solver dense."
                )
            state = self._step(state, targets, left_out, tolerance)
            self.journal.note(name, state)
        return state["solutions"]

    def _begin(self, targets: np.ndarray) -> Arrays:
        """Return the first state of a batch, in which the solves that are not done are `active`.

        `solutions` has a row for every solve. The other vectors have rows only for the active ones.
        """
        active = np.flatnonzero(targets.any(axis=1))
        residuals = targets[active]
        steps = self._precondition(residuals)
        return {
            "solutions": np.zeros_like(targets),
            "active": active,
            "residuals": residuals,
            "steps": steps,
            "products": np.vecdot(residuals, steps),
            "n_steps": np.array([0]),
        }

    def _step(
        self, state: Arrays, targets: np.ndarray, left_out: np.ndarray, tolerance: float
    ) -> Arrays:
        active, steps = state["active"], state["steps"]
        images = without(self.kinship.times(steps, left_out[active]), self.covariates)
        images *= np.float32(self.ratio)
        images += steps

        # Nothing has been changed until the product is there, so a stop finds the state whole.
        lengths = (state["products"] / np.vecdot(steps, images))[:, None]
        solutions = state["solutions"]
        solutions[active] += lengths * steps
        residuals = state["residuals"] - lengths * images
        forms = np.vecdot(targets, solutions)[active]
        goes_on = np.vecdot(residuals, residuals) > tolerance**2 * forms

        residuals = residuals[goes_on]
        preconditioned = self._precondition(residuals)
        products = np.vecdot(residuals, preconditioned)
        preconditioned += (products / state["products"][goes_on])[:, None] * steps[goes_on]
        return {
            "solutions": solutions,
            "active": active[goes_on],
            "residuals": residuals,
            "steps": preconditioned,
            "products": products,
            "n_steps": state["n_steps"] + 1,
        }

    def _precondition(self, rows: np.ndarray) -> np.ndarray:
        """Shrink the leading directions until they are no harder than the last of them."""
        shrinking = (1 - self.inverses / self.inverses.max(initial=0)).astype(np.float32)
        return rows - (rows @ self.directions.T * shrinking) @ self.directions

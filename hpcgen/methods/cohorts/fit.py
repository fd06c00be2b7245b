"""The iterative fit of a null model, from the trait to all that its tests need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcgen.jobs import Arrays, Journal
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.packed import padded
from hpcgen.methods.cohorts import calibration, solver, variances
from hpcgen.methods.cohorts.calibration import Calibration, Terms
from hpcgen.methods.cohorts.doubt import Doubt
from hpcgen.methods.cohorts.kinship import Kinship
from hpcgen.methods.cohorts.lanczos import Lanczos
from hpcgen.methods.cohorts.solver import Equations

FEWEST_STEPS = 24  # for which the memory must have room

# The numbers of eigenvectors that are tried in turn, until the denominators' spread is small. Each
# is rounded up to fill the lines of model.py.
_LADDER = 8, 56, 248
_SMALL_SPREAD = 0.015
_WORTH_MORE = 0.85  # more eigenvectors are kept only if they cut the spread to this share
_MOST_VALUES = 2**25  # in the eigenvectors together
_BASIS_PER_VECTOR = 3  # the Lanczos vectors that it takes to find an eigenvector roughly
_CONSTANT_ERROR = 0.003  # terms are added until this is the constant's relative standard error
_N_PRECONDITIONED = 32


def ladder(n_samples: int, n_covariates: int) -> list[int]:
    """Return the numbers of eigenvectors that a fit may try."""
    n_other_lanes = 2 + n_covariates
    sizes = [padded(size + n_other_lanes, LANES) - n_other_lanes for size in _LADDER]
    most = min((n_samples - n_covariates) // 4, _MOST_VALUES // n_samples)
    return [size for size in sizes if size <= most] or [min(sizes[0], most)]


def least_steps(n_samples: int, n_covariates: int) -> int:
    """Return the steps of the Lanczos method for which a fit must have room."""
    return max(FEWEST_STEPS, _steps_for(ladder(n_samples, n_covariates)[-1]))


def step_bytes(n_samples: int) -> int:
    """Return the memory that each step of the Lanczos method takes on the root."""
    return 4 * LANES * n_samples


def other_bytes(n_samples: int, n_covariates: int, n_solutions: int) -> int:
    """Return about the memory that the root needs beside those steps."""
    n_directions = n_covariates + ladder(n_samples, n_covariates)[-1]
    n_rows = 2 * n_directions + _N_PRECONDITIONED + 3 * calibration.BATCH + 3 * n_solutions
    return 4 * n_samples * (n_rows + 12 * solver.batch_length(n_samples))


def _steps_for(n_vectors: int) -> int:
    return -(-_BASIS_PER_VECTOR * n_vectors // LANES)


@dataclass(frozen=True)
class Fit:
    """The iterative fit of one trait's null model, which runs on the root.

    Each stage is computed when it is first needed, unless the journal has it from an earlier
    attempt.
    """

    kinship: Kinship
    basis: np.ndarray  # (samples, covariates): orthonormal, with the intercept first
    trait: np.ndarray
    seed: int
    most_steps: int
    journal: Journal

    def variance_arrays(self) -> Arrays:
        """Return the variances in the trait's units, as analyses/mixed_model.py stores them."""
        found = self._estimate.components
        variance = self._deviation(self.trait) ** 2
        return {
            "theta": found.theta * variance,
            "se": found.se * variance,
            "share_se": found.share_se,
            "is_at_bound": found.is_at_bound,
            "scales": np.array([self.kinship.markers.scale(self.kinship.left_out), 1]),
            "likelihood": np.array([found.likelihood - self._n_free * np.log(variance) / 2]),
        }

    def adjusted(self, traits: list[np.ndarray], left_out: np.ndarray) -> list[np.ndarray]:
        """Return M y for some traits, each under the kinship that lacks a chromosome."""
        rows = np.array([self._standardised(trait).astype(np.float32) for trait in traits])
        solutions = self.solver.solve("traits", rows, left_out, solver.FOR_VECTORS)
        return [
            self._residuals(solution) * self._deviation(trait)
            for solution, trait in zip(solutions, traits, strict=True)
        ]

    def calibrated(self, terms: Terms) -> Calibration:
        """Return the stand-in for M with the fewest eigenvectors that serve a kind of term."""
        exact = [self._exact_forms(terms, 0)]
        first, *larger = ladder(*self.basis.shape)
        n_vectors, best = first, self._calibrate(terms, exact, first)
        for size in larger:
            if best.spread <= _SMALL_SPREAD:
                break
            tried = self._calibrate(terms, exact, size)
            if tried.spread > _WORTH_MORE * best.spread:
                break
            n_vectors, best = size, tried

        n_terms = (best.spread / _CONSTANT_ERROR) ** 2
        n_batches = min(calibration.MOST_BATCHES, int(n_terms / calibration.BATCH) + 1)
        if n_batches == 1:
            return best
        exact += [self._exact_forms(terms, batch) for batch in range(1, n_batches)]
        return self._calibrate(terms, exact, n_vectors)

    def doubt(self, terms: Terms, fitted: Calibration) -> Doubt:
        """Return how far the denominators of a calibration may be too small."""
        most = max(0.0, self._estimate.mean_inverse / fitted.inverse.constant - 1)
        usual_missingness = terms.exposure(range(calibration.MOST_BATCHES)).missingness.mean()
        bound = Doubt(fitted.spread, most, most, float(usual_missingness))
        if most <= calibration.HARMLESS_DOUBT:
            return bound
        exact = self._exact_forms(terms, calibration.EXTREMES)
        return calibration.measured_doubt(terms, exact, fitted, bound)

    @cached_property
    def solver(self) -> Equations:
        directions, inverses = self._leading(_N_PRECONDITIONED, self._estimate.n_steps)
        ratio = self._estimate.ratio
        return Equations(self.kinship, self._covariates, ratio, directions, inverses, self.journal)

    @cached_property
    def _covariates(self) -> np.ndarray:
        return np.ascontiguousarray(self.basis.T, np.float32)

    @property
    def _n_free(self) -> int:
        return self.basis.shape[0] - self.basis.shape[1]

    def _residuals(self, values: np.ndarray) -> np.ndarray:
        return values - self.basis @ (values @ self.basis)

    def _deviation(self, trait: np.ndarray) -> float:
        return float(np.linalg.norm(self._residuals(trait))) / self._n_free**0.5

    def _standardised(self, trait: np.ndarray) -> np.ndarray:
        return self._residuals(trait) / self._deviation(trait)

    @cached_property
    def _lanczos(self) -> Lanczos:
        start = variances.start_vectors(self._standardised(self.trait), self.seed)
        most_vectors = LANES * (self.most_steps + 1)
        return Lanczos(self.kinship, self._covariates, start, most_vectors, self.journal)

    @cached_property
    def _estimate(self) -> variances.Estimate:
        trace = self.journal.once(
            "trace", lambda: np.array([variances.free_trace(self.kinship, self._covariates)])
        )
        return variances.estimate(self._lanczos, float(trace[0]), self._n_free, self.most_steps)

    def _leading(self, n_vectors: int, n_steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the leading eigenvectors that so many steps show, and M's values for them."""
        ritz = self._lanczos.ritz(n_steps)
        inverses = 1 / (1 + self._estimate.ratio * ritz.values[:n_vectors])
        return self._lanczos.leading(ritz, n_vectors), inverses

    def _exact_forms(self, terms: Terms, batch: int) -> np.ndarray:
        """Return w'M w for each term of a batch."""
        name = f"terms{batch}"

        def solve() -> np.ndarray:
            rows = terms.rows(batch)
            solutions = self.solver.solve(name, rows, terms.left_out(batch), solver.FOR_FORMS)
            return np.vecdot(rows, solutions).astype(float)

        return self.journal.once(name, solve)

    def _calibrate(self, terms: Terms, exact: list[np.ndarray], n_vectors: int) -> Calibration:
        n_steps = max(self._estimate.n_steps, _steps_for(n_vectors))
        vectors, inverses = self._leading(n_vectors, n_steps)
        directions = np.vstack([self._covariates, vectors])
        inverses = np.append(np.zeros(len(self._covariates)), inverses)
        return calibration.calibrate(terms, exact, directions, inverses, self._estimate.ratio)

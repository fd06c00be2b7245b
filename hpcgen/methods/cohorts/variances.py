"""REML for one kinship, from a single run of the Lanczos method.

The restricted likelihood needs only the eigenvalues of A, and the trait's part along each of its
eigenvectors. A run that starts from the trait and some random probes gives a few hundred Ritz
values in their place. Each stands for as many eigenvalues as the probes' mean square along its
vector, which is stochastic Lanczos quadrature (Ubaru et al. 2017). That serves every value of the
variances at once, so the search for the best needs no further products.
"""

from typing import NamedTuple

import numpy as np

from hpcgen.errors import UsageError
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.methods.cohorts.kinship import Kinship
from hpcgen.methods.cohorts.lanczos import Lanczos, NotConverging, Ritz
from hpcgen.methods.lmm import reml

N_PROBES = LANES - 1
MOST_STEPS = 96
MOST_RATIO = 1e3  # of the genetic variance to the residual, in solves, which have six digits

_FEWEST_STEPS = 4
_SETTLED = 0.1  # a Ritz value whose residual is this share of its gap is one eigenvalue
_STARTING_SHARES = 1 / (1 + np.logspace(-3, 4, 29))


class Estimate(NamedTuple):
    """The variances of a trait whose residuals have a mean square of 1."""

    components: reml.Components
    n_steps: int
    mean_inverse: float  # the mean eigenvalue of (ratio A + I)^-1

    @property
    def ratio(self) -> float:
        return _ratio(self.components)


def _ratio(components: reml.Components) -> float:
    genetic, residual = components.theta
    return min(float(genetic / residual), MOST_RATIO)


def start_vectors(trait: np.ndarray, seed: int) -> np.ndarray:
    """Return the rows from which the run must start: the trait, and probes of -1 and 1."""
    signs = np.random.default_rng(seed).integers(0, 2, (N_PROBES, len(trait)), np.int8)
    return np.vstack([trait, 2 * signs - 1], dtype=np.float32)


def free_trace(kinship: Kinship, covariates: np.ndarray) -> float:
    """Return the trace of A. The first covariate is the intercept, which K takes to 0."""
    trace = float(covariates.shape[1])
    for start in range(1, len(covariates), LANES):
        rows = covariates[start : start + LANES]
        trace -= float(np.vecdot(rows, kinship.times(rows)).sum())
    return trace


def estimate(lanczos: Lanczos, trace: float, n_free: int, most_steps: int) -> Estimate:
    """Take steps until the likelihood is exact enough where it is highest, and return that point.

    n_free is the number of samples less the covariates. The memory allows most_steps.
    """
    # The likelihood's relative error is below the square of the solves' relative residual. That
    # must be small beside its random error, which falls as the root of the number of samples.
    tolerance = 0.03 * n_free**-0.25
    for n_steps in range(_FEWEST_STEPS, most_steps + 1, 2):
        ritz = lanczos.ritz(n_steps)
        parts = lanczos.start_coordinates @ ritz.coefficients[: lanczos.start_coordinates.shape[1]]
        counts = _multiplicities(ritz, (parts[1:] ** 2).mean(axis=0), trace, n_free)
        surface = reml.spectral(ritz.values, counts, parts[0], n_free)
        starts = _starts(ritz.values, parts[0], n_free)
        best_start = max(starts, key=lambda theta: surface(theta).likelihood)
        found = reml.maximise(surface, best_start[None], 1.0, lambda: None)

        ratio = _ratio(found)
        inverses = 1 / (1 + ratio * ritz.values)
        residuals = ratio * np.linalg.norm((parts * inverses) @ ritz.errors.T, axis=1)
        if (residuals <= tolerance * np.linalg.norm(parts, axis=1)).all():
            if found.is_unsettled.any():
                break
            return Estimate(found, n_steps, float(counts @ inverses) / n_free)
    else:
        if most_steps < MOST_STEPS:
            raise UsageError(
                f"The mixed model has not converged in the {most_steps} steps that the memory "
                "allows. Run the same command with twice the --memory, which goes on from there."
            )
    raise NotConverging(
        "The mixed model does not converge, as when the kinship leaves almost nothing of the "
        "trait. Check the trait, and drop duplicated samples with --remove; or add --solver dense."
    )


def _starts(values: np.ndarray, trait: np.ndarray, n_free: int) -> np.ndarray:
    """Return pairs of variances with a wide range of shares, each with its most likely sum."""
    shares = np.column_stack([_STARTING_SHARES, 1 - _STARTING_SHARES])
    totals = (1 / (shares[:, :1] * values + shares[:, 1:])) @ trait**2 / n_free
    return shares * totals[:, None]


def _multiplicities(ritz: Ritz, weights: np.ndarray, trace: float, n_free: int) -> np.ndarray:
    """Return how many eigenvalues each Ritz value stands for, given the probes' weights of them.

    What is known exactly takes the place of the probes' guess. A value that has settled counts
    once. The others are tilted so that their number and their sum are right, which removes the
    random error of any function of the eigenvalues as far as that is linear.
    """
    is_settled = (ritz.residuals < _SETTLED * ritz.gaps) & (ritz.values > 1)
    is_settled = np.logical_and.accumulate(is_settled) | (len(weights) == n_free)
    counts = np.where(is_settled, 1.0, weights)

    powers = np.array([np.ones(len(counts)), ritz.values])
    shortfall = [n_free, trace] - powers @ counts
    movable = powers * np.where(is_settled, 0, weights)
    tilt = np.linalg.lstsq(movable @ powers.T, shortfall, rcond=1e-9)[0]
    return np.maximum(counts + tilt @ movable, 0)

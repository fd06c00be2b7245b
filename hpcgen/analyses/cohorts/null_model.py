"""The iterative null model, which all ranks fit together and the root stores for all."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hpcgen.analyses.cohorts.products import Demand, Products
from hpcgen.analyses.mixed_model import RESIDUAL, Variances
from hpcgen.data.phenotypes import Trait
from hpcgen.jobs import Arrays, Journal
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.packed import padded
from hpcgen.methods.cohorts import fit, thinning, variances
from hpcgen.methods.cohorts.calibration import Terms
from hpcgen.methods.cohorts.doubt import Doubt
from hpcgen.methods.cohorts.kinship import Kinship
from hpcgen.methods.cohorts.markers import NONE
from hpcgen.methods.cohorts.model import Inverse
from hpcgen.methods.cohorts.solver import Equations, batch_length
from hpcgen.methods.guards.binary import is_binary
from hpcgen.methods.guards.relatives import GenotypedRelatives
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.checkpoint import Checkpoint

log = logging.getLogger(__name__)

# The tasks of a fit's store. From _FIRST_SOLUTION on, each holds the adjusted trait M y of a solve.
_VARIANCES, _CALIBRATION, _FIRST_SOLUTION = range(3)

_TYPICAL_STEPS = 16  # of the Lanczos method, and of a solve for a trait
_TYPICAL_CALIBRATION_PASSES = 24
_WIDE_SPREAD = 0.1


class Solves(NamedTuple):
    """The products M y that a fit is for, and the terms that will be tested against them."""

    traits: list[np.ndarray]
    left_out: list[int]  # for each, the chromosome that its kinship lacks
    terms: Terms


def demand(trait: Trait, n_solutions: int) -> Demand:
    """Return what a fit with so many solves needs."""
    n_samples, n_covariates = trait.basis.shape
    step_bytes = fit.step_bytes(n_samples)
    least_steps = fit.least_steps(n_samples, n_covariates)
    root_bytes = (least_steps + 1) * step_bytes
    root_bytes += fit.other_bytes(n_samples, n_covariates, n_solutions)
    optional_bytes = (variances.MOST_STEPS - least_steps) * step_bytes
    n_passes = _TYPICAL_STEPS * (1 + padded(n_solutions, LANES) // LANES)
    n_passes += _TYPICAL_CALIBRATION_PASSES if n_solutions else 0
    return Demand(batch_length(n_samples), root_bytes, optional_bytes, n_passes)


def model_bytes(trait: Trait) -> int:
    """Return the most memory that a stored fit takes on each rank that tests against it."""
    n_samples, n_covariates = trait.basis.shape
    n_directions = n_covariates + fit.ladder(n_samples, n_covariates)[-1]
    return n_samples * (12 * n_directions + GenotypedRelatives.N_MARKERS // 4 + 200)


@dataclass(frozen=True)
class IterativeModel:
    """A stored fit. Its methods read the store, and send no messages."""

    products: Products
    store: ArrayStore
    trait: Trait

    @classmethod
    def fit_once(
        cls,
        products: Products,
        checkpoint: Checkpoint,
        trait: Trait,
        solves: Solves | None,
        left_out: int = NONE,
    ) -> "IterativeModel":
        """All ranks: fit the kinship that lacks a chromosome, unless an earlier attempt has."""
        n_samples, n_covariates = trait.basis.shape

        def make(kinship: Kinship, journal: Journal, optional_bytes: int) -> dict[int, Arrays]:
            most_steps = fit.least_steps(n_samples, n_covariates)
            most_steps += optional_bytes // fit.step_bytes(n_samples)
            seed = products.context.options.seed
            arguments = trait.basis, trait.values, seed, most_steps, journal
            return _stored_arrays(fit.Fit(kinship.without(left_out), *arguments), solves)

        needs = demand(trait, len(solves.traits) if solves else 0)
        what = "the null model" if left_out == NONE else "one chromosome's null model"
        store = products.run_once(checkpoint, f"fit{left_out + 1}", what, needs, make)
        return cls(products, store, trait)

    def variances(self) -> Variances:
        return Variances(["a", RESIDUAL], **self.store.read(_VARIANCES))

    def adjusted_trait(self, number: int) -> np.ndarray:
        """Return M y for one of the solves."""
        return self.store.read(_FIRST_SOLUTION + number)["adjusted"]

    def residual_growth(self, number: int) -> float:
        """Return the residual variance of one of the solves, over that of the fitted kinship."""
        n_samples, n_covariates = self.trait.basis.shape
        genetic, residual = self.variances().theta
        fitted = max(residual, genetic / variances.MOST_RATIO)
        total = self.trait.residuals @ self.adjusted_trait(number)
        return float(total / (n_samples - n_covariates) / fitted)

    @property
    def inverse(self) -> Inverse:
        stored = self._calibration
        return Inverse(stored["directions"], stored["inverses"], self._number("constant"))

    @property
    def strength(self) -> float:
        return self._number("strength")

    @property
    def doubt(self) -> Doubt:
        return Doubt(*map(self._number, Doubt._fields))

    def solver(self, kinship: Kinship, journal: Journal) -> Equations:
        """Root: return what makes further exact solves."""
        n_covariates = self.trait.basis.shape[1]
        covariates, vectors = np.split(self.inverse.directions, [n_covariates])
        inverses = self.inverse.inverses[n_covariates:]
        return Equations(kinship, covariates, self._number("ratio"), vectors, inverses, journal)

    @cached_property
    def relatives(self) -> GenotypedRelatives | None:
        """What the guard of a binary trait needs."""
        if not is_binary(self.trait.values):
            return None
        markers, dataset = self.products.markers, self.products.dataset
        chosen = thinning.candidates(markers.counts, GenotypedRelatives.N_MARKERS)
        rows = dataset.calls.read(markers.numbers[chosen])
        return GenotypedRelatives(rows, markers.counts[chosen], dataset.samples)

    def facts(self) -> dict[str, Any]:
        """Log how good the approximate denominators are, and return that for the summary."""
        n_vectors = int(np.count_nonzero(self.inverse.inverses))
        spread, n_terms = self._number("spread"), int(self._number("n_terms"))
        finding = (
            f"With {n_vectors} eigenvectors, the tests' variances are within {spread:.1%} of "
            f"{n_terms} exact ones, as a standard deviation."
        )
        if spread > _WIDE_SPREAD:
            log.warning(
                "%s P allows for that, at a cost in power. --solver dense is exact.", finding
            )
        else:
            log.info("%s", finding)
        return {"n_eigenvectors": n_vectors, "n_exact_solves": n_terms, "variance_spread": spread}

    @cached_property
    def _calibration(self) -> Arrays:
        return self.store.read(_CALIBRATION)

    def _number(self, name: str) -> float:
        return float(self._calibration[name][0])


def _stored_arrays(fitted: fit.Fit, solves: Solves | None) -> dict[int, Arrays]:
    stored = {_VARIANCES: fitted.variance_arrays()}
    if not solves:
        return stored
    inverse, strength, _, n_terms = calibrated = fitted.calibrated(solves.terms)
    numbers = fitted.doubt(solves.terms, calibrated)._asdict() | {
        "constant": inverse.constant,
        "strength": strength,
        "n_terms": n_terms,
        "ratio": fitted.solver.ratio,
    }
    stored[_CALIBRATION] = {name: np.array([value]) for name, value in numbers.items()}
    stored[_CALIBRATION] |= {"directions": inverse.directions, "inverses": inverse.inverses}
    solutions = fitted.adjusted(solves.traits, np.array(solves.left_out))
    for task, adjusted in enumerate(solutions, _FIRST_SOLUTION):
        stored[task] = {"adjusted": adjusted}
    return stored

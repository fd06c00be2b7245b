"""Finds principal components once for a run, whether as its result or as its covariates."""

import logging
from dataclasses import replace

import numpy as np

from hpcgen.analyses.cohorts.products import Demand, Products
from hpcgen.data.phenotypes import Trait
from hpcgen.errors import InputError, TraitError
from hpcgen.jobs import Arrays, Journal
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.methods.cohorts import components
from hpcgen.methods.cohorts.components import Components
from hpcgen.methods.cohorts.kinship import Kinship
from hpcgen.methods.epistasis.adjusted_logistic import Logistic
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.units import counted

log = logging.getLogger(__name__)

_TYPICAL_STEPS = 30
_SPARE_SAMPLES = 10  # beyond the covariates and the components
_LEAST_NEW = 1e-3  # a component adds nothing if the covariates leave less of its squares


def demand(n_samples: int, n_components: int) -> Demand:
    width = components.width(n_components)
    root_bytes = components.working_bytes(n_samples, n_components)
    return Demand(width, root_bytes, 0, _TYPICAL_STEPS * width // LANES)


def find_once(products: Products, checkpoint: Checkpoint, n_components: int) -> Components:
    """All ranks: return the leading components, which an earlier attempt may have stored."""
    context = products.context

    def find(kinship: Kinship, journal: Journal, optional_bytes: int) -> dict[int, Arrays]:
        return {0: components.find(kinship, n_components, context.options.seed, journal)._asdict()}

    needs = demand(products.dataset.n_samples, n_components)
    store = products.run_once(checkpoint, "components", "the principal components", needs, find)
    found = Components(**context.comm.everywhere(lambda: store.read(0)))
    if context.comm.is_root and len(found.values) < n_components:
        log.warning("The genotypes have only %s.", counted(len(found.values), "component"))
    return found


def with_placeholders(trait: Trait, n_components: int) -> Trait:
    """Return a trait with random covariates in the components' place, for sizing a run."""
    n_samples, n_covariates = trait.basis.shape
    if n_samples < n_covariates + n_components + _SPARE_SAMPLES:
        raise InputError(
            f"--pcs {n_components} is too many for {counted(n_samples, 'sample')}. Give fewer."
        )
    columns = np.random.default_rng(0).standard_normal((n_samples, n_components))
    return replace(trait, basis=np.linalg.qr(np.hstack([trait.basis, columns]))[0])


def as_covariates(trait: Trait, found: Components) -> Trait:
    """Return a trait whose covariates span the components too."""
    basis = trait.basis
    for number, vector in enumerate(found.vectors, 1):
        remainder = vector - basis @ (vector @ basis)
        if remainder @ remainder > _LEAST_NEW:
            basis = np.column_stack([basis, remainder / np.linalg.norm(remainder)])
        else:
            log.info("The covariates already hold PC%d.", number)
    adjusted = replace(trait, basis=basis)

    cure = "Give fewer --pcs, or drop the samples that `hpcgen pca` shows to stand apart."
    if adjusted.residuals.std() < _LEAST_NEW * trait.residuals.std():
        raise TraitError(f"The principal components leave nothing of the trait to test. {cure}")
    if trait.as_classes and not Logistic(basis, trait.values).has_converged:
        raise TraitError(
            "The principal components separate cases from controls, so the logistic model does "
            f"not converge. {cure}"
        )
    return adjusted

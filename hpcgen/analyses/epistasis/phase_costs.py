"""The guesses of time by which a phase with nominal P values sizes its tasks.

Phases are started apart, and can be gathered only if they agree on their tasks. Some may have been
stored by version 0.1.0, whose P values were all nominal. So these guesses are a part of the phases'
format, and do not follow the speed of the kernels.
"""

import math

import numpy as np

from hpcgen.analyses.epistasis.trait_models import Regression, TraitModel
from hpcgen.kernels.layers import Layers


def linear_scan_seconds(trait: np.ndarray) -> float:
    """Return the guess for the linear scan of one pair."""
    n_samples = len(trait)
    centred = trait / abs(trait).max()
    centred -= centred.mean()
    deviation = min(max(math.sqrt(n_samples) / 0.8, 8), 2**29 / n_samples)
    weights = np.rint(centred * deviation / centred.std()).astype(np.int64)
    return 4e-12 * n_samples * Layers.by_digits(weights).depth + 1.8e-8


def refit_seconds(model: TraitModel) -> float:
    """Return the guess for the fit of one pair under a model."""
    n_samples, n_columns = model.trait.basis.shape
    if not isinstance(model, Regression):
        return model.n_terms * n_samples * (3e-11 * n_samples + 1e-8)
    n_steps = 5 if model.trait.as_classes else 1
    return n_steps * model.n_terms * n_samples * (1e-8 + 5e-11 * n_columns**2)

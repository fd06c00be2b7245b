"""Chooses an even subset of very many variants, with little linkage, for their kinship."""

import numpy as np

from hpcgen.methods import frequencies
from hpcgen.methods.lmm.least_squares import imputed

MOST_VARIANTS = 200_000  # up to this many variants, a kinship takes them all
THINNED = 100_000  # if there are more, it takes at most this many
RUN = 256  # variants, which are pruned together
MOST_SAMPLES = 2048  # in which linkage is measured

_LEAST_FREQUENCY = 0.01
_MOST_R2 = 0.5


def evenly_spaced(indices: np.ndarray, most: int) -> np.ndarray:
    """Return up to so many of some indices, at even steps."""
    n_chosen = min(most, len(indices))
    return indices[np.arange(n_chosen) * len(indices) // max(1, n_chosen)]


def candidates(counts: np.ndarray, most: int) -> np.ndarray:
    """Return the indices of up to so many variants, which are common ones if there are enough."""
    common = np.flatnonzero(frequencies.minor_frequency(counts) >= _LEAST_FREQUENCY)
    return evenly_spaced(common if len(common) >= most else np.arange(len(counts)), most)


def is_unlinked(copies: np.ndarray) -> np.ndarray:
    """Return which variants of a run are kept, because no earlier one that is kept is like them."""
    centred = imputed(copies)
    lengths = np.vecdot(centred, centred)
    is_linked = (centred @ centred.T) ** 2 > _MOST_R2 * lengths * lengths[:, None]
    is_kept = np.ones(len(copies), bool)
    for variant in range(len(copies)):
        if is_kept[variant]:
            is_kept[variant + 1 :] &= ~is_linked[variant, variant + 1 :]
    return is_kept

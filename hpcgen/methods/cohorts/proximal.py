"""The part of a variant that the kinship has absorbed, because it holds that variant or its like.

Without --loco, a tested variant x is itself in the kinship. Then x'M x is smaller than the constant
of model.py would make it, by a factor that depends on its frequency and on its linkage. So the
kinship's markers Z in a window around it are taken exactly, by Woodbury's identity:

    x'(I + strength Z Z')^-1 x  =  x'x - x'Z (I / strength + Z'Z)^-1 Z'x

The strength is the ratio of the variances times the constant. All of x and Z is what the model's
leading directions leave.
"""

from collections.abc import Callable, Iterator

import numpy as np

from hpcgen.kernels.packing import MISSING
from hpcgen.methods.cohorts.markers import Markers

CORE = 128  # markers. The variants among them share a window
FLANK = 32  # further markers on each side

SAMPLES_AT_ONCE = 2048

Copies = Callable[[np.ndarray], np.ndarray]  # gives int8 (variants, samples) for file numbers


class Window:
    """Some variants, and the markers around a core."""

    def __init__(
        self, markers: Markers, core: int, numbers: np.ndarray, read: Copies, directions: np.ndarray
    ) -> None:
        around = slice(max(0, CORE * core - FLANK), CORE * (core + 1) + FLANK)
        union = np.union1d(markers.numbers[around], numbers)
        gram = _remaining_gram(read(union), directions)
        of_markers = np.searchsorted(union, markers.numbers[around])
        of_variants = np.searchsorted(union, numbers)

        scales = np.sqrt(markers.weights[around] / markers.mean_diagonal())
        among_markers = gram[np.ix_(of_markers, of_markers)] * scales * scales[:, None]
        values, vectors = np.linalg.eigh(among_markers)
        lengths = gram.diagonal()[of_variants, None]
        parts = (gram[np.ix_(of_variants, of_markers)] * scales) @ vectors
        self._values = np.maximum(values, 0)
        self._shares = parts**2 / np.where(lengths > 0, lengths, np.inf)

    def shrinkage(self, strength: float) -> np.ndarray:
        """Return the share of each variant's x'x that is left."""
        left = 1 - self._shares @ (strength / (1 + strength * self._values))
        return np.maximum(left, 1 / (1 + strength * self._values[-1]))  # which rounding may pass


def windows(
    markers: Markers, numbers: np.ndarray, read: Copies, directions: np.ndarray
) -> Iterator[tuple[np.ndarray, Window]]:
    """Yield the places of the variants that share each window, and that window."""
    cores = np.minimum(np.searchsorted(markers.numbers, numbers), len(markers) - 1) // CORE
    for core in np.unique(cores).tolist():
        places = np.flatnonzero(cores == core)
        yield places, Window(markers, core, numbers[places], read, directions)


def _remaining_gram(copies: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return the products of some centred variants, once orthonormal rows are taken out of them."""
    n_missing = np.array([np.count_nonzero(calls == MISSING) for calls in copies])
    totals = copies.sum(axis=1, dtype=np.int32) - MISSING * n_missing
    means = (totals / (copies.shape[1] - n_missing)).astype(np.float32)[:, None]

    gram = np.zeros((len(copies), len(copies)))
    parts = np.zeros((len(copies), len(directions)))
    for start in range(0, copies.shape[1], SAMPLES_AT_ONCE):
        samples = slice(start, start + SAMPLES_AT_ONCE)
        centred = copies[:, samples] - means
        if n_missing.any():
            centred *= copies[:, samples] != MISSING
        gram += centred @ centred.T
        parts += centred @ directions[:, samples].T
    return gram - parts @ parts.T

"""What the filters look at, from counts (variants, 3) of samples with 0, 1 and 2 copies."""

import numpy as np

from hpcgen.kernels.native import Kernel

_p_values = Kernel("hpcgen.methods.hardy_weinberg", "p_values")


def minor_frequency(counts: np.ndarray) -> np.ndarray:
    """0 for a variant with no calls."""
    minor = counts[:, 1] + 2 * np.minimum(counts[:, 0], counts[:, 2])
    return minor / np.maximum(1, 2 * counts.sum(axis=1))


def missing_share(counts: np.ndarray, n_samples: int) -> np.ndarray:
    return (n_samples - counts.sum(axis=1)) / n_samples


def hardy_weinberg_p(counts: np.ndarray) -> np.ndarray:
    _p_values(counts, p := np.empty(len(counts)))
    return p


def is_constant(counts: np.ndarray) -> np.ndarray:
    return np.count_nonzero(counts, axis=1) < 2

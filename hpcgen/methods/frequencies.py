"""The statistics of single variants that the filters look at.

Every function takes counts (variants, 3) of the samples with 0, 1 and 2 copies of an allele, and
returns an array (variants,).
"""

import numpy as np

from hpcgen.kernels.native import Kernel

_p_values = Kernel("hpcgen.methods.hardy_weinberg", "p_values")


def minor_frequency(counts: np.ndarray) -> np.ndarray:
    """Return the frequency of the rarer allele among the calls, or 0 if there are no calls."""
    minor = counts[:, 1] + 2 * np.minimum(counts[:, 0], counts[:, 2])
    return minor / np.maximum(1, 2 * counts.sum(axis=1))


def missing_share(counts: np.ndarray, n_samples: int) -> np.ndarray:
    """Return the fraction of the samples that have no call."""
    return (n_samples - counts.sum(axis=1)) / n_samples


def hardy_weinberg_p(counts: np.ndarray) -> np.ndarray:
    """Return the P value of the exact test of Hardy-Weinberg equilibrium."""
    p = np.empty(len(counts))
    _p_values(counts, p)
    return p


def is_constant(counts: np.ndarray) -> np.ndarray:
    """Return whether a variant has fewer than two different genotypes among its calls."""
    return np.count_nonzero(counts, axis=1) < 2

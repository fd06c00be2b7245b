"""On the root: reads a few of a study's calls, which is enough to tell what an input means."""

import numpy as np

from hpcgen.io import codes, genotypes
from hpcgen.io.genotypes import Calls

_RAREST_ALLELE = 0.05  # of a common variant
_NEIGHBOURS = 10  # samples that are chosen together


def evenly_spaced(n_items: int, n_wanted: int) -> np.ndarray:
    """Return n_wanted ascending indices that are spread over n_items, or all if there are fewer."""
    n_chosen = min(n_items, n_wanted)
    return np.arange(n_chosen) * n_items // max(1, n_chosen)


def some_samples(n_samples: int, n_wanted: int) -> np.ndarray:
    """Return the ascending indices of about n_wanted samples, or of all if there are fewer.

    They come in groups of neighbours, since relatives mostly stand together in a file.
    """
    if n_samples <= n_wanted:
        return np.arange(n_samples)
    groups = evenly_spaced(n_samples // _NEIGHBOURS, n_wanted // _NEIGHBOURS)
    return (_NEIGHBOURS * groups[:, None] + np.arange(_NEIGHBOURS)).ravel()


def read_copies(calls: Calls, variants: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Return int8 (variants, samples): copies of A1, or codes.MISSING. The variants ascend."""
    copies = np.empty((len(variants), len(samples)), np.int8)
    length = genotypes.batch_rows(calls.n_samples)
    for start in range(0, len(variants), length):
        # No checksum is taken, which would read a whole page for each of these scattered rows.
        rows = calls.read(variants[start : start + length], is_last_read=True)
        copies[start : start + length] = codes.decode(rows, calls.n_samples).take(samples, axis=1)
    return copies


def is_common(copies: np.ndarray) -> np.ndarray:
    """Return a bool for each variant, which says whether both its alleles are common."""
    is_called = copies != codes.MISSING
    frequency = copies.sum(axis=1, where=is_called) / np.maximum(1, 2 * is_called.sum(axis=1))
    return np.minimum(frequency, 1 - frequency) >= _RAREST_ALLELE

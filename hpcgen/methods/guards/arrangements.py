"""The limit that a trait's ties put on any P value.

If the trait's values can be dealt to the samples in only N ways, then chance gives the best of them
once in N times, however well it fits. With a few samples that differ from all the others, or in a
very small study, least squares would claim far more than that.
"""

import math

import numpy as np


def highest_score(trait: np.ndarray) -> float:
    """Return log10 of the number of ways in which a trait's values can be arranged."""
    tie_sizes = np.unique(trait, return_counts=True)[1]
    repeats = math.fsum(math.lgamma(size + 1) for size in tie_sizes[tie_sizes > 1].tolist())
    return (math.lgamma(len(trait) + 1) - repeats) / math.log(10)


def limited(scores: np.ndarray, highest: float) -> np.ndarray:
    """Return values of -log10 P that are kept below the highest, and are still in their order."""
    return np.minimum(scores, max(1, highest) - 1 / (1 + scores))

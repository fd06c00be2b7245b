"""AUROC and average precision of any number of scores, in memory that only positives take.

Both depend only on how many negatives lie at and between the positives' scores. They are defined
as in scikit-learn, whose import would take a fifth of a short run.
"""

import numpy as np


class Ranking:
    """How the scores of the negatives lie among the scores of the positives.

    The levels are the distinct scores of the positives. `counts` is int64 (2, 2 * levels + 1), with
    a row for the negatives and one for the positives. Its columns count the scores below the lowest
    level, at it, between it and the next, and so on to those above the highest.
    """

    def __init__(self, positives: np.ndarray) -> None:
        self._levels, counts = np.unique(positives, return_counts=True)
        self.counts = np.zeros((2, 2 * len(counts) + 1), np.int64)
        self.counts[1, 1::2] = counts

    def add_negatives(self, scores: np.ndarray) -> None:
        """Count the scores of some more negatives."""
        ordered = np.sort(scores)
        n_below = np.searchsorted(ordered, self._levels, "left")
        n_at_or_below = np.searchsorted(ordered, self._levels, "right")
        edges = np.column_stack([n_below, n_at_or_below]).ravel()
        self.counts[0] += np.diff(edges, prepend=0, append=len(ordered))

    def metrics(self) -> dict[str, float | None]:
        """Return the AUROC and the average precision, which are None if either class is absent."""
        if not self.counts.any(axis=1).all():
            return {"auroc": None, "average_precision": None}
        n_negatives = self.counts[0].sum()
        tied_negatives, positives = self.counts[:, 1::2]  # at each level

        # With a level as the threshold, the rows at it or above it are called positive.
        at_or_above = self.counts[:, ::-1].cumsum(axis=1)[:, ::-1]
        false_positives, true_positives = at_or_above[:, 1::2]
        precision = true_positives / (true_positives + false_positives)

        # The fraction of the negatives that a positive at each level beats. A tie counts as half.
        beaten = 1 - (false_positives - tied_negatives / 2) / n_negatives
        return {
            "auroc": float(np.average(beaten, weights=positives)),
            "average_precision": float(np.average(precision, weights=positives)),
        }

"""AUROC and average precision of any number of scores, in memory that only positives take.

Both depend only on how many negatives lie at and between the positives' scores. They are defined
as in scikit-learn, whose import would take a fifth of a short run.
"""

import numpy as np


class Ranking:
    def __init__(self, positives: np.ndarray) -> None:
        self._levels, counts = np.unique(positives, return_counts=True)
        # By class: the rows below the lowest level, at it, below the next, and so on.
        self.counts = np.zeros((2, 2 * len(counts) + 1), np.int64)
        self.counts[1, 1::2] = counts

    def add_negatives(self, scores: np.ndarray) -> None:
        ordered = np.sort(scores)
        edges = [np.searchsorted(ordered, self._levels, side) for side in ("left", "right")]
        self.counts[0] += np.diff(np.ravel(edges, "F"), prepend=0, append=len(ordered))

    def metrics(self) -> dict[str, float | None]:
        """None where a class is absent."""
        if not self.counts.any(axis=1).all():
            return {"auroc": None, "average_precision": None}
        (tied, positives), n_negatives = self.counts[:, 1::2], self.counts[0].sum()
        false, true = self.counts[:, ::-1].cumsum(axis=1)[:, -2::-2]  # at each level or above it
        beaten = 1 - (false - tied / 2) / n_negatives
        return {
            "auroc": float(np.average(beaten, weights=positives)),
            "average_precision": float(np.average(true / (true + false), weights=positives)),
        }

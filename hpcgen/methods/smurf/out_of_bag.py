"""A threshold for calling a row positive, from the scores of trees that did not draw that row.

The parts are rebalanced, so a score of a half means nothing in itself. The threshold is instead the
one at which as many training rows are called positive as really are.
"""

import numpy as np

from hpcgen.kernels.forests import Forest
from hpcgen.kernels.trees import Tree

_MOST_NEGATIVES = 2**19  # that are scored; an evenly spaced sample stands for more


class InBag:
    """For each real row of one part, what the trees that drew it add to its total score."""

    def __init__(self, features: np.ndarray, numbers: np.ndarray) -> None:
        """numbers has the part's positives and then its negatives, as rows of `features`."""
        self.numbers = numbers
        self.totals = np.zeros(len(numbers))
        self.n_trees = np.zeros(len(numbers), np.int32)
        self._features = features

    def add(self, tree: Tree, is_drawn: np.ndarray) -> None:
        """Take in a tree, and which of the part's real rows it grew on."""
        self.totals[is_drawn] += Forest(tree).totals(self._features[self.numbers[is_drawn]])
        self.n_trees += is_drawn


def threshold(
    forest: Forest, features: np.ndarray, is_positive: np.ndarray, parts: list[InBag]
) -> float:
    """Return the cut in the out-of-bag scores that calls as many rows as there are positives."""
    in_bag_totals = np.zeros(len(features))
    n_in_bag = np.zeros(len(features), np.int32)
    for part in parts:
        in_bag_totals[part.numbers] += part.totals
        n_in_bag[part.numbers] += part.n_trees

    # Score each row by the whole forest, and take away the trees that drew it.
    positives, negatives = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
    step = -(-len(negatives) // _MOST_NEGATIVES)
    rows = np.concatenate([positives, negatives[::step]])
    totals = forest.totals(features[rows])
    n_out_of_bag = len(forest) - n_in_bag[rows]
    whole_scores = totals / len(forest)
    scores = whole_scores.copy()  # which a row keeps only if every tree has drawn it
    np.divide(totals - in_bag_totals[rows], n_out_of_bag, out=scores, where=n_out_of_bag > 0)

    # Cut halfway between the last row that is called and the next.
    best_first = np.argsort(-scores, kind="stable")
    n_called = np.cumsum(np.where(is_positive[rows], 1, step)[best_first])
    last_called = np.searchsorted(n_called, len(positives))
    cut = scores[best_first[last_called : last_called + 2]].mean()

    # If more rows than that tie for the best score, call them all and not none.
    levels = np.unique(whole_scores)
    if cut >= levels[-1] and len(levels) > 1:
        cut = levels[-2:].mean()
    return float(cut)

"""Growing exact Gini trees for two classes."""

from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel

LEAF = -1  # as a feature
MOST_IN_A_LEAF = 10  # a node of so many rows, repeats counted, is not split
KINDS = ("i4", "f4", "i4", "u1")  # of a Tree's arrays
MOST_ROWS = 2**29 - 1

_grow = Kernel("hpcgen.kernels.cpu.trees", "grow")


class Tree(NamedTuple):
    """Nodes in preorder, so that a left child follows its parent. Trees may lie end to end."""

    feature: np.ndarray  # int32
    value: np.ndarray  # float32: the most that goes left; of a leaf, its share of positives
    right: np.ndarray  # int32: how far on the right child is
    missing_goes_right: np.ndarray  # uint8

    @classmethod
    def join(cls, trees: list["Tree"]) -> "Tree":
        return cls(*map(np.concatenate, zip(*trees, strict=True)))

    def is_sound(self, n_features: int) -> bool:
        """Whether these are whole trees, which the kernels take on trust."""
        n, is_leaf = len(self.feature), self.feature == LEAF
        if not n or any(own.shape != (n,) for own in self) or not np.isfinite(self.value).all():
            return False
        # A right child is the next node to start with the surplus of leaves that its parent did.
        surplus = np.cumsum(np.append(0, np.where(is_leaf, 1, -1)))
        order, following = np.argsort(surplus, kind="stable"), np.zeros(n + 1, np.int64)
        following[order[:-1]] = np.diff(order)
        return bool(
            surplus[-1] > surplus[:-1].max()
            and (following[:-1] == self.right)[~is_leaf].all()
            and LEAF <= self.feature.min() <= self.feature.max() < n_features
            and (abs(self.value[is_leaf] - 0.5) <= 0.5).all()
        )


class Ranked(NamedTuple):
    """Training rows, sorted once for all the trees that are grown from them."""

    values: np.ndarray  # float32 (features, rows), each feature ascending
    rows: np.ndarray  # uint32, likewise: whose each value is
    places: np.ndarray  # uint32, likewise: where each row's value is
    labels: np.ndarray  # uint8 (rows,)
    stand_ins: np.ndarray  # float32 (features,): what a missing value is taken for

    @classmethod
    def of(cls, rows: np.ndarray, labels: np.ndarray, stand_ins: np.ndarray) -> "Ranked":
        """rows is float32, with none missing.

        As float64, a value has 29 free bits for its row's number: that is quicker than argsort.
        """
        keys, numbers = np.ascontiguousarray(rows.T, np.float64), np.arange(len(rows), dtype="u4")
        bits = keys.view(np.uint64)
        bits |= numbers
        keys.sort()
        order, places = bits.astype(np.uint32) & MOST_ROWS, np.empty(keys.shape, np.uint32)
        bits ^= order
        for own, whose in zip(places, order, strict=True):
            own[whose] = numbers
        return cls(keys.astype(np.float32), order, places, labels.astype(np.uint8), stand_ins)


class Scratch(NamedTuple):
    members: np.ndarray  # uint32: the rows that were drawn; a node's are consecutive
    counts: np.ndarray  # uint64 (rows,): how often each was drawn, and above that, if positive
    bits: np.ndarray  # uint64: a bit for each place of a feature
    words: np.ndarray  # uint64: a bit for each of those words
    features: np.ndarray  # int64: all, in any order
    stack: np.ndarray  # int64 (rows + 1, 3): a node's first and last member, and any left sibling


def grow(ranked: Ranked, draws: np.ndarray, mtry: int, seed: int, gains: np.ndarray) -> Tree:
    """draws says how often each row is in the sample. Each node tries mtry random features.

    To gains is added each feature's share of the tree's decrease in impurity.
    """
    members, draws = np.flatnonzero(draws).astype(np.uint32), draws.astype(np.uint64)
    scratch = Scratch(
        members,
        draws | (draws * ranked.labels) << np.uint64(32),
        np.zeros(len(draws) // 64 + 1, np.uint64),
        np.zeros(len(draws) // 64**2 + 1, np.uint64),
        np.arange(len(ranked.values)),
        np.empty((len(members) + 1, 3), np.int64),
    )
    tree = Tree(*(np.zeros(2 * len(members), kind) for kind in KINDS))
    own = np.zeros(len(gains))
    n_nodes = _grow(ranked, mtry, seed, scratch, tree, own)
    gains += own / (own.sum() or 1)
    return Tree(*(array[:n_nodes].copy() for array in tree))

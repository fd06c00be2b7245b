"""Grow decision trees for two classes, with exact splits by Gini impurity."""

from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel

LEAF = -1  # stands in for the feature of a node that is a leaf
MOST_IN_A_LEAF = 10  # a node of at most this many rows, repeats counted, is not split
KINDS = ("i4", "f4", "i4", "u1")  # the types of a Tree's arrays
MOST_ROWS = 2**29 - 1  # see Ranked.of

_grow = Kernel("hpcgen.kernels.cpu.trees", "grow")


class Tree(NamedTuple):
    """A tree's nodes in preorder, so that a left child follows its parent.

    The arrays may also hold several trees, end to end.
    """

    feature: np.ndarray  # int32
    value: np.ndarray  # float32: the highest value that goes left, or a leaf's share of positives
    right: np.ndarray  # int32: the index of the right child less that of the node
    missing_goes_right: np.ndarray  # uint8

    @classmethod
    def join(cls, trees: list["Tree"]) -> "Tree":
        """Return the trees laid end to end."""
        return cls(*map(np.concatenate, zip(*trees, strict=True)))

    def is_sound(self, n_features: int) -> bool:
        """Return whether the arrays hold whole trees, which the kernels take on trust."""
        n_nodes = len(self.feature)
        is_leaf = self.feature == LEAF
        if (
            not n_nodes
            or any(array.shape != (n_nodes,) for array in self)
            or not np.isfinite(self.value).all()
        ):
            return False
        # Before each node, count the leaves less the splits. A split lowers that surplus by one and
        # its left subtree restores it, so its right child is the next node with the same surplus.
        surplus = np.cumsum(np.append(0, np.where(is_leaf, 1, -1)))
        order = np.argsort(surplus, kind="stable")
        following = np.zeros(n_nodes + 1, np.int64)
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
    rows: np.ndarray  # uint32 (features, rows): the row that each of the values came from
    positions: np.ndarray  # uint32 (features, rows): where each row's value is among the values
    labels: np.ndarray  # uint8 (rows,)
    stand_ins: np.ndarray  # float32 (features,): what a missing value is taken for

    @classmethod
    def of(cls, rows: np.ndarray, labels: np.ndarray, stand_ins: np.ndarray) -> "Ranked":
        """Sort each feature of the rows, which are float32 (rows, features) with none missing.

        As a float64, a value has 29 free bits, which take its row's number. Sorting such keys is
        quicker than argsort.
        """
        keys = np.ascontiguousarray(rows.T, np.float64)
        numbers = np.arange(len(rows), dtype="u4")
        bits = keys.view(np.uint64)
        bits |= numbers
        keys.sort()
        # Take the rows' numbers out of the sorted keys again, and invert each feature's order.
        order = bits.astype(np.uint32) & MOST_ROWS
        positions = np.empty(keys.shape, np.uint32)
        bits ^= order
        for feature_positions, feature_order in zip(positions, order, strict=True):
            feature_positions[feature_order] = numbers
        return cls(keys.astype(np.float32), order, positions, labels.astype(np.uint8), stand_ins)


class Scratch(NamedTuple):
    """The working arrays for growing one tree."""

    members: np.ndarray  # uint32: the rows that were drawn; a node's are consecutive
    # uint64 (rows,). The low half says how often a row was drawn. The high half repeats that if the
    # row is positive, so that one addition counts both the rows and the positives.
    counts: np.ndarray
    bits: np.ndarray  # uint64: a bit for each position in a sorted feature
    words: np.ndarray  # uint64: a bit for each word of `bits`, set if that word is not zero
    features: np.ndarray  # int64: every feature, in any order
    # int64 (rows + 1, 3): for each waiting node, the start and stop of its members, and its parent
    # if it is a right child, or else -1.
    stack: np.ndarray


def grow(ranked: Ranked, draws: np.ndarray, mtry: int, seed: int, gains: np.ndarray) -> Tree:
    """Grow and return one tree, each of whose nodes tries mtry random features.

    draws says how often each row is in the sample. Each feature's share of the tree's decrease in
    impurity is added to gains.
    """
    members = np.flatnonzero(draws).astype(np.uint32)
    draws = draws.astype(np.uint64)
    scratch = Scratch(
        members,
        draws | (draws * ranked.labels) << np.uint64(32),
        np.zeros(len(draws) // 64 + 1, np.uint64),
        np.zeros(len(draws) // 64**2 + 1, np.uint64),
        np.arange(len(ranked.values)),
        np.empty((len(members) + 1, 3), np.int64),
    )
    tree = Tree(*(np.zeros(2 * len(members), kind) for kind in KINDS))
    tree_gains = np.zeros(len(gains))
    n_nodes = _grow(ranked, mtry, seed, scratch, tree, tree_gains)
    gains += tree_gains / (tree_gains.sum() or 1)
    return Tree(*(array[:n_nodes].copy() for array in tree))

"""Exact Gini trees for two classes: growing them, and scoring rows with them."""

from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel

LEAF = -1  # as a feature
MOST_IN_A_LEAF = 10  # a node of so many rows, repeats counted, is not split
_ROWS_AT_ONCE = 2048

_grow = Kernel("hpcgen.kernels.cpu.trees", "grow")
_add_scores = Kernel("hpcgen.kernels.cpu.trees", "add_scores")


class Tree(NamedTuple):
    """Nodes in preorder, so that a left child follows its parent. Trees may lie end to end."""

    feature: np.ndarray  # int32
    value: np.ndarray  # float32: the most that goes left; of a leaf, its share of positives
    right: np.ndarray  # int32: how far on the right child is
    missing_goes_right: np.ndarray  # uint8

    @classmethod
    def join(cls, trees: list["Tree"]) -> "Tree":
        return cls(*map(np.concatenate, zip(*trees, strict=True)))


class Ranked(NamedTuple):
    """Training rows, sorted once for all the trees that are grown from them."""

    values: np.ndarray  # float32 (features, rows), each feature ascending
    rows: np.ndarray  # uint32, likewise: whose each value is
    places: np.ndarray  # uint32, likewise: where each row's value is
    labels: np.ndarray  # uint8 (rows,)
    stand_ins: np.ndarray  # float32 (features,): what a missing value is taken for

    @classmethod
    def of(cls, rows: np.ndarray, labels: np.ndarray, stand_ins: np.ndarray) -> "Ranked":
        """rows is float32, with none missing. The order of equal values does not matter."""
        columns = np.ascontiguousarray(rows.T)
        order, places = np.argsort(columns, axis=1), np.empty(columns.shape, np.uint32)
        np.put_along_axis(places, order, np.arange(len(rows), dtype=np.uint32), axis=1)
        values = np.take_along_axis(columns, order, axis=1)
        return cls(values, order.astype(np.uint32), places, labels.astype(np.uint8), stand_ins)


class Scratch(NamedTuple):
    members: np.ndarray  # uint32: the rows that were drawn; a node's are consecutive
    counts: np.ndarray  # uint64 (rows,): how often each was drawn, and above that, if positive
    bits: np.ndarray  # uint64: a bit for each place of a feature
    words: np.ndarray  # uint64: a bit for each of those words
    features: np.ndarray  # int64: all, in any order
    stack: np.ndarray  # int64 (rows + 1, 3): a node's first and last member, and any left sibling


def grow(ranked: Ranked, draws: np.ndarray, mtry: int, seed: int) -> Tree:
    """draws says how often each row is in the sample. Each node tries mtry random features."""
    members, draws = np.flatnonzero(draws).astype(np.uint32), draws.astype(np.uint64)
    scratch = Scratch(
        members,
        draws | (draws * ranked.labels) << np.uint64(32),
        np.zeros(len(draws) // 64 + 1, np.uint64),
        np.zeros(len(draws) // 64**2 + 1, np.uint64),
        np.arange(len(ranked.values)),
        np.empty((len(members) + 1, 3), np.int64),
    )
    tree = Tree(*(np.zeros(2 * len(members), kind) for kind in ("i4", "f4", "i4", "u1")))
    n_nodes = _grow(ranked, mtry, seed, scratch, tree)
    return Tree(*(array[:n_nodes].copy() for array in tree))


def total_scores(trees: Tree, rows: np.ndarray) -> np.ndarray:
    """For each row, the sum of its leaves' values, added tree by tree in float64."""
    totals, lists = np.zeros(len(rows)), np.empty((2, _ROWS_AT_ONCE + 1), np.uint16)
    stack = np.empty((_ROWS_AT_ONCE + 1, 4), np.int64)
    roots = _roots(trees)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        columns = np.ascontiguousarray(rows[some].T, np.float32)
        _add_scores(trees, roots, columns, lists, stack, totals[some])
    return totals


def _roots(trees: Tree) -> np.ndarray:
    """A tree ends where it first has more leaves than splits."""
    surplus = np.cumsum(np.where(trees.feature == LEAF, 1, -1))
    return np.flatnonzero(np.diff(np.maximum.accumulate(np.append([-1, 0], surplus)))[:-1])

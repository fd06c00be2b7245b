"""Scoring rows with many trees. Two kernels give the same sums, and the cheaper is taken.

One divides a list of rows at each node. The other keeps a bit for each of 512 rows, and visits
every node once: with those rows sorted by each feature, a split is one AND with a table's line.
"""

from typing import NamedTuple

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import LANES, PANEL
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.trees import LEAF, Tree

LINES = PANEL + 2  # of a feature: its 0 to PANEL lowest rows, and then its missing ones
BEYOND = 1e300  # sorts after every value, and stands for a missing one

_GRAIN = 2.0**-32  # leaves are rounded to this, so that their sums are exact in any order
_ROWS_AT_ONCE = 2048
_MOST_FEATURES = 2**16 // LINES  # that splits use; lines are numbered in 16 bits
_MOST_NODES = 2400  # in a tree, on average; larger trees are quicker by lists
_LEAST_TREES_A_FEATURE = 2  # to repay its sorting

_by_lists = Kernel("hpcgen.kernels.cpu.forests", "add_by_lists")
_arrange = Kernel("hpcgen.kernels.cpu.forests", "arrange")
_make_keys = Kernel("hpcgen.kernels.cpu.forests", "make_keys")
_by_bits = Kernel("hpcgen.kernels.cpu.forests", "add_by_bits")


class Layout(NamedTuple):
    """A tree's slots hold its splits, breadth first, its other leaves, its 1s, and all its 0s."""

    sizes: np.ndarray  # int64 (trees, 3): how many of the first three kinds
    cut: np.ndarray  # uint32 (splits,): a place among the thresholds
    sides: np.ndarray  # uint16 (splits, 4): the slots left and right, and a line to add to the left
    values: np.ndarray  # float64: of each tree's other leaves
    thresholds: np.ndarray  # float32: each feature's, ascending, and then LANES infinities


class Bits(NamedTuple):
    """What scoring a PANEL of rows needs."""

    single: np.ndarray  # uint32 (PANEL, LANES): one row's bit
    lines: np.ndarray  # uint32 (features * LINES, LANES)
    line_of: np.ndarray  # uint16 (thresholds,): that of the rows which do not exceed it
    slots: np.ndarray  # uint32 (slots, LANES): the rows that reach each
    slot_words: np.ndarray  # uint64: the same memory
    queue: np.ndarray  # int64 (2 * PANEL,): those of its words that have bits left


class Forest:
    """Trees made ready for scoring. Threads may share one."""

    def __init__(self, trees: Tree, by_bits: bool | None = None) -> None:
        is_leaf = trees.feature == LEAF
        rounded = (np.round(trees.value * is_leaf / _GRAIN) * _GRAIN).astype(np.float32)
        self._trees = trees._replace(value=np.where(is_leaf, rounded, trees.value))
        self._roots = roots(trees)
        self._features = np.flatnonzero(np.bincount(trees.feature[~is_leaf]))
        sizes = np.diff(self._roots, append=len(is_leaf))
        if by_bits is None:
            most_features = min(_MOST_FEATURES, len(sizes) // _LEAST_TREES_A_FEATURE)
            is_small = sizes.mean() <= _MOST_NODES and sizes.max() < 2**16
            by_bits = is_small and 0 < len(self._features) <= most_features
        self._layout = self._arranged(int(sizes.max())) if by_bits else None

    def __len__(self) -> int:
        return len(self._roots)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self._trees, *(self._layout or ())))

    def totals(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the sum of its leaves' values. NaN is missing, and none is infinite."""
        rows = np.ascontiguousarray(rows, np.float32)
        return self._by_bits(rows, self._layout) if self._layout else self._by_lists(rows)

    def _by_lists(self, rows: np.ndarray) -> np.ndarray:
        totals, lists = np.zeros(len(rows)), np.empty((2, _ROWS_AT_ONCE + 1), np.uint16)
        stack = np.empty((_ROWS_AT_ONCE + 1, 4), np.int64)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            columns = np.ascontiguousarray(rows[some].T)
            _by_lists(self._trees, self._roots, columns, lists, stack, totals[some])
        return totals

    def _by_bits(self, rows: np.ndarray, layout: Layout) -> np.ndarray:
        single = aligned((PANEL, LANES))
        single.view(np.uint8)[:] = np.packbits(np.eye(PANEL, dtype=bool), 1, bitorder="little")
        slots = aligned((int(layout.sizes.sum(axis=1).max()) + 2, LANES))
        bits = Bits(
            single,
            aligned((len(self._features) * LINES, LANES)),
            np.empty(len(layout.thresholds), np.uint16),
            slots,
            slots.reshape(-1).view(np.uint64),
            np.empty(2 * PANEL, np.int64),
        )
        totals = np.zeros(-(-len(rows) // PANEL) * PANEL)
        keys = np.empty((len(self._features), PANEL))
        for start in range(0, len(rows), PANEL):
            _make_keys(rows[start : start + PANEL], self._features, keys, keys.view(np.int64))
            keys.sort()
            _by_bits(layout, keys, keys.view(np.int64), bits, totals[start : start + PANEL])
        return totals[: len(rows)]

    def _arranged(self, most_nodes: int) -> Layout:
        trees, n_splits = self._trees, (len(self._trees.feature) - len(self)) // 2
        layout = Layout(
            np.zeros((len(self), 3), np.int64),
            np.empty(n_splits, np.uint32),
            np.zeros((n_splits, 4), np.uint16),
            np.empty(n_splits + len(self)),
            np.full(n_splits + LANES * len(self._features), np.inf, np.float32),
        )
        splits = np.empty(n_splits, np.int64)
        _arrange(trees, self._roots, layout, splits, np.empty(most_nodes, np.int64))
        feature, value = np.searchsorted(self._features, trees.feature[splits]), trees.value[splits]
        order = np.argsort(value)
        order = order[np.argsort(feature[order].astype(np.uint8), kind="stable")]
        layout.cut[order] = np.arange(n_splits) + LANES * feature[order]
        layout.thresholds[layout.cut] = value
        layout.sides[:, 2] = np.where(
            trees.missing_goes_right[splits], 0, (feature + 1) * LINES - 1
        )
        return layout


def roots(trees: Tree) -> np.ndarray:
    """A tree ends where it first has more leaves than splits."""
    surplus = np.cumsum(np.where(trees.feature == LEAF, 1, -1))
    return np.flatnonzero(np.diff(np.maximum.accumulate(np.append([-1, 0], surplus)))[:-1])

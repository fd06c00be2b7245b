"""Score rows with many trees, by the cheaper of two kernels that give the same sums.

The first kernel divides a list of rows at each node. The second keeps a bit for each of 512 rows,
and visits every node once. It sorts those rows by each feature and tabulates the sets of lowest
rows, so that a split is one AND with a line of that table.
"""

from typing import NamedTuple

import numpy as np

from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import LANES, PANEL
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.trees import LEAF, Tree

# A line is a set of rows, with one bit for each row of a PANEL. A feature has a line for its 0, 1,
# ..., PANEL lowest rows, and then one for the rows in which it is missing.
LINES = PANEL + 2
BEYOND = 1e300  # sorts after every value, and stands for a missing one

_GRAIN = 2.0**-32  # leaves are rounded to this, so that their sums are exact in any order
_ROWS_AT_ONCE = 2048

# The kernel that works by bits is chosen only within these limits.
_MOST_FEATURES = 2**16 // LINES  # among those that splits use, since lines are numbered in 16 bits
_MOST_NODES = 2400  # in a tree, on average; larger trees are quicker by lists
_LEAST_TREES_A_FEATURE = 2  # fewer trees do not repay the sorting of a feature

_by_lists = Kernel("hpcgen.kernels.cpu.forests", "add_by_lists")
_arrange = Kernel("hpcgen.kernels.cpu.forests", "arrange")
_make_keys = Kernel("hpcgen.kernels.cpu.forests", "make_keys")
_by_bits = Kernel("hpcgen.kernels.cpu.forests", "add_by_bits")


class Layout(NamedTuple):
    """The trees, arranged for the kernel that works by bits.

    A slot holds the set of rows that reach a node. A tree's slots are, in this order: one for each
    split, breadth first; one for each "other" leaf, whose value is neither 0 nor 1; one for each
    leaf of value 1; and a single slot that all leaves of value 0 share.
    """

    sizes: np.ndarray  # int64 (trees, 3): the numbers of splits, other leaves and leaves of 1
    cut: np.ndarray  # uint32 (splits,): the index of each split's threshold
    # uint16 (splits, 4): the left child's slot, the right child's, and the line of the rows that go
    # left because their value is missing. The fourth entry is not used.
    sides: np.ndarray
    values: np.ndarray  # float64: of each tree's other leaves
    thresholds: np.ndarray  # float32: each feature's, ascending, and then LANES infinities


class Bits(NamedTuple):
    """The scratch space for scoring one PANEL of rows by bits."""

    single: np.ndarray  # uint32 (PANEL, LANES): one row's bit
    lines: np.ndarray  # uint32 (features * LINES, LANES)
    line_of: np.ndarray  # uint16 (thresholds,): the line of the rows which do not exceed it
    slots: np.ndarray  # uint32 (slots, LANES): the rows that reach each
    slot_words: np.ndarray  # uint64: the same memory
    queue: np.ndarray  # int64 (2 * PANEL,): the slot words that have bits left


class Forest:
    """Trees that have been made ready for scoring. Threads may share one forest."""

    def __init__(self, trees: Tree, by_bits: bool | None = None) -> None:
        """Prepare trees that lie end to end. by_bits forces the choice of kernel, if given."""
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
        """Return, for each row, the sum of the values of the leaves that it reaches.

        rows has the shape (rows, features). NaN is a missing value, and no value may be infinite.
        """
        rows = np.ascontiguousarray(rows, np.float32)
        return self._by_bits(rows, self._layout) if self._layout else self._by_lists(rows)

    def _by_lists(self, rows: np.ndarray) -> np.ndarray:
        """Return the totals from the kernel that divides lists of rows."""
        totals = np.zeros(len(rows))
        lists = np.empty((2, _ROWS_AT_ONCE + 1), np.uint16)
        stack = np.empty((_ROWS_AT_ONCE + 1, 4), np.int64)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            batch = slice(start, start + _ROWS_AT_ONCE)
            columns = np.ascontiguousarray(rows[batch].T)
            _by_lists(self._trees, self._roots, columns, lists, stack, totals[batch])
        return totals

    def _by_bits(self, rows: np.ndarray, layout: Layout) -> np.ndarray:
        """Return the totals from the kernel that keeps a bit for each row."""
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
            # Sort the panel's rows by each feature, and then send them down every tree.
            _make_keys(rows[start : start + PANEL], self._features, keys, keys.view(np.int64))
            keys.sort()
            _by_bits(layout, keys, keys.view(np.int64), bits, totals[start : start + PANEL])
        return totals[: len(rows)]

    def _arranged(self, most_nodes: int) -> Layout:
        """Return the Layout of the trees, of which the largest has most_nodes nodes."""
        trees = self._trees
        n_splits = (len(self._trees.feature) - len(self)) // 2
        layout = Layout(
            np.zeros((len(self), 3), np.int64),
            np.empty(n_splits, np.uint32),
            np.zeros((n_splits, 4), np.uint16),
            np.empty(n_splits + len(self)),
            np.full(n_splits + LANES * len(self._features), np.inf, np.float32),
        )
        # Give the nodes their slots, and learn which node each split is.
        splits = np.empty(n_splits, np.int64)
        _arrange(trees, self._roots, layout, splits, np.empty(most_nodes, np.int64))

        # Sort the thresholds by feature and then by value, with LANES infinities after a feature's.
        feature = np.searchsorted(self._features, trees.feature[splits])
        value = trees.value[splits]
        order = np.argsort(value)
        order = order[np.argsort(feature[order].astype(np.uint8), kind="stable")]
        layout.cut[order] = np.arange(n_splits) + LANES * feature[order]
        layout.thresholds[layout.cut] = value
        # Where missing values go left, add the feature's line of missing rows. Line 0 is empty.
        layout.sides[:, 2] = np.where(
            trees.missing_goes_right[splits], 0, (feature + 1) * LINES - 1
        )
        return layout


def roots(trees: Tree) -> np.ndarray:
    """Return the index of the first node of each tree, for trees that lie end to end.

    A tree ends where it first has more leaves than splits.
    """
    surplus = np.cumsum(np.where(trees.feature == LEAF, 1, -1))
    return np.flatnonzero(np.diff(np.maximum.accumulate(np.append([-1, 0], surplus)))[:-1])

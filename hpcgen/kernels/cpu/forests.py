"""The kernels that score rows with trees, for kernels/forests.py."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.layout import LANES, PANEL
from hpcgen.kernels.cpu.vector import load, lowest_bit, popcount, prefetch, store, to_short, words
from hpcgen.kernels.forests import BEYOND, LINES, Bits, Layout
from hpcgen.kernels.trees import LEAF, Tree

ONE = np.uint64(1)
_WORDS = PANEL // 64
_AHEAD = np.uint64(16)  # splits between the prefetch of a line and its use


@jit
def _divide(
    rows: np.ndarray, values: np.ndarray, most: float, nan_is_more: bool, out: np.ndarray
) -> int:
    """Put the rows whose value is at most `most` at the front of out, and return their number.

    The other rows go to its back. Each row is written to both ends, so that there is no branch.
    """
    front, back = np.uint64(0), np.uint64(len(rows) - 1)
    for row in rows:
        is_more = np.uint64(not values[row] <= most if nan_is_more else values[row] > most)
        out[front] = out[back] = row
        front, back = front + ONE - is_more, back - is_more
    return int(np.int64(front))


@jit
def add_by_lists(
    trees: Tree,
    roots: np.ndarray,
    columns: np.ndarray,
    lists: np.ndarray,
    stack: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add to totals the leaf that each row reaches in each tree. columns is (features, rows).

    All rows go down a tree together, from one of the two lists to the other, so that no step is
    mispredicted. The stack holds a node, the start and stop of its rows, and which list has them.
    """
    for root in roots:
        for row in range(len(totals)):
            lists[0, row] = row
        node = root
        start = 0
        stop = len(totals)
        side = 0
        depth = 0
        while True:
            rows = lists[side, start:stop]
            feature = trees.feature[node]
            value = trees.value[node]
            if feature == LEAF:
                # Add the leaf's value, and go on with the latest right child that is waiting.
                for member in rows:
                    totals[member] += value
                if not depth:
                    break
                depth -= 1
                node = stack[depth, 0]
                start = stack[depth, 1]
                stop = stack[depth, 2]
                side = stack[depth, 3]
                continue
            # Divide the rows into the other list. A constant flag gives each case its own loop.
            side = 1 - side
            out = lists[side, start:stop]
            if trees.missing_goes_right[node]:
                cut = start + _divide(rows, columns[feature], value, True, out)
            else:
                cut = start + _divide(rows, columns[feature], value, False, out)
            # Go left if any row does, and leave the right child on the stack if it has rows too.
            if cut == start:
                node += trees.right[node]
                continue
            if cut < stop:
                stack[depth, 0], stack[depth, 1] = node + trees.right[node], cut
                stack[depth, 2], stack[depth, 3] = stop, side
                depth += 1
            node = node + 1
            stop = cut


@jit
def _kind(trees: Tree, node: int) -> int:
    """Return 0 for a split, 2 for a leaf of value 1, 3 for one of value 0, and 1 for any other.

    This is the order of a Layout's slots.
    """
    if trees.feature[node] != LEAF:
        return 0
    return 3 if trees.value[node] == 0 else 2 if trees.value[node] == 1 else 1


@jit
def arrange(
    trees: Tree, roots: np.ndarray, out: Layout, splits: np.ndarray, queue: np.ndarray
) -> None:
    """Fill a Layout's sizes, values and children's slots, and put each split's node in splits."""
    first_split = first_value = 0
    for tree in range(len(roots)):
        # Count the tree's nodes of each kind.
        sizes = out.sizes[tree]
        root = roots[tree]
        for node in range(root, roots[tree + 1] if tree + 1 < len(roots) else len(trees.value)):
            if _kind(trees, node) < 3:
                sizes[_kind(trees, node)] += 1
        # Visit the splits breadth first, and give each child the next slot of its kind.
        queue[0] = root
        out.values[first_value] = trees.value[root]  # the root may be a leaf
        n_splits = 1
        n_others = 0
        n_ones = 0
        for at in range(sizes[0]):
            splits[first_split + at] = node = queue[at]
            for side in range(2):
                child = node + (trees.right[node] if side else 1)
                kind = _kind(trees, child)
                slot = sizes[0] + sizes[1] + sizes[2]
                if kind == 0:
                    queue[n_splits] = child
                    slot = n_splits
                    n_splits = n_splits + 1
                elif kind == 1:
                    out.values[first_value + n_others] = trees.value[child]
                    slot = sizes[0] + n_others
                    n_others = n_others + 1
                elif kind == 2:
                    slot = sizes[0] + sizes[1] + n_ones
                    n_ones = n_ones + 1
                out.sides[first_split + at, side] = slot
        first_split = first_split + sizes[0]
        first_value = first_value + sizes[1]


@jit
def make_keys(rows: np.ndarray, features: np.ndarray, keys: np.ndarray, bits: np.ndarray) -> None:
    """Fill keys, float64 (features, PANEL), with values that carry their row's number.

    A float32 leaves the low bits of a float64 free, and the number goes there. bits is the memory
    of keys, seen as int64. Missing values and absent rows become BEYOND.
    """
    for at in range(len(features)):
        for row in range(PANEL):
            value = np.float64(rows[row, np.uint64(features[at])]) if row < len(rows) else np.nan
            keys[at, row] = BEYOND if np.isnan(value) else value
        for row in range(PANEL):
            bits[at, row] = bits[at, row] & -PANEL | row


@jit
def _fill_lines(keys: np.ndarray, key_bits: np.ndarray, scratch: Bits) -> None:
    """Fill each feature's LINES from its sorted keys."""
    for feature in range(len(keys)):
        first = feature * LINES
        rows = words(0)
        n_known = 0
        store(scratch.lines, (first, 0), rows)
        for at in range(PANEL):
            rows = rows | load(scratch.single, (key_bits[feature, at] & PANEL - 1, 0))
            store(scratch.lines, (first + at + 1, 0), rows)
            n_known += keys[feature, at] < BEYOND / 2
        store(scratch.lines, (first + LINES - 1, 0), ~load(scratch.lines, (first + n_known, 0)))


@jit
def _match_lines(thresholds: np.ndarray, keys: np.ndarray, line_of: np.ndarray) -> None:
    """Set line_of to the line of the rows that do not exceed each threshold.

    This merges each feature's sorted rows with its thresholds, a vector of thresholds at a time.
    """
    at = 0
    for feature in range(len(keys)):
        row = 0
        while row <= PANEL:
            value = np.float32(keys[feature, np.uint64(row)] if row < PANEL else BEYOND)
            n_below = popcount(load(thresholds, (at,)) < value)
            store(line_of, (at,), to_short(words(feature * LINES + row)))
            at = at + n_below
            row = row + (n_below < LANES)
        at += LANES


@jit
def _add_leaves(first: int, values: np.ndarray, scratch: Bits, totals: np.ndarray) -> None:
    """Add each leaf's value to the totals of the rows in its slot.

    The slots start at `first`. There is one for each of values, and then one whose value is 1. Each
    round takes one bit from every word that has any, so that few branches are mispredicted.
    """
    marks = scratch.slot_words[first * _WORDS :]
    queue = scratch.queue
    n_waiting = np.uint64(0)
    for word in range((len(values) + 1) * _WORDS):
        queue[n_waiting] = word
        n_waiting += np.uint64(marks[np.uint64(word)] != 0)
    while n_waiting:
        n_left = np.uint64(0)
        for at in range(n_waiting):
            word = queue[at]
            leaf = word >> 3
            bits = marks[np.uint64(word)]
            value = values[np.uint64(leaf)] if leaf < len(values) else 1.0
            totals[np.uint64((word & _WORDS - 1) * 64 + lowest_bit(bits))] += value
            marks[np.uint64(word)] = bits = bits & bits - ONE
            queue[n_left] = word
            n_left += np.uint64(bits != 0)
        n_waiting = n_left


@jit
def add_by_bits(
    trees: Layout, keys: np.ndarray, key_bits: np.ndarray, scratch: Bits, totals: np.ndarray
) -> None:
    """Add to totals the leaf that each row of a PANEL reaches in each tree.

    keys are those of make_keys after sorting, and key_bits is their memory, seen as int64.
    """
    _fill_lines(keys, key_bits, scratch)
    _match_lines(trees.thresholds, keys, scratch.line_of)
    first_split = 0
    first_value = 0
    last = np.uint64(len(trees.cut) - 1)
    for tree in range(len(trees.sizes)):
        n_splits = trees.sizes[tree, 0]
        n_others = trees.sizes[tree, 1]
        # All rows reach the root, and each split divides its rows between its children's slots.
        store(scratch.slots, (0, 0), ~words(0))
        for at in range(n_splits):
            split = np.uint64(first_split + at)
            soon = min(split + _AHEAD, last)
            prefetch(scratch.lines, (scratch.line_of[trees.cut[soon]], 0))
            prefetch(scratch.line_of, (trees.cut[min(soon + _AHEAD, last)],))
            low = load(scratch.lines, (scratch.line_of[trees.cut[split]], 0))
            rows = load(scratch.slots, (at, 0))
            left = rows & (low | load(scratch.lines, (trees.sides[split, 2], 0)))
            store(scratch.slots, (trees.sides[split, 0], 0), left)
            store(scratch.slots, (trees.sides[split, 1], 0), rows ^ left)
        # Merge the leaves of value 1 into the slot that follows the other leaves.
        ones = words(0)
        for at in range(trees.sizes[tree, 2]):
            ones = ones | load(scratch.slots, (n_splits + n_others + at, 0))
        store(scratch.slots, (n_splits + n_others, 0), ones)
        _add_leaves(n_splits, trees.values[first_value : first_value + n_others], scratch, totals)
        first_split = first_split + n_splits
        first_value = first_value + n_others

"""The kernels of kernels/forests.py."""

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
    """Rows of at most that value go to the front of out, and the rest to its back."""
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
    """All rows go down a tree together, from one list to the other, so no step is mispredicted."""
    for root in roots:
        for row in range(len(totals)):
            lists[0, row] = row
        node, start, stop, side, depth = root, 0, len(totals), 0, 0
        while True:
            rows, feature, value = lists[side, start:stop], trees.feature[node], trees.value[node]
            if feature == LEAF:
                for own in rows:
                    totals[own] += value
                if not depth:
                    break
                depth -= 1
                node, start, stop, side = (
                    stack[depth, 0],
                    stack[depth, 1],
                    stack[depth, 2],
                    stack[depth, 3],
                )
                continue
            side, out = 1 - side, lists[1 - side, start:stop]
            if trees.missing_goes_right[node]:
                cut = start + _divide(rows, columns[feature], value, True, out)
            else:
                cut = start + _divide(rows, columns[feature], value, False, out)
            if cut == start:
                node += trees.right[node]
                continue
            if cut < stop:
                stack[depth, 0], stack[depth, 1] = node + trees.right[node], cut
                stack[depth, 2], stack[depth, 3] = stop, side
                depth += 1
            node, stop = node + 1, cut


@jit
def _kind(trees: Tree, node: int) -> int:
    """In the order of a Layout's slots."""
    if trees.feature[node] != LEAF:
        return 0
    return 3 if trees.value[node] == 0 else 2 if trees.value[node] == 1 else 1


@jit
def arrange(
    trees: Tree, roots: np.ndarray, out: Layout, splits: np.ndarray, queue: np.ndarray
) -> None:
    """Sets the sizes, slots and values, and in splits each one's node."""
    first_split = first_value = 0
    for tree in range(len(roots)):
        sizes, root = out.sizes[tree], roots[tree]
        for node in range(root, roots[tree + 1] if tree + 1 < len(roots) else len(trees.value)):
            if _kind(trees, node) < 3:
                sizes[_kind(trees, node)] += 1
        queue[0], out.values[first_value] = root, trees.value[root]  # the root may be a leaf
        n_splits, n_others, n_ones = 1, 0, 0
        for at in range(sizes[0]):
            splits[first_split + at] = node = queue[at]
            for side in range(2):
                child = node + (trees.right[node] if side else 1)
                kind, slot = _kind(trees, child), sizes[0] + sizes[1] + sizes[2]
                if kind == 0:
                    queue[n_splits], slot, n_splits = child, n_splits, n_splits + 1
                elif kind == 1:
                    out.values[first_value + n_others] = trees.value[child]
                    slot, n_others = sizes[0] + n_others, n_others + 1
                elif kind == 2:
                    slot, n_ones = sizes[0] + sizes[1] + n_ones, n_ones + 1
                out.sides[first_split + at, side] = slot
        first_split, first_value = first_split + sizes[0], first_value + sizes[1]


@jit
def make_keys(rows: np.ndarray, features: np.ndarray, keys: np.ndarray, bits: np.ndarray) -> None:
    """A float32 leaves the low bits of a float64 free, and there goes the row's number."""
    for at in range(len(features)):
        for row in range(PANEL):
            value = np.float64(rows[row, np.uint64(features[at])]) if row < len(rows) else np.nan
            keys[at, row] = BEYOND if np.isnan(value) else value
        for row in range(PANEL):
            bits[at, row] = bits[at, row] & -PANEL | row


@jit
def _fill_lines(keys: np.ndarray, key_bits: np.ndarray, own: Bits) -> None:
    for feature in range(len(keys)):
        first, rows, n_known = feature * LINES, words(0), 0
        store(own.lines, (first, 0), rows)
        for at in range(PANEL):
            rows = rows | load(own.single, (key_bits[feature, at] & PANEL - 1, 0))
            store(own.lines, (first + at + 1, 0), rows)
            n_known += keys[feature, at] < BEYOND / 2
        store(own.lines, (first + LINES - 1, 0), ~load(own.lines, (first + n_known, 0)))


@jit
def _match_lines(thresholds: np.ndarray, keys: np.ndarray, line_of: np.ndarray) -> None:
    """Merge each feature's sorted rows with its thresholds, a vector of those at a time."""
    at = 0
    for feature in range(len(keys)):
        row = 0
        while row <= PANEL:
            value = np.float32(keys[feature, np.uint64(row)] if row < PANEL else BEYOND)
            n_below = popcount(load(thresholds, (at,)) < value)
            store(line_of, (at,), to_short(words(feature * LINES + row)))
            at, row = at + n_below, row + (n_below < LANES)
        at += LANES


@jit
def _add_leaves(first: int, values: np.ndarray, own: Bits, totals: np.ndarray) -> None:
    """For the slots from the first on, and with the value 1 for one more.

    Each round takes one bit from every word that has any, so that few branches are mispredicted.
    """
    marks, queue, n_waiting = own.slot_words[first * _WORDS :], own.queue, np.uint64(0)
    for word in range((len(values) + 1) * _WORDS):
        queue[n_waiting] = word
        n_waiting += np.uint64(marks[np.uint64(word)] != 0)
    while n_waiting:
        n_left = np.uint64(0)
        for at in range(n_waiting):
            word = queue[at]
            leaf, bits = word >> 3, marks[np.uint64(word)]
            value = values[np.uint64(leaf)] if leaf < len(values) else 1.0
            totals[np.uint64((word & _WORDS - 1) * 64 + lowest_bit(bits))] += value
            marks[np.uint64(word)] = bits = bits & bits - ONE
            queue[n_left] = word
            n_left += np.uint64(bits != 0)
        n_waiting = n_left


@jit
def add_by_bits(
    trees: Layout, keys: np.ndarray, key_bits: np.ndarray, own: Bits, totals: np.ndarray
) -> None:
    """keys are those of make_keys, sorted."""
    _fill_lines(keys, key_bits, own)
    _match_lines(trees.thresholds, keys, own.line_of)
    first_split, first_value, last = 0, 0, np.uint64(len(trees.cut) - 1)
    for tree in range(len(trees.sizes)):
        n_splits, n_others = trees.sizes[tree, 0], trees.sizes[tree, 1]
        store(own.slots, (0, 0), ~words(0))
        for at in range(n_splits):
            split = np.uint64(first_split + at)
            soon = min(split + _AHEAD, last)
            prefetch(own.lines, (own.line_of[trees.cut[soon]], 0))
            prefetch(own.line_of, (trees.cut[min(soon + _AHEAD, last)],))
            low = load(own.lines, (own.line_of[trees.cut[split]], 0))
            rows = load(own.slots, (at, 0))
            left = rows & (low | load(own.lines, (trees.sides[split, 2], 0)))
            store(own.slots, (trees.sides[split, 0], 0), left)
            store(own.slots, (trees.sides[split, 1], 0), rows ^ left)
        ones = words(0)
        for at in range(trees.sizes[tree, 2]):
            ones = ones | load(own.slots, (n_splits + n_others + at, 0))
        store(own.slots, (n_splits + n_others, 0), ones)
        _add_leaves(n_splits, trees.values[first_value : first_value + n_others], own, totals)
        first_split, first_value = first_split + n_splits, first_value + n_others

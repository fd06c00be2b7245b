"""The kernel that grows a tree, for kernels/trees.py."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.vector import lowest_bit
from hpcgen.kernels.trees import LEAF, MOST_IN_A_LEAF, Ranked, Scratch, Tree

ONE = np.uint64(1)
LOW_HALF = np.uint64(2**32 - 1)


@jit
def _signed(index: np.uint64) -> int:
    """Return an index as an int64. Indices are kept unsigned, to spare a test for negatives."""
    return int(np.int64(index))


@jit
def _random(state: np.uint64) -> np.uint64:
    """Return the output of the generator SplitMix64 for a state."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


@jit
def _unpack(counts: np.uint64) -> tuple[float, float]:
    """Return the number of rows and of positives from a sum of Scratch.counts."""
    return float(np.int64(counts & LOW_HALF)), float(np.int64(counts >> np.uint64(32)))


@jit
def _best_cut(
    ranked: Ranked,
    feature: int,
    members: np.ndarray,
    total: np.uint64,
    best: float,
    scratch: Scratch,
) -> tuple[float, int, int]:
    """Return the highest purity above `best`, and the positions on either side of its cut.

    If no cut of the feature is better, the result is best, -1 and -1. Marking the members'
    positions in a set of bits sorts them, in a time proportional to their number.
    """
    values = ranked.values[feature]
    rows = ranked.rows[feature]
    positions = ranked.positions[feature]
    for row in members:
        word = positions[row] >> 6
        scratch.bits[word] |= ONE << np.uint64(positions[row] & 63)
        scratch.words[word >> 6] |= ONE << np.uint64(word & 63)
    n, positives = _unpack(total)
    left = np.uint64(0)
    last = -1
    last_value = np.float32(np.inf)
    below = -1
    above = -1
    # Visit the marked positions in order, clearing them, and try a cut before each.
    for group in range(len(scratch.words)):
        words = scratch.words[group]
        scratch.words[group] = 0
        while words:
            word = np.uint64(64 * group + lowest_bit(words))
            bits = scratch.bits[word]
            scratch.bits[word] = 0
            words = words & words - ONE
            while bits:
                position = np.uint64(64 * _signed(word) + lowest_bit(bits))
                bits = bits & bits - ONE
                n_left, on_left = _unpack(left)
                n_right = n - n_left
                on_right = positives - on_left
                # This is the sum of positives² / rows over both sides, times n_left * n_right.
                purity = on_left * on_left * n_right + on_right * on_right * n_left
                if (purity > best * (n_left * n_right)) & (values[position] > last_value):
                    best = purity / (n_left * n_right)
                    below = last
                    above = _signed(position)
                left = left + scratch.counts[rows[position]]
                last = _signed(position)
                last_value = values[position]
    return best, below, above


@jit
def _partition(members: np.ndarray, positions: np.ndarray, last: int) -> int:
    """Put first the members whose position is at most `last`, and return their number."""
    n_first = np.uint64(0)
    for at in range(len(members)):
        row = members[at]
        members[at], members[n_first] = members[n_first], row
        n_first += np.uint64(positions[row] <= last)
    return _signed(n_first)


@jit
def grow(
    ranked: Ranked, mtry: int, seed: int, scratch: Scratch, tree: Tree, gains: np.ndarray
) -> int:
    """Fill the tree, add each feature's gain in purity to gains, and return the number of nodes."""
    stack = scratch.stack
    features = scratch.features
    state = np.uint64(seed)
    n_nodes = 0
    depth = 1
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(scratch.members), -1
    while depth:
        # Take the next node from the stack, and count its rows.
        depth = depth - 1
        node = n_nodes
        n_nodes = n_nodes + 1
        start = stack[depth, 0]
        stop = stack[depth, 1]
        parent = stack[depth, 2]
        if parent >= 0:
            tree.right[parent] = node - parent
        members = scratch.members[start:stop]
        total = np.uint64(0)
        for row in members:
            total += scratch.counts[row]
        n, positives = _unpack(total)
        # Unless the node is small or pure, try mtry features, drawn by a partial shuffle.
        best = -1.0
        feature = LEAF
        below = 0
        above = 0
        for turn in range(mtry if n > MOST_IN_A_LEAF and 0 < positives < n else 0):
            state += np.uint64(0x9E3779B97F4A7C15)
            pick = (
                turn + np.int64(_random(state) >> np.uint64(32)) * (len(features) - turn) // 2**32
            )
            features[turn], features[pick] = features[pick], features[turn]
            best, low, high = _best_cut(ranked, features[turn], members, total, best, scratch)
            if low >= 0:
                feature = features[turn]
                below = low
                above = high
        tree.feature[node] = feature
        tree.value[node] = positives / n
        if feature != LEAF:
            # Split midway between the two values. The left child goes on top of the stack.
            gains[feature] += max(0.0, best - positives * positives / n)
            lower, upper = ranked.values[feature, below], ranked.values[feature, above]
            middle = np.float32((np.float64(lower) + np.float64(upper)) / 2)
            tree.value[node] = middle if middle < upper else lower
            tree.missing_goes_right[node] = ranked.stand_ins[feature] > tree.value[node]
            cut = start + _partition(members, ranked.positions[feature], below)
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = cut, stop, node
            stack[depth + 1, 0], stack[depth + 1, 1], stack[depth + 1, 2] = start, cut, -1
            depth += 2
    return n_nodes

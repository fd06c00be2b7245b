"""The kernels of kernels/trees.py."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.vector import lowest_bit
from hpcgen.kernels.trees import LEAF, MOST_IN_A_LEAF, Ranked, Scratch, Tree

ONE, LOW_HALF = np.uint64(1), np.uint64(2**32 - 1)


@jit
def _signed(index: np.uint64) -> int:
    """Indices are kept unsigned, which spares a test for negatives at each use."""
    return int(np.int64(index))


@jit
def _random(state: np.uint64) -> np.uint64:
    """SplitMix64."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


@jit
def _unpack(counts: np.uint64) -> tuple[float, float]:
    """Rows, and positives."""
    return float(np.int64(counts & LOW_HALF)), float(np.int64(counts >> np.uint64(32)))


@jit
def _best_cut(
    ranked: Ranked, feature: int, members: np.ndarray, total: np.uint64, best: float, own: Scratch
) -> tuple[float, int, int]:
    """The highest purity above best, and the places on either side of its cut, or else -1.

    Marking the members' places in a set of bits sorts them, in a time proportional to their number.
    """
    values, rows, places = ranked.values[feature], ranked.rows[feature], ranked.places[feature]
    for row in members:
        word = places[row] >> 6
        own.bits[word] |= ONE << np.uint64(places[row] & 63)
        own.words[word >> 6] |= ONE << np.uint64(word & 63)
    n, positives = _unpack(total)
    left, last, last_value, below, above = np.uint64(0), -1, np.float32(np.inf), -1, -1
    for group in range(len(own.words)):
        words, own.words[group] = own.words[group], 0
        while words:
            word = np.uint64(64 * group + lowest_bit(words))
            bits, own.bits[word], words = own.bits[word], 0, words & words - ONE
            while bits:
                place, bits = np.uint64(64 * _signed(word) + lowest_bit(bits)), bits & bits - ONE
                n_left, on_left = _unpack(left)
                n_right, on_right = n - n_left, positives - on_left
                purity = on_left * on_left * n_right + on_right * on_right * n_left
                if (purity > best * (n_left * n_right)) & (values[place] > last_value):
                    best, below, above = purity / (n_left * n_right), last, _signed(place)
                left, last, last_value = (
                    left + own.counts[rows[place]],
                    _signed(place),
                    values[place],
                )
    return best, below, above


@jit
def _partition(members: np.ndarray, places: np.ndarray, last: int) -> int:
    """Put first those whose place is at most `last`, and return their number."""
    n_first = np.uint64(0)
    for at in range(len(members)):
        row = members[at]
        members[at], members[n_first] = members[n_first], row
        n_first += np.uint64(places[row] <= last)
    return _signed(n_first)


@jit
def grow(ranked: Ranked, mtry: int, seed: int, own: Scratch, tree: Tree, gains: np.ndarray) -> int:
    """Returns the number of nodes."""
    stack, features, state, n_nodes, depth = own.stack, own.features, np.uint64(seed), 0, 1
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(own.members), -1
    while depth:
        depth, node, n_nodes = depth - 1, n_nodes, n_nodes + 1
        start, stop, parent = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        if parent >= 0:
            tree.right[parent] = node - parent
        members, total = own.members[start:stop], np.uint64(0)
        for row in members:
            total += own.counts[row]
        n, positives = _unpack(total)
        best, feature, below, above = -1.0, LEAF, 0, 0
        for turn in range(mtry if n > MOST_IN_A_LEAF and 0 < positives < n else 0):
            state += np.uint64(0x9E3779B97F4A7C15)
            pick = (
                turn + np.int64(_random(state) >> np.uint64(32)) * (len(features) - turn) // 2**32
            )
            features[turn], features[pick] = features[pick], features[turn]
            best, low, high = _best_cut(ranked, features[turn], members, total, best, own)
            if low >= 0:
                feature, below, above = features[turn], low, high
        tree.feature[node], tree.value[node] = feature, positives / n
        if feature != LEAF:
            gains[feature] += max(0.0, best - positives * positives / n)
            lower, upper = ranked.values[feature, below], ranked.values[feature, above]
            middle = np.float32((np.float64(lower) + np.float64(upper)) / 2)
            tree.value[node] = middle if middle < upper else lower
            tree.missing_goes_right[node] = ranked.stand_ins[feature] > tree.value[node]
            cut = start + _partition(members, ranked.places[feature], below)
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = cut, stop, node
            stack[depth + 1, 0], stack[depth + 1, 1], stack[depth + 1, 2] = start, cut, -1
            depth += 2
    return n_nodes

"""Dealing rows to the folds of a cross-validation.

labels, groups and folds each have a value for each row. A label is 1 for a positive and 0 for a
negative. Groups and folds are numbered from 0, and folds are uint8.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from hpcgen.methods.smurf.copies import Copies

MOST_FOLDS = 100
_ROWS_AT_ONCE = 2**18
_STREAM = 2**20  # sets the random draws for the folds apart from others that have the same seed


def stratified(labels: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Return a fold for each row, so that the folds have nearly equally many of each class.

    The shuffled positives, and then the shuffled negatives, go to each fold in turn.
    """
    random = np.random.default_rng([seed, _STREAM])
    turns = np.resize(np.arange(n_folds, dtype=np.uint8), len(labels))  # 0, 1, ..., 0, 1, ...
    n_positives = labels.sum()
    folds = np.empty(len(labels), np.uint8)
    for label, class_folds in (1, turns[:n_positives]), (0, turns[n_positives:]):
        random.shuffle(class_folds)
        folds[labels == label] = class_folds
    return folds


def stratified_with_copies(
    labels: np.ndarray, copies: Copies, n_folds: int, seed: int
) -> np.ndarray:
    """Return stratified folds of the distinct rows, in which each copy follows its original."""
    is_distinct = np.ones(len(labels), bool)
    is_distinct[copies.rows] = False
    folds = np.empty(len(labels), np.uint8)
    folds[is_distinct] = stratified(labels[is_distinct], n_folds, seed)
    folds[copies.rows] = folds[copies.originals]
    return folds


def grouped(labels: np.ndarray, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Return a fold for each row, so that all the rows of a group are in one fold.

    The groups that have positives are dealt first, from the most positives down, each to the fold
    that has the fewest so far. The other groups then even out the sizes of the folds.
    """
    counts = class_counts(labels, groups)
    sizes = counts.sum(axis=1)
    positives = counts[:, 1]
    tie_breaks = np.random.default_rng([seed, _STREAM]).permutation(len(sizes))
    order = np.lexsort((tie_breaks, -sizes, -positives))
    with_positives = order[positives[order] > 0]
    without_positives = order[positives[order] == 0]

    group_folds = np.empty(len(sizes), np.uint8)
    loads = [(0, 0, fold) for fold in range(n_folds)]  # a heap of (positives, rows, fold)
    for dealt_groups in (with_positives, without_positives):
        for group in dealt_groups.tolist():
            n_positives, size, fold = loads[0]
            group_folds[group] = fold
            heapq.heapreplace(loads, (n_positives + positives[group], size + sizes[group], fold))
        # From here on, only the sizes of the folds count.
        loads = sorted((0, size, fold) for _, size, fold in loads)
    return group_folds[groups]


def class_counts(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the numbers of negatives and of positives in each group, as int64 (groups, 2)."""
    counts = np.zeros(2 * (int(groups.max()) + 1), np.int64)
    for rows in _pieces(len(labels)):
        counts += np.bincount(2 * groups[rows].astype(int) + labels[rows], minlength=len(counts))
    return counts.reshape(-1, 2)


def training_negatives(
    labels: np.ndarray, folds: np.ndarray, held_out: tuple[int, ...], indices: np.ndarray
) -> np.ndarray:
    """Return the row numbers of some of the negatives that are not in the held-out folds.

    `indices` are their ascending places among all such negatives.
    """
    found = []
    n_before = 0  # the training negatives in the earlier pieces
    for rows in _pieces(len(labels)):
        negatives = np.flatnonzero((labels[rows] == 0) & ~is_in(folds[rows], held_out))
        first, last = np.searchsorted(indices, [n_before, n_before + len(negatives)])
        found.append(rows.start + negatives[indices[first:last] - n_before])
        n_before += len(negatives)
    return np.concatenate(found)


def is_in(folds: np.ndarray, chosen: tuple[int, ...]) -> np.ndarray:
    """Return whether each row's fold is one of the chosen folds."""
    return (folds == np.array(chosen, np.uint8)[:, None]).any(axis=0)


def _pieces(n_rows: int) -> Iterator[slice]:
    """Return slices that cover the rows in pieces, so that temporary arrays stay small."""
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, n_rows, _ROWS_AT_ONCE))

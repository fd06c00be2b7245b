"""Dealing rows to the folds of a cross-validation."""

import heapq
from collections.abc import Iterator

import numpy as np

MOST_FOLDS = 100
_ROWS_AT_ONCE = 2**18


def stratified(labels: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Shuffled positives, and then shuffled negatives, go to each fold in turn."""
    random, folds = np.random.default_rng([seed, 2**20]), np.empty(len(labels), np.uint8)
    turns, n_positives = np.resize(np.arange(n_folds, dtype=np.uint8), len(labels)), labels.sum()
    for label, own in (1, turns[:n_positives]), (0, turns[n_positives:]):
        random.shuffle(own)
        folds[labels == label] = own
    return folds


def grouped(labels: np.ndarray, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Groups with positives, most first, even out the folds' positives; the rest, their sizes."""
    counts = census(labels, groups)
    sizes, positives = counts.sum(axis=1), counts[:, 1]
    ties = np.random.default_rng([seed, 2**20]).permutation(len(sizes))
    order, homes = np.lexsort((ties, -sizes, -positives)), np.empty(len(sizes), np.uint8)
    loads = [(0, 0, fold) for fold in range(n_folds)]
    for some in order[positives[order] > 0], order[positives[order] == 0]:
        for group in some.tolist():
            n_positives, size, homes[group] = _, _, fold = loads[0]
            heapq.heapreplace(loads, (n_positives + positives[group], size + sizes[group], fold))
        loads = sorted((0, size, fold) for _, size, fold in loads)
    return homes[groups]


def census(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(groups, 2): the negatives and positives in each."""
    counts = np.zeros(2 * (int(groups.max()) + 1), np.int64)
    for rows in _pieces(len(labels)):
        counts += np.bincount(2 * groups[rows].astype(int) + labels[rows], minlength=len(counts))
    return counts.reshape(-1, 2)


def training_negatives(
    labels: np.ndarray, folds: np.ndarray, held_out: tuple[int, ...], places: np.ndarray
) -> np.ndarray:
    """The rows at these ascending places among the negatives of the other folds."""
    found, n_before = [], 0
    for rows in _pieces(len(labels)):
        own = np.flatnonzero((labels[rows] == 0) & ~is_in(folds[rows], held_out))
        first, last = np.searchsorted(places, [n_before, n_before + len(own)])
        found.append(rows.start + own[places[first:last] - n_before])
        n_before += len(own)
    return np.concatenate(found)


def is_in(folds: np.ndarray, chosen: tuple[int, ...]) -> np.ndarray:
    return (folds == np.array(chosen, np.uint8)[:, None]).any(axis=0)


def _pieces(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, n_rows, _ROWS_AT_ONCE))

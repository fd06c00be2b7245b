"""Finding the rows that are copies of others, which must share a fold with them.

A forest that has learnt from one copy knows another by heart, so even noise would score well.
Copies are told by their features and label, since merged lists often name a variant differently.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

# More identical negatives than this are taken for a common pattern of features, and not for copies.
_MOST_ALIKE = 100
# If a row would have more twins than this by chance, the features are too coarse to show copies.
_MOST_CHANCE_TWINS = 0.1
_POSITIVE_BITS = np.uint64(0x9E3779B97F4A7C15)  # arbitrary; they are flipped in a positive's hash


class Copies(NamedTuple):
    """The rows that repeat an earlier one."""

    rows: np.ndarray  # their numbers, ascending
    originals: np.ndarray  # for each, the number of the first row like it

    @classmethod
    def none(cls) -> "Copies":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64))

    @classmethod
    def among(cls, blocks: Iterable[np.ndarray], labels: np.ndarray) -> "Copies":
        """Return the copies in a table, given as consecutive blocks of float32 (rows, features).

        A row whose features are all missing is no copy.
        """
        hashes_by_block, blanks_by_block = [], []
        for block in blocks:
            hashes_by_block.append(_hashes(block))
            blanks_by_block.append(np.isnan(block).all(axis=1))
        hashes = np.concatenate(hashes_by_block)
        hashes[labels == 1] ^= _POSITIVE_BITS
        ordered = np.sort(hashes)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if not len(repeated):
            return cls.none()

        nearest = np.searchsorted(repeated, hashes).clip(max=len(repeated) - 1)
        rows = np.flatnonzero((repeated[nearest] == hashes) & ~np.concatenate(blanks_by_block))
        _, firsts, sets, sizes = np.unique(
            hashes[rows], return_index=True, return_inverse=True, return_counts=True
        )
        originals = rows[firsts][sets]
        is_copy = (rows != originals) & ((sizes[sets] <= _MOST_ALIKE) | (labels[rows] == 1))
        return cls(rows[is_copy], originals[is_copy])

    def of_positives(self, labels: np.ndarray) -> "Copies":
        """Return those copies that are positive."""
        is_positive = labels[self.rows] == 1
        return Copies(self.rows[is_positive], self.originals[is_positive])


def can_be_told(sample: np.ndarray, n_rows: int) -> bool:
    """Return whether identical rows would be rare by chance, were the features independent.

    sample is some of the n_rows, as (rows, features).
    """
    n_pairs = len(sample) * (len(sample) - 1)
    n_twins = float(n_rows)
    for values in sample.T:
        _, counts = np.unique(values, return_counts=True)
        n_twins *= int(counts @ (counts - 1)) / n_pairs
        if n_twins < _MOST_CHANCE_TWINS:
            return True
    return False


def joined_groups(groups: np.ndarray, copies: Copies) -> np.ndarray:
    """Return each row's group, after any groups that share a copy have been made one."""
    numbers = np.arange(groups.max() + 1, dtype=groups.dtype)
    for pair in np.unique(groups[np.column_stack(copies)], axis=0):
        lower, higher = np.sort(numbers[pair])
        if lower != higher:
            numbers[numbers == higher] = lower
    return numbers[groups]


def _hashes(rows: np.ndarray) -> np.ndarray:
    """Return a hash of each row. A collision is harmless: it only puts two rows in one fold."""
    factors = np.random.default_rng(0).integers(2**64, size=rows.shape[1], dtype=np.uint64)
    same_bits = np.where(np.isnan(rows), np.float32(np.nan), rows + np.float32(0))  # -0 becomes 0
    return np.einsum("rf,f->r", same_bits.view(np.uint32), factors | np.uint64(1))

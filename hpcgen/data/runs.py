"""Numbers as runs of consecutive ones, in which form a million variants are cheap to broadcast."""

import numpy as np


def of(numbers: np.ndarray) -> np.ndarray:
    """Return int32 (runs, 2): the first number and the length of each run in an int32 array."""
    begins_run = np.ones(len(numbers), bool)
    begins_run[1:] = numbers[1:] != numbers[:-1] + 1
    starts = np.flatnonzero(begins_run)
    return np.column_stack([numbers[starts], np.diff(starts, append=len(numbers))]).astype(np.int32)


def expanded(runs: np.ndarray) -> np.ndarray:
    """Return the int32 numbers whose runs these are."""
    firsts, lengths = runs.T
    n_before = np.cumsum(lengths, dtype=np.int32) - lengths
    return np.repeat(firsts - n_before, lengths) + np.arange(lengths.sum(), dtype=np.int32)

"""The kernels of packing.combine and packing.count_listed."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.vector import popcount
from hpcgen.kernels.packing import N_CLASSES

_new_counts = stack_array(np.int64, 9)


@jit
def combine(
    planes: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    present: np.ndarray,
    cells: np.ndarray,
    out: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fill out and totals with the planes and totals of each prefix; see packing.combine.

    present has a bit for every sample. cells is scratch space for the states of one row.
    """
    n_words = planes.shape[2]
    lost = len(cells) - 1
    for row in range(len(members)):
        for w in range(n_words):
            cells[0, w], cells[lost, w] = present[w], 0
        # All samples start in one cell, and each variant splits every cell into three. The last
        # cell goes first, so that none is overwritten before it is read.
        n_cells = 1
        for variant in members[row]:
            one, two, missing = planes[variant, 0], planes[variant, 1], planes[variant, 2]
            for cell in range(n_cells - 1, -1, -1):
                for w in range(n_words):
                    cells[3 * cell + 2, w] = cells[cell, w] & two[w]
                for w in range(n_words):
                    cells[3 * cell + 1, w] = cells[cell, w] & one[w]
                for w in range(n_words):
                    cells[3 * cell, w] = cells[cell, w] & ~(one[w] | two[w] | missing[w])
            for w in range(n_words):
                cells[lost, w] |= missing[w]
            n_cells *= 3
        # Count every state, and copy out all but state 0, which has no plane.
        for state in range(len(cells)):
            for label in range(N_CLASSES):
                words = cells[state, starts[label] : starts[label + 1]]
                total = 0
                for w in range(len(words)):
                    total += popcount(words[w])
                totals[row, label, state] = total
            for w in range(n_words if state else 0):
                out[row, state - 1, w] = cells[state, w]


@jit
def _states(planes: np.ndarray, present: np.ndarray, w: int) -> tuple[int, int, int]:
    """Return word w of a variant's samples with none, one and two minor alleles."""
    return present[w] & ~(planes[0, w] | planes[1, w] | planes[2, w]), planes[0, w], planes[1, w]


@jit
def count_listed(
    planes: np.ndarray, starts: np.ndarray, present: np.ndarray, pairs: np.ndarray, out: np.ndarray
) -> None:
    """Fill out, (pairs, N_CLASSES, 9), with the table of each pair of variants."""
    counts = _new_counts()
    for k in range(len(pairs)):
        for label in range(len(starts) - 1):
            for cell in range(9):
                counts[cell] = 0
            for w in range(np.uint64(starts[label]), np.uint64(starts[label + 1])):
                first = _states(planes[pairs[k, 0]], present, w)
                second = _states(planes[pairs[k, 1]], present, w)
                for a in range(3):
                    for b in range(3):
                        counts[3 * a + b] += popcount(first[a] & second[b])
            for cell in range(9):
                out[k, label, cell] = counts[cell]

"""The kernel of packing.combine."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.vector import popcount
from hpcgen.kernels.packing import N_CLASSES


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
    """present has a bit for every sample. cells is scratch space for a row's states."""
    n_words, lost = planes.shape[2], len(cells) - 1
    for row in range(len(members)):
        for w in range(n_words):
            cells[0, w], cells[lost, w] = present[w], 0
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
        for state in range(len(cells)):
            for label in range(N_CLASSES):
                words, total = cells[state, starts[label] : starts[label + 1]], 0
                for w in range(len(words)):
                    total += popcount(words[w])
                totals[row, label, state] = total
            for w in range(n_words if state else 0):
                out[row, state - 1, w] = cells[state, w]

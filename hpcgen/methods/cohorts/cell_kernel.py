"""The kernel that sums lines of values over the samples of each genotype cell."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.vector import floats, load, store

_RUN = 2048  # samples that are summed in float32, and whose lines stay in the second cache
_WAYS = 4  # sets of sums that take turns, so that no addition waits for the one before it
_MOST_CELLS = 16

_new_sums = stack_array(np.float32, _WAYS * _MOST_CELLS, LANES)
_new_cells = stack_array(np.uint8, _RUN)


@jit
def sum_lines(copies: np.ndarray, members: np.ndarray, lines: np.ndarray, out: np.ndarray) -> None:
    """Add each sample's lines (groups, samples, LANES) to its cell of each test.

    members (tests, 1 or 2) holds indices into copies (variants, samples). A cell is a number in
    base 4, with a digit for each member's copies or MISSING. out is (tests, cells, all lanes).
    """
    sums = _new_sums()
    cells = _new_cells()
    n_cells = out.shape[1]
    for group in range(len(lines)):
        for start in range(0, copies.shape[1], _RUN):
            run = lines[group, start:]
            length = min(_RUN, len(run))
            for test in range(len(members)):
                for sample in range(length):
                    cells[sample] = 0
                for variant in members[test]:
                    calls = copies[variant, start:]
                    for sample in range(length):
                        cells[sample] = 4 * cells[sample] + calls[sample]
                for sample in range(length):
                    cells[sample] = _WAYS * cells[sample] + sample % _WAYS

                for place in range(_WAYS * n_cells):
                    store(sums, (place, 0), floats(0.0))
                for sample in range(length):
                    place = cells[sample]
                    store(sums, (place, 0), load(sums, (place, 0)) + load(run, (sample, 0)))

                for cell in range(n_cells):
                    total = load(sums, (_WAYS * cell, 0))
                    for way in range(1, _WAYS):
                        total += load(sums, (_WAYS * cell + way, 0))
                    store(sums, (0, 0), total)
                    totals = out[test, cell, LANES * group :]
                    for lane in range(LANES):
                        totals[lane] += sums[0, lane]

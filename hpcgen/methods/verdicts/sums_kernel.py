"""A kernel that sums a vector over the samples of each genotype, straight from .bed rows."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.vector import add_unless, floats, load, store, sum_of_floats, words
from hpcgen.methods.verdicts.terms import ROWS_AT_ONCE

_LOW_BITS = np.uint32(1) << np.arange(0, 2 * LANES, 2, dtype=np.uint32)
_new_totals = stack_array(np.float32, ROWS_AT_ONCE, 3, LANES)


@jit
def sum_by_bit(rows: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Fill out (variants, 3) with the sums over the calls that lack the low bit, the high, or both.

    rows is uint32 (variants, words), so that a word holds a call for each lane, and has a multiple
    of ROWS_AT_ONCE variants. values is float32, with LANES numbers for each word. The sums are the
    same on every processor.
    """
    low_bits = load(_LOW_BITS, (0,))
    bits = low_bits, low_bits << 1, low_bits * 3
    totals = _new_totals()
    for group in range(len(rows) // ROWS_AT_ONCE):
        first = group * ROWS_AT_ONCE
        for row in range(ROWS_AT_ONCE):
            for k in range(3):
                store(totals, (row, k, 0), floats(0))
        for w in range(rows.shape[1]):
            value = load(values, (LANES * w,))
            for row in range(ROWS_AT_ONCE):
                calls = words(rows[first + row, w])
                for k in range(3):
                    total = add_unless(load(totals, (row, k, 0)), value, calls & bits[k])
                    store(totals, (row, k, 0), total)
        for row in range(ROWS_AT_ONCE):
            for k in range(3):
                out[first + row, k] = sum_of_floats(load(totals, (row, k, 0)))

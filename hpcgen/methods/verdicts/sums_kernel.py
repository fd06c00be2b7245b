"""A kernel that sums a vector over the samples of each genotype, straight from .bed rows."""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit, stack_array
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.vector import floats, load, store, to_float, words

_SHIFTS = np.arange(0, 2 * LANES, 2, dtype=np.uint32)
_new_totals = stack_array(np.float32, 3, LANES)


@jit
def sum_by_bit(rows: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Fill out (variants, 3) with the sums over the calls that have the low bit, the high, or both.

    rows is uint32 (variants, words), so that a word holds a call for each lane, and values is
    float32, with LANES numbers for each word. The sums are the same on every processor.
    """
    shifts = load(_SHIFTS, (0,))
    totals = _new_totals()
    for variant in range(len(rows)):
        with_low = with_high = with_both = floats(0)
        for w in range(rows.shape[1]):
            calls = words(rows[variant, w]) >> shifts
            high = to_float(calls >> 1 & 1)
            value = load(values, (LANES * w,))
            low_value = to_float(calls & 1) * value
            with_low += low_value
            with_high += high * value
            with_both += high * low_value
        store(totals, (0, 0), with_low)
        store(totals, (1, 0), with_high)
        store(totals, (2, 0), with_both)
        for k in range(3):
            total = 0.0
            for lane in range(LANES):
                total += totals[k, lane]
            out[variant, k] = total

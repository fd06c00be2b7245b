"""Test the dense tile's two ways to count common bits against numpy."""

import numpy as np
import pytest

from hpcgen.kernels.cpu import dense
from hpcgen.kernels.cpu.arrays import aligned
from hpcgen.kernels.cpu.layout import DENSE_TILE, LANES
from hpcgen.kernels.native import Kernel

# The test loads these two kernels from this module.
plain = dense.tile(dense.PLAIN_POPCOUNT)
with_carries = dense.tile(dense.SAVED_CARRIES)


@pytest.mark.parametrize("name", ["plain", "with_carries"])
def test_either_popcount_counts_common_bits_whichever_this_processor_uses(name):
    multiply = Kernel(__name__, name)
    rng = np.random.default_rng(0)
    for n_words in 0, 2, 4, 6, 58, 60, 62, 64, 130:
        rows = rng.integers(0, 2**32, (DENSE_TILE, n_words), np.uint32)
        columns = aligned((n_words, LANES), np.uint32)
        columns[...] = rng.integers(0, 2**32, columns.shape, np.uint32)
        # One pair has every bit set, which fills the counters fastest.
        rows[0] = columns[:, 0] = 2**32 - 1
        out = aligned((DENSE_TILE, 1, LANES), np.uint32)
        multiply(rows, columns, out, 0)
        expected = np.bitwise_count(rows[:, :, None] & columns).sum(axis=1)
        np.testing.assert_array_equal(out[:, 0], expected)

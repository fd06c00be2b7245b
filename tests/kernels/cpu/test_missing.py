"""Pairs with missing calls get the same four products, from lists of those calls or densely."""

from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.kernels.cpu import missing
from hpcgen.kernels.cpu.multiplier import CpuMultiplier
from hpcgen.kernels.vectors import GROUP, NO_PIVOT, Sides, Window, pack_calls
from tests.support import bed_rows


def random_block(multiplier, rng, n_vectors, n_fields, share):
    """Return an operand, and its two planes as whole numbers."""
    copies = rng.integers(0, 3, (n_vectors, n_fields))
    copies[rng.random(copies.shape) < share] = -1
    terms = np.empty((2, n_vectors, GROUP * -(-n_fields // (16 * GROUP))), np.uint32)
    pack_calls(bed_rows(copies), n_fields, terms)
    return multiplier.operand(terms), [(copies - 1) * (copies >= 0), 1 * (copies >= 0)]


lengths = st.sampled_from([1, 16, 17, 40])
shares = st.sampled_from([0, 0.01, 0.5, 1])


@settings(max_examples=40)
@given(lengths, lengths, st.sampled_from([1, 33, 4096, 4097]), shares, shares, st.integers(1, 3))
def test_both_ways_give_the_products_of_the_planes(
    n_rows, n_columns, n_fields, row_share, column_share, step
):
    multiplier = CpuMultiplier()
    rng = np.random.default_rng(n_fields)
    rows, left = random_block(multiplier, rng, n_rows, n_fields, row_share)
    columns, right = random_block(multiplier, rng, n_columns, n_fields, column_share)
    chosen = np.arange(n_rows // 3, n_rows, step, dtype=np.int32)
    groups = np.arange(-(-n_columns // GROUP), dtype=np.int32)
    window = Window(chosen, groups, np.full_like(chosen, -1), n_columns, NO_PIVOT, n_planes=2)
    expected = [down[chosen] @ across.T for down in left for across in right]
    for most_missing in -1, 100:
        with mock.patch.object(missing, "MOST_MISSING", most_missing):
            sums = multiplier.multiply(Sides(rows, rows, columns), window)
        np.testing.assert_array_equal(sums[:, : len(chosen), :n_columns], expected)

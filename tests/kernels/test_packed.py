"""The products of packed calls give their plain twins' sums, on every device."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.kernels import packed
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.cpu.layout import LANES
from tests.support import bed_rows


def check_products(device, n_variants, n_in_file, share_kept, share_missing, n_groups, seed):
    random = np.random.default_rng(seed)
    copies = random.integers(0, 3, (n_variants, n_in_file), np.int8)
    copies[random.random(copies.shape) < share_missing] = -1
    copies[0] = 2  # which with the constant vectors below gives the largest sums that are allowed
    samples = np.union1d([0], np.flatnonzero(random.random(n_in_file) < share_kept))
    n_samples = len(samples)
    most = 2**30 // packed.TILE - 1

    lines = np.zeros((n_groups, packed.padded(n_samples, packed.TILE), LANES), np.int32)
    lines[:, :n_samples] = random.integers(-most, most, (n_groups, n_samples, LANES))
    lines[:, :n_samples, :2] = most, -most
    weights = np.zeros((2, n_groups, packed.padded(n_variants, packed.WORD), LANES), np.int32)
    weights[:, :, :n_variants] = random.integers(-most, most, (2, n_groups, n_variants, LANES))
    shifts = random.integers(0, 30, (n_groups, LANES))

    block = device.block(bed_rows(copies), samples)
    product = device.start(lines)
    by_variant = product.sum_by_variant(block)
    for _ in range(2):
        product.add_by_sample(block, weights, shifts)

    plain = copies[:, samples] & 3
    expected = packed.sum_by_variant_reference(plain, lines[:, :n_samples])
    np.testing.assert_array_equal(by_variant[:, :, :n_variants], expected)
    expected = packed.sum_by_sample_reference(plain, weights[:, :, :n_variants], shifts)
    np.testing.assert_array_equal(product.totals()[:, :n_samples], 2 * expected)


@settings(max_examples=25)
@given(
    n_variants=st.sampled_from([1, 16, 17, 300, 1024]),
    n_in_file=st.sampled_from([1, 15, 257, 1024, 1027, 6200]),
    share_kept=st.sampled_from([0.5, 0.99, 1]),
    share_missing=st.sampled_from([0, 0.01, 0.9]),
    n_groups=st.integers(1, 2),
    n_threads=st.integers(1, 3),
    seed=st.integers(0, 999),
)
def test_a_cpu_gives_the_plain_sums(n_threads, **case):
    check_products(packed.packed_device(CpuDevice(), n_threads), **case)

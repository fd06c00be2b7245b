"""Test the tables of the CPU's products against numpy, at the sizes where their layouts break."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.kernels import packing
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.cpu.term_device import TermDevice
from hpcgen.kernels.screens import ROUNDING_SLACK
from hpcgen.kernels.weighting import Weighting
from tests.kernels.oracles import check_all_tables, check_sums_of_weights
from tests.support import bed_rows, linked_variants, random_study

DEVICE = CpuDevice()  # shared, so that what one product leaves behind meets the next


@given(
    st.integers(1, 70),
    st.sampled_from([1, 15, 16, 17, 511, 512, 513]),
    st.integers(2, 300),
    st.sampled_from([0, 0.01, 0.3, 0.9]),
    st.integers(0, 999),
)
def test_tables_match_a_matrix_product(n_rows, n_columns, n_samples, missing, seed):
    left, status = random_study(n_rows, n_samples, seed, missing, maf=(0.001, 0.5))
    right, _ = random_study(n_columns, n_samples, seed + 1, missing * (seed % 2), maf=(0.001, 0.5))
    # Leave some samples out, but keep one of each class.
    status[2:][seed % 5 :: 7] = 0
    status[:2] = 1, 2
    check_all_tables(DEVICE, left, right, status - 1)
    check_all_tables(TermDevice(), left, right, status - 1)


def test_a_block_with_itself_gives_each_pair_once_over_many_batches():
    copies, status = random_study(1030, 70, seed=0)
    copies[600, 5] = -1  # only the second panel has missing calls
    check_all_tables(DEVICE, copies, copies, status - 1)


@pytest.mark.parametrize("n_cases", [1, 64, 127, 128, 129, 8127, 8128, 8129, 16_256, 70_001])
def test_full_chunks_do_not_overflow_the_counters(n_cases):
    labels = np.repeat([1, 0], [n_cases, 2 * n_cases + 10])
    copies, _ = random_study(8, len(labels), seed=n_cases, missing=0.05)
    copies[:3] = np.array([[1], [2], [-1]]) * labels  # every case is listed, and has its bit set
    copies[3] = 1
    check_all_tables(DEVICE, copies, copies.copy(), labels)


@given(st.sampled_from([40, 900, 9000]), st.sampled_from([0, 0.02, 0.5]), st.integers(0, 999))
@settings(max_examples=20)
def test_linked_rows_give_the_same_tables_in_any_order(n_samples, missing, seed):
    copies = linked_variants(150, n_samples, seed, missing)
    random = np.random.default_rng(seed)
    labels = np.append([0, 1], random.integers(0, 2, n_samples - 2))
    rows = random.permutation(copies) if seed % 2 else copies
    check_all_tables(DEVICE, rows, copies[::9].copy(), labels)


def test_linked_rows_list_far_fewer_samples():
    copies = linked_variants(256, 20_000, seed=0)
    block = packing.pack(bed_rows(copies), packing.Classes.from_labels(np.arange(20_000) % 2))
    rows = DEVICE.rows(block, np.arange(256)).side
    uncommon = 20_000 - block.totals.sum(axis=1).max(axis=1)
    assert rows.lengths.sum() < uncommon.sum() / 3
    assert (rows.links.sources[:, 0] == 2).any()  # some variants count the other haplotypes


def test_the_leavers_of_a_full_chunk_do_not_overflow_the_counters():
    copies = np.zeros((4, 80_000), np.int8)
    copies[:2, :33_000] = copies[2, :8128] = 1
    copies[1, :8128] = copies[3, 70_000:] = 0
    check_all_tables(DEVICE, copies, copies.copy(), (np.arange(80_000) >= 79_000).astype(int))


@pytest.mark.parametrize("n_samples", [2, 700, 4000, 4001, 40_000])
@pytest.mark.parametrize("shape", ["normal", "standard_cauchy", "two values"])
def test_sums_of_weights_are_exact(n_samples, shape):
    check_sums_of_weights(DEVICE, n_samples, shape)


def test_rounding_has_no_bias_and_stays_within_its_slack():
    """Rounding to the nearest step would move this trait's product with the signs by 100 steps."""
    signs = np.resize([1, -1], 100_000)
    values = np.repeat([4.0, -4.0], 50_000) + 0.3 * signs
    errors = Weighting(values, likely_p=1e-12).weights - values * 4 / values.std()
    assert abs(errors).max() < 1
    assert abs(errors @ signs) / np.sqrt(len(signs)) < ROUNDING_SLACK
    assert 8 * np.exp(-2 * ROUNDING_SLACK**2) < 1e-15

"""Test the tables of the CPU's products against numpy, at the sizes where their layouts break."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgen.kernels import packing
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.cpu.term_device import TermDevice
from hpcgen.kernels.screens import Screen
from tests.kernels.oracles import check_all_tables
from tests.support import bed_rows, minor_states, random_study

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


@pytest.mark.parametrize("n_samples", [1, 700, 20_000])
@pytest.mark.parametrize("values", [range(-3000, 3000), [0, 1, 64], [-1], [5461, -5461, 2730]])
def test_sums_of_weights_are_exact_when_the_counters_fill(n_samples, values):
    random = np.random.default_rng(n_samples)
    labels = np.zeros(n_samples, int)
    copies, _ = random_study(20, n_samples, seed=0, missing=0.02, maf=(0.3, 0.5))
    copies[:2] = np.arange(n_samples) % 5 < 2  # every listed sample has its bit set
    weights = random.choice(values, n_samples)
    states = minor_states(copies, labels)
    marks = (states[:, None] == np.arange(3)[:, None]).astype(float)
    block = packing.pack(bed_rows(copies), packing.Classes.from_labels(labels))
    # With layers, class 1 of the totals holds each state's sum of weights.
    block.totals[:, 1, :3], block.totals[:, 1, 3] = marks @ weights, (states == 3) @ weights
    block = replace(block, layers=packing.Layers.from_weights(weights))

    sides = DEVICE.rows(block, np.full(len(block), -1)), DEVICE.columns(block)
    ((pairs, tables),) = DEVICE.screen_pairs(*sides, 0, Screen.EVERYTHING, lambda: 0)

    expected = np.einsum("ias,jbs,cs->ijcab", marks, marks, [labels + 1, weights])
    assert len(pairs) == len(block) ** 2
    np.testing.assert_array_equal(tables.reshape(-1, 2, 3, 3), np.float32(expected[tuple(pairs.T)]))

"""The kinship sums agree with plain loops, and the tasks cover every pair and marker."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.analyses.kinship.options import ESTIMATORS
from hpcgen.data.options import KINDS
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.methods.kinship import estimators
from hpcgen.methods.kinship.plans import Plan
from tests.methods.kinships import by_loops, check_calls, check_reals, from_calls
from tests.support import random_study

CPU = CpuDevice()
sizes = st.integers(1, 150), st.sampled_from([2, 7, 9, 17, 511, 1025, 2100]), st.integers(0, 999)


@settings(max_examples=25)
@given(*sizes, st.sampled_from([0, 0.1]), st.sets(st.sampled_from(KINDS), min_size=1))
def test_counts_match_a_loop_over_pairs_of_markers(n_samples, n_markers, seed, missing, kinds):
    check_calls(CPU, n_samples, n_markers, seed, missing, tuple(kinds))


@settings(max_examples=15)
@given(*sizes)
def test_real_values_match_it_too(tmp_path, n_samples, n_markers, seed):
    check_reals(CPU, tmp_path, n_samples, n_markers, seed)


def test_strips_of_several_vectors_of_samples():
    check_calls(CPU, 1100, 25, seed=0, missing=0.1, kinds=KINDS)


def test_sums_pass_32_bits():
    half = 100_000
    copies = np.repeat([[2, 2, 0], [1, 1, 1]], half, axis=0)
    found, pairs = from_calls(CPU, copies, "kmc", KINDS, raw=True), half * (half - 1) // 2
    expected = {"a": -half, "d": half, "aa": pairs, "ad": -half * half, "da": 0, "dd": pairs}
    assert {kind: matrix[0, 2] for kind, matrix in found.items()} == expected


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("name", ["vanraden", "su"])
def test_epistatic_kinds_of_the_breeders_codings(name, missing):
    copies, _ = random_study(600, 70, seed=0, missing=missing)
    calls = np.ma.masked_less(copies, 0)
    p = calls.mean(axis=1, keepdims=True) / 2
    z, w = calls - 2 * p, (calls == 1) - 2 * p * (1 - p)
    w = w - (1 - 2 * p) * z if name == "vanraden" else w
    expected, found = by_loops(z.filled(0), w.filled(0)), from_calls(CPU, copies, name, KINDS)
    for kind in KINDS[2:]:
        np.testing.assert_allclose(
            found[kind], expected[kind] / expected[kind].diagonal().mean(), 0, 1e-12
        )


@given(st.integers(1, 70_000), st.integers(1, 10**7))
def test_tasks_cover_every_pair_and_marker(n_samples, n_markers):
    plan = Plan.for_shape(n_samples, n_markers)
    assert (
        sum(map(plan.n_tests, range(plan.n_tasks))) == n_markers * n_samples * (n_samples + 1) // 2
    )


def test_the_command_offers_every_estimator():
    assert set(ESTIMATORS) == set(estimators.BY_NAME)

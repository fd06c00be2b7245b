"""Test a GPU's products of vectors through similarity and kinship."""

import importlib
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.data.options import KINDS
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.cuda.gpus import GpuError
from tests.methods import kinships
from tests.methods.similarities import check_search, related_vectors, search


@pytest.mark.parametrize("kind", ["float32", "float64", 0, 0.1])
def test_values_match_their_definitions(new_device, kind):
    device = new_device()
    for way, n_vectors, n_fields, seed in (2, 150, 33, 1), (2, 5, 17_000, 0), (3, 19, 70, 5):
        check_search(device, kind, way, n_vectors, n_fields, seed)


def test_a_full_hit_buffer_loses_nothing(new_device):
    copies = related_vectors(0.1, 40, 50, seed=1)
    found, expected = (
        search(device, 0.1, 2, copies, 1)[0]
        for device in (new_device(hit_bytes=40 * 20), CpuDevice())
    )
    np.testing.assert_array_equal(found, expected)


@settings(max_examples=5)
@given(st.integers(1, 70), st.sampled_from([2, 9, 1100]), st.integers(0, 999))
def test_kinship_matches_a_loop_over_pairs_of_markers(
    new_device, tmp_path, n_samples, n_markers, seed
):
    kinships.check_calls(new_device(), n_samples, n_markers, seed, 0.1 * (seed % 2), KINDS)
    kinships.check_reals(new_device(), tmp_path, n_samples, n_markers, seed)


def test_reduced_precision_and_a_failure_of_cublas_are_explained(new_device, monkeypatch):
    def fail(*_):
        raise RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")

    device = new_device()
    square = np.eye(4, dtype=np.float32)
    multiplier = importlib.import_module("hpcgen.kernels.cuda.multiplier").CudaMultiplier(device)
    monkeypatch.setattr(sys.modules["cupy"], "matmul", fail)
    with pytest.raises(GpuError, match="failed: CUBLAS_STATUS_ALLOC_FAILED"):
        multiplier.gemm(square, square)
    monkeypatch.setenv("CUPY_TF32", "1")
    with pytest.raises(GpuError, match="CUPY_TF32"):
        multiplier.gemm(square, square)

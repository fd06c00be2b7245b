"""Test a GPU's products of vectors through similarity and kinship."""

import importlib
import sys

import numpy as np
import pytest

from hpcgen.analyses.kinship.markers import CalledMarkers
from hpcgen.data.options import KINDS
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.cuda.gpus import GpuError
from hpcgen.methods.kinship import estimators
from tests.methods import kinships
from tests.methods.similarities import check_search, related_vectors, search
from tests.support import random_study


@pytest.mark.parametrize("is_resident", [True, False])
@pytest.mark.parametrize("kind", ["float32", "float64", 0, 0.1])
@pytest.mark.one_in(3)
def test_values_match_their_definitions(new_device, kind, is_resident):
    device = new_device()
    for way, n_vectors, n_fields, seed in (2, 150, 33, 1), (2, 5, 17_000, 0), (3, 19, 70, 5):
        check_search(device, kind, way, n_vectors, n_fields, seed, is_resident=is_resident)


@pytest.mark.parametrize(("way", "n_vectors", "n_blocks"), [(2, 200, 6), (2, 70, 5), (3, 52, 4)])
@pytest.mark.parametrize("kind", [0, 0.1])
@pytest.mark.one_in(5)
def test_batches_of_tasks_give_the_cpus_records(device, kind, way, n_vectors, n_blocks):
    arguments = (
        kind,
        way,
        related_vectors(kind, n_vectors, 300, seed=2),
        n_blocks,
        (0.5 if way == 2 else 0.3,),
    )
    expected, expected_counts = search(CpuDevice(), *arguments)
    found, counts = search(device, *arguments, is_resident=True)
    assert len(expected) > 10
    assert found.tobytes() == expected.tobytes()
    assert counts["tests"] == expected_counts["tests"]


@pytest.mark.parametrize("kind", ["float32", 0, 0.02])
@pytest.mark.one_in(3)
def test_triples_of_unlike_vectors_are_pruned(new_device, kind):
    random = np.random.default_rng(0)
    families = np.repeat(2.0 * (random.random((6, 200)) < 0.5), 6, axis=0)
    vectors = np.where(random.random(families.shape) < 0.03, 1, families)
    if kind == 0.02:
        vectors[random.random(vectors.shape) < kind] = -1
    arguments = kind, 3, vectors, 3, (0.9 if kind == "float32" else 0.55,)
    expected, _ = search(CpuDevice(), *arguments, prunes=False)
    found, counts = search(new_device(), *arguments, is_resident=True)
    assert len(expected) > 10
    assert found.tobytes() == expected.tobytes()
    assert counts["pruned"] > counts["tests"] / 2


def test_a_full_hit_buffer_loses_nothing(new_device):
    copies = related_vectors(0.1, 40, 50, seed=1)
    expected, _ = search(CpuDevice(), 0.1, 2, copies, 2)
    found, _ = search(new_device(hit_bytes=48 * 60), 0.1, 2, copies, 2, is_resident=True)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("n_samples", "n_markers", "seed"), [(1, 2, 0), (70, 9, 1), (20, 1100, 2), (5, 2500, 3)]
)
@pytest.mark.one_in(3)
def test_kinship_matches_a_loop_over_pairs_of_markers(device, n_samples, n_markers, seed):
    kinships.check_calls(device, n_samples, n_markers, seed, 0.1 * (seed % 2), KINDS)


@pytest.mark.parametrize("cache_bytes", [0, 2**20])
@pytest.mark.slow
def test_the_strips_of_a_kinship_come_from_one_reading_if_the_card_has_room(
    new_device, monkeypatch, cache_bytes
):
    copies = random_study(600, 130, seed=0, missing=0.05)[0]
    expected = kinships.from_calls(CpuDevice(), copies, "king", ("a",))["a"]
    spans = []
    calls = CalledMarkers.calls
    monkeypatch.setattr(CalledMarkers, "calls", lambda *a: spans.append(a[1]) or calls(*a))
    found = kinships.from_calls(new_device(), copies, "king", ("a",), cache_bytes=cache_bytes)["a"]
    np.testing.assert_array_equal(found, expected)
    assert sum(map(len, spans)) == 600 * (1 if cache_bytes else 9)


def test_kinship_of_real_matrices_matches_that_loop(new_device, tmp_path):
    kinships.check_reals(new_device(), tmp_path, 70, 1100, seed=1)


@pytest.mark.parametrize("name", estimators.BY_NAME)
@pytest.mark.one_in(6)
def test_every_estimator_gives_the_cpus_kinship(new_device, name):
    copies = random_study(7000, 19, seed=0, missing=0.05)[0]
    kinds = estimators.BY_NAME[name].kinds
    expected = kinships.from_calls(CpuDevice(), copies, name, kinds)
    cache_bytes = 2**20 * (len(name) % 2)  # in which either all of the calls fit, or none
    found = kinships.from_calls(
        new_device(), copies, name, kinds, at_once=2 * 3072, cache_bytes=cache_bytes
    )
    for kind in kinds:
        is_float32 = len(kinds) == 1 and name not in ("king", "ibs")
        np.testing.assert_allclose(found[kind], expected[kind], 0, 1e-5 if is_float32 else 1e-11)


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

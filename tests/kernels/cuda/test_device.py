"""The real kernels and launcher against numpy, and proof that these tests notice a lost wait."""

import importlib
import inspect
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hpcgen.kernels import packing
from hpcgen.kernels.cuda import program
from hpcgen.kernels.cuda.gpus import GpuError
from tests.kernels.cuda import double
from tests.kernels.cuda.launching import needs_compiler
from tests.kernels.oracles import check_all_tables, exact_statistics
from tests.support import ROOT, bed_rows, hostile_tables, random_study

only_the_double = pytest.mark.parametrize(
    "gpu_kind", [pytest.param("double", marks=needs_compiler)]
)


def check_shape(device, n_rows, n_columns, n_samples, missing=(0.1, 0.1)):
    left, status = random_study(n_rows, n_samples, n_rows, missing[0], maf=(0.001, 0.5))
    right, _ = random_study(n_columns, n_samples, n_samples, missing[1], maf=(0.001, 0.5))
    status[2::7] = 0
    status[:2] = 1, 2
    check_all_tables(device, left, right, status - 1)
    check_all_tables(device, right, right, status - 1)


@pytest.mark.parametrize("missing", [(0, 0), (0, 0.2), (0.2, 0), (0.01, 0.9)])
@pytest.mark.parametrize(
    "shape", [(1, 1, 2), (1, 33, 65), (31, 32, 129), (33, 17, 2500), (65, 97, 300), (5, 3, 70_001)]
)
def test_tables_match_a_matrix_product(new_device, shape, missing):
    check_shape(new_device(), *shape, missing)


@pytest.mark.parametrize("capacity", [1, 7, 1000])
def test_a_full_hit_buffer_is_retried(new_device, capacity):
    check_shape(new_device(capacity=capacity), 9 if capacity < 10 else 130, 35, 100)


def test_threads_share_a_device_and_its_operands(new_device):
    device = new_device()
    copies, status = random_study(64, 500, seed=0)
    block = packing.pack(bed_rows(copies), packing.Classes.from_labels(status - 1))
    columns = device.columns(block)

    def search(_):
        batches = device.screen_pairs(device.rows(block), columns, True, "logistic", lambda: 2.0)
        return {(*p, t.tobytes()) for batch in batches for p, t in zip(*batch, strict=True)}

    with ThreadPoolExecutor(4) as threads:
        first, *others = threads.map(search, range(12))
    assert 100 < len(first) < 1000
    assert all(other == first for other in others)


def run_test_kernel(code, name, grid, arrays, n_out):
    """Run a kernel that is built on the package's source and ends with the hit buffer."""
    cupy, lanes = map(importlib.import_module, ("cupy", "hpcgen.kernels.cuda.lane"))
    source = program.source() + code
    module = cupy.RawModule(code=source, options=program.OPTIONS, name_expressions=[name])
    lane = lanes.Lane(0, n_out)
    lane.launch(module.get_function(name), grid, (16, 16), tuple(lane.upload(*arrays)))
    return lane.download(n_out).pairs[:, 0]


SCREEN_EACH = """
template <class Screen>
__global__ void screen_each(const int* tables, const float* cutoffs, int, int*, int* out, int*) {
    const int i = (blockIdx.x * SIDE + threadIdx.y) * SIDE + threadIdx.x;
    out[2 * i] = Screen::passes(reinterpret_cast<const Table*>(tables)[i], cutoffs[i]);
}
"""


def passes(tables, cutoffs):
    arrays = tables.astype(np.int32), np.float32(cutoffs)
    grid = len(tables) // 256, 1
    return run_test_kernel(SCREEN_EACH, "screen_each<Logistic>", grid, arrays, len(tables))


@pytest.mark.parametrize("seed", range(3))
def test_no_table_is_dropped_at_its_own_statistic_and_no_failure_ever(new_device, seed):
    tables = hostile_tables(160_000, seed)
    assert (passes(tables, np.nan_to_num(exact_statistics(tables), nan=1e9)) == 1).all()


def test_nearly_all_null_tables_are_dropped(new_device):
    margin = np.array([0.49, 0.42, 0.09])
    means = 50_000 * np.multiply.outer([0.9, 0.1], np.outer(margin, margin))
    tables = np.random.default_rng(0).poisson(means, (25_600, 2, 3, 3))
    assert passes(tables, np.full(len(tables), 15.1)).mean() < 0.001


SUM_OF_MINIMA = """
struct MinimumSum {
    using Word = float;
    using Total = float;
    float sum = 0;
    __device__ void add(float a, float b) { sum += fminf(a, b); }
    __device__ float total() const { return sum; }
};

template <int N_WORDS>
__global__ void minima(const float* values, int, int*, int* out, int*) {
    Strip<float, 1> rows(values, 0, TILE, N_WORDS), columns(values, TILE, 2 * TILE, N_WORDS);
    float sums[SPAN][SPAN][1][1];
    multiply<MinimumSum>(rows, columns, 0, N_WORDS, sums);
    for (int i = 0; i < SPAN; ++i)
        for (int j = 0; j < SPAN; ++j)
            out[2 * ((threadIdx.y + i * SIDE) * TILE + threadIdx.x + j * SIDE)] = sums[i][j][0][0];
}
"""


def test_the_tile_takes_another_combine_step(new_device):
    values = np.float32(np.random.default_rng(0).integers(0, 100, (2, program.TILE, 37)))
    sums = run_test_kernel(SUM_OF_MINIMA, "minima<37>", (1, 1), [values], program.TILE**2)
    np.testing.assert_array_equal(sums, np.minimum(values[0][:, None], values[1]).sum(-1).ravel())


def without(text, match):
    return text[: match.start()] + text[match.end() :]


BARRIERS = list(re.finditer(r"__syncthreads\(\);", program.source()))
LANE_SOURCE = (ROOT / "hpcgen/kernels/cuda/lane.py").read_text()
WAITS = list(re.finditer(r"self\._wait\(\)|self\._done\.\w+\(.*\)", LANE_SOURCE))


def test_there_are_barriers_and_waits_to_remove():
    assert len(BARRIERS) >= 2
    assert len(WAITS) >= 5


@only_the_double
@pytest.mark.parametrize("barrier", BARRIERS, ids=lambda match: match.start())
def test_every_barrier_is_missed(new_device, monkeypatch, barrier):
    broken = without(program.source(), barrier)
    monkeypatch.setattr(program, "source", lambda: broken)
    monkeypatch.setattr(program, "kernel_names", lambda: [program.pair_kernel("logistic", 3, 3)])
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        check_shape(new_device(), 33, 17, 2500)


@only_the_double
@pytest.mark.parametrize("wait", WAITS, ids=lambda match: match.start())
def test_every_wait_is_missed(new_device, monkeypatch, wait):
    broken = {}
    exec(without(LANE_SOURCE, wait), broken)
    device = new_device()
    monkeypatch.setattr(inspect.getmodule(device), "Lane", broken["Lane"])
    with pytest.raises((AssertionError, IndexError, GpuError)):
        check_shape(device, 33, 17, 2500)


@only_the_double
def test_the_double_refuses_arguments_of_the_wrong_type(new_device):
    with pytest.raises(AssertionError):
        run_test_kernel(SUM_OF_MINIMA, "minima<37>", (1, 1), [np.zeros((64, 37))], 1024)
    assert double.machine.n_launches == 0

"""Test the CUDA kernels and launcher against numpy, and that the tests notice a lost wait."""

import importlib
import inspect
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.kernels import packed, packing
from hpcgen.kernels.cuda import program
from hpcgen.kernels.cuda.gpus import GpuError
from hpcgen.kernels.screens import Screen
from tests.kernels.cuda import double
from tests.kernels.cuda.launching import needs_compiler
from tests.kernels.oracles import (
    SCREENED,
    check_all_tables,
    check_screens_are_typed,
    check_steps_are_typed,
    check_sums_of_weights,
    null_tables,
    scored_hostile_tables,
    screened_test,
)
from tests.kernels.test_packed import check_products
from tests.methods.brute_force import check_linear_screen, check_search
from tests.methods.kinships import check_calls
from tests.support import ROOT, bed_rows, random_study

only_the_double = pytest.mark.parametrize(
    "gpu_kind", [pytest.param("double", marks=needs_compiler)]
)


def check_shape(device, n_rows, n_columns, n_samples, missing=(0.1, 0.1)):
    """Check every table of two random blocks, and of the second block with itself."""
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
@pytest.mark.slow
def test_a_full_hit_buffer_is_retried(new_device, capacity):
    check_shape(new_device(hit_bytes=80 * capacity), 9 if capacity < 10 else 130, 35, 100)


@pytest.mark.parametrize("n_samples", [700, 4001])
def test_sums_of_weights_are_exact(new_device, n_samples):
    check_sums_of_weights(new_device(), n_samples, "standard_cauchy")


def test_a_misspelt_screen_or_step_is_an_error(new_device):
    check_screens_are_typed(new_device())
    check_steps_are_typed(new_device())


def test_threads_share_a_device_and_its_operands(new_device):
    device = new_device()
    copies, status = random_study(64, 500, seed=0)
    block = packing.pack(bed_rows(copies), packing.Classes.from_labels(status - 1))
    columns = device.columns(block)

    def search(_):
        batches = device.screen_pairs(
            device.rows(block, np.arange(64)), columns, 0, Screen.LOGISTIC, lambda: 2.0
        )
        hits = set()
        for batch in batches:
            hits |= {(*pair, table.tobytes()) for pair, table in zip(*batch, strict=True)}
        return hits

    with ThreadPoolExecutor(4) as threads:
        first, *others = threads.map(search, range(12))
    assert 100 < len(first) < 1000
    assert all(other == first for other in others)


def run_test_kernel(code, name, grid, arrays, n_out):
    """Run a kernel that is built on the package's source, and return its n_out results.

    Its last parameters are the hit buffer, and it writes result i to the row of hit i.
    """
    cupy = importlib.import_module("cupy")
    stream_module = importlib.import_module("hpcgen.kernels.cuda.stream")
    source = program.source() + code
    module = cupy.RawModule(code=source, options=program.OPTIONS, name_expressions=[name])
    stream = stream_module.CudaStream(0, n_out, 9)
    stream.launch(module.get_function(name), grid, (16, 16), tuple(stream.upload(*arrays)))
    return stream.download(n_out).pairs[:, 0]


SCREEN_EACH = """
template <class Screen, int N_CELLS>
__global__ void screen_each(const int* tables, const float* cutoffs, int, int*, int* out, int*) {
    const int i = (blockIdx.x * SIDE + threadIdx.y) * SIDE + threadIdx.x;
    out[2 * i] = Screen::passes(reinterpret_cast<const Table<N_CELLS>*>(tables)[i], cutoffs[i], 0);
}
"""
# The cases of oracles.SCREENED whose screen a GPU has.
ON_THE_DEVICE = [
    (name, order)
    for name, orders in SCREENED.items()
    for order in orders
    if screened_test(name, order, 1).screen in program.SCREENS
]


def passes(screen, tables, cutoffs):
    """Return 1 for each table that passes a Screen at a cutoff of its own, and 0 for the others."""
    name = f"screen_each<{program.SCREENS[screen][0]}, {tables.shape[2]}>"
    arrays = (tables, np.float32(cutoffs))
    grid = (len(tables) // 256, 1)
    return run_test_kernel(SCREEN_EACH, name, grid, arrays, len(tables))


@pytest.mark.parametrize(("name", "order"), ON_THE_DEVICE)
@pytest.mark.slow
def test_no_table_is_dropped_at_its_own_score_and_most_null_ones_are(new_device, name, order):
    n_tables = 480_000 if name in ("logistic", "firth") else 12_800
    test, tables, cutoffs = scored_hostile_tables(name, order, n_tables, seed=order)
    assert (passes(test.screen, tables, cutoffs) == 1).all()
    tables, cutoff = null_tables(name, order, 12_800)
    assert passes(test.screen, tables, np.full(len(tables), cutoff)).mean() < 0.005


@pytest.mark.parametrize(("name", "order"), [("k2", 2), ("k2", 3), ("mi", 4), ("ig", 3)])
@settings(max_examples=4)
@given(
    st.integers(5, 12),
    st.sampled_from([3, 130, 2500]),
    st.sampled_from([0, 0.1]),
    st.integers(0, 999),
)
@pytest.mark.one_in(3)
def test_every_order_matches_a_brute_force(
    new_device, name, order, n_variants, n_samples, missing, seed
):
    check_search(new_device(), name, order, n_variants, n_samples, missing, seed)


@pytest.mark.parametrize(
    ("n_samples", "missing", "seed"), [(30, 0.3, 0), (1500, 0, 1), (500, 0.02, 2), (4500, 0.02, 4)]
)
def test_the_linear_screen_loses_nothing(new_device, n_samples, missing, seed):
    check_linear_screen(new_device(), n_samples, missing, seed)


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
    """Return the text with the match of a regular expression cut out."""
    return text[: match.start()] + text[match.end() :]


BARRIERS = list(re.finditer(r"__syncthreads\(\);", program.source()))
STREAM_SOURCE = (ROOT / "hpcgen/kernels/cuda/stream.py").read_text()
WAITS = list(re.finditer(r"self\._wait\(\)|self\._done\.\w+\(.*\)", STREAM_SOURCE))


def test_there_are_barriers_and_waits_to_remove():
    assert len(BARRIERS) >= 2
    assert len(WAITS) >= 5


@only_the_double
@pytest.mark.parametrize("barrier", BARRIERS, ids=lambda match: match.start())
def test_every_barrier_is_missed(new_device, monkeypatch, barrier):
    broken = without(program.source(), barrier)
    monkeypatch.setattr(program, "source", lambda: broken)
    monkeypatch.setattr(
        program, "kernel_names", lambda *_: [program.kernel_name(Screen.LOGISTIC, 9, 3, 3)]
    )
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        if barrier.start() > broken.index("void share_lines"):  # which begins the last file
            check_products(packed.packed_device(new_device(), 1), 300, 600, 1, 0.05, 1, 0)
        else:
            check_shape(new_device(), 33, 17, 2500)


@only_the_double
@pytest.mark.parametrize("wait", WAITS, ids=lambda match: match.start())
def test_every_wait_is_missed(new_device, monkeypatch, wait):
    broken = {}
    exec(without(STREAM_SOURCE, wait), broken)
    device = new_device()
    monkeypatch.setattr(inspect.getmodule(device), "CudaStream", broken["CudaStream"])
    with pytest.raises((AssertionError, IndexError, GpuError)):
        check_shape(device, 33, 17, 2500)
        check_calls(device, 5, 9, seed=0, missing=0, kinds=("a",))  # which fetches whole sums
        check_products(packed.packed_device(device, 1), 1, 3, 1, 0, 1, 0)


@only_the_double
def test_the_double_refuses_arguments_of_the_wrong_type(new_device):
    with pytest.raises(AssertionError):
        run_test_kernel(SUM_OF_MINIMA, "minima<37>", (1, 1), [np.zeros((64, 37))], 1024)
    assert double.machine.n_launches == 0

"""Test the CUDA kernels and launcher against numpy, and that the tests notice a lost wait."""

import faulthandler
import inspect
import multiprocessing
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.kernels import packed, packing
from hpcgen.kernels.cuda import program
from hpcgen.kernels.cuda.gpus import GpuError
from hpcgen.kernels.device import Box, Span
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
)
from tests.kernels.test_packed import check_products
from tests.methods.brute_force import check_linear_screen, check_search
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
@pytest.mark.one_in(5)
def test_tables_match_a_matrix_product(device, shape, missing):
    check_shape(device, *shape, missing)


@pytest.mark.parametrize("capacity", [1, 7, 1000])
@pytest.mark.slow
def test_a_full_hit_buffer_is_retried(new_device, capacity):
    check_shape(new_device(hit_bytes=80 * capacity), 9 if capacity < 10 else 130, 35, 100)


@pytest.mark.parametrize("n_samples", [700, 4001])
def test_sums_of_weights_are_exact(device, n_samples):
    check_sums_of_weights(device, n_samples, "standard_cauchy")


def test_a_misspelt_screen_or_step_is_an_error(new_device):
    check_screens_are_typed(new_device())
    check_steps_are_typed(new_device())


def test_threads_share_a_device_and_its_operands(new_device):
    device = new_device()
    copies, status = random_study(64, 500, seed=0)
    block = packing.pack(bed_rows(copies), packing.Classes.from_labels(status - 1))
    span = Span(device.columns(block), 0, range(64))

    def search(_):
        batches = device.screen_box(Box((span, span)), Screen.LOGISTIC, lambda: 2.0)
        hits = set()
        for batch in batches:
            hits |= {(*pair, table.tobytes()) for pair, table in zip(*batch, strict=True)}
        return hits

    with ThreadPoolExecutor(4) as threads:
        first, *others = threads.map(search, range(12))
    assert 100 < len(first) < 1000
    assert all(other == first for other in others)


SCREEN_EACH = """
template <class Screen, int N_CELLS>
__global__ void screen_each(const int* tables, const float* cutoffs, int* out) {
    const int i = thread_number();
    out[i] = Screen::passes(((const Table<N_CELLS>*)tables)[i], cutoffs[i], 0);
}
"""


def with_source(monkeypatch, change):
    """Make every device compile change(source) in place of the source."""
    source = program.Program.source
    monkeypatch.setattr(program.Program, "source", lambda self: change(source(self)))


def passes(device, screen, tables, cutoffs):
    """Return 1 for each table that passes a Screen at a cutoff of its own, and 0 for the others."""
    name = program.instance("screen_each", screen.name.title(), tables.shape[2])
    with device.stream() as stream:
        out = stream.empty(len(tables), np.int32)
        stream.for_each(name, len(tables), stream.upload(tables), stream.upload(cutoffs), out)
        return stream.download(out)


@pytest.mark.parametrize(
    ("name", "order"), [(name, order) for name, orders in SCREENED.items() for order in orders]
)
@pytest.mark.slow
def test_no_table_is_dropped_at_its_own_score_and_most_null_ones_are(
    new_device, monkeypatch, gpu_kind, name, order
):
    with_source(monkeypatch, lambda source: source + SCREEN_EACH)
    device = new_device()
    # A real card has a rounding of its own, and time is better spent there.
    is_thorough = name in ("logistic", "firth") or gpu_kind == "real"
    n_tables = 480_000 // 3 ** (order - 2) // 256 * 256 if is_thorough else 12_800
    test, tables, cutoffs = scored_hostile_tables(name, order, n_tables, seed=order)
    assert (passes(device, test.screen, tables, np.float32(cutoffs)) == 1).all()
    tables, cutoff = null_tables(name, order, 12_800)
    assert passes(device, test.screen, tables, np.full(len(tables), cutoff, "f4")).mean() < 0.005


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
    device, name, order, n_variants, n_samples, missing, seed
):
    check_search(device, name, order, n_variants, n_samples, missing, seed)


@pytest.mark.parametrize(
    ("n_samples", "missing", "seed"), [(30, 0.3, 0), (1500, 0, 1), (500, 0.02, 2), (4500, 0.02, 4)]
)
def test_the_linear_screen_loses_nothing(new_device, n_samples, missing, seed):
    check_linear_screen(new_device(), n_samples, missing, seed)


def without(text, match):
    """Return the text with the match of a regular expression cut out."""
    return text[: match.start()] + text[match.end() :]


SOURCE = program.Program(uses_tensor_cores=True).source()
BARRIERS = list(re.finditer(r"__syncthreads\(\);|await_copies\(\);", SOURCE))
STREAM_SOURCE = (ROOT / "hpcgen/kernels/cuda/stream.py").read_text()
WAITS = list(re.finditer(r"self\.wait\(\)|self\._done\.\w+\(.*\)", STREAM_SOURCE))


def test_there_are_barriers_and_waits_to_remove():
    assert len(BARRIERS) >= 3
    assert len(WAITS) >= 4


@only_the_double
@pytest.mark.parametrize("barrier", BARRIERS, ids=lambda match: match.start())
@pytest.mark.one_in(3)
def test_every_barrier_is_missed(new_device, monkeypatch, barrier):
    """A kernel that lacks one may read at a stale address, so it runs in a process of its own."""
    with_source(monkeypatch, lambda source: without(source, barrier))

    def see_it_fail():
        faulthandler.disable()
        with pytest.raises(AssertionError, match="Arrays are not equal"):
            if barrier.start() > SOURCE.index("void share_lines"):  # which begins the last file
                check_products(packed.packed_device(new_device(), 1), 300, 600, 1, 0.05, 1, 0)
            else:
                check_shape(new_device(), 33, 17, 2500)

    child = multiprocessing.get_context("fork").Process(target=see_it_fail)
    child.start()
    child.join()
    assert child.exitcode in (0, -signal.SIGSEGV)


@only_the_double
@pytest.mark.parametrize("wait", WAITS, ids=lambda match: match.start())
def test_every_wait_is_missed(new_device, monkeypatch, wait):
    broken = {}
    exec(without(STREAM_SOURCE, wait), broken)
    device = new_device()
    monkeypatch.setattr(inspect.getmodule(device), "CudaStream", broken["CudaStream"])
    with pytest.raises((AssertionError, GpuError)):
        assert_round_trip(device)


def assert_round_trip(device):
    arrays = np.arange(10), np.arange(2**20)  # the second takes two copies
    with device.stream() as stream:
        copies = [stream.upload(array) for array in arrays]
        for array, copy in zip(arrays, copies, strict=True):
            np.testing.assert_array_equal(stream.download(copy), array)


def test_long_arrays_travel_in_pieces(new_device):
    assert_round_trip(new_device())


@only_the_double
def test_the_double_refuses_arguments_of_the_wrong_type(new_device):
    with new_device().stream() as stream, pytest.raises(AssertionError):
        sums = stream.zeros(4, np.int64)
        stream.for_each("add_slices<int, int>", 4, sums, 1, 4, sums)
    assert double.machine.n_launches == 0

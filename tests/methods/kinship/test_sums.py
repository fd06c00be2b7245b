"""Each of the CPU's products gives a tile the sums of their definitions, on any processor."""

import os
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.analyses.kinship.markers import CalledMarkers, Runs
from hpcgen.kernels import native
from hpcgen.kernels.cpu.counting import SparseProduct, State
from hpcgen.kernels.cpu.multiplier import CpuMultiplier
from hpcgen.methods.kinship.sums import MOST_MARKERS, Tile
from tests.support import bed_rows, exhaustive, on_avx2

MISSING = -1


def random_copies(n_markers, n_samples, seed, missing=0.0):
    """Markers of every kind: fixed, rare and common, with either allele as A1."""
    rng = np.random.default_rng(seed)
    frequencies = rng.choice([0, 0.002, 0.2, 0.5, 0.9, 0.998, 1], (n_markers, 1))
    copies = rng.binomial(2, frequencies, (n_markers, n_samples))
    return np.where(rng.random(copies.shape) < missing, MISSING, copies)


def by_definition(name, rows, columns):
    def codes(copies):
        z = np.where(copies == MISSING, 0.0, copies - 1)
        return {"z": z, "w": 1.0 * (copies == 1), "q": z * z, "n": 1.0 * (copies != MISSING)}

    left = codes(rows)
    right = codes(columns)
    if name != "T":
        down, across = {"A": "zz", "D": "ww", "Q": "qq", "N": "nn", "H": "wn", "G": "nw"}[name]
        return left[down].T @ right[across]
    a_so_far = np.zeros((rows.shape[1], columns.shape[1]))
    total = np.zeros_like(a_so_far)
    for k in range(len(rows)):
        total += a_so_far * np.outer(left["w"][k], right["w"][k])
        a_so_far += np.outer(left["z"][k], right["z"][k])
    return total


def check_tile(copies, rows, columns, names, is_sparse, at_once=MOST_MARKERS):
    n_markers, n_samples = copies.shape
    bed = bed_rows(copies)
    source = SimpleNamespace(read=bed.__getitem__, row_bytes=bed.shape[1], n_samples=n_samples)
    markers = CalledMarkers.of(source, Runs.of_numbers(np.arange(n_markers)), np.arange(n_samples))
    tile = Tile(markers, CpuMultiplier(), rows, columns, lambda: None)
    with mock.patch.object(SparseProduct, "beats_dense", side_effect=is_sparse):
        found = tile.counted(names, range(n_markers), at_once)
    assert set(found) == set(names)
    for name in names:
        expected = by_definition(name, copies[:, rows], copies[:, columns])
        np.testing.assert_array_equal(found[name], expected, name)


def always(*_, **__):
    return True


@settings(max_examples=20)
@given(
    st.sampled_from([1, 15, 129]),
    st.sampled_from([1, 17, 257, 513]),
    st.sampled_from([1, 7, 9, 513, 4096, 4097]),
    st.sampled_from([(0, 0), (0.1, 0), (0, 0.1), (0.001, 0.9)]),
    st.booleans(),
)
def test_sparse_and_dense_products(n_rows, n_columns, n_markers, missing, is_sparse):
    sides = zip((n_rows, n_columns), missing, strict=True)
    copies = np.hstack([random_copies(n_markers, n, n, share) for n, share in sides])
    columns = range(n_rows, n_rows + n_columns)
    check_tile(copies, range(n_rows), columns, "ADQNHG", [is_sparse])


@pytest.mark.parametrize("name", "ADQNHG")
def test_each_sum_alone_finds_the_cells_that_it_needs(name):
    check_tile(random_copies(40, 30, 0, missing=0.1), range(20), range(20, 30), name, always)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_strip_of_several_panels_meets_itself(missing):
    check_tile(random_copies(40, 700, 0, missing), range(700), range(700), "ADQNHG", always)


def test_the_pieces_of_a_span_may_take_different_products():
    copies = random_copies(2500, 40, seed=1, missing=0.1)
    check_tile(copies, range(40), range(40), "ADTQ", [True, False, True], at_once=1024)


@settings(max_examples=20)
@given(
    st.sampled_from([1, 17, 65]),
    st.sampled_from([0, 1, 17, 63, 65]),
    st.sampled_from([1, 3, 5, 111, 112, 113, 500]),
    st.sampled_from([0, 0.25]),
)
def test_ordered_sums(n_rows, n_columns, n_markers, missing):
    copies = random_copies(n_markers, n_rows + n_columns, n_markers, missing)
    columns = range(n_rows, n_rows + n_columns) or range(n_rows)
    check_tile(copies, range(n_rows), columns, "ADT", always)


@pytest.mark.parametrize("names", ["ADT", "ADQNHG"])
def test_the_largest_sums_overflow_no_counter(names):
    # A sample has a run of one homozygote and then a run of another call, over and over.
    at = np.arange(MOST_MARKERS)
    runs = [at // length % 2 for length in (2, 56, MOST_MARKERS // 2, MOST_MARKERS)]
    samples = [np.where(run, b, a) for run in runs for a, b in ((0, 1), (2, 1), (1, MISSING))]
    strip = range(len(samples))
    check_tile(np.transpose(samples), strip, strip, names, always)


def test_rare_markers_take_the_sparse_product_unless_the_strip_is_narrow():
    rare = np.zeros((4096, 128), np.uint8)
    weights = [{(State.HETEROZYGOUS, State.HETEROZYGOUS): 1}] * 2
    assert SparseProduct([rare], [512], 4096).beats_dense(weights, 1)
    assert not SparseProduct([rare[:, :16].copy()], [64], 4096).beats_dense(weights * 3, 1)


@pytest.mark.slow
@pytest.mark.skipif(not native.has_feature("avx2"), reason="this processor cannot run the code")
@pytest.mark.parametrize(
    ("name", "features"), [exhaustive("x86-64", ""), on_avx2("haswell", "+avx2")]
)
def test_the_same_holds_on_older_processors(name, features):
    environment = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    command = sys.executable, "-m", "pytest", "-q", "-m", "not slow", __file__
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout

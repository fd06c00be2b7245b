"""The similarity search agrees with each metric's definition, and misses no tuple."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.methods.similarity import coding
from hpcgen.methods.similarity.plans import Plan
from tests.methods.similarities import check_search, related_vectors, search

CPU = CpuDevice()
KINDS = ["float32", "float64", 0, 0.03, 0.6]


@pytest.mark.parametrize("way", [2, 3])
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=10)
@given(st.integers(3, 50), st.sampled_from([1, 3, 31, 33, 513, 9001]), st.integers(0, 999))
def test_values_match_their_definitions(kind, way, n_vectors, n_fields, seed):
    check_search(CPU, kind, way, n_vectors, n_fields, seed)


def test_wide_blocks_match_bray_curtis():
    values = np.random.default_rng(0).lognormal(size=(700, 1100))
    records, _ = search(CPU, "float64", 2, values, n_blocks=2)
    np.testing.assert_allclose(records["score"], 1 - pdist(values, "braycurtis"), 0, 1e-13)


def test_single_precision_holds_over_a_million_fields():
    values = np.random.default_rng(0).lognormal(size=(3, 10**6))
    records, _ = search(CPU, "float32", 2, values, n_blocks=1)
    np.testing.assert_allclose(records["score"], 1 - pdist(values, "braycurtis"), 0, 2e-6)


@pytest.mark.parametrize(("kind", "threshold"), [("float32", 0.9), (0, 0.45), (0.03, 0.5)])
@settings(max_examples=10)
@given(st.integers(0, 999))
def test_pruning_skips_much_and_loses_nothing(kind, threshold, seed):
    vectors = related_vectors(kind, 90, 200, seed)
    (pruned, tally), (whole, plain) = (
        search(CPU, kind, 3, vectors, 2, (threshold,), prunes) for prunes in (True, False)
    )
    assert pruned.tobytes() == whole.tobytes()
    assert tally["pruned"] / tally["tests"] > 0.2 > plain["pruned"]


def test_missing_calls_can_make_a_triple_closer_than_its_pairs():
    copies = np.array([[2, 0, 0, 0, 0, 0, 0, 0]] * 2 + [[2, -1, -1, -1, -1, -1, -1, -1]])
    pairs, _ = search(CPU, 0.5, 2, copies[:2], 1, (0.8,))
    triples, _ = search(CPU, 0.5, 3, copies, 1, (0.8,))
    assert (len(pairs), triples["index"].tolist()) == (0, [[0, 1, 2, 7]])


@given(st.integers(2, 3), st.integers(3, 100), st.integers(1, 7))
def test_tasks_cover_every_tuple_once(way, n_vectors, n_blocks):
    plan, found = Plan(way, n_vectors, min(n_blocks, -(-n_vectors // 16))), []
    for task in map(plan.task, range(plan.n_tasks)):
        spans = [np.array(plan.vectors(block)) for block in task.blocks]
        assert max(map(len, spans)) <= plan.width
        spans[-2] = spans[-2][task.chosen]
        tuples = np.stack(np.meshgrid(*spans), axis=-1).reshape(-1, way)
        found.append(tuples[(np.diff(tuples) > 0).all(axis=1)] @ n_vectors ** np.arange(way))
        assert len(found[-1]) == plan.n_tests_of(task)
    found = np.concatenate(found)
    assert len(np.unique(found)) == len(found) == math.comb(n_vectors, way)


@pytest.mark.parametrize("way", [2, 3])
def test_the_last_task_of_the_largest_plan_has_blocks(way):
    plan = Plan.for_shape(way, 2**31 - 1, 64)
    assert plan.vectors(plan.task(plan.n_tasks - 1).blocks[-1]).stop == 2**31 - 1


@given(st.integers(1, 30), st.sampled_from([0.1, 0.25, 0.5]), st.integers(0, 999))
def test_high_and_low_are_cut_at_numpys_quantiles(n_fields, quantile, seed):
    random = np.random.default_rng(seed)
    values = random.integers(0, random.integers(1, 50, (20, 1)), (20, n_fields)).astype(float)
    values[:, 1:][random.random((20, n_fields - 1)) < 0.2] = np.nan
    low, high = np.nanquantile(values, [quantile, 1 - quantile], axis=1, keepdims=True).round(9)
    found = coding.copies(values, "duo", quantile)
    for row, column in itertools.product(range(20), range(n_fields)):
        sides = values[row, column] <= low[row, 0], values[row, column] >= high[row, 0]
        if all(sides):
            sides = tuple(values[row, column] == end(values[row]) for end in (np.nanmin, np.nanmax))
        assert found[row, column] == {(True, False): 0, (False, True): 2}.get(sides, -1)

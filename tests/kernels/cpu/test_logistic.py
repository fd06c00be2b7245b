import numba
import numpy as np
import pytest

from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.logistic import screen
from hpcgen.kernels.cpu.vector import exp, load, store
from tests.kernels.oracles import exact_statistics
from tests.support import hostile_tables


@numba.njit
def passes(tables, cutoffs):
    """Screen each table at a cutoff of its own, among the others of its vector."""
    passed = np.empty(len(cutoffs), np.bool_)
    for i in range(len(cutoffs)):
        passed[i] = screen(tables[i // LANES], cutoffs[i], 2**LANES - 1) >> (i % LANES) & 1
    return passed


def in_lanes(tables):
    lanes = tables.reshape(-1, LANES, 2, 3, 3).transpose(0, 2, 3, 4, 1)
    return np.ascontiguousarray(lanes, np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_no_table_is_dropped_at_its_own_statistic_and_no_failure_ever(seed):
    tables = hostile_tables(160_000, seed)
    statistics = exact_statistics(tables)
    assert 0.1 < np.isnan(statistics).mean() < 0.6
    assert passes(in_lanes(tables), np.nan_to_num(statistics, nan=1e9)).all()


def test_nearly_all_null_tables_are_dropped():
    margin = np.array([0.49, 0.42, 0.09])
    for share in (0.5, 0.02):
        means = 50_000 * np.multiply.outer([1 - share, share], np.outer(margin, margin))
        tables = np.random.default_rng(0).poisson(means, (16_000, 2, 3, 3))
        assert passes(in_lanes(tables), np.full(len(tables), 15.1)).mean() < 0.001


def test_exp_is_as_accurate_as_stated():
    @numba.njit
    def in_place(values):
        for at in range(0, len(values), LANES):
            store(values, (at,), exp(load(values, (at,))))

    values = np.linspace(-86, 86, 160_000, dtype=np.float32)
    expected = np.exp(values.astype(float))
    in_place(values)
    np.testing.assert_allclose(values, expected, rtol=3e-7)

"""Test that the CPU's screens lose no table, and that their exp and log are accurate."""

import functools

import numba
import numpy as np
import pytest

from hpcgen.kernels.cpu import screens
from hpcgen.kernels.cpu.layout import LANES
from hpcgen.kernels.cpu.vector import exp, floats, load, log, store
from hpcgen.kernels.screens import Screen
from tests.kernels.oracles import SCREENED, null_tables, scored_hostile_tables
from tests.support import exhaustive

CASES = [(name, order) for name, orders in SCREENED.items() for order in orders]


@functools.cache
def compiled(screen):
    """Return a compiled function that says which tables pass a screen's function."""

    @numba.njit
    def passes(tables, cutoffs):
        passed = np.empty(len(cutoffs), np.bool_)
        for i in range(len(cutoffs)):
            lanes = screen(tables[i // LANES], cutoffs[i], floats(0), 2**LANES - 1)
            passed[i] = lanes >> (i % LANES) & 1
        return passed

    return passes


def passes(screen, tables, cutoffs):
    """Return whether each table passes a Screen at its own cutoff, in a vector of other tables."""
    lanes = tables.reshape(-1, LANES, *tables.shape[1:]).transpose(0, 2, 3, 1)
    return compiled(screens.FUNCTIONS[screen])(np.ascontiguousarray(lanes, np.float32), cutoffs)


@pytest.mark.one_in(2)
@pytest.mark.parametrize(("name", "order"), CASES)
def test_no_table_is_dropped_at_its_own_score_and_most_null_ones_are(name, order):
    n_tables = 480_000 if name in ("logistic", "firth") else 16_000
    test, tables, cutoffs = scored_hostile_tables(name, order, n_tables, seed=order)
    assert passes(test.screen, tables, cutoffs).all()
    tables, cutoff = null_tables(name, order, 16_000)
    assert passes(test.screen, tables, np.full(len(tables), cutoff)).mean() < 0.005


@pytest.mark.parametrize(
    ("function", "values", "expected", "floor"),
    [
        (exp, np.linspace(-86, 86, 160_000), np.exp, 0),
        (
            log,
            np.append(np.geomspace(1e-37, 1e38, 80_000), np.linspace(0.5, 2, 80_000)),
            np.log,
            2e-7,
        ),
    ],
    ids=["exp", "log"],
)
def test_functions_are_as_accurate_as_stated(function, values, expected, floor):
    @numba.njit
    def in_place(values):
        for at in range(0, len(values), LANES):
            store(values, (at,), function(load(values, (at,))))

    in_place(found := np.float32(values))
    np.testing.assert_allclose(found, expected(np.float32(values).astype(float)), 3e-7, floor)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [10, *map(exhaustive, range(11, 15))])
def test_firths_screen_drops_none_of_millions_of_tables(seed):
    test, tables, cutoffs = scored_hostile_tables("firth", 2, 1_600_000, seed)
    assert passes(test.screen, tables, cutoffs).all()


def test_firths_screen_drops_most_separated_tables_of_rare_variants():
    margin = np.array([0.97**2, 2 * 0.97 * 0.03, 0.03**2])
    means = np.outer([4750, 250], np.outer(margin, margin))
    tables = np.random.default_rng(0).poisson(means, (16_000, 2, 9))
    cutoffs = np.full(len(tables), 15.1)
    assert passes(Screen.LOGISTIC, tables, cutoffs).mean() > 0.3
    assert passes(Screen.FIRTH, tables, cutoffs).mean() < 0.005

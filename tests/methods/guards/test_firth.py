"""Firth's test against scipy's optimiser, and the shortcuts that must not change it."""

import numpy as np
import pytest
from scipy import optimize, stats

from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.adjusted_logistic import Logistic
from hpcgen.methods.guards import firth
from hpcgen.methods.guards.designs import Design
from tests.methods import textbook
from tests.support import exhaustive, hostile_tables, slow


def samples_of(table):
    """Return each sample's cell and class."""
    classes, cells = np.divmod(np.repeat(np.arange(table.size), table.ravel()), table.shape[1])
    return cells, classes.astype(float)


@pytest.mark.parametrize(
    "design",
    [Design.PAIR, Design.SINGLE, *map(slow, (Design.PAIR_WITH_DOMINANCE, Design.TRIPLE))],
)
def test_both_forms_match_an_optimiser(design):
    random = np.random.default_rng(0)
    sizes = 2 + random.poisson(600 * 0.25 ** design.genotypes.sum(axis=1), (12, design.n_cells))
    cases = random.binomial(sizes, 0.3)
    cases[::2, design.genotypes.min(axis=1) > 0] = 0  # which separates the classes
    tables = np.stack([sizes - cases, cases], axis=1)

    fits = firth.of_tables(design, tables)
    for k, table in enumerate(tables):
        cells, y = samples_of(table)
        expected = textbook.firth(design.x[cells], y, design.n_tested)
        plain = firth.of_samples(design.x[cells].T, y, design.n_tested, np.zeros(len(y)))
        for found in [values[k] for values in fits[:4]], plain:
            assert tuple(found) == pytest.approx((*expected, design.n_tested), rel=1e-4, abs=1e-4)


def test_a_cutoff_changes_no_result_that_reaches_it():
    tables = hostile_tables(100_000, seed=3).reshape(-1, 2, 9)
    everything = firth.of_tables(Design.PAIR, tables).stat
    for cutoff in 3, 15, 40:
        found = firth.of_tables(Design.PAIR, tables, cutoff).stat
        reaches = everything >= cutoff
        np.testing.assert_array_equal(found >= cutoff, reaches)
        np.testing.assert_array_equal(found[reaches], everything[reaches])


@pytest.mark.slow
def test_the_bound_of_a_triple_is_never_below_its_statistic():
    """Each table is a hostile pair's, which a third variant with effects of its own divides."""
    random = np.random.default_rng(0)
    pairs = hostile_tables(30_000, seed=4).reshape(-1, 2, 9)
    effects = random.normal(size=(*pairs.shape, 3)) * 10 ** random.uniform(-3, 0, (30_000, 1, 1, 1))
    shares = random.dirichlet([3, 2, 1], (30_000, 1, 1)) * np.exp(effects)
    tables = random.multinomial(pairs, shares / shares.sum(axis=3, keepdims=True)).reshape(
        -1, 2, 27
    )
    everything = firth.of_tables(Design.TRIPLE, tables).stat
    for cutoff in 3, 15, 40:
        found = firth.of_tables(Design.TRIPLE, tables, cutoff)
        is_bounded = np.isnan(found.beta) & (found.df > 0)
        assert is_bounded.sum() > 1000
        assert (found.stat[is_bounded] >= everything[is_bounded] - 1e-6).all()
        reaches = everything >= cutoff
        np.testing.assert_array_equal(found.stat >= cutoff, reaches)
        np.testing.assert_array_equal(found.stat[reaches], everything[reaches])


def test_the_null_fit_is_on_its_highest_maximum():
    """Linked variants that differ in a few controls give the null model two maxima."""
    x = Design.PAIR.x
    for few, fewer in (40, 3), (3, 40), (12, 8), (25, 1):
        table = np.array([[6000, few, 0, fewer, 400, 0, 0, 0, 9], [60, 0, 0, 0, 5, 0, 0, 0, 1]])
        sizes, cases = table.sum(axis=0), table[1]

        def height(beta, sizes=sizes, cases=cases):
            log_odds = x @ beta
            weights = sizes * stats.logistic.pdf(log_odds)
            penalty = np.linalg.slogdet((x.T * weights) @ x)[1]
            return 2 * (cases @ log_odds - sizes @ np.logaddexp(0, log_odds)) + penalty

        def highest(n_free, height=height):
            def cost(free):
                return -height(np.pad(free, (0, 4 - n_free)))

            starts = [[-4.6, shift, -shift, 0][:n_free] for shift in np.linspace(-6, 6, 9)]
            return max(-optimize.minimize(cost, start).fun for start in starts)

        found = firth.of_tables(Design.PAIR, table[None]).stat[0]
        assert found <= highest(4) - highest(3) + 1e-4


@pytest.mark.parametrize("n_tables", [400, slow(1500), exhaustive(12_000)])
def test_the_bounds_of_the_adjusted_test_rule_out_no_pair_at_its_own_score(n_tables):
    random = np.random.default_rng(1)
    n_checked = 0
    for table in hostile_tables(n_tables, seed=4).reshape(-1, 2, 9):
        if not 30 < table.sum() < 5000 or table.sum(axis=1).min() < 10:
            continue
        cells, y = samples_of(table)
        copies = np.array(np.divmod(cells, 3), np.int8)
        covariates = random.normal(size=(len(y), 3)) + np.column_stack([y, *copies]) / 2
        fitter = Logistic(np.linalg.qr(np.column_stack([np.ones(len(y)), covariates]))[0], y)
        pair = np.array([[0, 1]])
        usual = fitter.fit(copies, pair)
        score = fitter.guarded(copies, pair, usual, 0).score[0]
        if score > 0.5:
            assert fitter.guarded(copies, pair, usual, score * (1 - 1e-9)).score[0] == score
            n_checked += 1
    assert n_checked > n_tables / 50


def test_tails_with_more_degrees_of_freedom_match_scipy():
    statistics, df = np.meshgrid([0, 1e-6, 0.7, 9, 60, 1200], [1, 2, 3, 4])
    found = chi_square.log10p(statistics.ravel(), df.ravel())
    expected = -stats.chi2.logsf(statistics, df).ravel() / np.log(10)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)

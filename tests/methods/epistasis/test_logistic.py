"""The logistic test of interaction agrees with PLINK's rule, statsmodels and scipy."""

from collections import Counter

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.interaction import CandidateTables, Setup
from hpcgen.methods.epistasis.scores import logistic
from hpcgen.methods.epistasis.scoring import Scorer
from tests.support import hostile_tables

X = np.array([(1, a, b, a * b) for a in range(3) for b in range(3)], float)


def score(tables):
    """The records of the fits that converge, and how many do not."""
    scorer, flat = Scorer(logistic.Test(Setup(2, 1)), None), tables.reshape(-1, 2, 9)
    found, numbers = scorer.test.evaluate(CandidateTables(flat)), np.arange(len(tables))
    failed = np.isnan(found.score)
    tally = Counter(np.array(scorer.test.skip_reasons)[found.failures[failed]].tolist())
    index = np.column_stack([numbers, numbers])
    return scorer.describe(numbers[~failed], index, CandidateTables(flat), found), tally


def outcome_by_plinks_rule(table):
    cases, n = table[1].ravel(), table.sum(axis=0).ravel()
    if n.sum() <= 4 or np.linalg.matrix_rank(X[n > 0]) < 4:
        return "rank_deficient"
    beta, least = np.zeros(4), np.inf
    for t in range(1, 16):
        p, q = special.expit(X @ beta), special.expit(-X @ beta)
        try:
            step = np.linalg.solve(X.T * (n * p * q) @ X, X.T @ (cases * q - (n - cases) * p))
        except np.linalg.LinAlgError:
            break
        beta += step
        size = np.abs(step).sum()
        least = min(least, size)
        if size < 1e-4:
            return "converged"
        if (t >= 5 and size > 20 and size > 2 * least) or (t >= 8 and abs(1 - size) < 1e-3):
            break
    return "not_converged"


def test_outcomes_are_those_of_taking_every_step():
    tables = hostile_tables(4000, seed=5)
    expected = np.array([outcome_by_plinks_rule(table) for table in tables])
    records, tally = score(tables)
    np.testing.assert_array_equal(records["index"][:, 0], np.flatnonzero(expected == "converged"))
    assert tally == Counter(expected[expected != "converged"].tolist())
    assert min(tally.values()) > 200


@pytest.mark.filterwarnings("ignore")
def test_fits_match_statsmodels():
    tables = hostile_tables(300, seed=6)
    records, _ = score(tables)
    assert len(records) > 100
    for record in records:
        table = tables[record["index"][0]].reshape(2, 9)
        n = table.sum(axis=0)
        model = sm.GLM(table[::-1].T[n > 0], X[n > 0], sm.families.Binomial())
        fit = model.fit(model.fit().params, method="newton", tol=1e-13)
        assert record["beta"] == pytest.approx(fit.params[3], rel=1e-6, abs=1e-8)
        assert record["se"] == pytest.approx(fit.bse[3], rel=1e-6)
        assert record["score"] == pytest.approx(fit.tvalues[3] ** 2, rel=1e-6, abs=1e-8)
        assert (record["n"], record["min_cell"]) == (n.sum(), n[n > 0].min())


def most_likely_r2(n):
    """By a search over the frequency of one haplotype, in the genotypes' own likelihood."""
    p, q = (n.sum(axis=axis) @ [0, 1, 2] / (2 * n.sum()) for axis in (1, 0))

    def cost(both):
        haplotypes = {(1, 1): both, (1, 0): p - both, (0, 1): q - both, (0, 0): 1 - p - q + both}
        chance = np.zeros((3, 3, *np.shape(both)))
        for (a, b), x in haplotypes.items():
            for (c, d), y in haplotypes.items():
                chance[a + c, b + d] += x * y
        return -special.xlogy(n.T, np.maximum(chance, 0).T).sum(axis=(-1, -2))

    grid = np.linspace(max(0, p + q - 1), min(p, q), 2001)
    i = np.argmin(cost(grid))
    bounds = grid[max(i - 1, 0)], grid[min(i + 1, 2000)]
    best = optimize.minimize_scalar(cost, bounds=bounds, options={"xatol": 1e-12}).x
    return (best - p * q) ** 2 / (p * (1 - p) * q * (1 - q))


def test_r2_is_at_the_maximum_of_the_likelihood():
    tables = hostile_tables(600, seed=7)
    tables[::3, :, 1, 1] *= 20  # many double heterozygotes give the cubic three roots
    for record in score(tables)[0]:
        expected = most_likely_r2(tables[record["index"][0]].sum(axis=0))
        assert record["r2"] == pytest.approx(expected, abs=2e-5)


def test_tail_matches_scipy_and_never_underflows():
    statistics = np.array([0, 1e-9, 0.5, 15, 700, 1400, 1410, 1500, 1e4, 1e7])
    p, log10p = chi_square.tail(statistics)
    np.testing.assert_allclose(p, stats.chi2.sf(statistics, 1), rtol=1e-11, atol=3e-308)
    expected = -(np.log(2) + special.log_ndtr(-np.sqrt(statistics))) / np.log(10)
    np.testing.assert_allclose(log10p, expected, rtol=1e-10)


@pytest.mark.parametrize("p", [1, 0.5, 1e-4, 5e-8, 1e-300])
def test_threshold_matches_scipy(p):
    assert chi_square.threshold(p) == pytest.approx(stats.chi2.isf(p, 1), rel=1e-12)

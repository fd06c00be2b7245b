"""The linear test of interaction agrees with statsmodels and scipy."""

import numba
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.methods.epistasis.f_distribution import log10_p
from tests.methods import brute_force
from tests.support import minor_states, random_study


def search(copies, y):
    records, tally = brute_force.search(CpuDevice(), "linear", 2, copies, y)
    del tally["tests"]
    columns = {name.upper(): records[name] for name in ("beta", "se", "stat", "n")}
    return records["index"].tolist(), columns | {"P": 10 ** -records["score"]}, tally


@settings(max_examples=25)
@given(st.sampled_from([6, 63, 64, 65, 700]), st.sampled_from([0, 0.2]), st.integers(0, 999))
def test_fits_match_statsmodels(n_samples, missing, seed):
    copies, _ = random_study(7, n_samples, seed, missing, maf=(0.03, 0.5))
    copies[6] = copies[5]
    copies = (minor_states(copies, np.zeros(n_samples)) + 1) % 4 - 1
    unit, offset = [(1, 0), (1e-150, 0), (1e150, 0), (1, 1e6)][seed % 4]
    y = np.random.default_rng(seed).normal(size=n_samples) + 0.3 * copies[0] * copies[1]
    pairs, found, tally = search(copies, (y + offset) * unit)
    assert len(pairs) + tally.total() == 21
    for i, j in zip(*np.triu_indices(7, 1), strict=True):
        used = (copies[i] >= 0) & (copies[j] >= 0)
        a, b = copies[i, used], copies[j, used]
        design = np.column_stack([np.ones(len(a)), a, b, a * b])
        assert ([i, j] in pairs) == (len(a) > 4 and np.linalg.matrix_rank(design) == 4)
        if [i, j] in pairs:
            fit, row = sm.OLS(y[used], design).fit(), pairs.index([i, j])
            ours = [found[name][row] for name in ("BETA", "SE", "STAT", "P", "N")]
            expected = fit.params[3], fit.bse[3], fit.tvalues[3] ** 2, fit.pvalues[3], len(a)
            assert np.divide(ours, [unit, unit, 1, 1, 1]) == pytest.approx(expected, rel=1e-6)


def test_an_outlier_does_not_spoil_the_pairs_that_lack_it():
    copies, _ = random_study(2, 300, seed=0, maf=(0.3, 0.5))
    y = np.random.default_rng(0).normal(0, 0.1, 300)
    expected = search(copies[:, 1:], y[1:])[1]["STAT"]
    copies[0, 0], y[0] = -1, 999_999
    assert search(copies, y)[1]["STAT"] == pytest.approx(expected, rel=1e-8)


def test_a_perfect_fit_has_no_statistic():
    copies, _ = random_study(2, 200, seed=0, maf=(0.4, 0.5))
    pairs, _, tally = search(copies, 0.1 * copies[0] + 0.7 * copies[0] * copies[1])
    assert (pairs, tally["no_residual"]) == ([], 1)


@pytest.mark.parametrize("df", [1, 2, 7, 59, 61, 1000, 500_000, 2**24])
def test_the_tail_matches_scipy_and_goes_on_where_that_underflows(df):
    tail = numba.njit(lambda statistic, df: log10_p(statistic, 1, df))
    for statistic in [1e-12, 0.01, 1, 2.9, 3, 3.1, 10, 40, 1000]:
        expected = -stats.f.logsf(statistic, 1, df) / np.log(10)
        assert tail(statistic, float(df)) == pytest.approx(expected, rel=1e-8, abs=1e-10)
    if df >= 1000:
        t, density = 200.0, stats.t(df).logpdf
        rest, _ = integrate.quad(
            lambda x: np.exp(density(x) - density(t)), t, t + 20, points=[t + 0.1]
        )
        expected = -(np.log(2 * rest) + density(t)) / np.log(10)
        assert tail(t * t, float(df)) == pytest.approx(expected, rel=1e-8)

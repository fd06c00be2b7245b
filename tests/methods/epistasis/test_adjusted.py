"""The fitters of pairs agree with statsmodels, and their short cuts change no result."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.kernels.packing import MISSING
from hpcgen.methods.epistasis.adjusted import Linear, Mixed
from hpcgen.methods.epistasis.adjusted_logistic import Logistic, LogisticScoreTest
from hpcgen.methods.lmm.fixed import Whitened
from hpcgen.methods.lmm.sample_fits import PairTerms
from tests.support import linked_variants, random_study

PAIRS = np.array([[0, 1], [2, 1], [0, 2]])


def study(n_samples, n_covariates, missing, seed):
    """Return three variants' calls, an orthonormal basis of covariates, and cases and controls."""
    random = np.random.default_rng(seed)
    copies, _ = random_study(3, n_samples, seed, missing, maf=(0.3, 0.5))
    covariates = random.normal(size=(n_samples, n_covariates))
    log_odds = covariates[:, :1].sum(axis=1) + 0.2 * copies[0] * copies[1] - 0.5
    y = (log_odds + random.logistic(size=n_samples) > 0).astype(float)
    basis = np.linalg.qr(np.column_stack([np.ones(n_samples), covariates]))[0]
    return np.where(copies < 0, MISSING, copies).astype(np.int8), basis, y


@settings(max_examples=15)
@given(
    st.sampled_from([255, 256, 257, 4096, 4100]),
    st.sampled_from([0, 1, 3, 4, 17]),
    st.sampled_from([0, 0.1]),
    st.integers(0, 999),
)
def test_fits_match_statsmodels_wherever_the_blocks_end(n_samples, n_covariates, missing, seed):
    copies, basis, y = study(n_samples, n_covariates, missing, seed)
    for fitter, model in (Linear(basis, y, 1), sm.OLS), (Logistic(basis, y), sm.GLM):
        tests = fitter.fit(copies, PAIRS)
        for row, (a, b) in enumerate(copies[PAIRS]):
            used = (a != MISSING) & (b != MISSING)
            x = np.column_stack([basis, a, b, a * b])[used]
            if model is sm.GLM:
                fit = model(y[used], x, sm.families.Binomial()).fit(tol=1e-13)
            else:
                fit = model(y[used], x).fit()
            assert tests.beta[row] == pytest.approx(fit.params[-1], abs=1e-8)
            assert tests.se[row] == pytest.approx(fit.bse[-1], rel=1e-6)
        assert fitter.fit(copies, PAIRS[1:2]).stat[0] == tests.stat[1]  # whatever its batch


def test_the_score_test_of_a_null_sample_is_near_the_wald_test():
    _, basis, y = study(20_000, 3, 0, seed=0)
    copies, _ = random_study(20, 20_000, seed=1)
    pairs = np.transpose(np.triu_indices(20, 1))
    score, wald = (kind(basis, y).fit(copies, pairs).stat for kind in (LogisticScoreTest, Logistic))
    np.testing.assert_allclose(score, wald, rtol=0.02, atol=0.01)
    assert (score != wald).all()


@pytest.mark.parametrize("missing", [0, 0.1])
def test_the_score_test_is_the_first_of_newtons_steps(missing):
    _, basis, y = study(700, 3, 0, seed=0)
    copies, _ = random_study(12, 700, seed=1, missing=missing)
    copies[copies < 0] = MISSING
    copies[3] = copies[2]
    pairs = np.transpose(np.triu_indices(12, 1))
    fitter = LogisticScoreTest(basis, y)
    terms = PairTerms.of(copies, pairs, has_dominance=False)
    step = fitter._step(terms, np.zeros((len(pairs), basis.shape[1] + 3)))
    factors = fitter._newton(terms)[0]
    np.testing.assert_allclose(factors.solve(), step.solve(), atol=1e-7)
    np.testing.assert_allclose(factors.pivots, step.pivots, atol=1e-7)


def test_a_rough_logistic_fit_is_only_of_a_pair_that_is_no_result():
    _, basis, y = study(3000, 3, 0, seed=0)
    copies, _ = random_study(30, 3000, seed=1, maf=(0.02, 0.5))
    pairs = np.transpose(np.triu_indices(30, 1))
    fitter = Logistic(basis, y)
    exact, quick = fitter.fit(copies, pairs), fitter.fit(copies, pairs, least_score=1.5)
    scores, quick_scores = (fitter.guarded(copies, pairs, t, 1.5).score for t in (exact, quick))
    is_result = (scores >= 1.5) | (exact.score >= 1.5)
    assert is_result.sum() > 5
    assert (quick.stat != exact.stat).mean() > 0.3
    np.testing.assert_array_equal(quick.stat[is_result], exact.stat[is_result])
    np.testing.assert_array_equal(quick_scores >= 1.5, scores >= 1.5)


@pytest.mark.parametrize("noise", [0, 1e-4])
def test_a_trait_that_the_main_effects_all_but_explain_is_fitted_in_float64(noise):
    copies, _ = random_study(30, 300, seed=0, maf=(0.3, 0.5))
    y = copies[0] + noise * np.random.default_rng(0).normal(size=300)
    basis = np.full((300, 1), 300**-0.5)
    fitter = Mixed(Whitened.of([np.eye(300)], np.ones(2), basis, y), basis, y, 1)
    pairs = np.column_stack([np.zeros(29, int), np.arange(1, 30)])
    exact, quick = fitter.fit(copies, pairs), fitter.fit(copies, pairs, least_score=1)
    np.testing.assert_allclose(quick.score, exact.score, rtol=1e-6)
    assert np.isnan(exact.score).all() == (noise == 0)


@pytest.mark.parametrize("unit", [1, 1e-8, 1e30])
@pytest.mark.parametrize("n_terms", [1, 4])
def test_a_mixed_model_in_float32_rules_out_no_result_and_hides_no_failure(unit, n_terms):
    copies = linked_variants(60, 400, seed=3, missing=0.01)
    copies[copies < 0] = MISSING
    random = np.random.default_rng(0)
    family = np.arange(400) // 10
    kinship = ((family[:, None] == family) + np.eye(400)) / 2
    y = unit * (random.normal(size=40)[family] + random.normal(size=400))
    basis = np.full((400, 1), 0.05)
    whitened = Whitened.of([kinship], np.array([1.9, 0.1]) * unit**2, basis, y)
    fitter = Mixed(whitened, basis, y, n_terms)
    pairs = np.transpose(np.triu_indices(60, 1))

    exact, quick = fitter.fit(copies, pairs), fitter.fit(copies, pairs, least_score=1)
    is_result = exact.score >= 1
    assert 20 < is_result.sum() < 600
    np.testing.assert_array_equal(quick.df, exact.df)
    np.testing.assert_allclose(quick.score, exact.score, rtol=0.01, atol=0.01)
    for field in "score", "beta", "se":
        values = (getattr(tests, field)[is_result] for tests in (quick, exact))
        np.testing.assert_allclose(*values, rtol=1e-8)
    assert (quick.score != exact.score)[exact.score < 0.5].any() or unit == 1e30

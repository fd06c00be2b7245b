"""The P values that hold in the tail: their definitions, and the fits that have no usual one."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

import hpcgen
from tests import relatives
from tests.methods import textbook
from tests.support import random_study, result, run, same_bytes, summary, write_fileset

N = 300


@pytest.fixture(scope="module")
def copies():
    return random_study(14, N, seed=5, missing=0.02, maf=(0.04, 0.5))[0]


def search(copies, trait, **options):
    return hpcgen.epistasis(copies, trait, device="cpu", **options)


def called_pairs(table, copies):
    for row in table.itertuples():
        a, b = copies[int(row.ID1)], copies[int(row.ID2)]
        both = (a >= 0) & (b >= 0)
        yield row, a[both], b[both], both


@pytest.mark.parametrize("has_covariate", [False, True])
def test_the_logistic_p_is_firths_and_a_separated_pair_has_a_row(copies, has_covariate):
    random = np.random.default_rng(0)
    age = random.integers(0, 4, N)
    y = (random.random(N) < special.expit(age / 3 - 1.5)).astype(float)
    options = {"covar": age + 0.5} if has_covariate else {}
    table = search(copies, y, p_max=1, **options).table
    is_separated = table["STAT"].isna()
    assert table["P_NOMINAL"].isna().equals(is_separated)
    assert is_separated.sum() > 5

    chosen = [*table.index[is_separated][:4], *table.index[~is_separated][:4]]
    for row, a, b, both in called_pairs(table.loc[chosen], copies):
        x = textbook.pair_design(a, b)
        if has_covariate:
            x = np.column_stack([age[both], x])
        statistic, beta, se = textbook.firth(x, y[both])
        assert pytest.approx(stats.chi2.sf(statistic, 1), rel=1e-4) == row.P
        if is_separated[row.Index]:
            assert (row.BETA, row.SE) == pytest.approx((beta, se), rel=1e-3)

    nominal = search(copies, y, p_max=1, nominal=True, **options).table
    usual = table[~is_separated].sort_values("P_NOMINAL")
    for name in "BETA", "SE", "STAT", "P_NOMINAL":
        np.testing.assert_allclose(nominal[name], usual[name], rtol=1e-12)
    assert nominal["P"].equals(nominal["P_NOMINAL"])


def test_the_linear_p_is_the_nominal_one_or_the_better_guards(copies):
    commonest = np.argsort(abs(copies.clip(0).mean(axis=1) - 1))[:2]
    y = np.exp(
        copies[commonest].clip(0).sum(axis=0) / 2 + np.random.default_rng(1).normal(0, 0.2, N)
    )
    table = search(copies, y, p_max=1).table.iloc[[*range(12), -1]]
    deciders = set()
    for row, a, b, both in called_pairs(table, copies):
        x = textbook.pair_design(a, b)
        scores = textbook.normal_scores(y)[both]
        by_rank = textbook.rank_p(x, (a, b), scores) / 0.9
        by_robust = textbook.robust_p(x, y[both]) / 0.1
        expected = min(1, max(row.P_NOMINAL, min(by_rank, by_robust)))
        assert pytest.approx(expected, rel=1e-6) == row.P
        deciders.add([row.P_NOMINAL, by_rank, by_robust, 1].index(expected))
    assert deciders >= {0, 1, 2}


@pytest.mark.parametrize("test", ["allelic", "joint-effects", "case-only"])
def test_the_quick_tests_take_the_larger_of_two_p_values(copies, test):
    y = (np.random.default_rng(2).random(N) < 0.4).astype(float)
    options = {"je_cellmin": 0} if test == "joint-effects" else {}
    table = search(copies, y, test=test, top=6, **options).table
    for row, a, b, both in called_pairs(table, copies):
        statistic = textbook.firth(textbook.pair_design(a, b), y[both])[0]
        if test == "case-only":
            a, b = a[y[both] > 0], b[y[both] > 0]
            alleles = np.array([a, 2 - a], float) @ np.array([b, 2 - b], float).T / 2
            statistic = 2 * stats.chi2_contingency(alleles, False, "log-likelihood").statistic
        assert pytest.approx(max(row.P_NOMINAL, stats.chi2.sf(statistic, 1)), rel=1e-4) == row.P


def test_a_binary_trait_under_a_kinship_takes_a_share_of_firths_statistic():
    copies, liability, _ = relatives.families(60, 40, 6, seed=4)
    y = (liability > np.quantile(liability, 0.85)).astype(float)
    kinship = relatives.centred_kinship(copies)
    deviations = np.sqrt(kinship.diagonal())
    correlations = np.round(kinship / np.outer(deviations, deviations), 2) - np.eye(len(y))
    table = search(copies, y, kinship=kinship, top=8).table
    for row, a, b, _ in called_pairs(table, copies):
        x = textbook.pair_design(a, b)
        full, main_effects = sm.OLS(y, x).fit(), sm.OLS(y, x[:, :-1]).fit()
        parts = main_effects.resid * (full.fittedvalues - main_effects.fittedvalues)
        largest = np.argsort(-abs(parts).round(12), kind="stable")[:32]
        covariance = parts[largest] @ correlations[np.ix_(largest, largest)] @ parts[largest]
        weight = np.clip(2 - (parts @ parts) ** 2 / (parts**4).sum() / 12, 0, 1)
        design_effect = 1 + weight * covariance / (parts @ parts) if row.P_NOMINAL < 0.01 else 1
        share = min(1, row.STAT / full.tvalues[-1] ** 2, 1 / design_effect)
        expected = max(row.P_NOMINAL, stats.chi2.sf(share * textbook.firth(x, y)[0], 1))
        assert pytest.approx(expected, rel=1e-4) == row.P


@pytest.mark.parametrize("model", ["plain", "covariate", "kinship", "dominance", "binary"])
def test_a_pair_that_leaves_no_residual_comes_first(model):
    copies = 2 * (random_study(30, 200, seed=6, maf=(0.3, 0.5))[0] == 1).astype(np.int8)
    copies[10:] = random_study(20, 200, seed=6)[0]  # so that the samples are not inbred lines
    copies[9] = np.where(np.arange(200) < 2, 2 - copies[4], copies[4])  # a close rival
    y = 1.0 * copies[4] * copies[7] + (0 if model == "binary" else copies[4])
    age = np.random.default_rng(0).normal(size=200)
    options = {
        "covariate": {"covar": age},
        "kinship": {"kinship": relatives.centred_kinship(random_study(400, 200, seed=7)[0])},
        "dominance": {"df": 4},
        "binary": {"test": "linear"},
    }.get(model, {})
    found = search(copies, y + age if model == "covariate" else y, **options)
    best = found.table.iloc[0]
    assert (best["ID1"], best["ID2"], best["SE"]) == ("4", "7", 0)
    assert best["P"] < 1e-30
    assert np.isnan(best[["STAT", "P_NOMINAL"]].to_numpy(float)).all()
    assert found.clumps["VERDICT"][0] in ("interaction", "scale")


def test_a_variant_that_leaves_no_residual_gives_its_pairs_no_interaction():
    copies = random_study(10, 200, seed=6)[0]
    found = search(copies, 1.5 * copies[4] + 3, p_max=1)
    assert found.summary["n_skipped"]["no_residual"] == 9
    assert "4" not in {*found.table["ID1"], *found.table["ID2"]}


@pytest.mark.parametrize("options", ["", "--covar covar", "--test allelic"])
def test_pairs_that_separate_the_classes_are_named(tmp_path, monkeypatch, options):
    """Two complementary genes make a case, and each has a duplicate."""
    monkeypatch.chdir(tmp_path)
    copies = 2 * (random_study(40, N, seed=8, maf=(0.4, 0.5))[0] == 1).astype(np.int8)
    copies[[11, 31]] = copies[[10, 30]]
    write_fileset("study", copies, 1 + (copies[10] * copies[30] > 0))
    relatives.write_table("covar", AGE=np.random.default_rng(0).normal(size=N))

    done = run("epistasis", "--bfile", "study", *options.split(), "--out", "x")

    assert "In 4 pairs the genotypes tell every case from every control: v10 and v30" in done.stderr
    assert summary("x")["separating_pairs"][3] == ["v11", "v31"]
    if not options:
        run("report", "x")
        assert "Pairs that separate the classes" in (tmp_path / "x.html").read_text()


@pytest.mark.parametrize("options", ["", "--covar covar", "--kinship k.txt"])
@pytest.mark.one_in(2)
def test_a_skewed_trait_gives_the_same_rows_with_any_cutoff_and_launch(
    tmp_path, monkeypatch, options
):
    monkeypatch.chdir(tmp_path)
    copies = random_study(90, N, seed=9, missing=0.02, maf=(0.02, 0.5))[0]
    random = np.random.default_rng(0)
    relatives.write_study(tmp_path, copies, random.lognormal(size=N))
    relatives.write_table("covar", AGE=random.normal(size=N))
    np.savetxt("k.txt", relatives.centred_kinship(copies))
    command = "epistasis", "--bfile", "study", *options.split()

    run(*command, "--p-max", 1, "--out", "all")
    run(*command, "--top", 40, "--threads", 1, "--out", "x")
    run(*command, "--top", 40, "--out", "y", ranks=2)

    assert same_bytes("x", "y")
    assert result("x")["P"].tolist() == pytest.approx(result("all")["P"][:40].tolist(), rel=1e-7)
    assert result("all")["P_NOMINAL"].min() < 1e-8 < 1e-5 < result("all")["P"].min()


@pytest.mark.parametrize(("n_samples", "untied"), [(200, [1, 2, 3]), (16, [5, 4, 4])])
@pytest.mark.parametrize("has_covariate", [False, True])
def test_a_few_untied_samples_make_no_finding(n_samples, untied, has_covariate):
    copies = random_study(400, n_samples, seed=1, maf=(0.02, 0.2))[0]
    if n_samples == 16:
        copies = 2 * (copies > 0).astype(np.int8)
    y = np.concatenate([untied, np.zeros(n_samples - 3)])
    options = {"covar": np.random.default_rng(0).normal(size=n_samples)} if has_covariate else {}
    assert search(copies, y, nominal=True, clump_top=1, **options).summary["n_significant_clumps"]
    assert not search(copies, y, **options).summary["n_significant_clumps"]


def test_case_only_takes_linkage_that_the_controls_share_for_no_interaction():
    random = np.random.default_rng(0)
    copies = random_study(4, 2000, seed=1, maf=(0.3, 0.5))[0]
    copies[1] = np.where(random.random(2000) < 0.3, copies[0], copies[1])
    y = (random.random(2000) < 0.5).astype(float)
    table = search(copies, y, test="case-only", min_distance=0, p_max=1).table
    linked = table.set_index(["ID1", "ID2"]).loc["0", "1"]
    assert linked["P_NOMINAL"] < 1e-12
    assert linked["P"] > 0.01


def test_a_rare_variant_among_few_cases_is_no_more_significant_than_its_table():
    copies = np.zeros((1, 1200), np.int8)
    copies[0, 9:21] = 1
    y = (np.arange(1200) < 12).astype(float)
    kinship = relatives.centred_kinship(random_study(300, 1200, seed=1)[0])
    found = hpcgen.lmm(copies, y, kinship=kinship, codes="0,1,2")
    deviance = stats.chi2_contingency([[3, 9], [9, 1179]], False, "log-likelihood")
    assert deviance.pvalue * 0.999 < found.table["P"][0] < 2 * deviance.pvalue


def test_a_true_pair_of_common_variants_loses_nothing_to_the_design_effect():
    copies, _, _ = relatives.families(60, 150, 8, seed=1)
    random = np.random.default_rng(0)
    a, b = copies[np.argsort(-copies.std(axis=1))[:2]]
    y = ((a - 1) * (b - 1) + random.logistic(size=len(a)) > 0).astype(float)
    best = search(copies, y, kinship=relatives.centred_kinship(copies), top=1).table.iloc[0]
    x = textbook.pair_design(a, b)
    share = min(1, best.STAT / sm.OLS(y, x).fit().tvalues[-1] ** 2)
    expected = max(best.P_NOMINAL, stats.chi2.sf(share * textbook.firth(x, y)[0], 1))
    assert best.P < 1e-10
    assert pytest.approx(expected, rel=1e-3, abs=0) == best.P


def test_affected_siblings_who_share_an_allele_count_for_less_than_strangers():
    family = np.arange(1200) // 4
    kinship = ((family[:, None] == family) + np.eye(1200)) / 2
    y = np.zeros(1200)
    y[[0, 1, 2, *range(4, 40, 4)]] = 1
    copies = np.zeros((2, 1200), np.int8)
    copies[:, 100:136:4] = 1
    copies[0, [0, 1, 2]] = copies[1, [4, 8, 12]] = 1
    found = hpcgen.lmm(copies, y, kinship=kinship, codes="0,1,2")
    siblings, strangers = stats.chi2.isf(found.table.sort_values("ID")["P"], 1)

    # Three siblings have the variance of 3 + 6 / 2 strangers, which is twice that of three.
    deviance = stats.chi2_contingency([[3, 9], [9, 1179]], False, "log-likelihood").statistic
    assert siblings == pytest.approx(deviance / 2, rel=0.03)
    assert strangers > 0.9 * deviance

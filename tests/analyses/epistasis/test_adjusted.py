"""hpcgen epistasis with covariates, a kinship or a list of pairs."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from hpcgen.io import plots
from tests import relatives
from tests.relatives import imputed, last_term, write_table
from tests.support import linked_variants, refusal, result, run, same_bytes, summary, write_fileset

N = 240


@pytest.fixture
def study(tmp_path, monkeypatch):
    copies, trait, deme = relatives.families(40, 40, 6, seed=2, missing=0.03)
    copies[7] = copies[6]
    relatives.write_study(tmp_path, copies, trait := trait + deme)
    age = np.random.default_rng(0).normal(50, 9, N)
    write_table(tmp_path / "covar", AGE=age, SITE=np.array(["north", "south"])[deme])
    write_table(tmp_path / "cases", CASE=(trait > np.median(trait)).astype(int))
    monkeypatch.chdir(tmp_path)
    return copies, trait, np.column_stack([np.ones(N), age, deme])


def search(*options, out="x", **how):
    return run("epistasis", "--bfile", "study", *options, "--out", out, **how)


def some_rows(copies):
    for row in result("x").iloc[::60].itertuples():
        yield row, copies[int(row.ID1[1:])], copies[int(row.ID2[1:])]


def assert_raw_is_the_plain_test(*options):
    search(*options, "--p-max", 1, out="plain")
    both = result("x").merge(result("plain"), on=["ID1", "ID2"])
    assert len(both) > 700
    np.testing.assert_allclose(both["P_RAW"], both["P_y"], rtol=1e-6)


@pytest.mark.parametrize("is_binary", [False, True])
def test_covariates_match_statsmodels(study, is_binary):
    copies, y, x = study
    trait = ("--pheno", "cases") if is_binary else ()
    search(*trait, "--covar", "covar", "--p-max", 1)
    assert summary("x")["n_skipped"]["rank_deficient"] == 1
    for row, a, b in some_rows(copies):
        both = (a >= 0) & (b >= 0)
        design = np.column_stack([x, a, b, a * b])[both]
        model = sm.Logit((y > np.median(y))[both], design) if is_binary else sm.OLS(y[both], design)
        fit = model.fit(disp=0) if is_binary else model.fit()
        expected = fit.params[-1], fit.bse[-1], fit.pvalues[-1], both.sum()
        assert (row.BETA, row.SE, row.P_NOMINAL, row.N) == pytest.approx(expected, rel=1e-6)
    assert_raw_is_the_plain_test(*trait)


@pytest.mark.parametrize("df", [1, 4])
def test_the_mixed_model_matches_generalised_least_squares(study, df):
    copies, y, x = study
    np.savetxt("k.txt", kinship := relatives.centred_kinship(copies))
    search("--covar", "covar", "--kinship", "k.txt", "--p-max", 1, "--df", df)
    theta = summary("x")["variance_components"]
    covariance = theta["a"] * kinship + theta["residual"] * np.eye(N)
    for row, *calls in some_rows(copies):
        a, b = ([imputed(coding, g >= 0) for coding in (g, 1.0 * (g == 1))] for g in calls)
        if df == 1:
            expected = last_term(y, [*x.T, a[0], b[0], a[0] * b[0]], covariance)
            assert (row.BETA, row.SE, row.P_NOMINAL) == pytest.approx(expected, rel=1e-6)
            continue
        base, products = [*x.T, *a, *b], [u * v for u in a for v in b]
        small, large = (
            sm.GLS(y, np.transpose(terms), covariance).fit() for terms in (base, base + products)
        )
        assert (row.STAT / row.DF, row.P_NOMINAL, row.DF) == pytest.approx(
            large.compare_f_test(small), 1e-5
        )
    assert_raw_is_the_plain_test("--df", df)


def test_a_list_retests_an_earlier_result(study, tmp_path):
    search("--covar", "covar", "--p-max", 1, out="all")
    for test in ("linear", "boost"):
        options = "--pheno", "cases", "--test", test
        search(*options, "--top", 50, out="first")
        search(*options, "--pairs", "first.tsv", ranks=2)
        assert same_bytes("x", "first")
    search("--covar", "covar", "--pairs", "first.tsv")
    expected = result("all").merge(result("first")[["ID1", "ID2"]])
    pd.testing.assert_frame_equal(result("x"), expected)
    assert (summary("x")["n_tests"], summary("x")["bonferroni"]) == (50, 0.05 / 780)

    (tmp_path / "list").write_text("v3 v1\nv1 v3\nv1 gone\n")
    assert "1 pair of list with variants that are not analysed" in search("--pairs", "list").stderr
    assert result("x")[["ID1", "ID2"]].to_numpy().tolist() == [["v1", "v3"]]


def test_what_does_not_go_together(study):
    write_table("split", GROUP=np.where(study[1] > np.quantile(study[1], 0.9), "high", "low"))
    for options, message in (
        ("--covar covar --permutations 20", "not exchangeable"),
        ("--kinship k --permutations 20", "not exchangeable"),
        ("--kinship k --test logistic", "--kinship is for --test linear"),
        ("--covar covar --test boost", "takes no covariates"),
        ("--covar covar --order 3", "--covar is for pairs"),
        ("--screen-p 0.1", "--screen-p is for"),
        ("--kinds a", "--kinds chooses"),
        ("--pheno cases --covar split", "where 'GROUP' is 'high', all are cases"),
    ):
        assert message in refusal(
            "epistasis", "--bfile", "study", *options.split(), "--out", "x", status=None
        )


@pytest.fixture(scope="module")
def related(tmp_path_factory):
    """Large families, in two populations whose means differ."""
    folder = tmp_path_factory.mktemp("related")
    copies, trait, _ = relatives.families(3000, 20, 25, seed=3)
    relatives.write_study(folder, copies, trait)
    run("kinship", "--bfile", "study", "--out", "k", cwd=folder)
    return folder


@pytest.mark.slow
def test_a_kinship_removes_the_inflation_of_relatives(related):
    done = search(out="plain", cwd=related)
    assert summary(related / "plain")["lambda_gc"] > 1.3
    assert "Add --mixed." in done.stderr
    done = search("--kinship", "k", "--p-max", 1e-6, out="mixed", cwd=related)
    assert 0.95 < summary(related / "mixed")["lambda_gc"] < 1.05
    assert not done.stderr
    sample = plots.read(related / "mixed.plots.h5")["sample"]
    assert len(sample) > 19_000
    assert np.mean(sample > 1) == pytest.approx(0.1, abs=0.015)


@pytest.mark.slow
def test_the_screen_keeps_the_exact_scans_rows_on_any_launch(related):
    options = "--kinship", "k", "--chr", "1,2", "--p-max", 3e-3, "--nominal"
    search(*options, "--screen-p", 1, out="exact", cwd=related)
    search(*options, "--threads", 1, cwd=related)
    exact, found = result(related / "exact"), result(related / "x")
    assert len(found) == len(found.merge(exact, on=["ID1", "ID2"])) == len(exact) >= 200

    # So small a study ends up fitting every pair, unless its screen is given.
    options += "--screen-p", 0.06
    search(*options, "--threads", 1, cwd=related)
    assert summary(related / "x")["n_refitted"] < summary(related / "x")["n_tests"] / 2
    search(*options, "--time-limit", 0, "--threads", 1, out="y", cwd=related, status=None)
    search(*options, "--memory", "200M", out="y", ranks=3, cwd=related)
    assert same_bytes(related / "x", related / "y")


@pytest.mark.slow
def test_the_screen_allows_for_the_limits_on_the_best_rows(related):
    options = "--kinship", "k", "--chr", 1, "--top", 50, "--min-cell", 25, "--nominal"
    search(*options, "--screen-p", 1, out="exact", cwd=related)
    assert not search(*options, cwd=related).stderr
    assert result(related / "x")["ID2"].tolist() == result(related / "exact")["ID2"].tolist()
    warning = search(*options, "--screen-p", 1e-3, cwd=related).stderr
    advised = warning.partition("Add --screen-p ")[2].split()[0].removesuffix(".")
    assert not search(*options, "--screen-p", advised, cwd=related).stderr
    assert result(related / "x")["ID2"].tolist() == result(related / "exact")["ID2"].tolist()


def test_numbers_may_be_categories(study):
    cages = np.arange(N) % 3
    write_table("numbers", CAGE=cages)
    write_table("words", CAGE=np.array(["a", "b", "c"])[cages])
    assert (
        "CAGE (3 categories)"
        in search("--covar", "numbers", "--categorical", "CAGE", "--top", 9).stdout
    )
    search("--covar", "words", "--top", 9, out="y")
    assert same_bytes("x", "y")
    write_table("typo", SITE=["north."] + ["north", "south"] * (N // 2 - 1) + ["south"])
    assert "alone is in each of 'north.'" in search("--covar", "typo").stderr


@pytest.mark.slow
def test_the_screen_of_a_status_loses_no_pair_of_rare_incomplete_shuffled_variants(tmp_path):
    random = np.random.default_rng(0)
    copies = random.permutation(linked_variants(200, 900, seed=1, missing=0.1))
    age = random.normal(size=900)
    common = copies[copies.clip(0).std(axis=1) > 0.5].clip(0) - 1
    status = 1 + (age + 1.2 * common[0] * common[-1] + random.logistic(size=900) > 1)
    prefix = write_fileset(tmp_path / "study", copies, status)
    samples = pd.read_csv(f"{prefix}.fam", sep=r"\s+", usecols=[0, 1], names=["FID", "IID"])
    samples.assign(AGE=age).to_csv(tmp_path / "covar", sep="\t", index=False)
    search = "epistasis", "--bfile", prefix, "--covar", tmp_path / "covar", "--p-max", 5e-4
    assert "Every pair is fitted" not in run(*search, "--out", tmp_path / "screened").stdout
    run(*search, "--screen-p", 1, "--out", tmp_path / "all")
    assert len(result(tmp_path / "all")) > 5
    assert same_bytes(tmp_path / "screened", tmp_path / "all")

"""Repeated measures in lmm and epistasis, against generalised least squares on all the rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import hpcgen
from tests import relatives
from tests.relatives import best_components, centred_kinship, trial, trial_design
from tests.support import refusal, run

COPIES, TRAIT, _ = relatives.families(150, 20, 5, seed=5)
COVARIATES = {"pheno_name": "y", "covar_name": "site,height"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return relatives.write_study(tmp_path_factory.mktemp("lines"), COPIES, TRAIT)


@pytest.mark.parametrize(
    ("function", "options"),
    [(hpcgen.lmm, {}), (hpcgen.epistasis, {"top": 20}), (hpcgen.predict, {"folds": 3})],
)
def test_balanced_replicates_give_the_statistics_of_the_means(study, function, options):
    plots = trial(TRAIT, seed=1)
    means = plots.groupby("IID")[["y", "height"]].mean()
    found = function(study, plots, covar=plots, **COVARIATES, **options)
    expected = function(study, means["y"], covar=means["height"], **options)
    assert_frame_equal(found.table, expected.table, rtol=1e-5, atol=1e-7)
    assert (found.summary["n_samples"], found.summary["n_measurements"]) == (100, 300)


def plot_level(plots, matrices):
    """Return a function that gives the effect of a last term of the lines, and its error."""
    lines, y, x = plots["line"].to_numpy(), plots["y"].to_numpy(), trial_design(plots)
    of_plots = [matrix[np.ix_(lines, lines)] for matrix in (*matrices, np.eye(len(TRAIT)))]
    theta, _ = best_components(of_plots, x, y)
    covariance = np.tensordot(theta, [*of_plots, np.eye(len(y))], 1)
    return lambda *terms: relatives.last_term(y, [x, *(t[lines] for t in terms)], covariance)[:2]


def test_unbalanced_replicates_are_weighted_in_lmm(study):
    plots = trial(TRAIT, seed=2, kept=0.6)
    found = hpcgen.lmm(study, plots, covar=plots, **COVARIATES)
    measured = np.unique(plots["line"])
    kinship = np.zeros((100, 100))
    kinship[np.ix_(measured, measured)] = centred_kinship(COPIES[:, measured])
    fit = plot_level(plots, [kinship])
    for row in found.table[::30].itertuples():
        beta, se = fit(COPIES[int(row.ID[1:])])
        assert row.BETA == pytest.approx(beta, abs=1e-4)
        assert row.SE == pytest.approx(se, rel=0.05)  # whose scale is fitted among the lines alone
        assert row.N == len(measured)
    assert found.variance["COMPONENT"].tolist() == ["a", "residual"]
    assert found.variance["SHARE_SE"].notna().all()


def test_unbalanced_replicates_are_weighted_in_epistasis(study, tmp_path):
    plots = trial(TRAIT, seed=2, kept=0.6)
    found = hpcgen.epistasis(study, plots, covar=plots, top=4, out=tmp_path / "x", **COVARIATES)
    fit = plot_level(plots, [])
    for row in found.table.itertuples():
        first, second = COPIES[int(row.ID1[1:])], COPIES[int(row.ID2[1:])]
        beta, se = fit(first, second, first * second)
        assert row.BETA == pytest.approx(beta, abs=1e-4)
        assert row.SE == pytest.approx(se, rel=0.1)
    run("report", tmp_path / "x")
    with pytest.raises(hpcgen.UsageError, match="not exchangeable"):
        hpcgen.epistasis(study, plots.drop(columns="site"), pheno_name="y", permutations=19)


@pytest.mark.slow
def test_weights_keep_p_values_true_where_plain_means_do_not():
    """Most carriers of these alleles are among the lines that were measured only once."""
    random = np.random.default_rng(0)
    counts = np.repeat([1, 12], [100, 300])
    frequencies = np.where(counts == 1, 0.2, 0.01)
    copies = np.vstack(
        [random.binomial(2, frequencies, (300, 400)), random.binomial(2, 0.3, (3000, 400))]
    )
    lines = np.repeat(np.arange(400), counts)
    values = 0.3 * random.normal(size=400)[lines] + random.normal(size=len(lines))
    plots = pd.DataFrame({"IID": lines.astype(str), "y": values})

    def mean_square(trait):
        table = hpcgen.lmm(copies, trait, kinship=centred_kinship(copies[300:])).table
        return table["STAT"][table["ID"].astype(int) < 300].mean()

    assert mean_square(plots) == pytest.approx(1, abs=0.25)
    assert mean_square(plots.groupby("IID", as_index=False).mean()) > 2


def test_covariates_of_lines_and_of_plots_in_tables_of_their_own(study):
    plots = trial(TRAIT, seed=3, kept=0.7)
    plots.loc[plots.index[:5], "y"] = np.nan
    plots.loc[plots.index[5:9], "site"] = None
    expected = hpcgen.lmm(study, plots.dropna(), covar=plots.dropna(), **COVARIATES).table

    paths = [study.with_name(name) for name in ("y.csv", "sites.csv", "heights.csv")]
    plots[["IID", "y"]].to_csv(paths[0], index=False)
    plots[["IID", "site"]].to_csv(paths[1], index=False)
    plots.groupby("IID")["height"].first().to_csv(paths[2])
    assert_frame_equal(hpcgen.lmm(study, paths[0], covar=paths[1:]).table, expected)

    plots[["IID", "site"]].sort_values("site").to_csv(paths[1], index=False)
    with pytest.raises(hpcgen.InputError, match="same rows in the same order"):
        hpcgen.lmm(study, paths[0], covar=paths[1:])


@pytest.mark.parametrize("design", ["balanced", "sites alike", "no such column"])
def test_a_site_may_be_left_out_where_no_bias_shows(study, design):
    plots = trial(TRAIT, seed=4, kept=1 if design == "balanced" else 0.7).drop(columns="line")
    if design == "sites alike":
        plots["y"] -= plots["site"].map({"north": 0, "south": 3, "west": -2})
    if design == "no such column":
        del plots["site"]
    assert hpcgen.predict(study, plots, pheno_name="y").summary["n_measurements"] == len(plots)


def test_lines_that_each_miss_one_site_need_the_sites(study):
    plots = trial(TRAIT, seed=4)
    skipped = np.array(["north", "south", "west"])[plots["line"] % 3]
    plots = plots[plots["site"] != skipped].drop(columns="line")
    with pytest.raises(hpcgen.InputError, match="differ by 'site'"):
        hpcgen.predict(study, plots, pheno_name="y")


def test_lines_that_each_have_one_site_need_the_sites(study):
    plots = pd.concat([trial(TRAIT, seed=seed) for seed in (4, 5)])
    own = np.array(["north", "south", "west"])[plots["line"] % 3]
    plots = plots[plots["site"] == own].drop(columns="line").rename(columns={"site": "Site_code"})
    with pytest.raises(hpcgen.InputError, match="differ by 'Site_code'"):
        hpcgen.predict(study, plots, pheno_name="y")
    hpcgen.predict(study, plots, covar=plots, pheno_name="y", covar_name="Site_code")


def test_blocks_that_are_numbered_anew_in_each_site(study):
    plots = trial(TRAIT, seed=4).drop(columns="line")
    random = np.random.default_rng(0)
    plots["block"] = random.choice(list("abcdef"), len(plots))
    joined = plots["site"] + "-" + plots["block"]
    plots["y"] += 3 * random.normal(size=18)[pd.factorize(joined)[0]]
    with pytest.raises(hpcgen.InputError, match="each combination of 'site' and 'block'"):
        hpcgen.predict(study, plots, covar=plots, pheno_name="y", covar_name="site,block")
    plots = plots.drop(columns="site").assign(block=joined)
    hpcgen.predict(study, plots, covar=plots, pheno_name="y", covar_name="block")


def test_what_repeated_measures_are_refused_or_doubted(study, tmp_path):
    plots = trial(TRAIT, seed=4, kept=0.7).drop(columns="line")
    plots["ill"] = (plots["y"] > 1).astype(int)
    plots.to_csv(tmp_path / "t.csv", index=False)
    line = "lmm", "--bfile", study, "--pheno", tmp_path / "t.csv", "--out", tmp_path / "x"
    assert "differ by 'site'" in refusal(*line, "--pheno-name", "y")
    sites = "--covar", tmp_path / "t.csv", "--covar-name", "site"
    run(*line, "--pheno-name", "y", *sites, "--categorical", "site")
    assert "--trait quantitative" in refusal(*line, "--pheno-name", "ill")
    run(*line, "--pheno-name", "ill", "--trait", "quantitative", *sites)
    iterative = "--pheno-name", "y", *sites, "--solver", "iterative"
    assert "--solver dense" in refusal(*line, *iterative, status=2)
    assert "Leave out --pheno" in refusal("convert", *line[1:], "--pheno-name", "y")

    plots[["IID", "y", "height"]].to_csv(tmp_path / "t.csv", index=False)
    assert "Name the trait with --pheno-name" in refusal(*line)
    mistyped = plots.drop(columns="site").drop_duplicates("IID").replace({"IID": {"s11": "s1"}})
    mistyped.to_csv(tmp_path / "t.csv", index=False)
    assert "no ID is mistyped" in run(*line, "--pheno-name", "y").stderr


def test_the_errors_of_the_joined_residual_match_its_scatter():
    kinship = centred_kinship(COPIES)
    root = np.linalg.cholesky(kinship / kinship.diagonal().mean() + 1e-9 * np.eye(100))
    random = np.random.default_rng(0)
    lines = np.repeat(np.arange(100), random.integers(1, 5, 100))
    of_lines = root @ random.normal(size=(100, 40)) + random.normal(size=(100, 40))
    plots = pd.DataFrame(of_lines[lines] + random.normal(size=(len(lines), 40))).add_prefix("y")
    found = hpcgen.lmm(COPIES, plots.assign(IID=lines.astype(str)), all_traits=True, no_scan=True)
    residuals = found.variance.query("COMPONENT == 'residual'")
    assert_allclose(residuals["VARIANCE"].mean(), 1 + np.mean(1 / np.bincount(lines)), rtol=0.15)
    assert_allclose(residuals["SE"].mean(), residuals["VARIANCE"].std(), rtol=0.3)

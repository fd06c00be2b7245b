"""hpcgen predict against the mixed model equations, solved plainly."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hpcgen
from tests import relatives
from tests.relatives import best_components, henderson, trial, trial_design, vanraden
from tests.support import ROOT, ending, exhaustive, refusal, result, run, same_bytes, slow, summary

COPIES, TRAIT, DEME = relatives.families(400, 24, 5, seed=3)
N = len(TRAIT)
KNOWN = np.flatnonzero(np.arange(N) % 6 > 0)
VALUES = np.where(np.isin(np.arange(N), KNOWN), 10 + TRAIT + DEME, np.nan)
X = np.column_stack([np.ones(N), DEME])
CLOSE = {"atol": 1e-4 * np.nanstd(VALUES), "rtol": 0}


def plainly(matrices, known, values=VALUES):
    """Return PREDICTED, each matrix's part, and the first one's SE and reliability."""
    among = [matrix[np.ix_(known, known)] for matrix in matrices]
    theta, _ = best_components(among, X[known], values[known])
    covariances = [weight * matrix for weight, matrix in zip(theta, matrices, strict=False)]
    fixed, parts, errors = henderson(values[known], X[known], known, covariances, theta[-1])
    return (
        X @ fixed + sum(parts),
        parts,
        np.sqrt(errors),
        1 - errors / (covariances[0].diagonal() + 1e-99),
    )


def test_one_kinship_with_a_covariate_and_samples_to_predict():
    found = hpcgen.predict(COPIES, VALUES, covar=DEME).table
    predicted, (gebv,), se, reliability = plainly([vanraden(COPIES)], KNOWN)
    assert " ".join(found) == "FID IID OBSERVED PREDICTED GEBV SE RELIABILITY"
    assert_array_equal(found["OBSERVED"], VALUES)
    assert_allclose(found.iloc[:, 3:].T, [predicted, gebv, se, reliability], **CLOSE)


def test_several_kinds():
    additive = vanraden(COPIES)
    centring = np.eye(N) - 1 / N
    matrices = {"a": additive, "aa": centring @ additive**2 @ centring}
    epistatic = np.linalg.cholesky(additive**2) @ np.random.default_rng(0).normal(size=N)
    values = VALUES + 0.7 * epistatic + np.random.default_rng(1).normal(size=N) * 0.7
    found = hpcgen.predict(COPIES, values, covar=DEME, kinship=matrices, folds=2)
    assert not found.variance["AT_BOUNDARY"].any()
    predicted, parts, *errors = plainly(list(matrices.values()), KNOWN, values)
    columns = ["PREDICTED", "GEBV", "a", "aa", "SE", "RELIABILITY"]
    assert_allclose(found.table[columns].T, [predicted, parts[0], *parts, *errors], **CLOSE)

    is_held_out = found.table["FOLD"] == "1"
    others = np.flatnonzero(found.table["FOLD"] == "2")
    predicted, *_ = plainly(list(matrices.values()), others, values)
    assert_allclose(found.table["CV_PREDICTED"][is_held_out], predicted[is_held_out], **CLOSE)


@pytest.mark.parametrize("n_folds", [3, 10])
def test_each_fold_is_predicted_by_a_whole_fit_of_the_others(n_folds):
    found = hpcgen.predict(COPIES, VALUES, covar=DEME, folds=n_folds)
    table = found.table
    assert np.ptp(table["FOLD"].value_counts()) <= 1
    assert_array_equal(table["CV_PREDICTED"].isna(), np.isnan(VALUES))
    for fold in "1", "3":
        is_held_out = (table["FOLD"] == fold).to_numpy()
        predicted, *_ = plainly([vanraden(COPIES)], KNOWN[~is_held_out[KNOWN]])
        assert_allclose(table["CV_PREDICTED"][is_held_out], predicted[is_held_out], **CLOSE)
    assert found.summary["cv_correlation"] == pytest.approx(
        table["OBSERVED"].corr(table["CV_PREDICTED"])
    )
    assert found.summary["cv_genetic_correlation"] < found.summary["cv_correlation"]


@pytest.mark.parametrize(
    "options",
    [
        {"folds": 10},
        {"folds": 3},
        slow({"folds": 3, "kinds": "a,aa"}),
        slow({"folds": 3, "solver": "iterative"}),
    ],
)
def test_changing_a_held_out_value_cannot_change_its_prediction(options):
    before = hpcgen.predict(COPIES, VALUES, covar=DEME, **options).table
    is_held_out = before["FOLD"] == "2"
    changed = np.where(is_held_out, 40 - 3 * VALUES, VALUES)
    after = hpcgen.predict(COPIES, changed, covar=DEME, **options).table
    assert_array_equal(after["CV_PREDICTED"][is_held_out], before["CV_PREDICTED"][is_held_out])
    assert (after["CV_PREDICTED"] != before["CV_PREDICTED"])[~is_held_out].all()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lines")
    family = [f"F{i // 40:02}" if i < 110 else None for i in range(N)]
    relatives.write_table(folder / "y.tsv", y=VALUES, deme=DEME, family=family)
    return relatives.write_study(folder, COPIES, TRAIT)


def test_unbalanced_replicates_give_the_model_of_all_the_plots(study):
    plots = trial(TRAIT[:100], seed=1, kept=0.6)
    options = {"pheno_name": "y", "covar_name": "site,height", "folds": 4}
    found = hpcgen.predict(study, plots, covar=plots, **options)
    lines, y, x = plots["line"].to_numpy(), plots["y"].to_numpy(), trial_design(plots)
    matrices = vanraden(COPIES), np.eye(N)
    theta, _ = best_components([matrix[np.ix_(lines, lines)] for matrix in matrices], x, y)
    covariances = [theta[0] * matrices[0], theta[1] * matrices[1]]
    fixed, (gebv, _), errors = henderson(y, x, lines, covariances, theta[2])

    facts = found.summary
    ours = (
        facts["variance_components"]["a"],
        facts["variance_of_lines"],
        facts["variance_within_lines"],
    )
    assert_allclose(ours, theta, atol=1e-4)
    assert_allclose(found.table[["GEBV", "SE"]].T, [gebv, np.sqrt(errors)], **CLOSE)
    assert found.table["PREDICTED"][N - 1] == pytest.approx(x.mean(0) @ fixed + gebv[-1], abs=1e-4)

    is_held_out = found.table["FOLD"] == "1"
    plots["y"] += np.where(is_held_out[lines], 5 * x[:, 2], 0)
    after = hpcgen.predict(study, plots, covar=plots, **options).table["CV_PREDICTED"]
    assert_array_equal(after[is_held_out], found.table["CV_PREDICTED"][is_held_out])
    with pytest.raises(hpcgen.InputError, match="rows must be in one fold"):
        hpcgen.predict(study, plots, covar=plots, pheno_name="y", covar_name="site", fold="site")


def test_a_missing_or_new_covariate_is_taken_at_its_mean():
    site = np.where(DEME, "north", "south").astype(object)
    site[0], site[6], site[7] = None, "east", None
    found = hpcgen.predict(COPIES, VALUES, covar=pd.DataFrame({"site": site})).table
    fixed = found["PREDICTED"] - found["GEBV"]
    assert np.isnan(found["OBSERVED"][7])
    assert_allclose(fixed[[0, 6, 7]], fixed[found["OBSERVED"].notna()].mean())


def test_conditions_and_components_are_covariates(study):
    pcs = hpcgen.pca(study, components=2).table.filter(like="PC").to_numpy()
    covariates = np.column_stack([pcs, COPIES[4], COPIES[4] == 1])
    by_hand = hpcgen.predict(study, VALUES, covar=covariates, numeric="2").table
    found = hpcgen.predict(study, VALUES, pcs=2, condition="v4").table
    assert_allclose(found.iloc[:, 3:], by_hand.iloc[:, 3:], atol=1e-5)


def test_a_sample_that_a_given_kinship_lacks_has_an_empty_row(study):
    kinship = hpcgen.kinship(study, estimator="vanraden", remove=["s2"])
    found = hpcgen.predict(study, VALUES, kinship=kinship, remove=["s5"]).table.set_index("IID")
    assert found.index[found["GEBV"].isna()].tolist() == ["s2"]
    assert len(found) == N - 1


def test_a_trait_that_is_not_inherited_says_so():
    eigenvectors = np.linalg.eigh(vanraden(COPIES))[1]
    found = hpcgen.predict(COPIES, eigenvectors[:, 1:30].sum(axis=1), folds=5)
    assert not found.table[["GEBV", "SE", "RELIABILITY"]].any(axis=None)
    assert "every GEBV is 0" in found.summary["finding"]
    assert "no better than chance" in found.summary["finding"]


@pytest.mark.parametrize("n_families", [60, exhaustive(300)])
def test_the_iterative_solver_is_close_to_the_dense_one(n_families):
    copies, trait, deme = relatives.families(1500, n_families, 5, seed=4, missing=0.01)
    values = np.where(np.arange(len(trait)) % 4, trait, np.nan)
    dense, found = (
        hpcgen.predict(copies, values, covar=deme, folds=3, solver=solver)
        for solver in ("dense", "iterative")
    )
    assert found.summary["solver"] == "iterative"
    assert_allclose(found.variance["VARIANCE"], dense.variance["VARIANCE"], rtol=0.05)
    for column in "PREDICTED", "GEBV", "CV_PREDICTED":
        assert_allclose(found.table[column], dense.table[column], atol=0.1)
    noise = found.summary["reliability_noise"]
    assert (noise > 0) == (len(trait) > 1024)
    gap = (found.table["RELIABILITY"] - dense.table["RELIABILITY"]).std()
    assert noise / 1.5 <= gap < 1.5 * noise + 0.003


def line_for(study):
    table = study.with_name("y.tsv")
    return "predict", "--bfile", study, "--pheno", table, "--covar", table, "--covar-name", "deme"


def test_the_command_with_named_folds_and_its_report(study, tmp_path):
    out = tmp_path / "x"
    for _ in range(2):  # the second replaces the first
        run(*line_for(study), "--fold", "family", "--out", out)
    table = result(out)
    assert table["IID"].tolist() == [f"s{i}" for i in range(N)]
    assert list(summary(out)["cv_correlation_by_fold"]) == ["F00", "F01", "F02"]
    assert table["CV_PREDICTED"][110:].isna().all()
    predicted, *_ = plainly([vanraden(COPIES)], KNOWN[KNOWN >= 40])
    assert_allclose(table["CV_PREDICTED"][KNOWN[:30]], predicted[KNOWN[:30]], **CLOSE)

    run("report", out)
    page = ending(out, ".html").read_text()
    best = table["IID"][table["GEBV"].idxmax()]
    assert f">{best}<" in page[page.index("The highest lines") : page.index("The lowest lines")]
    assert ending(out, ".predictions.png").exists()
    assert "Time:" in run(*line_for(study), "--folds", 5, "--dry-run", "--out", out).stdout
    assert "more than the 100" in refusal(*line_for(study), "--folds", 101, "--out", out, status=2)


STOPS_IN_A_FOLD = """
import os, signal, time
from hpcgen.cli.main import main
from hpcgen.methods.prediction.training import Measured
without, calls = Measured.without, []
def stopping(*arguments):
    calls.append(1)
    if len(calls) == 2:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.5)
    return without(*arguments)
Measured.without = stopping
main()
"""


@pytest.mark.mpi
@pytest.mark.parametrize("options", ["", slow("--solver iterative"), exhaustive("--kinds a,aa")])
def test_a_stopped_run_resumes_on_two_ranks_with_the_same_bytes(study, tmp_path, options):
    line = *line_for(study), *options.split(), "--folds", 7, "--threads", 1, "--out"
    run(*line, tmp_path / "plain")
    run(*line, tmp_path / "x", status=75, program=("-c", STOPS_IN_A_FOLD))
    assert "the folds" in refusal(*line, tmp_path / "x", "--seed", 2)
    assert "Resuming" in run(*line, tmp_path / "x", ranks=2).stdout
    assert same_bytes(tmp_path / "x", tmp_path / "plain")
    assert not ending(tmp_path / "x", ".parts").exists()


def test_rrblups_values():
    """The file has the output of mixed.solve(y, K=A.mat(M), X=X, SE=TRUE) in rrBLUP 4.6.3."""
    theirs = json.loads((ROOT / "tests/data/rrblup.json").read_text())
    found = hpcgen.predict(COPIES, VALUES, covar=DEME)
    assert_allclose(found.table[["GEBV", "SE"]].T, [theirs["u"], theirs["u.SE"]], **CLOSE)
    assert_allclose(found.variance["VARIANCE"], [theirs["Vu"], theirs["Ve"]], rtol=1e-3)


@pytest.mark.parametrize("folds_of_checks", ["AA", "AB"])
def test_an_augmented_trial_is_validated_against_means_at_the_mean_site(study, folds_of_checks):
    """Two checks grow at all four sites, and every other line at one."""
    rng = np.random.default_rng(5)
    lines = np.r_[[0] * 4, [1] * 4, 2:N]
    sites = np.r_[0:4, 0:4, rng.integers(4, size=N - 2)]
    y = TRAIT[lines] + 5.0 * sites + rng.normal(size=len(lines))
    folds = np.array([*folds_of_checks, *rng.choice(list("ABCDE"), N - 2)])
    plots = pd.DataFrame({"IID": [f"s{i}" for i in lines], "y": y, "fold": folds[lines]})
    plots["site"] = [f"site{k}" for k in sites]
    options = {"pheno_name": "y", "covar_name": "site", "fold": "fold"}
    found = hpcgen.predict(study, plots, covar=plots, **options)

    x = np.eye(4)[sites]
    matrices = vanraden(COPIES), np.eye(N)

    def fit(rows):
        among = [matrix[np.ix_(lines[rows], lines[rows])] for matrix in matrices]
        theta, _ = best_components(among, x[rows], y[rows])
        covariances = [theta[0] * matrices[0], theta[1] * matrices[1]]
        return henderson(y[rows], x[rows], lines[rows], covariances, theta[2])[:2]

    effects, _ = fit(np.arange(len(y)))
    corrected = np.bincount(lines, y - (x - x.mean(axis=0)) @ effects) / np.bincount(lines)
    assert_allclose(found.table["OBSERVED"], corrected, atol=1e-3)
    effects, (gebv, _) = fit(folds[lines] != "A")
    expected = x.mean(axis=0) @ effects + gebv
    assert_allclose(found.table["CV_PREDICTED"][folds == "A"], expected[folds == "A"], atol=1e-3)
    assert "cv_genetic_correlation" not in found.summary


def test_components_count_as_genotypes_in_the_verdict(study):
    found = hpcgen.predict(study, VALUES + 3 * DEME, pcs=3, folds=5).summary
    assert found["cv_correlation"] > 0.5
    assert "chance" not in found["finding"]


def test_a_constant_in_a_kinship_changes_no_reliability():
    plain, shifted = (
        hpcgen.predict(COPIES, VALUES, kinship=vanraden(COPIES) + constant).table.iloc[:, 3:]
        for constant in (0, 3)
    )
    assert_allclose(shifted, plain, **CLOSE)


@pytest.mark.slow
def test_a_trait_of_one_site_and_one_of_no_usable_scale_among_others(study):
    plots = pd.concat([trial(TRAIT[:100], seed, kept=0.8) for seed in (1, 2)], ignore_index=True)
    plots["early"] = plots["y"].where(plots["site"] == plots["site"][0])
    options = {"covar": plots, "covar_name": "site"}
    both = hpcgen.predict(study, plots, pheno_name="y,early", **options).table
    alone = hpcgen.predict(study, plots, pheno_name="early").table
    assert_allclose(both["GEBV"][both["TRAIT"] == "early"], alone["GEBV"], **CLOSE)

    traits = pd.DataFrame({"y": VALUES, "tiny": VALUES * 1e-200})
    assert hpcgen.predict(COPIES, traits, all_traits=True).summary["failed_traits"] == ["tiny"]


SAYS_BLAS_THREADS = """
import threadpoolctl
from hpcgen.cli.main import main
from hpcgen.methods.lmm import lapack
invert = lapack.invert_triangle
def saying(*arguments):
    most = max(library["num_threads"] for library in threadpoolctl.threadpool_info())
    print(f"threads {most}\\n", end="")  # in one write, since two threads may print at once
    return invert(*arguments)
lapack.invert_triangle = saying
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("command", ["predict --folds 2", "lmm --kinds a,aa"])
def test_scipys_blas_has_one_thread_in_every_fit(study, tmp_path, command):
    line = *command.split(), *line_for(study)[1:], "--out", tmp_path / "x"
    said = run(*line, program=("-c", SAYS_BLAS_THREADS)).stdout.splitlines()
    assert {line for line in said if line.startswith("threads")} == {"threads 1"}

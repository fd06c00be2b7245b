"""Mixed models against GEMMA, PATOWAS and the reference fits of the mice."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support import SHARED, needs_shared, result, run, summary

DATA, EXPECTED = SHARED / "kinship/data/mice", SHARED / "kinship/expected/mice"
MOUSE = Path("/usr/share/doc/gemma/example/mouse_hs1940")  # from gemma-doc
SIX = "a,d,aa,ad,da,dd"
KMC = "--estimator", "kmc"
MCH = "--bfile", DATA / "mice", "--pheno", DATA / "mice.pheno", "--pheno-name", "MCH"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(name):
    return pd.read_csv(EXPECTED / name, sep="\t")


@needs_shared
@pytest.mark.parametrize(("name", "sex"), [("mice", ""), ("mice_miss", ""), ("mice", "_sex")])
def test_gemmas_scans(name, sex):
    options = ["--bfile", DATA / name, "--kinship", EXPECTED / f"{name}.gemma.cXX.txt.gz"]
    if sex:
        covariates = pd.read_csv(DATA / "mice.fam", sep=r"\s+", header=None)[[0, 1]]
        covariates[2] = np.loadtxt(DATA / "mice.gemma_covar.txt")[:, 1]
        covariates.to_csv("covar", sep=" ", header=False, index=False)
        options += ["--covar", "covar"]
    expected = table(f"{name}.gemma_lmm{sex}.assoc.txt.gz")
    for test in ("wald", "lrt", "score"):
        run("lmm", *options, "--test", test, "--out", "x")
        found = result("x").set_index("ID").loc[expected["rs"]]
        np.testing.assert_allclose(found["P_NOMINAL"], expected[f"p_{test}"], rtol=1e-5)
    np.testing.assert_allclose(found["BETA"], expected["beta"], atol=1e-6)
    np.testing.assert_allclose(found["SE"], expected["se"], rtol=1e-6)


@needs_shared
@pytest.mark.parametrize("trait", ["CD8", "MCH"])
def test_the_reml_fits(trait):
    for model, rows in table("mice.reml.tsv").query("trait == @trait").groupby("model"):
        kinds = (
            () if model == "gemma_c" else ("--kinds", model.replace("+", ","), "--estimator", "kmc")
        )
        run("lmm", *MCH[:-1], trait, *kinds, "--no-scan", "--out", "x")
        found = pd.read_csv("x.variance.tsv", sep="\t")
        np.testing.assert_allclose(found["VARIANCE"], rows["variance"], atol=1e-6)
        np.testing.assert_allclose(found["SE"], rows["se"], atol=2e-6)
        assert found["AT_BOUNDARY"].tolist() == rows["se"].isna().tolist()
        assert summary("x")["reml_loglik"] == pytest.approx(rows["reml_loglik"].iloc[0], abs=1e-6)


@needs_shared
@pytest.mark.slow
def test_the_scans_under_six_matrices():
    run("kinship", "--bfile", DATA / "mice", "--kinds", SIX, *KMC, "--out", "k")
    expected = table("mice.MCH.p3d.tsv")
    for df, columns in (
        (2, {"P_NOMINAL": "ad_p", "DF": "ad_df"}),
        (1, {"BETA": "beta", "SE": "se", "P_NOMINAL": "p"}),
    ):
        run("lmm", *MCH, "--kinship", "k.h5", "--df", df, "--out", "x")
        found = result("x").set_index("ID").loc[expected["variant"]]
        np.testing.assert_allclose(
            found[list(columns)], expected[list(columns.values())], 1e-5, 1e-7
        )
    assert summary("x")["lambda_gc"] == pytest.approx(0.9607, abs=1e-4)

    for df, name in (1, "aa"), (4, "epi"):
        listed = "--pairs", DATA / "mice.pairs.txt", "--df", df
        run("epistasis", *MCH, "--kinship", "k.h5", *listed, "--out", "x")
        expected = table("mice.MCH.pairs.tsv").query(f"{name}_df > 0")
        found = result("x").set_index(["ID1", "ID2"])
        assert len(found) == len(expected) == 200 - summary("x")["n_skipped"]["rank_deficient"]
        found = found.loc[list(zip(expected["variant1"], expected["variant2"], strict=True))]
        assert found["DF"].tolist() == expected[f"{name}_df"].tolist()
        np.testing.assert_allclose(found["P_NOMINAL"], expected[f"{name}_p"], rtol=1e-5)
        np.testing.assert_allclose(found["STAT"] / found["DF"], expected[f"{name}_F"], 1e-5, 1e-8)
        if df == 1:
            np.testing.assert_allclose(
                found[["BETA", "SE"]], expected[["aa_beta", "aa_se"]], 1e-5, 1e-7
            )


@needs_shared
@pytest.mark.parametrize(
    ("kinds", "n_hits", "best"), [("a", 174, 2.31113e-6), (SIX, 115, 3.09571e-6)]
)
@pytest.mark.slow
def test_the_whole_two_dimensional_scan(kinds, n_hits, best):
    run("kinship", "--bfile", DATA / "mice", "--kinds", kinds, "--estimator", "kmc", "--out", "k")
    run("epistasis", *MCH, "--kinship", "k.h5", "--screen-p", 1, "--nominal", "--out", "x")
    assert (len(result("x")), summary("x")["n_skipped"]["rank_deficient"]) == (n_hits, 2216)
    assert result("x")["P"][0] == pytest.approx(best, rel=1e-5)
    run("epistasis", *MCH, "--kinship", "k.h5", "--nominal", "--out", "screened")
    pd.testing.assert_series_equal(result("screened")["P"], result("x")["P"])


@needs_shared
@pytest.mark.slow
def test_patowas_refers_the_same_statistics_to_chi_square():
    run("kinship", "--bfile", DATA / "mice", "--kinds", "a,aa", *KMC, "--out", "k")
    ids = pd.read_csv(DATA / "mice.bim", sep=r"\s+", header=None)[1].to_numpy()
    run("lmm", *MCH, "--kinship", "k", "--out", "x")
    peer_components = np.loadtxt(EXPECTED / "mice.MCH.patowas_vc.csv", delimiter=",", skiprows=1)
    assert list(summary("x")["variance_components"].values()) == pytest.approx(
        peer_components, abs=6e-6
    )
    places, p = np.loadtxt(EXPECTED / "mice.MCH.patowas_1d.csv", delimiter=",").T
    found = result("x").set_index("ID")["STAT"][ids[places.astype(int) - 1]]
    np.testing.assert_allclose(stats.chi2.sf(found, 1), p, rtol=1e-4)

    peer_pairs = np.loadtxt(EXPECTED / "mice.MCH.patowas_2d.csv", delimiter=",")
    np.savetxt("pairs", pairs := ids[peer_pairs[:, :2].astype(int) - 1], "%s")
    run("epistasis", *MCH, "--kinship", "k", "--pairs", "pairs", "--out", "x")
    found = result("x").set_index(["ID1", "ID2"])["STAT"][list(map(tuple, pairs))]
    np.testing.assert_allclose(stats.chi2.sf(found, 1), peer_pairs[:, 2], rtol=1e-4)


@pytest.mark.skipif(not MOUSE.with_suffix(".bed.gz").exists(), reason="gemma-doc is absent")
@pytest.mark.slow
def test_gemmas_figures_for_the_whole_mouse_study():
    for suffix in ("bed", "bim", "fam"):
        Path(f"m.{suffix}").write_bytes(gzip.decompress(Path(f"{MOUSE}.{suffix}.gz").read_bytes()))
    run("lmm", "--bfile", "m", "--maf", 0.01, "--out", "x")
    facts, top = summary("x"), result("x").iloc[0]
    assert (facts["n_samples"], facts["n_results"], top["ID"]) == (1410, 10768, "mCV22965443")
    found = facts["pve"], *facts["variance_components"].values(), top["BETA"], top["SE"]
    assert found == pytest.approx((0.609672, 1.47914, 0.340552, 0.4481877, 0.05226897), rel=4e-6)
    assert top["P_NOMINAL"] == pytest.approx(
        2.577727e-17, rel=1e-4, abs=0
    )  # GEMMA's, at λ = 3.929012
    # At the root of the REML score, λ = 3.92904243, found with numpy and scipy's brentq.
    assert top["P_NOMINAL"] == pytest.approx(2.57783727e-17, rel=1e-6, abs=0)
    assert facts["pve_se"] == pytest.approx(0.033, abs=0.001)  # GEMMA's

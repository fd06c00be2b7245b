"""hpcgen lmm against scipy and statsmodels, and what it refuses."""

import shutil
import subprocess

import h5py
import numpy as np
import pandas as pd
import pyarrow
import pytest

from tests import relatives
from tests.relatives import centred_kinship, imputed, last_term, write_table
from tests.support import refusal, result, run, same_bytes, summary

N = 120


@pytest.fixture
def study(tmp_path, monkeypatch):
    copies, trait, deme = relatives.families(600, 20, 6, seed=1, missing=0.02)
    relatives.write_study(tmp_path, copies, trait := trait + deme + np.sin(np.arange(N) ** 2))
    age = np.random.default_rng(0).normal(50, 9, N)
    write_table(tmp_path / "covar", AGE=age, SITE=np.array(["north", "south"])[deme])
    monkeypatch.chdir(tmp_path)
    return copies, trait, np.column_stack([np.ones(N), age, deme])


def lmm(*options, out="x", **how):
    return run("lmm", "--bfile", "study", *options, "--out", out, **how)


def refused(*options, **how):
    return refusal("lmm", "--bfile", "study", *options, "--out", "x", **how)


def test_the_exact_scan_fits_the_variances_again_with_each_marker(study):
    (copies, y, x), kinship = study, centred_kinship(study[0])
    lmm("--covar", "covar")
    facts, found = summary("x"), result("x")
    theta, best = relatives.best_components([kinship], x, y)
    assert list(facts["variance_components"].values()) == pytest.approx(theta, rel=1e-4)
    assert facts["reml_loglik"] == pytest.approx(best, abs=1e-5)
    assert facts["pve"] == pytest.approx(1 / (1 + N * theta[1] / theta[0] / kinship.trace()), 1e-4)
    assert list(found) == "CHR POS ID A1 A2 FREQ N BETA SE STAT P LOG10P P_NOMINAL".split()
    assert found["P"].is_monotonic_increasing
    for row in found.iloc[[0, 1, 300]].itertuples():
        calls = copies[int(row.ID[1:])]
        design = np.column_stack([x, imputed(calls, calls >= 0)])
        components = relatives.best_components([kinship], design, y)[0]
        expected = last_term(y, design.T, components[0] * kinship + components[1] * np.eye(N))
        assert (row.BETA, row.SE, row.P_NOMINAL) == pytest.approx(expected, rel=2e-4)
        assert (calls >= 0).sum() == row.N


def test_several_matrices_from_a_file_or_computed(study):
    copies, y, x = study
    run("kinship", "--bfile", "study", "--kinds", "a,d,aa", "--out", "k")
    lmm("--covar", "covar", "--kinship", "k", "--kinds", "a,aa")
    lmm("--covar", "covar", "--kinds", "a,aa", out="computed")
    pd.testing.assert_frame_equal(result("x"), result("computed"), rtol=1e-6)
    with h5py.File("k.h5") as file:
        matrices = [file[f"kinship/{kind}"][:] for kind in ("a", "aa")]
    theta = np.array(list(summary("x")["variance_components"].values()))
    best = relatives.best_components(matrices, x, y)[1]
    assert relatives.likelihood(theta, matrices, x, y) > best - 1e-4
    covariance = theta[0] * matrices[0] + theta[1] * matrices[1] + theta[2] * np.eye(N)
    for row in result("x").iloc[::150].itertuples():
        calls = copies[int(row.ID[1:])]
        expected = last_term(y, [*x.T, imputed(calls, calls >= 0)], covariance)
        assert (row.BETA, row.SE, row.P_NOMINAL) == pytest.approx(expected, rel=1e-5)
    assert "has no kind dd" in refused("--kinship", "k", "--kinds", "dd")


def test_loco_is_a_scan_of_each_chromosome_under_the_others_and_resumes(study):
    lmm("--loco", "--chr", "1-3", "--threads", 1)
    run("kinship", "--bfile", "study", "--chr", "1,3-6", "--estimator", "gemma", "--out", "k")
    lmm("--chr", 2, "--kinship", "k.h5", out="second")
    found = result("x").query("CHR == 2").reset_index(drop=True)
    pd.testing.assert_frame_equal(found, result("second"), rtol=1e-4)
    variances = pd.read_csv("x.variance.tsv", sep="\t")
    assert variances["LEFT_OUT"].tolist()[::2] == ["none", "1", "2", "3"]

    for ranks in (1, 2):
        lmm("--loco", "--chr", "1-3", "--time-limit", 0, out="y", ranks=ranks, status=75)
    done = lmm("--loco", "--chr", "1-3", "--test", "lrt", out="y", status=1)
    assert "differs in: --test" in done.stderr
    lmm("--loco", "--chr", "1-3", out="y", ranks=3)
    assert same_bytes("x", "y")


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        ("gcta", "k"),
        ("gcta", "k.grm.id"),
        ("gemma", "k.cXX.txt"),
        ("csv", "k.csv"),
        ("plink", "k.rel"),
    ],
)
def test_other_programs_files_are_matched_by_id(study, tmp_path, layout, name):
    """The kinship has all samples, and the study is a shuffled part of them."""
    run("kinship", "--bfile", "study", "--estimator", "gemma", "--format", layout, "--out", "k")
    order, (copies, y, x) = np.random.default_rng(0).permutation(N)[:100], study
    relatives.write_study(tmp_path, copies[:, order], y[order])
    (tmp_path / "study.fam").write_text("".join(f"f{i} s{i} 0 0 1 {y[i]}\n" for i in order))
    lmm("--kinship", name, "--no-scan")
    kinship = centred_kinship(copies)[np.ix_(order, order)]
    theta = relatives.best_components([kinship], x[:100, :1], y[order])[0]
    assert list(summary("x")["variance_components"].values()) == pytest.approx(theta, rel=1e-3)
    assert not (tmp_path / "x.tsv").exists()


def test_bad_matrices_are_named(study, tmp_path):
    kinship = centred_kinship(study[0])
    np.savetxt("small.txt", kinship[:9, :9])
    assert "small.txt has 9 columns" in refused("--kinship", "small.txt")
    noise = np.random.default_rng(0).normal(size=(N, N))
    np.savetxt("bad.txt", kinship + noise + noise.T + np.eye(N))
    (tmp_path / "bad.id").write_text("".join(f"s{i}\n" for i in range(N)))
    assert "bad.txt is not positive semidefinite" in refused("--kinship", "bad.txt")
    assert not (tmp_path / "x.parts").exists()
    np.savetxt("mild.txt", kinship + 0.008 * (noise + noise.T))
    assert "are taken as 0" in lmm("--kinship", "mild.txt").stderr
    np.savetxt("lopsided.txt", np.tril(kinship))
    assert "not symmetric" in refused("--kinship", "lopsided.txt")

    np.savetxt("k.txt", kinship[2:, 2:])
    (tmp_path / "k.id").write_text("".join(f"f{i} s{i}\n" for i in range(2, N)))
    assert "lacks 2 samples, left out: 's0', 's1'" in lmm("--kinship", "k.txt").stderr
    (tmp_path / "k.id").write_text("".join(f"f{i} other{i}\n" for i in range(2, N)))
    assert "'f2 other2'" in refused("--kinship", "k.txt")


def test_bad_covariates_are_named(study):
    _, y, x = study
    columns = {"AGE": x[:, 1], "DEME": x[:, 2], "SUM": x[:, 1] + 2 * x[:, 2], "ONE": 1.1, "Y": y}
    write_table("covar", **columns)
    for names, message in (
        ("AGE,DEME,SUM", "'SUM' is collinear with 'AGE', 'DEME'"),
        ("AGE,ONE", "'ONE' is constant"),
        ("AGE,Y", "the trait follows exactly from 'Y'"),
        ("SEX", "has no column 'SEX'"),
    ):
        assert message in refused("--covar", "covar", "--covar-name", names)


def test_a_fit_that_does_not_converge_is_refused(study):
    hasty = "import hpcgen.methods.lmm.reml as r, hpcgen.cli.main as m; r.MOST_STEPS = 1; m.main()"
    assert "does not converge: the variances of a" in refused(program=("-c", hasty))


def test_the_limit_on_samples_is_stated(study):
    assert "allows 114 samples" in refused("--memory", "512K", status=2)
    assert "allows up to 5,181 samples" in (done := lmm("--memory", "1G", "--dry-run")).stdout
    assert "600 rows" in done.stdout


def test_a_binary_trait_is_labelled(study):
    write_table("cases", CASE=1 + (study[1] > 0.5))
    assert "linear approximation" in lmm("--pheno", "cases", "--nominal").stderr
    assert "Firth's logistic test guards P" in lmm("--pheno", "cases").stdout
    assert "linear approximation" in summary("x")["model"]


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="PLINK is absent")
def test_every_layout_of_plinks(study):
    found = []
    for flags, name in (
        ("--make-grm-bin", "k.grm.bin"),
        ("--make-grm-gz", "k.grm.gz"),
        ("--make-rel gz", "k.rel.gz"),
        ("--make-rel square bin", "k.rel.bin"),
    ):
        subprocess.run(f"plink1.9 --bfile study {flags} --out k".split(), check=True)
        lmm("--kinship", name, "--no-scan")
        found.append(summary("x")["pve"])
    assert found == pytest.approx([found[0]] * 4, rel=1e-4)


@pytest.mark.parametrize("packing", ["gz", "zst"])
def test_a_compressed_kinship_is_matched_by_its_ids(study, tmp_path, packing):
    run("kinship", "--bfile", "study", "--format", "plink", "--out", "k")
    run("kinship", "--bfile", "study", "--out", "square")
    lmm("--kinship", "square.h5", "--no-scan")
    expected, ids = summary("x")["pve"], (tmp_path / "k.rel.id").read_text().splitlines(True)
    (tmp_path / "z.rel.id").write_text("".join(ids[:-N] + ids[-N:][::-1]))
    with pyarrow.output_stream(f"z.rel.{packing}") as file:
        np.savetxt(file, h5py.File("square.h5")["kinship/a"][()][::-1, ::-1])
    lmm("--kinship", f"z.rel.{packing}", "--no-scan")
    assert summary("x")["pve"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("row", ["1", "1 {}", "{}.5 0.1"])
def test_gemmas_tables_are_refused_for_their_lack_of_ids(study, tmp_path, row):
    (tmp_path / "table").write_text("".join(row.format(i % 2) + "\n" for i in range(N)))
    assert "table has no IDs" in refused("--covar", "table")


@pytest.mark.parametrize("form", ["gcta", "csv", "plink", "gemma"])
@pytest.mark.slow
def test_our_own_lists_of_samples_are_read_back_whatever_the_ids(tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    odd = ['"open', '"both"', 'in"side', "a,b", "a;b", "=1+1", "#1", "with space", "'x"]
    names = [*odd, *(f"s{i}" for i in range(31))]
    random = np.random.default_rng(0)
    calls = pd.DataFrame(random.binomial(2, 0.4, (90, 40)), columns=names).rename_axis("SNP")
    calls.to_csv("calls", sep="\t")
    pd.DataFrame({"IID": names, "y": random.normal(size=40)}).to_csv("traits", index=False)
    for name in ("h5", form):
        run("kinship", "--matrix", "calls", "--estimator", "gemma", "--format", name, "--out", "k")
    (listing,) = tmp_path.glob("k.*.id")
    (matrix,) = tmp_path.glob({"gcta": "k.grm.bin", "gemma": "k.cXX.txt"}.get(form, listing.stem))
    fit = "lmm", "--matrix", "calls", "--pheno", "traits"
    run(*fit, "--kinship", "k.h5", "--out", "x")
    run(*fit, "--kinship", matrix, "--keep", listing, "--out", "y")
    assert summary("y")["n_samples"] == 40
    np.testing.assert_allclose(result("y")["P"], result("x")["P"], rtol=1e-3)

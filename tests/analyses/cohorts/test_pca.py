"""hpcgen pca beside PLINK 2, and --pcs beside its file."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hpcgen
from tests.support import read_copies, refusal, result, run, slow, summary


def vectors(prefix):
    return pd.read_csv(f"{prefix}.eigenvec", sep="\t")


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink2")
def test_the_files_are_plink_2s(siblings):
    options = "--bfile", str(siblings), "--maf", "0.25", "--chr", "1-8"
    subprocess.run(["plink2", *options, "--pca", "6", "meanimpute", "--out", "plink"], check=True)
    run("pca", *options, "--components", 6, "--out", "x")

    found, expected = vectors("x"), vectors("plink")
    assert list(found) == list(expected)
    pd.testing.assert_frame_equal(found[["#FID", "IID"]], expected[["#FID", "IID"]])
    np.testing.assert_allclose(np.loadtxt("x.eigenval"), np.loadtxt("plink.eigenval"), rtol=1e-3)
    defined = sorted(set(range(1, 7)) - set(summary("x")["undefined_components"]))
    assert len(defined) > 1
    for name in (f"PC{number}" for number in defined):
        assert abs(found[name] @ expected[name]) > 0.9999


def test_its_own_files_are_replaced_and_another_programs_are_not(siblings):
    for n_components in 3, 2:
        run("pca", "--bfile", siblings, "--components", n_components, "--out", "x")
    assert list(vectors("x")) == ["#FID", "IID", "PC1", "PC2"]
    shutil.copy("x.eigenvec", "plink.eigenvec")
    assert "plink.eigenvec" in refusal("pca", "--bfile", siblings, "--out", "plink", status=2)


def test_the_report_shows_the_samples_and_what_is_not_defined(siblings):
    run("pca", "--bfile", siblings, "--components", 20, "--out", "x")
    run("report", "x")
    first, *_ = summary("x")["undefined_components"]
    assert f"within 1%: PC{first}" in Path("x.html").read_text()
    assert Path("x.components.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    "line",
    [
        "lmm --chr 2",
        slow("epistasis --chr 2 --top 20"),
        slow("epistasis --chr 2 --top 20 --pheno-name CASE"),
    ],
)
def test_pcs_gives_what_the_file_gives_as_covariates(siblings, line):
    run("pca", "--bfile", siblings, "--components", 2, "--out", "pcs")
    line = *line.split(), "--bfile", siblings, "--pheno", siblings.parent / "traits"
    run(*line, "--covar", "pcs.eigenvec", "--out", "given")
    run(*line, "--pcs", 2, "--out", "computed")
    assert (
        "already hold PC2"
        in run(*line, "--pcs", 2, "--covar", "pcs.eigenvec", "--out", "both").stdout
    )
    for name in "computed", "both":
        pd.testing.assert_frame_equal(result(name).head(9), result("given").head(9), rtol=1e-3)


def test_the_function_returns_covariates(siblings):
    found = hpcgen.pca(siblings, components=2)
    of_array = hpcgen.pca(read_copies(siblings), components=2).table
    np.testing.assert_array_equal(found.table["PC1"], of_array["PC1"])
    given, computed = (
        hpcgen.lmm(siblings, no_scan=True, **how) for how in ({"covar": found.table}, {"pcs": 2})
    )
    assert given.summary["pve"] == pytest.approx(computed.summary["pve"], rel=1e-5)

"""The iterative solver beside the dense one, and the kinship of the whole genome under --chr."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hpcgen
from hpcgen.analyses.cohorts import choosing
from hpcgen.methods.cohorts import thinning
from tests.analyses.lmm.test_peers import MOUSE
from tests.relatives import families, write_study, write_table
from tests.support import (
    exhaustive,
    linked_variants,
    read_copies,
    refusal,
    result,
    run,
    slow,
    summary,
)

SOLVERS = "dense", "iterative"


def both_solvers(*arguments, keys="ID"):
    for solver in SOLVERS:
        run(*arguments, "--solver", solver, "--out", solver)
    return result("dense").merge(result("iterative"), on=keys, suffixes=("", "_2"), how="outer")


def assert_alike(table):
    assert table["STAT"].corr(table["STAT_2"]) > 0.99
    assert table["STAT_2"].mean() == pytest.approx(table["STAT"].mean(), rel=0.05)
    dense, iterative = map(summary, SOLVERS)
    assert (dense["solver"], iterative["solver"]) == SOLVERS
    assert abs(iterative["pve"] - dense["pve"]) < 0.5 * dense["pve_se"]
    assert iterative["pve_se"] == pytest.approx(dense["pve_se"], rel=0.05)
    assert iterative["variance_components"] == pytest.approx(dense["variance_components"], rel=0.1)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--loco --covar {}/covariates --condition v3",
        slow("--df 2 --estimator gcta-meanimpute"),
        slow("--loco --pheno {}/traits --pheno-name CASE --test score --estimator vanraden"),
        slow("--test lrt --pcs 2 --estimator gemma-standardized"),
    ],
)
def test_single_variants(siblings, options):
    table = both_solvers("lmm", "--bfile", siblings, *options.format(siblings.parent).split())
    assert_alike(table)
    assert table["P"].isna().equals(table["P_2"].isna())
    assert not table["P"].isna().any()
    assert table["LOG10P"].corr(table["LOG10P_2"]) > 0.99


@pytest.mark.skipif(not MOUSE.with_suffix(".bed.gz").exists(), reason="gemma-doc is absent")
@pytest.mark.parametrize("options", [slow(""), exhaustive("--loco")])
def test_the_mice(options):
    for suffix in ("bed", "bim", "fam"):
        Path(f"m.{suffix}").write_bytes(gzip.decompress(Path(f"{MOUSE}.{suffix}.gz").read_bytes()))
    assert_alike(both_solvers("lmm", "--bfile", "m", *options.split()))


@pytest.mark.parametrize("options", ["", slow("--pheno {}/traits --pheno-name CASE")])
def test_pairs(siblings, options):
    options = options.format(siblings.parent).split()
    search = "epistasis", "--bfile", siblings, "--mixed", "--chr", "3,9", "--p-max", 0.01
    table = both_solvers(*search, *options, keys=["ID1", "ID2"])

    assert_alike(table.dropna())
    assert not table[table["P"] < 0.003]["P_2"].isna().any()
    dense, iterative = (pd.read_csv(f"{name}.clumps.tsv", sep="\t").iloc[0] for name in SOLVERS)
    for best in dense, iterative:
        assert best[["ID1", "ID2", "VERDICT"]].tolist() == ["v250", "v850", "interaction"]
    assert np.log(iterative["P_EXACT"]) == pytest.approx(np.log(dense["P_NOMINAL"]), rel=0.01)
    assert summary("iterative")["n_kinship_variants"] == 1200


@pytest.mark.slow
def test_a_computed_kinship_is_the_one_that_a_file_would_give(siblings):
    run("kinship", "--bfile", siblings, "--estimator", "gemma", "--out", "k")
    search = "epistasis", "--bfile", siblings, "--chr", 3, "--top", 50
    run(*search, "--kinship", "k.h5", "--out", "given")
    run(*search, "--mixed", "--out", "computed")
    pd.testing.assert_frame_equal(result("computed"), result("given"), rtol=1e-4)


def test_a_single_variant_that_mimics_a_pair_is_found_out():
    random = np.random.default_rng(4)
    copies, trait, _ = families(600, 250, 4, seed=4)
    haplotypes = random.random((2, 2, 1000)) < 0.45
    copies[[300, 302]] = haplotypes.sum(axis=1)
    copies[301] = haplotypes.all(axis=0).sum(axis=0)
    write_study(Path(), copies, trait + 2 * copies[301])
    run(*"epistasis --bfile study --mixed --solver iterative --chr 4 --out x".split())
    clumps = pd.read_csv("x.clumps.tsv", sep="\t")
    assert "interaction" not in set(clumps["VERDICT"])
    assert clumps.iloc[0]["CONDITIONED_ON"].startswith("v301")


def test_plots_of_the_same_lines_keep_their_power_and_missing_calls_make_no_finding():
    random = np.random.default_rng(1)
    lines = 2 * (random.random((400, 150)) < random.uniform(0.2, 0.5, (400, 1)))
    genes = random.normal(size=400) @ lines
    copies = lines.repeat(8, axis=1).astype(np.int8)
    trait = (genes / genes.std() + 0.5 * lines[7]).repeat(8) + 0.5 * random.normal(size=1200)
    copies[20::20][random.random((19, 1200)) < 0.1] = -1
    write_study(Path(), copies, trait)

    table = both_solvers("lmm", "--bfile", "study").set_index("ID")

    assert table.loc["v7", "LOG10P_2"] > 0.6 * table.loc["v7", "LOG10P"] > 3
    assert table["LOG10P_2"].sum() > 0.8 * table["LOG10P"].sum()
    assert table["LOG10P_2"][table["N"] < 1200].mean() < 0.7  # chance gives 0.43


def test_a_small_chromosome_with_a_major_gene_gets_variances_of_its_own(siblings):
    copies = read_copies(siblings)
    noise = np.random.default_rng(0).normal(size=copies.shape[1])
    write_table(Path("major"), TRAIT=4 * copies[150].clip(0) + noise)
    line = "lmm", "--bfile", siblings, "--pheno", "major", "--loco", "--chr", 2
    table = both_solvers(*line).query("ID != 'v150'")
    assert table["STAT_2"].mean() == pytest.approx(table["STAT"].mean(), rel=0.05)
    shares = pd.read_csv("iterative.variance.tsv", sep="\t").query("COMPONENT == 'a'")["SHARE"]
    assert shares.iloc[1] < 0.8 * shares.iloc[0]


@pytest.mark.slow
def test_the_warning_of_inflation_names_the_option_that_cures_it():
    copies, trait, _ = families(500, 12, 40, seed=1)
    write_study(Path(), copies, trait)
    search = "epistasis", "--bfile", "study", "--out", "x"
    (cure,) = re.findall(r"too small.* Add (\S+)\.", run(*search).stderr)
    inflation = summary("x")["lambda_gc"]
    run(*search, cure)
    assert summary("x")["lambda_gc"] - 1 < (inflation - 1) / 2


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n_variants", [300, slow(1200)])  # whose chromosomes borrow a fit
def test_one_chromosome_gets_the_whole_runs_rows(solver, n_variants):
    copies, trait, _ = families(n_variants, 60, 4, seed=2, missing=0.01)
    write_study(Path(), copies, trait)
    line = f"lmm --bfile study --loco --solver {solver} --pcs 1 --mind 0.015".split()
    run(*line, "--out", "whole")
    run(*line, "--chr", 2, "--out", "one")
    header, *rows = Path("whole.tsv").read_text().splitlines()
    assert Path("one.tsv").read_text().splitlines() == [
        header,
        *(r for r in rows if r[:2] == "2\t"),
    ]
    assert summary("one")["n_variants_dropped"]["chr"] == n_variants - 100


def test_auto_goes_by_the_datas_shape(monkeypatch):
    copies, trait, _ = families(150, 30, 4, seed=2)

    def solver(copies, **options):
        return hpcgen.lmm(copies, trait, no_scan=True, **options).summary["solver"]

    assert solver(copies) == "dense"
    assert choosing.is_large(2000, 60_000, searches_pairs=True)
    assert not choosing.is_large(2000, 60_000, searches_pairs=False)
    monkeypatch.setattr(choosing, "MOST_DENSE_SAMPLES", 119)
    assert solver(copies) == "iterative"
    assert solver(copies[:99]) == solver(copies, kinds="a,d") == "dense"
    assert solver(copies, estimator="ibs") == solver(copies, solver="dense") == "dense"


def test_very_many_variants_are_thinned_for_the_kinship_but_all_are_tested(monkeypatch):
    monkeypatch.setattr(thinning, "MOST_VARIANTS", 1000)
    monkeypatch.setattr(thinning, "THINNED", 800)
    copies, trait, _ = families(600, 100, 4, seed=2)
    whole = hpcgen.lmm(copies, trait, solver="iterative")
    thinned = hpcgen.lmm(copies.repeat(2, axis=0), trait, solver="iterative")
    assert 600 <= thinned.summary["n_kinship_variants"] < 605
    assert thinned.summary["pve"] == pytest.approx(whole.summary["pve"], abs=0.005)
    np.testing.assert_allclose(
        thinned.table["STAT"][::2], whole.table["STAT"], rtol=0.08, atol=0.05
    )


@pytest.mark.parametrize("unit", [1e-80, 1e80])
def test_the_traits_unit_does_not_matter(unit):
    copies, trait, _ = families(150, 50, 4, seed=2)
    trait += copies[3] * copies[9]
    for analyse, options in (hpcgen.lmm, {}), (hpcgen.epistasis, {"mixed": True}):
        plain, scaled = (
            analyse(copies, values, solver="iterative", **options).table.head(3)
            for values in (trait, unit * (trait + 1000))
        )
        np.testing.assert_allclose(scaled["LOG10P"], plain["LOG10P"], rtol=2e-3)
        np.testing.assert_allclose(scaled["BETA"], unit * plain["BETA"], rtol=2e-3)


@pytest.mark.parametrize(
    ("line", "cause", "cured"),
    [
        ("lmm --solver iterative --kinds a,d", "leave out --kinds", "lmm --solver iterative"),
        (
            "lmm --solver iterative --estimator gcta",
            "among .*gcta-meanimpute",
            "lmm --solver iterative --estimator gcta-meanimpute",
        ),
        (
            "lmm --solver iterative --extract few",
            "30 autosomal.*dense",
            "lmm --solver dense --extract few",
        ),
        (
            "epistasis --mixed --extract few",
            "30 autosomal.*looser filters",
            "epistasis --mixed --chr 1",
        ),
        (
            "epistasis --solver dense --chr 1",
            "Add --mixed",
            "epistasis --solver dense --chr 1 --mixed",
        ),
        (
            "epistasis --estimator su --chr 1",
            "Add that",
            "epistasis --estimator su --chr 1 --mixed",
        ),
        (
            "epistasis --mixed --test boost --chr 1",
            "--test linear",
            "epistasis --mixed --test linear --chr 1",
        ),
    ],
)
@pytest.mark.one_in(3)
def test_a_refusal_names_a_cure_that_works(siblings, line, cause, cured):
    Path("few").write_text("".join(f"v{i}\n" for i in range(30)))
    common = "--bfile", siblings, "--quiet", "--out", "x"
    failed = run(*line.split(), *common, status=None)
    assert failed.returncode in (1, 2)
    assert re.search(cause, failed.stderr)
    run(*cured.split(), *common)


@pytest.mark.slow
def test_too_little_memory_is_refused_at_once_and_the_least_gives_the_same_bytes():
    copies = linked_variants(4100, 6000, seed=1)
    write_study(Path(), copies, copies[5] + np.random.default_rng(0).normal(size=6000))
    line = "lmm", "--bfile", "study", "--no-scan", "--threads", 1
    assert "iterative needs far less" in refusal(
        *line, "--solver", "dense", "--memory", "1G", "--out", "x", "--quiet", status=2
    )
    message = refusal(*line, "--memory", "32M", "--out", "x", "--quiet", status=2)
    (least,) = re.findall(r"Give --memory (\S+)", message)
    assert "read again for each product" in run(*line, "--memory", least, "--out", "x").stdout
    assert "read again" not in run(*line, "--out", "y").stdout
    assert Path("x.variance.tsv").read_bytes() == Path("y.variance.tsv").read_bytes()

    forecast = "lmm", "--bfile", "study", "--pcs", 100, "--dry-run", "--quiet", "--out", "z"
    (least,) = re.findall(r"Give --memory (\S+)", refusal(*forecast, "--memory", "30M", status=2))
    run(*forecast, "--memory", least)


@pytest.mark.parametrize(
    "line", ["lmm --loco --solver iterative", "epistasis --mixed --pcs 2", "pca"]
)
def test_a_dry_run_forecasts_the_fit_and_makes_none(siblings, line):
    done = run(*line.split(), "--bfile", siblings, "--dry-run", "--out", "x")
    assert re.search(r"Time: +about", done.stdout)
    assert "with the kinship" not in done.stdout
    assert not Path("x.parts").exists()

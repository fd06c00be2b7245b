"""Commands that share an --out lose none of each other's files."""

from pathlib import Path

import pytest

from tests.support import refusal, run, summary

SEARCH = "epistasis --bfile study --top 9"


@pytest.fixture(autouse=True)
def folder(small, monkeypatch):
    monkeypatch.chdir(small.parent)


def into(prefix, line):
    return run(*line.split(), "--out", prefix)


def contents(prefix):
    """By suffix, but for the log."""
    paths = (path for path in Path().glob(f"{prefix}.*") if path.suffix != ".log")
    return {path.name.removeprefix(prefix): path.read_bytes() for path in paths}


def test_convert_leaves_an_analysis_whole():
    into("x", SEARCH)
    before = contents("x")
    for _ in range(2):
        assert "x.convert.json" in into("x", "convert --bfile study").stdout
    assert contents("x").items() > before.items()
    assert summary("x.convert")["n_variants"] == 12
    run("report", "x")
    into("x", SEARCH)
    assert "hpcgen convert" in Path("x.log").read_text()


def test_a_simulations_summary_outlasts_its_analysis():
    for seed in (1, 2):
        into("s", f"simulate genotypes --samples 99 --variants 30 --seed {seed}")
        simulated = summary("s")
        assert not into("s", "epistasis --bfile s --top 9").stderr.count("simulate")
        assert (summary("s.simulate-genotypes"), simulated["seed"]) == (simulated, seed)
        assert summary("s")["analysis"] == "epistasis"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (f"{SEARCH} --phase 1/2", "similarity --bfile study --metric ccc"),
        ("similarity --bfile study --metric ccc --histogram --phase 1/2", SEARCH),
        ("lmm --bfile study --solver dense", "kinship --bfile study"),
        ("kinship --bfile study", "lmm --bfile study --kinship x.h5"),
        ("smurf cv --data e.h5 --parts 2 --trees 2", SEARCH),
        (SEARCH, "smurf cv --data e.h5 --parts 2 --trees 2"),
    ],
)
@pytest.mark.one_in(3)
def test_another_analysis_is_kept_under_its_name(first, second):
    into("e", "simulate imbalanced --rows 2000")
    into("x", first)
    before, kept = contents("x"), "x." + first.split(" --")[0].replace(" ", "-")
    before.pop(".h5", None)
    assert f"kept under the prefix {kept}." in into("x", second).stderr
    assert "kept under" not in into("x", second).stderr
    assert contents(kept) == before
    run("report", kept)


def test_what_is_kept_replaces_no_run_of_that_name():
    into("x.epistasis", SEARCH)
    before = contents("x.epistasis")
    into("x", SEARCH)
    assert "x.epistasis2" in into("x", "kinship --bfile study").stderr
    assert contents("x.epistasis") == before


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("kinship --bfile study", "convert --bfile study"),
        ("convert --bfile study", "kinship --bfile study"),
        ("simulate matrix", "convert --bfile study"),
    ],
)
def test_another_commands_data_is_not_replaced(first, second):
    for _ in range(2):
        into("x", first)
    before = contents("x")
    assert "would overwrite x.h5" in refusal(*second.split(), "--out", "x", status=2)
    assert contents("x") == before


@pytest.mark.parametrize("no_table", ["lmm --bfile study --no-scan", "smurf train --data e.h5"])
def test_a_run_without_a_table_is_not_given_anothers(no_table):
    into("e", "simulate imbalanced --rows 2000")
    tables = {}
    for line in ("lmm --bfile study --solver dense", SEARCH):
        into("x", line)
        tables[f"x.{line.split()[0]}.tsv"] = Path("x.tsv").read_bytes()
    into("x", no_table)
    into("x", "similarity --bfile study --metric ccc")
    assert {name: Path(name).read_bytes() for name in tables} == tables
    assert not Path("x.smurf-train.tsv").exists()


def test_a_scan_outlasts_a_fit_without_one():
    into("x", "lmm --bfile study --solver dense")
    scan = Path("x.tsv").read_bytes()
    into("x", "lmm --bfile study --no-scan")
    into("x", SEARCH)
    assert Path("x.lmm.tsv").read_bytes() == scan


@pytest.mark.slow
def test_gather_keeps_what_it_gathered_of_another_analysis():
    before = {}
    for line in (SEARCH, "similarity --bfile study --metric ccc"):
        into("p", f"{line} --phase 1/1")
        into("x", "gather p")
        assert "kept under" not in into("x", "gather p").stderr
        before[line.split()[0]] = [Path(f"x.{suffix}").read_bytes() for suffix in ("tsv", "json")]
    into("x", "lmm --bfile study --solver dense")
    for name, files in before.items():
        assert [contents(f"x.gather-{name}")[suffix] for suffix in (".tsv", ".json")] == files
    run("report", "x.gather-epistasis")


def test_a_kept_summary_is_not_paired_with_an_older_table():
    for line in (SEARCH, "lmm --bfile study --solver dense", f"{SEARCH} --test boost"):
        into("x", line)
    Path("x.tsv").unlink()
    into("x", "lmm --bfile study --solver dense")
    assert summary("x.epistasis")["test"] == "boost"
    assert not Path("x.epistasis.tsv").exists()

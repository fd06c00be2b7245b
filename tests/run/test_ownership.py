"""--out replaces hpcgen's own earlier results, and never a file of the user's."""

import base64
import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import hpcgen
from tests.support import DATA, refusal, run

TRAITS = b"FID\tIID\theight\nf0\ts0\t1.5\n"
SEARCH = "epistasis --bfile study --top 9"
NETWORK = "similarity --bfile study --metric ccc --top 9"
FORESTS = "--data rare.h5 --parts 2 --trees 2"
PLINK_LOG = b"PLINK v1.90b6.26 64-bit (2 Apr 2022)\nOptions in effect:\n  --make-bed\n"

# Each command, with all the files that it writes beside its summary and log.
WRITTEN = {
    f"{SEARCH} --phase 1/2": ".tsv .clumps.tsv .plots.h5 .phase.h5",
    "epistasis --bfile study --order 3 --test k2 --permutations 3": ".tsv .clumps.tsv",
    "epistasis --bfile study --plink-output": ".epi.cc .epi.cc.summary",
    f"{NETWORK} --histogram": ".tsv .histogram.tsv",
    "kinship --bfile study": ".h5 .plots.h5",
    "kinship --bfile study --format gcta": ".grm.bin .grm.N.bin .grm.id",
    "kinship --bfile study --format csv --kinds a,d": ".a.csv .d.csv .d.csv.id",
    "kinship --bfile study --format plink --estimator king": ".king .king.bin .king.id",
    "lmm --bfile study --solver dense --df 2": ".tsv .variance.tsv .plots.h5",
    f"smurf cv {FORESTS} --importances": ".tsv .importances.tsv",
    f"smurf tune {FORESTS} --folds 3 --k 2,3": ".h5 .trials.tsv",
    "convert --bfile study": ".h5",
    "simulate genotypes --samples 9 --variants 9": ".bed .bim .fam",
    "simulate matrix": ".h5",
}


@pytest.fixture(autouse=True)
def folder(small, monkeypatch):
    monkeypatch.chdir(small.parent)
    run("simulate", "imbalanced", "--rows", 1500, "--out", "rare")


def into_x(line, **options):
    return run(*line.split(), "--out", "x", **options)


def files():
    """The bytes of every file in the folder, but for the logs."""
    paths = (path for path in Path().iterdir() if path.is_file() and path.suffix != ".log")
    return {path.name: path.read_bytes() for path in paths}


def assert_refused(line, name):
    before = files()
    done = into_x(line, status=2)
    assert f"would overwrite {name}," in done.stderr
    assert files() == before
    assert not Path("x.parts").exists()
    return done


@pytest.mark.parametrize(("line", "suffixes"), WRITTEN.items())
@pytest.mark.one_in(3)
def test_a_users_file_is_refused_and_our_own_is_replaced(line, suffixes):
    paths = [Path(f"x{suffix}") for suffix in (*suffixes.split(), ".json")]
    for path in paths:
        path.write_bytes(TRAITS)
        done = assert_refused(line, path.name)
        assert not done.stdout or ".epi." in path.name  # whose name depends on the trait
        path.unlink()
    into_x(line)
    into_x(line)
    for path in paths[:-1]:  # an earlier run is no licence to replace what was saved since
        ours = path.read_bytes()
        path.write_bytes(TRAITS)
        assert path.name in into_x(line, status=2).stderr
        assert path.read_bytes() == TRAITS
        path.write_bytes(ours)


def test_files_that_only_resemble_ours():
    with h5py.File("x.h5", "w") as file:
        file.attrs["format"], file["values"] = "my own", np.eye(3)
    assert_refused("kinship --bfile study", "x.h5")
    Path("x.json").write_text(json.dumps({"version": "1", "command": "plink --bfile x"}, indent=2))
    assert_refused(SEARCH, "x.json")
    Path("x.json").unlink()
    Path("x.tsv").write_text("ID1\tID2\tVALUE\na\tb\t1\n")
    assert_refused(NETWORK, "x.tsv")
    assert_refused(NETWORK, "x.tsv")  # the refusal has left nothing that vouches for it


def test_a_result_with_a_column_added_is_the_users():
    into_x(SEARCH)
    Path("x.tsv").write_text(Path("x.tsv").read_text().replace("\n", "\tGENE\n"))
    assert_refused(SEARCH, "x.tsv")


def test_rows_that_a_user_picked_from_a_result_are_the_users():
    run(*SEARCH.split(), "--out", "all")
    Path("x.tsv").write_text("".join(Path("all.tsv").read_text().splitlines(keepends=True)[:3]))
    for line in (SEARCH, "lmm --bfile study --solver dense"):
        assert_refused(line, "x.tsv")


@pytest.mark.parametrize("log", [b"", PLINK_LOG], ids=["a shell's", "PLINK's"])
def test_exports_stay_ours_if_the_log_is_overwritten(log):
    for _ in range(3):
        into_x("kinship --bfile study --format gcta")
        Path("x.log").write_bytes(log)


def test_plinks_matrix_in_the_place_of_an_export_of_version_0_1_0():
    for path in (DATA / "0.1.0" / "results").glob("gcta.*"):
        shutil.copy(path, f"x{path.name.removeprefix('gcta')}")
    Path("x.log").write_bytes(PLINK_LOG)
    later = Path("x.json").stat().st_mtime + 0.5
    os.utime("x.grm.bin", (later, later))
    for _ in range(2):
        done = into_x("kinship --bfile study --format gcta", status=2)
        assert "would overwrite x.grm.bin" in done.stderr
        into_x(SEARCH)


def test_empty_files_and_our_own_damaged_ones_are_replaced():
    into_x("convert --bfile study")
    whole = Path("x.h5").read_bytes()
    for start in (whole[:0], whole[:2000]):
        Path("x.h5").write_bytes(start)
        into_x("convert --bfile study")
        assert Path("x.h5").read_bytes() == whole


def test_a_file_that_the_command_does_not_write_is_no_obstacle():
    for name in ("x.tsv", "x.epi.qt"):
        Path(name).write_bytes(TRAITS)
    into_x("lmm --bfile study --no-scan")
    into_x(f"smurf train {FORESTS}")
    assert Path("x.tsv").read_bytes() == TRAITS
    Path("x.tsv").unlink()
    into_x("epistasis --bfile study --plink-output")
    assert Path("x.epi.qt").read_bytes() == TRAITS


def test_plinks_log_is_left_alone():
    Path("x.log").write_bytes(PLINK_LOG)
    for _ in range(3):
        assert "x.hpcgen.log" in into_x("kinship --bfile study --format gcta").stdout
    assert Path("x.log").read_bytes() == PLINK_LOG
    assert Path("x.hpcgen.log").read_text().count("Done in") == 1


def test_exports_stay_ours_after_other_commands():
    lines = [f"kinship --bfile study --format {name}" for name in ("csv", "gcta", "gemma")]
    for line in (*lines, SEARCH, *lines):
        into_x(line)
    Path("x.grm.bin").write_bytes(bytes(Path("x.grm.bin").stat().st_size))  # as GCTA's would be
    assert_refused(lines[1], "x.grm.bin")


def test_keeping_another_commands_results_replaces_no_file_of_the_users():
    into_x(SEARCH)
    into_x("kinship --bfile study")
    Path("x.epistasis.tsv").unlink()  # which is a second name of x.tsv
    Path("x.epistasis.tsv").write_bytes(TRAITS)
    into_x(SEARCH)
    assert "x.epistasis2" in into_x("kinship --bfile study").stderr
    assert Path("x.epistasis.tsv").read_bytes() == TRAITS


def test_a_users_folder_with_the_name_of_the_parts():
    Path("x.parts").mkdir()
    Path("x.parts/notes.json").write_text("{}")
    assert "x.parts/notes.json" in refusal(*SEARCH.split(), "--out", "x", status=2)
    assert Path("x.parts/notes.json").read_text() == "{}"


SAVED_MEANWHILE = """
from pathlib import Path
from hpcgen.cli.main import main
from hpcgen.runtime.checkpoint import Checkpoint
search = Checkpoint.search
Checkpoint.search = lambda *a, **k: Path("x.tsv").write_text("mine") and search(*a, **k)
main()
"""


def test_a_file_that_is_saved_during_the_run_is_kept_and_so_is_the_work():
    assert "x.tsv" in into_x(SEARCH, program=("-c", SAVED_MEANWHILE), status=2).stderr
    assert Path("x.tsv").read_text() == "mine"
    Path("x.tsv").rename("mine.tsv")
    assert "(100.0%) done" in into_x(SEARCH).stdout


def test_parsmurfs_file_of_predictions():
    config = {"data": {"dataFile": "rare.h5", "outFile": "out.txt"}, "folds": {"nFolds": 2}}
    Path("config.json").write_text(json.dumps(config))
    for _ in range(2):
        run("smurf", "--config", "config.json")
    Path("out.txt").write_text("0.1\t0.9\n")
    assert "out.txt" in refusal("smurf", "--config", "config.json", status=2)


def test_a_report_replaces_only_its_own_page_and_figures():
    into_x(NETWORK)
    for name in ("x.html", "x.kept.png"):
        Path(name).write_bytes(b"\x89PNG of the user's")
        before = files()
        assert name in refusal("report", "x", status=2)
        assert files() == before
        Path(name).unlink()
    run("report", "x")
    Path("x.html").unlink()
    run("report", "x")

    # The figures of version 0.1.0 bear no mark, but its page holds each of them.
    figure, page = Path("x.kept.png").read_bytes(), Path("x.html").read_bytes()
    unmarked = figure.replace(b"hpcgen, with", b"            ")
    Path("x.kept.png").write_bytes(unmarked)
    Path("x.html").write_bytes(page.replace(*map(base64.b64encode, (figure, unmarked))))
    run("report", "x")


def test_the_python_functions_refuse_too():
    Path("x.tsv").write_bytes(TRAITS)
    with pytest.raises(hpcgen.UsageError, match=r"x\.tsv"):
        hpcgen.epistasis("study", out="x")


@pytest.mark.parametrize(
    ("prefix", "line"),
    [
        ("gcta", "kinship --bfile study --format gcta"),
        ("csv", "kinship --bfile study --format csv"),
        ("king", "kinship --bfile study --format plink --estimator king"),
        ("edges", f"{NETWORK} --histogram"),
        ("scan", "lmm --bfile study --solver dense"),
    ],
)
def test_the_results_of_version_0_1_0_are_replaced(prefix, line):
    released = list((DATA / "0.1.0" / "results").glob(f"{prefix}.*"))
    for path in released:
        shutil.copy(path, f"x{path.name.removeprefix(prefix)}")
    if prefix == "csv":
        Path("x.csv").rename("ours")
        Path("x.csv").write_bytes(TRAITS)
        assert_refused(line, "x.csv")
        Path("ours").replace("x.csv")
    into_x(line)
    for path in released:
        assert Path(f"x{path.name.removeprefix(prefix)}").read_bytes() != path.read_bytes()

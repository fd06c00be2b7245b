"""The advice on phases, reports, outputs and resources leads to the result of a faultless run."""

import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from hpcgen.errors import StoppedEarly
from hpcgen.runtime.checkpoint import Checkpoint
from tests import support
from tests.cli.following import follow, refusal, run
from tests.kernels.cuda.launching import needs_compiler, on_gpu
from tests.support import random_study, result, same_bytes, summary, write_fileset

SEARCH = "epistasis --bfile s --p-max 1"
NETWORK = "similarity --bfile s --metric ccc"


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """Writes the fileset s, and the result of a plain search as `whole`."""
    monkeypatch.chdir(tmp_path)
    write_fileset("s", *random_study(12, 200, seed=1, maf=(0.3, 0.5)))
    run(f"{SEARCH} --out whole")


def leave_unfinished(line):
    """Run a command, and stop it when it has made its plan."""

    def stop(*arguments, **keywords):
        raise StoppedEarly("Stopped.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "search", stop)
        assert refusal(line) == "Stopped."


def assert_whole(prefix="x"):
    assert same_bytes(prefix, "whole")
    assert Path(f"{prefix}.clumps.tsv").read_bytes() == Path("whole.clumps.tsv").read_bytes()


SECOND = f"{SEARCH} --phase 2/2 --out b"


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda: run(f"{SECOND} --top 5"), "run it again with the other's options"),
        (lambda: run(f"{SECOND} --clump-r2 0.9"), "--clump options. Run them with the same"),
        (lambda: run(SECOND) or cut_short("b.phase.h5"), "Run that phase again"),
        (lambda: leave_unfinished(SECOND), "Run its command again, and then gather"),
    ],
    ids=["other job", "other clumps", "damaged", "unfinished"],
)
def test_running_a_phase_again(spoil, advice):
    run(f"{SEARCH} --phase 1/2 --out a")
    spoil()
    assert advice in refusal("gather a b")
    run(SECOND)
    run("gather a b")
    assert_whole()


def drop_last_line(name):
    lines = Path(name).read_text().splitlines(keepends=True)
    Path(name).write_text("".join(lines[:-1]))


def cut_short(name):
    Path(name).write_bytes(Path(name).read_bytes()[:3000])


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--phase 2/2", "are both phase 2. Leave one out"),
        ("--phase 2/3", "Leave one out, or run it again"),
        ("", "Name only runs with --phase"),
    ],
)
def test_leaving_out_what_is_no_phase_of_the_job(options, advice):
    run(f"{SEARCH} --phase 1/2 --out a")
    run(SECOND)
    run(f"{SEARCH} {options} --out c")
    follow("gather a b [c|]", advice)
    assert_whole()


def test_running_the_missing_phases():
    run(f"{SEARCH} --phase 2/3 --out p2")
    advice = re.search(r": (.*)\. Run each with (--phase I/\d+),", refusal("gather p2"))
    for number in advice[1].split(", "):
        run(f"{SEARCH} {advice[2].replace('I', number)} --out p{number}")
    run("gather p1 p2 p3")
    assert_whole()


def test_restoring_a_phases_table():
    run(f"{SEARCH} --phase 1/1 --out a")
    shutil.copy("a.tsv", "backup")
    drop_last_line("a.tsv")
    assert "Restore it" in refusal("gather a")
    shutil.copy("backup", "a.tsv")
    run("gather a")
    assert_whole()


def test_a_phases_table_with_a_column_added():
    phase = f"{SEARCH} --phase 1/1 --out a"
    run(phase)
    result("a").assign(GENE="unknown").to_csv("a.tsv", sep="\t", index=False)
    assert "move it away and run that phase again" in refusal("gather a")
    assert "would overwrite a.tsv" in refusal(phase)  # which is why it must be moved
    Path("a.tsv").rename("edited.tsv")
    run(phase)
    run("gather a")
    assert_whole()


@pytest.mark.parametrize("option", ["--replicate", ""])
def test_phases_that_differ_in_replicate(option):
    Path("pairs").write_text("v0 v1\nv2 v5\nv3 v9\n")
    listed = f"{SEARCH} --pairs pairs"
    run(f"{listed} {option} --out whole")
    run(f"{listed} --phase 1/2 --out a --replicate")
    run(f"{listed} --phase 2/2 --out b")
    assert "Run them all with it, or without" in refusal("gather a b")
    run(f"{listed} --phase 1/2 --out a {option}")
    run(f"{listed} --phase 2/2 --out b {option}")
    run("gather a b")
    assert_whole()
    assert summary("x")["bonferroni"] == summary("whole")["bonferroni"]


def report(prefix="x"):
    """Make a report, and return its page."""
    run(f"report {prefix} --out {prefix}")
    return Path(f"{prefix}.html").read_text()


def test_reporting_on_an_unfinished_run():
    leave_unfinished(NETWORK)
    assert "Run its command again, and then report" in refusal("report x")
    run(NETWORK)
    assert f"hpcgen {NETWORK}" in report()


def test_reporting_on_what_is_no_analysis():
    run("convert --bfile s --out converted")
    run(f"{NETWORK} --out edges")
    follow("report [converted|edges]", "Give the --out of epistasis, similarity")
    assert f"hpcgen {NETWORK}" in Path("x.html").read_text()


def test_reporting_on_files_of_different_runs():
    run(SEARCH)
    shutil.copy("whole.tsv", "x.clumps.tsv")
    assert "Move any that you have changed away, and run the analysis again" in refusal("report x")
    Path("x.clumps.tsv").rename("changed.tsv")
    run(SEARCH)
    assert f"hpcgen {SEARCH}" in report()
    assert_whole()


@pytest.mark.parametrize(
    "edit",
    [lambda table: table.assign(NOTE="good"), lambda table: table.drop(columns="VALUE")],
    ids=["a column added", "a column removed"],
)
def test_reporting_on_a_table_that_was_edited(edit):
    run(NETWORK)
    edit(result("x")).to_csv("x.tsv", sep="\t", index=False)
    message = refusal("report x")
    assert re.search("Move .* away, and run the analysis again", message)
    assert "would overwrite x.tsv" in refusal(NETWORK)  # which is why it must be moved
    Path("x.tsv").rename("edited.tsv")
    run(NETWORK)
    assert f"hpcgen {NETWORK}" in report()


def test_reporting_without_the_data_of_the_figures():
    run(SEARCH)
    Path("x.plots.h5").unlink()
    assert "Run the analysis again for its figures" in report()
    assert not Path("x.qq.png").exists()
    run(SEARCH)
    assert "Run the analysis again" not in report()
    assert Path("x.qq.png").exists()


def test_reporting_on_a_phase():
    run(f"{NETWORK} --phase 1/2 --out a")
    assert "joins them" in report("a")
    run(f"{NETWORK} --phase 2/2 --out b")
    run("gather a b")
    assert "joins them" not in report()


@pytest.mark.parametrize(
    ("obstacle", "advice"),
    [
        ("y.tsv", "Choose another --out, or move that file away"),
        ("y.tsv y.json", "Choose another --out, or move those files away"),
        ("y.parts", "move that file away, or choose another --out"),
    ],
)
def test_files_of_the_users_in_the_way(obstacle, advice):
    names = obstacle.split()
    for name in names:
        Path(name).write_text("mine")
    follow(f"{SEARCH} --out [y|x]", advice)
    assert_whole()

    for name in names:
        assert Path(name).read_text() == "mine"
        Path(name).rename(f"moved-{name}")
    run(f"{SEARCH} --out y")
    assert_whole("y")


def test_a_folder_with_the_name_of_an_output():
    Path("y.tsv").mkdir()
    follow(f"{SEARCH} --out [y|x]", "is a folder, so it cannot be written. Choose another --out")
    assert_whole()


def test_creating_the_output_folder():
    assert "Create it" in refusal(f"{SEARCH} --out new/x")
    Path("new").mkdir()
    run(f"{SEARCH} --out new/x")
    assert_whole("new/x")


def test_an_output_that_is_an_input():
    Path("y.tsv").write_text(everything := "".join(f"v{i}\n" for i in range(12)))
    follow(f"{SEARCH} --extract y.tsv --out [y|x]", "the input y.tsv. Choose another --out")
    assert_whole()
    assert Path("y.tsv").read_text() == everything


def test_another_commands_data_in_the_way():
    run("kinship --bfile s --out y")
    follow("convert --bfile s --out [y|x]", "Choose another --out, or remove that file")
    Path("y.h5").unlink()
    run("convert --bfile s --out y")
    run("epistasis --h5 y.h5 --p-max 1 --out z")
    assert_whole("z")


@pytest.mark.parametrize(
    ("cure", "prefix"), [("--out y", "y"), ("--restart", "x")], ids=["elsewhere", "restart"]
)
def test_unfinished_work_of_another_run(cure, prefix):
    leave_unfinished(f"{SEARCH} --top 5")
    follow(
        f"{SEARCH} [|{cure}]", "Repeat the first command, choose another --out, or add --restart"
    )
    assert_whole(prefix)
    run(f"{SEARCH} --top 5")
    assert result("x").equals(result("whole")[:5])


def test_raising_the_memory_for_more_threads():
    search = f"{SEARCH} --threads 4 --memory"
    least = re.search(r"Give --memory (\d+M)", refusal(f"{search} 1K"))[1]
    run(f"{search} {least}")
    assert "of 4 threads: raise --memory" in Path("x.log").read_text()
    assert_whole()
    run(f"{search} 1G")
    assert "raise --memory" not in Path("x.log").read_text()
    assert_whole()


@needs_compiler
@pytest.mark.slow
def test_a_gpu_with_too_little_memory():
    little = """
from hpcgen.run.budget import Budget
most_threads = Budget.most_threads
def on_a_full_gpu(budget, *arguments):
    if budget.device.name != "cpu":
        budget.device.memory = 1
    return most_threads(budget, *arguments)
Budget.most_threads = on_a_full_gpu
"""
    line = *SEARCH.split(), "--out", "x"
    assert "Free some, or add --device cpu" in support.refusal(*line, **on_gpu(then=little))
    support.run(*line, "--device", "cpu", **on_gpu(then=little))
    assert_whole()
    support.run(*line, **on_gpu())
    assert summary("x")["device"] == "cuda"
    assert_whole()


def test_running_again_after_the_lock_was_lost(monkeypatch):
    search = Checkpoint.search

    def search_and_lose_the_lock(*arguments, **keywords):
        findings = search(*arguments, **keywords)
        Path(".x.lock").unlink(missing_ok=True)
        return findings

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "search", search_and_lose_the_lock)
        assert "If there is none, run the same command again" in refusal(SEARCH)
    assert not Path("x.tsv").exists()
    run(SEARCH)
    assert_whole()


def test_raising_p_max_to_see_all_that_is_significant():
    write_fileset("s", *random_study(10, 200, seed=1, maf=(0.3, 0.5)))  # the threshold is 0.00111
    run("epistasis --bfile s --p-max 1e-99")
    advised = re.search(r"Raise it to (\S+) to see all", Path("x.log").read_text())[1]
    run(f"epistasis --bfile s --p-max {advised}")
    assert summary("x")["bonferroni"] <= summary("x")["p_max"] < 1.1 * summary("x")["bonferroni"]
    assert "Raise it" not in Path("x.log").read_text()


def leave_free(monkeypatch, n_bytes):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=n_bytes))


def test_freeing_some_space(monkeypatch):
    leave_free(monkeypatch, 1000)
    assert "Free some space" in refusal(SEARCH)
    leave_free(monkeypatch, 10**9)
    run(SEARCH)
    assert_whole()


@pytest.mark.parametrize("cure", ["--p-max 0.001", "--p-max 1 --top 20"])
def test_keeping_fewer_pairs_on_a_small_disk(monkeypatch, cure):
    write_fileset("s", *random_study(400, 200, seed=1, maf=(0.3, 0.5)))
    run(f"epistasis --bfile s {cure} --out whole")
    leave_free(monkeypatch, 3 * 2**20)
    follow(f"epistasis --bfile s [--p-max 1|{cure}]", "Keep fewer rows with --p-max or --top")
    assert_whole()


@pytest.mark.parametrize("option", ["--top", "--threshold"])
def test_keeping_fewer_edges_on_a_small_disk(monkeypatch, option):
    write_fileset("s", *random_study(400, 200, seed=1, maf=(0.3, 0.5)))
    free = 3 * 2**20
    leave_free(monkeypatch, free)
    cure = re.search(rf"{option} [\d.]*\d", refusal(f"{NETWORK} --threshold 0"))[0]
    run(f"{NETWORK} {cure if option == '--threshold' else f'--threshold 0 {cure}'}")
    assert len(result("x")) > 1000
    assert Path("x.tsv").stat().st_size < free

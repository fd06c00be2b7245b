"""What the driver gives an analysis that asks for none of it."""

from pathlib import Path

import pytest

from tests.cluster.running import Job, program
from tests.support import refusal, result, run, summary

LINE = "collatz --below 100000 --top 3 --threads 1 --out x"
TOY = "import tests.run.collatz as toy\n"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def collatz(*options, patch="", **keywords):
    return run(*LINE.split(), *options, program=program(TOY + patch), **keywords)


def assert_right():
    """Below 100,000, the longest sequence is that of 77,031, with 350 steps."""
    assert result("x").iloc[0].tolist() == [77031, 350]
    assert (summary("x")["n_tests"], summary("x")["n_results"]) == (99_999, 3)
    assert not Path("x.parts").exists()


def test_it_fits_in_one_short_file():
    assert len(Path(__file__).with_name("collatz.py").read_text().splitlines()) < 100


@pytest.mark.mpi
def test_it_stops_and_resumes_on_other_ranks():
    collatz("--time-limit", 0, status=75)
    assert "differs in: --below" in refusal(*LINE.split(), "--below", 9, program=program(TOY))
    assert "Resuming" in collatz(ranks=3).stdout
    assert summary("x")["ranks"] == 3
    assert_right()


def test_its_dry_run_forecasts_and_writes_nothing():
    forecast = collatz("--dry-run").stdout
    assert "99,999 in 200 tasks" in forecast
    assert "launched like this" in forecast
    assert not list(Path().glob("x*"))


def test_it_shows_its_progress():
    eager = "from hpcgen.runtime import progress; progress._FIRST_LINE_SECONDS = 0"
    assert "tests/s" in collatz(patch=eager).stdout
    assert_right()


def test_it_holds_the_lock():
    impatient = "from hpcgen.runtime import lock; lock.PATIENCE_SECONDS = 0.5"
    with Job(LINE, TOY + "slow_down(toy.CollatzJob, 'run', 60)", name="first") as first:
        first.until_slowed()
        assert "Another run" in refusal(*LINE.split(), program=program(TOY + impatient))

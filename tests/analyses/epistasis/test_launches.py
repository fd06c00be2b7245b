"""The result is the same however the search is screened, launched or interrupted."""

import contextlib
import math
import os
import platform
import signal
import subprocess
import time

import numpy as np
import pytest

from hpcgen.runtime.score_ranges import LEAST_ROWS
from tests.support import command, ending, exhaustive, on_avx2, result, run, same_bytes, summary

COLUMNS = (
    "CHR1 POS1 ID1 A1_1 A2_1 FREQ_1 CHR2 POS2 ID2 A1_2 A2_2 FREQ_2 "
    "N MIN_CELL BETA SE OR STAT DF P LOG10P R2 P_NOMINAL"
)


def test_a_planted_pair_comes_first(tmp_path):
    study, out = tmp_path / "study", tmp_path / "hits"
    run("simulate", "genotypes", "--variants", 600, "--missing", 0.01, "--out", study)
    run("epistasis", "--bfile", study, "--out", out)

    table, facts = result(out), summary(out)
    assert list(table) == COLUMNS.split()
    assert [table["ID1"][0], table["ID2"][0]] == summary(study)["planted"]
    assert table["BETA"][0] == pytest.approx(1, abs=0.3)
    assert table["P"].is_monotonic_increasing
    assert table["P"].max() <= 1e-4
    assert (facts["n_tests"], facts["n_results"]) == (math.comb(600, 2), len(table))
    assert 0.9 < facts["lambda_gc"] < 1.1
    assert {"version", "command", "ranks", "device", "bonferroni"} < set(facts)
    assert set(facts["seconds"]) == {"read", "compute", "write", "total"}
    left = sorted(path.name.removeprefix("hits.") for path in tmp_path.glob("*hits*"))
    assert left == ["clumps.tsv", "json", "log", "plots.h5", "tsv"]


@pytest.mark.slow
def test_screened_runs_are_the_start_of_the_unscreened_one(awkward, tmp_path):
    def search(*options):
        run("epistasis", "--bfile", awkward, *options, "--out", tmp_path / "x")
        return (tmp_path / "x.tsv").read_text().splitlines()[1:], summary(tmp_path / "x")

    everything, facts = search("--p-max", 1, "--memory", "80M")
    table = result(tmp_path / "x")
    assert len(everything) + sum(facts["n_skipped"].values()) == facts["n_tests"]
    assert min(facts["n_skipped"]["rank_deficient"], table["STAT"].isna().sum()) > 1000
    tie = int(np.flatnonzero(np.diff(table["STAT"]) == 0)[0]) + 1
    for options, n_rows in [
        (("--p-max", 0.3), (table["P"] <= 0.3).sum()),
        (("--epi1", 1e-3), (table["P"] <= 1e-3).sum()),
        (("--p-max", 1e-30), 0),
        (("--top", tie), tie),
        (("--top", 5000), 5000),
        (("--top", 5000, "--p-max", 1e-3), (table["P"] <= 1e-3).sum()),
    ]:
        rows, screened = search(*options)
        assert rows == everything[:n_rows]
        assert (screened["n_skipped"], screened["n_results"]) == (facts["n_skipped"], n_rows)


@pytest.mark.parametrize(
    ("ranks", "options"),
    [(2, ()), (3, ()), (8, ()), (1, ("--threads", 2)), (2, ("--threads", 3, "--memory", "100M"))],
)
@pytest.mark.one_in(3)
def test_any_launch_gives_the_same_bytes(awkward, awkward_result, tmp_path, ranks, options):
    out = tmp_path / "x"
    run("epistasis", "--bfile", awkward, "--p-max", 0.01, *options, "--out", out, ranks=ranks)
    assert same_bytes(out, awkward_result)
    assert summary(out)["ranks"] == ranks
    assert summary(out)["n_skipped"] == summary(awkward_result)["n_skipped"]


def test_hdf5_gives_the_same_bytes_and_resumes_a_run_on_the_bed(awkward, awkward_result, tmp_path):
    out, options = tmp_path / "x", ("--p-max", 0.01, "--threads", 1, "--out", tmp_path / "x")
    run("convert", "--bfile", awkward, "--out", tmp_path / "study", ranks=2)
    stopped = run("epistasis", "--bfile", awkward, "--time-limit", 0, *options, status=75)
    assert "Run the same command again" in stopped.stderr
    assert not ending(out, ".tsv").exists()
    assert "Resuming" in run("epistasis", "--h5", tmp_path / "study.h5", *options, ranks=2).stdout
    assert same_bytes(out, awkward_result)


@pytest.mark.slow
@pytest.mark.parametrize("processor", [on_avx2("haswell"), exhaustive("generic")])
def test_other_processors_give_the_same_bytes(awkward, awkward_result, tmp_path, processor):
    if processor == "haswell" and platform.machine() != "x86_64":
        pytest.skip("AVX2 needs an x86 processor")
    env = {"NUMBA_CPU_NAME": processor, "HPCGEN_CACHE_DIR": str(tmp_path / "cache")}
    done = run("epistasis", "--bfile", awkward, "--p-max", 0.01, "--out", tmp_path / "x", env=env)
    assert f"({processor})" in done.stdout
    assert same_bytes(tmp_path / "x", awkward_result)


def test_no_mpi_library_is_needed(awkward, awkward_result, tmp_path):
    env = {"MPI4PY_LIBMPI": str(tmp_path / "absent.so")}
    run("epistasis", "--bfile", awkward, "--p-max", 0.01, "--out", tmp_path / "x", env=env)
    assert same_bytes(tmp_path / "x", awkward_result)


# The real command, with tasks slow enough to be caught half-way.
SLOWED = """
import os, time
from hpcgen.cli.main import main
from hpcgen.methods.epistasis.search import RowSearch
from hpcgen.runtime import parts
parts.FIRST_CHECKPOINT_SECONDS = 0
run = RowSearch.run
def slowed(self, task, *rest):
    open(os.environ["PIDS"], "a").write(f"{os.getpid()} ")
    time.sleep(1.5 * (task >= 2))
    return run(self, task, *rest)
RowSearch.run = slowed
main()
"""


@pytest.mark.parametrize(
    ("ranks", "number", "then_ranks"),
    [
        (2, signal.SIGKILL, 3),
        (1, signal.SIGKILL, 2),
        (2, signal.SIGUSR1, 1),
        (1, signal.SIGTERM, 1),
    ],
)
@pytest.mark.one_in(3)
def test_a_killed_run_resumes(awkward, awkward_result, tmp_path, ranks, number, then_ranks):
    out, pids = tmp_path / "x", tmp_path / "pids"
    arguments = "epistasis", "--bfile", awkward, "--p-max", 0.01, "--threads", 1, "--out", out
    slowed = command(*arguments, ranks=ranks, program=("-c", SLOWED))
    with subprocess.Popen(slowed, env=os.environ | {"PIDS": str(pids)}) as process:
        try:
            while not list(tmp_path.glob("x.parts/rank*.h5")):
                assert process.poll() is None
                time.sleep(0.01)
            os.kill(int(pids.read_text().split()[-1]), number)
            status = process.wait(60)
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
    assert status == 75 if number != signal.SIGKILL else status != 0
    assert sorted(path.name for path in tmp_path.glob("x.*")) == ["x.log", "x.parts"]

    assert "Resuming" in run(*arguments, ranks=then_ranks).stdout
    assert same_bytes(out, awkward_result)
    assert summary(out)["n_skipped"] == summary(awkward_result)["n_skipped"]
    assert not ending(out, ".parts").exists()


def test_a_dry_run_forecasts_and_writes_nothing(awkward, awkward_result, tmp_path):
    arguments = "--bfile", awkward, "--p-max", 0.01, "--dry-run", "--quiet", "--out", tmp_path / "x"
    lines = run("epistasis", *arguments, ranks=2).stdout.splitlines()
    forecast = {line.split(":")[0]: line.replace(",", "").split() for line in lines}
    assert list(forecast) == ["Tests", "Memory", "Time", "Output"]
    assert int(forecast["Tests"][1]) == summary(awkward_result)["n_tests"]
    assert 0.5 < int(forecast["Output"][2]) / summary(awkward_result)["n_results"] < 2
    assert not list(tmp_path.iterdir())


@pytest.mark.mpi
@pytest.mark.parametrize("options", [("--p-max", 1), ("--top", 300_000, "--test", "linear")])
@pytest.mark.slow
def test_ranks_that_share_a_long_table_give_the_same_files(awkward, tmp_path, options):
    for ranks in (1, 3):
        run("epistasis", "--bfile", awkward, *options, "--out", tmp_path / str(ranks), ranks=ranks)
    assert summary(tmp_path / "3")["n_results"] == len(result(tmp_path / "1")) > 2 * LEAST_ROWS
    for suffix in (".tsv", ".clumps.tsv"):
        assert (tmp_path / f"1{suffix}").read_bytes() == (tmp_path / f"3{suffix}").read_bytes()
    assert not (tmp_path / "3.parts").exists()


@pytest.mark.mpi
@pytest.mark.slow
def test_a_failure_to_join_a_long_table_leaves_no_pieces(awkward, tmp_path):
    full = "import hpcgen.analyses.epistasis.chunks as c, hpcgen.cli.main as m"
    full += "\nc.JoinedTable.move_to = lambda *_: open('/dev/full', 'wb', 0).write(b'x'); m.main()"
    search = "epistasis", "--bfile", awkward, "--p-max", 1, "--out", tmp_path / "x"
    assert "Free some space" in run(*search, ranks=2, program=("-c", full), status=1).stderr
    assert list(tmp_path.glob("x.parts/*.h5"))
    assert not list(tmp_path.glob("x.parts/.rows*"))

"""A signal or a time limit ends a run within ten seconds, in any step and past any frozen rank."""

import itertools
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import hpcgen
from hpcgen.methods.lmm import reml
from tests.cluster import methods
from tests.cluster.running import Job
from tests.io import writers
from tests.support import MPIEXEC, random_study, run, same_bytes, slow, write_fileset

PROMPTLY = 10  # seconds
FOR_EVER = 1000
SIGNALS = "SIGUSR1", "SIGTERM", "SIGINT"
SEARCH = "epistasis --bfile study --threads 1"


def slowed(module, name):
    """A patch by which a function, or a class's method, takes for ever."""
    owner, _, function = f"module.{name}".rpartition(".")
    return f"import hpcgen.{module} as module; slow_down({owner}, '{function}', {FOR_EVER})"


FIT = "lmm --bfile study --kinship k.h5", slowed("analyses.mixed_model", "_fit")
STEPS = {
    "a fit": FIT,
    "a decomposition": (FIT[0], slowed("methods.lmm.kinships", "eigen")),
    "a conversion": ("convert --bfile study", slowed("io.hdf5", "append_text")),
    "a pilot": (SEARCH, slowed("methods.epistasis.listed", "ListScorer.records")),
    "a dry run": (f"{SEARCH} --dry-run", slowed("analyses.epistasis.analysis", "measure_speed")),
    "reading a table": (SEARCH, slowed("io.plink", "read_fam")),
    "writing the result": (SEARCH, slowed("analyses.epistasis.table", "ResultTable._write_rows")),
}
TASKS = {
    "the pool": (SEARCH, slowed("runtime.segments", "SegmentWriter.keep")),
    "the ring": (
        "similarity --bfile study --metric ccc",
        slowed("runtime.segments", "SegmentWriter.keep"),
    ),
    "a computation": ("kinship --bfile study", slowed("methods.kinship.job", "KinshipJob.run")),
}


@pytest.fixture
def study(small, monkeypatch):
    """With the kernels compiled, which a time limit would wait for."""
    monkeypatch.chdir(small.parent)
    run(*SEARCH.split(), "--out", "plain")
    run("kinship", "--bfile", "study", "--out", "k")


def assert_stops(job, reason, status, rank=0):
    start = time.monotonic()
    job.signal(getattr(signal, reason), rank)
    job.until(lambda: f"Stopping because of {reason}." in job.messages, seconds=3)
    assert job.status(PROMPTLY - (time.monotonic() - start)) == status, job.messages
    assert f"Stopped by {reason}" in job.messages
    assert not list(Path().glob(".x*")), "a draft or the lock is left"
    assert not Path("x.json").exists()


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        *zip(STEPS, itertools.cycle(SIGNALS)),
        ("the pool", "SIGUSR1"),
        slow("the ring", "SIGTERM"),
        slow("a computation", "SIGINT"),
    ],
)
@pytest.mark.one_in(2)
def test_a_signal_ends_any_step(study, step, reason):
    line, patch = (STEPS | TASKS)[step]
    with Job(f"{line} --out x", patch) as job:
        job.until_slowed()
        assert_stops(job, reason, 75)
    assert "--dry-run" in line or f"Stopping because of {reason}." in Path("x.log").read_text()
    run(*line.split(), "--out", "x")


@pytest.mark.mpi
def test_a_signal_to_a_waiting_rank_ends_the_fit_of_rank_0(study):
    """The other ranks are slow to exit, so a launcher that kills them would report their signal."""
    lingers = "import atexit; atexit.register(time.sleep, 1)"
    with Job(f"{FIT[0]} --out x", f"{FIT[1]}; {lingers}", ranks=3) as job:
        job.until_slowed()
        assert_stops(job, "SIGUSR1", 75, rank=2)


@pytest.mark.slow
def test_a_signal_ends_a_report(study):
    with Job("report plain --out x", slowed("analyses.report", "_png")) as job:
        job.until_slowed()
        assert_stops(job, "SIGTERM", 75)
    assert not Path("x.html").exists()


def test_a_signal_ends_the_wait_for_a_pipe(study):
    os.mkfifo("silent.vcf")
    with Job("convert --vcf silent.vcf --out x") as job:
        job.until(lambda: "hpcgen" in job.messages)
        assert_stops(job, "SIGUSR1", 75)


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGTERM"])
def test_a_signal_to_every_process_is_not_taken_for_a_damaged_pgen(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    writers.pgen(writers.Study.random(300, 50, seed=0), tmp_path / "in", np.random.default_rng(0))
    patch = "import hpcgen.io.isolated as module; slow_down(module, '_receive', 0.5)"
    with Job("convert --pfile in --out x", patch) as job:
        job.until_slowed()
        os.killpg(job.process.pid, getattr(signal, name))
        assert job.status(PROMPTLY) == 75
    assert "damaged" not in job.messages


@pytest.mark.parametrize(
    ("step", "ranks"),
    [("a decomposition", 2), slow("a dry run", 1), slow("the pool", 1), slow("the ring", 2)],
)
@pytest.mark.slow
def test_a_time_limit_too_short_to_save_anything(study, step, ranks):
    line, patch = (STEPS | TASKS)[step]
    with Job(f"{line} --time-limit 0 --out x", patch, ranks) as job:
        job.until_slowed("*")
        assert "Stopping because of --time-limit." in job.messages
        assert job.status(PROMPTLY) == 1
    assert "too short" in job.messages
    run(*line.split(), "--time-limit", "1h", "--out", "x")  # the longer limit that it advises
    if "--dry-run" not in line:
        run(*line.split(), "--out", "unlimited")
        assert same_bytes("x", "unlimited")


@pytest.mark.slow
def test_a_time_limit_that_saves_the_eigenvectors_but_no_fit_is_refused_the_second_time(study):
    line, patch = FIT
    for status in 75, 1:
        with Job(f"{line} --time-limit 2 --out x", patch) as job:
            assert job.status(2 * PROMPTLY) == status
    assert "too short" in job.messages


@pytest.mark.slow
def test_a_time_limit_gives_75_only_while_the_attempts_make_progress(study):
    statuses = []
    while 1 not in statuses and len(statuses) < 5:  # the first attempts save the kinship's tiles
        with Job("lmm --bfile study --solver dense --time-limit 0 --out x", FIT[1]) as job:
            statuses.append(job.status())
    assert (set(statuses[:-1]), statuses[-1]) == ({75}, 1), job.messages


def test_a_fit_leaves_other_threads_free():
    """scipy's own wrappers would hold the global lock, and with it all signals and heartbeats."""
    matrix, n_turns = np.eye(2500), 0
    surface = reml.dense([matrix], np.full((2500, 1), 0.02), np.arange(2500.0))
    fit = threading.Thread(target=surface, args=(np.ones(2),))
    start = time.monotonic()
    fit.start()
    while fit.is_alive():
        time.sleep(0.005)
        n_turns += 1
    assert n_turns > 0.5 * (time.monotonic() - start) / 0.005


def test_ctrl_c_ends_a_python_calls_fit(study, monkeypatch):
    from hpcgen.analyses import mixed_model

    has_ended = threading.Event()

    def fit(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        has_ended.wait(3 * PROMPTLY)
        return real_fit(*arguments)

    real_fit, start = mixed_model._fit, time.monotonic()
    monkeypatch.setattr(mixed_model, "_fit", fit)
    with pytest.raises(hpcgen.StoppedEarly, match="SIGINT"):
        hpcgen.lmm("study", kinship="k.h5", out="x")
    assert time.monotonic() - start < PROMPTLY
    has_ended.set()


ENDS_UNDER_A_FIT = """
import sys, time, numpy as np, hpcgen
from hpcgen.analyses import mixed_model
from hpcgen.runtime import stopping
stopping.GRACE_SECONDS = 1
def fit(*arguments):
    while True:
        np.linalg.eigh(np.random.default_rng(0).random((3000, 3000)))
mixed_model._fit = fit
try:
    hpcgen.lmm("study", kinship="k.h5", out="x", time_limit=0)
except hpcgen.HpcgenError:
    print("stopped")
    time.sleep(1)
    sys.exit(7)
"""


@pytest.mark.slow
def test_a_script_can_end_while_a_fit_that_was_left_behind_goes_on(study):
    assert run(program=("-c", ENDS_UNDER_A_FIT), status=7).stdout == "stopped\n"


def test_a_step_that_was_left_behind_cannot_publish():
    from hpcgen.runtime.stopping import Stopper

    stopper = Stopper()
    stopper.request("SIGTERM")
    with pytest.raises(hpcgen.StoppedEarly):
        stopper.check()
    with stopper.saving(), pytest.raises(hpcgen.StoppedEarly):
        stopper.see_it_through()


@pytest.mark.mpi
@pytest.mark.slow
def test_a_rank_that_freezes_while_the_output_is_claimed(study):
    patch = "from hpcgen.run.outputs import Outputs; slow_down(Outputs, 'check', 1)"
    with Job(f"{SEARCH} --time-limit 0 --out x", patch, ranks=2) as job:
        job.until_slowed()
        job.signal(signal.SIGSTOP, 1)
        assert job.status(PROMPTLY + 2) == 1
    assert "no answer from rank 1" in job.messages


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    methods.simulate(folder := tmp_path_factory.mktemp("frozen"))
    return folder


# No checkpoint is due, so only the rescue before an abort can save the other ranks' tasks.
DAWDLING = """
from hpcgen.runtime import arrays, parts, segments
parts.FIRST_CHECKPOINT_SECONDS = 1000
slow_down(segments.SegmentWriter, "keep", 0.5)
slow_down(arrays.ShardWriter, "keep", 0.5)
"""


@pytest.mark.slow
@pytest.mark.mpi
@pytest.mark.parametrize(
    ("method", "frozen", "cause"),
    [
        ("epistasis", 1, "--time-limit"),
        ("epistasis", 0, "a signal"),
        ("similarity", 1, "a signal"),
        ("smurf", 1, "the timeout"),
    ],
)
def test_a_frozen_rank_is_named_and_the_others_work_is_saved(
    inputs, tmp_path, monkeypatch, method, frozen, cause
):
    for path in inputs.iterdir():
        (tmp_path / path.name).symlink_to(path)
    expected = methods.undisturbed(tmp_path, method)
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    line = " ".join([*methods.arguments(method), "--threads 1"])
    limit = " --time-limit 8" if cause == "--time-limit" else ""
    env = {"HPCGEN_RANK_TIMEOUT": "5s"} if cause == "the timeout" else {}
    with Job(line + limit, DAWDLING, ranks=2, env=env) as job:
        job.until_slowed(0)
        job.until_slowed(1)
        time.sleep(0.7)
        job.signal(signal.SIGSTOP, frozen)
        if cause == "a signal":
            job.signal(signal.SIGUSR1, 1 - frozen)
        job.until(lambda: "no answer" in job.messages, PROMPTLY + (0 if cause == "a signal" else 8))
        assert job.status(PROMPTLY) == 75
    assert f"no answer from rank {frozen} on {socket.gethostname()} for" in job.messages
    assert re.search(r"Resuming from x.parts: [1-9]", run(*line.split()).stdout)
    assert methods.outputs(work) == expected


@pytest.mark.slow
@pytest.mark.mpi
def test_a_job_that_is_suspended_whole_goes_on(study):
    patch = "from hpcgen.runtime.checkpoint import Checkpoint; slow_down(Checkpoint, 'search', 1)"
    with Job(f"{SEARCH} --out x", patch, ranks=2, env={"HPCGEN_RANK_TIMEOUT": "5s"}) as job:
        job.until_slowed(1)
        for number, seconds in (signal.SIGSTOP, 6), (signal.SIGCONT, 0):
            job.signal(number, 0)
            job.signal(number, 1)
            time.sleep(seconds)
        assert job.status() == 0


@pytest.mark.mpi
def test_two_commands_under_a_launch_of_one(tmp_path):
    write_fileset(tmp_path / "study", *random_study(12, 50, seed=1))
    first, second = (f"{sys.executable} -m hpcgen {SEARCH} --out {out}" for out in "xy")
    line = [*MPIEXEC, "-n", "1", "bash", "-c", f"{first} && {second}"]
    subprocess.run(line, cwd=tmp_path, check=True, capture_output=True, timeout=100)
    assert (tmp_path / "x.tsv").read_bytes() == (tmp_path / "y.tsv").read_bytes()

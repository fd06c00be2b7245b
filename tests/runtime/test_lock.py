"""Two jobs with one --out never both run, also where flock excludes nobody."""

import fcntl
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hpcgen.errors import HpcgenError
from tests.cluster.running import Job, program
from tests.support import refusal, run, same_bytes

SEARCH = "epistasis --bfile study --top 9 --out x"
HURRIED = """
import contextlib
with contextlib.suppress(ImportError):
    from hpcgen.runtime import lock
    lock.RENEWAL_SECONDS, lock.LIFETIME_SECONDS, lock.PATIENCE_SECONDS = 0.1, 3, 1
"""
# As on GPFS, and on a node of its own: flock succeeds, and no other job's process can be seen.
ON_ANOTHER_NODE = f"""{HURRIED}    lock._kernel = lambda: str(os.getpid())
import fcntl
fcntl.flock = lambda *_: None
"""
SLOW = "from hpcgen.runtime.checkpoint import Checkpoint; slow_down(Checkpoint, 'search', {})"


@pytest.fixture(autouse=True)
def folder(small, monkeypatch):
    monkeypatch.chdir(small.parent)
    run(*SEARCH.split()[:-1], "alone")


def second_job(patch):
    return {"program": program(patch, "second")}


def test_a_job_on_another_node_is_refused_and_disturbs_nothing():
    with Job(SEARCH, ON_ANOTHER_NODE + SLOW.format(60)) as first:
        first.until_slowed()
        log = Path("x.log").read_text()
        message = refusal(*SEARCH.split(), "--restart", **second_job(ON_ANOTHER_NODE))
        assert f"Another run (process {first.process.pid} on " in message
        assert Path("x.log").read_text() == log
        assert Path("x.parts/plan.json").exists()


@pytest.mark.parametrize("where", [ON_ANOTHER_NODE, ""], ids=["another node", "this one"])
def test_a_killed_jobs_successor_is_not_refused(where):
    with Job(SEARCH, where + SLOW.format(60)) as first:
        first.until_slowed()
        first.signal(signal.SIGKILL)
        log = run(*SEARCH.split(), **second_job(where)).stdout
    assert "Took over the lock" in log
    assert ("Waiting for the lock" in log) == bool(where)
    assert same_bytes("x", "alone")
    assert not list(Path().glob(".x*"))


@pytest.mark.mpi
def test_a_time_limit_waits_for_the_lock():
    patch = f"{ON_ANOTHER_NODE}from hpcgen.runtime import stopping; stopping.GRACE_SECONDS = 1"
    Path(".x.lock").write_text('{"token": "of a killed job"}')
    done = run(*SEARCH.split(), "--time-limit", 0, ranks=2, status=None, **second_job(patch))
    assert "Took over the lock" in done.stdout, done.stderr


@pytest.mark.slow
def test_a_successor_waits_for_a_job_that_is_ending():
    with Job(SEARCH, SLOW.format(4)) as first:
        first.until_slowed()
        assert "Waiting for the lock" in run(*SEARCH.split()).stdout
        assert first.status() == 0


@pytest.mark.slow
def test_a_suspended_job_on_this_machine_keeps_its_lock():
    with Job(SEARCH, HURRIED + SLOW.format(1)) as first:
        first.until_slowed()
        first.signal(signal.SIGSTOP)
        assert "Another run" in refusal(
            *SEARCH.split(), **second_job(HURRIED + "    lock.PATIENCE_SECONDS = 4")
        )
        first.signal(signal.SIGCONT)
        assert first.status() == 0


def test_a_frozen_job_that_has_lost_its_lock_writes_nothing_when_it_wakes():
    with Job(SEARCH, ON_ANOTHER_NODE + SLOW.format(1)) as first:
        first.until_slowed()
        first.signal(signal.SIGSTOP)
        run(*SEARCH.split(), "--top", 3, "--restart", **second_job(ON_ANOTHER_NODE))
        successors = Path("x.tsv").read_bytes()
        first.signal(signal.SIGCONT)
        assert first.status() == 1
    assert "lost its lock" in first.messages
    assert Path("x.tsv").read_bytes() == successors


def test_a_run_that_holds_only_the_flock_on_the_log_is_respected():
    with Path("x.log").open("w") as log:
        print("the first run", file=log, flush=True)
        fcntl.flock(log, fcntl.LOCK_EX)
        assert "Another run" in refusal(*SEARCH.split(), ranks=2, **second_job(HURRIED))
    assert [path.read_text() for path in Path().glob("x.*")] == ["the first run\n"]


@pytest.mark.parametrize("left", [b"", b'{"tok', json.dumps({"token": "dead"}).encode()])
def test_of_many_successors_exactly_one_takes_over(monkeypatch, left):
    from hpcgen.runtime import lock

    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    for name, seconds in ("RENEWAL", 0.02), ("LIFETIME", 1), ("PATIENCE", 0.3), ("_POLL", 0.001):
        monkeypatch.setattr(lock, f"{name}_SECONDS", seconds)
    (path := Path(".x.lock")).write_bytes(left)
    together = threading.Barrier(8)

    def contend(_):
        candidate = lock.Lock(path, None, on_loss=lambda: None)
        together.wait()
        try:
            candidate.acquire(lambda: None)
        except HpcgenError:
            return None
        return candidate

    with ThreadPoolExecutor(8) as threads:
        (winner,) = filter(None, threads.map(contend, range(8)))
    time.sleep(0.1)
    assert winner.is_held()
    winner.release()
    assert not list(Path().glob(".x*"))

"""A run saves its finished tasks, and resumes after a stop, a failure or damage."""

import json
import shutil
from types import SimpleNamespace

import pytest

from hpcgen.errors import HpcgenError, StoppedEarly
from hpcgen.runtime import parts, records, segments
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.segments import Segment
from hpcgen.runtime.speed import measure_speed
from hpcgen.runtime.stopping import Stopper
from tests.runtime import toy
from tests.runtime.toy import ToyJob, as_tuples, expected
from tests.support import run

ALONE = Communicator()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "FIRST_CHECKPOINT_SECONDS", 0.0)  # after every task
    return tmp_path / "out.parts"


def finish(folder, n_tasks, **options):
    """Run to the end, check the result, and return the tasks that had to be done."""
    ran = []
    findings = toy.search(
        ALONE, folder, ToyJob(n_tasks, lambda task, _: ran.append(task)), **options
    )
    assert as_tuples(findings.records()) == expected(n_tasks, options.get("top"))
    assert findings.counts["tests"] == n_tasks
    return sorted(ran)


def fail_at(folder, n_tasks, failing_task, **options):
    def before(task, context):
        if task == failing_task:
            raise HpcgenError("planned")

    with pytest.raises(HpcgenError, match="planned"):
        toy.search(ALONE, folder, ToyJob(n_tasks, before), **options)


@pytest.mark.parametrize("top", [None, 1, 100])
@pytest.mark.parametrize(("threads", "memory"), [(1, 10**6), (3, 10**6), (2, 6000)])
def test_each_task_runs_once(folder, top, threads, memory):
    assert finish(folder, 15, top=top, threads=threads, memory=memory) == list(range(15))


@pytest.mark.parametrize("top", [None, 50])
def test_a_failed_run_keeps_what_it_finished(folder, top):
    fail_at(folder, 12, 7, top=top)
    assert finish(folder, 12, top=top) == list(range(7, 12))


def test_a_limit_that_has_passed_still_makes_progress(folder):
    for _ in range(10):
        try:
            toy.search(ALONE, folder, ToyJob(10), stopper=Stopper(0.0))
        except StoppedEarly as stop:
            assert "Run the same command again" in str(stop)
    assert finish(folder, 10) == []


def test_a_rank_merges_its_segments(folder, monkeypatch):
    monkeypatch.setattr(segments, "_SMALL_SEGMENT", 0)
    finish(folder, 60)
    assert 1 < len(list(folder.glob("*.h5"))) <= 6


def test_a_merged_segment_supersedes_those_that_a_kill_left(folder, tmp_path):
    fail_at(tmp_path / "earlier", 12, 3)
    fail_at(folder, 12, 8)
    shutil.copy(next((tmp_path / "earlier").glob("*.h5")), folder)
    assert finish(folder, 12) == list(range(8, 12))


@pytest.mark.parametrize("damage", ["cut", "flip", "delete"])
def test_a_damaged_segment_is_redone(folder, damage):
    fail_at(folder, 12, 8)
    (path,) = folder.glob("*.h5")
    data = bytearray(path.read_bytes())
    data[data.index(toy.records_of(3)[0].tobytes())] ^= damage == "flip"
    path.write_bytes(data[: len(data) // 2] if damage == "cut" else data)
    if damage == "delete":
        path.unlink()
    assert finish(folder, 12) == list(range(12))


def test_a_segment_that_vanishes_during_the_run_is_noticed(folder, monkeypatch):
    def before(task, context):
        for path in folder.glob("*.h5") if task == 3 else ():
            path.unlink()

    monkeypatch.setattr(segments, "_should_merge", lambda *_: False)
    with pytest.raises(HpcgenError, match="lacks the results of 3"):
        toy.search(ALONE, folder, ToyJob(5, before))


@pytest.mark.mpi
def test_ranks_share_the_checking_and_merging_of_many_segments(folder):
    """As 110 ranks left them: one is damaged, and one is there twice, as another's."""
    plan = parts.PartsFolder.open(folder, {"job": "toy"}, {}, False)
    for task in (*range(110), 7):
        chunks, rank = [records.in_order(toy.records_of(task))], len(list(folder.iterdir()))
        written = Segment.write(plan, rank, chunks, [range(task, task + 1)], {"tests": 1}, -99)
        if task == 90:
            written.run.path.write_bytes(b"cut")
    done = run(folder, 130, 0, 9, ranks=3, program=("-m", "tests.runtime.toy"))
    found = json.loads(done.stdout)
    assert list(map(tuple, found["records"])) == expected(130)
    assert sum(found["counts"].get(f"rank{rank}", 0) for rank in range(3)) == 21
    assert "is damaged" in done.stderr


def test_an_unused_option_that_a_plan_lacks_is_no_difference():
    assert not parts.differences({"--top": 3}, {"--top": 3, "--flag": False, "--value": None})
    assert parts.differences({}, {"--flag": True, "--least": 0}) == ["--flag", "--least"]


def test_restart_removes_only_our_files(folder):
    fail_at(folder, 5, 3)
    (folder / "notes.txt").touch()
    parts.PartsFolder.open(folder, {"job": "other"}, {}, restart=True).remove()
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


@pytest.mark.mpi
@pytest.mark.parametrize(("n_tasks", "top"), [(600, 0), (600, 25), (1, 0)])
@pytest.mark.slow
def test_ranks_share_the_tasks_by_speed_and_wait_asleep(tmp_path, n_tasks, top):
    done = run(tmp_path / "parts", n_tasks, top, 2, ranks=3, program=("-m", "tests.runtime.toy"))
    found = json.loads(done.stdout)
    assert list(map(tuple, found["records"])) == expected(n_tasks, top or None)
    counts = found["counts"]
    assert counts["tests"] == n_tasks
    if n_tasks > 1:
        assert min(counts["rank0"], counts["rank1"]) > 2 * counts["rank2"] > 0


@pytest.mark.parametrize("n_tasks", [1, 3, 1000])
def test_a_forecast_leaves_out_the_time_of_compiling(n_tasks, monkeypatch):
    costs, clock = iter([60.0]), SimpleNamespace(now=0.0)

    def spend(task, context):
        clock.now += next(costs, 0.25)

    monkeypatch.setattr("hpcgen.runtime.speed.time", SimpleNamespace(monotonic=lambda: clock.now))
    assert measure_speed(ToyJob(n_tasks, spend), n_threads=1) == 4

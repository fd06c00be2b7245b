"""Ranks that differ in their data, code or options end with an error, and mix nothing."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cluster.running import Job, program
from tests.support import MPIEXEC, ROOT, random_study, run, slow, write_fileset

pytestmark = pytest.mark.mpi

ON_RANK_1 = f"From rank 1 on {socket.gethostname()}: "
FORESTS = "--data rare.h5 --parts 2 --trees 2"


def launch(*ranks):
    """Run one rank for each folder, package root and command line."""
    words = list(MPIEXEC)
    for folder, root, line in ranks:
        words += ["-n", "1", "-wdir", folder, "env", f"PYTHONPATH={root}", sys.executable]
        words += ["-m", "hpcgen", *line.split(), "--threads", "1", "--device", "cpu", ":"]
    return subprocess.run(list(map(str, words[:-1])), capture_output=True, text=True, timeout=200)


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """The folder `same` is a copy of `fresh`. Each file of `stale` has its size and its time."""
    top = tmp_path_factory.mktemp("copies")
    calls, status = random_study(5000, 500, seed=1)
    for name, seed in ("fresh", 1), ("stale", 2):
        (folder := top / name).mkdir()
        calls[-1, :3] = seed  # three calls, near the end of the last page
        write_fileset(folder / "study", calls, status)
        np.save(folder / "values.npy", calls[-2000:].astype(float))
        run("convert", "--bfile", "study", "--out", "study", cwd=folder)
        run("simulate", "imbalanced", "--rows", 3000, "--seed", seed, "--out", "rare", cwd=folder)
        run("smurf", "train", *FORESTS.split(), "--out", "model", cwd=folder)
        for path in folder.iterdir():
            os.utime(path, (1e9, 1e9))
    shutil.copytree(top / "fresh", top / "same", copy_function=shutil.copyfile)
    return top


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("epistasis --bfile study --chr 5,6", "study.bed"),
        slow("epistasis --h5 study.h5 --chr 6 --mind 0.5", "study.h5"),
        slow("similarity --bfile study --metric ccc", "study.bed"),
        ("similarity --matrix values.npy --metric ps", "values.npy"),
        slow("kinship --bfile study", "study.bed"),
        slow("kinship --matrix values.npy --estimator kmc", "values.npy"),
        slow("lmm --bfile study", "study.bed"),
        (f"smurf cv {FORESTS}", "rare.h5"),
    ],
)
@pytest.mark.slow
def test_a_stale_copy_is_never_mixed_in(copies, tmp_path, line, name):
    """Rank 1 may happen to read nothing that differs, and the result is then rank 0's own."""

    def beside(other):
        both = (
            (copies / copy_name, ROOT, f"{line} --out {tmp_path / other}")
            for copy_name in ("fresh", other)
        )
        return launch(*both)

    def result(prefix):
        return next(filter(Path.exists, map((tmp_path / prefix).with_suffix, (".tsv", ".h5"))))

    assert beside("same").returncode == 0
    if (done := beside("stale")).returncode == 0:
        assert "--chr" in line or "smurf" in line, "only a small job can miss the difference"
        assert result("stale").read_bytes() == result("same").read_bytes()
    else:
        assert f"{ON_RANK_1}{copies / 'stale' / name} " in done.stderr
        assert not list(tmp_path.glob("stale.tsv")) + list(tmp_path.glob("stale.h5"))


def test_a_stale_model(copies, tmp_path):
    run("simulate", "imbalanced", "--rows", 400_000, "--out", tmp_path / "many")
    line = f"smurf predict --data {tmp_path}/many.h5 --model model.h5 --out {tmp_path}/x"
    done = launch(*((copies / copy_name, ROOT, line) for copy_name in ("fresh", "stale")))
    assert done.returncode == 1
    assert f"{ON_RANK_1}{copies / 'stale' / 'model.h5'} " in done.stderr


@pytest.mark.parametrize(("ranks", "keeps_time"), [(2, False), slow(2, True), (1, True)])
@pytest.mark.slow
def test_a_bed_that_is_overwritten_during_a_fit(copies, tmp_path, monkeypatch, ranks, keeps_time):
    monkeypatch.chdir(tmp_path)
    for path in (copies / "fresh").glob("study.[bf]*"):
        shutil.copy2(path, tmp_path)
    run("kinship", "--bfile", "study", "--out", "k")
    # Rank 0 takes so long over a task that the other does nearly all of them.
    patch = "from hpcgen.analyses import mixed_model; slow_down(mixed_model, '_fit', 1)\n"
    patch += "from hpcgen.data.dataset import Dataset\n"
    patch += f"if rank == 0 and {ranks > 1}: slow_down(Dataset, 'copies', 1)"
    with Job("lmm --bfile study --kinship k.h5 --threads 1 --out x", patch, ranks) as job:
        job.until_slowed()
        (shutil.copy2 if keeps_time else shutil.copyfile)(copies / "stale/study.bed", "study.bed")
        assert job.status() == 1
    assert "study.bed changed during the run" in job.messages
    assert not Path("x.tsv").exists()


def test_ranks_that_run_other_code(small, tmp_path):
    shutil.copytree(ROOT / "hpcgen", tmp_path / "other" / "hpcgen")
    line = "epistasis --bfile study --out x"
    assert launch((tmp_path, ROOT, line), (tmp_path, tmp_path / "other", line)).returncode == 0
    with (tmp_path / "other" / "hpcgen" / "units.py").open("a") as file:
        file.write("# a later commit\n")
    done = launch((tmp_path, ROOT, line), (tmp_path, tmp_path / "other", line))
    assert done.returncode == 1
    assert f"{ON_RANK_1}This rank runs another version" in done.stderr
    assert str(tmp_path / "other") in done.stderr


@pytest.mark.parametrize("first_call", ["any(False)", "broadcast(None)"])
def test_a_rank_of_the_version_that_made_no_such_check(small, tmp_path, first_call):
    """The commands of 0.1.0 begin with one of those two calls."""
    older = f"from hpcgen.runtime.comm import connect; c = connect()\nwhile True: c.{first_call}"
    hurried = program("from hpcgen.runtime import agreement; agreement._GREETING_SECONDS = 2")
    line = [*MPIEXEC, "-n", "1", sys.executable, *hurried, *"lmm --bfile study --out x".split()]
    line += [":", "-n", "1", sys.executable, "-c", older]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode
    assert "another version of hpcgen" in done.stderr


def test_ranks_with_other_options(small, tmp_path):
    line = "epistasis --bfile study --out x"
    done = launch((tmp_path, ROOT, f"{line} --top 5"), (tmp_path, ROOT, f"{line} --top 6"))
    assert done.returncode == 2
    assert f"{ON_RANK_1}This rank differs from rank 0 in --top" in done.stderr
    assert not launch((tmp_path, ROOT, line), (tmp_path, ROOT, f"{line} --memory 1G")).returncode

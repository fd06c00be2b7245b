"""The job scripts: under a real SLURM of one node, and under bash with PBS's variables."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import BIN, ROOT, random_study, run, same_bytes, summary, write_fileset

SCRIPTS, WITH_SLURM = ROOT / "jobscripts", Path(__file__).with_name("with-slurm.sh")
SEARCH = "epistasis --bfile study --top 500"
# It runs a job at once, as PBS would later: each task of an array in turn. Like PBS, it
# rejects an array of one task.
QSUB = r"""#!/bin/bash
echo "$*" >>submitted
export PBS_O_WORKDIR=$PWD PBS_NODEFILE=$PWD/nodes PBS_JOBID=7.server OMP_NUM_THREADS=1
cd /
if [[ $2 != -J ]]; then bash "${@: -1}" >&2 && echo 7.server; exit; fi
tasks=$3
[[ $tasks =~ ^([0-9]+)-([0-9]+)$ ]] && ((BASH_REMATCH[1] < BASH_REMATCH[2])) || {
    echo "qsub: illegal -J value" >&2; exit 2
}
for i in $(seq "${tasks%-*}" "${tasks#*-}"); do PBS_ARRAY_INDEX=$i bash "${@: -1}" >&2 || exit; done
echo 7.server
"""


@pytest.fixture
def shell(tmp_path):
    """Runs a script beside a study, which has the direct run's result."""
    write_fileset(tmp_path / "study", *random_study(900, 200, seed=1))
    run(*SEARCH.split(), "--out", "direct", cwd=tmp_path)
    (tmp_path / "nodes").write_text("localhost\nlocalhost\n")
    (tmp_path / "qsub").write_text(QSUB)
    (tmp_path / "qsub").chmod(0o755)
    path = f"{tmp_path}:{BIN}:{os.environ['PATH']}"
    env = os.environ | {
        "PATH": path,
        "PYTHONPATH": str(ROOT),
        "JOBS": str(SCRIPTS),
        "NODE_CPUS": "8",
    }

    def shell(script, *wrapper):
        line = [*wrapper, "bash", "-c", script]
        return subprocess.run(
            line, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300
        )

    return shell


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is absent")
def test_they_pass_shellcheck():
    subprocess.run(
        ["shellcheck", *SCRIPTS.iterdir(), WITH_SLURM, *(ROOT / ".ci").iterdir(), ROOT / "demo.sh"],
        check=True,
    )


@pytest.mark.slow
def test_under_slurm(shell, tmp_path):
    """All in one cluster, since a requeue takes a while."""
    script = f"""
        set -e
        export SLURM_MPI_TYPE=pmi2  # in place of the site's MpiDefault
        submit() {{ sbatch --ntasks=2 --cpus-per-task=1 "$@"; }}
        MARGIN=3600 submit --time=9 $JOBS/slurm-requeue.sh {SEARCH} --chr 1-6 --restart --out long
        submit --mem-per-cpu=1G $JOBS/slurm.sh {SEARCH} --out cpu
        submit --array=1-3 $JOBS/slurm-array.sh {SEARCH} --out "an array"
        srun --mpi=none -n 2 hpcgen {SEARCH} --out wrong 2>refusal && exit 1
        while [[ $(squeue --noheader) ]]; do
            for job in $(squeue --noheader --format "%i %r" | sed -n 's/ BeginTime//p'); do
                scontrol update "jobid=$job" starttime=now || true
            done
            sleep 0.5
        done
    """
    done = shell(script, WITH_SLURM)
    if done.returncode == 125:
        pytest.skip(f"SLURM cannot start: {done.stderr.splitlines()[-1]}")
    assert not done.returncode, done.stderr
    logs = "".join(path.read_text() for path in tmp_path.glob("slurm-*.out"))
    for name in ("cpu", "an array"):
        assert same_bytes(tmp_path / name, tmp_path / "direct"), logs
    assert (summary(tmp_path / "cpu")["ranks"], summary(tmp_path / "cpu")["threads"]) == (2, 2)
    assert "srun --mpi=pmi2" in (tmp_path / "refusal").read_text()
    run(*SEARCH.split(), "--chr", "1-6", "--out", "direct", cwd=tmp_path)
    assert same_bytes(tmp_path / "long", tmp_path / "direct"), logs
    assert "Resuming" in (tmp_path / "long.log").read_text()


@pytest.mark.parametrize(
    ("line", "submitted"),
    [
        ("qsub -V $JOBS/pbs.sh", "-V"),
        ("PHASES=2 bash $JOBS/pbs-array.sh", "depend=afterok:7.server"),
        ("PHASES=1 bash $JOBS/pbs-array.sh", "mem=4gb"),
        ("HPCGEN_TIME_LIMIT=0 qsub -V $JOBS/pbs-requeue.sh", "depend=afterany:7.server"),
    ],
)
@pytest.mark.one_in(3)
def test_pbs_under_bash(shell, tmp_path, line, submitted):
    done = shell(f"""ARGS="{SEARCH} --restart --out 'a b'" {line}""")
    assert not done.returncode, done.stderr
    assert same_bytes(tmp_path / "a b", tmp_path / "direct")
    assert submitted in (tmp_path / "submitted").read_text()


@pytest.mark.slow
def test_one_phase_of_a_pbs_array_can_be_run_again(shell, tmp_path):
    array = f"ARGS='{SEARCH} --out x' PHASES=2 bash $JOBS/pbs-array.sh"
    done = shell(f"{array} && rm x.tsv x.of2.phase2.* && ONLY=2 {array}")
    assert not done.returncode, done.stderr
    assert same_bytes(tmp_path / "x", tmp_path / "direct")


@pytest.mark.parametrize("script", sorted(SCRIPTS.iterdir()), ids=lambda path: path.name)
def test_each_asks_for_memory(script):
    assert re.search(r"^#SBATCH --mem|^#PBS -l select=.*:mem=", script.read_text(), re.M)


@pytest.mark.parametrize("script", sorted(SCRIPTS.glob("slurm*")), ids=lambda path: path.name)
@pytest.mark.parametrize("launcher", ["", "srun --mpi=cray_shasta"])
def test_srun_keeps_the_sites_plugin_and_the_exit_status(shell, tmp_path, script, launcher):
    (tmp_path / "srun").write_text('#!/bin/sh\necho srun "$@"')
    (tmp_path / "srun").chmod(0o755)
    variables = "SLURM_JOB_ID=1 SLURM_ARRAY_TASK_ID=2 SLURM_ARRAY_TASK_MIN=1 PHASES=2"
    variables += f" HPCGEN_LAUNCHER='{launcher}'"
    done = shell(f"squeue() {{ :; }}; export -f squeue; {variables} bash {script} lmm --out x")
    assert done.stdout.startswith(f"{launcher or 'srun'} --kill-on-bad-exit=0 hpcgen lmm")


@pytest.mark.parametrize(
    "line", ["qsub -V $JOBS/pbs-gpu.sh", "HPCGEN_LAUNCHER=env bash $JOBS/slurm-gpu.sh $ARGS"]
)
def test_the_gpu_scripts_insist_on_a_gpu(shell, line):
    done = shell(f'export ARGS="{SEARCH} --out x" CUDA_VISIBLE_DEVICES=; {line}')
    assert "--device cuda cannot be used" in done.stderr

"""The command line's exit statuses, help, quiet mode and display of progress."""

import os
import pty
import subprocess

import pytest

from tests.support import MPIEXEC, command, refusal, run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out x", "exactly one of --genotypes, --bfile"),
        ("--bfile a --h5 b --out x", "exactly one of --bfile, --h5"),
        ("--bfile a", "--out"),
        ("--bfile a --out results/", "is a folder"),
        ("--bfile a --out x --p-max 0", "--p-max"),
        ("--bfile a --out x --p-max nan", "--p-max"),
        ("--bfile a --out x --top 0", "--top"),
        ("--bfile a --out x --memory lots", "such as 512M"),
        ("--bfile a --out x --time-limit soon", "such as 90s"),
    ],
)
def test_bad_usage_has_status_2(tmp_path, arguments, message):
    assert message in refusal("epistasis", *arguments.split(), status=2, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.mpi
def test_only_one_rank_speaks():
    assert "--nonsense" in refusal("epistasis", "--nonsense", status=2, ranks=3)
    assert run("--version", ranks=2).stdout.count("hpcgen") == 1


# The root is still there for a second after the other rank is free to exit.
SLOW_TO_LEAVE = """
import time
from hpcgen.cli.main import main
from hpcgen.runtime.comm import MpiCommunicator
finalize = MpiCommunicator.finalize
def finalize_and_linger(comm):
    finalize(comm)
    if comm.is_root:
        time.sleep(1)
        print("The root was not killed.", flush=True)
MpiCommunicator.finalize = finalize_and_linger
main()
"""


@pytest.mark.mpi
@pytest.mark.skipif("openmpi" in str(MPIEXEC[0]), reason="Open MPI ends a job at any failed rank")
def test_a_failing_rank_takes_leave_so_that_the_others_are_not_killed():
    done = run("epistasis", "--nonsense", status=None, ranks=2, program=("-c", SLOW_TO_LEAVE))
    assert (done.returncode, done.stdout) == (2, "The root was not killed.\n")


def test_help_imports_nothing_heavy():
    imports = run("epistasis", "--help", program=("-X", "importtime", "-m", "hpcgen")).stderr
    assert "click" in imports
    assert not any(name in imports for name in ("numpy", "numba", "mpi4py", "h5py", "rich"))


def test_quiet_is_silent_but_keeps_the_log(small):
    done = run("epistasis", "--bfile", small, "--quiet", "--out", small.with_name("x"))
    assert done.stdout + done.stderr == ""
    assert "12 variants and 101 samples" in small.with_name("x.log").read_text()


EAGER = """
from hpcgen.cli.main import main
from hpcgen.runtime import progress
progress._BAR_AFTER_SECONDS = progress._FIRST_LINE_SECONDS = 0
main()
"""


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(awkward, tmp_path):
    arguments = "epistasis", "--bfile", awkward, "--out", tmp_path / "x"
    assert "tests/s" in run(*arguments, program=("-c", EAGER)).stdout
    screen, terminal = pty.openpty()
    eager, env = command(*arguments, program=("-c", EAGER)), os.environ | {"TERM": "xterm"}
    printed = subprocess.run(eager, stdout=subprocess.PIPE, stderr=terminal, env=env, check=True)
    assert b"tests/s" not in printed.stdout
    assert b" left" in os.read(screen, 10**5)

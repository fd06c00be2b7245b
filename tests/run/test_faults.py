"""Each fault gives one message and the right status, and loses nothing."""

import re
import resource
import shutil
import socket
from types import SimpleNamespace

import pytest

from hpcgen.run.context import RunContext
from hpcgen.run.options import Launch, RunOptions
from hpcgen.runtime.comm import Communicator
from hpcgen.storage import StorageError
from tests.support import ROOT, ending, random_study, refusal, run, same_bytes, write_fileset


@pytest.fixture
def search(small):
    return "epistasis", "--bfile", small, "--out", small.with_name("x")


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_truncated_fileset(small, search, ranks):
    bed = ending(small, ".bed")
    bed.write_bytes(bed.read_bytes()[:-7])
    assert "truncated" in refusal(*search, ranks=ranks)
    assert [path.name for path in small.parent.glob("x.*")] == ["x.log"]
    assert "truncated" in small.with_name("x.log").read_text()


@pytest.mark.parametrize(
    ("status", "message"),
    [
        ([2] * 20, "only one class"),
        ([0] * 20, "does not vary"),
        ([1] * 19 + [2], "1 case and 19 controls"),
        ([-9] * 20, "no trait"),
    ],
)
def test_a_trait_that_cannot_be_tested(small, search, status, message):
    write_fileset(small, random_study(5, 20, seed=0)[0], status)
    assert message in refusal(*search)


def test_too_few_variants_that_vary(small, search):
    copies, status = random_study(5, 20, seed=0)
    copies[1:] = 0
    write_fileset(small, copies, status)
    assert "1 variant left" in refusal(*search, ranks=2)


def test_an_out_that_names_an_input(small):
    pheno = small.with_name("x.tsv")
    pheno.write_text("IID Y\n")
    small.with_name("link.tsv").symlink_to(pheno)
    for out in ("x", "link"):
        arguments = "--bfile", small, "--pheno", pheno, "--out", small.with_name(out)
        assert "overwrite the input" in refusal("epistasis", *arguments, status=2)
    assert pheno.read_text() == "IID Y\n"
    run("convert", "--bfile", small, "--out", small)
    assert "overwrite" in refusal("convert", "--h5", f"{small}.h5", "--out", small, status=2)
    assert "study.bed" in refusal("simulate", "genotypes", "--out", small, status=2)
    ending(small, ".fam").unlink()
    assert "study.bed" in refusal("simulate", "genotypes", "--out", small, status=2)


def test_an_output_folder_that_cannot_be_written(small):
    search = "epistasis", "--bfile", small, "--out"
    assert "does not exist" in refusal(*search, small.parent / "absent" / "x", ranks=2)
    assert "Cannot write" in refusal(*search, small.parent / ("x" * 300))
    small.with_name("x.parts").touch()
    assert "Cannot write" in refusal(*search, small.with_name("x"))


def test_too_little_space_is_known_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    context = RunContext(Launch(Communicator(), "", 0), RunOptions(tmp_path / "x"))
    context.require_space(1000)
    with pytest.raises(StorageError, match="1000 bytes free"):
        context.require_space(1001)


@pytest.mark.parametrize("limit", [20_000, 150_000])  # met by a segment, and by the result
def test_a_disk_that_fills_up(awkward, awkward_result, tmp_path, limit):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    arguments = "epistasis", "--bfile", awkward, "--p-max", 0.01, "--out", tmp_path / "x"
    assert "Free some space" in refusal(*arguments, preexec_fn=limit_file_size)
    assert not (tmp_path / "x.tsv").exists()
    run(*arguments)
    assert same_bytes(tmp_path / "x", awkward_result)


def test_unfinished_work_of_another_run_is_kept_until_restart(awkward, tmp_path):
    for suffix in (".bed", ".bim", ".fam"):
        shutil.copy(ending(awkward, suffix), tmp_path)
    search = "epistasis", "--bfile", tmp_path / "study", "--threads", 1, "--out", tmp_path / "x"
    run(*search, "--time-limit", "0s", status=75, ranks=2)
    before = sorted((tmp_path / "x.parts").iterdir())
    assert "differs in: --p-max, --top)" in refusal(*search, "--top", 5)

    data = bytearray((tmp_path / "study.bed").read_bytes())
    data[50_000] ^= 3
    (tmp_path / "study.bed").write_bytes(data)
    assert "differs in: the genotypes)" in refusal(*search)
    assert sorted((tmp_path / "x.parts").iterdir()) == before
    assert "Resuming" not in run(*search, "--restart").stdout


def test_too_little_memory_names_enough(search):
    message = refusal(*search, "--memory", "1M", status=2, ranks=2)
    run(*search, "--memory", message.split("--memory ")[1].split()[0])


FAILING = """
import sys
from hpcgen.cli.main import main
from hpcgen.errors import InputError
from hpcgen.methods.epistasis.search import RowSearch
from hpcgen.runtime.comm import launcher_rank
def fail(*arguments):
    raise {}("planned")
if launcher_rank() == {}:
    RowSearch.run = fail
main()
"""


@pytest.mark.mpi
@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.one_in(2)
def test_a_rank_that_raises_ends_the_job(awkward, tmp_path, rank):
    search = "epistasis", "--bfile", awkward, "--threads", 1, "--out", tmp_path / "x"
    expected = ("-c", FAILING.format("InputError", rank))
    origin = f"From rank {rank} on {socket.gethostname()}: " if rank else ""
    assert refusal(*search, ranks=3, program=expected) == f"Error: {origin}planned"

    bug = ("-c", FAILING.format("ZeroDivisionError", rank))
    done = run(*search, "--restart", ranks=3, program=bug, status=None)
    assert done.returncode not in (0, 75)
    assert f"failed on rank {rank} on {socket.gethostname()}" in done.stderr
    assert not (tmp_path / "x.tsv").exists()


@pytest.mark.slow
def test_a_launcher_that_starts_copies_of_rank_0(small, search):
    env = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    assert "srun --mpi=pmi2" in refusal(*search, env=env)
    assert "no MPI library" in refusal(*search, env=env | {"MPI4PY_LIBMPI": "/absent.so"})
    assert not run(*search, env=env | {"SLURM_PROCID": "3"}, status=1).stderr
    lacking = env | {"SLURM_PROCID": "3", "MPI4PY_LIBMPI": "/absent.so"}
    assert f"rank 3 on {socket.gethostname()}" in refusal(*search, env=lacking)
    assert not list(small.parent.glob("x.*"))
    run(*search, env={"SLURM_NTASKS": "4"})  # as in a batch script's own shell
    run(*search, env=env | {"HPCGEN_MPI": "0"})


SIGNALLED_WHILE_WRITING = """
import os, signal
from hpcgen.cli.main import main
from hpcgen.analyses.epistasis.table import ResultTable
write = ResultTable.write
def signalled(self, path, *rest):
    path.touch()
    os.kill(os.getpid(), signal.{})
    return write(self, path, *rest)
ResultTable.write = signalled
main()
"""


@pytest.mark.parametrize(("name", "status"), [("SIGUSR1", 75), ("SIGTERM", 75), ("SIGKILL", -9)])
@pytest.mark.slow
def test_a_signal_while_the_result_is_written(awkward, awkward_result, tmp_path, name, status):
    search = "epistasis", "--bfile", awkward, "--p-max", 0.01, "--out", tmp_path / "x"
    run(*search, program=("-c", SIGNALLED_WHILE_WRITING.format(name)), status=status)
    assert not (tmp_path / "x.tsv").exists()
    assert "(100.0%) done" in run(*search).stdout
    assert same_bytes(tmp_path / "x", awkward_result)
    left = sorted(path.name for path in tmp_path.iterdir())
    assert left == ["x.clumps.tsv", "x.json", "x.log", "x.plots.h5", "x.tsv"]


def test_a_signal_while_the_command_starts(awkward, tmp_path):
    early = "import os, hpcgen.cli.main as m; connect = m.communicators.connect\n"
    early += "m.communicators.connect = lambda: os.kill(os.getpid(), 10) or connect(); m.main()"
    search = "epistasis", "--bfile", awkward, "--threads", 1, "--out", tmp_path / "x"
    assert "Stopped by SIGUSR1" in run(*search, program=("-c", early), status=75).stderr


AT_THE_FIRST_IMPORT = """
import os, runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
def hook(event, details):
    if event == "import" and details[0] not in first and not sent:
        sent.append(os.kill(os.getpid(), signal.{name}))
first, sent = ("hpcgen", "hpcgen.errors", "hpcgen.__main__"), []
sys.addaudithook(hook)
{start}
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1"])
def test_a_signal_during_the_imports(awkward, tmp_path, name):
    module, function = re.search(r"hpcgen = (.*):(.*)", (ROOT / "setup.cfg").read_text()).groups()
    search = "epistasis", "--bfile", awkward, "--threads", 1, "--out", tmp_path / "x"
    for start in (
        "runpy.run_module('hpcgen', run_name='__main__')",
        f"import {module} as own; own.{function}()",
    ):
        program = "-c", AT_THE_FIRST_IMPORT.format(name=name, start=start)
        assert f"Stopped by {name}" in run(*search, program=program, status=75).stderr


def test_an_import_leaves_signals_alone():
    code = "import hpcgen.__main__, signal as s\n"
    code += "assert not s.pthread_sigmask(s.SIG_BLOCK, []) and s.getsignal(s.SIGTERM) == s.SIG_DFL"
    run(program=("-c", code))


def test_another_commands_log_is_kept(tmp_path):
    run("simulate", "genotypes", "--variants", 9, "--out", tmp_path / "x")
    run("convert", "--bfile", tmp_path / "x", "--out", tmp_path / "x")
    assert "Planted" in (tmp_path / "x.log").read_text()

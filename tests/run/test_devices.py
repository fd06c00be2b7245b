"""Whole commands through the CUDA path, and the choice of device."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from hpcgen.kernels.cuda.gpus import Gpu, has_driver
from hpcgen.run.devices import share_out
from tests.kernels.cuda.launching import needs_compiler, on_gpu
from tests.support import (
    ROOT,
    SHARED,
    needs_shared,
    random_study,
    refusal,
    run,
    same_bytes,
    slow,
    summary,
    write_fileset,
)

TINY_HIT_BUFFER = """
from hpcgen.kernels.cuda.device import CudaDevice
CudaDevice.__init__.__defaults__ = (600 * 80,)
"""
ONE_GPU = """
import os
os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
"""
no_driver = pytest.mark.skipif(has_driver(), reason="this machine has an NVIDIA driver")


def check_against_the_cpu(study, folder, *options, **launch):
    search = "epistasis", "--bfile", study, *options
    run(*search, "--device", "cpu", "--out", folder / "cpu")
    assert not run(*search, "--device", "cuda", "--out", folder / "gpu", **launch).stderr
    assert same_bytes(folder / "gpu", folder / "cpu")
    facts, expected = summary(folder / "gpu"), summary(folder / "cpu")
    assert facts["device"] == "cuda"
    assert facts["n_results"] > 0
    assert all(facts[key] == expected[key] for key in ("n_tests", "n_skipped", "lambda_gc"))


@needs_shared
@pytest.mark.parametrize("p_max", [1, 0.01])
@pytest.mark.one_in(4)
def test_the_sim_fileset(gpu_kind, tmp_path, p_max):
    study = SHARED / "epistasis" / "data" / "sim"
    check_against_the_cpu(study, tmp_path, "--p-max", p_max, **on_gpu(gpu_kind))


@pytest.mark.parametrize(("n_variants", "n_samples"), [(2, 63), (33, 2049), (513, 65)])
@pytest.mark.one_in(4)
def test_awkward_sizes(gpu_kind, tmp_path, n_variants, n_samples):
    copies, status = random_study(n_variants, n_samples, seed=4, maf=(0.3, 0.5))
    study = write_fileset(tmp_path / "study", copies, status)
    check_against_the_cpu(study, tmp_path, "--top", 100, **on_gpu(gpu_kind))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", ["--order 3", "--test linear --top 99", "--test allelic --top 9"]
)
def test_other_tests_and_orders(gpu_kind, tmp_path, options):
    study = write_fileset(tmp_path / "study", *random_study(40, 300, seed=0, missing=0.01))
    check_against_the_cpu(study, tmp_path, *options.split(), **on_gpu(gpu_kind))


@pytest.mark.slow
def test_a_tiny_hit_buffer(gpu_kind, awkward, tmp_path):
    check_against_the_cpu(awkward, tmp_path, "--p-max", 0.01, **on_gpu(gpu_kind, TINY_HIT_BUFFER))


@pytest.mark.slow
def test_data_larger_than_the_gpu_streams_through_it(gpu_kind, tmp_path):
    study = write_fileset(tmp_path / "study", *random_study(900, 9000, seed=0, missing=0.01))
    memory = 3_000_000
    assert memory < 900 * 9000 * 3 / 8
    launch = on_gpu(gpu_kind, TINY_HIT_BUFFER, memory=memory)
    check_against_the_cpu(study, tmp_path, "--p-max", 0.001, "--threads", 1, **launch)


# Each rank notes its device when it runs a task.
NOTING = """
from hpcgen.runtime import schedule
run = schedule.run_tasks
def noting(job, *arguments):
    open(job.scorer.device.name + ".worked", "a").close()
    return run(job, *arguments)
schedule.run_tasks = noting
"""


@pytest.mark.parametrize("device", [slow("auto"), "cuda"])
@pytest.mark.slow
def test_two_ranks_with_one_device_of_each_kind(
    gpu_kind, awkward, awkward_result, tmp_path, device
):
    launch = on_gpu(gpu_kind, NOTING + ONE_GPU)
    options = "--p-max", 0.01, "--device", device, "--threads", 1, "--out", "x"
    done = run("epistasis", "--bfile", awkward, *options, ranks=2, cwd=tmp_path, **launch)
    assert same_bytes(tmp_path / "x", awkward_result)
    assert summary(tmp_path / "x")["device"] == "cpu+cuda"
    assert {path.stem for path in tmp_path.glob("*.worked")} == {"cpu", "cuda"}
    assert "1 rank (1 thread) on the CPU" in done.stdout
    assert not done.stderr


@needs_compiler
@pytest.mark.slow
def test_a_cpu_run_resumes_on_a_gpu_for_each_rank(awkward, awkward_result, tmp_path):
    search = "epistasis", "--bfile", awkward, "--p-max", 0.01, "--out", tmp_path / "x"
    run(*search, "--device", "cpu", "--threads", 1, "--time-limit", 0, status=75)
    log = run(*search, ranks=2, **on_gpu(n_gpus=3)).stdout
    assert "Resuming" in log
    assert "No rank uses 1 more visible GPU" in log
    assert same_bytes(tmp_path / "x", awkward_result)
    assert len(summary(tmp_path / "x")["gpus"]) == 2


def test_ranks_take_different_gpus_however_a_scheduler_shows_them():
    def seeing(*cards):
        return [Gpu(number, (card,), "", (9, 0), 132) for number, card in enumerate(cards)]

    def numbers(*visible):
        return [gpu and gpu.number for gpu in share_out(list(visible))]

    assert numbers(*[seeing("a", "b")] * 3) == [0, 1, None]
    assert numbers(seeing("a"), seeing("b"), seeing("a"), seeing()) == [0, 0, None, None]
    assert numbers(seeing("a", "b"), seeing("c", "d"), seeing("a", "b")) == [0, 0, 1]


def altered(old, new):
    return f"""
from hpcgen.kernels.cuda import program
source = program.Program.source
assert {old!r} in source(program.Program(True))
program.Program.source = lambda self: source(self).replace({old!r}, {new!r})
"""


NO_COMPILER = """
def fail(*arguments, **options):
    raise RuntimeError("libnvrtc.so: cannot open\\nshared object file")
double.cupy.RawModule = fail
"""
CAUSES = {
    "no NVIDIA driver": on_gpu(driver=0),
    "supports CUDA 12.4, which is too old": on_gpu(driver=12040),
    "No GPU is visible": on_gpu(n_gpus=0),
    "CuPy is not installed": on_gpu(then="import sys; sys.modules['cupy'] = None"),
    "libnvrtc.so: cannot open shared": on_gpu(then=NO_COMPILER),
    "Out of memory": on_gpu(memory=1000),
    "does not reproduce": on_gpu(
        then=altered("2 * twos + __popc(ones)", "2 * twos"), capability=(7, 5)
    ),
    "not reproduce the CPU": on_gpu(
        then=altered("(cutoff - MARGIN) /", "(1.5f * cutoff - MARGIN) /")
    ),
}


@needs_compiler
@pytest.mark.one_in(3)
@pytest.mark.parametrize("cause", CAUSES)
def test_cuda_fails_with_the_cause_and_auto_warns(small, cause):
    search = "epistasis", "--bfile", small, "--out", small.with_name("x")
    assert cause in refusal(*search, "--device", "cuda", ranks=2, **CAUSES[cause])
    (warning,) = run(*search, **CAUSES[cause]).stderr.splitlines()
    assert re.fullmatch(f"Warning: Using the CPU\\. .*{cause}.*", warning)
    assert summary(small.with_name("x"))["device"] == "cpu"


@no_driver
def test_without_a_driver_auto_is_silent_and_does_not_import_cupy(small):
    search = "epistasis", "--bfile", small, "--out", small.with_name("x")
    done = run(*search, program=("-X", "importtime", "-m", "hpcgen"), default_device=True)
    assert not re.search("cupy|Warning", done.stderr)
    cause = "no NVIDIA driver" if importlib.util.find_spec("cupy") else "CuPy is not installed"
    assert cause in refusal(*search, "--device", "cuda")


HIDDEN_FROM_RANK_1 = """
from hpcgen.runtime.comm import launcher_rank
double.machine.n_gpus *= launcher_rank() == 0
"""


@needs_compiler
def test_a_rank_that_sees_no_gpu_is_at_fault_only_while_some_are_idle(small):
    search = "epistasis", "--bfile", small, "--device", "cuda", "--out", small.with_name("x")
    assert "rank 1" in refusal(*search, ranks=2, **on_gpu(then=HIDDEN_FROM_RANK_1, n_gpus=2))
    assert not run(*search, ranks=2, **on_gpu(then=HIDDEN_FROM_RANK_1, n_gpus=1)).stderr


def test_doctor_needs_no_writable_home():
    env = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    assert "fails to load" not in run("doctor", env=env).stdout


FAILING_LATER = """
from hpcgen.runtime import schedule
run = schedule.run_tasks
def fail(*arguments):
    raise double.CUDARuntimeError(214)
def failing(job, tasks, context):
    if 4 in tasks:
        double.RawKernel.__call__ = fail
    return run(job, tasks, context)
schedule.run_tasks = failing
"""


@needs_compiler
def test_a_gpu_that_fails_in_mid_run_loses_nothing(awkward, awkward_result, tmp_path):
    search = "epistasis", "--bfile", awkward, "--p-max", 0.01, "--out", tmp_path / "x"
    assert "(Stand-in GPU) failed" in refusal(*search, **on_gpu(then=FAILING_LATER))
    assert "Resuming" in run(*search, "--device", "cpu").stdout
    assert same_bytes(tmp_path / "x", awkward_result)


def test_doctor_reports_each_rank(gpu_kind):
    launch = on_gpu(gpu_kind, ONE_GPU)
    report = run("doctor", ranks=2, **launch).stdout
    assert "2 ranks on 1 host" in report
    _, first, second = report.split("\nRank ")
    assert "reproduces the CPU's result" in first
    assert "other ranks have" in second


def test_doctor_without_mpi_and_on_too_few_cores():
    assert "MPI library:  none" in run("doctor", env={"MPI4PY_LIBMPI": "/absent.so"}).stdout
    bound = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    report = run("doctor", ranks=2, **on_gpu(then=bound, n_gpus=0)).stdout
    assert "2 ranks share 1 core" in report
    assert report.count("No GPU is visible") == 2


def test_the_wheel_has_the_kernels_and_none_of_the_double(tmp_path):
    shutil.copytree(ROOT / "hpcgen", tmp_path / "hpcgen")
    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    kernels = {str(path.relative_to(ROOT)) for path in (ROOT / "hpcgen").rglob("*.cu")}
    assert kernels
    assert kernels < set(names)
    assert all(name.startswith("hpcgen") for name in names)

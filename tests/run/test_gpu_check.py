"""The commands of perf/ that check a GPU, and that count its launches without one."""

import importlib.util
import subprocess
import sys

import pytest

from hpcgen.kernels.cuda.gpus import has_driver
from tests.kernels.cuda.launching import needs_compiler, on_gpu
from tests.support import ROOT, exhaustive

ON_THE_DOUBLE = """
import sys
from tests.kernels.cuda import double
double.install()
{first}
from perf.gpu_check.check import main
main(sys.argv[1:], {program!r})
"""
ONLY_NUMPY_AND_CUPY = """
for name in "numba llvmlite h5py click scipy rich pandas pyarrow threadpoolctl mpi4py".split():
    sys.modules[name] = None
"""
WRONG_SIGNS = """
from hpcgen.kernels.cuda import program
source = program.Program.source
program.Program.source = lambda self: source(self).replace("2 * alike.total", "3 * alike.total")
from perf.gpu_check import kernels
checks = kernels.checks
kernels.checks = lambda tile: {name: checks(tile)[name] for name in ("kinship A", "kinship H")}
"""


def check(folder, *options, first="", status=0):
    code = ON_THE_DOUBLE.format(first=first, program=on_gpu()["program"])
    command = [sys.executable, "-c", code, "--tiny", "--out", folder, *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    assert (folder / "report.txt").read_text() == done.stdout
    return done.stdout


@needs_compiler
@pytest.mark.slow
def test_the_kernels_are_checked_with_only_numpy_and_cupy(tmp_path):
    report = check(tmp_path, first=ONLY_NUMPY_AND_CUPY)
    assert report.count("matches;") == 25
    assert "not run, since numba is not installed" in report


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(
    "cases", ["ccc gcta", exhaustive("pairs linear triples ccc-triples ps pearson kmc")]
)
def test_whole_methods_are_compared_and_timed(tmp_path, cases):
    report = check(tmp_path, "--only", *cases.split())
    assert report.count("the CPU's result") == report.count("/s in ") == len(cases.split())


@needs_compiler
@pytest.mark.slow
def test_the_check_goes_on_after_a_failure(tmp_path):
    lines = check(tmp_path, "--only", "kernels", first=WRONG_SIGNS, status=1).splitlines()
    assert ["FAILED: wrong sums" in line for line in lines[2:6]] == [True, False, False, False]
    assert lines[-1].endswith("with 1 failure")


@pytest.mark.skipif(has_driver(), reason="this machine has an NVIDIA driver")
def test_without_a_gpu_it_says_so_in_one_line(tmp_path):
    command = [sys.executable, "-m", "perf.gpu_check", "--out", tmp_path / "check"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    (line,) = (done.stdout + done.stderr).splitlines()
    assert line.startswith("There is no GPU to check.")
    assert done.returncode == 1


COUNTING = """
import sys
from pathlib import Path
from perf import gpu
for name, sizes in {sizes}.items():
    case = gpu.CASES[name]._replace(n_variants=sizes[0], n_samples=sizes[1])
    print(*gpu.count(case, Path(sys.argv[1]))[:2])
"""
SIZES = {
    "Pairs": (9000, 4000),
    "Triples": (400, 4000),
    "CCC": (9000, 4000),
    "CCC triples": (400, 4000),
    "KMC's six kinships": (30_000, 1390),
}


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy")
def test_launches_fill_a_card_and_the_input_is_sent_once(tmp_path):
    command = [sys.executable, "-c", COUNTING.format(sizes=SIZES), tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    lines = done.stdout.splitlines()
    assert len(lines) == len(SIZES)
    for n_blocks, upload_ratio in map(str.split, lines):
        assert int(n_blocks) >= 2 * 132
        assert 0.9 < float(upload_ratio) < 2

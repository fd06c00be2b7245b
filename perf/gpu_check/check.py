"""Check and time every kernel and method on a GPU, and write what is found to DIR/report.txt.

It needs only numpy and CuPy for the kernels, and hpcgen's other dependencies for the methods. It
makes its own data, about 10 GB in the temporary folder, and goes on after a failure.
"""

import argparse
import importlib.util
import multiprocessing
import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from hpcgen.kernels.cuda import gpus
from hpcgen.units import counted
from perf.gpu_check import methods

_KERNEL_SECONDS = 60  # after which the check of the kernels of one tile is given up
_LAST_START_SECONDS = 400  # after which no method is started, so that all ends in eight minutes
_METHODS_NEED = "numba", "h5py", "click", "scipy", "rich", "pandas", "pyarrow", "threadpoolctl"


class Report:
    """Lines that go to the screen and to a file at once, from any process."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("")

    def add(self, what: str, found: str) -> None:
        line = f"{what:<46}{found}\n"
        print(line, end="", flush=True)
        with self._path.open("a") as file:
            file.write(line)

    def attempt(self, what: str, check: Callable[[], str]) -> None:
        """Add what a check returns, or the cause of its failure."""
        try:
            self.add(what, check())
        except Exception as error:
            self.add(what, f"FAILED: {gpus.brief(error)}")

    @property
    def n_failures(self) -> int:
        return self._path.read_text().count("FAILED")


def main(arguments: Sequence[str] | None = None, program: Sequence[str] = ("-m", "hpcgen")) -> None:
    """Run the check. `program` is what makes Python run the hpcgen command."""
    started = time.monotonic()
    parser = argparse.ArgumentParser("python -m perf.gpu_check", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--tiny", action="store_true", help="use sizes too small to time")
    names = "kernels", *methods.CASES
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    given = parser.parse_args(arguments)

    # This process never starts CUDA, so that a kernel which crashes ends only a child of it.
    with multiprocessing.get_context("fork").Pool(1) as child:
        try:
            gpu = child.apply(gpus.visible_gpus)[0]
        except gpus.GpuError as error:
            sys.exit(f"There is no GPU to check. {error}")
    report = Report(given.out / "report.txt")
    capability = ".".join(map(str, gpu.capability))
    report.add("GPU", f"{gpu.name}, {gpu.n_multiprocessors} multiprocessors, version {capability}")
    report.add("Host", f"{len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}")

    if "kernels" in given.only:
        for uses_tensor_cores in (True, False) if gpu.has_bit_tensor_cores else (False,):
            _check_kernels_in_a_child(report, gpu, uses_tensor_cores, given.tiny)

    cases = [name for name in methods.CASES if name in given.only]
    if absent := [name for name in _METHODS_NEED if not importlib.util.find_spec(name)]:
        report.add("Whole methods", f"not run, since {absent[0]} is not installed")
    elif cases:
        with tempfile.TemporaryDirectory() as folder:
            bench = methods.Bench(Path(folder), program, gpu, given.tiny)
            _check_methods(report, bench, cases, started + _LAST_START_SECONDS)

    n_failures = report.n_failures
    report.add(
        "Done", f"in {time.monotonic() - started:.0f} s, with {counted(n_failures, 'failure')}"
    )
    sys.exit(1 if n_failures else 0)


def _check_kernels_in_a_child(
    report: Report, gpu: gpus.Gpu, uses_tensor_cores: bool, is_tiny: bool
) -> None:
    tile = "tensor cores" if uses_tensor_cores else "plain tile"

    def check() -> None:
        from hpcgen.kernels.cuda.device import CudaDevice
        from perf.gpu_check import kernels

        device = CudaDevice(gpu, uses_tensor_cores)
        for name, check_one in kernels.checks(uses_tensor_cores).items():
            report.attempt(f"{name}, {tile}", partial(check_one, kernels.Bench(device, is_tiny)))

    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(_KERNEL_SECONDS)
    if child.exitcode != 0:
        cause = "took too long" if child.exitcode is None else f"ended with {child.exitcode}"
        report.add(f"The other kernels, {tile}", f"FAILED: their process {cause}")
        child.kill()


def _check_methods(report: Report, bench: methods.Bench, cases: list[str], deadline: float) -> None:
    def compare(name: str) -> None:
        report.attempt(f"{name}, a small study", partial(bench.compare_with_cpu, name))

    # The small studies also compile the kernels, while the large ones are written.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        threads.map(compare, cases)
        threads.map(bench.write_large_study, cases)
    for name in cases:
        what = f"{name}, {bench.describe(name)}"
        if time.monotonic() < deadline:
            report.attempt(what, partial(bench.time, name))
        else:
            report.add(what, "not run, for lack of time")

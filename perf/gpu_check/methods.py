"""Whole commands on a GPU: whether they give the CPU's result, and how busy they keep the card."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.cuda.gpus import Gpu
from perf.gpu_check import studies

_ROOT = Path(__file__).parents[2]
_TIME_LIMIT = "00:00:30"  # of a timed run, so that a small card too comes to an end
_TIMEOUT_SECONDS = 75
_STOPPED = 75  # the exit status of a run that has reached its time limit
_SAMPLING_MILLISECONDS = 100
_FEWEST_READINGS = 10


class Study(NamedTuple):
    n_variants: int
    n_samples: int
    missing: float | None = 0.0  # None for a matrix of abundances


class Case(NamedTuple):
    command: str
    large: Study  # which takes an H100 some seconds
    n_small_variants: int
    tolerance: float = 0  # by which the GPU's numbers may differ from the CPU's


_GENOME = Study(600_000, 16_003)
_COHORT = Study(1_200_000, 10_000)
CASES = {
    "pairs": Case("epistasis --p-max {p}", _GENOME, 2000),
    "pairs-missing": Case("epistasis --p-max {p}", Study(300_000, 16_003, 0.01), 2000),
    "pairs-few-samples": Case("epistasis --p-max {p}", Study(600_000, 1000), 2000),
    "linear": Case("epistasis --test linear --p-max {p}", Study(200_000, 16_003), 2000),
    "triples": Case("epistasis --order 3 --top 1000", Study(6000, 16_003), 200),
    "ccc": Case("similarity --metric ccc --top 1000", _GENOME, 3000),
    "ccc-triples": Case("similarity --metric ccc --way 3 --top 1000", Study(8000, 16_003), 200),
    "ps": Case("similarity --metric ps --top 1000", Study(250_000, 2000, None), 3000, 1e-5),
    "pearson": Case("similarity --metric pearson --top 1000", Study(60_000, 1000, None), 3000),
    "gcta": Case("kinship", _COHORT, 8000, 1e-5),
    "kmc": Case("kinship --estimator kmc --kinds a,d,ad", _COHORT, 8000),
}


class Bench:
    """Runs the cases in a folder, where it makes their studies."""

    def __init__(self, folder: Path, program: Sequence[str], gpu: Gpu, is_tiny: bool) -> None:
        self._folder = folder
        self._program = program
        self._gpu = gpu
        self._is_tiny = is_tiny
        self._locks: dict[Study, threading.Lock] = defaultdict(threading.Lock)
        self._options: dict[Study, list[str]] = {}  # that name each study that has been written

    def describe(self, name: str) -> str:
        study = self._large(name)
        return f"{study.n_variants:,} x {study.n_samples:,}"

    def write_large_study(self, name: str) -> None:
        self._input(self._large(name))

    def compare_with_cpu(self, name: str) -> str:
        """Raise unless a small study has the same result on both devices."""
        case = CASES[name]
        study = case.large._replace(n_variants=case.n_small_variants, n_samples=701)
        if self._is_tiny:
            study = self._large(name)
        results = []
        for device in "cuda", "cpu":
            out = self._folder / f"{name}-{device}"
            self._run(case.command.format(p=0.01), study, "--device", device, "--out", out)
            results.append(_numbers(out) if case.tolerance else _content(out))
        if case.tolerance:
            np.testing.assert_allclose(*results, rtol=0, atol=case.tolerance)
            return f"the CPU's result, to {case.tolerance:g}"
        assert results[0] == results[1], "the result differs from the CPU's"
        return "the CPU's result, exactly"

    def time(self, name: str) -> str:
        """Return the speed of a large study, from the command's start to its end."""
        study = self._large(name)
        out = self._folder / name / "timed"
        out.parent.mkdir()
        options = "--device", "cuda", "--time-limit", _TIME_LIMIT, "--out", out
        self._input(study)
        with _utilisation(self._gpu) as readings:
            start = time.monotonic()
            done = self._run(CASES[name].command.format(p=1e-9), study, *options)
            seconds = time.monotonic() - start

        if done.returncode == _STOPPED:
            n_tests = int(re.findall(r"with ([\d,]+) of", done.stderr)[0].replace(",", ""))
            spent = {}
        else:
            summary = json.loads(out.with_suffix(".json").read_text())
            n_tests, spent = summary["n_tests"], summary["seconds"]
        shutil.rmtree(out.parent)

        is_kinship = CASES[name].command.startswith("kinship")
        rate = n_tests * (1 if is_kinship else study.n_samples) / seconds
        unit = "pairs x markers" if is_kinship else "tests x samples"
        text = f"{rate:.2e} {unit}/s in {seconds:.1f} s"
        if spent:
            text += " (read {read:.1f}, compute {compute:.1f}, write {write:.1f})".format(**spent)
        if len(readings) >= _FEWEST_READINGS:
            share = np.mean(readings) / 100
            text += f"; busy {share:.0%} of that"
            if spent:
                text += f", and {min(1, share * seconds / spent['compute']):.0%} of the computing"
        return text if spent else f"{text}; stopped at the time limit"

    def _large(self, name: str) -> Study:
        study = CASES[name].large
        return study._replace(n_variants=40, n_samples=50) if self._is_tiny else study

    def _input(self, study: Study) -> list[str]:
        """Return the options that name a study, which is written the first time."""
        with self._locks[study]:
            if study not in self._options:
                prefix = self._folder / "_".join(map(str, study)).replace(".", "")
                if study.missing is None:
                    studies.write_abundances(prefix.with_suffix(".npy"), *study[:2])
                    self._options[study] = ["--matrix", f"{prefix}.npy"]
                else:
                    studies.write_fileset(prefix, *study[:2], study.missing)
                    self._options[study] = ["--bfile", str(prefix)]
        return self._options[study]

    def _run(self, command: str, study: Study, *options: object) -> subprocess.CompletedProcess:
        words = *command.split(), *self._input(study), *map(str, options), "--quiet"
        if "linear" in words:
            words += "--pheno", f"{self._input(study)[1]}.trait"
        path = os.pathsep.join(filter(None, (str(_ROOT), os.environ.get("PYTHONPATH"))))
        done = subprocess.run(
            [sys.executable, *self._program, *words],
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
            timeout=_TIMEOUT_SECONDS,
        )
        if done.returncode not in (0, _STOPPED):
            raise RuntimeError(done.stderr[-290:])
        if "tensor cores" in done.stderr:
            raise RuntimeError("the tensor cores failed their self-test")
        return done


def _content(out: Path) -> bytes:
    """Return a run's table, or the values of its matrices."""
    table = out.with_suffix(".tsv")
    return table.read_bytes() if table.exists() else _numbers(out).tobytes()


def _numbers(out: Path) -> np.ndarray:
    """Return the values of a run's matrices, or those of the last column of its table."""
    if out.with_suffix(".tsv").exists():
        return np.loadtxt(out.with_suffix(".tsv"), skiprows=1, usecols=-1)
    import h5py

    with h5py.File(out.with_suffix(".h5")) as file:
        return np.array([matrix[:] for matrix in file["kinship"].values()])


@contextlib.contextmanager
def _utilisation(gpu: Gpu) -> Iterator[list[int]]:
    """Yield a list, which at the end has the driver's percentages of time in which a kernel ran."""
    readings: list[int] = []
    if not shutil.which("nvidia-smi"):
        yield readings
        return
    _, domain, bus, device = gpu.identity
    query = "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"
    which = f"--id={domain:08x}:{bus:02x}:{device:02x}.0"
    command = "nvidia-smi", *query, which, f"--loop-ms={_SAMPLING_MILLISECONDS}"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sampler:
        try:
            yield readings
        finally:
            sampler.terminate()
            readings += (int(word) for word in sampler.communicate()[0].split() if word.isdigit())

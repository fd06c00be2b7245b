"""Run and time whole commands on chosen cores, and print figures beside their floors."""

import gzip
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from hpcgen.kernels import native
from perf import profiles

WORK = Path(__file__).parent / "work"
WORK.mkdir(exist_ok=True)
BIN = Path(sys.executable).parent
CORES = sorted(os.sched_getaffinity(0))
MOUSE = Path("/usr/share/doc/gemma/example/mouse_hs1940")  # from gemma-doc

ROUNDS: int | None = None  # in place of each figure's own number
PROFILES = False

Command = Sequence[object]


def rounds(usual: int) -> range:
    return range(ROUNDS or usual)


def hpcgen(*arguments: object, ranks: int = 1) -> list[object]:
    launcher = [shutil.which("mpiexec", path=f"{BIN}:{os.environ['PATH']}"), "-n", ranks]
    return [*(launcher if ranks > 1 else []), BIN / "hpcgen", *arguments, "--quiet"]


def start(command: Command, cores: Sequence[int], **environment: str) -> subprocess.Popen:
    return subprocess.Popen(
        [str(word) for word in command],
        cwd=WORK,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )


def seconds(*jobs: tuple[Command, Sequence[int]], **environment: str) -> float:
    """The wall time of some (command, cores), run side by side.

    A run that had to compile a kernel is repeated, unless it was given a cache of its own.
    """
    kernels = set(native.cache_folder().glob("*.o"))
    elapsed = _seconds_once(jobs, environment)
    if kernels != set(native.cache_folder().glob("*.o")):
        return _seconds_once(jobs, environment)
    return elapsed


def _seconds_once(jobs: Sequence[tuple[Command, Sequence[int]]], environment: dict) -> float:
    began = time.perf_counter()
    for process in [start(command, cores, **environment) for command, cores in jobs]:
        messages = process.communicate()[1].decode()
        if process.returncode:
            sys.exit(f"{messages}{' '.join(process.args)} failed with status {process.returncode}")
    return time.perf_counter() - began


def on_one_core(command: Command, **environment: str) -> float:
    return seconds((command, CORES[:1]), **environment)


def simulated(n_variants: int, n_samples: int = 16_003, missing: float = 0.0) -> str:
    """The prefix of a study in the work folder, made if it is not there."""
    name = f"sim_{n_variants}_{n_samples}_{missing}"
    if not (WORK / f"{name}.bed").exists():
        sizes = "--variants", n_variants, "--samples", n_samples, "--missing", missing
        on_one_core(hpcgen("simulate", "genotypes", *sizes, "--out", name))
    return name


def unpack_mouse() -> str:
    for suffix in ("bed", "bim", "fam"):
        packed = Path(f"{MOUSE}.{suffix}.gz").read_bytes()
        (WORK / f"mouse.{suffix}").write_bytes(gzip.decompress(packed))
    return "mouse"


def summary(prefix: str) -> dict:
    return json.loads((WORK / f"{prefix}.json").read_text())


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())} ({native.processor()[0]}), {len(CORES)} cores"


def report(what: str, figure: str, target: str = "", of: Command = (), n_cores: int = 1) -> None:
    """With PROFILES, the command that the figure is `of` runs once more, to be sampled."""
    print(f"{what:<43} {figure:<61} {target}".rstrip(), flush=True)
    for place, share in _profile(of, n_cores) if of and PROFILES else ():
        print(f"{share:>8.0%} {place}", flush=True)


def _profile(command: Command, n_cores: int) -> list[tuple[str, float]]:
    """py-spy's status is not the command's, so a failure shows only in the messages."""
    pinned = "taskset", "-c", ",".join(map(str, CORES[:n_cores])), *command
    with (samples := WORK / "samples.txt").open("w+") as stacks:
        process = start([*profiles.sampler(BIN / "py-spy", samples), *pinned], CORES)
        messages, shares = process.communicate()[1].decode(), profiles.shares(stacks)
    if not shares or re.search("^(Error|Traceback)", messages, re.MULTILINE):
        sys.exit(f"{messages}{' '.join(process.args)} failed")
    return shares

"""The options that say how to run, which all commands share."""

from dataclasses import MISSING, dataclass, field
from pathlib import Path
from typing import Any

from hpcgen import units
from hpcgen.options import OneOf, Resume, Section, flag, option, prefix, whole_number, whole_numbers
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.stopping import Stopper

DEFAULT_SEED = 1


@dataclass(frozen=True)
class Launch:
    """How this process was started, and what its caller wants back."""

    comm: Communicator
    command: str  # as typed
    started: float  # on the clock of time.monotonic
    stopper: Stopper = field(default_factory=Stopper)
    returns_results: bool = False  # whether the caller takes the tables and matrices in memory
    keeps_files: bool = True  # if not, --out is only a temporary place for the checkpoint


@dataclass(frozen=True)
class RunOptions:
    """The options that say how to run.

    Only the seed can change a result, so an analysis that uses it must put it in its fingerprints.
    """

    out: Path = option(prefix, "PREFIX", "Names the outputs.", MISSING, section=Section.RUNNING)
    quiet: bool = flag("Show only warnings and errors.", section=Section.RUNNING)
    threads: int | None = option(
        whole_number(1, 4096),
        "N",
        "Threads of each rank [default: $HPCGEN_THREADS, or the rank's share of its cores].",
        environment="HPCGEN_THREADS",
        section=Section.RUNNING,
    )
    memory: int | None = option(
        units.parse_size,
        "SIZE",
        "Memory of each rank, such as 4G; a bare number is MiB "
        "[default: half of the rank's share].",
        section=Section.RUNNING,
    )
    device: str = option(
        OneOf(["auto", "cpu", "cuda"]),
        None,
        "auto, the default, takes the NVIDIA GPUs that help; cuda fails without one.",
        default="auto",
        environment="HPCGEN_DEVICE",
        section=Section.RUNNING,
    )
    seed: int = option(
        whole_number(0),
        "N",
        f"The seed of all random choices [default: {DEFAULT_SEED}].",
        default=DEFAULT_SEED,
        section=Section.RUNNING,
    )
    dry_run: bool = flag("Print tests, memory, time and output size.", section=Section.RUNNING)
    time_limit: float | None = option(
        units.parse_duration,
        "DURATION",
        "Such as 90s, 12h or 11:30:00; then stop with status 75, ready to resume.",
        environment="HPCGEN_TIME_LIMIT",
        section=Section.RUNNING,
    )
    restart: bool = flag("Discard unfinished work in PREFIX.parts/.", section=Section.RUNNING)


def _parse_phase(text: str) -> tuple[int, ...]:
    number, n_phases = whole_numbers("1/8", "/")(text)
    if number > n_phases:
        raise ValueError(f"it counts from 1/{n_phases} to {n_phases}/{n_phases}")
    return number, n_phases


def phase_option() -> Any:
    """Return the field for --phase, whose value is the phase's number and the number of phases."""
    text = "Do one of N parts as its own job, for `hpcgen gather`."
    return option(_parse_phase, "I/N", text, section=Section.RUNNING, separator="/")


def nominal_option() -> Any:
    """Return the field of --nominal."""
    return flag(
        "Make P the textbook value of PLINK and GEMMA, which is too small in the tail.",
        resume=Resume.BY_FINGERPRINT,
    )

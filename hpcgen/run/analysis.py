"""What an analysis is: the steps that are its own, which run/driver.py calls in their order."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from hpcgen.jobs import SearchJob
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.device import Device
from hpcgen.run.auto_device import GpuWork
from hpcgen.run.budget import Allocation, Budget
from hpcgen.run.context import RunContext
from hpcgen.run.devices import SelfTest
from hpcgen.run.results import Results
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.parts import Identity, Layout
from hpcgen.runtime.speed import measure_speed
from hpcgen.units import counted, format_size


class Estimate(NamedTuple):
    """The figures of a dry run."""

    tests: str
    memory: float  # bytes of one rank
    seconds: float
    output: str
    time_note: str = ""  # a clause that follows the time


class DiskNeeds(NamedTuple):
    n_bytes: float  # of the results and the checkpoint together, at their largest
    cure: str = ""  # a sentence on how to need fewer


class Analysis(ABC):
    """Every rank has one. A subclass needs load, compute and write; the rest has defaults.

    The methods come in two kinds. Those marked "All ranks" may exchange messages, and must raise
    on all ranks or none, as Communicator.everywhere does. The others send none, and may just raise.
    """

    name: ClassVar[str]  # for the summary
    job: SearchJob  # only the default forecast needs this, and allocate() may set it

    def __init__(self, context: RunContext, options: Any) -> None:
        """Take a dataclass of options, whose fields enter the resume identity unless marked."""
        self.context = context
        self.comm = context.comm
        self.options = options

    def output_paths(self) -> Sequence[Path]:
        """Root: return every file that may be written or removed, but for the summary and log."""
        return [self.context.path(".tsv")]

    def input_paths(self) -> Sequence[Path]:
        """Root: return the files that are read, which no output may replace."""
        return []

    @abstractmethod
    def load(self, budget: Budget) -> None:
        """All ranks: read the input. The budget's device is still the CPU."""

    def self_test(self) -> SelfTest | None:
        """Return the small case on which a GPU must match the CPU, or None if none is of use."""
        return None

    def gpu_work(self) -> GpuWork:
        """Return what a GPU could do, if there is a self-test. This comes after plan()."""
        return GpuWork(math.inf)

    def trial_speed(self, budget: Budget) -> float | None:
        """Return the speed of that work on a budget's device, from a brief timing, or else None."""
        return None

    def can_share(self, budget: Budget) -> bool:
        """Return whether a rank's cores could do some tasks while the budget's GPU does others."""
        return False

    def cpu_device(self) -> Device:
        """Return the device of a rank that has no GPU."""
        return CpuDevice()

    def plan(self) -> Layout:
        """All ranks: return the sizes of a new run's tasks, which must depend on the data alone."""
        return {}

    def allocate(self, layout: Layout, budget: Budget) -> Allocation:
        """All ranks: choose this rank's threads. A resumed run's layout may bring a second call."""
        return Allocation(budget.wanted_threads, budget.wanted_threads, budget.memory // 4)

    def describe(self) -> None:  # noqa: B027
        """Root: log what is about to be done."""

    def prepare_forecast(self) -> None:  # noqa: B027
        """All ranks: do whatever else a dry run needs before its speed is measured."""

    def measure_speed(self, n_threads: int) -> float:
        """Return this rank's speed, in whatever unit estimate() expects."""
        return measure_speed(self.job, n_threads)

    def estimate(self, speeds: list[float]) -> Estimate:
        """Root: return the figures of a dry run, given every rank's speed."""
        tests = f"{self.job.n_tests:,} in {counted(self.job.n_tasks, 'task')}"
        return Estimate(tests, 0, self.job.n_tests / sum(speeds), "not estimated")

    def fingerprints(self) -> Identity:
        """Root: return what the results depend on beside the options, such as digests of the data.

        An entry with the name of an option, as in `--pairs`, takes the place of its value.
        """
        return {"the command": self.name}

    def resume_advice(self, stored: Identity, wanted: Identity) -> list[str]:
        """Root: return sentences on how to finish stored work whose defaults were not today's."""
        return []

    def disk_needs(self) -> DiskNeeds | None:
        """Root: return the space that a new run must find free, if that is known beforehand."""
        return None

    @abstractmethod
    def compute(self, checkpoint: Checkpoint) -> None:
        """All ranks: run the jobs."""

    @abstractmethod
    def write(self, results: Results) -> dict[str, Any]:
        """Root: add the tables and files to the results, and return the summary's facts."""


def output_with_scratch(output_bytes: int, scratch_bytes: int) -> str:
    """Return an Estimate's output, for an analysis whose checkpoint is large."""
    return f"about {format_size(output_bytes)}, and {format_size(scratch_bytes)} more until the end"

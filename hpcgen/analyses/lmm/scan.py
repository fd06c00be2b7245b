"""The job that tests each variant under a fitted model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.data.dataset import Dataset
from hpcgen.jobs import TaskContext
from hpcgen.methods.guards.choice import Guard, guarded_scores
from hpcgen.methods.lmm.least_squares import Tests

TASK_VARIANTS = 512
GUARDED = "guarded"  # the name of the saved scores that hold in the tail


@dataclass(frozen=True)
class Round:
    """One fit, and the variants that are tested under it. --loco has one for each chromosome."""

    number: int  # 0 has the whole kinship
    left_out: int  # the chromosome that its kinship lacks, as in Genome; or markers.NONE
    indices: np.ndarray  # of the variants
    task_length: int  # in variants

    @property
    def job_name(self) -> str:
        return f"scan{self.number}"

    @property
    def n_tasks(self) -> int:
        return -(-len(self.indices) // self.task_length)

    def task_variants(self, task: int) -> np.ndarray:
        return self.indices[task * self.task_length :][: self.task_length]


@dataclass(frozen=True)
class ScanJob:
    """Each task saves the fields of Tests for some variants, and with a guard, GUARDED too."""

    dataset: Dataset
    round: Round
    # Takes the copies of A1, as (variants, samples), and the variants' rows in the file.
    test: Callable[[np.ndarray, np.ndarray], Tests]
    guard: Guard | None

    @property
    def n_tasks(self) -> int:
        return self.round.n_tasks

    @property
    def task_sizes(self) -> list[int]:
        return [len(self.round.task_variants(task)) for task in range(self.n_tasks)]

    def run(self, task: int, context: TaskContext) -> None:
        context.check()
        indices = self.round.task_variants(task)
        copies = self.dataset.copies(indices)
        tests = self.test(copies, self.dataset.variants[indices])
        for name, values in tests.nominal()._asdict().items():
            context.save(name, values)
        if self.guard:
            # A guard goes by the Wald statistic. Only a test of one term can have another.
            with np.errstate(divide="ignore", invalid="ignore"):
                wald = (tests.beta / tests.se) ** 2
            tests = tests._replace(stat=np.where(np.isfinite(wald), wald, tests.stat))
            members = np.arange(len(copies))[:, None]
            context.save(GUARDED, guarded_scores(self.guard, copies, members, tests, 0))


class ScanMemory(NamedTuple):
    shared_bytes: int  # of the model, which a rank's threads share
    thread_bytes: int

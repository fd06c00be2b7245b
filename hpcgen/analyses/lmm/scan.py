"""The job that tests each variant under a fitted model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.data.dataset import Dataset
from hpcgen.data.study import Trait
from hpcgen.jobs import TaskContext
from hpcgen.methods.guards.choice import Guard, guarded_scores
from hpcgen.methods.lmm.exact import N_NODES
from hpcgen.methods.lmm.least_squares import Tests
from hpcgen.units import MIB

TASK_VARIANTS = 512
GUARDED = "guarded"  # the name of the saved scores that hold in the tail


@dataclass(frozen=True)
class Round:
    """One fit, and the variants that are tested under it. --loco has one for each chromosome."""

    number: int  # 0 has the whole kinship
    left_out: int | None  # the chromosome that its kinship lacks, as in VariantLabels.loci
    indices: np.ndarray  # of the variants

    @property
    def job_name(self) -> str:
        return f"scan{self.number}"

    @property
    def n_tasks(self) -> int:
        return -(-len(self.indices) // TASK_VARIANTS)

    def task_variants(self, task: int) -> np.ndarray:
        return self.indices[task * TASK_VARIANTS :][:TASK_VARIANTS]


@dataclass(frozen=True)
class ScanJob:
    """Each task saves the fields of Tests for some variants, and with a guard, GUARDED too."""

    dataset: Dataset
    round: Round
    test: Callable[[np.ndarray], Tests]  # takes the copies of A1, (variants, samples)
    guard: Guard | None

    @property
    def n_tasks(self) -> int:
        return self.round.n_tasks

    @property
    def task_sizes(self) -> list[int]:
        return [len(self.round.task_variants(task)) for task in range(self.n_tasks)]

    def run(self, task: int, context: TaskContext) -> None:
        context.check()
        copies = self.dataset.copies(self.round.task_variants(task))
        tests = self.test(copies)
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

    @classmethod
    def of(cls, trait: Trait) -> "ScanMemory":
        n_samples, n_columns = trait.basis.shape
        shared_values = n_samples * (n_samples + 3 * N_NODES * (n_columns + 1) + n_columns**2)
        variant_values = 5 * n_samples + N_NODES * (2 * n_columns + 8) + 2 * (n_columns + 2) ** 2
        relatives_bytes = n_samples**2
        shared_bytes = 8 * shared_values + relatives_bytes
        return cls(shared_bytes, 8 * TASK_VARIANTS * variant_values + 4 * MIB)

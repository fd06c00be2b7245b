"""The job that tests each variant under a fitted model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hpcgen.data.dataset import Dataset
from hpcgen.jobs import TaskContext
from hpcgen.methods.guards.choice import Guard, guarded_scores
from hpcgen.methods.lmm.least_squares import Tests
from hpcgen.runtime.checkpoint import Checkpoint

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


class TraitScan(NamedTuple):
    """How one trait is tested."""

    test: Callable[[Any], Tests]  # takes what ScanJob.prepare gives
    guard: Guard | None


@dataclass(frozen=True)
class ScanJob:
    """Each task saves the fields of Tests for some variants, and with a guard, GUARDED too."""

    dataset: Dataset
    round: Round
    # Takes the copies of A1, as (variants, samples), and the variants' rows in the file.
    prepare: Callable[[np.ndarray, np.ndarray], Any]
    traits: dict[str, TraitScan]  # by the text that begins the names of their arrays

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
        prepared = self.prepare(copies, self.dataset.variants[indices])
        for prefix, (test, guard) in self.traits.items():
            context.check()
            tests = test(prepared)
            for name, values in tests.nominal()._asdict().items():
                context.save(prefix + name, values)
            if guard:
                context.save(prefix + GUARDED, _guarded(guard, copies, tests))


def _guarded(guard: Guard, copies: np.ndarray, tests: Tests) -> np.ndarray:
    # A guard needs the Wald statistic. A test of one term may be an LRT or a score test, so its
    # Wald statistic is computed here from BETA and SE.
    with np.errstate(divide="ignore", invalid="ignore"):
        wald = (tests.beta / tests.se) ** 2
    tests = tests._replace(stat=np.where(np.isfinite(wald), wald, tests.stat))
    return guarded_scores(guard, copies, np.arange(len(copies))[:, None], tests, 0)


def is_scanned(checkpoint: Checkpoint, round_: Round) -> bool:
    """All ranks: return whether all of a round's tests are stored."""
    store = checkpoint.arrays(round_.job_name)
    store.find_tasks(verify=True, comm=checkpoint.comm)
    return checkpoint.comm.broadcast(len(store.shard_of) == round_.n_tasks)


class ScanMemory(NamedTuple):
    shared_bytes: int  # of the model, which a rank's threads share
    thread_bytes: int

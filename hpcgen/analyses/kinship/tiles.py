"""The job of a kinship's tiles within a rank's memory, which hpcgen kinship and lmm both run."""

from dataclasses import replace

from hpcgen.errors import UsageError
from hpcgen.methods.kinship import estimators
from hpcgen.methods.kinship.job import LEAST_MARKERS, KinshipJob
from hpcgen.run.budget import Allocation, Budget, Needs, halvings
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.parts import Identity

_WORK_SHARE = 0.85


def check_kinds(estimator: str, kinds: tuple[str, ...]) -> None:
    lacking = [kind for kind in kinds if kind not in estimators.BY_NAME[estimator].kinds]
    if lacking:
        raise UsageError(
            f"--estimator {estimator} has no kind {lacking[0]}. Use kmc, vanraden or su."
        )


def within_memory(job: KinshipJob, budget: Budget) -> tuple[KinshipJob, Allocation]:
    """Count fewer markers at once until all threads fit, or else use fewer threads."""

    def needs_of(at_once: int, n_threads: int) -> Needs:
        host, device = replace(job, at_once=at_once).thread_bytes
        return Needs(n_threads * host, n_threads * device)

    wanted = min(budget.wanted_threads, job.n_tasks)
    sizes = list(halvings(job.at_once, LEAST_MARKERS))
    at_once, n_threads = replace(budget, work_share=_WORK_SHARE).fit_threads(
        sizes, needs_of, wanted
    )
    return replace(job, at_once=at_once), Allocation(n_threads, wanted)


def compute(checkpoint: Checkpoint, job: KinshipJob, name: str, unit: str = "tests") -> ArrayStore:
    task_sizes = [job.plan.n_tests(task) for task in range(job.n_tasks)]
    return checkpoint.compute(job, name, task_sizes, unit)


def estimator_advice(stored: Identity, wanted: Identity) -> list[str]:
    """Return how to finish unfinished work of version 0.1.0, whose default for --kinds was kmc."""
    if (stored.get("--estimator"), wanted.get("--estimator")) == ("kmc", "vanraden"):
        return ["Its estimator was the default of version 0.1.0: add --estimator kmc."]
    return []

"""The job of a kinship's tiles within a rank's memory, which the mixed models run too."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from hpcgen.errors import UsageError
from hpcgen.jobs import TaskContext
from hpcgen.methods.kinship import estimators
from hpcgen.methods.kinship.estimators import Recipe
from hpcgen.methods.kinship.job import KinshipJob
from hpcgen.methods.kinship.plans import Plan
from hpcgen.run.auto_device import GpuWork
from hpcgen.run.budget import Allocation, Budget, Needs, halvings
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.parts import Identity

_WORK_SHARE = 0.85
_TIMED_MARKERS = 8192
# About what a core takes for a marker of a pair of samples, in a counted sum and in one of float32.
_COUNTING_SECONDS = 5e-12
_WEIGHTING_SECONDS = 3e-11


def check_kinds(estimator: str, kinds: tuple[str, ...]) -> None:
    lacking = [kind for kind in kinds if kind not in estimators.BY_NAME[estimator].kinds]
    if lacking:
        raise UsageError(
            f"--estimator {estimator} has no kind {lacking[0]}. Use kmc, vanraden or su."
        )


def gpu_work(plan: Plan, recipe: Recipe) -> GpuWork:
    """Return a guess at the sums of a recipe."""
    seconds_each = _COUNTING_SECONDS * len(recipe.counted)
    seconds_each += _WEIGHTING_SECONDS * len(recipe.weighted) * np.dtype(recipe.dtype).itemsize / 4
    if "T" in recipe.counted | recipe.weighted:
        seconds_each *= 4
    n_tests = plan.n_samples**2 / 2 * plan.n_markers
    return GpuWork(n_tests * seconds_each, recipe.dtype if recipe.weighted else None)


def within_memory(job: KinshipJob, budget: Budget) -> tuple[KinshipJob, Allocation]:
    """Count fewer markers at once until all threads fit, or else use fewer threads."""

    def needs_of(at_once: int, n_threads: int) -> Needs:
        host, device = replace(job, at_once=at_once).thread_bytes
        return Needs(n_threads * host, n_threads * device)

    wanted = min(budget.wanted_threads, job.n_tasks)
    sizes = list(halvings(job.at_once, job.least_at_once))
    at_once, n_threads = replace(budget, work_share=_WORK_SHARE).fit_threads(
        sizes, needs_of, wanted
    )
    cache_bytes = budget.device.memory - needs_of(at_once, n_threads).device
    return replace(job, at_once=at_once, cache_bytes=cache_bytes), Allocation(n_threads, wanted)


def speed(job: KinshipJob, n_threads: int) -> float:
    """Return a rank's tests a second, from the time of the start of a tile."""
    n_markers = min(job.plan.n_markers, job.at_once if job.device else _TIMED_MARKERS)
    plan = replace(job.plan, n_markers=n_markers, n_ranges=1)
    task = min(1, plan.n_tasks - 1)  # the first that is off the diagonal
    timed = replace(job, plan=plan)

    def seconds(_: object = None) -> float:
        start = time.monotonic()
        timed.run(task, TaskContext())
        return time.monotonic() - start

    replace(job, plan=replace(plan, n_markers=1)).run(task, TaskContext())  # compiles
    cold_seconds = seconds()
    if not job.device:
        return n_threads * plan.n_tests(task) / cold_seconds

    # The threads share a GPU, and so are timed together. What they read serves many tiles.
    reading_seconds = max(0, cold_seconds - seconds()) / n_threads
    if timed.keeps_all_samples:
        reading_seconds /= plan.n_tiles
    with ThreadPoolExecutor(n_threads) as threads:
        for _ in range(2):  # the first round opens their streams
            card_seconds = max(threads.map(seconds, range(n_threads))) / n_threads
    return plan.n_tests(task) / (card_seconds + reading_seconds)


def compute(checkpoint: Checkpoint, job: KinshipJob, name: str, unit: str = "tests") -> ArrayStore:
    task_sizes = [job.plan.n_tests(task) for task in range(job.n_tasks)]
    # A GPU makes a task's sums faster than a disk takes them, so it joins those of a whole tile.
    group = 1 if checkpoint.comm.any(job.device is None) else job.plan.n_ranges
    return checkpoint.compute(job, name, task_sizes, unit, group=group)


def estimator_advice(stored: Identity, wanted: Identity) -> list[str]:
    """Return how to finish unfinished work of version 0.1.0, whose default for --kinds was kmc."""
    if (stored.get("--estimator"), wanted.get("--estimator")) == ("kmc", "vanraden"):
        return ["Its estimator was the default of version 0.1.0: add --estimator kmc."]
    return []

"""Measures how fast a search runs, for the forecast of a dry run and for the choice of device."""

import itertools
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from hpcgen.jobs import TESTS, BatchJob, SearchJob, TaskContext, run_tasks
from hpcgen.runtime.cutoff import Cutoff

TRIAL_SECONDS = 0.2  # of a timing by which a device is chosen

_MOST_BATCHES = 10**4  # from each half of the job
_BATCH_SECONDS = 0.005


def measure_speed(
    job: SearchJob,
    n_threads: int,
    least: float = -math.inf,
    top: int | None = None,
    seconds: float = 1.0,
) -> float:
    """Return this rank's tests a second, over about so many seconds of the job. Nothing is kept."""
    # A trial sees few tasks, so it keeps only one task's share of the top. Its cutoff then rises
    # about as high as that of the whole search soon would.
    cutoff = Cutoff(least, top and 1 + top // job.n_tasks)

    def work(batches: Iterator[range], duration: float) -> tuple[int, float]:
        context = TaskContext(lambda batch: cutoff.observe(batch["score"]), lambda: cutoff.value)
        start = time.monotonic()
        for tasks in batches:
            run_tasks(job, tasks, context)
            if context.counts[TESTS] and time.monotonic() - start > duration:
                break
        return context.counts[TESTS], time.monotonic() - start

    # The first task compiles the kernels. Then find a batch that is long enough for a GPU.
    batches = _batches(job, 1)
    work(batches, 0)
    length = 1
    while isinstance(job, BatchJob) and length < job.n_tasks:
        length *= 4
        batches = _batches(job, length)
        seconds_per_batch = min(work(_batches(job, length), 0)[1] for _ in range(2))
        if seconds_per_batch > _BATCH_SECONDS:
            break

    with ThreadPoolExecutor(n_threads) as threads:
        timings = threads.map(work, [batches] * n_threads, [seconds] * n_threads)
        return sum(n_tests / duration for n_tests, duration in timings)


def _batches(job: SearchJob, length: int) -> Iterator[range]:
    """Return an endless iterator over batches from the middle of a job on, which are typical."""
    tasks = range(job.n_tasks)
    starts = tasks[::length]
    middle = len(starts) // 2
    sample = [*starts[middle:][:_MOST_BATCHES], *starts[:middle][:_MOST_BATCHES]]
    return itertools.cycle([tasks[start : start + length] for start in sample])

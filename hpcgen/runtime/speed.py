"""Measures how fast a search runs, for the forecast of a dry run."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

from hpcgen.jobs import TESTS, SearchJob, TaskContext
from hpcgen.runtime.cutoff import Cutoff

_MOST_TASKS = 10**5  # from each half of the job


def measure_speed(
    job: SearchJob, n_threads: int, least: float = -math.inf, top: int | None = None
) -> float:
    """Return this rank's tests a second, over a second or so of the job. Nothing is kept."""
    # Tasks from the middle on are typical. They are listed twice, so that a short job has some
    # left after the first.
    middle = job.n_tasks // 2
    sample = [*range(middle, job.n_tasks)[:_MOST_TASKS], *range(middle)[:_MOST_TASKS]]
    tasks = iter(sample + sample)
    # With one task's share of the top, the cutoff rises as the whole search's soon would.
    cutoff = Cutoff(least, top and 1 + top // job.n_tasks)

    def work(seconds: float) -> float:
        context = TaskContext(lambda batch: cutoff.observe(batch["score"]), lambda: cutoff.value)
        start = time.monotonic()
        for task in tasks:
            job.run(task, context)
            if context.counts[TESTS] and time.monotonic() - start > seconds:
                break
        return context.counts[TESTS] / (time.monotonic() - start)

    work(0)  # compiles the kernels
    with ThreadPoolExecutor(n_threads) as threads:
        return sum(threads.map(work, [1] * n_threads))

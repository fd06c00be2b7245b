"""What a schedule is: something that gets a job's remaining tasks done on all ranks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from hpcgen.errors import HpcgenError
from hpcgen.jobs import Job, TaskContext
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.cutoff import Cutoff
from hpcgen.runtime.pool import Pool, TaskInputs
from hpcgen.runtime.progress import Progress
from hpcgen.runtime.stopping import Stopper


@dataclass(frozen=True)
class Assignment:
    """All that one rank's schedule is given."""

    job: Job
    tasks: range  # all of this run's, finished or not
    todo: list[range]  # those that are not finished; only the root's is right
    # Runs a task with a new context, keeps its results, and returns its units of progress.
    run_and_keep: Callable[[int, Callable[[TaskContext], None]], int]
    comm: Communicator
    n_threads: int
    stopper: Stopper
    cutoff: Cutoff
    progress: Progress


# Does the tasks unless the run must stop, and returns this rank's failure, as Pool.run does.
Schedule = Callable[[Assignment], HpcgenError | None]


def on_pool(
    work: Assignment, inputs: TaskInputs | None = None, in_stretches: bool = False
) -> HpcgenError | None:
    """Hand the tasks out from rank 0, along with any inputs that they need from it."""
    pool = Pool(
        work.comm,
        work.n_threads,
        work.stopper,
        work.cutoff,
        work.progress,
        inputs or TaskInputs(),
        in_stretches,
    )
    return pool.run(work.todo, lambda task: work.run_and_keep(task, partial(work.job.run, task)))

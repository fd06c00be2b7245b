"""What a schedule is: something that gets a job's remaining tasks done on all ranks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

from hpcgen.errors import HpcgenError
from hpcgen.jobs import BatchJob, GroupJob, Job, TaskContext, run_tasks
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
    # Runs consecutive tasks with one new context, keeps their results, and returns their progress.
    run_and_keep: Callable[[range, Callable[[TaskContext], None]], int]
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

    def run(tasks: range) -> int:
        return work.run_and_keep(tasks, partial(run_tasks, work.job, tasks))

    return pool.run(work.todo, run, in_batches=isinstance(work.job, BatchJob))


def in_groups(work: Assignment, size: int) -> HpcgenError | None:
    """Hand out a GroupJob's tasks in groups, each of which starts at a multiple of `size`."""
    groups = work.comm.broadcast([part for span in work.todo for part in _cut(span, size)])

    def run(numbers: range) -> int:
        tasks = groups[numbers.start]
        return work.run_and_keep(tasks, partial(cast(GroupJob, work.job).run_group, tasks))

    pool = Pool(work.comm, work.n_threads, work.stopper, work.cutoff, work.progress)
    return pool.run([range(len(groups))] if groups else [], run)


def _cut(tasks: range, size: int) -> list[range]:
    """Return the parts of a range between the multiples of a size."""
    starts = range(tasks.start - tasks.start % size, tasks.stop, size)
    return [range(max(start, tasks.start), min(start + size, tasks.stop)) for start in starts]

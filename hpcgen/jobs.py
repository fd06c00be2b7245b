"""What a job is, for the methods that define one and for the runtime that runs it.

A job is a number of tasks, which may run in any order, on any rank and in any thread. What a task
leaves must depend on its number alone, so that every launch and every resume gives the same bytes.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np

Arrays = dict[str, np.ndarray]

TESTS = "tests"  # the count by which a job that keeps records shows its progress


class Journal(Protocol):
    """Where an iterative method keeps its state between steps, under names of its choice."""

    def recall(self, entry: str) -> Arrays | None:
        """Return the last state that was kept, by this attempt or an earlier one."""

    def note(self, entry: str, state: Arrays) -> None:
        """Keep a state under the name `entry`.

        The arrays are not copied, and may be saved later. So they must hold a consistent state at
        every point where the method may be stopped.
        """

    def once(self, entry: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        """Return the array that is kept under `entry`, or else make it and keep it.

        make() may note its intermediate states as `entry.*`. They are not needed once it returns.
        """


class Counts(Counter[str]):
    """Named counts that are summed over tasks. A histogram is stored as one count for each bin."""

    def add(self, name: str, counts: int | np.ndarray) -> None:
        """Add a number, or a one-dimensional array of counts, to what has that name."""
        if isinstance(counts, np.ndarray):
            for index in np.flatnonzero(counts).tolist():
                self[f"{name} {index}"] += int(counts[index])
        else:
            self[name] += counts

    def array(self, name: str, length: int) -> np.ndarray:
        """Return the sum of the arrays that were added under a name."""
        return np.array([self[f"{name} {index}"] for index in range(length)], np.int64)


@dataclass
class TaskContext:
    """The three channels for one task's results, and what it may ask of the run."""

    # Takes a structured array whose first fields are `score` and `index`. See runtime/records.py.
    emit: Callable[[np.ndarray], None] = lambda records: None
    # Returns the lowest score that is still worth emitting, which rises as a search goes on.
    cutoff: Callable[[], float] = lambda: -np.inf
    # Raises if the run is stopping. A long task should call it now and then.
    check: Callable[[], None] = lambda: None
    arrays: Arrays = field(default_factory=dict)
    counts: Counts = field(default_factory=Counts)

    def save(self, name: str, array: np.ndarray) -> None:
        """Keep an array, which can later be read by the task's number and this name."""
        self.arrays[name] = array

    def add(self, name: str, counts: int | np.ndarray) -> None:
        """Add to a count, or to an array of counts, that is summed over all tasks."""
        self.counts.add(name, counts)


class Job(Protocol):
    """Numbered tasks. A job keeps either records and counts, or arrays, but never both."""

    @property
    def n_tasks(self) -> int: ...

    def run(self, task: int, context: TaskContext) -> None:
        """Do one task, and give its results to the context. Threads call this at once."""


class SearchJob(Job, Protocol):
    """A job that emits scored records, and adds the number of its tests to the count TESTS."""

    @property
    def n_tests(self) -> int: ...

    @property
    def record_type(self) -> np.dtype: ...


@runtime_checkable
class BatchJob(Protocol):
    """A search whose device wants more work at once than a task has."""

    def run_batch(self, tasks: range, context: TaskContext) -> None:
        """Give the context all that running some consecutive tasks one by one would."""


class GroupJob(Job, Protocol):
    """A job that keeps arrays, and can join those of the tasks of one group."""

    def run_group(self, tasks: range, context: TaskContext) -> None:
        """Save the joint arrays of some consecutive tasks, which are kept under the first."""


def run_tasks(job: Job, tasks: range, context: TaskContext) -> None:
    """Run some consecutive tasks of a search, as a batch if the job takes one."""
    if isinstance(job, BatchJob):
        job.run_batch(tasks, context)
    else:
        for task in tasks:
            job.run(task, context)


def collect_records(
    job: Job, task: int, cutoff: float = -np.inf, counts: Counter[str] | None = None
) -> list[np.ndarray]:
    """Run one task outside any checkpoint, and return its batches of records."""
    batches: list[np.ndarray] = []
    context = TaskContext(batches.append, lambda: cutoff)
    job.run(task, context)
    if counts is not None:
        counts.update(context.counts)
    return batches

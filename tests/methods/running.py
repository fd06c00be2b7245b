"""Run a whole search in this thread."""

import itertools

import numpy as np

from hpcgen.jobs import TaskContext, run_tasks


def all_records(job, cutoff=-np.inf):
    """Return a job's records in the order of their index, and its counts.

    A job that takes batches gets them in many lengths.
    """
    batches = [np.empty(0, job.record_type)]
    context = TaskContext(batches.append, lambda: cutoff)
    tasks = range(job.n_tasks)
    for length in itertools.cycle((1, 2, 5, 40)):
        if not tasks:
            break
        run_tasks(job, tasks[:length], context)
        tasks = tasks[length:]
    records = np.concatenate(batches)
    return records[np.lexsort(records["index"].T[::-1])], +context.counts

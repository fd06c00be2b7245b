"""A search of which some of a rank's threads feed its GPU, while the others use its cores."""

import itertools
import threading

from hpcgen.jobs import SearchJob, TaskContext, run_tasks


class SharedSearch:
    """Two jobs with the same tasks and records. The first n_feeders threads to come run the GPU's.

    The pool needs to know nothing of this. A slow thread takes shorter batches, and the fast ones
    steal what it has claimed.
    """

    def __init__(self, on_gpu: SearchJob, on_cpu: SearchJob, n_feeders: int) -> None:
        self.n_tasks = on_gpu.n_tasks
        self.n_tests = on_gpu.n_tests
        self.record_type = on_gpu.record_type
        self._jobs = itertools.chain(itertools.repeat(on_gpu, n_feeders), itertools.repeat(on_cpu))
        self._lock = threading.Lock()
        self._local = threading.local()

    def run(self, task: int, context: TaskContext) -> None:
        self.run_batch(range(task, task + 1), context)

    def run_batch(self, tasks: range, context: TaskContext) -> None:
        if not hasattr(self._local, "job"):
            with self._lock:
                self._local.job = next(self._jobs)
        run_tasks(self._local.job, tasks, context)

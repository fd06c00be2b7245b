"""A job with no genetics, for the runtime's tests; as a script it runs under mpiexec."""

import json
import sys
import time
from pathlib import Path

import numpy as np

from hpcgen.errors import HpcgenError
from hpcgen.runtime import completed, records
from hpcgen.runtime.checkpoint import Checkpoint
from hpcgen.runtime.comm import connect
from hpcgen.runtime.parts import PartsFolder
from hpcgen.runtime.stopping import Stopper

RECORD = np.dtype([("score", "f8"), ("index", "i4", (2,))])


def records_of(task, n=40):
    found = np.empty(n, RECORD)
    found["score"] = np.random.default_rng(task).integers(-50, 50, n)  # many ties
    found["index"] = np.column_stack([np.full(n, task), np.arange(n)])
    return found


def as_tuples(chunks):
    return [(-r["score"], *r["index"].tolist()) for chunk in chunks for r in chunk]


def expected(n_tasks, top=None):
    return sorted(as_tuples(map(records_of, range(n_tasks))))[:top]


class ToyJob:
    record_type = RECORD

    def __init__(self, n_tasks, before=lambda task, context: None):
        self.n_tasks = self.n_tests = n_tasks
        self.before = before

    def run(self, task, context):
        self.before(task, context)
        context.add("tests", 1)
        for batch in np.array_split(records_of(task), 4):
            context.emit(batch[batch["score"] >= context.cutoff()])


def search(comm, folder, job, top=None, threads=1, stopper=None, memory=10**6):
    parts = comm.from_root(lambda: PartsFolder.open(folder, {"job": "toy"}, {}, False))
    return Checkpoint(comm, parts, stopper or Stopper(), threads, memory).search(job, top=top)


def main(folder, n_tasks, top, slow_rank):
    comm, records.MAX_FAN_IN = connect(), 4
    completed.MOST_HELD_BYTES = 0  # so that the files are merged

    def before(task, context):
        time.sleep(0.05 if comm.rank == slow_rank else 0.005)
        context.add(f"rank{comm.rank}", 1)

    findings = search(comm, folder, ToyJob(n_tasks, before), top or None, threads=2)
    if comm.is_root:
        print(json.dumps({"records": as_tuples(findings.records()), "counts": findings.counts}))
    started = time.process_time()
    time.sleep(comm.is_root)
    comm.gather(None)
    if time.process_time() - started > 0.4:
        raise HpcgenError("a waiting rank spun")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))

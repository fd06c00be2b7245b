"""The sums of a kinship's tiles, on the pool."""

from dataclasses import replace

from hpcgen.analyses import devices
from hpcgen.analyses.budget import too_little
from hpcgen.analyses.session import Session
from hpcgen.kernels.device import Device
from hpcgen.methods.kinship.job import LEAST_MARKERS, KinshipJob
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.computation import Computation

_WORK_SHARE = 0.85  # the rest is slack, for what the allocator holds on to


def within_memory(
    job: KinshipJob, device: Device, n_cores: int, memory: int
) -> tuple[KinshipJob, int]:
    """Count fewer markers at once until all threads fit, or else use fewer threads."""

    def threads_that_fit() -> int:
        host, own = job.thread_bytes
        return min(int(memory * _WORK_SHARE) // host, device.memory // own if own else wanted)

    wanted = min(device.n_threads(n_cores), job.plan.n_tasks)
    while job.at_once > LEAST_MARKERS and threads_that_fit() < wanted:
        job = replace(job, at_once=job.at_once // 2)
    host, own = job.thread_bytes
    if own > device.memory:
        raise devices.too_small(device, own)
    if not threads_that_fit():
        raise too_little(memory, host / _WORK_SHARE)
    return job, min(wanted, threads_that_fit())


def compute(
    session: Session, store: ArrayStore, job: KinshipJob, n_threads: int, unit: str = "tests"
) -> None:
    sizes, quiet = list(map(job.plan.n_tests, range(job.plan.n_tasks))), session.options.quiet
    with session.timing("compute"):
        Computation(session.comm, store, sizes, n_threads, session.stopper, quiet, unit).run(
            job.run
        )

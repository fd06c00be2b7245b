"""How a rank's --memory is divided among threads, cached blocks and results."""

from collections.abc import Callable
from dataclasses import dataclass

from hpcgen.errors import UsageError
from hpcgen.units import MIB, format_size

_RECORDS_SHARE = 0.2
_WORK_SHARE = 0.65  # the rest is slack, for what the allocator holds on to
_LEAST_RECORDS_PER_THREAD = 2 * MIB


@dataclass(frozen=True)
class Budget:
    n_threads: int
    slab: int  # variants that a thread packs at once
    thread_bytes: int
    cache_bytes: int
    record_bytes: int


def divide(
    memory: int, fixed: int, n_threads: int, slabs: list[int], thread_bytes: Callable[[int], int]
) -> Budget:
    """Take the largest of slabs that lets all threads work, or else use fewer threads.

    fixed is what is already taken, by the names of the variants for one.
    """
    work = int((memory - fixed) * _WORK_SHARE)
    records = int((memory - fixed) * _RECORDS_SHARE)
    least = thread_bytes(min(slabs))
    n_threads = min(n_threads, work // least, records // _LEAST_RECORDS_PER_THREAD)
    if n_threads < 1:
        needed = fixed + max(least / _WORK_SHARE, _LEAST_RECORDS_PER_THREAD / _RECORDS_SHARE)
        raise UsageError(
            f"{format_size(memory)} of memory per rank is too little for this input. "
            f"Give --memory {int(needed) // MIB + 1}M or more."
        )
    slab = max(slab for slab in slabs if n_threads * thread_bytes(slab) <= work)
    return Budget(
        n_threads, slab, thread_bytes(slab), work - n_threads * thread_bytes(slab), records
    )

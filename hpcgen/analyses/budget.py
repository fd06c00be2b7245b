"""How a rank's --memory, and its GPU's, are divided among threads, cached blocks and results."""

from collections.abc import Callable
from dataclasses import dataclass

from hpcgen.analyses.devices import too_small
from hpcgen.errors import UsageError
from hpcgen.kernels.device import Device, Footprint
from hpcgen.units import MIB, format_size

_RECORDS_SHARE = 0.2
_WORK_SHARE = 0.65  # the rest is slack, for what the allocator holds on to
_LEAST_RECORDS_PER_THREAD = 2 * MIB


@dataclass(frozen=True)
class Budget:
    n_threads: int
    slab: int  # variants that a thread packs at once
    thread_bytes: int  # on the host
    cache_bytes: int  # on the device, if it has its own memory
    spare_bytes: int  # on the host; on a CPU, the same as those
    record_bytes: int


def too_little(memory: int, needed: float, other_cure: str = "") -> UsageError:
    return UsageError(
        f"{format_size(memory)} of memory per rank is too little for this input. "
        f"Give --memory {int(needed) // MIB + 1}M or more{other_cure}."
    )


def divide(
    memory: int,
    device: Device,
    n_threads: int,
    block: int,
    needs: Callable[[int], Footprint],
    fixed: int,
) -> Budget:
    """Halve a block until all threads can work on slabs of it, or else use fewer threads.

    needs(slab) is a thread's. fixed is what is already taken, by the names of variants for one.
    """
    work = int((memory - fixed) * _WORK_SHARE)
    records = int((memory - fixed) * _RECORDS_SHARE)

    def threads_that_fit(slab: int) -> int:
        host, own = needs(slab)
        limits = work // host, records // _LEAST_RECORDS_PER_THREAD
        return min(n_threads, *limits, device.memory // own if own else n_threads)

    slab = block
    while slab > device.smallest_slab and threads_that_fit(slab) < n_threads:
        slab //= 2
    n_threads, (host, own) = threads_that_fit(slab), needs(slab)
    if own > device.memory:
        raise too_small(device, own)
    if n_threads < 1:
        needed = fixed + max(host / _WORK_SHARE, _LEAST_RECORDS_PER_THREAD / _RECORDS_SHARE)
        raise too_little(memory, needed)
    spare = work - n_threads * host
    return Budget(
        n_threads, slab, host, device.memory - n_threads * own if own else spare, spare, records
    )

"""Finds a rank's share of the cores and the memory that the job was given."""

import contextlib
import math
import os
import resource
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from hpcgen import memory
from hpcgen.runtime.comm import Communicator
from hpcgen.units import MIB

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIPS = Path("/proc/self/cgroup")  # the control groups that this process belongs to
_LIBRARIES_BYTES = 600 * MIB  # roughly the address space of the libraries and a few threads' stacks


def usable_cores() -> set[int]:
    """Return the numbers of the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def default_threads(node: Communicator) -> int:
    """Return this rank's share of the node's cores, and at least 1. All its ranks call this.

    Each core that the rank may run on is divided among the ranks that may use it. A control
    group's quota of processor time, divided among the node's ranks, may lower that share.
    """
    cores = usable_cores()
    ranks_per_core: Counter[int] = Counter()
    for rank_cores in node.allgather(cores):
        ranks_per_core.update(rank_cores)
    share = sum(1 / ranks_per_core[core] for core in cores)
    for n_cores in _cpu_quotas():
        share = min(share, math.ceil(n_cores) / node.size)
    return max(1, int(share + 1e-6))  # a sum of fractions may fall just short of a whole number


def default_memory(node: Communicator) -> int:
    """Return the bytes that a rank may use unless it is told otherwise.

    That is half of the node's, job's or container's memory, divided among the node's ranks. It is
    lowered to what `ulimit -v` leaves beside the libraries, but not below a quarter of that limit.
    """
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file_name in ("memory.max", "memory.limit_in_bytes"):  # in versions 2 and 1 of cgroups
        limits += [limit for (limit,) in _cgroup_limits("memory", file_name)]
    share = min(limits) // 2 // node.size

    # Each rank has its own address space, so this limit is not divided among them.
    if address_space := memory.address_space_limit():
        share = min(share, max(address_space - _LIBRARIES_BYTES, address_space // 4))
    return share


def peak_memory() -> int:
    """Return the most memory that this process has had resident, in bytes."""
    # On Linux, getrusage would also count the peak of the process that started this one.
    with contextlib.suppress(OSError, IndexError):
        status = Path("/proc/self/status").read_text()
        peak_kib = status.split("VmHWM:")[1].split()[0]
        return 1024 * int(peak_kib)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS, and KiB elsewhere
    return peak if sys.platform == "darwin" else 1024 * peak


def _cpu_quotas() -> Iterator[float]:
    """Yield the cores' worth of time that each control group allows, in either version."""
    version_2 = _cgroup_limits("cpu", "cpu.max")
    version_1 = _cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    for quota, period in (*version_2, *version_1):
        if quota > 0:  # version 1 has -1 for no limit
            yield quota / period


def _cgroup_limits(controller: str, *file_names: str) -> Iterator[list[int]]:
    """Yield the numbers in the named files, for this process's control group and each parent.

    A group is skipped if it lacks one of the files, or if one holds anything but numbers.
    """
    try:
        memberships = _MEMBERSHIPS.read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        # Version 2 names no controllers. Version 1 may mount several as one, as in cpu,cpuacct.
        _, controllers, path = membership.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount = _CGROUPS / controllers
        if not mount.exists():
            mount = _CGROUPS / controller
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # version 2 has `max` for no limit
                text = " ".join((mount / folder / name).read_text() for name in file_names)
                yield [int(word) for word in text.split()]

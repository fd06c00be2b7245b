"""A rank's share of the cores and memory that the job was given."""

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

_CGROUPS, _MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_LIBRARIES_BYTES = 600 * MIB  # of address space, about, with a few threads' stacks


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def default_threads(node: Communicator) -> int:
    """The cores that this rank may run on, each divided among the ranks that may use it."""
    mine = usable_cores()
    users = Counter(core for cores in node.allgather(mine) for core in cores)
    share = sum(1 / users[core] for core in mine)
    for n_cores in _cpu_quotas():
        share = min(share, math.ceil(n_cores) / node.size)
    return max(1, int(share + 1e-6))


def default_memory(node: Communicator) -> int:
    """Return half of the node's, job's or container's memory, divided among the node's ranks.

    That is lowered to what `ulimit -v` leaves beside the libraries.
    """
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory.limit_in_bytes"):
        limits += (limit for (limit,) in _cgroup_limits("memory", name))
    share = min(limits) // 2 // node.size
    if address_space := memory.address_space_limit():  # which each rank has to itself
        share = min(share, max(address_space - _LIBRARIES_BYTES, address_space // 4))
    return share


def peak_memory() -> int:
    """Linux's getrusage would count that of the process that started this one."""
    with contextlib.suppress(OSError, IndexError):
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def _cpu_quotas() -> Iterator[float]:
    """Yield the cores' worth of time that each control group allows, in either version."""
    version_2 = _cgroup_limits("cpu", "cpu.max")
    version_1 = _cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    for quota, period in (*version_2, *version_1):
        if quota > 0:  # version 1 has -1 for no limit
            yield quota / period


def _cgroup_limits(controller: str, *names: str) -> Iterator[list[int]]:
    """Yield the numbers in some files of this process's control group, and of each parent."""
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
        mount = mount if mount.exists() else _CGROUPS / controller
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # version 2 has `max` for no limit
                text = " ".join((mount / folder / name).read_text() for name in names)
                yield [int(word) for word in text.split()]

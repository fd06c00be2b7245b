"""A rank's share of the cores and memory that the job was given."""

import contextlib
import math
import os
import resource
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from hpcgen.runtime.comm import Communicator

_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def default_threads(node: Communicator) -> int:
    """The cores that this rank may run on, each divided among the ranks that may use it."""
    mine = usable_cores()
    users = Counter(core for cores in node.allgather(mine) for core in cores)
    share = sum(1 / users[core] for core in mine)
    for quota, period in _cgroup_limits("cpu", "cpu.max"):
        share = min(share, math.ceil(quota / period) / node.size)
    return max(1, int(share + 1e-6))


def default_memory(node: Communicator) -> int:
    """Half of the node's memory, or of the job's or container's limit, divided among ranks."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory.limit_in_bytes"):
        limits += (limit for (limit,) in _cgroup_limits("memory", name))
    return min(limits) // 2 // node.size


def peak_memory() -> int:
    """Linux's getrusage would count that of the process that started this one."""
    with contextlib.suppress(OSError, IndexError):
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def _cgroup_limits(controller: str, name: str) -> Iterator[list[int]]:
    """The numbers in a file of this process's control group and its parents, where limited."""
    try:
        memberships = Path("/proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if controllers in ("", controller):
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                with contextlib.suppress(OSError, ValueError):
                    text = (_CGROUPS / controllers / folder / name).read_text()
                    yield [int(word) for word in text.split()]

"""hpcgen doctor: what a launch really gets."""

import os
import platform
import socket
from collections import Counter
from dataclasses import dataclass

from hpcgen import __version__
from hpcgen.kernels import native
from hpcgen.methods.epistasis import self_test
from hpcgen.run import devices
from hpcgen.runtime import ranges, resources
from hpcgen.runtime.comm import Communicator, describe_library
from hpcgen.units import counted, format_size

_VECTOR_SETS = {"avx512f": "AVX-512", "avx2": "AVX2", "sse2": "SSE2", "neon": "NEON", "vsx": "VSX"}


@dataclass(frozen=True)
class _Rank:
    host: str
    cores: set[int]
    n_host_cores: int
    threads: int
    memory: int
    processor: str
    gpu: str
    n_idle_gpus: int


def doctor(comm: Communicator) -> list[str]:
    """The lines of the report, on the root."""
    node = comm.node()
    threads, memory = resources.default_threads(node), resources.default_memory(node)
    claim = devices.claim(node, True, self_test.outcome)
    gpu = _describe_gpu(claim), claim.n_idle
    cores = resources.usable_cores(), os.cpu_count() or 1
    ranks = comm.gather(_Rank(socket.gethostname(), *cores, threads, memory, _processor(), *gpu))
    if not comm.is_root:
        return []
    lines = [
        f"hpcgen {__version__}, Python {platform.python_version()}",
        f"MPI library:  {describe_library()}",
        f"Launch:       {counted(comm.size, 'rank')} on "
        f"{counted(len({rank.host for rank in ranks}), 'host')}",
        f"Kernel cache: {native.cache_folder()}",
    ]
    for number, rank in enumerate(ranks):
        lines += [
            f"\nRank {number} on {rank.host}",
            f"  Cores:      {_listed(rank.cores)}, of {rank.n_host_cores}",
            f"  Defaults:   {counted(rank.threads, 'thread')}, {format_size(rank.memory)}",
            f"  Processor:  {rank.processor}",
            f"  GPU:        {rank.gpu}",
        ]
    return lines + _advice(ranks)


def _processor() -> str:
    name, features = native.processor()
    found = (label for flag, label in _VECTOR_SETS.items() if f"+{flag}" in features.split(","))
    return f"{name}, with {next(found, 'the vector instructions of that model')}"


def _describe_gpu(claim: devices.Claim) -> str:
    if claim.problem:
        return f"none. {claim.problem}"
    if not claim.gpu:
        return "none, since other ranks have this host's. The rank computes on its cores."
    usable = format_size(claim.device.memory)
    return f"{claim.gpu.number}, {claim.gpu.name}, {usable} usable; reproduces the CPU's result"


def _listed(cores: set[int]) -> str:
    spans = ranges.union(range(core, core + 1) for core in cores)
    return ",".join(f"{s[0]}-{s[-1]}" if len(s) > 1 else str(s[0]) for s in spans)


def _advice(ranks: list[_Rank]) -> list[str]:
    """Each note once, for the first host that it applies to."""
    notes: dict[str, str] = {}
    for host, n_ranks in Counter(rank.host for rank in ranks).items():
        here = [rank for rank in ranks if rank.host == host]
        n_cores, n_all = len(set().union(*(rank.cores for rank in here))), here[0].n_host_cores
        if here[0].n_idle_gpus:
            notes.setdefault("idle", f"\nNote on {host}: {devices.idle_note(here[0].n_idle_gpus)}")
        if n_ranks > n_cores:
            note = f"{n_ranks} ranks share {counted(n_cores, 'core')}. Start fewer ranks."
            notes.setdefault("crowded", f"\nNote on {host}: {note}")
        if n_cores == n_ranks < n_all:
            notes.setdefault(
                "bound",
                f"\nNote on {host}: each rank is bound to one core, and {n_all - n_cores} are "
                "not used. If the job has them, pass `--bind-to none` to mpiexec, or "
                "`--cpus-per-task` to srun.",
            )
    return list(notes.values())

"""hpcgen doctor: reports the cores, the memory and the GPU that each rank of a launch gets."""

import os
import platform
import socket
from dataclasses import dataclass

from hpcgen import __version__
from hpcgen.kernels import native
from hpcgen.methods.epistasis import self_test
from hpcgen.run import devices
from hpcgen.runtime import ranges, resources
from hpcgen.runtime.comm import Communicator, describe_library
from hpcgen.units import counted, format_size

# The names of the sets of vector instructions, by LLVM's flags. The first that is found is shown.
_VECTOR_SETS = {"avx512f": "AVX-512", "avx2": "AVX2", "sse2": "SSE2", "neon": "NEON", "vsx": "VSX"}


@dataclass(frozen=True)
class _Rank:
    """What one rank has found out about itself."""

    host: str
    cores: set[int]  # those that it may run on
    n_host_cores: int
    threads: int  # its default for --threads
    memory: int  # its default for --memory, in bytes
    processor: str  # a description
    gpu: str  # a description, or why it has none
    n_idle_gpus: int  # those of its host that no rank uses


def doctor(comm: Communicator) -> list[str]:
    """All ranks: return the lines of the report on the root, and none on the others."""
    ranks = comm.gather(_examine_rank(comm.node()))
    if not comm.is_root:
        return []

    n_hosts = len({rank.host for rank in ranks})
    lines = [
        f"hpcgen {__version__}, Python {platform.python_version()}",
        f"MPI library:  {describe_library()}",
        f"Launch:       {counted(comm.size, 'rank')} on {counted(n_hosts, 'host')}",
        f"Kernel cache: {native.cache_folder()}",
    ]
    for number, rank in enumerate(ranks):
        lines += [
            f"\nRank {number} on {rank.host}",
            f"  Cores:      {_describe_cores(rank.cores)}, of {rank.n_host_cores}",
            f"  Defaults:   {counted(rank.threads, 'thread')}, {format_size(rank.memory)}",
            f"  Processor:  {rank.processor}",
            f"  GPU:        {rank.gpu}",
        ]
    return lines + _advice(ranks)


def _examine_rank(node: Communicator) -> _Rank:
    """All ranks: find this rank's share of its node as an analysis would, and test any GPU."""
    threads = resources.default_threads(node)
    memory = resources.default_memory(node)
    claim = devices.claim(node, wants_gpu=True, self_test=self_test.outcome)
    return _Rank(
        host=socket.gethostname(),
        cores=resources.usable_cores(),
        n_host_cores=os.cpu_count() or 1,
        threads=threads,
        memory=memory,
        processor=_describe_processor(),
        gpu=_describe_gpu(claim),
        n_idle_gpus=claim.n_idle,
    )


def _describe_processor() -> str:
    """Return the processor that the kernels are compiled for, and its best vector instructions."""
    name, features = native.processor()
    flags = features.split(",")
    for flag, vector_set in _VECTOR_SETS.items():
        if f"+{flag}" in flags:
            return f"{name}, with {vector_set}"
    return f"{name}, with the vector instructions of that model"


def _describe_gpu(claim: devices.Claim) -> str:
    """Return which GPU a rank has, or why it has none."""
    if claim.problem:
        return f"none. {claim.problem}"
    if not claim.gpu:
        return "none, since other ranks have this host's. The rank computes on its cores."
    usable = format_size(claim.device.memory)
    return f"{claim.gpu.number}, {claim.gpu.name}, {usable} usable; reproduces the CPU's result"


def _describe_cores(cores: set[int]) -> str:
    """Return the numbers of some cores as a list of ranges, such as 0-3,8."""
    spans = ranges.union(range(core, core + 1) for core in cores)
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def _advice(ranks: list[_Rank]) -> list[str]:
    """Return notes on how to launch better. Each is given for the first host that needs it."""
    notes: dict[str, str] = {}
    for host in dict.fromkeys(rank.host for rank in ranks):
        host_ranks = [rank for rank in ranks if rank.host == host]
        for problem, note in _problems_of_host(host_ranks).items():
            notes.setdefault(problem, f"\nNote on {host}: {note}")
    return list(notes.values())


def _problems_of_host(ranks: list[_Rank]) -> dict[str, str]:
    """Return a note on each problem that the ranks of one host have, by a name for that problem."""
    n_ranks = len(ranks)
    n_used_cores = len({core for rank in ranks for core in rank.cores})
    n_unused_cores = ranks[0].n_host_cores - n_used_cores
    n_idle_gpus = ranks[0].n_idle_gpus

    notes = {}
    if n_idle_gpus:
        notes["idle"] = devices.idle_note(n_idle_gpus)
    if n_ranks > n_used_cores:
        cores = counted(n_used_cores, "core")
        notes["crowded"] = f"{n_ranks} ranks share {cores}. Start fewer ranks."
    if n_ranks == n_used_cores and n_unused_cores > 0:
        notes["bound"] = (
            f"each rank is bound to one core, and {n_unused_cores} are not used. If the job has "
            "them, pass `--bind-to none` to mpiexec, or `--cpus-per-task` to srun."
        )
    return notes

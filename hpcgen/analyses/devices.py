"""Which device each rank computes on: a GPU of its own if there is one that works."""

import logging
import socket
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.cuda import gpus
from hpcgen.kernels.cuda.gpus import Gpu, GpuError
from hpcgen.kernels.device import Device
from hpcgen.runtime.comm import Communicator
from hpcgen.units import counted

log = logging.getLogger(__name__)

Trial = Callable[[Device], object]  # a small case, whose outcome is the same on sound devices


@dataclass(frozen=True)
class Claim:
    device: Device
    gpu: Gpu | None = None  # the one that fell to this rank, whether or not it works
    problem: str | None = None  # why the rank has no working GPU, unless others took them all


def choose(comm: Communicator, node: Communicator, wanted: str, trial: Trial) -> Device:
    """`auto` warns of a GPU that cannot be used, and `cuda` fails on every rank."""
    mine = claim(node, "cpu" if wanted == "auto" and not gpus.may_have_gpu() else wanted, trial)
    place = f"rank {comm.rank} on {socket.gethostname()}" if comm.size > 1 else ""

    def insist() -> None:
        if wanted == "cuda" and mine.problem:
            raise GpuError(f"--device cuda cannot be used{place and ' by '}{place}. {mine.problem}")

    comm.everywhere(insist)
    reports = comm.gather((mine.problem, place))
    for problem, n_ranks in Counter(problem for problem, _ in reports if problem).items():
        first = next(place for theirs, place in reports if theirs == problem)
        who = f" for {first}" * bool(first) + f" and {n_ranks - 1:,} more" * (n_ranks > 1)
        log.warning("Using the CPU%s. %s", who, problem)
    return mine.device


def claim(node: Communicator, wanted: str, trial: Trial) -> Claim:
    """In the order of their local ranks, ranks take the first GPU that they see to be free."""
    visible, problem = [], None
    try:
        visible = [] if wanted == "cpu" else gpus.visible_gpus()
    except GpuError as error:
        problem = str(error)
    shares = share_out(node.allgather(visible))
    if not (gpu := shares[node.rank]):
        return Claim(CpuDevice(), problem=None if any(shares) else problem)
    try:
        return Claim(_tried(gpu, trial), gpu)
    except GpuError as error:
        return Claim(CpuDevice(), gpu, str(error))


def share_out(visible: list[list[Gpu]]) -> list[Gpu | None]:
    """A scheduler may show each rank all of a node's GPUs, or only its own as number 0."""
    taken: set[tuple] = set()
    shares = []
    for seen in visible:
        shares.append(gpu := next((gpu for gpu in seen if gpu.identity not in taken), None))
        taken |= {gpu.identity} if gpu else set()
    return shares


def describe(ranks: list[tuple[str, int]]) -> str:
    """Given each rank's model of device and number of threads."""
    groups = []
    for model, n_ranks in Counter(model for model, _ in ranks).items():
        n_threads = sum(n for theirs, n in ranks if theirs == model)
        groups.append(f"{counted(n_ranks, 'rank')} ({counted(n_threads, 'thread')}) on {model}")
    return ", ".join(groups)


def _tried(gpu: Gpu, trial: Trial) -> Device:
    expected, which = trial(CpuDevice()), f"GPU {gpu.number} ({gpu.name})"
    try:
        from hpcgen.kernels.cuda.device import CudaDevice

        device = CudaDevice(gpu)
        found = trial(device)
    except GpuError:
        raise
    except Exception as error:  # CuPy has many kinds, for a missing compiler or a busy card
        raise GpuError(
            f"{which} cannot run the kernels: {gpus.brief(error)}. Check that it is free, and "
            "that the `cuda12` or `cuda13` extra suits it: a V100 needs `cuda12`."
        ) from error
    if found != expected:
        raise GpuError(
            f"{which} does not reproduce the CPU's result on a small case. Have the card and "
            "its driver checked; if they are sound, please report this."
        )
    return device

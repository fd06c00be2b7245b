"""Which device each rank computes on: a GPU of its own if there is one that works."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from hpcgen.errors import HpcgenError
from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.cuda import gpus
from hpcgen.kernels.cuda.gpus import Gpu, GpuError
from hpcgen.kernels.device import Device
from hpcgen.runtime.comm import Communicator, place
from hpcgen.units import counted, format_size

log = logging.getLogger(__name__)

Trial = Callable[[Device], object]  # a small case, whose outcome is the same on sound devices


@dataclass(frozen=True)
class Claim:
    device: Device
    gpu: Gpu | None = None  # the one that fell to this rank, whether or not it works
    problem: str | None = None  # why it has none that works, unless its node's are all taken
    n_idle: int = 0  # GPUs of its node that no rank took


class RankResources(NamedTuple):
    """What one rank computes with."""

    device: str
    model: str
    n_threads: int


def facts(crews: list[RankResources]) -> dict[str, object]:
    """For a summary."""
    return {
        "threads": sum(crew.n_threads for crew in crews),
        "device": "+".join(sorted({crew.device for crew in crews})),
        "gpus": [crew.model for crew in crews if crew.device == "cuda"],
    }


def check_wanted(comm: Communicator, node: Communicator, wanted: str) -> None:
    """Fail before any long reading if `cuda` is wanted and plainly absent."""
    problem = _look(node, wanted == "cuda")[1]
    _insist(comm, problem)


def choose(
    comm: Communicator, node: Communicator, wanted: str, trial: Trial, cpu: Device
) -> Device:
    """`auto` warns of a GPU that cannot be used, and `cuda` fails on every rank."""
    mine = claim(node, wanted == "cuda" or (wanted == "auto" and gpus.may_have_gpu()), trial)
    _insist(comm, mine.problem if wanted == "cuda" else None)
    reports = comm.gather((mine.problem, _place(comm), mine.n_idle * node.is_root))
    for problem, n_ranks in Counter(problem for problem, *_ in reports if problem).items():
        first = next(where for theirs, where, _ in reports if theirs == problem)
        who = f" for {first}" * bool(first) + f" and {n_ranks - 1:,} more" * (n_ranks > 1)
        log.warning("Using the CPU%s. %s", who, problem)
    if n_idle := sum(n_idle for *_, n_idle in reports):
        log.info(idle_note(n_idle))
    return cpu if mine.device.name == cpu.name else mine.device


def claim(node: Communicator, wants_gpu: bool, trial: Trial) -> Claim:
    gpu, problem, n_idle = _look(node, wants_gpu)
    try:
        return Claim(_tried(gpu, trial) if gpu else CpuDevice(), gpu, problem, n_idle)
    except GpuError as error:
        return Claim(CpuDevice(), gpu, str(error), n_idle)


def too_small(device: Device, needed: int) -> HpcgenError:
    return HpcgenError(
        f"The GPU has {format_size(max(0, device.memory))} of memory to spare, and this input "
        f"needs {format_size(needed)}. Free some, or add --device cpu."
    )


def idle_note(n_idle: int) -> str:
    return f"No rank uses {counted(n_idle, 'more visible GPU')}: start one rank for each."


def _look(node: Communicator, wants_gpu: bool) -> tuple[Gpu | None, str | None, int]:
    """The last three fields of a Claim, before any trial."""
    visible, error = [], None
    try:
        visible = gpus.visible_gpus() if wants_gpu else []
    except GpuError as failure:
        error = failure
    shares = share_out(seen := node.allgather(visible))
    n_taken = sum(map(bool, shares))
    n_idle = len({gpu.identity for theirs in seen for gpu in theirs}) - n_taken
    is_surplus = isinstance(error, gpus.NoGpuVisible) and n_taken and not n_idle
    return shares[node.rank], str(error) if error and not is_surplus else None, n_idle


def _place(comm: Communicator) -> str:
    return place(comm.rank) if comm.size > 1 else ""


def _insist(comm: Communicator, problem: str | None) -> None:
    def check() -> None:
        if problem:
            who = f" by {_place(comm)}" if comm.is_root and comm.size > 1 else ""
            raise GpuError(f"--device cuda cannot be used{who}. {problem}")

    comm.everywhere(check)


def share_out(visible: list[list[Gpu]]) -> list[Gpu | None]:
    """In turn, each rank takes the first that it sees and no rank before it has taken.

    A scheduler may show each rank all of a node's GPUs, or only its own as number 0.
    """
    taken: set[tuple] = set()
    shares = []
    for seen in visible:
        shares.append(gpu := next((gpu for gpu in seen if gpu.identity not in taken), None))
        taken |= {gpu.identity} if gpu else set()
    return shares


def announce(crews: list[RankResources], wanted_threads: int, memory: int) -> None:
    who = describe([(crew.model, crew.n_threads) for crew in crews])
    log.info("%s; up to %s per rank.", who, format_size(memory))
    if (n_threads := crews[0].n_threads) < wanted_threads:
        cure = "raise --memory" + ", or free some on the GPU" * (crews[0].device != "cpu")
        log.warning(f"Memory allows {n_threads} of {wanted_threads} threads: {cure}.")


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

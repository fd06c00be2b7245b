"""Chooses the device that each rank computes on: a GPU of its own, if there is one that works."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.cuda import gpus
from hpcgen.kernels.cuda.gpus import Gpu, GpuError
from hpcgen.kernels.device import Device
from hpcgen.run.auto_device import LEAST_MEMORY, SHORTEST_SECONDS, GpuWork, outweighs_cores
from hpcgen.run.budget import Budget
from hpcgen.runtime.comm import Communicator, place
from hpcgen.units import counted, format_size

log = logging.getLogger(__name__)

SelfTest = Callable[[Device], object]  # a small case, whose outcome is the same on sound devices


def all_of(self_tests: list[SelfTest]) -> SelfTest | None:
    """Return the self-test that is made of some others, or None if there are none."""
    return (lambda device: [test(device) for test in self_tests]) if self_tests else None


@dataclass(frozen=True)
class Claim:
    """What came of one rank's search for a GPU."""

    device: Device
    gpu: Gpu | None = None  # the one that fell to this rank, whether or not it works
    problem: str | None = None  # why it has none that works, unless its node's are all taken
    n_idle: int = 0  # GPUs of its node that no rank took


class RankResources(NamedTuple):
    """What one rank computes with."""

    device: str
    model: str
    n_threads: int
    n_spare: int = 0  # further threads, which compute on the cores beside a GPU


def facts(ranks: list[RankResources]) -> dict[str, object]:
    """Return what a summary says of the ranks' threads and devices."""
    names = {rank.device for rank in ranks} | {"cpu" for rank in ranks if rank.n_spare}
    return {
        "threads": sum(rank.n_threads + rank.n_spare for rank in ranks),
        "device": "+".join(sorted(names)),
        "gpus": [rank.model for rank in ranks if rank.device == "cuda"],
    }


def check_wanted(comm: Communicator, node: Communicator, wanted: str) -> None:
    """Fail before any long reading if `cuda` is wanted and plainly absent."""
    if comm.any(wanted == "cuda"):
        _raise_if_any(comm, _claim_untested(node, wanted == "cuda").problem)


def may_use_gpu(wanted: str) -> bool:
    return wanted == "cuda" or (wanted == "auto" and gpus.may_have_gpu())


def choose(
    comm: Communicator,
    node: Communicator,
    wanted: str,
    self_test: SelfTest,
    work: GpuWork,
    budget: Budget,
) -> Device:
    """Return a GPU or the budget's CPU. Without a GPU that works, `auto` warns and `cuda` fails."""
    cpu = budget.device
    is_auto = not comm.any(wanted == "cuda")
    if is_auto and work.core_seconds / sum(comm.allgather(budget.n_cores)) < SHORTEST_SECONDS:
        if comm.is_root:
            log.info("Using the CPU, since this is too little work to repay starting a GPU.")
        return cpu
    claimed = claim(node, may_use_gpu(wanted), self_test)
    if is_auto and claimed.device.name != cpu.name and claimed.device.memory < LEAST_MEMORY:
        spare = format_size(claimed.device.memory)
        cause = f"The {claimed.device.model} has only {spare} to spare. Check who else uses it."
        claimed = replace(claimed, device=cpu, problem=cause)
    _raise_if_any(comm, claimed.problem if wanted == "cuda" else None)

    # The root tells of each problem once, and names the first rank that has it.
    ranks_with: dict[str, list[str]] = {}
    for problem, rank_name in comm.gather((claimed.problem, place(comm.rank))):
        if problem:
            ranks_with.setdefault(problem, []).append(rank_name)
    for problem, (first, *others) in ranks_with.items():
        who = f" for {first}" if comm.size > 1 else ""
        who += f" and {len(others):,} more" if others else ""
        log.warning("Using the CPU%s. %s", who, problem)
    if n_idle := sum(comm.gather(claimed.n_idle if node.is_root else 0)):
        log.info(idle_note(n_idle))
    has_gpu = claimed.device.name != cpu.name

    # Results that are rounded by the device come from one kind, which no timing chooses.
    if is_auto and work.rounded_in and comm.any(has_gpu):
        gpu = claimed.gpu if has_gpu else None
        if comm.any(not gpu or not outweighs_cores(gpu, budget.n_cores, work.rounded_in)):
            if comm.is_root:
                log.info(
                    "Using the CPU, since these sums are rounded differently on a GPU, and not "
                    "every rank has one that is faster than its cores."
                )
            return cpu
    return claimed.device if has_gpu else cpu


def claim(node: Communicator, wants_gpu: bool, self_test: SelfTest) -> Claim:
    """Share a node's GPUs among its ranks, and test this rank's. All of them call this."""
    untested = _claim_untested(node, wants_gpu)
    if not untested.gpu:
        return untested
    try:
        return Claim(_tested(untested.gpu, self_test), untested.gpu, None, untested.n_idle)
    except GpuError as error:
        return Claim(CpuDevice(), untested.gpu, str(error), untested.n_idle)


def idle_note(n_idle: int) -> str:
    return f"No rank uses {counted(n_idle, 'more visible GPU')}: start one rank for each."


def share_out(visible: list[list[Gpu]]) -> list[Gpu | None]:
    """Give each rank in turn the first GPU that it sees and that no rank before it has taken.

    A scheduler may show each rank all of a node's GPUs, or only its own as number 0.
    """
    taken: set[tuple] = set()
    assigned = []
    for rank_gpus in visible:
        gpu = next((gpu for gpu in rank_gpus if gpu.identity not in taken), None)
        assigned.append(gpu)
        if gpu:
            taken.add(gpu.identity)
    return assigned


def announce(ranks: list[RankResources], wanted_threads: int, memory: int) -> None:
    """Log the ranks' threads and devices, and warn if memory has cost the root some threads."""
    groups = []
    for model, n_ranks in Counter(rank.model for rank in ranks).items():
        n_threads = sum(rank.n_threads for rank in ranks if rank.model == model)
        groups.append(f"{counted(n_ranks, 'rank')} ({counted(n_threads, 'thread')}) on {model}")
    if n_spare := sum(rank.n_spare for rank in ranks):
        groups.append(f"and {counted(n_spare, 'thread')} on spare cores")
    log.info("%s; up to %s per rank.", ", ".join(groups), format_size(memory))

    root = ranks[0]
    if root.n_threads < wanted_threads:
        cure = "raise --memory"
        if root.device != "cpu":
            cure += ", or free some on the GPU"
        log.warning(f"Memory allows {root.n_threads} of {wanted_threads} threads: {cure}.")


def _claim_untested(node: Communicator, wants_gpu: bool) -> Claim:
    """Return a claim whose device is still the CPU."""
    visible: list[Gpu] = []
    error = None
    try:
        visible = gpus.visible_gpus() if wants_gpu else []
    except GpuError as failure:
        error = failure

    seen_by_ranks = node.allgather(visible)
    assigned = share_out(seen_by_ranks)
    n_taken = sum(map(bool, assigned))
    n_idle = len({gpu.identity for rank_gpus in seen_by_ranks for gpu in rank_gpus}) - n_taken
    # It is no fault if a rank sees no GPU only because the node has more ranks than GPUs.
    is_surplus = isinstance(error, gpus.NoGpuVisible) and n_taken and not n_idle
    problem = str(error) if error and not is_surplus else None
    return Claim(CpuDevice(), assigned[node.rank], problem, n_idle)


def _raise_if_any(comm: Communicator, problem: str | None) -> None:
    """Raise on every rank if any has a problem. Errors name any rank but 0 by themselves."""

    def check() -> None:
        if problem:
            who = f" by {place(0)}" if comm.is_root and comm.size > 1 else ""
            raise GpuError(f"--device cuda cannot be used{who}. {problem}")

    comm.everywhere(check)


def _tested(gpu: Gpu, self_test: SelfTest) -> Device:
    """Return the GPU as a device, if it gives the CPU's outcome on a small case.

    If its tensor cores do not, it is tried without them.
    """
    expected = self_test(CpuDevice())
    if not gpu.has_bit_tensor_cores:
        return _opened(gpu, False, self_test, expected)
    try:
        return _opened(gpu, True, self_test, expected)
    except GpuError as error:
        cause = str(error)
    device = _opened(gpu, False, self_test, expected)
    log.warning(f"Counting without tensor cores, which is slower. With them: {cause}")
    return device


def _opened(gpu: Gpu, uses_tensor_cores: bool, self_test: SelfTest, expected: object) -> Device:
    """Return the GPU as a device, or raise a GpuError unless it has the expected outcome."""
    name = f"GPU {gpu.number} ({gpu.name})"
    try:
        from hpcgen.kernels.cuda.device import CudaDevice

        device = CudaDevice(gpu, uses_tensor_cores)
        found = self_test(device)
    except GpuError:
        raise
    except Exception as error:  # CuPy has many kinds, for a missing compiler or a busy card
        raise GpuError(
            f"{name} cannot run the kernels: {gpus.brief(error)}. Check that it is free, and "
            "that the `cuda12` or `cuda13` extra suits it: a V100 needs `cuda12`."
        ) from error
    if found != expected:
        raise GpuError(
            f"{name} does not reproduce the CPU's result on a small case. Have the card and "
            "its driver checked; if they are sound, please report this."
        )
    return device

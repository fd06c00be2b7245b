"""The rules by which --device auto takes a GPU only if that makes the run shorter."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.cuda.gpus import Gpu
from hpcgen.kernels.device import Device
from hpcgen.run.budget import Budget, TooLittleMemory

log = logging.getLogger(__name__)

SHORTEST_SECONDS = 10.0  # of the cores' work, below which starting a GPU would not be repaid
LEAST_MEMORY = 2**28  # bytes; a GPU with less to spare is taken to be in use
_LEAST_SHARE = 0.2  # of a rank's speed, that its GPU or its cores must add to be used
_SLOW_DOUBLES = 32  # how many times slower than float32 most cards are in float64


class GpuWork(NamedTuple):
    """The part of a run that a GPU could do."""

    core_seconds: float  # a guess at its time on one core, from the input's shape alone
    rounded_in: type | None = None  # the widest type in which it rounds differently by device

    @classmethod
    def of_all(cls, parts: Iterable["GpuWork"]) -> "GpuWork":
        parts = list(parts)
        types = [part.rounded_in for part in parts if part.rounded_in]
        widest = np.result_type(*types).type if types else None
        return cls(sum(part.core_seconds for part in parts), widest)


def outweighs_cores(gpu: Gpu, n_cores: int, rounded_in: type) -> bool:
    """Return whether a GPU is the faster at real numbers, by a rule that no timing can change.

    A multiprocessor counts as one core, or in float64 as far less on a card not made for that.
    """
    has_fast_doubles = gpu.capability[1] == 0 and gpu.capability[0] <= 10
    is_slow = rounded_in is np.float64 and not has_fast_doubles
    return gpu.n_multiprocessors >= n_cores * (_SLOW_DOUBLES if is_slow else 1)


def race(
    budget: Budget, cpu: Device, can_share: bool, speed_of: Callable[[Budget], float | None]
) -> Budget:
    """Time a budget's GPU and the CPU briefly, and return the budget with the faster or with both.

    can_share says whether both can work at once. speed_of returns None if it cannot time the
    run's work, and the GPU then stays.
    """
    on_cpu = replace(budget, device=cpu)
    try:
        gpu_speed = speed_of(budget)
        cpu_speed = gpu_speed and speed_of(on_cpu)
    except TooLittleMemory:  # of which the allocation will tell, with the cure for the whole run
        return budget
    if not gpu_speed or not cpu_speed:
        return budget

    gpu_share = gpu_speed / (gpu_speed + cpu_speed)
    if can_share and budget.n_cores > 1 and _LEAST_SHARE < gpu_share < 1 - _LEAST_SHARE:
        return replace(budget, spare=cpu)
    if gpu_share < 0.5:
        log.info("Using the CPU, which is faster than the %s at this.", budget.device.model)
        return on_cpu
    return budget

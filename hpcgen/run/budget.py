"""The one policy by which every analysis fits its threads into a rank's memory and its GPU's."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hpcgen.errors import HpcgenError, UsageError
from hpcgen.kernels.device import Device
from hpcgen.units import MIB, format_size

# The threads keep to this share of a GPU's memory if they can, so that the rest can hold the input.
_THREADS_SHARE = 1 / 3


class Needs(NamedTuple):
    """The bytes that some way of working takes, for all of a rank's threads together."""

    host: int
    device: int = 0  # on a GPU
    records: int = 0  # the least for the records of a search


class TooLittleMemory(UsageError):
    """One stage of a run does not fit in --memory."""

    n_mebibytes = 0  # the least --memory with which that stage would fit


class Allocation(NamedTuple):
    """What an analysis has chosen for this rank."""

    n_threads: int
    wanted_threads: int  # that it would use if memory were no limit
    record_bytes: int = 0
    n_spare: int = 0  # further threads, which compute on the cores beside a GPU


@dataclass(frozen=True)
class Budget:
    """What a rank has. An analysis sets the last three fields for itself, by dataclasses.replace.

    The two shares leave some slack, for what the allocator holds on to.
    """

    memory: int  # --memory, or its default
    n_cores: int
    device: Device
    spare: Device | None = None  # the CPU, if it is to take tasks beside a GPU
    reserved: int = 0  # bytes that are already taken, as by the names of the variants
    work_share: float = 1.0  # of the rest, for the threads and the blocks that they share
    records_share: float = 0.0  # of the rest, for records

    @property
    def wanted_threads(self) -> int:
        return self.device.n_threads(self.n_cores)

    @property
    def work_bytes(self) -> int:
        return int((self.memory - self.reserved) * self.work_share)

    @property
    def record_bytes(self) -> int:
        return int((self.memory - self.reserved) * self.records_share)

    def shared_out(self) -> tuple["Budget", "Budget | None"]:
        """Return the device's budget, and that of any spare cores, which get half of the memory."""
        if not self.spare:
            return self, None
        half = replace(self, memory=self.memory // 2, spare=None)
        return half, replace(half, device=self.spare, n_cores=self.n_cores - 1)

    def fits(self, needs: Needs) -> bool:
        return (
            needs.host <= self.work_bytes
            and needs.device <= self.device.memory
            and needs.records <= self.record_bytes
        )

    def require(self, needs: Needs, other_cure: str = "") -> None:
        """Raise an error that names the memory that would do, unless the needs fit."""
        if needs.device > self.device.memory:
            raise HpcgenError(
                f"The GPU has {format_size(max(0, self.device.memory))} of memory to spare, and "
                f"this input needs {format_size(needs.device)}. Free some, or add --device cpu."
            )
        if not self.fits(needs):
            least = needs.host / self.work_share
            if needs.records:
                least = max(least, needs.records / self.records_share)
            n_mebibytes = int(self.reserved + least) // MIB + 1
            error = TooLittleMemory(
                f"{format_size(self.memory)} of memory per rank is too little for this input. "
                f"Give --memory {n_mebibytes}M or more{other_cure}."
            )
            error.n_mebibytes = n_mebibytes
            raise error

    def most_threads(self, needs_of: Callable[[int], Needs], wanted: int) -> int:
        """Return the most threads, up to those wanted, whose needs fit. Raise if not even one."""
        self.require(needs_of(1))
        candidates = range(1, wanted + 1)
        return bisect.bisect_left(candidates, True, key=lambda n: not self.fits(needs_of(n)))

    def fit_threads(
        self, sizes: Sequence[int], needs_of: Callable[[int, int], Needs], wanted: int
    ) -> tuple[int, int]:
        """Return a size of the threads' pieces of work, and a number of threads.

        That is the first of the descending sizes with which all the wanted threads fit, or else
        the last, with fewer threads. needs_of takes a size and a number of threads.
        """

        def suits(size: int) -> bool:
            needs = needs_of(size, wanted)
            return self.fits(needs) and needs.device <= _THREADS_SHARE * self.device.memory

        size = next(filter(suits, sizes), sizes[-1])
        return size, self.most_threads(lambda n_threads: needs_of(size, n_threads), wanted)


def fit_stages(*stages: Callable[[], Any]) -> list[Any]:
    """Call the functions that size each stage of a run, and return their values.

    If some raise TooLittleMemory, raise the one that asks for the most, which is enough for all.
    """
    sized = []
    refusals = []
    for stage in stages:
        try:
            sized.append(stage())
        except TooLittleMemory as refusal:
            refusals.append(refusal)
    if refusals:
        raise max(refusals, key=lambda refusal: refusal.n_mebibytes)
    return sized


def halvings(size: int, smallest: int) -> Iterator[int]:
    """Yield a size, and its half, and so on until one is no larger than the smallest."""
    yield size
    while size > smallest:
        size //= 2
        yield size

"""Starts MPI, and implements the communicator with it. No other module imports mpi4py."""

import contextlib
import math
import operator
import os
import sys
import time
from array import array as c_array
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from hpcgen.errors import HpcgenError
from hpcgen.runtime.comm.base import Communicator, Transfer
from hpcgen.runtime.comm.launcher import launcher_size, wants_mpi

T = TypeVar("T")

# A waiting rank sleeps between its tests, a little longer each time. The longest sleep is still
# short, since a collective call may take one for each doubling of the number of ranks.
_FIRST_SLEEP_SECONDS = 2e-5
_LONGEST_SLEEP_SECONDS = 0.004

_CHUNK_BYTES = 2**22  # arrays travel in chunks of this size, since MPI counts in 32 bits


class WrongLauncherError(HpcgenError):
    """The launcher does not suit the MPI library, so each process takes itself for the only one."""


class _MpiTransfer(Transfer):
    """A transfer by MPI requests. One with no requests is done from the start.

    It keeps the array that MPI reads or writes alive until MPI has finished with it.
    """

    def __init__(self, requests: Sequence[Any], array: Any) -> None:
        self._requests = list(requests)
        self._array = array

    def is_done(self) -> bool:
        """Let MPI move the transfer along, and return whether it is complete. This never blocks."""
        while self._requests:
            from mpi4py import MPI

            # A test may only move the message along, so it takes several to see that it is done.
            status = MPI.Status()
            if not any(self._requests[-1].Test(status) for _ in range(4)):
                return False
            self.is_empty = not status.Get_count(MPI.BYTE)
            self._requests.pop()
        self._array = None
        return True


class MpiCommunicator(Communicator):
    """The communicator of the ranks in an mpi4py communicator. Only the main thread may call it.

    The collective calls that pass objects or split the communicator block inside MPI. So each is
    preceded by a nonblocking barrier, and begins only when all ranks have arrived. Until then a
    rank sleeps in _await(), and its supervisor keeps ticking.

    A communicator that is split from a `parent` shares the parent's `spent` and its supervisor of
    that moment, and is freed with it.
    """

    def __init__(self, comm: Any, parent: "MpiCommunicator | None" = None) -> None:
        from mpi4py.util import pkl5

        super().__init__()
        self._children: list[MpiCommunicator] = []
        if parent:
            self.spent = parent.spent
            self.supervisor = parent.supervisor
            parent._children.append(self)
        self._comm = pkl5.Intracomm(comm)  # which lets a pickle exceed MPI's limit of 2 GiB
        self._pending_sends: list[Any] = []
        self.rank = comm.rank
        self.size = comm.size

    def allgather(self, value: T) -> list[T]:
        # The allgather of pkl5 would send a message from every rank to every other.
        return self.broadcast(self.gather(value))

    def gather(self, value: T) -> list[T]:
        # The gather of pkl5 would have the root receive from each rank in turn.
        values = self.reduce([value], operator.add)
        return values if self.is_root else []

    def broadcast(self, value: T) -> T:
        self._await_all_ranks()
        return self._comm.bcast(value)

    def scatter(self, values: Sequence[T]) -> T:
        self._await_all_ranks()
        # The values go down the tree of reduce(). Each rank passes on the later half of those that
        # it holds, until it has only its own.
        distance = 1
        while distance < self.size and not self.rank & distance:
            distance *= 2
        if not self.is_root:
            values = self._comm.recv(source=self.rank - distance)
        while distance := distance // 2:
            if self.rank + distance < self.size:
                self._comm.send(values[distance : 2 * distance], self.rank + distance)
        return values[0]

    def reduce(self, value: T, join: Callable[[T, T], T]) -> T:
        self._await_all_ranks()
        # A rank receives from those 1, 2, 4, ... above it, until that distance is the lowest set
        # bit of its number. It then sends to the rank that far below. Values only ever move down a
        # tree, so no ranks can wait for each other in a cycle.
        distance = 1
        while distance < self.size and not self.rank & distance:
            if self.rank + distance < self.size:
                value = join(value, self._comm.recv(source=self.rank + distance))
            distance *= 2
        if not self.is_root:
            self._comm.send(value, self.rank - distance)
        return value

    def any(self, flag: bool) -> bool:
        from mpi4py import MPI

        flags = c_array("i", [flag])
        self._await(self._comm.Iallreduce(MPI.IN_PLACE, flags, MPI.MAX))
        return bool(flags[0])

    def greet(self, timeout: float | None) -> bool:
        from mpi4py import MPI

        # MPI may match this call with whatever another version of hpcgen begins with. Each rank
        # therefore adds a known number, and such a mismatch shows as a wrong sum.
        greetings = [2 + rank % 100 for rank in range(self.size)]
        total = c_array("i", [greetings[self.rank]])
        request = self._comm.Iallreduce(MPI.IN_PLACE, total, MPI.SUM)
        try:
            return self._await(request, timeout or math.inf) and total[0] == sum(greetings)
        except MPI.Exception:  # the two calls differ in their size
            return False

    def node(self) -> Communicator:
        from mpi4py import MPI

        self._await_all_ranks()
        return MpiCommunicator(self._comm.Split_type(MPI.COMM_TYPE_SHARED), self)

    def split(self, group: int) -> Communicator:
        self._await_all_ranks()
        return MpiCommunicator(self._comm.Split(group), self)

    def start_send(self, data: Any, rank: int, as_empty: bool = False) -> Transfer:
        chunks = _chunks(data)
        if as_empty:
            # The receiver has posted a receive for each chunk, and each needs its message.
            chunks = [chunk[:0] for chunk in chunks]
        return _MpiTransfer([self._comm.Isend(chunk, rank) for chunk in chunks], data)

    def start_receive(self, data: Any, rank: int) -> Transfer:
        return _MpiTransfer([self._comm.Irecv(chunk, rank) for chunk in _chunks(data)], data)

    def start_sum(self, array: Any) -> Transfer:
        from mpi4py import MPI

        chunks = _chunks(array.reshape(-1))
        return _MpiTransfer([self._comm.Iallreduce(MPI.IN_PLACE, chunk) for chunk in chunks], array)

    def start_max(self, array: Any) -> Transfer:
        from mpi4py import MPI

        return _MpiTransfer([self._comm.Iallreduce(MPI.IN_PLACE, array, MPI.MAX)], array)

    def send(self, message: Any, rank: int) -> None:
        self._pending_sends.append(self._comm.isend(message, rank))

    @property
    def is_sending(self) -> bool:
        self._advance_sends()
        return bool(self._pending_sends)

    def poll(self) -> tuple[int, Any] | None:
        from mpi4py import MPI

        self._advance_sends()
        status = MPI.Status()
        # A probe may only move a message along, for the next probe to find.
        message = self._comm.improbe(status=status) or self._comm.improbe(status=status)
        return (status.source, message.recv()) if message else None

    def abort(self, status: int = 1) -> NoReturn:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        time.sleep(0.2)  # launchers drop output that they have not yet forwarded
        self._comm.Abort(status)
        os._exit(status)

    def finalize(self) -> None:
        from mpi4py import MPI

        MPI.Finalize()

    def free(self) -> None:
        """Free this communicator and all that were split from it. MPI has only a few thousand."""
        while self._children:
            self._children.pop().free()
        self._comm.Free()

    def _advance_sends(self) -> None:
        """Let MPI move the pending sends along, and forget those that are complete."""
        self._pending_sends = [request for request in self._pending_sends if not request.test()[0]]

    def _await_all_ranks(self) -> None:
        self._await(self._comm.Ibarrier())

    def _await(self, request: Any, timeout: float = math.inf) -> bool:
        """Sleep until a request is done, and return whether that was within `timeout` seconds.

        MPI's own waits spin, which takes a core from the ranks that are at work.
        """
        start = time.monotonic()
        sleep_seconds = _FIRST_SLEEP_SECONDS
        while not any(request.Test() for _ in range(8)):
            if time.monotonic() > start + timeout:
                return False
            self.supervisor.tick()
            time.sleep(sleep_seconds)
            sleep_seconds = min(1.2 * sleep_seconds, _LONGEST_SLEEP_SECONDS)
        self.spent["wait"] += time.monotonic() - start
        self._advance_sends()
        return True


def _chunks(array: Any) -> list[Any]:
    """Return consecutive views of a one-dimensional array, of at most _CHUNK_BYTES each."""
    length = _CHUNK_BYTES // array.itemsize
    return [array[start : start + length] for start in range(0, len(array), length)]


def connect() -> Communicator:
    """Return the communicator of all ranks, starting MPI if a launcher started several processes.

    Raise an HpcgenError if there is then no MPI library, or if it does not suit the launcher.
    """
    n_launched = launcher_size()
    if not wants_mpi(n_launched):
        return Communicator()
    try:
        import mpi4py

        mpi4py.rc.thread_level = "funneled"  # there are threads, but only the main one calls MPI
        from mpi4py import MPI
    except (ImportError, OSError, RuntimeError) as error:
        if n_launched == 1:
            return Communicator()
        raise HpcgenError(
            "This process was started by an MPI launcher, but mpi4py finds no MPI library. "
            "Load the cluster's MPI module, or on a single machine install hpcgen with its "
            "`mpich` extra."
        ) from error
    if MPI.COMM_WORLD.size == 1 and n_launched > 1:
        raise WrongLauncherError(
            f"The launcher started {n_launched} processes, but each is rank 0 of 1: it does not "
            f"match the MPI library ({describe_library()}). "
            "Use that library's own mpiexec, or `srun --mpi=pmi2` for MPICH and "
            "`srun --mpi=pmix` for Open MPI. To run one process inside such a step, set "
            "HPCGEN_MPI=0."
        )
    return MpiCommunicator(MPI.COMM_WORLD)


def describe_library() -> str:
    """Return the name and version of the MPI library that mpi4py loads, without starting it."""
    try:
        import mpi4py

        mpi4py.rc.initialize = False
        from mpi4py import MPI
    except (ImportError, OSError, RuntimeError):
        return (
            "none. For several ranks, load the cluster's MPI module or install the `mpich` extra."
        )
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}, through mpi4py {mpi4py.__version__}"

"""The communicator: the only module that knows MPI. One rank needs no MPI library."""

import contextlib
import itertools
import math
import os
import socket
import sys
import time
from array import array as buffer
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Concatenate, Generic, NoReturn, ParamSpec, TypeVar

from hpcgen import memory
from hpcgen.errors import HpcgenError, StoppedEarly

T = TypeVar("T")
U = TypeVar("U")
Held = TypeVar("Held", covariant=True)
P = ParamSpec("P")

# Launchers set these to the number of processes. SLURM_NTASKS is no use: a batch shell has it.
_SIZE_VARIABLES = (
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
)
_CRAY_RANK_VARIABLES = ("PALS_RANKID", "ALPS_APP_PE")  # whose launchers may set none of those
_RANK_VARIABLES = (
    *("OMPI_COMM_WORLD_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PMIX_RANK"),
    *_CRAY_RANK_VARIABLES,
)
_LONGEST_NAP = 0.004  # a collective may take one for each doubling of the ranks
_CHUNK_BYTES = 2**22  # of a message; MPI counts in 32 bits


class WrongLauncherError(HpcgenError):
    """The launcher does not suit the MPI library, so each process takes itself for the only one."""


class Supervisor:
    """Has a say in a rank's steps and waits. This one does nothing; see runtime/watch.py."""

    def tick(self) -> None:
        """The main thread calls this often whenever it waits."""

    def run(self, step: Callable[[], T]) -> T:
        """Run a step that sends no messages, and return its value."""
        return step()

    @contextlib.contextmanager
    def saving_before_abort(self, save: Callable[[], None]) -> Iterator[None]:
        """Meanwhile, call save from another thread if the job is about to be aborted."""
        yield


class Transfer:
    """Messages under way, and the array that they need until then."""

    def __init__(self, requests: Sequence[Any] = (), array: Any = None) -> None:
        self._requests, self._array = list(requests), array
        self.is_empty = False  # once a receive is done: whether the sender had nothing

    def is_done(self) -> bool:
        while self._requests:
            from mpi4py import MPI

            status = MPI.Status()
            if not any(self._requests[-1].Test(status) for _ in range(4)):
                return False
            self.is_empty = not status.Get_count(MPI.BYTE)
            self._requests.pop()
        self._array = None
        return True


class Communicator:
    """The ranks of a run. This base class is the communicator of one."""

    rank = 0
    size = 1

    def __init__(self) -> None:
        # Seconds of this rank that went to `wait` for others, and to `write` its parts.
        self.spent: dict[str, float] = {"wait": 0.0, "write": 0.0}
        self.supervisor = Supervisor()

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def allgather(self, value: T) -> list[T]:
        return [value]

    def gather(self, value: T) -> list[T]:
        """Every rank's value on the root; an empty list elsewhere."""
        return [value]

    def broadcast(self, value: T) -> T:
        return value

    def scatter(self, values: Sequence[T]) -> T:
        """The root has one for each rank."""
        return values[0]

    def reduce(self, value: T, join: Callable[[T, T], T]) -> T:
        """Along a tree, neighbours first. Only the root's result is that of all."""
        return value

    def any(self, flag: bool) -> bool:
        return flag

    def greet(self, timeout: float | None) -> bool:
        """Return whether every rank answers in time with this same call."""
        return True

    def node(self) -> "Communicator":
        """The ranks that share this one's memory."""
        return self

    def split(self, group: int) -> "Communicator":
        """The ranks that give the same number, in their order."""
        return self

    def start_send(self, data: Any, rank: int, as_empty: bool = False) -> Transfer:
        """Of an array of bytes, to a receive of as many."""
        raise ValueError(f"there is no rank {rank}")

    def start_receive(self, data: Any, rank: int) -> Transfer:
        raise ValueError(f"there is no rank {rank}")

    def start_sum(self, array: Any) -> Transfer:
        """In place, on every rank."""
        return Transfer()

    def start_max(self, array: Any) -> Transfer:
        return Transfer()

    def send(self, message: Any, rank: int) -> None:
        """Start sending a message to another rank."""
        raise ValueError(f"there is no rank {rank}")

    @property
    def is_sending(self) -> bool:
        """A large message moves only while its sender polls."""
        return False

    def poll(self) -> tuple[int, Any] | None:
        """A message and its sender's rank, if one has arrived."""
        return None

    def abort(self, status: int = 1) -> NoReturn:
        """End every rank at once."""
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    def finalize(self) -> None:
        """End this process's use of MPI, together with the other ranks."""

    def everywhere(self, step: Callable[[], T]) -> T:
        """Run step on every rank. If any fails with an HpcgenError, all raise the first.

        The step must send no messages, since it may run in another thread.
        """
        try:
            value, failure = self.supervisor.run(step), None
        except Exception as error:
            failure = expected_failure(error)
        self._raise_first(failure)
        return value

    def share_out(self, items: Sequence[T], step: Callable[[Sequence[T]], U]) -> U:
        """Run step on each rank's even share of the root's items, as everywhere() does."""
        edges = [len(items) * rank // self.size for rank in range(self.size + 1)] * self.is_root
        mine = self.scatter([items[start:stop] for start, stop in itertools.pairwise(edges)])
        return self.everywhere(lambda: step(mine))

    def on_root(self, step: Callable[[], T]) -> T | None:
        """Run step on the root, which alone gets its value. A failure is raised on all."""
        if self.is_root:
            return self.everywhere(step)
        self._raise_first(None)
        return None

    def _raise_first(self, failure: HpcgenError | None) -> None:
        """Raise on every rank the failure of the lowest rank that has one."""
        if failure and not self.is_root and not isinstance(failure, StoppedEarly):
            failure._origin = place(self.rank)
        if self.any(bool(failure)):
            raise self.broadcast(next(filter(None, self.gather(failure)), HpcgenError()))


class Rooted(Generic[Held]):
    """An object that only the root has. All ranks make the same calls, and meet its failures."""

    def __init__(self, comm: Communicator, make: Callable[[], Held]) -> None:
        self._comm = comm
        self._held: Any = comm.on_root(make)

    @property
    def value(self) -> Held:
        """The object itself, for steps that only the root takes. On other ranks it is None."""
        return self._held

    def do(self, step: Callable[Concatenate[Held, P], T], /, *a: P.args, **k: P.kwargs) -> T | None:
        """The root alone gets the value."""
        return self._comm.on_root(lambda: step(self._held, *a, **k))

    def share(self, step: Callable[Concatenate[Held, P], T], /, *a: P.args, **k: P.kwargs) -> T:
        value: Any = self.do(step, *a, **k)
        return self._comm.broadcast(value)

    def derive(self, make: Callable[[Held], T]) -> "Rooted[T]":
        return Rooted(self._comm, lambda: make(self._held))


class MpiCommunicator(Communicator):
    """Only the main thread may call it."""

    def __init__(self, comm: Any, parent: "MpiCommunicator | None" = None) -> None:
        from mpi4py.util import pkl5

        super().__init__()
        self._children: list[MpiCommunicator] = []
        if parent:
            self.spent, self.supervisor = parent.spent, parent.supervisor
            parent._children.append(self)
        self._comm = pkl5.Intracomm(comm)  # whose pickles may pass MPI's limit of 2 GiB
        self._sending: list[Any] = []
        self.rank, self.size = comm.rank, comm.size

    def allgather(self, value: T) -> list[T]:
        return self.broadcast(self.gather(value))  # pkl5's own sends from every rank to every rank

    def gather(self, value: T) -> list[T]:
        self._await_all_ranks()
        return self._comm.gather(value) or []

    def broadcast(self, value: T) -> T:
        self._await_all_ranks()
        return self._comm.bcast(value)

    def scatter(self, values: Sequence[T]) -> T:
        self._await_all_ranks()
        return self._comm.scatter(values)

    def reduce(self, value: T, join: Callable[[T, T], T]) -> T:
        self._await_all_ranks()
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

        flags = buffer("i", [flag])
        self._await(self._comm.Iallreduce(MPI.IN_PLACE, flags, MPI.MAX))
        return bool(flags[0])

    def greet(self, timeout: float | None) -> bool:
        """MPI may match this with whatever another version begins with, but then the sum is off."""
        from mpi4py import MPI

        greetings = [2 + rank % 100 for rank in range(self.size)]
        total = buffer("i", [greetings[self.rank]])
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
        chunks = (chunk[:0] if as_empty else chunk for chunk in _chunks(data))
        return Transfer([self._comm.Isend(chunk, rank) for chunk in chunks], data)

    def start_receive(self, data: Any, rank: int) -> Transfer:
        return Transfer([self._comm.Irecv(chunk, rank) for chunk in _chunks(data)], data)

    def start_sum(self, array: Any) -> Transfer:
        from mpi4py import MPI

        chunks = _chunks(array.reshape(-1))
        return Transfer([self._comm.Iallreduce(MPI.IN_PLACE, chunk) for chunk in chunks], array)

    def start_max(self, array: Any) -> Transfer:
        from mpi4py import MPI

        return Transfer([self._comm.Iallreduce(MPI.IN_PLACE, array, MPI.MAX)], array)

    def send(self, message: Any, rank: int) -> None:
        self._sending.append(self._comm.isend(message, rank))

    @property
    def is_sending(self) -> bool:
        self._reap_sends()
        return bool(self._sending)

    def poll(self) -> tuple[int, Any] | None:
        from mpi4py import MPI

        self._reap_sends()
        status = MPI.Status()
        # A probe may only move a message along, for the next probe to find.
        message = self._comm.improbe(status=status) or self._comm.improbe(status=status)
        return (status.source, message.recv()) if message else None

    def abort(self, status: int = 1) -> NoReturn:
        """Any thread may call this one, since the main thread may be stuck."""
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
        """With all that were split from it. MPI has only a few thousand to give."""
        while self._children:
            self._children.pop().free()
        self._comm.Free()

    def _reap_sends(self) -> None:
        self._sending = [request for request in self._sending if not request.test()[0]]

    def _await_all_ranks(self) -> None:
        self._await(self._comm.Ibarrier())

    def _await(self, request: Any, timeout: float = math.inf) -> bool:
        """Sleep until a request is done, and return whether it was in time.

        MPI's own waits spin, which takes a core from the ranks that are at work.
        """
        start, nap = time.monotonic(), 2e-5
        while not any(request.Test() for _ in range(8)):
            if time.monotonic() > start + timeout:
                return False
            self.supervisor.tick()
            time.sleep(nap)
            nap = min(1.2 * nap, _LONGEST_NAP)
        self.spent["wait"] += time.monotonic() - start
        self._reap_sends()
        return True


def _chunks(array: Any) -> list[Any]:
    length = _CHUNK_BYTES // array.itemsize
    return [array[start : start + length] for start in range(0, len(array), length)]


def connect() -> Communicator:
    """Start MPI if a launcher started several processes, and check that the two suit each other."""
    launched = max(_number(name) for name in _SIZE_VARIABLES)  # 0 if the launcher does not say
    if not _wants_mpi(launched):
        return Communicator()
    try:
        import mpi4py

        mpi4py.rc.thread_level = "funneled"
        from mpi4py import MPI
    except (ImportError, OSError, RuntimeError) as error:
        if launched == 1:
            return Communicator()
        raise HpcgenError(
            "This process was started by an MPI launcher, but mpi4py finds no MPI library. "
            "Load the cluster's MPI module, or on a single machine install hpcgen with its "
            "`mpich` extra."
        ) from error
    if MPI.COMM_WORLD.size == 1 and launched > 1:
        raise WrongLauncherError(
            f"The launcher started {launched} processes, but each is rank 0 of 1: it does not "
            f"match the MPI library ({describe_library()}). "
            "Use that library's own mpiexec, or `srun --mpi=pmi2` for MPICH and "
            "`srun --mpi=pmix` for Open MPI. To run one process inside such a step, set "
            "HPCGEN_MPI=0."
        )
    return MpiCommunicator(MPI.COMM_WORLD)


def _wants_mpi(launched: int) -> bool:
    """A launch of one needs no MPI, and only the first command under it could start MPI."""
    if "HPCGEN_MPI" in os.environ:
        return os.environ["HPCGEN_MPI"] != "0"
    if launched == 1 and "PMI_SIZE" not in os.environ:  # which may be that of an outer SLURM step
        return any(name in os.environ for name in _CRAY_RANK_VARIABLES)
    return launched > 1 or (not launched and any(name in os.environ for name in _RANK_VARIABLES))


def expected_failure(failure: BaseException | None) -> HpcgenError | None:
    """Return a failure that lets all ranks end in good order, and raise any other."""
    if memory.has_run_out(failure):
        return memory.shortage()
    if failure is None or isinstance(failure, HpcgenError):
        return failure
    raise failure


def place(rank: int) -> str:
    """Name this process for a message, as in `rank 2 on node07`."""
    return f"rank {rank} on {socket.gethostname()}"


def describe_library() -> str:
    """The MPI library that mpi4py loads, which this does not start."""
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


def launcher_rank() -> int:
    """This process's number according to the launcher, for use where MPI has failed."""
    names = (*_RANK_VARIABLES, "SLURM_PROCID")
    return next((_number(name) for name in names if name in os.environ), 0)


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdigit() else 0

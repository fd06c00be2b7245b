"""The communicator, through which ranks talk to each other. No other module knows MPI.

`Communicator` defines the interface, and implements it for a single rank, which needs no MPI
library. `MpiCommunicator` implements it with mpi4py, which is imported only when it is needed.

Three rules keep the ranks from deadlock:

- Only the main thread calls a communicator. The one exception is abort().
- All ranks of a communicator make its collective calls, in the same order.
- No rank leaves that order because of an error. Work that may fail goes through everywhere() or
  on_root(), which raise an expected failure on all ranks together. Any other must abort the job.
"""

import contextlib
import itertools
import math
import operator
import os
import socket
import sys
import time
from array import array as c_array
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
# Cray's launchers set one of these to the process's rank, and may set none of the sizes above.
_CRAY_RANK_VARIABLES = ("PALS_RANKID", "ALPS_APP_PE")
_RANK_VARIABLES = (
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMIX_RANK",
    *_CRAY_RANK_VARIABLES,
)

# A waiting rank sleeps between its tests, a little longer each time. The longest sleep is still
# short, since a collective call may take one for each doubling of the number of ranks.
_FIRST_SLEEP_SECONDS = 2e-5
_LONGEST_SLEEP_SECONDS = 0.004

_CHUNK_BYTES = 2**22  # arrays travel in chunks of this size, since MPI counts in 32 bits


class WrongLauncherError(HpcgenError):
    """The launcher does not suit the MPI library, so each process takes itself for the only one."""


class Supervisor:
    """The hooks through which a rank's steps and waits are supervised.

    This base class supervises nothing. The real supervisor is in runtime/watch.py.
    """

    def tick(self) -> None:
        """Do any periodic work. The main thread calls this often whenever it waits."""

    def run(self, step: Callable[[], T]) -> T:
        """Run a step that sends no messages, and return its value."""
        return step()

    @contextlib.contextmanager
    def saving_before_abort(self, save: Callable[[], None]) -> Iterator[None]:
        """Within this context, call save() from another thread before the job is aborted."""
        yield


class Transfer:
    """A nonblocking send, receive or reduction. One with no requests is done from the start.

    It keeps the array that MPI reads or writes alive until MPI has finished with it. Once a
    receive is done, `is_empty` says whether the sender sent an empty message.
    """

    def __init__(self, requests: Sequence[Any] = (), array: Any = None) -> None:
        self._requests = list(requests)
        self._array = array
        self.is_empty = False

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


class Communicator:
    """The ranks of a run. This base class is the communicator of a single rank."""

    rank = 0
    size = 1

    def __init__(self) -> None:
        # The seconds that this rank has spent waiting for others, and writing its parts.
        self.spent: dict[str, float] = {"wait": 0.0, "write": 0.0}
        self.supervisor = Supervisor()

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    # Collective calls that wait for the other ranks.

    def allgather(self, value: T) -> list[T]:
        """Return every rank's value, in the order of the ranks."""
        return [value]

    def gather(self, value: T) -> list[T]:
        """Return every rank's value on the root, and an empty list on the other ranks."""
        return [value]

    def broadcast(self, value: T) -> T:
        """Return the root's value on every rank."""
        return value

    def scatter(self, values: Sequence[T]) -> T:
        """Return this rank's element of the root's values, which has one for each rank."""
        return values[0]

    def reduce(self, value: T, join: Callable[[T, T], T]) -> T:
        """Return the join of all ranks' values on the root, and a partial join on the others.

        The values are joined along a binary tree, neighbours first and the lower rank on the left.
        """
        return value

    def any(self, flag: bool) -> bool:
        """Return whether the flag is true on any rank."""
        return flag

    def greet(self, timeout: float | None) -> bool:
        """Return whether every rank makes this same call within `timeout` seconds, if given."""
        return True

    def node(self) -> "Communicator":
        """Return a communicator of the ranks that share this rank's memory."""
        return self

    def split(self, group: int) -> "Communicator":
        """Return a communicator of the ranks that pass the same `group`, in their present order."""
        return self

    # Nonblocking transfers of arrays. An array must not be changed until its transfer is done.

    def start_send(self, data: Any, rank: int, as_empty: bool = False) -> Transfer:
        """Start sending an array of bytes to a rank, which must receive into one of the same size.

        With `as_empty` no bytes are sent, and the receiver's transfer ends with `is_empty` set.
        """
        raise ValueError(f"there is no rank {rank}")

    def start_receive(self, data: Any, rank: int) -> Transfer:
        """Start receiving into an array of bytes what a rank sends with start_send()."""
        raise ValueError(f"there is no rank {rank}")

    def start_sum(self, array: Any) -> Transfer:
        """Start replacing an array with its elementwise sum over all ranks. This is collective."""
        return Transfer()

    def start_max(self, array: Any) -> Transfer:
        """Start replacing an array with its elementwise maximum over all ranks, collectively."""
        return Transfer()

    # Nonblocking messages of any Python object.

    def send(self, message: Any, rank: int) -> None:
        """Start sending a message to another rank, which gets it from poll()."""
        raise ValueError(f"there is no rank {rank}")

    @property
    def is_sending(self) -> bool:
        """Whether a send() is still under way. A large one moves only while its sender polls."""
        return False

    def poll(self) -> tuple[int, Any] | None:
        """Return the sender's rank and the message if one has arrived, and otherwise None."""
        return None

    # The end of a run.

    def abort(self, status: int = 1) -> NoReturn:
        """End every rank at once. Any thread may call this, since the main thread may be stuck."""
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    def finalize(self) -> None:
        """End this process's use of MPI, together with the other ranks."""

    # Collective calls that run a step and share its failure.

    def everywhere(self, step: Callable[[], T]) -> T:
        """Run a step on every rank, and return this rank's value.

        If it raises an HpcgenError or runs out of memory on any rank, all raise the failure of the
        lowest such rank. The step must send no messages, since it may run in another thread.
        """
        value, failure = self._attempt(step)
        self._raise_first(failure)
        return value

    def combine(self, step: Callable[[], T], conclude: Callable[[list[T]], U]) -> U:
        """Run a step on every rank, and give all ranks what the root concludes from their values.

        Failures of either function are treated as in everywhere(). They travel with the values,
        so this waits for the ranks twice, and the same in separate calls would wait three times.
        """
        outcomes = self.gather(self._attempt(step))
        failure = next((failure for _, failure in outcomes if failure), None)
        if self.is_root and not failure:
            return self._share(*self._attempt(lambda: conclude([value for value, _ in outcomes])))
        return self._share(None, failure)

    def share_out(self, items: Sequence[T], step: Callable[[Sequence[T]], U]) -> U:
        """Divide the root's items evenly among the ranks, and run a step on this rank's slice.

        The step's value and failures are treated as in everywhere().
        """
        local_items = self.deal(items)
        return self.everywhere(lambda: step(local_items))

    def deal(self, items: Sequence[T]) -> Sequence[T]:
        """Divide the root's items evenly among the ranks, and return this rank's slice."""
        slices = []
        if self.is_root:
            edges = [len(items) * rank // self.size for rank in range(self.size + 1)]
            slices = [items[start:stop] for start, stop in itertools.pairwise(edges)]
        return self.scatter(slices)

    def on_root(self, step: Callable[[], T]) -> T | None:
        """Run a step on the root, and return its value there and None on the other ranks.

        All ranks call this, and all raise the step's failure, as in everywhere().
        """
        if self.is_root:
            return self.everywhere(step)
        self._raise_first(None)
        return None

    def from_root(self, step: Callable[[], T]) -> T:
        """Run a step on the root, and give all ranks its value or its failure."""
        return self._share(*self._attempt(step)) if self.is_root else self._share(None, None)

    def _attempt(self, step: Callable[[], Any]) -> tuple[Any, HpcgenError | None]:
        """Run a step under the supervisor, and return its value or else its expected failure."""
        try:
            return self.supervisor.run(step), None
        except Exception as error:
            failure = expected_failure(error)
        if failure and not self.is_root and not isinstance(failure, StoppedEarly):
            failure._origin = place(self.rank)
        return None, failure

    def _share(self, value: Any, failure: HpcgenError | None) -> Any:
        """Return the root's value on every rank, or raise the root's failure on every rank."""
        value, failure = self.broadcast((value, failure))
        if failure:
            raise failure
        return value

    def _raise_first(self, failure: HpcgenError | None) -> None:
        """Raise on every rank the failure of the lowest rank that has one, if any has."""
        if self.any(bool(failure)):
            # Only the root gets the failures. The broadcast replaces the others' placeholder.
            failures = self.gather(failure)
            first = next(filter(None, failures), HpcgenError())
            raise self.broadcast(first)


class Rooted(Generic[Held]):
    """A handle to an object that exists only on the root, where make() creates it.

    All ranks create the handle and make the same calls on it. The work is done on the root, and
    its failures are raised on all ranks.
    """

    def __init__(self, comm: Communicator, make: Callable[[], Held]) -> None:
        self._comm = comm
        self._held: Any = comm.on_root(make)

    @property
    def value(self) -> Held:
        """The object itself, for steps that only the root takes. On other ranks it is None."""
        return self._held

    def do(
        self, step: Callable[Concatenate[Held, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T | None:
        """Return step(object, ...) on the root, and None on the other ranks."""
        return self._comm.on_root(lambda: step(self._held, *args, **kwargs))

    def share(
        self, step: Callable[Concatenate[Held, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run step(object, ...) on the root, and return its value on every rank."""
        return self._comm.from_root(lambda: step(self._held, *args, **kwargs))

    def derive(self, make: Callable[[Held], T]) -> "Rooted[T]":
        """Return a handle to make(object), which also exists only on the root."""
        return Rooted(self._comm, lambda: make(self._held))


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
    n_launched = max(_environment_number(name) for name in _SIZE_VARIABLES)
    if not _wants_mpi(n_launched):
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


def _wants_mpi(n_launched: int) -> bool:
    """Return whether to start MPI. n_launched is 0 if no launcher gave a number of processes.

    A launch of one process does without. It has no use for MPI, and if it is a script, only the
    first command in it would be able to start MPI.
    """
    if "HPCGEN_MPI" in os.environ:
        return os.environ["HPCGEN_MPI"] != "0"
    if n_launched > 1:
        return True
    if n_launched == 0:
        return any(name in os.environ for name in _RANK_VARIABLES)
    if "PMI_SIZE" in os.environ:
        return False
    # The count of 1 may be that of an outer SLURM step, within which Cray's launcher started more.
    return any(name in os.environ for name in _CRAY_RANK_VARIABLES)


def expected_failure(failure: BaseException | None) -> HpcgenError | None:
    """Return a failure that lets all ranks end in good order, and raise any other.

    The expected failures are an HpcgenError and a lack of memory, which is turned into one. None
    is returned as it is.
    """
    if memory.has_run_out(failure):
        return memory.shortage()
    if failure is None or isinstance(failure, HpcgenError):
        return failure
    raise failure


def place(rank: int) -> str:
    """Return the name of this process for a message, as in `rank 2 on node07`."""
    return f"rank {rank} on {socket.gethostname()}"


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


def launcher_rank() -> int:
    """Return this process's rank according to the launcher, or 0, for use where MPI has failed."""
    for name in (*_RANK_VARIABLES, "SLURM_PROCID"):
        if name in os.environ:
            return _environment_number(name)
    return 0


def _environment_number(variable: str) -> int:
    """Return the whole number in an environment variable, or 0 if it holds none."""
    text = os.environ.get(variable, "")
    return int(text) if text.isdigit() else 0

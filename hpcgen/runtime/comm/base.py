"""The communicator's interface, which is also the communicator of a single rank."""

import contextlib
import itertools
import os
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

from hpcgen import memory
from hpcgen.errors import HpcgenError, StoppedEarly

T = TypeVar("T")
U = TypeVar("U")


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
    """A nonblocking send, receive or reduction. This base class is done from the start.

    Once a receive is done, `is_empty` says whether the sender sent an empty message.
    """

    is_empty = False

    def is_done(self) -> bool:
        """Move the transfer along, and return whether it is complete. This never blocks."""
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

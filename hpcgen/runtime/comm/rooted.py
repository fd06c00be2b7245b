"""A handle by which all ranks use an object that only the root has."""

from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from hpcgen.runtime.comm.base import Communicator

T = TypeVar("T")
Held = TypeVar("Held", covariant=True)
P = ParamSpec("P")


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

"""A cache of prepared data, which a rank's threads share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

Key = tuple[int, ...]


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Value = TypeVar("Value", bound=Sized)


@dataclass
class _Slot:
    """The place of one value, whose lock is held while the value is made."""

    value: Any = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class SharedCache:
    """Values that take up to n_bytes together. Threads that want the same one make it only once.

    A full cache drops its lowest keys, since a triangle of tasks needs its last blocks most.
    """

    def __init__(self, n_bytes: int) -> None:
        self.n_bytes = n_bytes
        self._lock = threading.Lock()
        self.clear()

    def get(self, key: Key, make: Callable[[], Value]) -> Value:
        """Return the value of a key, which make() gives if it is not there."""
        with self._lock:
            slot = self._slots.setdefault(key, _Slot())
        with slot.lock:
            if slot.value is None:
                slot.value = make()
                self._admit(key, slot.value.nbytes)
        return slot.value

    def prepare(self, key: Key, make: Callable[[], Value]) -> None:
        """Make the value of a key, unless another thread has begun to.

        Threads that all do this for the same keys share the work, and none waits for another.
        """
        if key not in self._slots:
            self.get(key, make)

    def clear(self) -> None:
        """Drop all the values. No thread may be making one."""
        self._slots: dict[Key, _Slot] = {}
        self._sizes: dict[Key, int] = {}  # of the values that have been made
        self._room = self.n_bytes

    def _admit(self, key: Key, n_bytes: int) -> None:
        with self._lock:
            self._sizes[key] = n_bytes
            self._room -= n_bytes
            while self._room < 0 and self._sizes:
                lowest = min(self._sizes)
                self._room += self._sizes.pop(lowest)
                del self._slots[lowest]

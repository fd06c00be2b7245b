"""A rank's recent slabs of rows, and its recent forests."""

import threading
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import numpy as np

from hpcgen.analyses.smurf.data import FeatureTable

_SLAB_VALUES = 2**22


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Sized)


class Cache(Generic[T]):
    """The values of make() that were used last: as many as fit, and at least one."""

    def __init__(self, make: Callable[[int], T], n_bytes: int) -> None:
        self._make, self._room, self._lock = make, n_bytes, threading.Lock()
        self._held: dict[int, T] = {}
        self._makers: dict[int, threading.Lock] = {}

    def __call__(self, key: int) -> T:
        with self._makers.setdefault(key, threading.Lock()):
            value = self._held.get(key)
            value = self._make(key) if value is None else value
            with self._lock:
                self._room += value.nbytes * (self._held.pop(key, None) is not None) - value.nbytes
                while self._room < 0 and self._held:
                    self._room += self._held.pop(next(iter(self._held))).nbytes
                self._held[key] = value
        return value


class Slabs:
    def __init__(self, table: FeatureTable, n_bytes: int) -> None:
        self.length = length = slab_length(table)
        self._table, self._starts = table, range(0, table.n_rows, length)
        self.features = Cache(self._read, n_bytes)

    def __len__(self) -> int:
        return len(self._starts)

    def rows(self, slab: int) -> slice:
        return slice(slab * self.length, min((slab + 1) * self.length, self._table.n_rows))

    def take(self, numbers: np.ndarray) -> np.ndarray:
        """The features of any rows, in one pass."""
        order = np.argsort(numbers)
        taken = np.empty((len(numbers), len(self._table.features)), np.float32)
        for slab, own in enumerate(
            np.split(order, np.searchsorted(numbers[order], self._starts[1:]))
        ):
            if len(own):
                taken[own] = self.features(slab)[numbers[own] - self._starts[slab]]
        return taken

    def _read(self, slab: int) -> np.ndarray:
        return self._table.read(np.r_[self.rows(slab)])


def slab_length(table: FeatureTable) -> int:
    """From the data's shape alone."""
    return min(2**16, max(2**9, _SLAB_VALUES // table.examples.n_columns))

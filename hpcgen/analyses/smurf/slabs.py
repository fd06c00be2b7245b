"""The table's rows in slabs, and the cache in which a rank keeps recent slabs or recent forests."""

import threading
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import numpy as np

from hpcgen.analyses.smurf.data import FeatureTable

# A slab has about so many values, within these limits on its rows.
_SLAB_VALUES = 2**22
_FEWEST_ROWS = 2**9
_MOST_ROWS = 2**16


class _HasBytes(Protocol):
    """Anything that knows how much memory it takes."""

    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=_HasBytes)


class Cache(Generic[T]):
    """A function make(key), of whose values the most recently used are kept.

    It keeps as many as fit in n_bytes, and at least one. Threads may call it at once. If they ask
    for the same key, one makes the value while the others wait.
    """

    def __init__(self, make: Callable[[int], T], n_bytes: int) -> None:
        self._make = make
        self._room = n_bytes  # that is left
        self._values: dict[int, T] = {}  # with the least recently used first
        self._lock = threading.Lock()  # for changes to those two
        self._key_locks: dict[int, threading.Lock] = {}

    def __call__(self, key: int) -> T:
        with self._key_locks.setdefault(key, threading.Lock()):
            value = self._values.get(key)
            if value is None:
                value = self._make(key)
            self._keep(key, value)
        return value

    def _keep(self, key: int, value: T) -> None:
        """Keep a value as the most recently used, and drop the oldest others until it fits."""
        with self._lock:
            was_kept = self._values.pop(key, None) is not None
            if not was_kept:
                self._room -= value.nbytes
            while self._room < 0 and self._values:
                oldest_key = next(iter(self._values))
                self._room += self._values.pop(oldest_key).nbytes
            self._values[key] = value


class Slabs:
    """A table's rows, cut into slabs of consecutive ones, of which up to n_bytes stay in memory.

    features(slab) returns the float32 (rows, features) of a slab.
    """

    def __init__(self, table: FeatureTable, n_bytes: int) -> None:
        self._table = table
        self._length = slab_length(table)
        self._starts = range(0, table.n_rows, self._length)
        self.features = Cache(self._read, n_bytes)

    def __len__(self) -> int:
        return len(self._starts)

    def rows(self, slab: int) -> slice:
        """Return the table's rows that are in a slab."""
        start = slab * self._length
        return slice(start, min(start + self._length, self._table.n_rows))

    def take(self, numbers: np.ndarray) -> np.ndarray:
        """Return the features of the rows of any numbers, in that order, from one pass."""
        # Sort the request, and cut it where the slabs begin.
        order = np.argsort(numbers)
        cuts = np.searchsorted(numbers[order], self._starts[1:])
        taken = np.empty((len(numbers), len(self._table.features)), np.float32)
        for slab, indices in enumerate(np.split(order, cuts)):
            if len(indices):
                taken[indices] = self.features(slab)[numbers[indices] - self._starts[slab]]
        return taken

    def _read(self, slab: int) -> np.ndarray:
        rows = self.rows(slab)
        return self._table.read(np.arange(rows.start, rows.stop))


def slab_length(table: FeatureTable) -> int:
    """Return the rows in a slab. This fixes the tasks, so it depends on the data's shape alone."""
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _SLAB_VALUES // table.examples.n_columns))

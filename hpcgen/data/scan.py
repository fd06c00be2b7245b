"""Passes over all of an input's rows, shared among the ranks and their threads."""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from hpcgen.io import codes
from hpcgen.io.genotypes import Calls
from hpcgen.io.rows import Rows
from hpcgen.kernels import packing
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.stopping import Stopper

T = TypeVar("T")

Inspect = Callable[[np.ndarray, np.ndarray], T]  # takes a batch of rows, and their numbers

# A thread reads so much at once. The digest is of each batch's CRC, so this must never change.
_BATCH_BYTES = 2**20
_MOST_THREADS = 8


class RowNumbers(Protocol):
    """Ascending numbers of rows: an array, or something smaller that can be sliced."""

    def __len__(self) -> int: ...

    def __getitem__(self, indices: slice, /) -> np.ndarray: ...


@dataclass(frozen=True)
class RowScanner:
    """All ranks of the communicator call these methods, and the root gets their results."""

    comm: Communicator
    stopper: Stopper
    n_threads: int

    def missing_calls(self, calls: Calls, variants: np.ndarray) -> np.ndarray:
        """Return each sample's number of missing calls among some variants."""

        def count(rows: np.ndarray, _: np.ndarray) -> np.ndarray:
            is_missing = codes.decode(rows, calls.n_samples) == codes.MISSING
            return is_missing.sum(axis=0, dtype=np.int32)

        zeros = np.zeros(calls.n_samples, np.int32)
        rank_counts = self.comm.everywhere(
            lambda: sum(self._batches(calls, variants, count), zeros)
        )
        return self.comm.reduce(rank_counts, np.add)

    def genotype_counts(
        self, calls: Calls, variants: np.ndarray, is_analysed: np.ndarray
    ) -> tuple[np.ndarray, str]:
        """Return int32 (variants, 3) as packing.count_calls does, and a digest of those calls."""
        classes = packing.Classes.from_labels(np.where(is_analysed, 0, -1))
        counts, digest = self.inspect(
            calls, variants, lambda rows, _: packing.count_calls(rows, classes)
        )
        return np.concatenate([np.empty((0, 3), np.int32), *counts]), digest

    def inspect(
        self, source: Rows, numbers: RowNumbers, inspect: Inspect[T]
    ) -> tuple[list[T], str]:
        """Return what a function makes of each batch of some rows, in order, and their digest."""

        def inspect_with_crc(rows: np.ndarray, batch_numbers: np.ndarray) -> tuple[T, int]:
            return inspect(rows, batch_numbers), zlib.crc32(rows.data)

        rank_batches = self.comm.everywhere(
            lambda: list(self._batches(source, numbers, inspect_with_crc))
        )
        batches = [batch for batches in self.comm.gather(rank_batches) for batch in batches]
        digest = hashlib.sha256(repr([crc for _, crc in batches]).encode()).hexdigest()
        return [value for value, _ in batches], digest

    def _batches(self, source: Rows, numbers: RowNumbers, inspect: Inspect[T]) -> Iterator[T]:
        """Yield what a function makes of each batch in this rank's consecutive share."""
        length = max(1, _BATCH_BYTES // source.row_bytes)
        starts = range(0, len(numbers), length)
        rank, size = self.comm.rank, self.comm.size
        rank_starts = starts[len(starts) * rank // size : len(starts) * (rank + 1) // size]

        def read_and_inspect(start: int) -> T:
            batch_numbers = numbers[start : start + length]
            return inspect(source.read(batch_numbers), batch_numbers)

        n_threads = min(self.n_threads, _MOST_THREADS)
        n_at_once = 4 * n_threads
        with ThreadPoolExecutor(n_threads) as threads:
            for first in range(0, len(rank_starts), n_at_once):
                self.stopper.check()
                yield from threads.map(read_and_inspect, rank_starts[first : first + n_at_once])

"""Passes over the calls, shared among all ranks and their threads."""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from hpcgen.analyses.session import Session
from hpcgen.io import codes
from hpcgen.io.genotypes import Calls
from hpcgen.io.rows import Rows
from hpcgen.kernels import packing
from hpcgen.runtime.comm import Communicator

T = TypeVar("T")

_SLAB_BYTES = 2**20  # of calls, read at once by a thread
_MOST_THREADS = 8


class Numbers(Protocol):
    """Ascending numbers of rows: an array, or something smaller."""

    def __len__(self) -> int: ...

    def __getitem__(self, places: slice, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Survey:
    """Every rank calls these methods, and the root gets their results."""

    session: Session
    comm: Communicator
    n_threads: int

    def missing_calls(self, calls: Calls, variants: np.ndarray) -> np.ndarray:
        """For each sample, among these variants."""

        def count(rows: np.ndarray, _: np.ndarray) -> np.ndarray:
            is_missing = codes.decode(rows, calls.n_samples) == codes.MISSING
            return is_missing.sum(axis=0, dtype=np.int32)

        none = np.zeros(calls.n_samples, np.int32)
        mine = self.comm.everywhere(lambda: sum(self._slabs(calls, variants, count), none))
        return self.comm.reduce(mine, np.add)

    def genotype_counts(
        self, calls: Calls, variants: np.ndarray, is_analysed: np.ndarray
    ) -> tuple[np.ndarray, str]:
        """See packing.count_calls; and a digest of these variants' calls."""
        classes = packing.Classes.from_labels(np.where(is_analysed, 0, -1))

        counts, digest = self.look(
            calls, variants, lambda rows, _: packing.count_calls(rows, classes)
        )
        return np.concatenate([np.empty((0, 3), np.int32), *counts]), digest

    def look(
        self, source: Rows, numbers: Numbers, look: Callable[[np.ndarray, np.ndarray], T]
    ) -> tuple[list[T], str]:
        """What look(rows, their numbers) sees in each slab, in order; and a digest of the rows."""

        def both(rows: np.ndarray, own: np.ndarray) -> tuple[T, int]:
            return look(rows, own), zlib.crc32(rows.data)

        mine = self.comm.everywhere(lambda: list(self._slabs(source, numbers, both)))
        slabs = [slab for share in self.comm.gather(mine) for slab in share]
        digest = hashlib.sha256(repr([crc for _, crc in slabs]).encode()).hexdigest()
        return [seen for seen, _ in slabs], digest

    def _slabs(
        self, calls: Rows, variants: Numbers, look: Callable[[np.ndarray, np.ndarray], T]
    ) -> Iterator[T]:
        """What look sees in each of this rank's slabs, in order."""
        length, rank, size = max(1, _SLAB_BYTES // calls.row_bytes), self.comm.rank, self.comm.size
        starts = range(0, len(variants), length)
        mine = starts[len(starts) * rank // size : len(starts) * (rank + 1) // size]
        n_threads = min(self.n_threads, _MOST_THREADS)
        with ThreadPoolExecutor(n_threads) as threads:
            for at in range(0, len(mine), 4 * n_threads):
                self.session.stopper.check()
                slabs = (
                    variants[start : start + length] for start in mine[at : at + 4 * n_threads]
                )
                yield from threads.map(lambda slab: look(calls.read(slab), slab), slabs)

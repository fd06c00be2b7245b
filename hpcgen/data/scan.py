"""Passes over all of an input's rows, shared among the ranks and their threads."""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from isal.isal_zlib import crc32

from hpcgen.io import codes
from hpcgen.io.genotypes import Calls
from hpcgen.io.rows import RankChecksums, Rows, differing_copy
from hpcgen.kernels import packing
from hpcgen.runtime.comm import Communicator, place
from hpcgen.runtime.stopping import Stopper

T = TypeVar("T")

Inspect = Callable[[np.ndarray, np.ndarray], T]  # takes a batch of rows, and their numbers
ChecksumsByRank = dict[
    str, list[RankChecksums]
]  # by the place of each rank, in the order of the ranks

_BATCH_BYTES = 2**20  # the digest is of each batch's CRC, so this must never change
# Each read opens the file and checks its times. So a thread reads several batches at once, as long
# as those of all the threads take only a small share of the memory.
_MOST_READ_BYTES = 2**22
_MEMORY_SHARE = 1 / 64
_DECODED_BYTES = 2**17  # of rows that are unpacked at once, and then take many times as much
_MOST_THREADS = 8


class RowNumbers(Protocol):
    """Ascending numbers of rows: an array, or something smaller that can be sliced."""

    def __len__(self) -> int: ...

    def __getitem__(self, indices: slice, /) -> np.ndarray: ...


class _CountedShare(NamedTuple):
    """One rank's part of a count of genotypes."""

    counts: bytes  # which thousands of ranks can send far sooner than arrays
    crcs: list[int]  # of its batches
    place: str
    reports: list[RankChecksums]


def _digest(crcs: list[int]) -> str:
    return hashlib.sha256(repr(crcs).encode()).hexdigest()


@dataclass(frozen=True)
class RowScanner:
    """All ranks of the communicator call these methods, and the root gets their results."""

    comm: Communicator
    stopper: Stopper
    n_threads: int
    memory: int = 0  # the rank's bytes; if they are not given, a thread reads one batch at a time

    def missing_calls(self, calls: Calls, variants: np.ndarray) -> np.ndarray:
        """Return each sample's number of missing calls among some variants."""

        def count(rows: np.ndarray, _: np.ndarray) -> np.ndarray:
            counts = np.zeros(calls.n_samples, np.int32)
            n_rows = max(1, _DECODED_BYTES // calls.row_bytes)
            for start in range(0, len(rows), n_rows):
                copies = codes.decode(rows[start : start + n_rows], calls.n_samples)
                counts += (copies == codes.MISSING).sum(axis=0, dtype=np.int32)
            return counts

        zeros = np.zeros(calls.n_samples, np.int32)
        rank_counts = self.comm.everywhere(
            lambda: sum(self._batches(calls, variants, count), zeros)
        )
        return self.comm.reduce(rank_counts, np.add)

    def genotype_counts(
        self,
        calls: Calls,
        variants: np.ndarray,
        is_analysed: np.ndarray,
        conclude: Callable[[np.ndarray, str, ChecksumsByRank], T],
    ) -> T:
        """Count some variants' genotypes, and give all ranks what the root concludes from them.

        conclude gets int32 (variants, 3) as from packing.count_calls, a digest of those calls, and
        what it must pass to accept(). The root need not have taken any checksum, so that no rank
        has to read the whole file.
        """
        classes = packing.Classes.from_labels(np.where(is_analysed, 0, -1))

        def count(rows: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, int]:
            return packing.count_calls(rows, classes), crc32(rows.data)

        def count_share() -> _CountedShare:
            with calls.collecting_checksums() as reports:
                batches = list(self._batches(calls, variants, count))
            counts = b"".join(counts.tobytes() for counts, _ in batches)
            return _CountedShare(
                counts, [crc for _, crc in batches], place(self.comm.rank), reports
            )

        def join(shares: list[_CountedShare]) -> T:
            counts = np.frombuffer(bytearray().join(share.counts for share in shares), np.int32)
            digest = _digest([crc for share in shares for crc in share.crcs])
            by_rank = {share.place: share.reports for share in shares}
            return conclude(counts.reshape(-1, 3), digest, by_rank)

        return self.comm.combine(count_share, join)

    def accept(self, calls: Calls, by_rank: ChecksumsByRank) -> None:
        """Root: take the checksums that the ranks saw, and raise if one has read other calls."""
        for number, file in enumerate(calls.files()):
            reports = [of_rank[number] for of_rank in by_rank.values()]
            rank = file.accept(reports, self.stopper.check)
            if rank is not None:
                error = differing_copy(Path(reports[rank].path))
                if rank:
                    error._origin = list(by_rank)[rank]
                raise error

    def inspect(
        self, source: Rows, numbers: RowNumbers, inspect: Inspect[T]
    ) -> tuple[list[T], str]:
        """Return what a function makes of each batch of some rows, in order, and their digest."""

        def inspect_with_crc(rows: np.ndarray, batch_numbers: np.ndarray) -> tuple[T, int]:
            return inspect(rows, batch_numbers), crc32(rows.data)

        rank_batches = self.comm.everywhere(
            lambda: list(self._batches(source, numbers, inspect_with_crc))
        )
        batches = [batch for batches in self.comm.gather(rank_batches) for batch in batches]
        return [value for value, _ in batches], _digest([crc for _, crc in batches])

    def _batches(self, source: Rows, numbers: RowNumbers, inspect: Inspect[T]) -> Iterator[T]:
        """Yield what a function makes of each batch in this rank's consecutive share."""
        length = max(1, _BATCH_BYTES // source.row_bytes)
        starts = range(0, len(numbers), length)
        rank, size = self.comm.rank, self.comm.size
        rank_starts = starts[len(starts) * rank // size : len(starts) * (rank + 1) // size]

        n_threads = min(self.n_threads, _MOST_THREADS)
        read_bytes = min(_MOST_READ_BYTES, int(self.memory * _MEMORY_SHARE) // n_threads)
        batches_per_read = max(1, read_bytes // (length * source.row_bytes))
        firsts = range(0, len(rank_starts), batches_per_read)
        reads = [rank_starts[first : first + batches_per_read] for first in firsts]

        def read_and_inspect(batch_starts: range) -> list[T]:
            read_numbers = numbers[batch_starts[0] : batch_starts[-1] + length]
            rows = source.read(read_numbers)
            batches = [slice(start, start + length) for start in range(0, len(rows), length)]
            return [inspect(rows[batch], read_numbers[batch]) for batch in batches]

        n_at_once = 4 * n_threads
        with ThreadPoolExecutor(n_threads) as threads:
            for first in range(0, len(reads), n_at_once):
                self.stopper.check()
                for results in threads.map(read_and_inspect, reads[first : first + n_at_once]):
                    yield from results

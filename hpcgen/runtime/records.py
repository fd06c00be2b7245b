"""Sorts and merges any number of result records in bounded memory.

A record is an element of a structured array with a float64 `score` and an integer subarray
`index`. Records are ordered by falling score and then by index, which no two share, so their order
does not depend on who found them. A run is a sequence of records in that order, which is held
either in an array or in an HDF5 file.
"""

import bisect
import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen import storage

FORMAT = storage.Hdf5Format(
    "hpcgen results of finished tasks", 1, "Run the same command again, which redoes that part."
)
MAX_FAN_IN = 32  # the most runs that are merged at once, each of which may hold a file open
_HDF5_CHUNK_ROWS = 2048


@dataclass(frozen=True)
class StoredRun:
    """A run of `length` records in a file's `records` dataset, which begins at row `start`."""

    path: Path
    length: int
    kind: storage.Hdf5Format = FORMAT
    start: int = 0

    def __len__(self) -> int:
        return self.length

    @contextlib.contextmanager
    def opened(self) -> Iterator[Any]:
        """Open the file and yield its whole dataset, including any rows outside this run."""
        with self.kind.open(self.path) as file, self.kind.reading(self.path):
            yield file["records"]


Run = np.ndarray | StoredRun


def in_order(records: np.ndarray) -> np.ndarray:
    """Return a copy of the records, sorted by falling score and then by index."""
    order = np.argsort(-records["score"])
    scores = records["score"][order]

    # A sort on several keys is slow, so only the records with tied scores get one.
    same_as_next = np.append(scores[1:] == scores[:-1], False)[: len(scores)]
    same_as_previous = np.roll(same_as_next, 1)
    tied = np.flatnonzero(same_as_next | same_as_previous)
    tied_indices = records["index"][order[tied]]
    keys = (*tied_indices.T[::-1], -scores[tied])  # lexsort compares the last key first
    order[tied] = order[tied][np.lexsort(keys)]
    return records.take(order)


def write_run(file: storage.Hdf5Writer, chunks: Iterable[np.ndarray]) -> int:
    """Store the chunks of a run as the dataset `records`, and return the run's length.

    The dataset is absent if there are no chunks, as for an empty run.
    """
    return sum(append(file, chunk) for chunk in chunks)


def append(file: storage.Hdf5Writer, chunk: np.ndarray) -> int:
    """Append records to the dataset `records`, creating it if need be, and return their number."""
    if "records" not in file:
        file.create_dataset(
            "records", (0,), chunk.dtype, maxshape=(None,), chunks=_HDF5_CHUNK_ROWS, fletcher32=True
        )
    dataset = file["records"]
    dataset.resize((len(dataset) + len(chunk),))
    dataset[len(dataset) - len(chunk) :] = chunk
    file.check()
    return len(chunk)


class ExternalSorter:
    """Collects records in any order, spilling sorted runs to temporary files in a folder.

    It holds about max_rows records in memory, and three times that while it sorts or merges. If
    `top` is given, only that many of the best records come out.

    There is no lock, so only one thread at a time may use a sorter.
    """

    def __init__(self, folder: Path, max_rows: int, top: int | None) -> None:
        self._folder = folder
        self._max_rows = max_rows
        self._top = top
        self._unsorted: list[np.ndarray] = []
        self._n_unsorted = 0
        self._spilled: list[StoredRun] = []

    def __len__(self) -> int:
        """Return the number of records that are held in memory or in spilled runs."""
        return self._n_unsorted + sum(map(len, self._spilled))

    def add(self, records: np.ndarray) -> None:
        """Add records, which are not copied. Those in memory are spilled if there is no room."""
        if self._n_unsorted + len(records) > self._max_rows and self._unsorted:
            self._spill([self._take_sorted()])
        if len(records):
            self._unsorted.append(records)
            self._n_unsorted += len(records)

    def absorb(self, other: "ExternalSorter") -> None:
        """Take over all the records of another sorter, which must not be used again."""
        self._spilled += other._spilled
        while other._unsorted:
            self.add(other._unsorted.pop())

    def merged(self, stored: Iterable[StoredRun] = ()) -> Iterator[np.ndarray]:
        """Yield the best `top` of this sorter's records and the `stored` runs, in order, in chunks.

        Once the iteration ends, the sorter is empty and its temporary files are removed.
        """
        runs: list[Run] = [run for run in (*self._spilled, *stored) if len(run)]
        if self._unsorted:
            runs.append(self._take_sorted())

        # If there are too many runs for one merge, merge the shortest first. Taking no more of them
        # than is necessary keeps down the number of records that are written twice.
        while len(runs) > MAX_FAN_IN:
            runs.sort(key=len)
            n_joined = min(MAX_FAN_IN, len(runs) - MAX_FAN_IN + 1)
            runs[:n_joined] = [self._spill(_merge(runs[:n_joined], self._max_rows, self._top))]

        yield from _merge(runs, self._max_rows, self._top)
        while self._spilled:
            self._spilled.pop().path.unlink(missing_ok=True)

    def joined(self, stored: list[StoredRun], check: Callable[[], None]) -> StoredRun:
        """Merge up to MAX_FAN_IN stored runs into one temporary file, and return it as a run.

        check() is called for each chunk, and may raise to stop the merge. Afterwards, the given
        runs are removed if they were themselves temporary.
        """

        def chunks() -> Iterator[np.ndarray]:
            runs: list[Run] = [run for run in stored if len(run)]
            for chunk in _merge(runs, self._max_rows, self._top):
                check()
                yield chunk

        joined_run = self._spill(chunks())
        for run in stored:
            if run.path.name.endswith(storage.DRAFT_SUFFIX):
                run.path.unlink(missing_ok=True)
        return joined_run

    def _take_sorted(self) -> np.ndarray:
        """Remove the records that are in memory, and return the best `top` of them as a run."""
        records = _concatenate(self._unsorted)
        self._unsorted = []
        self._n_unsorted = 0
        return in_order(records)[: self._top]

    def _spill(self, chunks: Iterable[np.ndarray]) -> StoredRun:
        """Write a run to a new temporary file, add it to the spilled runs, and return it."""
        path = storage.draft_path(self._folder, "spill")
        with storage.writing(self._folder), FORMAT.create(path) as file:
            length = write_run(file, chunks)
            self._spilled.append(StoredRun(path, length))
        return self._spilled[-1]


class _RunReader:
    """Reads a run for a merge. Its `head` is the records that have been read and not yet taken.

    The head has at most head_rows records, and is never empty while there are more to read. The
    file of a stored run stays open until `open_files` is closed.
    """

    def __init__(self, run: Run, head_rows: int, open_files: contextlib.ExitStack) -> None:
        self._run = run
        self._head_rows = head_rows
        self._n_read = 0
        if isinstance(run, StoredRun):
            with run.kind.reading(run.path):
                self._dataset = open_files.enter_context(run.kind.open(run.path))["records"]
        self.head = self._read(head_rows)

    @property
    def has_more(self) -> bool:
        """Whether the run has unread records behind the head."""
        return self._n_read < len(self._run)

    def take(self, last_key: tuple | None) -> np.ndarray:
        """Remove and return the head's records up to and including a sort key, or all for None.

        The head is then refilled if it is at least half empty.
        """
        if last_key is None:
            n_taken = len(self.head)
        else:
            n_taken = bisect.bisect_right(self.head, last_key, key=_sort_key)
        taken = self.head[:n_taken]
        self.head = self.head[n_taken:]
        if self.has_more and len(self.head) <= self._head_rows // 2:
            self.head = _concatenate([self.head, self._read(self._head_rows - len(self.head))])
        return taken

    def _read(self, n_rows: int) -> np.ndarray:
        """Return the run's next n_rows records, or as many as are left."""
        run = self._run
        start = self._n_read
        stop = min(start + n_rows, len(run))
        self._n_read = stop
        if isinstance(run, np.ndarray):
            return run[start:stop]
        with run.kind.reading(run.path):
            return self._dataset[run.start + start : run.start + stop]


def _merge(runs: list[Run], max_rows: int, top: int | None) -> Iterator[np.ndarray]:
    """Yield the best `top` records of some runs, in order, reading about max_rows at a time."""
    n_left = min(sum(map(len, runs)), top or 2**63)
    head_rows = max(2, min(n_left, max_rows // max(1, len(runs))))
    with contextlib.ExitStack() as open_files:
        readers = [_RunReader(run, head_rows, open_files) for run in runs]
        while n_left:
            # An unread record comes after the end of its run's head. So everything up to the
            # earliest such end has been read, and can be yielded. That is at least one whole head.
            head_ends = (_sort_key(reader.head[-1]) for reader in readers if reader.has_more)
            last_key = min(head_ends, default=None)
            ready = in_order(_concatenate([reader.take(last_key) for reader in readers]))[:n_left]
            n_left -= len(ready)
            yield ready


def _sort_key(record: np.void) -> tuple:
    """Return a tuple that orders records as in_order() does."""
    return -record["score"], *record["index"].tolist()


def _concatenate(pieces: list[np.ndarray]) -> np.ndarray:
    """Return contiguous arrays of records joined into one.

    They are joined as bytes, since numpy would otherwise compare and copy each field separately.
    """
    record_type = pieces[0].dtype
    return np.concatenate([piece.view(np.uint8) for piece in pieces]).view(record_type)

"""Sort and merge any number of result records in bounded memory.

A record is an element of a structured array with a float64 `score` and an integer subarray
`index`. Records are ordered by falling score and then by index, which no two share, so
their order does not depend on who found them. A run is a sequence of records in that order.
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
MAX_FAN_IN = 32
_CHUNK_ROWS = 2048


@dataclass(frozen=True)
class StoredRun:
    """A run in a file's `records` dataset."""

    path: Path
    length: int
    kind: storage.Hdf5Format = FORMAT
    start: int = 0

    def __len__(self) -> int:
        return self.length

    @contextlib.contextmanager
    def opened(self) -> Iterator[Any]:
        """The whole dataset."""
        with self.kind.open(self.path) as file, self.kind.reading(self.path):
            yield file["records"]


Run = np.ndarray | StoredRun


class _Reader:
    """The head of a run: the records that have been read and not yet taken."""

    def __init__(self, run: Run, window: int, files: contextlib.ExitStack) -> None:
        self._run, self._window, self._n_read = run, window, 0
        if isinstance(run, StoredRun):
            with run.kind.reading(run.path):
                self._dataset = files.enter_context(run.kind.open(run.path))["records"]
        self.head = self._read(window)

    @property
    def has_more(self) -> bool:
        return self._n_read < len(self._run)

    def take(self, bound: tuple | None) -> np.ndarray:
        """The head's records up to bound."""
        cut = bisect.bisect_right(self.head, bound, key=_key) if bound else len(self.head)
        taken, self.head = self.head[:cut], self.head[cut:]
        if self.has_more and len(self.head) <= self._window // 2:
            self.head = _join([self.head, self._read(self._window - len(self.head))])
        return taken

    def _read(self, n_rows: int) -> np.ndarray:
        run, start = self._run, self._n_read
        self._n_read = stop = min(start + n_rows, len(run))
        if isinstance(run, np.ndarray):
            return run[start:stop]
        with run.kind.reading(run.path):
            return self._dataset[run.start + start : run.start + stop]


def _join(pieces: list[np.ndarray]) -> np.ndarray:
    """numpy would compare and copy each field apart."""
    kind = pieces[0].dtype
    return np.concatenate([piece.view(np.uint8) for piece in pieces]).view(kind)


def in_order(records: np.ndarray) -> np.ndarray:
    order = np.argsort(-records["score"])
    scores = records["score"][order]
    same_as_next = np.append(scores[1:] == scores[:-1], False)[: len(scores)]
    tied = np.flatnonzero(same_as_next | np.roll(same_as_next, 1))  # only these need a slow sort
    index = records["index"][order[tied]]
    order[tied] = order[tied][np.lexsort((*index.T[::-1], -scores[tied]))]
    return records.take(order)


def write_run(file: storage.Hdf5Writer, chunks: Iterable[np.ndarray]) -> int:
    """Store a run as `records`, which is absent if the run is empty. Returns its length."""
    return sum(append(file, chunk) for chunk in chunks)


def append(file: storage.Hdf5Writer, chunk: np.ndarray) -> int:
    if "records" not in file:
        file.create_dataset(
            "records", (0,), chunk.dtype, maxshape=(None,), chunks=_CHUNK_ROWS, fletcher32=True
        )
    dataset = file["records"]
    dataset.resize((len(dataset) + len(chunk),))
    dataset[len(dataset) - len(chunk) :] = chunk
    file.check()
    return len(chunk)


class ExternalSorter:
    """Collects records in any order, spilling sorted runs to temporary files in a folder.

    It holds about max_rows in memory, and three times that while it sorts or merges.
    """

    def __init__(self, folder: Path, max_rows: int, top: int | None) -> None:
        self._folder, self._max_rows, self._top = folder, max_rows, top
        self._unsorted: list[np.ndarray] = []
        self._n_unsorted = 0
        self._spilled: list[StoredRun] = []

    def __len__(self) -> int:
        return self._n_unsorted + sum(map(len, self._spilled))

    def add(self, records: np.ndarray) -> None:
        if self._n_unsorted + len(records) > self._max_rows and self._unsorted:
            self._spill([self._sort()])
        if len(records):
            self._unsorted.append(records)
            self._n_unsorted += len(records)

    def absorb(self, other: "ExternalSorter") -> None:
        """Take over everything in other, which must not be used again."""
        self._spilled += other._spilled
        while other._unsorted:
            self.add(other._unsorted.pop())

    def merged(self, stored: Iterable[StoredRun] = ()) -> Iterator[np.ndarray]:
        """Yield the best `top` of these records and of some other runs, in order, in chunks."""
        runs: list[Run] = [run for run in (*self._spilled, *stored) if len(run)]
        if self._unsorted:
            runs.append(self._sort())
        while len(runs) > MAX_FAN_IN:
            runs.sort(key=len)
            n_joined = min(MAX_FAN_IN, len(runs) - MAX_FAN_IN + 1)
            runs[:n_joined] = [self._spill(_merge(runs[:n_joined], self._max_rows, self._top))]
        yield from _merge(runs, self._max_rows, self._top)
        while self._spilled:
            self._spilled.pop().path.unlink(missing_ok=True)

    def joined(self, stored: list[StoredRun], check: Callable[[], None]) -> StoredRun:
        """Up to MAX_FAN_IN runs as one temporary file. Those that were temporary are removed."""

        def chunks() -> Iterator[np.ndarray]:
            for chunk in _merge([run for run in stored if len(run)], self._max_rows, self._top):
                check()
                yield chunk

        run = self._spill(chunks())
        for own in stored:
            if own.path.name.endswith(storage.DRAFT_SUFFIX):
                own.path.unlink(missing_ok=True)
        return run

    def _sort(self) -> np.ndarray:
        records = _join(self._unsorted)
        self._unsorted, self._n_unsorted = [], 0
        return in_order(records)[: self._top]

    def _spill(self, chunks: Iterable[np.ndarray]) -> StoredRun:
        path = storage.draft_path(self._folder, "spill")
        with storage.writing(self._folder), FORMAT.create(path) as file:
            self._spilled.append(StoredRun(path, write_run(file, chunks)))
        return self._spilled[-1]


def _key(record: np.void) -> tuple:
    return -record["score"], *record["index"].tolist()


def _merge(runs: list[Run], max_rows: int, top: int | None) -> Iterator[np.ndarray]:
    left = min(sum(map(len, runs)), top or 2**63)
    window = max(2, min(left, max_rows // max(1, len(runs))))
    with contextlib.ExitStack() as files:
        readers = [_Reader(run, window, files) for run in runs]
        while left:
            # Nothing unread can come before the earliest end of a head with more behind it.
            bound = min((_key(r.head[-1]) for r in readers if r.has_more), default=None)
            ready = in_order(_join([reader.take(bound) for reader in readers]))[:left]
            left -= len(ready)
            yield ready

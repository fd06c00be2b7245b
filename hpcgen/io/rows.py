"""Files whose rows can be read in any order, and that must hold the same bytes for every read.

Each rank opens the file by its path, which on another host may lead to a stale copy. So the rows
are divided into pages, each with a checksum, and every rank holds what it reads to those of rank 0.
A page is checked once, and again only if the file's times show that something has touched it.
"""

import contextlib
import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from isal.isal_zlib import crc32

from hpcgen.errors import InputError
from hpcgen.io.text import reading

PAGE_BYTES = 2**18  # rows are read, checked and chunked in HDF5 in pages of about this size

_UNKNOWN = -1  # stands for a checksum that has not been taken
_PAGES_AT_ONCE = 16
_CHECKSUM_THREADS = 4


class Stamp(NamedTuple):
    """What the file system says of a file. Two hosts may disagree on all but its size."""

    size: int  # bytes
    modified: int  # mtime, in nanoseconds
    changed: int  # ctime, in nanoseconds. Unlike mtime, no program can set it back.
    inode: int


class RankChecksums(NamedTuple):
    """What one rank saw of a file, in a pass that the ranks shared."""

    path: str  # absolute, as that rank has it
    stamp: tuple[int, ...]  # as a Stamp
    checksums: dict[int, int]  # by page


class Rows(ABC):
    """Equally long rows of bytes, which threads may read at once.

    To send one to other ranks, first call take_checksums() for the rows that they will read.
    Or let them take those themselves, with collecting_checksums() and accept().
    """

    def __init__(self, path: Path, n_rows: int, row_bytes: int) -> None:
        self.path = path
        self.n_rows = n_rows
        self.row_bytes = row_bytes
        self.page_rows = max(1, PAGE_BYTES // row_bytes)
        n_pages = -(-n_rows // self.page_rows)
        self._checksums = np.full(n_pages, _UNKNOWN, np.int64)
        self._is_copy = False  # one that was sent to a rank may add no checksum of its own
        self._is_collecting = False  # unless it will report them to rank 0
        stamp = self._stamp()
        self._size = stamp.size
        self._modified: int | None = stamp.modified  # as this rank first saw it
        self._checked: dict[Stamp, np.ndarray] = {}  # for the latest stamp, a bool for each page

    def read(self, numbers: np.ndarray, is_last_read: bool = False) -> np.ndarray:
        """Return the rows with these ascending numbers, as uint8 (len(numbers), row_bytes).

        is_last_read says that nobody will read them again, so that no new checksum is needed.
        """
        rows = np.empty((len(numbers), self.row_bytes), np.uint8)
        stamp = self._unchanged_stamp()
        while True:
            is_checked = self._checked_pages(stamp)
            if is_last_read:
                is_checked = is_checked | (self._checksums == _UNKNOWN)
            with self._open() as file:
                for span in self._spans(numbers):
                    self._read_span(file, numbers[span], rows[span], is_checked)
            # If the file was touched during the read, read it again and check its pages anew.
            stamp_after = self._unchanged_stamp()
            if stamp_after == stamp:
                return rows
            stamp = stamp_after

    def take_checksums(
        self, starts: np.ndarray, stops: np.ndarray, check: Callable[[], None]
    ) -> None:
        """Take the checksums of the pages that hold the rows from each start up to its stop.

        check() is called between reads, and may raise to end the work.
        """
        # Mark where each range of pages begins and ends. The running sum is positive within one.
        edges = np.zeros(len(self._checksums) + 1, np.int64)
        np.add.at(edges, starts // self.page_rows, 1)
        np.add.at(edges, (stops - 1) // self.page_rows + 1, -1)
        is_wanted = np.cumsum(edges[:-1]) > 0
        first_rows = np.flatnonzero(is_wanted & (self._checksums == _UNKNOWN)) * self.page_rows

        def read_pages(start: int) -> None:
            check()
            # Reading one row of a page takes the checksum of the whole page.
            self.read(first_rows[start : start + _PAGES_AT_ONCE])

        with ThreadPoolExecutor(_CHECKSUM_THREADS) as threads:
            list(threads.map(read_pages, range(0, len(first_rows), _PAGES_AT_ONCE)))

    def files(self) -> list["Rows"]:
        """Return the objects that hold the checksums, of which there is one for each file."""
        return [self]

    @contextlib.contextmanager
    def collecting_checksums(self) -> Iterator[list[RankChecksums]]:
        """Let a copy read pages whose checksums rank 0 has yet to take.

        At the end, the list has the RankChecksums of each of files(). Nothing that was read may be
        used until rank 0 has accepted them.
        """
        files = self.files()
        were_unknown = [file._checksums == _UNKNOWN for file in files]
        reports: list[RankChecksums] = []
        for file in files:
            file._is_collecting = True
        try:
            yield reports
        finally:
            for file in files:
                file._is_collecting = False
        for file, was_unknown in zip(files, were_unknown, strict=True):
            pages = np.flatnonzero(was_unknown & (file._checksums != _UNKNOWN))
            checksums = dict(zip(pages.tolist(), file._checksums[pages].tolist(), strict=True))
            reports.append(
                RankChecksums(str(file.path.absolute()), tuple(file._stamp()), checksums)
            )

    def accept(self, reports: Sequence[RankChecksums], check: Callable[[], None]) -> int | None:
        """Take the checksums that the ranks saw in this file, and return any rank that differs.

        A rank that sees the same inode, size and times, to the nanosecond, reads this very file.
        Any other may have a copy, so its pages are read here too. So are all if the times are whole
        seconds, since two disk images may be built with the same. check is as in take_checksums.
        """
        stamp = self._unchanged_stamp()
        is_telling = stamp.changed % 10**9 != 0
        copies = [seen for seen in reports if seen.stamp != stamp or not is_telling]
        doubted = [page for seen in copies for page in seen.checksums]
        first_rows = np.array(doubted, np.int64) * self.page_rows
        self.take_checksums(first_rows, first_rows + 1, check)
        known = self._checksums.tolist()
        for rank, seen in enumerate(reports):
            for page, checksum in seen.checksums.items():
                if known[page] not in (_UNKNOWN, checksum):
                    return rank
                known[page] = checksum
        self._checksums[:] = known
        return None

    def _spans(self, numbers: np.ndarray) -> list[slice]:
        """Return slices of numbers: a single one if they have no gap, or else one for each page."""
        if not len(numbers):
            return []
        if numbers[-1] - numbers[0] < len(numbers):
            return [slice(0, len(numbers))]
        page_changes = (np.flatnonzero(np.diff(numbers // self.page_rows)) + 1).tolist()
        cuts = [0, *page_changes, len(numbers)]
        return [slice(start, stop) for start, stop in itertools.pairwise(cuts)]

    def _read_span(
        self, file: Any, numbers: np.ndarray, rows: np.ndarray, is_checked: np.ndarray
    ) -> None:
        """Fill rows with the rows of one span, and check each of their pages that is unchecked."""
        first, stop = int(numbers[0]), int(numbers[-1]) + 1
        pages = range(first // self.page_rows, (stop - 1) // self.page_rows + 1)
        unchecked = [page for page in pages if not is_checked[page]]

        # Read the stretch of consecutive rows from first up to stop.
        if stop - first == len(numbers):
            stretch = rows
            self._read_into(file, first, stretch)
        else:
            # The rows have gaps, so they lie in one page. Read it whole if it is to be checked.
            if unchecked:
                first, stop = self._bounds(pages[0])
            stretch = self._read_stretch(file, first, stop)
            rows[:] = stretch[numbers - first]

        for page in unchecked:
            # The checksum is of the very bytes that are returned, with the rest of their page.
            page_start, page_stop = self._bounds(page)
            inside = stretch[max(0, page_start - first) : page_stop - first]
            checksum = crc32(self._read_stretch(file, page_start, first).data)
            checksum = crc32(inside.data, checksum)
            checksum = crc32(self._read_stretch(file, stop, page_stop).data, checksum)
            self._compare(page, checksum)
            is_checked[page] = True

    def _read_stretch(self, file: Any, first: int, stop: int) -> np.ndarray:
        """Return consecutive rows, of which there are none if stop is not above first."""
        rows = np.empty((max(0, stop - first), self.row_bytes), np.uint8)
        if len(rows):
            self._read_into(file, first, rows)
        return rows

    def _bounds(self, page: int) -> tuple[int, int]:
        """Return the number of a page's first row, and that of the row after its last."""
        return page * self.page_rows, min((page + 1) * self.page_rows, self.n_rows)

    def _compare(self, page: int, checksum: int) -> None:
        """Raise if a page's checksum is not the known one. If none is known, remember this one."""
        if self._checksums[page] == _UNKNOWN:
            assert self._is_collecting or not self._is_copy, "rank 0 took no checksum of this page"
            self._checksums[page] = checksum
        if self._checksums[page] != checksum:
            raise self._mismatch()

    def _checked_pages(self, stamp: Stamp) -> np.ndarray:
        """Return a bool for each page, which says whether it was checked under this stamp."""
        is_checked = self._checked.get(stamp)
        if is_checked is None:
            is_checked = np.zeros(len(self._checksums), bool)
            self._checked = {stamp: is_checked}
        return is_checked

    def _stamp(self) -> Stamp:
        with reading(self.path):
            status = os.stat(self.path)
        return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)

    def _unchanged_stamp(self) -> Stamp:
        """Return the file's stamp, or raise if its size or its mtime has changed."""
        stamp = self._stamp()
        if self._modified is None:
            self._modified = stamp.modified
        if (stamp.size, stamp.modified) != (self._size, self._modified):
            raise self._mismatch()
        return stamp

    def _mismatch(self) -> InputError:
        if self._is_copy:
            return differing_copy(self.path)
        return InputError(
            f"{self.path} changed during the run. Leave it alone, and run the command again."
        )

    def __getstate__(self) -> dict[str, Any]:
        """Return the state for another rank, which keeps the checksums but sees other times."""
        return self.__dict__ | {"_is_copy": True, "_modified": None, "_checked": {}}

    @abstractmethod
    def _open(self) -> Any:
        """Return a context manager that gives the open file, in the form that _read_into takes."""

    @abstractmethod
    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        """Fill rows, which is uint8 (n, row_bytes), with the n rows from the number first on."""


def differing_copy(path: Path) -> InputError:
    """Return the error for a file that is not as rank 0 first read it."""
    return InputError(
        f"{path.absolute()} changed during the run, or is another copy that differs from rank 0's. "
        "See that all ranks read the same file, leave it alone, and run the command again."
    )


class FlatRows(Rows):
    """Rows that lie one after another in a plain file."""

    offset = 0  # of the first row, in bytes

    @contextlib.contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        with reading(self.path), self.path.open("rb") as file:
            yield file

    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        file.seek(self.offset + first * self.row_bytes)
        file.readinto(rows)

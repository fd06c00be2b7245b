"""Joins the chunks of a long table, which different ranks have printed, into one file.

Each rank copies its own chunk into place, since gigabytes would take one rank longer than the
search. But a network file system may lose bytes if two hosts write to one page of a file. So a rank
writes only the whole pages of its chunk, and sends the rest to the root, which writes them last.
"""

import os
import shutil
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO, NamedTuple

from hpcgen import storage
from hpcgen.errors import HpcgenError
from hpcgen.runtime.comm import Communicator

_NAME = "rows"  # of the temporary files
MEMORY_PAGE_BYTES = 2**16  # the largest page of memory on x86, Arm and POWER servers
_COPIED_AT_ONCE = 2**20  # bytes

PartialPage = tuple[int, bytes]  # where some bytes belong in the table, and those bytes


def new_path(folder: Path) -> Path:
    """Return a name for a temporary file, which remove_all() knows."""
    return storage.draft_path(folder, _NAME)


def remove_all(folder: Path) -> None:
    storage.remove_drafts(folder / _NAME)


class TableChunk(NamedTuple):
    """Consecutive rows, which some rank has printed into a temporary file."""

    path: Path
    n_rows: int
    n_bytes: int

    def move_to(self, table: Path, offset: int, check: Callable[[], None]) -> list[PartialPage]:
        """Copy the whole pages to the table, delete this file, and return the bytes at its ends.

        The chunk belongs at `offset`. check() is called between writes, and may raise.
        """
        first = min(-offset % MEMORY_PAGE_BYTES, self.n_bytes)
        last = self.n_bytes - (self.n_bytes - first) % MEMORY_PAGE_BYTES
        with storage.writing(table.parent), _open(self.path) as source, _open(table) as target:
            if source.seek(0, os.SEEK_END) != self.n_bytes:
                raise _not_shared(self.path)
            tail = _cut_off(source, last)
            # The chunk shrinks from its end as the table grows, so the disk holds the rows once.
            for start in reversed(range(first, last, _COPIED_AT_ONCE)):
                check()
                target.seek(offset + start)
                target.write(_cut_off(source, start))
            head = _cut_off(source, 0)
            target.flush()
            os.fsync(target.fileno())
        self.path.unlink(missing_ok=True)
        return [(offset, head), (offset + last, tail)]


class JoinedTable(NamedTuple):
    """A temporary file that has all of a table but the pages that two chunks share."""

    path: Path
    n_rows: int
    partial_pages: list[PartialPage]

    def move_to(self, path: Path) -> int:
        """Complete the table, give it another name, and return its number of rows."""
        with _open(self.path) as file:
            for offset, text in self.partial_pages:
                file.seek(offset)
                file.write(text)
        shutil.move(self.path, path)  # which copies only if the folder is a link to another disk
        return self.n_rows


def join(
    comm: Communicator,
    folder: Path,
    header: bytes,
    chunks: Sequence[TableChunk],
    check: Callable[[], None],
) -> JoinedTable | None:
    """All ranks: put the root's chunks end to end, after a header, and give the root that file."""
    path = new_path(folder)  # only the root's is used
    *offsets, n_bytes = accumulate((chunk.n_bytes for chunk in chunks), initial=len(header))

    def create() -> None:
        with storage.writing(folder), path.open("wb") as file:
            file.truncate(n_bytes)  # which takes no room yet, on a file system with sparse files

    def move(moves: Sequence[tuple[TableChunk, Path, int]]) -> list[PartialPage]:
        return [
            page for chunk, table, offset in moves for page in chunk.move_to(table, offset, check)
        ]

    comm.on_root(create)
    moves = [(chunk, path, offset) for chunk, offset in zip(chunks, offsets, strict=True)]
    by_rank = comm.gather(comm.share_out(moves, move))
    partial_pages = [page for pages in by_rank for page in pages]
    if not comm.is_root:
        return None
    return JoinedTable(path, sum(chunk.n_rows for chunk in chunks), [(0, header), *partial_pages])


def _open(path: Path) -> BinaryIO:
    """Open a file that some rank has made, to change it."""
    try:
        return path.open("r+b")
    except FileNotFoundError:
        raise _not_shared(path) from None


def _cut_off(file: BinaryIO, start: int) -> bytes:
    """Remove and return a file's bytes from `start` on."""
    file.seek(start)
    text = file.read()
    file.truncate(start)
    return text


def _not_shared(path: Path) -> HpcgenError:
    return HpcgenError(
        f"{path} is not as another rank wrote it. "
        "See that every rank reaches that same folder, and run the command again."
    )

"""Files that are whole or absent, and HDF5 files that say what they are.

A file is written under a hidden name, as a draft, and gets its real name only once it is on disk.

Our HDF5 datasets have checksums, but those miss one kind of damage. A chunk of zeros has the
checksum zero, so HDF5 takes a chunk that was wiped for a sound one. The writer therefore lists the
chunks that it wrote as zeros, and the reader refuses any other chunk of zeros.
"""

import contextlib
import errno
import glob
import io
import itertools
import os
import re
import secrets
import shutil
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcgen.errors import HpcgenError, InputError

DRAFT_SUFFIX = ".tmp"
_SYNC_INTERVAL_BYTES = 2**25
_ZERO_CHUNKS = "zero_chunks"  # a dataset's attribute, with the first index of each chunk of zeros
_ZERO_CHECKSUM = bytes(4)  # a chunk ends in its checksum, and only a chunk of zeros has this one
_FORMAT_IN_HEADER = re.compile(rb"\x89HDF.*?format\0.{0,32}?(hpcgen [a-z ]+)", re.DOTALL)
_H5PY_ERRORS = (OSError, LookupError, RuntimeError, TypeError, ValueError)


class StorageError(HpcgenError):
    """A file could not be written."""


class NewerFormatError(InputError):
    """A file is ours and may be whole, but a later release wrote it."""


class FileInUseError(InputError):
    """An HDF5 file may be sound, but another program is changing it."""


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn any failure to write path into a StorageError that says what to do."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            cure = "Free some space there and run the same command again, or choose another --out."
        elif error.errno == errno.EEXIST:
            cure = "It must be a folder: move that file away, or choose another --out."
        else:
            cure = "Choose an --out in a folder that exists and that you may write to."
        raise StorageError(f"Cannot write {path}: {error.strerror or error}. {cure}") from error


def draft_path(folder: Path, name: str) -> Path:
    """Return a hidden path for a draft of the file `name`, which no other process uses."""
    return folder / f".{name}.{secrets.token_hex(6)}{DRAFT_SUFFIX}"


def remove_drafts(path: Path) -> None:
    """Remove the drafts of path that a killed run left, and the drafts of those drafts."""
    pattern = f"{glob.escape(path.name)}.{'?' * 12}{DRAFT_SUFFIX}"
    with writing(path):
        for draft in [*path.parent.glob(f".{pattern}"), *path.parent.glob(f"..{pattern}.*")]:
            if draft.is_dir():
                shutil.rmtree(draft)
            else:
                os.unlink(draft)


@contextlib.contextmanager
def publishing(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside path, and move what is written there once it is on disk."""
    draft = draft_path(path.parent, path.name)
    try:
        with writing(path):
            yield draft
            _sync(draft)
            draft.replace(path)
        with contextlib.suppress(OSError):  # not every file system can sync a folder
            _sync(path.parent)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _sync(path: Path) -> None:
    """Wait until a file or a folder is on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class _Sink(io.FileIO):
    """A file that remembers a failed write instead of raising it.

    HDF5 cannot close a file after a write has failed, and may then crash the process.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.failure: OSError | None = None
        # The offsets at which a write ended in a zero checksum. HDF5 writes a chunk in one call.
        self.zero_ends: set[int] = set()
        self._n_unsynced = 0  # bytes
        self._syncer: threading.Thread | None = None

    def write(self, data: Any) -> int:
        unwritten = memoryview(data).cast("B")
        size = len(unwritten)
        end = self.tell() + size
        if unwritten[-len(_ZERO_CHECKSUM) :] == _ZERO_CHECKSUM:
            self.zero_ends.add(end)
        else:
            self.zero_ends.discard(end)  # a chunk of zeros may be written again with values

        try:
            while unwritten and not self.failure:
                n_written = super().write(unwritten)
                unwritten = unwritten[n_written:]
        except OSError as error:
            self.failure = error

        self._n_unsynced += size
        is_syncing = self._syncer and self._syncer.is_alive()
        if self._n_unsynced > _SYNC_INTERVAL_BYTES and not is_syncing:
            self._n_unsynced = 0
            self._syncer = threading.Thread(target=self._sync)
            self._syncer.start()
        return size

    def close(self) -> None:
        if self._syncer:
            self._syncer.join()
        super().close()

    def _sync(self) -> None:
        """Flush to disk while the writer computes, so that the last fsync is short."""
        try:
            os.fsync(self.fileno())
        except OSError as error:
            self.failure = self.failure or error

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0


class Hdf5Writer(h5py.File):
    """A new HDF5 file. A long write calls check() now and then, to end soon on a full disk."""

    def __init__(self, sink: _Sink) -> None:
        # The file format of HDF5 1.10 has checksums for its indexes too.
        super().__init__(sink, "w", libver=("v110", "v110"), rdcc_nbytes=0)
        self._sink = sink

    def check(self) -> None:
        """Raise the error of any write that has failed."""
        if self._sink.failure:
            raise self._sink.failure

    def list_zero_chunks(self, name: str, item: Any) -> None:
        """Give a dataset the attribute that lists its chunks of zeros. This is for visititems()."""
        # A group has no chunk_iter, and nor has anything in HDF5 before 1.10.10 and 1.12.3.
        # A compressed dataset needs no list, since zeros are no valid compressed chunk.
        if not hasattr(item.id, "chunk_iter") or not item.fletcher32 or item.compression:
            return
        corners = []

        def note(chunk: Any) -> None:
            if chunk.byte_offset + chunk.size in self._sink.zero_ends:
                corners.append(chunk.chunk_offset)

        item.id.chunk_iter(note)
        item.attrs[_ZERO_CHUNKS] = np.array(corners, np.int64).reshape(-1, item.ndim)


class _Dataset(h5py.Dataset):
    """A dataset that raises ValueError if a read meets a chunk that was overwritten with zeros.

    It can be read only by slices, or by a single index.
    """

    def __getitem__(self, where: Any) -> Any:
        if isinstance(where, Integral):
            index = range(len(self))[int(where)]  # which may be negative, and counts from the end
            return self[index : index + 1][0]
        values = super().__getitem__(where)
        self._check(where, values)
        return values

    def read_direct(self, values: np.ndarray, where: Any = ()) -> None:
        super().read_direct(values, where)
        self._check(where, values)

    def _check(self, where: Any, values: np.ndarray) -> None:
        """Raise if some of the values that were read from `where` come from a wiped chunk."""
        if not values.size:
            return
        # The axes that `where` does not mention were read whole.
        spans = itertools.chain(np.index_exp[where], itertools.repeat(slice(None)))
        chunks_by_axis = [
            _chunks_along(range(length)[span], side)
            for span, length, side in zip(spans, self.shape, self.chunks, strict=False)
        ]
        for chunk in itertools.product(*chunks_by_axis):
            corner, part = zip(*chunk, strict=True)
            raw = values[part].view(np.uint8)
            # The first few bytes nearly always show that the chunk is not zeros.
            if any(raw.flat[:64].data) or raw.any() or corner in self._zero_chunks:
                continue
            # The part that was read is zeros. The checksum tells whether the whole chunk is.
            _, stored = self.id.read_direct_chunk(corner)
            if stored.endswith(_ZERO_CHECKSUM):
                raise ValueError("a chunk was overwritten with zeros")

    @cached_property
    def _zero_chunks(self) -> set[tuple[int, ...]]:
        """The first index of each chunk that was written as zeros."""
        return set(map(tuple, self.attrs.get(_ZERO_CHUNKS, ())))


def _chunks_along(span: range, side: int) -> list[tuple[int, slice]]:
    """Return the start of each chunk that a span of one axis meets, and its slice of the span.

    side is the length of a chunk along that axis.
    """
    chunks = []
    for start in range(span.start - span.start % side, span.stop, side):
        offset = start - span.start  # negative if the span begins within this chunk
        chunks.append((start, slice(max(0, offset), offset + side)))
    return chunks


class _Group(h5py.Group):
    """A group whose datasets are checked for wiped chunks, if they list their chunks of zeros."""

    def __getitem__(self, name: str) -> Any:
        item = super().__getitem__(name)
        if isinstance(item, h5py.Group):
            return _Group(item.id)
        if _ZERO_CHUNKS in item.attrs and item.fletcher32:
            return _Dataset(item.id, readonly=True)
        return item


class _Hdf5Reader(_Group, h5py.File):
    """An HDF5 file whose root is a _Group."""


def open_hdf5(path: Path, kind: type[h5py.File] = h5py.File, **options: Any) -> h5py.File:
    """Open an HDF5 file for reading, as an instance of kind, with these options of h5py.File.

    No lock is taken: finished files never change, and locks fail on some shared file systems.
    """
    try:
        return kind(path, "r", locking=False, **options)
    except OSError as error:
        if error.errno == errno.EAGAIN or "already open for write" in str(error):
            raise FileInUseError(
                f"{path} is open for writing in another program, such as a notebook or HDFView. "
                "Close it there, or open it read-only. If that program was killed, clear its mark "
                f"with `h5clear -s {path}`."
            ) from error
        if "file locking" not in str(error):
            raise
    # A Python caller has the file open with a lock, and HDF5 wants one setting within a process.
    return kind(path, "r", **options)


@dataclass(frozen=True)
class Hdf5Format:
    """One of our HDF5 formats, told by the root attributes `format` and `format_version`."""

    name: str
    version: int
    cure: str  # what to do about a damaged or foreign file

    @contextlib.contextmanager
    def create(self, path: Path) -> Iterator[Hdf5Writer]:
        """Create a file of this format. Any write that failed is raised when the file is closed."""
        sink = _Sink(path)
        try:
            with sink, Hdf5Writer(sink) as file:
                # A fixed-length string lies in the checksummed header, unlike a str.
                file.attrs.update(format=np.bytes_(self.name), format_version=self.version)
                yield file
                file.check()
                file.visititems(file.list_zero_chunks)
        finally:
            if sink.failure:
                raise sink.failure

    def open(self, path: Path) -> h5py.File:
        """Open a file for reading, or raise if it is of another format or a newer version."""
        with self.reading(path):
            file = open_hdf5(path, _Hdf5Reader, rdcc_nbytes=0)
            if _format_name(file) != self.name:
                raise InputError(f"{path} is HDF5, but does not hold {self.name}. {self.cure}")
            version = int(file.attrs["format_version"])
            if version > self.version:
                raise NewerFormatError(
                    f"{path} has format version {version}, and this hpcgen reads up to "
                    f"{self.version}. Upgrade hpcgen."
                )
        return file

    @contextlib.contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        """Turn the many errors by which h5py reports a damaged file into an InputError."""
        try:
            yield
        except _H5PY_ERRORS as error:
            if isinstance(error, OSError) and error.errno:
                reason = os.strerror(error.errno)
                raise InputError(f"Cannot read {path}: {reason}. Check the path.") from error
            raise InputError(f"{path} is damaged, cut short or not HDF5. {self.cure}") from error


def format_name(path: Path, even_if_damaged: bool = False) -> str | None:
    """Return the format of one of our HDF5 files, or None for any other path.

    even_if_damaged looks for the name in the first bytes of a file that HDF5 cannot open.
    """
    with contextlib.suppress(*_H5PY_ERRORS), open_hdf5(path) as file:
        return _format_name(file)
    if even_if_damaged:
        with contextlib.suppress(OSError), path.open("rb") as file:
            if found := _FORMAT_IN_HEADER.match(file.read(1024)):
                return found[1].decode()
    return None


def _format_name(file: h5py.File) -> str | None:
    """Return the format of an open HDF5 file, or None if it is not one of ours."""
    if "format" not in file.attrs:  # get() would take a damaged attribute for an absent one
        return None
    name = file.attrs["format"]
    text = name.decode(errors="replace") if isinstance(name, bytes) else ""
    return text if text.startswith("hpcgen ") else None

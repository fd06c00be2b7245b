"""Files that are whole or absent, and HDF5 files that say what they are."""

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
_WRITE_BEHIND = 2**25  # bytes
# A chunk of zeros has the checksum zero, so HDF5 takes one that was wiped for sound. This attribute
# of a dataset has the first index of each chunk that was written so.
_ZERO_CHUNKS = "zero_chunks"
_ZERO_CHECKSUM = bytes(4)  # a chunk ends in its checksum, and no other chunk has this one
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
    """Explain any failure to write path."""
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
    """A hidden name that no other process uses."""
    return folder / f".{name}.{secrets.token_hex(6)}{DRAFT_SUFFIX}"


def remove_drafts(path: Path) -> None:
    """Those that a killed run left, and the drafts of those drafts."""
    name = f"{glob.escape(path.name)}.{'?' * 12}{DRAFT_SUFFIX}"
    with writing(path):
        for draft in [*path.parent.glob(f".{name}"), *path.parent.glob(f"..{name}.*")]:
            (shutil.rmtree if draft.is_dir() else os.unlink)(draft)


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
        self.zero_ends: set[int] = set()  # where writes ended in a zero checksum; a chunk is one
        self._unsynced = 0
        self._syncer: threading.Thread | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        note = self.zero_ends.add if rest[-4:] == _ZERO_CHECKSUM else self.zero_ends.discard
        note(self.tell() + size)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        self._unsynced += size
        if self._unsynced > _WRITE_BEHIND and not (self._syncer and self._syncer.is_alive()):
            self._unsynced, self._syncer = 0, threading.Thread(target=self._sync)
            self._syncer.start()
        return size

    def close(self) -> None:
        if self._syncer:
            self._syncer.join()
        super().close()

    def _sync(self) -> None:
        """Keeps the disk busy while the writer computes, so that the last fsync is short."""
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
        super().__init__(sink, "w", libver=("v110", "v110"), rdcc_nbytes=0)  # checksums its indexes
        self._sink = sink

    def check(self) -> None:
        if self._sink.failure:
            raise self._sink.failure

    def list_zero_chunks(self, name: str, item: Any) -> None:
        """Zeros are no valid compressed chunk. HDF5 before 1.10.10 and 1.12.3 has no chunk_iter."""
        if not hasattr(item.id, "chunk_iter") or not item.fletcher32 or item.compression:
            return
        corners = []

        def note(chunk: Any) -> None:
            if chunk.byte_offset + chunk.size in self._sink.zero_ends:
                corners.append(chunk.chunk_offset)

        item.id.chunk_iter(note)
        item.attrs[_ZERO_CHUNKS] = np.array(corners, np.int64).reshape(-1, item.ndim)


class _Dataset(h5py.Dataset):
    """Is read by slices or one index. Raises ValueError for a chunk overwritten with zeros."""

    def __getitem__(self, where: Any) -> Any:
        if isinstance(where, Integral):
            at = range(len(self))[int(where)]
            return self[at : at + 1][0]
        values = super().__getitem__(where)
        self._check(where, values)
        return values

    def read_direct(self, values: np.ndarray, where: Any = ()) -> None:
        super().read_direct(values, where)
        self._check(where, values)

    def _check(self, where: Any, values: np.ndarray) -> None:
        spans = (*np.index_exp[where], *[slice(None)] * self.ndim)
        axes = [
            _chunks_along(range(length)[span], side)
            for span, length, side in zip(spans, self.shape, self.chunks, strict=False)
        ]
        for chunk in itertools.product(*axes) if values.size else ():
            corner, piece = zip(*chunk, strict=True)
            raw = values[piece].view(np.uint8)
            if any(raw.flat[:64].data) or raw.any() or corner in self._zero_chunks:
                continue  # nearly always by the first, quick test
            if self.id.read_direct_chunk(corner)[1].endswith(_ZERO_CHECKSUM):
                raise ValueError("a chunk was overwritten with zeros")

    @cached_property
    def _zero_chunks(self) -> set[tuple[int, ...]]:
        return set(map(tuple, self.attrs.get(_ZERO_CHUNKS, ())))


def _chunks_along(span: range, side: int) -> list[tuple[int, slice]]:
    """Where each chunk that a span meets starts, and its part of the span."""
    starts = range(span.start - span.start % side, span.stop, side)
    return [(at, slice(max(0, at - span.start), at + side - span.start)) for at in starts]


class _Group(h5py.Group):
    def __getitem__(self, name: str) -> Any:
        item = super().__getitem__(name)
        if isinstance(item, h5py.Group):
            return _Group(item.id)
        is_listed = _ZERO_CHUNKS in item.attrs or item.attrs.get("has_zero_rows") == 0
        return _Dataset(item.id, readonly=True) if is_listed and item.fletcher32 else item


class _Hdf5Reader(_Group, h5py.File):
    pass


def open_hdf5(path: Path, kind: type[h5py.File] = h5py.File, **options: Any) -> h5py.File:
    """To read. Finished files never change, and locks fail on some shared file systems."""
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
    return kind(path, "r", **options)  # as a Python caller already has it open


@dataclass(frozen=True)
class Hdf5Format:
    """One of our HDF5 formats, told by the root attributes `format` and `format_version`."""

    name: str
    version: int
    cure: str  # what to do about a damaged or foreign file

    @contextlib.contextmanager
    def create(self, path: Path) -> Iterator[Hdf5Writer]:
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
        with self.reading(path):
            file = open_hdf5(path, _Hdf5Reader, rdcc_nbytes=0)
            if _format_name(file) != self.name:
                raise InputError(f"{path} is HDF5, but does not hold {self.name}. {self.cure}")
            if (version := int(file.attrs["format_version"])) > self.version:
                raise NewerFormatError(
                    f"{path} has format version {version}, and this hpcgen reads up to "
                    f"{self.version}. Upgrade hpcgen."
                )
        return file

    @contextlib.contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        """Explain the many ways in which h5py reports a damaged file."""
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
    if "format" not in file.attrs:  # get() would take a damaged attribute for an absent one
        return None
    name = file.attrs["format"]
    text = name.decode(errors="replace") if isinstance(name, bytes) else ""
    return text if text.startswith("hpcgen ") else None

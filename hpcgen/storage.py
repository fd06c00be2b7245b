"""Files that are whole or absent, and HDF5 files that say what they are."""

import contextlib
import errno
import io
import os
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py

from hpcgen.errors import HpcgenError, InputError

DRAFT_SUFFIX = ".tmp"


class StorageError(HpcgenError):
    """A file could not be written."""


class NewerFormatError(InputError):
    """A file is ours and may be whole, but a later release wrote it."""


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain any failure to write path."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            cure = "Free some space there and run the same command again, or choose another --out."
        else:
            cure = "Choose an --out in a folder that exists and that you may write to."
        raise StorageError(f"Cannot write {path}: {error.strerror or error}. {cure}") from error


def draft_path(folder: Path, name: str) -> Path:
    """A hidden name that no other process uses."""
    return folder / f".{name}.{secrets.token_hex(6)}{DRAFT_SUFFIX}"


@contextlib.contextmanager
def publishing(path: Path, folder: Path | None = None) -> Iterator[Path]:
    """Yield a temporary name, and move what was written there to path once it is on disk.

    The draft lies beside path, or in folder, which must be on the same file system.
    """
    draft = draft_path(folder or path.parent, path.name)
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

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0


class Hdf5Writer(h5py.File):
    """A new HDF5 file. A long write calls check() now and then, to end soon on a full disk."""

    def __init__(self, sink: _Sink) -> None:
        super().__init__(sink, "w")
        self._sink = sink

    def check(self) -> None:
        if self._sink.failure:
            raise self._sink.failure


@dataclass(frozen=True)
class Hdf5Format:
    """One of our HDF5 formats, told by the root attributes `format` and `format_version`."""

    name: str
    version: int
    cure: str  # what to do about a damaged or foreign file

    @contextlib.contextmanager
    def create(self, path: Path) -> Iterator[Hdf5Writer]:
        with _Sink(path, "w+") as sink:
            try:
                with Hdf5Writer(sink) as file:
                    file.attrs.update(format=self.name, format_version=self.version)
                    yield file
            finally:
                if sink.failure:
                    raise sink.failure

    def open(self, path: Path) -> h5py.File:
        with self.reading(path):
            # Finished files never change, and locks fail on some shared file systems.
            file = h5py.File(path, "r", locking=False, rdcc_nbytes=0)
            name, version = file.attrs.get("format"), file.attrs.get("format_version")
            if not isinstance(name, str) or name != self.name:
                raise InputError(f"{path} is HDF5, but does not hold {self.name}. {self.cure}")
            if int(version) > self.version:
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
        except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
            if isinstance(error, OSError) and error.errno:
                reason = os.strerror(error.errno)
                raise InputError(f"Cannot read {path}: {reason}. Check the path.") from error
            raise InputError(f"{path} is damaged, cut short or not HDF5. {self.cure}") from error

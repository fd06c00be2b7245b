"""The server's own folder, and the database in it. docs/formats.md describes both."""

import contextlib
import fcntl
import os
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hpcgen import storage
from hpcgen.errors import HpcgenError, UsageError
from hpcgen.units import MIB, format_size
from hpcgen.web.options import ServeOptions
from hpcgen.web.refusals import Refusal

VERSION = 1

_DATABASE = "state.sqlite"
_RESERVE = 4 * MIB  # of the disk, that uploads leave for the database
_SCHEMA = f"""
BEGIN;
CREATE TABLE uploads (
    id TEXT PRIMARY KEY,
    size INTEGER NOT NULL,
    metadata TEXT NOT NULL,  -- JSON
    is_slice INTEGER NOT NULL,
    slices TEXT,  -- JSON: the ID and size of each slice that is joined into it
    state TEXT NOT NULL,  -- receiving, checking, ready or damaged
    error TEXT,
    used REAL NOT NULL  -- when it was last written to or given to a job
);
CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    command TEXT NOT NULL,
    options TEXT NOT NULL,  -- JSON, as they were submitted
    invocation TEXT NOT NULL,  -- JSON: the arguments, and the files that they name
    state TEXT NOT NULL,  -- queued, running, done, failed, cancelled or deleted
    scheduler TEXT,  -- that has it now, or NULL
    n_crashes INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    finding TEXT,
    files TEXT NOT NULL DEFAULT '{{}}',  -- JSON: the size of each result
    size INTEGER NOT NULL DEFAULT 0,  -- of its folder when it last ended
    created REAL NOT NULL,
    finished REAL
);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Workspace:
    """The server's folder and database. Any thread may use them, but only one server at a time."""

    def __init__(self, options: ServeOptions) -> None:
        self.options = options
        self.folder = folder = options.folder
        self.uploads, self.jobs, self.previews = (
            folder / name for name in ("uploads", "jobs", "previews")
        )
        with storage.writing(folder):
            _make_private(folder)
            self._lock = (folder / "lock").open("a")
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(
                    f"Another hpcgen serve is using {folder}. Stop it, or choose another --root."
                ) from None
            for path in self.uploads, self.jobs, self.previews:
                path.mkdir(exist_ok=True)
            for path in self.previews.glob("preview-*"):
                shutil.rmtree(path, ignore_errors=True)
            self._open_database()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a new connection for each caller, so that no reader waits for a writer."""
        with contextlib.closing(sqlite3.connect(self.folder / _DATABASE, 60)) as database, database:
            database.row_factory = sqlite3.Row
            yield database

    def query(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        """Run one statement, and return its rows."""
        with self.transaction() as database:
            return database.execute(statement, values).fetchall()

    def change(self, statement: str, *values: Any) -> bool:
        """Run one statement, and return whether it changed any row."""
        with self.transaction() as database:
            return database.execute(statement, values).rowcount > 0

    def token(self) -> str:
        """Return $HPCGEN_TOKEN, or else a stored token, so that a link outlasts a restart."""
        if chosen := os.environ.pop("HPCGEN_TOKEN", "").strip():  # which no job is to inherit
            return chosen
        path = self.folder / "token"
        if not path.exists():
            with storage.publishing(path) as draft:
                draft.write_text(secrets.token_urlsafe(32))
        return path.read_text().strip()

    def used_bytes(self) -> int:
        """Return what the quota counts: the uploads at their full sizes, and the ended jobs."""
        totals = "SELECT (SELECT total(size) FROM uploads) + (SELECT total(size) FROM jobs)"
        return int(self.query(totals)[0][0])

    def room(self) -> int:
        """Return the bytes that new uploads may still take."""
        promised = 0
        for upload in self.query("SELECT id, size FROM uploads WHERE state = 'receiving'"):
            with contextlib.suppress(FileNotFoundError):
                promised += upload["size"] - (self.uploads / upload["id"]).stat().st_size
        room = shutil.disk_usage(self.folder).free - promised - _RESERVE
        quota = self.options.quota
        return max(0, min(room, quota - self.used_bytes()) if quota else room)

    def require_room(self, n_bytes: int) -> None:
        room, quota = self.room(), self.options.quota
        if n_bytes <= room:
            return
        is_over_quota = quota and self.used_bytes() + n_bytes > quota
        limit = f"The quota of {format_size(quota or 0)}" if is_over_quota else "The server's disk"
        raise Refusal(
            413 if is_over_quota else 507,
            f"{limit} is too full: it has space for {format_size(room)}, and this needs "
            f"{format_size(n_bytes)}. Delete some files or finished jobs.",
        )

    def _open_database(self) -> None:
        path = self.folder / _DATABASE
        try:
            # While this connection stays open, closing another does not empty the log.
            self._idle = sqlite3.connect(path)
            self._idle.execute("PRAGMA journal_mode = WAL")
            (version,) = self._idle.execute("PRAGMA user_version").fetchone()
            if not version:
                self._idle.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise HpcgenError(f"{path} cannot be used: {error}. Choose another --root.") from error
        if version > VERSION:
            raise HpcgenError(f"A newer hpcgen wrote {path}. Upgrade, or choose another --root.")


def _make_private(folder: Path) -> None:
    """Make a folder that only its user can enter, but leave alone one that has other uses."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if status.st_uid != os.geteuid():
        raise UsageError(f"{folder} belongs to another user. Choose another --root.")
    if status.st_mode & 0o077:
        if any(folder.iterdir()) and not (folder / _DATABASE).exists():
            raise UsageError(
                f"{folder} has other files, and others may read it. Give --root a new folder."
            )
        folder.chmod(0o700)

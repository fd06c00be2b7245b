"""The uploads, from their first byte to their check. tus.py has the protocol.

An upload is the file uploads/ID, whose length is its offset, so a killed server loses no count.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
import sqlite3
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isal.isal_zlib import crc32

from hpcgen.web import refusals
from hpcgen.web.refusals import Refusal
from hpcgen.web.workspace import Workspace

MOST_UPLOADS = 10_000  # with their slices
EXAMPLE = "example"  # the batch of the example data

_CHECKSUMS = {"sha256": "[0-9a-f]{64}", "crc32": "[0-9a-f]{8}"}  # that the metadata may have
_COPIED_BYTES = 2**22
_CHECKSUM_MISMATCH = 460  # the status that tus has for it


@dataclass(frozen=True)
class Upload:
    id: str
    size: int
    metadata: dict[str, str]
    is_slice: bool
    slices: list[tuple[str, int]]
    state: str
    error: str | None
    used: float
    path: Path

    @property
    def name(self) -> str:
        return self.metadata.get("filename") or self.metadata.get("name") or "upload"

    @property
    def batch(self) -> str:
        """What is the same for the files that were added together."""
        return self.metadata.get("batch") or self.id

    @property
    def offset(self) -> int:
        """The bytes that have arrived."""
        if self.state != "receiving":
            return self.size
        return self.path.stat().st_size if self.path.exists() else 0

    def require_ready(self) -> None:
        if self.state == "damaged":
            raise Refusal(_CHECKSUM_MISMATCH, str(self.error))
        if self.state != "ready" or self.is_slice:
            doing = "is being checked" if self.state == "checking" else "has not all arrived"
            raise Refusal(409, self.error or f"{self.name} {doing}. Wait until it is ready.")


class Uploads:
    """The uploads' files, and their table in the database. Any thread may call the methods."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._checks: dict[str, Future[None]] = {}

    def all(self) -> list[Upload]:
        """Return the uploads, the newest first."""
        return list(
            map(self._from_row, self._workspace.query("SELECT * FROM uploads ORDER BY rowid DESC"))
        )

    def find(self, upload_id: str) -> Upload | None:
        rows = self._workspace.query("SELECT * FROM uploads WHERE id = ?", upload_id)
        return self._from_row(rows[0]) if rows else None

    def path_of(self, upload_id: str) -> Path:
        return self._workspace.uploads / upload_id

    def begin(self, upload_id: str, size: int, metadata: dict[str, str], is_slice: bool) -> None:
        """Make an empty upload, if there is room for all of it."""
        workspace = self._workspace
        _require_sound_checksums(metadata)
        with self._lock:
            if workspace.query("SELECT count(*) FROM uploads")[0][0] >= MOST_UPLOADS:
                raise Refusal(413, f"There are {MOST_UPLOADS:,} uploads, the limit. Delete some.")
            workspace.require_room(size)
            self.path_of(upload_id).touch()
            with workspace.transaction() as database:
                _insert(
                    database, upload_id, size, metadata, is_slice, "receiving" if size else "ready"
                )

    def adopt(self, path: Path) -> str:
        """Move a file of the example among the uploads, and return its ID."""
        upload_id, size = secrets.token_hex(16), path.stat().st_size
        self._workspace.require_room(size)
        path.rename(self.path_of(upload_id))
        metadata = {"filename": path.name, "batch": EXAMPLE}
        with self._workspace.transaction() as database:
            _insert(database, upload_id, size, metadata, False, "ready")
        return upload_id

    def join(self, slice_ids: list[str], metadata: dict[str, str]) -> str:
        """Make an upload of some finished slices, which it uses up, and return its ID."""
        _require_sound_checksums(metadata)
        upload_id = secrets.token_hex(16)
        with self._lock, self._workspace.transaction() as database:
            slices = []
            for slice_id in slice_ids:
                part = self.find(slice_id)
                if not part or not part.is_slice or slice_ids.count(slice_id) > 1:
                    raise Refusal(400, "Upload-Concat must name partial uploads, each once.")
                if part.offset < part.size or part.state == "damaged":
                    raise Refusal(400, f"The partial upload {slice_id} has not all arrived.")
                slices.append((slice_id, part.size))
            size = sum(size for _, size in slices)
            _insert(database, upload_id, size, metadata, False, "checking", slices)
            database.executemany("DELETE FROM uploads WHERE id = ?", zip(slice_ids))
        return upload_id

    def check(self, upload_id: str) -> Future[None]:
        """Start a thread that joins and verifies a complete upload, unless one is doing so.

        The future is done when that thread ends. The upload's state then has the outcome.
        """
        with self._lock:
            if upload_id in self._checks:
                return self._checks[upload_id]
            done: Future[None] = Future()
            self._checks[upload_id] = done

        def work() -> None:
            try:
                self._check(upload_id)
            finally:
                del self._checks[upload_id]
                done.set_result(None)

        threading.Thread(target=work, daemon=True).start()
        return done

    def touch(self, upload_id: str) -> None:
        """Put off an upload's expiry."""
        self._workspace.change("UPDATE uploads SET used = ? WHERE id = ?", time.time(), upload_id)

    def delete(self, upload: Upload) -> None:
        # The files go first, since on a full disk the database needs their space.
        for name in upload.id, *(slice_id for slice_id, _ in upload.slices):
            self.path_of(name).unlink(missing_ok=True)
        self._workspace.change("DELETE FROM uploads WHERE id = ?", upload.id)

    def expiry(self, upload: Upload) -> float:
        return upload.used + self._workspace.options.keep_seconds

    def tidy(self, in_use: set[str]) -> None:
        """Delete what has expired, and take up any check that a kill or a full disk has ended."""
        for upload in self.all():
            if upload.state == "checking" or (
                upload.state == "receiving" and upload.offset == upload.size
            ):
                self.check(upload.id)
            elif self.expiry(upload) < time.time() and str(upload.path) not in in_use:
                self.delete(upload)

    def as_json(self, upload: Upload) -> dict[str, Any]:
        return {
            "id": upload.id,
            "name": upload.name,
            "size": upload.size,
            "offset": upload.offset,
            "state": upload.state,
            "error": upload.error,
            "is_slice": upload.is_slice,
            "metadata": upload.metadata,
            "expires": self.expiry(upload),
        }

    def _from_row(self, row: sqlite3.Row) -> Upload:
        decoded = {"metadata": json.loads(row["metadata"]), "slices": json.loads(row["slices"])}
        decoded |= {"is_slice": bool(row["is_slice"]), "path": self.path_of(row["id"])}
        return Upload(**dict(row) | decoded)

    def _check(self, upload_id: str) -> None:
        upload = self.find(upload_id)
        if not upload or upload.state not in ("receiving", "checking"):
            return
        update = "UPDATE uploads SET state = ?, error = ?, used = ? WHERE id = ?"
        try:
            if upload.state == "receiving" and upload.metadata.keys() & _CHECKSUMS.keys():
                self._workspace.change(update, "checking", None, time.time(), upload_id)
            self._join_slices(upload)
            state, error = "ready", None
            if not _is_intact(upload):
                state = "damaged"
                error = f"{upload.name} differs from the file that was sent. Upload it again."
        except (OSError, sqlite3.Error) as failure:
            state, error = "checking", refusals.of_storage(failure).detail
        if not self._workspace.change(update, state, error, time.time(), upload_id):
            self.delete(upload)  # which was deleted meanwhile

    def _join_slices(self, upload: Upload) -> None:
        """Move each slice to the end of the upload. A slice is deleted only once it is there."""
        start = 0
        for slice_id, size in upload.slices:
            path = self.path_of(slice_id)
            if path.exists() and not start:
                path.replace(upload.path)
            elif path.exists():
                with path.open("rb") as source, upload.path.open("r+b") as target:
                    target.seek(start)
                    shutil.copyfileobj(source, target, _COPIED_BYTES)
                    target.flush()
                    os.fsync(target.fileno())
                path.unlink()
            start += size


def _insert(
    database: sqlite3.Connection,
    upload_id: str,
    size: int,
    metadata: dict[str, str],
    is_slice: bool,
    state: str,
    slices: list[tuple[str, int]] | None = None,
) -> None:
    values = upload_id, size, json.dumps(metadata), is_slice, json.dumps(slices or []), state
    database.execute(
        "INSERT INTO uploads VALUES (?, ?, ?, ?, ?, ?, NULL, ?)", (*values, time.time())
    )


def _require_sound_checksums(metadata: dict[str, str]) -> None:
    for name, pattern in _CHECKSUMS.items():
        if name in metadata and not re.fullmatch(pattern, metadata[name].lower()):
            raise Refusal(400, f"The {name} in Upload-Metadata must be its hexadecimal digits.")


def _is_intact(upload: Upload) -> bool:
    """Return whether an upload has its size, and any checksum that its metadata has."""
    wanted = {name: upload.metadata[name].lower() for name in _CHECKSUMS if name in upload.metadata}
    crc, sha = 0, hashlib.sha256()
    with upload.path.open("rb") as file:
        while wanted and (piece := file.read(_COPIED_BYTES)):
            if "crc32" in wanted:
                crc = crc32(piece, crc)
            if "sha256" in wanted:
                sha.update(piece)
    found = {"crc32": f"{crc:08x}", "sha256": sha.hexdigest()}
    return upload.path.stat().st_size == upload.size and wanted.items() <= found.items()

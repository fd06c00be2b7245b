"""The jobs, as requests make, show and change them. supervisor.py runs them."""

import contextlib
import json
import secrets
import shutil
import sqlite3
import threading
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hpcgen.web import schedulers, wording
from hpcgen.web.invocations import Invocation
from hpcgen.web.refusals import Refusal
from hpcgen.web.uploads import Uploads
from hpcgen.web.workspace import Workspace

MOST_JOBS = 20_000

_IS_ACTIVE = "state IN ('queued', 'running')"


def invocation_of(job: sqlite3.Row) -> Invocation:
    return Invocation(**json.loads(job["invocation"]))


def is_in_use(path: Path, paths_in_use: set[str]) -> bool:
    """Return whether a file, or anything within a folder, is among the paths in use."""
    return any(used == str(path) or used.startswith(f"{path}/") for used in paths_in_use)


class Jobs:
    """The table of jobs in the server's database. Any thread may call the methods.

    There is no lock, since each SQL statement that changes a job's state also checks the old one.
    """

    def __init__(self, workspace: Workspace, uploads: Uploads) -> None:
        self.changed = threading.Event()  # wakes the supervisor
        self.obstacle: str | None = None  # whatever keeps the supervisor from following them
        self._workspace = workspace
        self._uploads = uploads

    def submit(self, command: str, options: dict[str, Any], invocation: Invocation) -> str:
        """Queue a job, and return its ID."""
        workspace = self._workspace
        if workspace.query("SELECT count(*) FROM jobs")[0][0] >= MOST_JOBS:
            raise Refusal(413, f"There are {MOST_JOBS:,} jobs, which is the limit. Delete some.")
        workspace.require_room(1)
        job_id = secrets.token_hex(8)
        workspace.change(
            "INSERT INTO jobs (id, command, options, invocation, state, created) "
            "VALUES (?, ?, ?, ?, 'queued', ?)",
            job_id,
            command,
            json.dumps(options),
            json.dumps(asdict(invocation)),
            time.time(),
        )
        for path in map(Path, invocation.links.values()):
            if path.parent == workspace.uploads:
                self._uploads.touch(path.name)
        self.changed.set()
        return job_id

    def listing(self, limit: int) -> list[dict[str, Any]]:
        """Return the newest jobs."""
        newest = "SELECT * FROM jobs WHERE state != 'deleted' ORDER BY rowid DESC LIMIT ?"
        places = self._queue_places()
        return [self._as_json(job, places) for job in self._workspace.query(newest, limit)]

    def describe(self, job_id: str) -> dict[str, Any]:
        """Return all that is known of one job."""
        job = self._find(job_id)
        invocation = invocation_of(job)
        facts = {"options": json.loads(job["options"]), "command_line": invocation.command_line}
        facts["sizes"] = json.loads(job["files"])
        error = self._error(job)
        facts["advice"] = error and wording.advice(error, job["command"], invocation)
        output = self.folder(job_id) / schedulers.OUTPUT
        facts["warnings"] = wording.warnings(wording.tail(output), job["command"])
        return self._as_json(job, self._queue_places()) | facts

    def results(self, job_id: str) -> dict[str, Path]:
        """Return a job's files by their names."""
        return {
            name: self.folder(job_id) / name for name in json.loads(self._find(job_id)["files"])
        }

    def cancel(self, job_id: str) -> bool:
        """Cancel a job, and return whether it had not ended yet."""
        self._find(job_id)
        cancel = f"UPDATE jobs SET state = 'cancelled', finished = ? WHERE id = ? AND {_IS_ACTIVE}"
        return self._workspace.change(cancel, time.time(), job_id)

    def cancel_or_delete(self, job_id: str) -> str:
        """Cancel a job that has not ended, or else delete it. Return which was done."""
        if self.cancel(job_id):
            return "cancelled"
        self.require_unused(self.folder(job_id), "A result of this job")
        self.delete(job_id)
        return "deleted"

    def delete(self, job_id: str) -> None:
        """Delete a job that has ended, or mark it for the supervisor if it is still stopping."""
        workspace = self._workspace
        has_ended = f"id = ? AND NOT {_IS_ACTIVE}"
        # On a full disk this fails, and the files must go first.
        with contextlib.suppress(sqlite3.OperationalError):
            workspace.change(f"UPDATE jobs SET state = 'deleted' WHERE {has_ended}", job_id)
        if workspace.query(f"SELECT 1 FROM jobs WHERE {has_ended} AND scheduler IS NULL", job_id):
            shutil.rmtree(self.folder(job_id), ignore_errors=True)
            workspace.change("DELETE FROM jobs WHERE id = ?", job_id)

    def resume(self, job_id: str) -> None:
        """Queue a cancelled or failed job again. It goes on from the work that it has saved."""
        self._find(job_id)
        is_queued = self._workspace.change(
            "UPDATE jobs SET state = 'queued', error = NULL, finished = NULL, n_crashes = 0 "
            "WHERE id = ? AND state IN ('cancelled', 'failed') AND scheduler IS NULL",
            job_id,
        )
        if not is_queued:
            raise Refusal(409, "Only a job that has stopped can resume. Wait until it has.")
        self.changed.set()

    def paths_in_use(self, also_of_failed: bool = False) -> set[str]:
        """Return the files that the unfinished jobs read. A cancelled one may yet resume."""
        states = "'queued', 'running', 'cancelled'" + (", 'failed'" if also_of_failed else "")
        jobs = self._workspace.query(f"SELECT invocation FROM jobs WHERE state IN ({states})")
        return {path for job in jobs for path in invocation_of(job).links.values()}

    def require_unused(self, path: Path, name: str) -> None:
        if is_in_use(path, self.paths_in_use()):
            raise Refusal(409, f"{name} is needed by an unfinished job. Delete that job first.")

    def folder(self, job_id: str) -> Path:
        return self._workspace.jobs / job_id

    def _find(self, job_id: str) -> sqlite3.Row:
        rows = self._workspace.query(
            "SELECT * FROM jobs WHERE id = ? AND state != 'deleted'", job_id
        )
        if not rows:
            raise Refusal(404, "There is no such job. It may have been deleted, or have expired.")
        return rows[0]

    def _error(self, job: sqlite3.Row) -> str | None:
        return self.obstacle if job["state"] in ("queued", "running") else job["error"]

    def _queue_places(self) -> dict[str, int]:
        """Return each queued job's place in the queue, from 1."""
        queued = self._workspace.query("SELECT id FROM jobs WHERE state = 'queued' ORDER BY rowid")
        return {job["id"]: place for place, job in enumerate(queued, 1)}

    def _as_json(self, job: sqlite3.Row, places: dict[str, int]) -> dict[str, Any]:
        progress = {"fraction": 1.0 if job["state"] == "done" else 0.0, "text": None}
        if job["state"] == "running":
            with contextlib.suppress(OSError, ValueError):  # as when it is being rewritten
                progress = json.loads((self.folder(job["id"]) / schedulers.PROGRESS).read_text())
        links = json.loads(job["invocation"])["links"]
        return {
            "id": job["id"],
            "command": job["command"],
            "input": next(iter(links), "").rpartition("/")[2],
            "state": job["state"],
            "is_stopping": job["state"] == "cancelled" and bool(job["scheduler"]),
            "place": places.get(job["id"]),
            "progress": progress["fraction"],
            "progress_text": progress["text"],
            "error": self._error(job),
            "finding": job["finding"],
            "files": list(json.loads(job["files"])),
            "created": job["created"],
            "finished": job["finished"],
            "expires": job["finished"] and job["finished"] + self._workspace.options.keep_seconds,
        }

"""The thread that starts the jobs, notes how they end, resumes them, and deletes old ones."""

import contextlib
import json
import logging
import math
import shutil
import sqlite3
import threading
import time
from pathlib import Path

from hpcgen.errors import HpcgenError, StoppedEarly
from hpcgen.runtime.parts import saved_work
from hpcgen.units import MIB
from hpcgen.web import refusals, schedulers, wording
from hpcgen.web.invocations import PREFIX
from hpcgen.web.jobs import Jobs, invocation_of, is_in_use
from hpcgen.web.refusals import Refusal
from hpcgen.web.sources import Sources
from hpcgen.web.uploads import Uploads
from hpcgen.web.workspace import Workspace

log = logging.getLogger(__name__)

_MOST_CRASHES = 3  # in a row with no work saved, after which a job has failed
_TIDYING_SECONDS = 30
_IDLE_SECONDS = 1.0
_COMPLAINT_SECONDS = 10  # longer than any scheduler goes unasked
_FULL_BYTES = 4 * MIB  # with less free, a job that has failed has probably met a full disk
_SAVED = "saved"  # the file of how much work a job had saved when it was last interrupted


class Supervisor(threading.Thread):
    def __init__(
        self, workspace: Workspace, uploads: Uploads, sources: Sources, jobs: Jobs
    ) -> None:
        super().__init__(daemon=True)
        self._workspace = workspace
        self._uploads = uploads
        self._sources = sources
        self._jobs = jobs
        # Every scheduler is made, since an earlier server may have started jobs with another.
        self._schedulers = {
            name: kind(workspace.options) for name, kind in schedulers.BY_NAME.items()
        }
        self._polled_at = dict.fromkeys(self._schedulers, -math.inf)
        self._tidied_at = -math.inf
        self._is_closing = False
        self._complained_at = -math.inf

    def run(self) -> None:
        while not self._is_closing:
            self._jobs.changed.clear()
            started = []
            try:
                self._tidy()
                started = self._workspace.query("SELECT * FROM jobs WHERE scheduler IS NOT NULL")
                self._follow(started)
                self._start_queued()
            except Exception as error:  # all is tried again, or the jobs would wait for ever
                self._complain(error)
            if time.monotonic() > self._complained_at + _COMPLAINT_SECONDS:
                self._jobs.obstacle = None
            self._jobs.changed.wait(schedulers.Local.poll_seconds if started else _IDLE_SECONDS)

    def close(self) -> None:
        """End the thread, and stop this machine's jobs, which the next server resumes."""
        self._is_closing = True
        self._jobs.changed.set()
        self.join()
        for job in self._workspace.query("SELECT id FROM jobs WHERE scheduler = 'local'"):
            self._schedulers["local"].stop(self._jobs.folder(job["id"]))

    def _complain(self, error: Exception) -> None:
        """Show what holds up the jobs. It is kept in memory, since the disk may be full."""
        if isinstance(error, OSError | sqlite3.Error):
            obstacle = refusals.of_storage(error).detail
        elif isinstance(error, HpcgenError):
            obstacle = str(error)
        else:
            obstacle = f"The server met {error!r}. This is a bug: please report it."
        if obstacle != self._jobs.obstacle:
            log.warning("The jobs are held up. %s", obstacle)
        self._jobs.obstacle, self._complained_at = obstacle, time.monotonic()

    def _follow(self, started: list[sqlite3.Row]) -> None:
        """Ask each scheduler whose turn it is about its jobs."""
        for name, scheduler in self._schedulers.items():
            jobs = [job for job in started if job["scheduler"] == name]
            if not jobs or time.monotonic() < self._polled_at[name] + scheduler.poll_seconds:
                continue
            self._polled_at[name] = time.monotonic()
            folders = [self._jobs.folder(job["id"]) for job in jobs]
            for job, folder, state in zip(jobs, folders, scheduler.states(folders), strict=True):
                if state not in (schedulers.QUEUED, schedulers.RUNNING):
                    self._conclude(job, is_cancelled=state == schedulers.CANCELLED)
                elif job["state"] in ("cancelled", "deleted"):
                    scheduler.stop(folder)
                elif job["state"] != state:
                    update = "UPDATE jobs SET state = ? WHERE id = ? AND state = ?"
                    self._workspace.change(update, state, job["id"], job["state"])

    def _start_queued(self) -> None:
        workspace, name = self._workspace, self._workspace.options.scheduler
        (n_started,) = workspace.query("SELECT count(scheduler) FROM jobs")[0]
        is_waiting = "state = 'queued' AND scheduler IS NULL"
        n_free = max(0, workspace.options.jobs_at_once - n_started)
        for job in workspace.query(
            f"SELECT * FROM jobs WHERE {is_waiting} ORDER BY rowid LIMIT ?", n_free
        ):
            claim = f"UPDATE jobs SET scheduler = ?, state = ? WHERE id = ? AND {is_waiting}"
            state = "running" if name == "local" else "queued"
            if self._is_closing or not workspace.change(claim, name, state, job["id"]):
                continue
            folder, invocation = self._jobs.folder(job["id"]), invocation_of(job)
            try:
                folder.mkdir(exist_ok=True)
                invocation.link_into(folder, self._sources)
                self._schedulers[name].start(folder, invocation)
            except OSError as error:
                self._end(job, "failed", refusals.of_storage(error).detail)
            except Refusal as refusal:
                self._end(job, "failed", refusal.detail)
            except HpcgenError as error:
                self._end(job, "failed", str(error))
            self._jobs.changed.set()

    def _conclude(self, job: sqlite3.Row, is_cancelled: bool) -> None:
        """Note how a job has ended, or queue it again if it was only interrupted."""
        folder = self._jobs.folder(job["id"])
        status = None
        with contextlib.suppress(FileNotFoundError, ValueError):
            status = int((folder / schedulers.STATUS).read_text())
        error = wording.error_in(wording.tail(folder / schedulers.OUTPUT))
        # A script that was killed notes no status, and a status over 128 is that of a signal.
        is_interrupted = status in (None, StoppedEarly.exit_status) or (status or 0) > 128

        if status == 0:
            self._end(job, "done")
        elif is_cancelled:
            self._end(job, "cancelled")
        elif shutil.disk_usage(self._workspace.folder).free < _FULL_BYTES:
            self._end(job, "failed", refusals.FULL_DISK)
        elif not is_interrupted:
            self._end(job, "failed", error or f"The analysis ended with status {status}.")
        else:
            self._retry(job, error)

    def _retry(self, job: sqlite3.Row, error: str | None) -> None:
        """Queue an interrupted job again, unless it keeps ending before it saves any more work."""
        has_advanced = _has_advanced(self._jobs.folder(job["id"]))
        n_crashes = 0 if has_advanced else job["n_crashes"] + 1
        if n_crashes <= _MOST_CRASHES:
            self._end(job, "queued", n_crashes=n_crashes)
        else:
            last_words = f" It last printed: {error}" if error else ""
            self._end(
                job,
                "failed",
                f"The analysis was interrupted {n_crashes} times before it could save any more "
                "work, as when memory or the cluster's time runs out. Tell whoever runs the "
                f"server.{last_words}",
            )

    def _end(
        self, job: sqlite3.Row, state: str, error: str | None = None, n_crashes: int = 0
    ) -> None:
        """Take a job back from its scheduler. If it is cancelled or deleted, it stays so."""
        folder = self._jobs.folder(job["id"])
        results = sorted(path for path in folder.glob(f"{PREFIX}.*") if path.is_file())
        files = {path.name: path.stat().st_size for path in results}
        finding = None
        with contextlib.suppress(FileNotFoundError, ValueError):
            finding = json.loads((folder / f"{PREFIX}.json").read_text()).get("finding")

        with self._workspace.transaction() as database:
            database.execute(
                "UPDATE jobs SET state = ?, error = ?, n_crashes = ?, finished = ? "
                "WHERE id = ? AND state IN ('queued', 'running')",
                (state, error, n_crashes, None if state == "queued" else time.time(), job["id"]),
            )
            database.execute(
                "UPDATE jobs SET scheduler = NULL, files = ?, size = ?, finding = ? WHERE id = ?",
                (json.dumps(files), _size(folder), finding, job["id"]),
            )
        if job["state"] == "deleted":
            self._jobs.delete(job["id"])

    def _tidy(self) -> None:
        keep_seconds = self._workspace.options.keep_seconds
        if time.monotonic() < self._tidied_at + min(_TIDYING_SECONDS, keep_seconds):
            return
        self._tidied_at = time.monotonic()
        in_use = self._jobs.paths_in_use(also_of_failed=True)
        self._uploads.tidy(in_use)
        old = "SELECT id FROM jobs WHERE state = 'deleted' OR finished < ?"
        for job in self._workspace.query(old, time.time() - keep_seconds):
            if not is_in_use(self._jobs.folder(job["id"]), in_use):
                self._jobs.delete(job["id"])


def _size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*"))


def _has_advanced(folder: Path) -> bool:
    """Return whether a job's saved work has changed since this was last asked."""
    record = folder / _SAVED
    saved = repr(sorted(saved_work(folder / f"{PREFIX}.parts")))
    before = record.read_text() if record.exists() else repr([])
    if folder.exists():
        record.write_text(saved)
    return saved != before

"""The root's hold on the files of one --out: the checks before any work, the lock and the log."""

import contextlib
import errno
import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path

from hpcgen import __version__, storage
from hpcgen.errors import HpcgenError, UsageError
from hpcgen.run import ownership
from hpcgen.run.exports import ExportRecord
from hpcgen.run.log_file import LogFile
from hpcgen.runtime import parts
from hpcgen.runtime.lock import Lock
from hpcgen.runtime.stopping import Stopper

log = logging.getLogger(__name__)


class Outputs(contextlib.ExitStack):
    """A context, at whose end the lock is released. A dry run makes the checks and nothing else."""

    def __init__(self, prefix: Path, stopper: Stopper, is_dry_run: bool) -> None:
        super().__init__()
        self._prefix = prefix
        self._stopper = stopper
        self._is_dry_run = is_dry_run
        self._ownership = ownership.Ownership(prefix)
        self._exports = ExportRecord(prefix)
        self._scratch = Path(f"{prefix}.scratch")  # only drafts of this name ever exist
        self._paths: list[Path] = []
        self._inputs: Sequence[Path] = ()
        self._log_file: LogFile | None = None
        self._lock: Lock | None = None

    def check(self, paths: Sequence[Path], inputs: Sequence[Path]) -> None:
        """Refuse outputs that cannot be written, or that would replace a file that is not ours."""
        self._paths = list(paths)
        self._inputs = inputs
        with storage.writing(self._prefix):
            _check_paths([Path(f"{self._prefix}.log"), *paths], inputs)
            self._ownership.require(paths)
            ownership.refuse_to_replace(parts.foreign_files(Path(f"{self._prefix}.parts")))

    def lock(self, command: str) -> None:
        """Take the lock, begin the log with the command as typed, and clear up after a kill."""
        with storage.writing(self._prefix):
            log_path = self._ownership.log_path()
        was_stopping = False  # if so, the Stopper's own line came before the log was open
        if not self._is_dry_run:
            self._acquire(log_path)
            was_stopping = bool(self._stopper.reason())
            self._log_file = self.enter_context(contextlib.closing(LogFile(log_path)))
            self.enter_context(self._log_file.listening())
            self._remove_drafts()
            self.callback(self._tidy)
        log.info("hpcgen %s, %s", __version__, time.strftime("%Y-%m-%d %H:%M:%S"))
        log.info("%s", command, extra={"on_console": False})
        if was_stopping:
            log.info("Stopping because of %s.", self._stopper.reason(), extra={"on_console": False})
        if self._log_file and log_path != Path(f"{self._prefix}.log"):
            log.info("To leave another program's %s.log alone, ours is %s.", self._prefix, log_path)

    def add(self, paths: Sequence[Path]) -> None:
        """Check and hold some more outputs."""
        self.check([*self._paths, *paths], self._inputs)
        if self._lock:
            for path in paths:
                storage.remove_drafts(path)

    def replaces(self, path: Path) -> bool:
        return path in self._paths and path.exists()

    def confirm(self) -> None:
        """Check again, since a user may have saved a file under one of these names meanwhile."""
        self.require_lock()
        self._ownership.require(self._paths)

    def has_lost_lock(self) -> bool:
        return self._lock is not None and not self._lock.is_held()

    def require_lock(self) -> None:
        if self.has_lost_lock():
            raise HpcgenError(
                f"This run has lost its lock on {self._prefix}, so it writes no result. Another "
                "run with the same --out probably took over while this one stood still. If there "
                "is none, run the same command again."
            )

    def note_export(self, path: Path, draft: Path) -> None:
        """Note the fingerprint of a finished draft, and of our earlier export that it replaces."""
        self.require_lock()
        earlier = [path] if path.exists() and self._ownership.may_replace(path) else []
        self._exports.note(path, [*earlier, draft])

    def drop_earlier_logs(self) -> None:
        if self._log_file:
            self._log_file.drop_earlier_runs()

    def scratch_path(self) -> Path:
        return storage.draft_path(self._scratch.parent, self._scratch.name)

    def _acquire(self, log_path: Path) -> None:
        """Wait for the lock on the prefix, and hold it until this context ends."""
        # All runs must flock the same file, so that is PREFIX.log even if it is another program's.
        usual_log = Path(f"{self._prefix}.log")
        flocked = usual_log if usual_log.is_file() else log_path
        with storage.writing(flocked):
            file = self.enter_context(flocked.open("ab" if flocked == log_path else "rb"))
        lock = Lock(
            self._prefix.with_name(f".{self._prefix.name}.lock"),
            file,
            on_loss=lambda: self._stopper.request("the loss of the lock on --out"),
        )

        def check() -> None:
            self._stopper.excuse()  # or a short time limit would turn every successor away
            self._stopper.check()

        lock.acquire(check)
        self._lock = lock
        self.callback(lock.release)

    def _remove_drafts(self) -> None:
        for path in (*self._paths, self._scratch, self._exports.path):
            storage.remove_drafts(path)

    def _tidy(self) -> None:
        """Remove the drafts of a step that a stop has left behind."""
        if self._stopper.reason() and not self.has_lost_lock():
            with contextlib.suppress(storage.StorageError):
                self._remove_drafts()


def _check_paths(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    for folder in dict.fromkeys(output.parent for output in outputs):
        if not folder.is_dir():
            raise storage.StorageError(
                f"The output folder {folder} does not exist. Create it, or choose another."
            )
        if not os.access(folder, os.W_OK | os.X_OK):
            code = errno.EROFS if os.statvfs(folder).f_flag & os.ST_RDONLY else errno.EACCES
            raise OSError(code, os.strerror(code))
    if len({output.resolve() for output in outputs}) < len(outputs):
        raise UsageError(f"Two outputs would both be {outputs[-1]}. Choose another --out.")
    for output in filter(Path.exists, outputs):
        if output.is_dir():
            raise UsageError(
                f"{output} is a folder, so it cannot be written. Choose another --out."
            )
        for path in inputs:
            if path.exists() and output.samefile(path):
                raise UsageError(f"--out would overwrite the input {path}. Choose another --out.")

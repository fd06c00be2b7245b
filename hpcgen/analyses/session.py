"""What every command does around its work: guard the output, keep the log, write the summary."""

import contextlib
import errno
import fcntl
import json
import logging
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from hpcgen import __version__, storage
from hpcgen.analyses import earlier
from hpcgen.analyses.options import Launch, RunOptions
from hpcgen.errors import HpcgenError, StoppedEarly, UsageError
from hpcgen.runtime import resources
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.parts import Parts, has_plan
from hpcgen.runtime.stopping import Stopper
from hpcgen.units import format_duration, format_size

log = logging.getLogger(__name__)

LEAST_DISK = 2**17  # for a plan, a first part, the log and the summary

Forecast = dict[str, str]
T = TypeVar("T")

_SCRATCH = ".scratch"
_COMMAND = re.compile(rb"\nhpcgen ([a-z]+)")


class _LogFile(logging.Handler):
    """PREFIX.log, whose lock is also the lock on everything under that prefix."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        with storage.writing(path):
            self._file = path.open("ab", buffering=0)
        self._start = 0

    def take_lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                self._file.close()
                raise HpcgenError(
                    f"Another run is using the same --out ({self._path} is locked). "
                    "Wait for it to end, or choose another --out."
                ) from None
            log.warning("%s cannot be locked: start no second run with this --out.", self._path)
        self._start = self._file.seek(0, os.SEEK_END)

    def drop_earlier_runs(self) -> None:
        """Unless one was of another command, whose results are still there."""
        if self._start:
            with storage.writing(self._path), self._path.open("rb") as file:
                theirs, ours = file.read(self._start), file.read()
                if {*_COMMAND.findall(theirs)} == {*_COMMAND.findall(ours)}:
                    self._file.truncate(0)
                    self._file.write(ours)
            self._start = 0

    def emit(self, record: logging.LogRecord) -> None:
        label = "Warning: " if record.levelno == logging.WARNING else ""
        with contextlib.suppress(OSError):  # a full disk is reported where results are written
            self._file.write(f"{label}{record.getMessage()}\n".encode(errors="backslashreplace"))

    def close(self) -> None:
        self._file.close()
        super().close()


class Session:
    """One command's use of its --out. Every rank has one, and the root's does the writing."""

    def __init__(self, launch: Launch, options: RunOptions) -> None:
        self.launch, self.options, self.comm = launch, options, launch.comm
        self._command, limit = earlier.command_name(launch.command), options.time_limit
        self.stopper = Stopper(None if limit is None else launch.started + limit)
        self.cleanup = contextlib.ExitStack()  # unwinds at the end of the claim
        self._log_file: _LogFile | None = None
        self._seconds = {"read": 0.0, "compute": 0.0, "write": 0.0}
        self._reading_waits, self._start_up = 0.0, time.monotonic() - launch.started
        self._spent_before, self._rank_seconds = dict(self.comm.spent), list[dict[str, float]]()

    def path(self, suffix: str) -> Path:
        return Path(f"{self.options.out}{suffix}")

    @contextlib.contextmanager
    def claim(
        self, suffixes: Sequence[str], inputs: Sequence[Path], others: Sequence[Path] = ()
    ) -> Iterator[None]:
        """Check and lock the output, and keep the log. others are outputs with their own names."""
        outputs = [*map(self.path, [*suffixes, ".json", ".log"]), *others]
        self.comm.on_root(lambda: self._open(outputs, inputs))
        try:
            log.info("hpcgen %s, %s", __version__, time.strftime("%Y-%m-%d %H:%M:%S"))
            log.info("%s", self.launch.command, extra={"on_console": False})
            with self.stopper.catching_signals(), self.cleanup:
                yield
        except BaseException as error:
            label = "" if isinstance(error, StoppedEarly) else "Error: "
            log.error("%s%s", label, str(error) or repr(error), extra={"on_console": False})
            raise
        finally:
            if self._log_file:
                logging.getLogger("hpcgen").removeHandler(self._log_file)
                self._log_file.close()

    def resources(self) -> tuple[Communicator, int, int]:
        """The ranks of this node, and this one's cores and memory. Every rank must call it."""
        node, options = self.comm.node(), self.options
        own_share = resources.default_threads(node)
        return node, options.threads or own_share, options.memory or resources.default_memory(node)

    def open_parts(
        self, identity: dict[str, Any], layout: dict[str, int], check_space: Callable[[], None]
    ) -> Parts:
        """An estimate of the space must not stand between a user and work already done."""
        if not self.resumes:
            check_space()
            self.start_log_afresh()
        if self.path(".tsv").exists():
            log.info("%s is from an earlier run, until this one ends.", self.path(".tsv"))
        return Parts.open(self.path(".parts"), identity, layout, self.options.restart)

    @property
    def resumes(self) -> bool:
        """Before the parts are opened."""
        return has_plan(self.path(".parts")) and not self.options.restart

    def forecast(
        self, tests: str, used: float, memory: int, seconds: float, output: str
    ) -> Forecast:
        if has_plan(folder := self.path(".parts")):
            log.info("%s holds unfinished work. The forecast is for the whole job.", folder)
        return {
            "Tests": tests,
            "Memory": f"about {format_size(used)} per rank, of {format_size(memory)} allowed",
            "Time": f"about {format_duration(seconds)}, launched like this",
            "Output": output,
        }

    def scratch_file(self) -> Path:
        """A hidden name beside the output, removed with this claim or after a kill the next."""
        path = storage.draft_path(self.options.out.parent, self.path(_SCRATCH).name)
        self.cleanup.callback(path.unlink, missing_ok=True)
        return path

    def scratch_folder(self) -> Path:
        """Likewise, a folder."""
        path = storage.draft_path(self.options.out.parent, self.path(_SCRATCH).name)
        with storage.writing(path):
            path.mkdir()
        self.cleanup.callback(shutil.rmtree, path, ignore_errors=True)
        return path

    @contextlib.contextmanager
    def writing_results(self, *stale: str) -> Iterator[Callable[[str], Path]]:
        """Yields draft(suffix). No file appears until all are written; see also forget_earlier."""
        with self.timing("write"), contextlib.ExitStack() as drafts:
            yield lambda suffix: drafts.enter_context(storage.publishing(self.path(suffix)))
            self.forget_earlier(".json", *stale)

    def forget_earlier(self, *suffixes: str) -> None:
        """Remove what describes the results that are about to be replaced."""
        if other := self._other_run():
            other.keep()
        for suffix in suffixes:
            self.path(suffix).unlink(missing_ok=True)

    def stand_for(self, analysis: str | None) -> None:
        """For gather, whose earlier results are its own only if they are of the same analysis."""
        self._command = earlier.command_name(self.launch.command, analysis)

    def _other_run(self) -> earlier.Run | None:
        """That of PREFIX.json, if it was of another command."""
        run = earlier.Run.under(str(self.options.out))
        return run if run and run.command != self._command else None

    def start_log_afresh(self) -> None:
        """Until this is called, the log of an earlier run is kept above this run's."""
        if self._log_file:
            self._log_file.drop_earlier_runs()

    @contextlib.contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start, waited = time.monotonic(), self.comm.spent["wait"]
        yield
        self._seconds[stage] += time.monotonic() - start
        self._reading_waits += (self.comm.spent["wait"] - waited) * (stage == "read")

    def until_interrupted(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self.stopper.raise_if_interrupted()
            yield item

    def gather_times(self) -> None:
        """Every rank calls this once only the root has more to do."""
        self._rank_seconds = self.comm.gather(self._own_seconds())

    def _own_seconds(self) -> dict[str, float]:
        """Where this rank's time has gone."""
        spent = {name: own - self._spent_before[name] for name, own in self.comm.spent.items()}
        seconds = {"start": self._start_up, "read": self._seconds["read"] - self._reading_waits}
        seconds |= {"wait": spent["wait"], "write": spent["write"] + self._seconds["write"]}
        rest = time.monotonic() - self.launch.started - sum(seconds.values())
        return seconds | {"compute": max(0, rest)}

    def require_space(self, n_bytes: float, cure: str = "") -> None:
        folder = self.options.out.parent
        if n_bytes > (free := shutil.disk_usage(folder).free):
            raise storage.StorageError(
                f"The output needs about {format_size(n_bytes)} of disk space, but the folder "
                f"{folder} has {format_size(free)} free. {cure}"
                "Free some space, or choose another --out."
            )

    def write_summary(self, facts: dict[str, Any]) -> None:
        seconds = self._seconds | {"total": time.monotonic() - self.launch.started}
        summary = {
            "version": __version__,
            "command": self.launch.command,
            "ranks": self.comm.size,
            **facts,
            "peak_memory": resources.peak_memory(),
            "seconds": {stage: round(value, 4) for stage, value in seconds.items()},
        }
        if ranks := self._rank_seconds:
            ranks[0] = self._own_seconds()
            for own in ranks[1:]:
                own["wait"] += max(0, seconds["total"] - sum(own.values()))
            summary["rank_seconds"] = {
                name: [round(own[name], 4) for own in ranks] for name in ranks[0]
            }
        path, other = self.path(".json"), self._other_run()
        if other and other.results and self._command == "convert":  # which replaces none of them
            path = Path(f"{earlier.spare_prefix(other.prefix, self._command)}.json")
            log.info("%s.json is an analysis's, so this summary is %s.", other.prefix, path)
        elif other:
            other.keep()
        with storage.publishing(path) as draft:
            draft.write_text(json.dumps(summary, indent=2) + "\n")
        log.info("Done in %s.", format_duration(seconds["total"]))

    def _open(self, outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
        with storage.writing(self.options.out):
            _check_outputs(outputs, inputs)
        if self.path(".h5") in outputs:
            earlier.refuse_to_replace_data(self.path(".h5"), self._command)
        if self.options.dry_run:
            return
        log_file = _LogFile(self.path(".log"))
        log_file.take_lock()
        self._log_file = log_file
        logging.getLogger("hpcgen").addHandler(log_file)
        for output in (*outputs, self.path(_SCRATCH)):
            storage.remove_drafts(output)


def with_scratch(output: int, scratch: int) -> str:
    """For a forecast."""
    return f"about {format_size(output)}, and {format_size(scratch)} more until the end"


def _check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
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

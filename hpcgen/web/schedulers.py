"""What runs a job's script: this machine, SLURM or PBS.

Each keeps what it knows of a job in the job's folder, so a new server takes up a killed one's jobs.
"""

import contextlib
import fcntl
import os
import shlex
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import IO, ClassVar

from hpcgen.errors import HpcgenError
from hpcgen.web.invocations import HPCGEN, PREFIX, Invocation
from hpcgen.web.options import ServeOptions

# The files in a job's folder.
SCRIPT = "job.sh"
OUTPUT = "output.txt"
STATUS = "status"
PROGRESS = "progress.json"
_PROCESS = "process"
_HANDLE = "handle"

# A job is in one of the first two states while its scheduler has it.
QUEUED, RUNNING, CANCELLED = "queued", "running", "cancelled"

_COMMAND_SECONDS = 120
_KILL_SECONDS = 30  # after a request to stop


class Scheduler(ABC):
    """Starts, follows and stops jobs' scripts. Only the supervisor calls its methods."""

    poll_seconds: ClassVar[float]
    submitter: ClassVar[str]  # the program that it needs

    def __init__(self, options: ServeOptions) -> None:
        self._options = options

    def start(self, folder: Path, invocation: Invocation) -> None:
        """Write a job's script, and have it run. Raise an HpcgenError if that is refused."""
        for name in STATUS, PROGRESS, OUTPUT, _PROCESS, _HANDLE:
            (folder / name).unlink(missing_ok=True)
        (folder / SCRIPT).write_text(self._script(folder, invocation))
        self._submit(folder)

    @abstractmethod
    def states(self, folders: list[Path]) -> list[str | None]:
        """Return each job's state, or None once it has ended. Raise if the scheduler is silent."""

    @abstractmethod
    def stop(self, folder: Path) -> None:
        """Ask a job to save its work and end. This is called again until it has."""

    @abstractmethod
    def _submit(self, folder: Path) -> None: ...

    def _launch_lines(self) -> tuple[list[str], str]:
        """Return the script's lines that set up the ranks, and the words that start them."""
        return [], shlex.join(self._options.launcher)

    def _script(self, folder: Path, invocation: Invocation) -> str:
        set_up, launcher = self._launch_lines()
        analysis = shlex.join([*HPCGEN, *invocation.arguments, f"--out={PREFIX}", "--quiet"])
        report = shlex.join([*HPCGEN, "report", PREFIX, "--quiet"])
        lines = [
            "#!/bin/sh",
            f"cd {shlex.quote(str(folder))} || exit",
            "umask 077",
            "trap : INT TERM USR1  # so that it outlives the analysis, and can note its status",
            f'echo "$$ $(uname -n)" >{_PROCESS}',
            f"exec >{OUTPUT} 2>&1",
            *set_up,
            f"export HPCGEN_PROGRESS_FILE={PROGRESS}",
            f"[ -e {PREFIX}.json ] || {launcher} {analysis}",
            "status=$?",
            "if [ $status = 0 ]; then",
            f"    {report}",
            "    case $? in",
            "        0) ;;",
            "        75) status=75 ;;",
            "        *) echo 'Warning: The results are whole, but their report has failed.' ;;",
            "    esac",
            "fi",
            f"echo $status >{STATUS}.new && mv {STATUS}.new {STATUS}",
            'exit "$status"',
        ]
        return "\n".join([*lines, ""])


class Local(Scheduler):
    """Runs jobs on this machine.

    A job holds a lock on its script for as long as any of its processes lives, which shows even a
    later server whether it is still running.
    """

    poll_seconds = 0.1
    submitter = "sh"

    def __init__(self, options: ServeOptions) -> None:
        super().__init__(options)
        self._children: list[subprocess.Popen] = []
        self._asked_at: dict[Path, float] = {}

    def states(self, folders: list[Path]) -> list[str | None]:
        self._children = [child for child in self._children if child.poll() is None]
        return [RUNNING if _is_locked(folder / SCRIPT) else None for folder in folders]

    def stop(self, folder: Path) -> None:
        with contextlib.suppress(FileNotFoundError, ValueError, ProcessLookupError):
            group, host = (folder / _PROCESS).read_text().split()
            if host != socket.gethostname() or not _is_locked(folder / SCRIPT):
                return
            if folder not in self._asked_at:
                os.killpg(int(group), signal.SIGTERM)
                self._asked_at[folder] = time.monotonic()
            elif time.monotonic() > self._asked_at[folder] + _KILL_SECONDS:
                os.killpg(int(group), signal.SIGKILL)

    def _submit(self, folder: Path) -> None:
        self._asked_at.pop(folder, None)
        with (folder / SCRIPT).open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            silent = subprocess.DEVNULL
            child = subprocess.Popen(
                ["sh", SCRIPT],
                cwd=folder,
                stdin=silent,
                stdout=silent,
                stderr=silent,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        self._children.append(child)


def _is_locked(path: Path) -> bool:
    try:
        with path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


class _Batch(Scheduler):
    """A cluster's scheduler, which knows a job by the handle that it printed."""

    poll_seconds = 5.0

    def _submit_with(self, folder: Path, *words: str) -> None:
        # The handle goes straight to its file, so it is kept even if the server is killed.
        line = [self.submitter, *self._options.submit_options, *words, SCRIPT]
        with (folder / _HANDLE).open("w") as handle:
            done = _run(line, cwd=folder, stdout=handle)
        if done.returncode:
            raise HpcgenError(
                f"{self.submitter} refused the job. Tell whoever runs the server that it said: "
                f"{done.stderr.strip()}"
            )

    def _handle(self, folder: Path) -> str:
        path = folder / _HANDLE
        words = path.read_text().split() if path.exists() else []
        return words[-1].partition(";")[0] if words else ""


class Slurm(_Batch):
    submitter = "sbatch"

    def states(self, folders: list[Path]) -> list[str | None]:
        done = _run(["squeue", "--noheader", "--me", "--all", "--states=all", "--format=%i %T"])
        if done.returncode:
            raise HpcgenError(f"squeue failed: {done.stderr.strip()}")
        listed = dict(line.split()[:2] for line in done.stdout.splitlines())
        ended = "BOOT_FAIL COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT"
        known = dict.fromkeys(ended.split()) | {"PENDING": QUEUED, "CANCELLED": CANCELLED}
        states = (listed.get(self._handle(folder), "COMPLETED") for folder in folders)
        return [known.get(state, RUNNING) for state in states]

    def stop(self, folder: Path) -> None:
        _run(["scancel", self._handle(folder)])

    def _submit(self, folder: Path) -> None:
        self._submit_with(folder, "--parsable", "--job-name=hpcgen", "--output=scheduler.txt")

    def _launch_lines(self) -> tuple[list[str], str]:
        # Otherwise srun may kill the ranks that are still saving their work.
        launcher = list(self._options.launcher or ["srun"])
        if os.path.basename(launcher[0]) == "srun":
            launcher.append("--kill-on-bad-exit=0")
        cores = "${SLURM_CPUS_PER_TASK:-1}"
        threads = f'export SRUN_CPUS_PER_TASK="{cores}" HPCGEN_THREADS="{cores}"'
        return [threads], shlex.join(launcher)


class Pbs(_Batch):
    submitter = "qsub"

    def states(self, folders: list[Path]) -> list[str | None]:
        return [self._state(self._handle(folder)) for folder in folders]

    def stop(self, folder: Path) -> None:
        _run(["qdel", self._handle(folder)])

    def _state(self, handle: str) -> str | None:
        if not handle:
            return None
        done = _run(["qstat", "-f", handle])
        if "Unknown Job" in done.stderr or "has finished" in done.stderr:
            return None
        _, found, rest = done.stdout.partition("job_state = ")
        if not found:
            raise HpcgenError(f"qstat failed: {done.stderr.strip()}")
        letter = rest[0]
        if letter in "CFX":  # completed, finished, or a subjob that has finished
            return None
        return QUEUED if letter in "QHWT" else RUNNING  # queued, held, waiting or in transit

    def _submit(self, folder: Path) -> None:
        self._submit_with(folder, "-V", "-N", "hpcgen", "-j", "oe", "-o", "scheduler.txt")

    def _launch_lines(self) -> tuple[list[str], str]:
        launcher = shlex.join(self._options.launcher or ["mpiexec", "--bind-to", "none"])
        threads = 'export HPCGEN_THREADS="${OMP_NUM_THREADS:-}"'
        return [threads], f'{launcher} -n "$(wc -l <"$PBS_NODEFILE")"'


def _run(
    line: list[str], cwd: Path | None = None, stdout: int | IO[str] = subprocess.PIPE
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            line,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            timeout=_COMMAND_SECONDS,
            start_new_session=True,
        )
    except (FileNotFoundError, subprocess.TimeoutExpired) as error:
        raise HpcgenError(f"{line[0]} is absent or does not answer.") from error


BY_NAME: dict[str, type[Scheduler]] = {"local": Local, "slurm": Slurm, "pbs": Pbs}

"""The options of hpcgen serve."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from hpcgen import units
from hpcgen.options import OneOf, file, files, number, option, whole_number

DEFAULT_PORT = 8420
_MOST_SUBMITTED = 20  # jobs in a cluster's queue, by default


def _parse_prefix(text: str) -> str:
    if not re.fullmatch(r"[\w/~-]*", text, re.ASCII) or text.strip("/").split("/")[0] == "api":
        raise ValueError(f"{text!r} is not a path such as /hpcgen")
    return f"/{text.strip('/')}".rstrip("/")


def _parse_words(text: str) -> tuple[str, ...]:
    return tuple(shlex.split(text))


@dataclass(frozen=True)
class ServeOptions:
    root: Path | None = option(
        file, "DIR", "Holds the uploads and jobs [default: ~/.local/share/hpcgen/serve]."
    )
    port: int = option(
        whole_number(0, 65535),
        "N",
        f"The port to listen on; 0 takes any free one [default: {DEFAULT_PORT}].",
        default=DEFAULT_PORT,
    )
    host: str = option(
        str, "ADDRESS", "Where to listen [default: 127.0.0.1, this machine alone].", "127.0.0.1"
    )
    prefix: str = option(
        _parse_prefix, "PATH", "The path under which a reverse proxy serves it.", ""
    )
    data_dir: tuple[Path, ...] = option(
        files,
        "DIR",
        "A folder whose files jobs may read in place. May be repeated.",
        default=(),
        may_repeat=True,
    )
    scheduler: str = option(
        OneOf(["local", "slurm", "pbs"]), None, "What runs the jobs [default: local].", "local"
    )
    submit_options: tuple[str, ...] = option(
        _parse_words,
        "TEXT",
        "Options for sbatch or qsub, such as '--partition=short --ntasks=4'.",
        (),
    )
    launcher: tuple[str, ...] = option(
        _parse_words,
        "TEXT",
        "Starts a job's ranks [default: $HPCGEN_LAUNCHER, or else srun, PBS's mpiexec, or none].",
        default=(),
        environment="HPCGEN_LAUNCHER",
    )
    jobs: int | None = option(
        whole_number(1, 1000),
        "N",
        f"Jobs that run at once [default: 1, or {_MOST_SUBMITTED} in a cluster's queue].",
    )
    quota: int | None = option(
        units.parse_size,
        "SIZE",
        "The space for all uploads and results, such as 500G [default: the disk].",
    )
    keep_days: float = option(
        number(0, 36500, above_least=True),
        "DAYS",
        "Days until an unused upload or a finished job is deleted [default: 30].",
        default=30.0,
    )

    @property
    def folder(self) -> Path:
        data_home = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
        return (self.root or Path(data_home, "hpcgen", "serve")).resolve()

    @property
    def jobs_at_once(self) -> int:
        return self.jobs or (1 if self.scheduler == "local" else _MOST_SUBMITTED)

    @property
    def keep_seconds(self) -> float:
        return self.keep_days * 24 * 3600

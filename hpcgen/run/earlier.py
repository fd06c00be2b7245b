"""Protects what another command has left under the same --out.

A command replaces its own earlier results. But all commands write PREFIX.json, and the analyses
share other names too. So another command's files are first given a spare prefix, PREFIX.COMMAND.
"""

import contextlib
import filecmp
import glob
import json
import logging
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from hpcgen import storage
from hpcgen.errors import InputError, UsageError
from hpcgen.io import hdf5, kinship
from hpcgen.run.ownership import Ownership

log = logging.getLogger(__name__)

_COMMAND = re.compile(r"hpcgen ((?:simulate |smurf )?[a-z]+)")
# By analysis, the files that go with its summary. Others have names that no two commands share.
_RESULTS = {
    "epistasis": (".tsv", ".clumps.tsv", ".plots.h5", ".phase.h5"),
    "similarity": (".tsv", ".histogram.tsv", ".modules.tsv", ".phase.h5"),
    "kinship": (".plots.h5",),
    "lmm": (".tsv", ".variance.tsv", ".plots.h5"),
    "predict": (".tsv", ".variance.tsv"),
    "pca": (".plots.h5",),
    "smurf": (".tsv", ".importances.tsv", ".trials.tsv", ".plots.h5"),
}
# What a command may replace as PREFIX.h5. simulate and smurf have stricter rules of their own.
_REPLACEABLE_FORMATS = {"convert": (hdf5.FORMAT, hdf5.MATRIX_FORMAT), "kinship": (kinship.FORMAT,)}


def command_name(command_line: str, analysis: str | None = None) -> str:
    """Return the name of a command line's command, such as convert, smurf-cv or gather-epistasis.

    `analysis` is what gather has joined, if that is known. The name is empty for a line that is
    not a command of hpcgen.
    """
    match = _COMMAND.match(command_line)
    if not match:
        return ""
    name = match[1].replace(" ", "-")
    return f"{name}-{analysis}" if name == "gather" and analysis else name


def refuse_to_replace_data(path: Path, command: str) -> None:
    """Raise if the path, which is PREFIX.h5, holds one of our formats from another command.

    Other runs know that file by its name, so it cannot be kept under a spare prefix.
    """
    if command not in _REPLACEABLE_FORMATS:
        return
    content = storage.format_name(path, even_if_damaged=True)
    if not content:
        return
    # A matrix that has a note of its origin is not convert's, which writes none.
    with contextlib.suppress(InputError):
        content += f" ({hdf5.read_origin(path, hdf5.MATRIX_FORMAT)})"
    if content not in (file_format.name for file_format in _REPLACEABLE_FORMATS[command]):
        raise UsageError(
            f"--out would overwrite {path}, which holds {content} from another command. "
            "Choose another --out, or remove that file."
        )


@dataclass(frozen=True)
class Run:
    """A finished run, as its summary describes it."""

    prefix: str
    command: str  # as command_name gives it
    results: tuple[str, ...]  # the suffixes that its results may have; none unless an analysis's
    has_rows: bool  # whether it has any results. If not, it may have written no table

    @classmethod
    def under(cls, prefix: str) -> "Run | None":
        """Return the run whose summary is PREFIX.json, or None if that is no summary of ours."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            summary = json.loads(Path(f"{prefix}.json").read_bytes())
            if command := command_name(summary["command"], summary.get("analysis")):
                results = _RESULTS.get(summary.get("analysis"), ())
                return cls(prefix, command, results, bool(summary.get("n_results")))
        return None

    def keep(self) -> None:
        """Give the run's files second names, which outlast their replacement by a rename."""
        spare = spare_prefix(self.prefix, self.command, self.results)
        for suffix in (".json", *self.results):
            source = Path(self.prefix + suffix)
            if suffix == ".tsv" and self._wrote_no_table(source):
                continue
            _keep_as(source, Path(spare + suffix))

        if self.results:
            text = "%s had results of %s. They are kept under the prefix %s."
            log.warning(text, self.prefix, self.command.replace("-", " "), spare)
        else:
            log.info("The earlier %s.json is kept as %s.json.", self.prefix, spare)

    def _wrote_no_table(self, table: Path) -> bool:
        """Return whether PREFIX.tsv is absent or another run's, since this one wrote no table.

        Such a run leaves an earlier command's table in place, which is known by being kept already.
        """
        if self.has_rows:
            return False
        if not table.exists():
            return True
        kept_tables = table.parent.glob(f"{glob.escape(table.stem)}.*.tsv")
        return any(kept.is_file() and filecmp.cmp(table, kept) for kept in kept_tables)


def spare_prefix(prefix: str, command: str, results: tuple[str, ...] = ()) -> str:
    """Return PREFIX.COMMAND, followed by a number from 2 if that prefix is taken.

    `results` has the suffixes of the files that are to be kept there beside the summary.
    """
    spare = f"{prefix}.{command}"
    number = 1
    while not _is_free(spare, command, results):
        number += 1
        spare = f"{prefix}.{command}{number}"
    return spare


def _is_free(spare: str, command: str, results: tuple[str, ...]) -> bool:
    """Return whether a prefix is unused, or has only what was kept there of the same command."""
    # Logs are never kept, so a log shows that the prefix was the --out of some run.
    if os.path.exists(f"{spare}.log"):
        return False
    run = Run.under(spare)
    is_same_command = run is not None and run.command == command
    has_files = any(os.path.exists(spare + suffix) for suffix in (".json", *results))
    if has_files and not is_same_command:
        return False
    return all(Ownership(spare).may_replace(Path(spare + suffix)) for suffix in results)


def _keep_as(source: Path, copy: Path) -> None:
    """Make `copy` a second name of `source`, or remove it if there is no such source."""
    with storage.writing(copy):
        copy.unlink(missing_ok=True)
    if source.exists():
        with storage.publishing(copy) as draft:
            try:
                os.link(source, draft)
            except OSError:  # not every file system has hard links
                shutil.copyfile(source, draft)

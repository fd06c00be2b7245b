"""What another command left under the same --out, which this one must not destroy."""

import contextlib
import filecmp
import glob
import itertools
import json
import logging
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from hpcgen import storage
from hpcgen.errors import InputError, UsageError
from hpcgen.io import hdf5, kinship, matrices
from hpcgen.run.ownership import Ownership

log = logging.getLogger(__name__)

_COMMAND = re.compile(r"hpcgen ((?:simulate |smurf )?[a-z]+)")
# By analysis, the files that go with its summary. Others have names that no two commands share.
_RESULTS = {
    "epistasis": (".tsv", ".clumps.tsv", ".plots.h5", ".phase.h5"),
    "similarity": (".tsv", ".histogram.tsv", ".phase.h5"),
    "kinship": (".plots.h5",),
    "lmm": (".tsv", ".variance.tsv", ".plots.h5"),
    "smurf": (".tsv", ".importances.tsv", ".trials.tsv", ".plots.h5"),
}
# What a command may replace as PREFIX.h5. simulate and smurf have stricter rules of their own.
_OWN_FORMATS = {"convert": (hdf5.FORMAT, matrices.FORMAT), "kinship": (kinship.FORMAT,)}


def command_name(typed: str, analysis: str | None = None) -> str:
    """As `convert`, `smurf-cv` or `gather-epistasis`."""
    name = found[1].replace(" ", "-") if (found := _COMMAND.match(typed)) else ""
    return f"{name}-{analysis}" if name == "gather" and analysis else name


def refuse_to_replace_data(path: Path, command: str) -> None:
    """Other runs know PREFIX.h5 by its name, so it cannot be kept under another."""
    if command not in _OWN_FORMATS or not (name := storage.format_name(path, True)):
        return
    with contextlib.suppress(InputError):  # what convert writes has no origin
        name += f" ({hdf5.read_origin(path, matrices.FORMAT)})"
    if name not in (own.name for own in _OWN_FORMATS[command]):
        raise UsageError(
            f"--out would overwrite {path}, which holds {name} from another command. "
            "Choose another --out, or remove that file."
        )


@dataclass(frozen=True)
class Run:
    """A finished one, as its summary tells."""

    prefix: str
    command: str
    results: tuple[str, ...]  # suffixes; none unless it is an analysis
    has_rows: bool  # if not, it may have written no table

    @classmethod
    def under(cls, prefix: str) -> "Run | None":
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            summary = json.loads(Path(f"{prefix}.json").read_bytes())
            if command := command_name(summary["command"], summary.get("analysis")):
                results = _RESULTS.get(summary.get("analysis"), ())
                return cls(prefix, command, results, bool(summary.get("n_results")))
        return None

    def keep(self) -> None:
        """Give its files second names, which outlast their replacement by a rename."""
        spare = spare_prefix(self.prefix, self.command, self.results)
        for suffix in (".json", *self.results):
            source, copy = Path(self.prefix + suffix), Path(spare + suffix)
            if suffix == ".tsv" and self._lacks_own(source):
                continue
            with storage.writing(copy):
                copy.unlink(missing_ok=True)
            if source.exists():
                with storage.publishing(copy) as draft:
                    try:
                        os.link(source, draft)
                    except OSError:  # not every file system has hard links
                        shutil.copyfile(source, draft)
        if self.results:
            text = "%s had results of %s. They are kept under the prefix %s."
            log.warning(text, self.prefix, self.command.replace("-", " "), spare)
        else:
            log.info("The earlier %s.json is kept as %s.json.", self.prefix, spare)

    def _lacks_own(self, table: Path) -> bool:
        """A run that writes no table leaves an earlier command's, which is kept already."""
        kept = filter(Path.is_file, table.parent.glob(f"{glob.escape(table.stem)}.*.tsv"))
        return not self.has_rows and (
            not table.exists() or any(filecmp.cmp(table, own) for own in kept)
        )


def spare_prefix(prefix: str, command: str, results: tuple[str, ...] = ()) -> str:
    """PREFIX.COMMAND, with a number if that is taken. A run's own --out is told by its log."""

    def is_free(spare: str) -> bool:
        is_ours = (run := Run.under(spare)) and run.command == command
        telltales = [".log"] if is_ours else [".log", ".json", *results]
        if any(os.path.exists(spare + suffix) for suffix in telltales):
            return False
        return all(Ownership(spare).may_replace(Path(spare + suffix)) for suffix in results)

    numbers = itertools.chain([""], itertools.count(2))
    return next(filter(is_free, (f"{prefix}.{command}{number}" for number in numbers)))

"""Tells the files that hpcgen wrote, and so may replace, from those of users and other programs.

Most of ours show it in their first bytes. A table also needs another file of ours beside it, since
users copy our header along with the rows that they pick. Exports in other programs' formats are
known by their fingerprints.
"""

import contextlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hpcgen import storage
from hpcgen.errors import UsageError
from hpcgen.io import kinship
from hpcgen.io.text import reading
from hpcgen.run import log_file
from hpcgen.run.exports import ExportRecord, fingerprint
from hpcgen.runtime.parts import has_plan

_HEAD_BYTES = 2**12
_COPYING_SECONDS = 2  # by which a copy of a folder may make an export newer than its summary

_STATISTICS = "BETA|SE|OR|STAT|DF|P|LOG10P|LOGBF|R2|P_RAW|P_FWER|P_NOMINAL"
_VERDICTS = "VERDICT|P_CONDITIONAL|CONDITIONED_ON|P_RANK|P_EXACT"
# By suffix, a pattern for the start of our file. A table with a column added is no longer ours.
_SIGNATURES = {
    ".json": r'\{\n  "version": "[^"]+",\n  "command": "hpcgen ',
    ".log": r"hpcgen \S+, \d{4}-\d\d-\d\d ",
    ".tsv": rf"(CHR\d?\tPOS\d?\tID\d?\tA1(_\d)?\tA2(_\d)?\tFREQ(_\d)?\t)+N(\tMIN_CELL)?"
    rf"(\t({_STATISTICS}))+\n",
    ".clumps.tsv": rf"CLUMP\tN_HITS\t(CHR\d\tSTART\d\tEND\d\tID\d\tPOS\d\t)+ROW"
    rf"(\t({_STATISTICS}|{_VERDICTS}))*\n",
    ".variance.tsv": r"(LEFT_OUT\t)?COMPONENT\tVARIANCE\tSE\tSHARE\tAT_BOUNDARY(\tSHARE_SE)?\n",
    ".trials.tsv": r"FOLD\tTRIAL\tPARTS\tFP\tRATIO\tK\tTREES\tMTRY\tAUROC\tAVERAGE_PRECISION"
    r"\tCHOSEN\n",
    # PLINK aligns the same columns with spaces.
    **dict.fromkeys(
        (".epi.cc", ".epi.qt", ".epi.co"),
        r"CHR1\tSNP1\tCHR2\tSNP2(\t(OR_INT|BETA_INT|STAT|DF|P))+\n",
    ),
    **dict.fromkeys(
        (".epi.cc.summary", ".epi.qt.summary", ".epi.co.summary"),
        r"CHR\tSNP\tN_SIG\tN_TOT\tPROP\tBEST_CHISQ\tBEST_CHR\tBEST_SNP\n",
    ),
    ".bim": r"1\tsnp0\t0\t10000\tA\tG\n",
    ".fam": r"sim0 sim0 0 0 1 [12]\n",
}
# Headers that others might write too: the suffix, the pattern and the commands that write it.
_PLAIN_HEADERS = (
    (".tsv", r"(ID\d\t){2,3}(ALLELE\d\t)*VALUE\n", {"similarity", "gather"}),
    (".histogram.tsv", r"min(\t(count|[LH+]+))+\n", {"similarity", "gather"}),
    (
        ".tsv",
        r"FID\tIID\tOBSERVED\tPREDICTED\tGEBV\tSE\tRELIABILITY(\t([ad]{1,2}|K\d))*"
        r"(\tCV_PREDICTED\tFOLD)?\n",
        {"predict"},
    ),
    (".modules.tsv", r"ID\tMODULE\tDEGREE\n", {"similarity", "gather"}),
    (".tsv", r"ID\tLABEL\tFOLD\tSCORE\n", {"smurf"}),
    (".importances.tsv", r"FEATURE\tIMPORTANCE\n", {"smurf"}),
)
_HDF5_FORMATS = {".plots.h5": "hpcgen plots", ".phase.h5": "hpcgen phase"}


class Ownership:
    """Judges the files under one output prefix."""

    def __init__(self, prefix: str | Path) -> None:
        self._prefix = str(prefix)

    def require(self, paths: Iterable[Path]) -> None:
        """Refuse to go on if any of these paths holds a file that is not ours."""
        refuse_to_replace([path for path in paths if not self.may_replace(path)])

    def may_replace(self, path: Path) -> bool:
        """Return whether the path is free, or holds an empty file or an earlier result of ours."""
        if not path.is_file():
            return not path.exists()
        head = first_bytes(path)
        if not head:
            return True
        suffix = str(path).removeprefix(self._prefix)

        # Our HDF5 files name their format. Some suffixes are for one format alone.
        if name := storage.format_name(path, even_if_damaged=True):
            return name == _HDF5_FORMATS.get(suffix, name)

        # A .bed says nothing of its origin, so it is ours if simulate wrote its .bim and .fam.
        if suffix == ".bed":
            others = [Path(self._prefix + ending) for ending in (".bim", ".fam")]
            return head.startswith(b"\x6c\x1b") and all(map(self._is_ours, others))

        # Text is known by its start. In a run of several traits, a table has one more column.
        if suffix.endswith(".tsv"):
            head = head.removeprefix(b"TRAIT\t")
        if suffix in _SIGNATURES and re.match(_SIGNATURES[suffix].encode(), head):
            return not suffix.endswith(".tsv") or self._has_been_used()
        for ending, header, commands in _PLAIN_HEADERS:
            if suffix == ending and re.match(header.encode(), head):
                return bool(commands & self._commands())
        if suffix in _SIGNATURES:
            return False

        # Anything else can only be an export in another program's format.
        if fingerprints := ExportRecord(Path(self._prefix)).fingerprints(path):
            return fingerprint(path) in fingerprints
        return self._is_described(path, suffix)

    def log_path(self) -> Path:
        """Return PREFIX.log, or a spare name if that file is another program's, such as PLINK's.

        A fileset and PLINK's log of it usually share a prefix, which is then a natural --out.
        """
        usual = Path(f"{self._prefix}.log")
        spare = Path(f"{self._prefix}.hpcgen.log")
        spare_ownership = Ownership(f"{self._prefix}.hpcgen")
        if self.may_replace(usual) and not spare_ownership._is_ours(spare):
            return usual
        spare_ownership.require([spare])
        return spare

    def _has_been_used(self) -> bool:
        """Return whether any file shows that hpcgen has run with this prefix."""
        has_plots = storage.format_name(Path(f"{self._prefix}.plots.h5")) == "hpcgen plots"
        return has_plots or bool(self._commands()) or has_plan(Path(f"{self._prefix}.parts"))

    def _is_ours(self, path: Path) -> bool:
        return path.exists() and self.may_replace(path)

    def _log(self) -> bytes:
        """Return the text of both logs. Ours may follow another program's in one file."""
        texts = []
        for path in Path(f"{self._prefix}.log"), Path(f"{self._prefix}.hpcgen.log"):
            with contextlib.suppress(OSError):
                texts.append(path.read_bytes() if path.is_file() else b"")
        return b"\n".join(texts)

    def _summary(self, infix: str = "") -> dict[str, Any]:
        path = Path(f"{self._prefix}{infix}.json")
        with contextlib.suppress(OSError, ValueError):
            if path.is_file() and re.match(_SIGNATURES[".json"].encode(), first_bytes(path)):
                return json.loads(path.read_bytes())
        return {}

    def _commands(self) -> set[str]:
        """Return the commands that have run with this prefix."""
        latest = self._summary().get("command", "")
        return log_file.commands_in(self._log() + b"\n" + latest.encode(errors="replace"))

    def _is_described(self, path: Path, suffix: str) -> bool:
        """Return whether an export with no fingerprint is one that a summary describes.

        Version 0.1.0 took none. The file must have the right name and shape, and not be newer.
        """
        usual_log = Path(f"{self._prefix}.log")
        leeway = _COPYING_SECONDS if self.may_replace(usual_log) else 0
        for infix in ("", ".kinship"):
            summary = self._summary(infix)
            if not summary:
                continue
            if path.stat().st_mtime > Path(f"{self._prefix}{infix}.json").stat().st_mtime + leeway:
                continue
            if summary.get("analysis") == "kinship" and kinship.is_export(path, suffix, summary):
                return True
            if not suffix and "--config" in summary["command"]:  # parSMURF's predictions
                return bool(re.match(rb"[-\d.e]+\t[-\d.e]+\n", first_bytes(path)))
        return False


def refuse_to_replace(foreign: list[Path]) -> None:
    """Raise if the list has any file, and name them all."""
    if len(foreign) == 1:
        raise UsageError(
            f"--out would overwrite {foreign[0]}, which cannot be recognised as an earlier result "
            "of hpcgen's. Choose another --out, or move that file away."
        )
    if foreign:
        raise UsageError(
            f"--out would overwrite {', '.join(map(str, foreign))}, which cannot be recognised as "
            "earlier results of hpcgen's. Choose another --out, or move those files away."
        )


def first_bytes(path: Path) -> bytes:
    with reading(path), path.open("rb") as file:
        return file.read(_HEAD_BYTES)

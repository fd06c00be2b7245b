"""Which column is what, and the meaning of those that are not features."""

import difflib
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcgen.analyses.smurf.options import ExampleInput
from hpcgen.errors import InputError, UsageError
from hpcgen.io import cytobands
from hpcgen.io.example_sources import ROW_NAMES, numbered
from hpcgen.io.examples import MAX_FEATURES, Block, Source
from hpcgen.io.numbers import MISSING_WORDS, parse_number
from hpcgen.io.text import quoted, some_of
from hpcgen.methods.smurf.folds import MOST_FOLDS
from hpcgen.units import counted

log = logging.getLogger(__name__)

UNKNOWN = 2  # a label

_USUAL_NAMES = {
    "label": ("label", "labels"),
    "id": ("id", "ids", ROW_NAMES),
    "chrom": ("chrom", "chr", "chromosome", "#chrom", "#chr"),
    "pos": ("pos", "position", "bp"),
}
_LABELS = {1.0: 1, 0.0: 0, -1.0: 0, "true": 1, "false": 0}


@dataclass(frozen=True)
class Columns:
    roles: dict[str, str]  # the column that each of label, id, fold, group, chrom and pos has
    features: list[str]

    @property
    def texts(self) -> list[str]:
        return list(dict.fromkeys(self.roles.values()))

    @classmethod
    def of(cls, source: Source, given: ExampleInput, wanted: list[str] | None) -> "Columns":
        """wanted is a model's features. Without a model, labels are needed."""
        roles = {role: getattr(given, role) for role in ("fold", "group", *_USUAL_NAMES)}
        roles |= {role: role for role in ("label", "fold") if getattr(given, f"{role}_file")}
        for option, name in (*roles.items(), *(("ignore", own) for own in given.ignore)):
            if name is not None and name not in source.names:
                raise InputError(
                    f"{source.path} has no column {quoted(name)} for --{option}. "
                    + _suggest(name, source.names)
                )
        taken = {*given.ignore, *(wanted or ())}
        for role in ("label", "id", *(("chrom", "pos") if given.cytobands else ())):
            free = [own for own in source.names if own not in taken or role in ("chrom", "pos")]
            usual = (own for name in _USUAL_NAMES[role] for own in free if own.lower() == name)
            roles[role] = next(usual, None) if roles[role] is None else roles[role]
            if roles[role] is None and role != "id" and wanted is None:
                cure = "or give parSMURF's labels to --label-file. " * (role == "label")
                raise InputError(
                    f"{source.path} has no column {role!r}. Name it with --{role}"
                    f"{', ' + cure if cure else '. '}{_suggest(role, source.names)}"
                )
        named = {role: name for role, name in roles.items() if name is not None}
        others = {*named.values(), *given.ignore, ROW_NAMES}
        features = wanted or [name for name in source.numeric if name not in others]
        _check_features(source, features, others)
        taken = {*others, *features}
        unused = [name for name in source.numeric if name not in taken]
        if unused and source.numeric == numbered(len(source.numeric)):
            raise InputError(
                f"{source.path} has no names for its columns, and {some_of(unused)} would not be "
                "used. Give it the model's columns and no others, or name those in --ignore."
            )
        taken.update(source.numeric)
        if wanted is None and (beside := [name for name in source.names if name not in taken]):
            log.warning(f"The features of {source.path} are its matrix, and not {some_of(beside)}.")
        return cls(named, features)


def _check_features(source: Source, features: list[str], others: set[str]) -> None:
    present = set(source.names)
    if absent := [name for name in features if name not in present]:
        raise InputError(
            f"{source.path} lacks {len(absent):,} of the model's {len(features):,} features: "
            f"{some_of(absent)}. Add those columns, with NA where a value is unknown."
        )
    if both := [name for name in features if name in others]:
        raise UsageError(f"The model needs {quoted(both[0])} as a feature. Give it no other role.")
    if not 0 < len(features) <= MAX_FEATURES:
        raise InputError(
            f"{source.path} has {len(features):,} features, and 1 to {MAX_FEATURES:,} are allowed. "
            "Give a row for each example, and a column for each feature."
        )


def _suggest(name: str, names: list[str]) -> str:
    close = difflib.get_close_matches(name, names[:5000], 1)
    return f"Did you mean {quoted(close[0])}?" if close else f"It has {some_of(names)}."


class Annotations:
    """Gathers the rows' labels, and their folds or groups, as small numbers."""

    def __init__(self, columns: Columns, given: ExampleInput, needs_labels: bool) -> None:
        self._roles, self._needs_labels = columns.roles, needs_labels
        self._bands = cytobands.Cytobands(given.cytobands) if given.cytobands else None
        self._labels: list[np.ndarray] = []
        self._groups: list[np.ndarray] = []
        self._n_elsewhere = 0
        self.group_names: dict[str, int] = {}
        self.n_rows = 0

    def add(self, block: Block) -> Block:
        self.n_rows += len(block.features)
        if "label" in self._roles:
            self._labels.append(self._read(block, "label", self._label, np.uint8))
        if "fold" in self._roles:
            self._groups.append(self._read(block, "fold", self._fold, np.uint8))
        elif "group" in self._roles:
            self._groups.append(self._read(block, "group", self._group, np.int32))
        elif self._bands is not None:
            self._groups.append(self._find_bands(block, self._bands))
        return block

    def finish(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The labels and the groups, if there are any."""
        if self._bands is not None and self._n_elsewhere:
            what = (
                f"{self._bands.path} lacks the chromosomes of {counted(self._n_elsewhere, 'row')}"
            )
            if self._n_elsewhere == self.n_rows:
                raise InputError(f"{what}, which is all. Check --chrom, and the species.")
            log.warning("%s; those of each share a fold.", what)
        labels, groups = (
            np.concatenate(own) if own else None for own in (self._labels, self._groups)
        )
        return labels, groups

    def _read(
        self, block: Block, role: str, meaning: Callable[[str], float], kind: type
    ) -> np.ndarray:
        cells, meanings = block.texts[self._roles[role]], {}
        for cell in dict.fromkeys(cells):
            try:
                meanings[cell] = meaning(cell)
            except ValueError as error:
                raise self._fault(block, role, cells.index(cell), str(error)) from None
        return np.fromiter(map(meanings.__getitem__, cells), kind, len(cells))

    def _fault(self, block: Block, role: str, row: int, what: str) -> InputError:
        name = self._roles[role]
        cell = quoted(block.texts[name][row])
        return InputError(f"{block.place(name, row)}, column {quoted(name)}: {cell} {what}")

    def _label(self, cell: str) -> int:
        if cell.lower() in MISSING_WORDS and not self._needs_labels:
            return UNKNOWN
        number = parse_number(cell, "," in cell)
        if (label := _LABELS.get(cell.lower() if number is None else number)) is None:
            other = "" if self._needs_labels else f", or add --ignore {self._roles['label']}"
            raise ValueError(f"is not a label. Write 1 for a positive and 0 for a negative{other}.")
        return label

    def _group(self, cell: str) -> int:
        if cell.lower() in MISSING_WORDS:
            raise ValueError("is missing, and every row needs a value there. Give it one.")
        return self.group_names.setdefault(
            re.sub(r"^(\d+)\.0+$", r"\1", cell), len(self.group_names)
        )

    def _fold(self, cell: str) -> int:
        if (fold := self._group(cell)) == MOST_FOLDS:
            raise ValueError(f"is a fold beyond the limit of {MOST_FOLDS}. Use --group instead.")
        return fold

    def _find_bands(self, block: Block, table: cytobands.Cytobands) -> np.ndarray:
        chromosomes = block.texts[self._roles["chrom"]]
        try:
            positions = np.array(block.texts[self._roles["pos"]], np.float64)
        except ValueError:
            positions = np.array(
                [parse_number(own) or 0 for own in block.texts[self._roles["pos"]]]
            )
        bands = table.find(chromosomes, np.nan_to_num(positions))
        for row in np.flatnonzero(bands == cytobands.OUTSIDE)[:1]:
            where = f"is in no band of {quoted(chromosomes[row])} in {table.path}"
            cure = "Use the bands of the same assembly" if positions[row] > 0 else "Give a position"
            raise self._fault(block, "pos", row, f"{where}. {cure}.")
        for row in np.flatnonzero(bands == cytobands.ELSEWHERE):
            number = self.group_names.setdefault(chromosomes[row], len(self.group_names))
            bands[row], self._n_elsewhere = len(table) + number, self._n_elsewhere + 1
        return bands.astype(np.int32)

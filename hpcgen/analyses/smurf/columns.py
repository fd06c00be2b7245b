"""Decides which column of the input is what, and reads the columns that are not features.

Such a column has a *role*, which is named after its option: label, id, fold, group, chrom or pos.
"""

import difflib
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hpcgen.analyses.smurf.options import ExampleInput
from hpcgen.analyses.smurf.windows import Windows
from hpcgen.errors import InputError, UsageError
from hpcgen.io import arranging, cytobands, headings
from hpcgen.io.example_sources import ROW_NAMES, numbered
from hpcgen.io.examples import MAX_FEATURES, Block, Examples, Source
from hpcgen.io.headings import Kind
from hpcgen.io.numbers import MISSING_WORDS, parse_number
from hpcgen.io.text import quoted, quoted_list
from hpcgen.methods.smurf.folds import MOST_FOLDS
from hpcgen.units import counted

log = logging.getLogger(__name__)

UNKNOWN = 2  # the label of a row whose class is not given; 1 is a positive, and 0 a negative

# If no option names a role's column, it is the first of these that is found, in any case.
_USUAL_NAMES = {
    "label": ("label", "labels"),
    "id": ("id", "ids", ROW_NAMES),
    "chrom": ("chrom", "chr", "chromosome", "#chrom", "#chr"),
    "pos": ("pos", "position", "bp"),
}
_LOCUS_ROLES = "chrom", "pos"  # by which neighbours are kept in one fold
_LABELS = {1.0: 1, 0.0: 0, -1.0: 0, "true": 1, "false": 0}  # by a cell's number or its word


@dataclass(frozen=True)
class Columns:
    """The names of the columns that are used."""

    roles: dict[str, str]  # the name of the column, for each role that has one
    features: list[str]

    @property
    def texts(self) -> list[str]:
        """The columns that have a role, each once. They are read as text."""
        return list(dict.fromkeys(self.roles.values()))

    @classmethod
    def of(
        cls,
        source: Source,
        inputs: ExampleInput,
        model_features: list[str] | None,
        needs_folds: bool,
        began_with: Callable[[list[str]], bool],
    ) -> "Columns":
        """Choose the columns of a source, or raise if any that are needed are absent.

        model_features is the features of the model that is to score the rows. If it is None, a
        model is to be learnt: labels are then needed, and the other numeric columns are features,
        but for known annotation.

        began_with(names) says whether the run resumes work that had those columns as its features.
        """
        roles = _find_roles(source, inputs, model_features)
        annotation = _find_annotation(source, roles, inputs.ignore, model_features or [])
        # Version 0.1.0 took annotation for features, and work that it began must keep them.
        named = {*roles.values(), *inputs.ignore, ROW_NAMES}
        others = [name for name in source.numeric if name not in named]
        if not model_features and set(annotation) & set(others) and began_with(others):
            log.warning(
                f"The unfinished work began with {quoted_list(annotation)} among its features, and "
                "keeps them. Loci or IDs can flatter the scores: to leave them out, add --restart."
            )
            annotation = []

        if "id" not in roles:
            ids = [name for name in annotation if headings.kind_of(name) is Kind.ID]
            if ids:
                roles["id"] = ids[0]
                annotation.remove(ids[0])
                log.info("%s: the rows are named by %s.", source.path, quoted(ids[0]))
        if needs_folds and not {"fold", "group", "chrom"} & set(roles):
            roles |= _locus_roles(annotation)
        arranging.log_left_out(source.path, "columns", annotation)

        not_features = {*roles.values(), *annotation, *inputs.ignore, ROW_NAMES}
        features = model_features or [name for name in source.numeric if name not in not_features]
        _check_features(source, features, not_features)

        # Where columns are known only by their numbers, a spare one may have shifted the others.
        accounted_for = {*not_features, *features}
        unused = [name for name in source.numeric if name not in accounted_for]
        if unused and source.numeric == numbered(len(source.numeric)):
            raise InputError(
                f"{source.path} has no names for its columns, and {quoted_list(unused)} would "
                "not be used. Give it the model's columns and no others. Only if the spare ones "
                f"are the last, {headings.how_to_leave_out(unused)}."
            )

        # A source may have further columns beside its matrix, which the user may expect to count.
        if model_features is None:
            accounted_for.update(source.numeric)
            if beside := [name for name in source.names if name not in accounted_for]:
                log.warning(
                    f"The features of {source.path} are its matrix, and not {quoted_list(beside)}."
                )
        return cls(roles, features)


def _find_roles(
    source: Source, inputs: ExampleInput, model_features: list[str] | None
) -> dict[str, str]:
    """Return the name of the column for each role that has one."""
    # The order of the roles is that of the columns in a stored conversion.
    roles = {role: getattr(inputs, role) for role in ("fold", "group", *_USUAL_NAMES)}
    # The source has parSMURF's separate files as columns of these names.
    if inputs.label_file:
        roles["label"] = "label"
    if inputs.fold_file:
        roles["fold"] = "fold"

    # Every column that an option names must exist.
    named_by_options = [*roles.items(), *(("ignore", name) for name in inputs.ignore)]
    for option, name in named_by_options:
        if name is not None and name not in source.names:
            raise InputError(
                f"{source.path} has no column {quoted(name)} for --{option}. "
                + _suggest(name, source.names)
            )

    # Look for the other columns under their usual names. A label or an ID is not taken from among
    # the model's features, or from the columns that are to be ignored.
    taken = {*inputs.ignore, *(model_features or ())}
    free_names = [name for name in source.names if name not in taken]
    needs_loci = inputs.cytobands or inputs.chrom or inputs.pos
    sought_roles = ("label", "id", *_LOCUS_ROLES) if needs_loci else ("label", "id")
    for role in sought_roles:
        if roles[role] is None:
            roles[role] = _usual_column(role, source.names if role in _LOCUS_ROLES else free_names)
        if roles[role] is None and role != "id" and model_features is None:
            cure = f"Name it with --{role}"
            if role == "label":
                cure += ", or give parSMURF's labels to --label-file"
            raise InputError(
                f"{source.path} has no column {role!r}. {cure}. {_suggest(role, source.names)}"
            )
    return {role: name for role, name in roles.items() if name is not None}


def _find_annotation(
    source: Source, roles: dict[str, str], ignored: Sequence[str], model_features: list[str]
) -> list[str]:
    """Return the columns without a role that are known to be no features.

    Those are the leading IDs, loci, alleles and descriptions, and a chromosome with its position
    wherever they are. A length may well be a feature, and stays one.
    """
    if isinstance(source, Examples):  # whose features were chosen when it was written
        return []
    kinds = dict(zip(source.names, headings.kinds_of(source.names), strict=True))
    has_locus = {Kind.CHROMOSOME, Kind.POSITION} <= set(kinds.values())
    taken = {*roles.values(), *ignored, *model_features, ROW_NAMES}
    found = []
    is_leading = True
    for name, kind in kinds.items():
        if name in taken:
            continue
        is_locus = has_locus and kind in (Kind.CHROMOSOME, Kind.POSITION)
        is_allele = has_locus and name.lower() in ("ref", "alt")
        is_leading = is_leading and (is_allele or kind not in (None, Kind.LENGTH))
        if is_leading or is_locus:
            found.append(name)
    return found


def _locus_roles(annotation: list[str]) -> dict[str, str]:
    """Return the roles chrom and pos if the annotation has both, and otherwise no role."""
    first_of_kind: dict[Kind | None, str] = {}
    for name, kind in zip(annotation, headings.kinds_of(annotation), strict=True):
        first_of_kind.setdefault(kind, name)
    if not {Kind.CHROMOSOME, Kind.POSITION} <= set(first_of_kind):
        return {}
    return {"chrom": first_of_kind[Kind.CHROMOSOME], "pos": first_of_kind[Kind.POSITION]}


def _usual_column(role: str, names: list[str]) -> str | None:
    """Return the name among `names` that is the most usual for a role, or None if none is usual."""
    for usual_name in _USUAL_NAMES[role]:
        for name in names:
            if name.lower() == usual_name:
                return name
    return None


def _check_features(source: Source, features: list[str], not_features: set[str]) -> None:
    """Raise if a feature is absent or has another role, or if there are none or too many."""
    present = set(source.names)
    if absent := [name for name in features if name not in present]:
        raise InputError(
            f"{source.path} lacks {len(absent):,} of the model's {len(features):,} features: "
            f"{quoted_list(absent)}. Add those columns, with NA where a value is unknown."
        )
    if both := [name for name in features if name in not_features]:
        raise UsageError(f"The model needs {quoted(both[0])} as a feature. Give it no other role.")
    if not 0 < len(features) <= MAX_FEATURES:
        raise InputError(
            f"{source.path} has {len(features):,} features, and 1 to {MAX_FEATURES:,} are allowed. "
            "Give a row for each example, and a column for each feature."
        )


def _suggest(name: str, names: list[str]) -> str:
    """Return a sentence that offers the closest of the names, or else lists a few of them."""
    close = difflib.get_close_matches(name, names[:5000], 1)
    return f"Did you mean {quoted(close[0])}?" if close else f"It has {quoted_list(names)}."


def _parse_position(cell: str) -> int:
    digits = cell.replace(",", "")  # which separate thousands
    if cell.lower() in MISSING_WORDS:
        return 0
    if not re.fullmatch(r"\d{1,15}(\.0+)?", digits):
        raise ValueError("is not a position. Give a whole number of bases, or NA.")
    return int(float(digits))


class Annotations:
    """Gathers the rows' labels and groups as small numbers, while their blocks are read.

    A group is rows that must share a fold: those that have one value in the column of folds or of
    groups, or that lie in one cytogenetic band, or else in one window of a chromosome. Unless
    needs_labels, a label may be UNKNOWN.
    """

    def __init__(self, columns: Columns, inputs: ExampleInput, needs_labels: bool) -> None:
        self._roles = columns.roles
        self._needs_labels = needs_labels
        self._is_label_named = bool(inputs.label or inputs.label_file)
        self._has_fold_file = bool(inputs.fold_file)
        self._splits_neighbours = inputs.split_neighbours
        self._bands = cytobands.Cytobands(inputs.cytobands) if inputs.cytobands else None
        self._windows = Windows()
        self._labels: list[np.ndarray] = []  # an array for each block
        self._groups: list[np.ndarray] = []  # an array for each block
        self._n_rows = 0
        self._n_without_bands = 0  # rows on a chromosome that has no bands
        # The groups that have names are numbered in the order in which they first occur.
        self.group_numbers: dict[str, int] = {}

    def add(self, block: Block) -> Block:
        """Note the labels and groups of the next block, and return that block."""
        self._n_rows += len(block.features)
        if "label" in self._roles:
            self._labels.append(self._read_column(block, "label", self._parse_label, np.uint8))
        if "fold" in self._roles:
            self._groups.append(self._read_column(block, "fold", self._parse_fold, np.uint8))
        elif "group" in self._roles:
            self._groups.append(self._read_column(block, "group", self._parse_group, np.int32))
        elif self._bands is not None:
            self._groups.append(self._find_bands(block, self._bands))
        elif set(_LOCUS_ROLES) <= set(self._roles) and not self._splits_neighbours:
            chromosomes = block.texts[self._roles["chrom"]]
            self._groups.append(self._windows.of(chromosomes, self._positions(block)))
        return block

    def finish(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Return every row's label and every row's group. Either is None if the input has none."""
        if self._bands is not None and self._n_without_bands:
            rows = counted(self._n_without_bands, "row")
            problem = f"{self._bands.path} lacks the chromosomes of {rows}"
            if self._n_without_bands == self._n_rows:
                raise InputError(f"{problem}, which is all. Check --chrom, and the species.")
            log.warning("%s; those of each share a fold.", problem)
        labels = np.concatenate(self._labels) if self._labels else None
        groups = np.concatenate(self._groups) if self._groups else None
        return labels, groups

    def _read_column(
        self, block: Block, role: str, parse: Callable[[str], int], dtype: type
    ) -> np.ndarray:
        """Return the numbers that a role's cells stand for. Each distinct cell is parsed once.

        parse refuses a cell by a ValueError, whose text continues a sentence about that cell.
        """
        cells = block.texts[self._roles[role]]
        number_of = {}
        for cell in dict.fromkeys(cells):
            try:
                number_of[cell] = parse(cell)
            except ValueError as error:
                raise self._fault(block, role, cells.index(cell), str(error)) from None
        return np.fromiter(map(number_of.__getitem__, cells), dtype, len(cells))

    def _fault(self, block: Block, role: str, row: int, complaint: str) -> InputError:
        """Return an error that says where a cell is, quotes it, and ends in the complaint."""
        name = self._roles[role]
        cell = quoted(block.texts[name][row])
        return InputError(f"{block.place(name, row)}, column {quoted(name)}: {cell} {complaint}")

    def _parse_label(self, cell: str) -> int:
        if cell.lower() in MISSING_WORDS and not self._needs_labels:
            return UNKNOWN
        number = parse_number(cell, "," in cell)
        label = _LABELS.get(cell.lower() if number is None else number)
        if label is None:
            if self._needs_labels:
                other = ""
            elif self._is_label_named:
                other = ", or give no labels"
            else:
                other = f", or {headings.how_to_leave_out([self._roles['label']])}"
            raise ValueError(f"is not a label. Write 1 for a positive and 0 for a negative{other}.")
        return label

    def _parse_group(self, cell: str) -> int:
        if cell.lower() in MISSING_WORDS:
            raise ValueError("is missing, and every row needs a value there. Give it one.")
        name = re.sub(r"^(\d+)\.0+$", r"\1", cell)  # 3.0 is the same group as 3
        return self._number_group(name)

    def _parse_fold(self, cell: str) -> int:
        fold = self._parse_group(cell)
        if fold == MOST_FOLDS:
            cure = "Use --group instead"
            if self._has_fold_file:
                cure = "Add those values to the data as a column, and give it to --group instead"
            raise ValueError(f"is a fold beyond the limit of {MOST_FOLDS}. {cure}.")
        return fold

    def _number_group(self, name: str) -> int:
        """Return the number of a group, which is the next free one if its name is new."""
        return self.group_numbers.setdefault(name, len(self.group_numbers))

    def _positions(self, block: Block) -> np.ndarray:
        """Return each row's position, which is 0 if it is missing."""
        try:
            return np.nan_to_num(np.array(block.texts[self._roles["pos"]], np.float64))
        except ValueError:
            return self._read_column(block, "pos", _parse_position, np.int64)

    def _find_bands(self, block: Block, table: cytobands.Cytobands) -> np.ndarray:
        """Return the index of each row's cytogenetic band, as int32."""
        chromosomes = block.texts[self._roles["chrom"]]
        positions = self._positions(block)
        bands = table.find(chromosomes, positions)

        is_outside = bands == cytobands.OUTSIDE
        if is_outside.any():
            row = int(is_outside.argmax())
            problem = f"is in no band of {quoted(chromosomes[row])} in {table.path}"
            cure = "Use the bands of the same assembly" if positions[row] > 0 else "Give a position"
            raise self._fault(block, "pos", row, f"{problem}. {cure}.")

        # A chromosome that the table lacks counts as one more band.
        for row_elsewhere in np.flatnonzero(bands == cytobands.ELSEWHERE):
            bands[row_elsewhere] = len(table) + self._number_group(chromosomes[row_elsewhere])
            self._n_without_bands += 1
        return bands.astype(np.int32)

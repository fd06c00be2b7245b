"""Which way round a table lies, and who its samples are."""

import functools
import itertools
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import limits, tables
from hpcgen.io.genotypes import TEXT, Samples
from hpcgen.io.markers import headings
from hpcgen.io.markers.headings import Field, Labels, key, says
from hpcgen.io.markers.layout import COLUMNS, ROWS, Dialect, Layout
from hpcgen.io.markers.maps import MarkerMap
from hpcgen.io.markers.symbols import number_in
from hpcgen.io.text import TextInMemory, TextSource, quoted

log = logging.getLogger(__name__)

_ID_COLUMNS = 8  # of the table of traits, among which its IDs are sought
_SAMPLED_NAMES = 1000
_FEWEST_MARKERS = 50  # that a table must have as columns for its shape to suggest so
_MARKER_NAME = re.compile(
    r"(rs|ss|m|mk|mrk|marker|loc|locus|v|var|variant)[._ -]?\d+.*|.*snp.*|(ax|affx|wpt)[.-]\d+"
    r"|(s\d|chr|scaffold|contig)\w*[_:.]\d{3,}.*|\w+:\d+.*|d\d+m(it)?\d+",
    re.IGNORECASE,
)
_SAMPLE_NAME = re.compile(
    r"(sample|ind|indiv|individual|line|l|s|taxa|taxon|ril|dh|animal|acc|plant|na|hg)[._ -]?\d+",
    re.IGNORECASE,
)
_CROSS_SEXES = {"0": "2", "f": "2", "female": "2", "1": "1", "m": "1", "male": "1"}  # to PLINK's


class TraitIds:
    """The columns of the table of --pheno that could be its IDs, which are read when needed."""

    def __init__(self, table: TextSource | None) -> None:
        self.table = table

    @functools.cached_property
    def columns(self) -> list[set[str]]:
        """The cells of each such column. A pipe can be read only once, so it gives none."""
        source = self.table
        if not source or not (isinstance(source, TextInMemory) or os.path.isfile(source)):
            return []
        table = tables.open_table(
            source, lambda cells: "iid" in map(key, cells), limits=limits.SAMPLE_TABLE
        )
        rows = [tables.split(line, table.separator)[:_ID_COLUMNS] for _, line in table.lines()]
        columns = [set(cells) for cells in itertools.zip_longest(*rows, fillvalue="")]
        keys = list(map(key, table.header or ()))[: len(columns)]
        if "iid" in keys:
            return [columns[keys.index("iid")]]
        # Further columns of numbers are more likely traits than IDs.
        return columns[:2] + [cells for cells in columns[2:] if not any(map(number_in, cells))]

    def count_known(self, names: Sequence[str]) -> int:
        """Return how many of some names the best of the columns has."""
        return max((len(column.intersection(names)) for column in self.columns), default=0)

    def has_consecutive_ids(self, n: int) -> bool:
        """Return whether a column's only whole numbers are n in a row, from 0 or from 1."""
        numbers = ({cell for cell in column if cell.isdecimal()} for column in self.columns)
        return any(
            len(found) == n and found == set(map(str, range(first, first + n)))
            for found in numbers
            for first in (0, 1)
        )


class Orientation(NamedTuple):
    samples_in: str  # ROWS or COLUMNS
    reason: str  # for the log; empty if nothing has settled it, and COLUMNS is only the default


def orient(
    path: Path, layout: Layout, given: str | None, trait_ids: TraitIds, marker_map: MarkerMap | None
) -> Orientation:
    """Return whether a table's samples are its rows or its columns, or raise if in doubt."""
    if layout.samples_in:
        is_plain = layout.dialect == Dialect.PLAIN
        reason = "its headings show" if is_plain else "that format has them"
        if given and given != layout.samples_in:
            raise InputError(
                f"{path} has its samples in {layout.samples_in}, as {reason}. "
                "Leave out --samples-in."
            )
        return Orientation(layout.samples_in, reason)
    if given:
        return Orientation(given, "--samples-in says")

    column_names = layout.column_labels.get(Field.NAME, [])
    row_names = layout.first_labels(Field.NAME)

    def by_other_files(rows: list[str], columns: list[str]) -> Orientation | None:
        if side := _known_side(trait_ids, rows, columns):
            return Orientation(side, f"the IDs of {trait_ids.table} show")
        if marker_map and (side := _known_side(marker_map, rows, columns)):
            return Orientation(ROWS if side == COLUMNS else COLUMNS, f"{marker_map.path} shows")
        return None

    # Names that are numbers may match by chance, so they are tried only after the corner cell.
    if found := by_other_files(_without_numbers(row_names), _without_numbers(column_names)):
        return found

    # The corner may head the names below it, but some use it to label the names beside it.
    by_corner = None
    if says(headings.SAMPLE, layout.corner):
        by_corner = ROWS
    elif says(headings.MARKER, layout.corner):
        by_corner = COLUMNS
    # lean runs from -2 to 2, and is positive if the rows' names are the more like samples'.
    lean = _sample_likeness(row_names) - _sample_likeness(column_names)
    if by_corner == ROWS and lean >= 0:
        return Orientation(ROWS, f"the corner cell {quoted(layout.corner)} says")
    if by_corner == COLUMNS and lean < 2:
        return Orientation(COLUMNS, f"the corner cell {quoted(layout.corner)} says")
    if found := by_other_files(row_names, column_names):
        return found
    if by_corner or lean > 0:
        raise _names_in_doubt(path, row_names, column_names)
    return Orientation(COLUMNS, "its names suggest" if lean < 0 else "")


def has_samples_in_rows(
    path: Path, corner: str, row_names: list[str], column_names: list[str], ids: set[str]
) -> bool:
    """Return whether a matrix of numbers has its samples in rows, or raise if it only seems to.

    ids are those of the trait, if any.
    """
    in_rows, in_columns = (ids.intersection(_without_numbers(n)) for n in (row_names, column_names))
    if in_rows or in_columns:
        return not in_columns
    lean = _sample_likeness(row_names) - _sample_likeness(column_names)
    if says(headings.SAMPLE, corner) and lean >= 0:
        return True
    if lean > (1 if says(headings.MARKER, corner) else 0):
        raise _names_in_doubt(path, row_names, column_names)
    return False


def are_in_columns(row_names: list[str], column_names: list[str], trait_ids: TraitIds) -> bool:
    """Return whether a table's names show that its samples are its columns."""
    if _sample_likeness(row_names) < _sample_likeness(column_names):
        return True
    return trait_ids.count_known(_without_numbers(column_names)) > 1


def is_usual_name(name: str) -> bool:
    """Return whether a name is of a kind that markers or samples often have."""
    return bool(_MARKER_NAME.fullmatch(name) or _SAMPLE_NAME.fullmatch(name))


def _names_in_doubt(path: Path, row_names: list[str], column_names: list[str]) -> InputError:
    sides = ("its first column is called", column_names), ("its first row is called", row_names)
    cause = " and ".join(f"{words} {quoted(names[0])}" for words, names in sides if names)
    return in_doubt(path, cause)


def check_shape(path: Path, n_rows: int, n_columns: int) -> None:
    """Raise if a table whose samples are columns by default has more columns than rows."""
    if n_columns > n_rows and n_columns >= _FEWEST_MARKERS:
        raise in_doubt(path, f"it has {n_columns:,} columns and only {n_rows:,} rows")


def in_doubt(path: Path, cause: str) -> InputError:
    """Return the error for a table that may lie either way round."""
    return InputError(
        f"It is not clear which way round {path} lies: {cause}. Give --samples-in rows if each "
        "row is a sample, or --samples-in columns if each row is a marker."
    )


def _known_side(
    source: TraitIds | MarkerMap, row_names: list[str], column_names: list[str]
) -> str | None:
    """Return ROWS or COLUMNS if another file knows the names of that side alone."""
    n_rows = source.count_known(row_names)
    n_columns = source.count_known(column_names)
    if n_rows > 1 and not n_columns:
        return ROWS
    if n_columns > 1 and not n_rows:
        return COLUMNS
    return None


def _without_numbers(names: list[str]) -> list[str]:
    return [name for name in names if not name.isdecimal()]


def _sample_likeness(names: list[str]) -> int:
    """Return 1 if most names are of a kind that samples have, -1 if markers', and otherwise 0."""
    names = names[:_SAMPLED_NAMES]
    if names[:1] == ["V1"]:  # what R calls the columns of anything
        return 0
    for pattern, likeness in (_MARKER_NAME, -1), (_SAMPLE_NAME, 1):
        if 2 * sum(bool(pattern.fullmatch(name)) for name in names) > len(names):
            return likeness
    return 0


def samples_of(
    path: Path, labels: Labels, n_samples: int, dialect: Dialect, trait_ids: TraitIds
) -> Samples:
    """Return the samples that some labels describe. Without names, they are numbered."""
    blank = [""] * n_samples
    fids = labels.get(Field.FAMILY, blank)
    iids = labels.get(Field.NAME) or _numbered_names(path, n_samples, dialect, trait_ids)
    sexes = labels.get(Field.SEX, blank)
    traits = labels.get(Field.TRAIT, blank)
    if dialect == Dialect.TRAW and all("_" in name for name in iids):
        pairs = [_fid_and_iid(name, trait_ids) for name in iids]
        fids = [fid for fid, _ in pairs]
        iids = [iid for _, iid in pairs]
    if dialect == Dialect.CROSS:
        is_as_plink = "2" in sexes  # and not as R/qtl has them, with 0 for females
        sexes = sexes if is_as_plink else [_CROSS_SEXES.get(sex.lower(), "") for sex in sexes]
        traits = ["NA" if value == "-" else value for value in traits]
    return Samples(*(np.array(cells, TEXT) for cells in (fids, iids, sexes, traits)))


def _numbered_names(path: Path, n_samples: int, dialect: Dialect, trait_ids: TraitIds) -> list[str]:
    """Return names that count from 0, or from 1 where R/qtl or the table of traits does so."""
    first = 1 if dialect == Dialect.CROSS else 0
    if dialect != Dialect.CROSS and trait_ids.columns:
        numbers = set(map(str, range(n_samples + 1)))
        ids = max((column & numbers for column in trait_ids.columns), key=len)
        if ("0" in ids) == (str(n_samples) in ids) or len(ids) < min(n_samples, 4):
            raise InputError(
                f"{path} does not name its samples, and the IDs of {trait_ids.table} do not number "
                f"them from 0 to {n_samples - 1}, or from 1 to {n_samples}. Give the genotypes as "
                "a text table that has the samples' IDs, or if each row is a sample, give "
                "--samples-in rows."
            )
        first = 0 if "0" in ids else 1
    log.info("%s does not name its samples, so they are numbered from %d.", path, first)
    return list(map(str, range(first, first + n_samples)))


def _fid_and_iid(name: str, trait_ids: TraitIds) -> tuple[str, str]:
    """Return the two parts of PLINK's FID_IID, either of which may have underscores itself."""
    splits = [(name[:i], name[i + 1 :]) for i, letter in enumerate(name) if letter == "_"]

    def rank(split: tuple[str, str]) -> tuple[int, bool]:
        fid, iid = split
        return trait_ids.count_known([iid]), fid == iid

    return max([*splits, ("", name)], key=rank)

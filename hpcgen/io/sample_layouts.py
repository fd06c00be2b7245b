"""The layout of a table of samples: its header, and what its format says of each column.

Beside plain tables, these are known:

- TASSEL's, whose header begins with <Trait>, or follows <Phenotype> and a row of types.
- Oxford's .sample, whose header is followed by a row of types.
- R/qtl's cross, whose header is followed by the markers' chromosomes, and often their positions.
  It may also be rotated, with a column for each sample.
"""

import csv
import enum
import io
import itertools
import math
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from hpcgen.io import limits, tables
from hpcgen.io.numbers import is_word, parse_number
from hpcgen.io.text import (
    TextInMemory,
    TextSource,
    chunks,
    chunks_after,
    line_batches,
    numbered_lines,
    without_compression,
)

# The top of a table is its first rows, up to these limits, but _FEWEST_TOP_ROWS at least.
_TOP_ROWS = 80
_TOP_CHARACTERS = 2**20
_FEWEST_TOP_ROWS = 6
_MOST_COMMENTS = 40  # lines that the top has room for
_COMMENT = re.compile(r"#[# ]|#$")  # and not an ID such as #17

_ID_HEADING = re.compile(
    r"<TRAIT>|I?ID|EID|F\.EID|ID_[12]|NAMES?|ROW\.NAMES"
    r"|(TAXA|TAXON|SAMPLE|LINE|ACCESSION|GENOTYPE|GID|INDIVIDUAL|IND|INDIV|SUBJECT|PARTICIPANT"
    r"|ANIMAL|STRAIN|VARIETY|CULTIVAR|CLONE|ECOTYPE)S?([ ._-]?(ID|NAME))?"
)
_CHROMOSOME = re.compile(r".*\d.*|(chr)?[IVXYZW]+", re.IGNORECASE)
_FEWEST_MARKERS = 3  # of a cross
_MOST_GENOTYPE_CODES = 16  # of a cross; a four-way cross has 14, and a code for a missing call


class Role(enum.Enum):
    """What a table's format says that a column is."""

    TRAIT = enum.auto()
    MEASURED_TRAIT = enum.auto()
    COVARIATE = enum.auto()
    FACTOR = enum.auto()  # a covariate whose values are categories
    OTHER = enum.auto()  # an ID, a call rate or a parent
    MARKER = enum.auto()


TRAIT_ROLES = Role.TRAIT, Role.MEASURED_TRAIT

_OXFORD_ROLES = {
    "0": Role.OTHER,
    "B": Role.TRAIT,
    "P": Role.MEASURED_TRAIT,
    "C": Role.COVARIATE,
    "D": Role.FACTOR,
}
_TASSEL_ROLES = {
    "taxa": Role.OTHER,
    "<use>": Role.OTHER,
    "data": Role.TRAIT,
    "covariate": Role.COVARIATE,
    "factor": Role.FACTOR,
}
_FAM_ROLES = {2: Role.OTHER, 3: Role.OTHER, 4: Role.COVARIATE, 5: Role.TRAIT}


@dataclass(frozen=True)
class Layout:
    """An open table of samples, before its IDs are found."""

    table: tables.Table  # its rows are those of the samples alone
    roles: dict[int, Role]  # by column, where the format gives them
    last_heading_line: int  # the number of the last line above those rows, or 0
    is_header_short: bool = False  # by one field, as R leaves it over row names

    @property
    def is_cross(self) -> bool:
        return Role.MARKER in self.roles.values()

    def look_ahead(self) -> Iterator[list[str]]:
        """Yield the cells of each row, unchecked, and leave the table's own rows unread."""
        rows = _split_lines(self.table.path, self.table.separator)
        return (cells for line, cells in rows if line > self.last_heading_line)


def read(path: TextSource, sample_names: Collection[str], may_be_empty: bool) -> Layout:
    """Open a table. The samples' names, if there are any, help to tell its rows from its header."""
    source = _without_long_preamble(_rereadable(path))
    table = tables.open_table(
        source, _is_certain_header, may_be_empty=may_be_empty, limits=limits.SAMPLE_TABLE
    )
    if not table.header and is_fam(path):
        return Layout(table, _FAM_ROLES if table.width > max(_FAM_ROLES) else {}, 0)

    # Find the header.
    top = _top(source, table.separator)
    rows = [cells for _, cells in top]
    if not table.header and (trait_rows := _rotated_traits(rows, sample_names)):
        return read(_transposed(source, trait_rows), sample_names, may_be_empty)
    header = table.header
    if header:
        index = [_filled(cells) for cells in rows].index(_filled(header))
    elif found := _find_header(rows, table.width, sample_names):
        index, header = found
    else:
        return Layout(table, {}, 0)

    # Read what the rows around it say of the columns, and skip those rows.
    roles, n_skipped = _roles(header, rows[:index], rows[index + 1 :])
    last_line, _ = top[index + n_skipped]
    body = chunks_after(table.chunks, last_line)
    table = replace(table, header=header, head=rows[index + n_skipped + 1 :], chunks=body)
    return Layout(table, roles, last_line, is_header_short=len(rows[index]) < len(header))


def is_fam(path: TextSource) -> bool:
    """Return whether a file is named as PLINK's lists of samples are."""
    return without_compression(str(path)).endswith((".fam", ".tfam"))


def plain_name(heading: str) -> str:
    """Return a column's name in upper case, without the # that PLINK 2 puts before the first."""
    return heading.lstrip("# ").upper()


def is_id_heading(heading: str) -> bool:
    """Return whether a heading is one of those that usually stand over IDs."""
    return bool(_ID_HEADING.fullmatch(plain_name(heading)))


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, with either decimal mark."""
    number = parse_number(cell.replace(",", "."))
    return number is not None and not math.isnan(number)


def column_of(rows: list[list[str]], column: int) -> list[str]:
    """Return a column's cells in those of the rows that are long enough."""
    return [cells[column] for cells in rows if column < len(cells)]


def _rereadable(path: TextSource) -> TextSource:
    """Return a source that can be read more than once. For a pipe, that is a copy of its text."""
    if isinstance(path, TextInMemory) or os.path.isfile(path):
        return path
    text = b"".join(chunk.data for chunk in chunks(path, limits=limits.SAMPLE_TABLE))
    return TextInMemory(str(path), text)


def _without_long_preamble(path: TextSource) -> TextSource:
    """Return a table's text, with blank lines for its comments if those would fill its top."""
    lines = numbered_lines(line_batches(path, limits=limits.SAMPLE_TABLE))
    comments = itertools.takewhile(lambda line: _COMMENT.match(line[1]), lines)
    numbers = [number for number, _ in comments]
    if len(numbers) <= _MOST_COMMENTS:
        return path
    last = numbers[-2]  # the very last may be the header
    rest = chunks_after(chunks(path, limits=limits.SAMPLE_TABLE), last)
    return TextInMemory(str(path), b"\n" * last + b"".join(chunk.data for chunk in rest))


def _split_lines(path: TextSource, separator: str) -> Iterator[tables.Row]:
    """Yield the number and the cells of each line that has any."""
    for number, line in numbered_lines(line_batches(path)):
        cells = tables.split(line, separator)
        if any(cells):
            yield number, cells


def _top(path: TextSource, separator: str) -> list[tables.Row]:
    """Return the first rows of a file, titles and header included."""
    top: list[tables.Row] = []
    n_characters = 0
    for line, cells in itertools.islice(_split_lines(path, separator), _TOP_ROWS):
        top.append((line, cells))
        n_characters += _n_characters([cells])
        if n_characters > _TOP_CHARACTERS and len(top) >= _FEWEST_TOP_ROWS:
            break
    return top


def _rotated_traits(rows: list[list[str]], sample_names: Collection[str]) -> list[list[str]]:
    """Return the rows of traits if these first rows hold all those of a rotated cross, or else [].

    In a whole cross they come before the markers, and have empty cells where those have their map.
    In a file of traits alone, one of them has the IDs.
    """
    if not rows or len(rows[0]) <= _MOST_GENOTYPE_CODES or len(set(map(len, rows))) > 1:
        return []
    if not all(is_word(cells[0]) and cells[0] not in sample_names for cells in rows):
        return []

    traits = list(itertools.takewhile(lambda cells: not cells[1], rows))
    markers = rows[len(traits) :]
    codes = {cell for cells in markers for cell in cells[3:]}
    has_markers = len(markers) >= _FEWEST_MARKERS and len(codes) <= _MOST_GENOTYPE_CODES
    if traits and has_markers and all(_CHROMOSOME.fullmatch(cells[1]) for cells in markers):
        n_map_columns = 1 if any(column_of(traits, 2)) else 2
        is_filled = all(cell for cells in traits for cell in cells[1 + n_map_columns :])
        return [[cells[0], *cells[1 + n_map_columns :]] for cells in traits] if is_filled else []

    for heading, *cells in rows:
        n_names = sum(cell in sample_names for cell in cells)
        if heading.upper() == "ID" and n_names > len(cells) / 2:
            is_whole_file = len(rows) < _TOP_ROWS and _n_characters(rows) <= _TOP_CHARACTERS
            return rows if is_whole_file else []
    return []


def _transposed(path: TextSource, rows: list[list[str]]) -> TextInMemory:
    """Return a rotated cross's traits as a table with a row for each sample."""
    text = io.StringIO()
    columns = (["NA" if cell == "-" else cell for cell in cells] for cells in rows)
    csv.writer(text, delimiter="\t").writerows(zip(*columns, strict=True))
    return TextInMemory(f"{path} (rotated)", text.getvalue().encode())


def _n_characters(rows: list[list[str]]) -> int:
    return sum(len(cell) for cells in rows for cell in cells)


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell]


def _is_certain_header(cells: list[str]) -> bool:
    return not {"IID", "<TRAIT>"}.isdisjoint(map(plain_name, cells))


def _find_header(
    rows: list[list[str]], width: int, sample_names: Collection[str]
) -> tuple[int, list[str]] | None:
    """Return the index and the headings of a header that does not name IID, if there is one.

    It lies above the first row of a known sample. Where titles could pass for it too, it is the
    last such row, though one with a usual heading for IDs comes before all others.
    """
    lower_rows = rows[len(rows) // 2 :]
    numeric_columns = [i for i in range(width) if _is_numeric(column_of(lower_rows, i))]

    candidates: dict[int, list[str]] = {}
    is_under_header = False
    is_among_values = False  # whether a row above had values, as "Year, 2020" or an unknown sample
    for index, cells in enumerate(rows):
        if _is_of_a_sample(cells, width, numeric_columns, sample_names):
            break
        if is_under_header and not cells[0]:
            continue  # a row of units, or of a cross's map
        is_under_header = False
        headings = _as_headings(cells, width)
        if not headings or _tassel_roles(cells):
            continue
        below = rows[index + 1 :]
        if _has_id_heading(headings, below) or (
            not is_among_values and _could_be_header(headings, below, numeric_columns, sample_names)
        ):
            candidates[index] = headings
            is_under_header = bool(headings[0])
        elif sample_names or not headings[0]:
            is_among_values = True
        else:
            break
    if not candidates:
        return None
    best = max(candidates, key=lambda index: (any(map(is_id_heading, candidates[index])), index))
    return best, candidates[best]


def _is_numeric(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) > sum(map(is_word, cells))


def _is_of_a_sample(
    cells: list[str], width: int, numeric_columns: list[int], sample_names: Collection[str]
) -> bool:
    """Return whether a row names a sample. A name that is a number could also be a heading."""
    fits = len(cells) >= width and not any(cells[width:])
    names = [cell for cell in (cells if fits else cells[:2]) if cell in sample_names]
    if any(map(is_word, names)):
        return True
    if not names or not cells[0] or not fits:
        return False
    return not any(is_word(cells[i]) for i in numeric_columns)


def _as_headings(cells: list[str], width: int) -> list[str] | None:
    """Return a row as a heading for each column, or None if it has not the shape of a header."""
    if len(cells) == width - 1 and all(map(is_word, cells)):
        return ["", *cells]  # R writes no heading over row names
    if len(cells) < width or any(cells[width:]):
        return None
    is_mostly_filled = 2 * len(_filled(cells[1:])) >= width - 1
    return cells[:width] if is_mostly_filled else None


def _has_id_heading(headings: list[str], below: list[list[str]]) -> bool:
    """Return whether a row has a usual heading for IDs, which is not a category of its column."""
    return any(
        is_id_heading(heading) and column_of(below, i).count(heading) < len(below) / 4
        for i, heading in enumerate(headings)
    )


def _could_be_header(
    headings: list[str],
    below: list[list[str]],
    numeric_columns: list[int],
    sample_names: Collection[str],
) -> bool:
    """Return whether a row differs from those below it as a header would."""
    if not headings[0]:
        return bool(sample_names)  # without them, it could be the short first row of a list
    if is_number(headings[0]) or any(heading in sample_names for heading in headings):
        return False
    if any(is_word(headings[i]) and headings[i][0].isalpha() for i in numeric_columns):
        return True

    # Over columns of categories, a heading is none of them.
    columns = [column_of(below, i) for i in range(len(headings))]
    has_categories = any(len(set(column)) < len(column) / 2 for column in columns)
    recurs = any(heading in column for heading, column in zip(headings, columns, strict=True))
    return has_categories and not recurs and all(map(is_word, headings))


def _roles(
    header: list[str], above: list[list[str]], below: list[list[str]]
) -> tuple[dict[int, Role], int]:
    """Return the columns' roles, and how many rows below the header are not those of samples."""
    if above and (roles := _tassel_roles(above[-1])):
        return roles, 0
    if not below:
        return {}, 0
    if roles := _tassel_roles(below[0]) or _oxford_roles(header, below):
        return roles, 1
    return _cross_roles(header, below)


def _tassel_roles(cells: list[str]) -> dict[int, Role]:
    """Return the roles in TASSEL's row of types, or none if this is another row."""
    types = [cell.lower() for cell in _filled(cells)]
    if len(types) < 2 or not set(types) <= set(_TASSEL_ROLES):
        return {}
    roles = {i: _TASSEL_ROLES[name] for i, name in enumerate(types)}
    return roles if Role.OTHER in roles.values() else {}


def _oxford_roles(header: list[str], below: list[list[str]]) -> dict[int, Role]:
    """Return the roles in a .sample file's row of types, or none if the first row is another."""
    types = below[0][: len(header)]
    if types[0] != "0" or not set(types) <= set(_OXFORD_ROLES):
        return {}
    # It could also be the row of a sample that is called 0, but then its letters would recur.
    letters = {i: name for i, name in enumerate(types) if name != "0"}
    are_types = any(set(column_of(below[1:], i)).isdisjoint("BPCD") for i in letters)
    if plain_name(header[0]) != "ID_1" and not are_types:
        return {}
    return {i: _OXFORD_ROLES[name] for i, name in enumerate(types)}


def _cross_roles(header: list[str], below: list[list[str]]) -> tuple[dict[int, Role], int]:
    """Return the roles of the markers of an R/qtl cross, and the number of its map's rows.

    Those rows are empty under the traits, which come first. Any other table has no such rows.
    """
    n_traits = next(i for i, cell in enumerate(below[0]) if cell)
    chromosomes = below[0][n_traits : len(header)]
    if not n_traits or len(chromosomes) < _FEWEST_MARKERS:
        return {}, 0
    if not all(chromosomes) or not any(map(_CHROMOSOME.fullmatch, chromosomes)):
        return {}, 0
    if any(map(is_id_heading, header[n_traits:])):
        return {}, 0

    second = below[1] if len(below) > 1 else []
    has_positions = not any(second[:n_traits]) and any(map(is_number, second[n_traits:]))
    n_map_rows = 2 if has_positions else 1
    codes = {cell for cells in below[n_map_rows:] for cell in cells[n_traits:]}
    if len(codes) > _MOST_GENOTYPE_CODES:
        return {}, 0
    return dict.fromkeys(range(n_traits, len(header)), Role.MARKER), n_map_rows

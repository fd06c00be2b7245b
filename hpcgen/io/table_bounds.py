"""Finds where a table of numbers begins and ends, among comments, titles and footnotes.

The rows of numbers are found first, since they show the separator and the width. The header is then
sought above them.
"""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hpcgen.errors import InputError
from hpcgen.io import footnotes, headings, tables, text
from hpcgen.io.footnotes import RowShape
from hpcgen.io.numbers import is_word
from hpcgen.io.numeric_tables import is_number, mostly_words
from hpcgen.io.tables import SPACES, Line, Table, trimmed
from hpcgen.io.text import Chunk, Report
from hpcgen.units import counted

log = logging.getLogger(__name__)

IsHeader = Callable[[list[str]], bool]

# GEO begins its lines with ! or ^. A # before a name and nothing but numbers begins a row.
_COMMENT = re.compile(r'"?([!^][A-Za-z]|#(?![^\s,;]*+[\s,;]++-?\d[-+.\d\s,;]*+$))')
_END_OF_SERIES = "!series_matrix_table_end"
_GCT_VERSION = re.compile(r'"?#1\.[23]"?[\s,;]*')
_GCT_SIZES = re.compile(r'("?\d{1,10}\b"?[\s,;]*){2,4}')
_VOTING_CELLS = 8  # at each end of a line, that are looked at to choose the separator
_FEW_TITLES = 25  # up to so many lines of titles leave enough rows in the head of a table
_MOST_TITLES = 1000
_LAST_ROWS = 10  # of the lines that are searched for titles, which show the shape of the rows
_MOST_ROWS_ABOVE = 10  # rows of numbers, such as the samples' ages, that may be above a header


class Gct(NamedTuple):
    """What the second line of a GCT file declares."""

    line: int  # its number
    n_rows: int
    n_columns: int  # of data
    n_annotation_columns: int  # the IDs among them


@dataclass(frozen=True)
class Bounded:
    """A table without whatever lies above and below it."""

    table: Table
    first_line: int  # the number of its header's line, or else of its first row's
    has_short_header: bool = False  # as R writes it. table.header then begins with an added "".
    gct: Gct | None = None


def open_table(path: Path, is_header: IsHeader, report: Report | None = None) -> Bounded:
    """Open a table whose rows have numbers. is_header(cells) says if a line could be its header."""
    gct, unread = _skip_preamble(path, text.chunks(path, report))
    lines, unread = tables.peek(unread if gct else _skip_long_titles(unread))
    if not lines:
        raise InputError(f"{path} is empty. Check that it was written in full.")
    if any(line.startswith(_END_OF_SERIES) for _, line in lines[:2]):
        raise InputError(
            f"{path}, line {lines[0][0]}: this series matrix has no values, as is usual for "
            "sequencing. Give the table of counts from the series' supplementary files in GEO."
        )
    splits = {
        separator: [tables.split(line, separator) for _, line in lines]
        for separator in tables.SEPARATORS
    }

    # Find the header, and the head's rows.
    shape = _shape_of_rows(splits)
    separator = shape.separator if shape else tables.likeliest_separator(splits)
    rows = splits[separator]
    if gct or not shape:
        start = 0
        header = trimmed(rows[0]) if gct or is_header(rows[0]) else None
    else:
        start, header = _Top(path, lines, rows, shape, is_header).find()
    below = rows[start + 1 :] if header else rows[start:]
    while shape and below and shape.may_be_note(below[-1]):
        below.pop()
    below = [cells for cells in below if any(cells)]

    first_line, _ = lines[start]
    if not gct and first_line > 1 and (start or header):
        log.info("%s: the table begins at line %d. The lines above are skipped.", path, first_line)

    has_short_header = False
    if header and tables.has_row_names(header, below):
        # A spreadsheet pads R's header, but it also leaves a column of totals without a heading.
        has_short_header = len(rows[start]) == len(header) or not headings.is_corner(header[0])
        header = ["", *header] if has_short_header else [*header, ""]
    width = len(header) if header else tables.common_width(below)

    last_skipped = first_line if header else first_line - 1
    body = text.chunks_after(unread, last_skipped)
    if shape:
        body = footnotes.without_footnotes(path, body, shape)
    table = Table(path, separator, header, width, below, body)
    return Bounded(table, first_line, has_short_header, gct)


def _skip_preamble(path: Path, unread: Iterator[Chunk]) -> tuple[Gct | None, Iterator[Chunk]]:
    """Skip the comments at the top, of which there may be any number, and GCT's further lines."""
    comment, unread = _take(unread, lambda _, line: bool(_COMMENT.match(line)))
    if not comment:
        return None, unread

    if _GCT_VERSION.fullmatch(comment[1]):
        sizes, unread = _take(unread, lambda i, line: i == 0 and bool(_GCT_SIZES.fullmatch(line)))
        if sizes:
            # Version 1.2 has one column of descriptions, and no row of them.
            n_rows, n_columns, *more = map(int, re.findall(r"\d+", sizes[1]))
            n_row_notes, n_column_notes = more if len(more) == 2 else (1, 0)
            header, unread = _take(unread, lambda i, _: i == 0)
            _, unread = _take(unread, lambda i, _: i < n_column_notes)
            log.info(
                "%s is GCT, with %s of annotation under its header.",
                path,
                counted(n_column_notes, "row"),
            )
            return Gct(sizes[0], n_rows, n_columns, 1 + n_row_notes), _put_back(header, unread)

    # The last comment may be the header, as QIIME's `#OTU ID` is.
    may_be_header = comment[1].lstrip('"').startswith("#")
    return None, _put_back(comment if may_be_header else None, unread)


def _skip_long_titles(unread: Iterator[Chunk]) -> Iterator[Chunk]:
    """Skip to the header, if so many titles lie above it that they would fill the table's head."""
    lines, unread = tables.peek(unread, _MOST_TITLES)
    if len(lines) <= _FEW_TITLES:
        return unread
    last = [line for _, line in lines[_FEW_TITLES:][-_LAST_ROWS:]]
    shape = _shape_of_rows(
        {key: [tables.split(line, key) for line in last] for key in tables.SEPARATORS}
    )
    if not shape:
        return unread

    # Find the first line that is as wide as a row. Between spaces, a title may be so by chance.
    def begins_table(line: Line) -> bool:
        cells = tables.split(line[1], shape.separator)
        is_as_wide = len(trimmed(cells)) >= max(3, shape.width - 1)
        return shape.is_full(cells) or (is_as_wide and shape.separator != SPACES)

    first = next((i for i, line in enumerate(lines) if begins_table(line)), 0)
    if first <= _FEW_TITLES:
        return unread
    for number, line in lines[first], lines[first - 1]:
        names = trimmed(tables.split(line, shape.separator))
        if len(names) >= shape.width - 1 and mostly_words(names[1:]):
            return (chunk for chunk in text.chunks_after(unread, number - 1) if chunk.data)
    return unread


def _take(
    unread: Iterator[Chunk], is_taken: Callable[[int, str], bool]
) -> tuple[Line | None, Iterator[Chunk]]:
    """Take lines for as long as is_taken(index, text). Return the last, and the text after it."""
    last = None
    indices = itertools.count()
    for chunk in unread:
        for number, line in zip(*chunk.lines(), strict=True):
            if not is_taken(next(indices), line):
                rest = chunk.after(number - 1) if number > chunk.first else chunk
                return last, itertools.chain([rest], unread)
            last = number, line
    return last, unread


def _put_back(line: Line | None, unread: Iterator[Chunk]) -> Iterator[Chunk]:
    if line is None:
        return unread
    number, content = line
    return itertools.chain([Chunk(number, f"{content}\n".encode())], unread)


class _Vote(NamedTuple):
    """The width at which a separator finds most numbers, and what the lines of that width have."""

    width: int
    n_lines: int
    n_numbers: int


def _shape_of_rows(splits: dict[str, list[list[str]]]) -> RowShape | None:
    """Return the shape of the lines that have numbers, or None if no separator shows any.

    A separator is judged by the lines to which it gives one width: by how many they are, and by how
    many numbers they hold. Of those that do nearly as well as the best, the first is preferred.
    """
    votes = {}
    for separator, rows in splits.items():
        n_lines = Counter[int]()
        n_numbers = Counter[int]()
        for cells in rows:
            ends = cells[:_VOTING_CELLS] + cells[_VOTING_CELLS:][-_VOTING_CELLS:]
            if len(cells) > 1 and (count := sum(map(is_number, ends))):
                n_lines[len(cells)] += 1
                n_numbers[len(cells)] += count
        if n_lines:
            _, width = max((count, width) for width, count in n_numbers.items())
            votes[separator] = _Vote(width, n_lines[width], n_numbers[width])
    if not votes:
        return None
    if ";" in votes and "," in votes and votes[","].n_numbers > votes[";"].n_numbers:
        del votes[";"]  # which are within cells, as in featureCounts' lists of exons

    most_lines = max(vote.n_lines for vote in votes.values())
    most_numbers = max(vote.n_numbers for vote in votes.values())
    separator, width = next(
        (separator, vote.width)
        for separator, vote in votes.items()
        if 2 * vote.n_lines > most_lines or 2 * vote.n_numbers > most_numbers
    )
    if separator == "\t" and _has_spaces_between_cells(splits):
        separator = SPACES
        width = len(splits[SPACES][0])
    return RowShape.of(separator, [cells for cells in splits[separator] if len(cells) == width])


def _has_spaces_between_cells(splits: dict[str, list[list[str]]]) -> bool:
    """Return whether spaces separate cells as tabs do, rather than the words of some names."""
    if not tables.mixes_tabs_and_spaces(splits):
        return False
    by_tabs = splits["\t"]
    if len(set(map(len, by_tabs))) > 1:
        return True
    corner = by_tabs[0][0]
    n_by_tabs, n_by_spaces = (sum(map(is_number, splits[key][-1])) for key in ("\t", SPACES))
    return n_by_spaces > n_by_tabs and not (" " in corner and headings.is_corner(corner))


class _Top:
    """The first lines of a file, in which the top of the table is sought."""

    def __init__(
        self,
        path: Path,
        lines: list[Line],
        rows: list[list[str]],
        shape: RowShape,
        is_header: IsHeader,
    ) -> None:
        self._path = path
        self._lines = lines
        self._rows = rows
        self._shape = shape
        self._is_header = is_header
        # The first line that is mostly numbers is the first row, or else a header of numbers.
        self._first = next((i for i, cells in enumerate(rows) if shape.is_full(cells)), len(rows))

    def find(self) -> tuple[int, list[str] | None]:
        """Return the index of the table's first line, and that line's names if it is a header."""
        index = self._header_of_words()
        if index is not None:
            return index, self._names(index)

        start = 0
        while start < self._first and self._is_title(start):
            start += 1
        for index in range(start, min(self._first + 1, len(self._rows))):
            is_top = all(self._begins_with_a_word(i) for i in range(start, index))
            if is_top and self._is_header_of_numbers(index, must_be_named=index > start):
                return index, self._names(index)
        if start:
            self._refuse_a_header_of_another_width(start - 1)
        return min(start, len(self._rows) - 1), None

    def _header_of_words(self) -> int | None:
        """Return the index of the best header among the lines that have words over the numbers."""
        found = [i for i in range(min(self._first + 1, len(self._rows))) if self._has_words(i)]
        if not any(map(self._has_corner, found)):
            # A line that is plainly the header may have rows of numbers above it, or be one.
            for i in range(self._first, min(self._first + _MOST_ROWS_ABOVE, len(self._rows))):
                is_plain = self._rows[i][0] and self._has_corner(i)
                if is_plain and (self._has_words(i) or (found and i == self._first)):
                    return i

        def merit(i: int) -> tuple[bool, bool, int, int]:
            n_words = sum(map(is_word, set(self._rows[i][:1000])))
            return self._has_corner(i), not self._is_comment(i), n_words, i

        return max(found, key=merit, default=None)

    def _names(self, index: int) -> list[str]:
        """Return a line's cells as the names of the columns."""
        names = trimmed(self._rows[index])
        is_marked = self._shape.separator == SPACES and names[0] == "#"  # as NumPy marks a header
        return names[1:] if is_marked and len(names) > self._shape.width else names

    def _has_words(self, index: int) -> bool:
        """Return whether a line could be the header, and has a word over a column of numbers."""
        shape = self._shape
        if not any(self._rows[index]):
            return False
        names = self._names(index)
        if self._is_comment(index):
            is_only_marked = names[0] == "#" and shape.separator == SPACES
            if len(names) < shape.width or (is_only_marked and 0 in shape.number_columns):
                return False
        is_short = len(names) == shape.width - 1
        if is_short and len(names) == 1 and len(self._rows[index]) > 1:  # a padded first cell
            return False
        if not shape.width - 1 <= len(names) <= shape.padded_width:
            return False
        over_numbers = shape.numbers_of(["", *names] if is_short else names)
        return any(map(is_word, over_numbers)) and self._caller_accepts(names)

    def _caller_accepts(self, names: list[str]) -> bool:
        """Return whether is_header accepts a line, without its later cells over columns of text."""
        text_columns = self._shape.text_columns - {0} if len(names) >= self._shape.width else ()
        return self._is_header([name for i, name in enumerate(names) if i not in text_columns])

    def _has_corner(self, index: int) -> bool:
        """Return whether a line begins as a header does, and its other cells are distinct names."""
        if not any(self._rows[index]):
            return False
        corner, *names = self._names(index)
        is_from_r = len(names) == self._shape.width - 2 and index == self._first - 1
        begins_well = headings.is_corner(corner) or (is_from_r and self._shape.separator == SPACES)
        return begins_well and len(set(names)) == len(names)

    def _is_header_of_numbers(self, index: int, must_be_named: bool) -> bool:
        """Return whether a line is a header although it has numbers where the rows have them."""
        shape = self._shape
        if not any(self._rows[index]):
            return False
        names = self._names(index)
        if self._is_comment(index) and len(names) < shape.width:
            return False

        # R puts quotes around names, and writes none over the rows' names.
        ends = [line.rstrip()[-1] for _, line in self._lines[index : index + 3]]
        is_quoted = len(ends) > 1 and ends[0] == '"' and '"' not in ends[1:]
        is_quoted = is_quoted and is_number(names[-1]) and len(names) - 1 not in shape.text_columns
        if len(names) == shape.width - 1 and not must_be_named:
            is_over_names = 0 in shape.text_columns and all(map(is_number, names[:1000]))
            if is_quoted or is_over_names:
                return True
        is_padded = len(names) < len(self._rows[index])  # as a row that ends in a missing value is
        least_width = shape.width if is_padded else shape.width - 1
        if not least_width <= len(names) <= shape.padded_width:
            return False
        if must_be_named and not names[0] and 0 in shape.number_columns:
            return False
        return (is_quoted and len(names) >= shape.width) or self._caller_accepts(names)

    def _is_comment(self, index: int) -> bool:
        return bool(_COMMENT.match(self._lines[index][1]))

    def _begins_with_a_word(self, index: int) -> bool:
        return is_word(next(filter(None, self._rows[index]), "blank"))

    def _is_title(self, index: int) -> bool:
        """Return whether a line could be no row, not even one with missing values."""
        cells = self._rows[index]
        if not any(cells) or self._is_comment(index) or self._shape.is_note(cells):
            return True
        has_no_place = len(cells) != self._shape.padded_width or 0 in self._shape.number_columns
        return has_no_place and self._begins_with_a_word(index) and not any(map(is_number, cells))

    def _refuse_a_header_of_another_width(self, index: int) -> None:
        """Raise if the title that is next to the rows is nearly as wide as they are."""
        names = trimmed(self._rows[index])
        width = self._shape.width
        is_near = len(names) > 1 and abs(len(names) - width) <= max(2, width // 4)
        if is_near and mostly_words(names) and not self._is_comment(index):
            number, _ = self._lines[index]
            raise InputError(
                f"{self._path}, line {number} has {len(names):,} fields, and the rows below have "
                f"{width:,}. If it is the header, give each column one name, with quotes around "
                "any that holds the separator. If it is a title, begin it with #."
            )

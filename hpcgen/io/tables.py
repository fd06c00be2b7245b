"""The plain reader of users' tables: it finds the separator and the header, and yields rows.

A table of numbers is opened by io/table_bounds.py instead, which makes the same Table.
"""

import csv
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hpcgen.errors import InputError
from hpcgen.io.limits import TABLE, Limits
from hpcgen.io.text import Chunk, TextSource, chunks, chunks_after, numbered_lines

SPACES = " "  # stands for any run of spaces and tabs
SEPARATORS = ("\t", ";", ",", SPACES)  # in order of preference

# The separator and the header are told from the head of a table: its first lines, up to these
# limits, but two long lines at least, so that a title does not take the place of the first row.
_HEAD_LINES = 60
_HEAD_CHARACTERS = 2**20
_LONG_LINE = 2**12  # characters

Line = tuple[int, str]  # its number, counted from 1, and its text
Row = tuple[int, list[str]]  # the number of its first line, and its cells


@dataclass(frozen=True)
class Table:
    """An open table, whose rows can be read once."""

    path: TextSource
    separator: str
    header: list[str] | None  # an unnamed column is called ""
    width: int  # the number of columns
    head: list[list[str]]  # the cells of the first few rows
    chunks: Iterator[Chunk]  # all the text below the header

    def lines(self) -> Iterator[Line]:
        """Yield the lines below the header that are not blank."""
        return numbered_lines(map(Chunk.lines, self.chunks))

    def rows(self, n_needed: int = 0) -> Iterator[Row]:
        """Yield each row that is not empty, or raise at one with the wrong number of cells.

        A row must have `width` cells, and any further ones must be empty. If n_needed is given, it
        must only have at least so many.
        """
        for number, cells in _rows(self.path, self.lines(), self.separator):
            if not any(cells):
                continue
            is_too_short = len(cells) < (n_needed or self.width)
            if is_too_short or (not n_needed and any(cells[self.width :])):
                raise self._wrong_width(number, len(cells))
            yield number, cells

    def _wrong_width(self, number: int, n_cells: int) -> InputError:
        other_cure = "If the line is a title or a note, or gives units, delete it."
        if n_cells >= self.width:
            cure = f"Put quotes around any value that holds the separator. {other_cure}"
        elif number == 1:
            cure = "Remove any lines above the table, or write NA for a missing value."
        else:
            cure = f"Write NA for a missing value. {other_cure}"
        return InputError(
            f"{self.path}, line {number} has {n_cells} fields where {self.width} "
            f"are expected. {cure}"
        )


def open_table(
    path: TextSource,
    is_header: Callable[[list[str]], bool],
    may_be_empty: bool = False,
    usual_width: int | None = None,
    limits: Limits = TABLE,
) -> Table:
    """Open a table, and find its separator and its header from its first lines.

    is_header(cells) says whether a line could be the header. Any of the first lines may be, and
    those above it are skipped. With no header, all lines are rows. If tabs give each of the first
    lines usual_width cells, tabs are taken for the separator, and spaces are then text.
    """
    head, all_chunks = peek(chunks(path, limits=limits))
    if not head and not may_be_empty:
        raise InputError(f"{path} is empty. Check that it was written in full.")

    # Split the head in every way, and choose the separator that holds if no header is found.
    splits = {separator: [split(text, separator) for _, text in head] for separator in SEPARATORS}
    is_tabbed = {len(trimmed(cells)) for cells in splits["\t"]} == {usual_width}
    separator = "\t" if is_tabbed else likeliest_separator(splits)

    found = _find_header(splits, len(head), is_header)

    if found:
        index, separator = found
        header_line = head[index][0]
        below = splits[separator][index + 1 :]
        header = trimmed(splits[separator][index])
        if has_row_names(header, below):
            header = ["", *header]
        width = len(header)
    else:
        header_line = 0
        below = splits[separator]
        header = None
        width = common_width(below)

    first_rows = [cells for cells in below if any(cells)]
    body = chunks_after(all_chunks, header_line)
    return Table(path, separator, header, width, first_rows, body)


def _find_header(
    splits: dict[str, list[list[str]]], n_lines: int, is_header: Callable[[list[str]], bool]
) -> tuple[int, str] | None:
    """Return the index and the separator of the best header in the first n_lines, if there is one.

    splits has the cells of each line of the head, by separator. A title may pass for a header too,
    but the rows below it do not have its width. So the header that they fit best wins.
    """
    best = None
    least_misfit = math.inf
    for index in range(n_lines):
        for separator, rows in splits.items():
            cells = rows[index]
            if is_header(cells) and (len(cells) > 1 or separator == SPACES):
                misfit = _misfit(cells, rows[index + 1 :])
                if misfit < least_misfit:
                    best = index, separator
                    least_misfit = misfit
    return best


def peek(unread: Iterator[Chunk], n_lines: int = _HEAD_LINES) -> tuple[list[Line], Iterator[Chunk]]:
    """Return the head of a table, and an iterator that still has all its lines."""
    head: list[Line] = []
    seen = []
    n_characters = 0
    n_long_lines = 0
    for chunk in unread:
        numbers, lines = chunk.lines()
        if lines:
            seen.append(chunk)
        for number, line in zip(numbers, lines, strict=True):
            if len(head) >= n_lines or (n_characters > _HEAD_CHARACTERS and n_long_lines >= 2):
                return head, itertools.chain(seen, unread)
            head.append((number, line))
            n_characters += len(line)
            n_long_lines += len(line) > _LONG_LINE
    return head, iter(seen)


def split(line: str, separator: str) -> list[str]:
    """Return the cells of one line, without their quotes or the spaces around them."""
    if '"' not in line:
        if separator == SPACES:
            return line.split()
        return [cell.strip() for cell in line.split(separator)]
    if separator == SPACES:
        line = line.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell of absurd length
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def _rows(path: TextSource, lines: Iterator[Line], separator: str) -> Iterator[Row]:
    """Yield the rows of some lines. A quoted cell may go on over line ends, which become spaces."""
    for number, line in lines:
        is_open = _ends_inside_quotes(line, separator)
        while is_open:
            following = next(lines, None)
            if not following or len(line) > csv.field_size_limit():
                raise InputError(
                    f"{path}, line {number} opens a quote that is never closed. Close it."
                )
            _, next_line = following
            line = f"{line.rstrip()} {next_line}"
            is_open = '"' not in next_line or _ends_inside_quotes(line, separator)
        yield number, split(line, separator)


def _ends_inside_quotes(line: str, separator: str) -> bool:
    """Return whether a line ends within a quoted cell. A quote inside a cell (5" tall) is text."""
    if line.count('"') % 2 == 0:
        return False
    # Add a cell, and see whether an open quote swallows it.
    return split(f"{line.rstrip()}{separator}end", separator)[-1] != "end"


def trimmed(cells: list[str]) -> list[str]:
    """Return the cells without the empty ones at their end."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return cells if width == len(cells) else cells[:width]


def common_width(rows: list[list[str]]) -> int:
    """Return the commonest number of cells, less the last columns if they are empty throughout."""
    counts = Counter(len(cells) for cells in rows if any(cells))
    if not counts:
        return 0
    commonest = max(counts, key=lambda width: (counts[width], width))
    return min(commonest, max(len(trimmed(cells)) for cells in rows))


def has_row_names(header: list[str], below: list[list[str]]) -> bool:
    """Return whether the header lacks a cell for a first column of row names, as R writes it."""
    return common_width(below) == len(header) + 1 and all(
        len(cells) != len(header) for cells in below
    )


def _misfit(header: list[str], below: list[list[str]]) -> float:
    """Return about the fraction of the rows below that could not belong to this header."""
    names = trimmed(header)
    width = len(names) + 1 if has_row_names(names, below) else len(names)
    rows = [cells for cells in below if any(cells)]
    n_misfits = sum(len(cells) < width or any(cells[width:]) for cells in rows)
    # Half a misfit is added, so that of two headers that fit, the one with more rows wins.
    return (n_misfits + 0.5) / (len(rows) + 1)


def likeliest_separator(splits: dict[str, list[list[str]]]) -> str:
    """Return the first of SEPARATORS that gives the head several columns, or else SPACES."""
    for separator in SEPARATORS:
        if common_width(splits[separator]) > 1:
            if separator == "\t" and mixes_tabs_and_spaces(splits):
                return SPACES
            return separator
    return SPACES


def mixes_tabs_and_spaces(splits: dict[str, list[list[str]]]) -> bool:
    """Return whether spaces separate cells as well as tabs, which PLINK allows.

    The sign is that they make every row equally wide, and some row wider than tabs alone do.
    """
    widths = {len(cells) for cells in splits[SPACES]}
    return len(widths) == 1 and min(widths) > min(map(len, splits["\t"]))

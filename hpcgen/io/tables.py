"""The one reader of users' tables: it finds the separator and the header, and yields rows."""

import csv
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hpcgen.errors import InputError
from hpcgen.io.limits import TABLE, Limits
from hpcgen.io.text import Chunk, Report, chunks, each_line

SPACES = " "  # stands for any run of spaces and tabs
SEPARATORS = ("\t", ";", ",", SPACES)
_SNIFFED_LINES = 60
_SNIFFED_CHARACTERS = 2**20  # but two lines at least

Line = tuple[int, str]
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    path: Path
    separator: str
    header: list[str] | None  # an unnamed column is called ""
    width: int
    head: list[list[str]]  # the cells of the first few rows
    chunks: Iterator[Chunk]  # all below the header, to be read once

    def lines(self) -> Iterator[Line]:
        return each_line(map(Chunk.lines, self.chunks))

    def rows(self, n_needed: int = 0) -> Iterator[Row]:
        """Each line's number and cells: `width` of them, or with n_needed, at least so many."""
        for number, cells in _rows(self.path, self.lines(), self.separator):
            if not any(cells):
                continue
            if len(cells) < (n_needed or self.width) or (not n_needed and any(cells[self.width :])):
                cure = (
                    "Write NA for a missing value."
                    if len(cells) < self.width
                    else "Put quotes around any value that holds the separator."
                )
                if number == 1 and len(cells) < self.width:
                    cure = "Remove any lines above the table, or write NA for a missing value."
                raise InputError(
                    f"{self.path}, line {number} has {len(cells)} fields where {self.width} "
                    f"are expected. {cure}"
                )
            yield number, cells


def open_table(
    path: Path,
    is_header: Callable[[list[str]], bool],
    has_titles: bool = True,
    may_be_empty: bool = False,
    report: Report | None = None,
    usual_width: int | None = None,
    limits: Limits = TABLE,
) -> Table:
    """If it has_titles, lines above the one that is_header are skipped. With none, all are rows.

    If tabs give every row the usual_width, then spaces are text.
    """
    head, everything = _peek(chunks(path, report, limits))
    if not head and not may_be_empty:
        raise InputError(f"{path} is empty. Check that it was written in full.")
    splits = {separator: [split(text, separator) for _, text in head] for separator in SEPARATORS}

    def table(separator: str, header: list[str] | None, width: int, first: int) -> Table:
        header_line = head[first - 1][0] if first else 0
        below = (c.after(header_line) if c.first <= header_line else c for c in everything)
        rows = [cells for cells in splits[separator][first:] if any(cells)]
        return Table(path, separator, header, width, rows, below)

    # A title may pass for a header too, but the rows below it do not have its width.
    is_tabbed = {len(_trimmed(cells)) for cells in splits["\t"]} == {usual_width}
    separator = "\t" if is_tabbed else _likeliest_separator(splits)
    headers = [
        (_misfit(rows[i], rows[i + 1 :]), i, candidate)
        for i in range(len(head) if has_titles else 1)
        for candidate, rows in (splits if has_titles else {separator: splits[separator]}).items()
        if is_header(rows[i]) and (len(rows[i]) > 1 or candidate == SPACES)
    ]
    if not headers:
        return table(separator, None, _width(splits[separator]), 0)

    _, i, separator = min(headers, key=lambda header: header[0])
    header, below = _trimmed(splits[separator][i]), splits[separator][i + 1 :]
    if _has_row_names(header, below):
        header = ["", *header]
    return table(separator, header, len(header), i + 1)


def _peek(unread: Iterator[Chunk]) -> tuple[list[Line], Iterator[Chunk]]:
    """The first few lines, and all the chunks still."""
    head: list[Line] = []
    seen, size = [], 0
    for chunk in unread:
        numbers, lines = chunk.lines()
        if lines:
            seen.append(chunk)
        for number, line in zip(numbers, lines, strict=True):
            if len(head) >= (2 if size > _SNIFFED_CHARACTERS else _SNIFFED_LINES):
                return head, itertools.chain(seen, unread)
            head.append((number, line))
            size += len(line)
    return head, iter(seen)


def split(line: str, separator: str) -> list[str]:
    """The cells of one line, without quotes or the spaces around them."""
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


def _rows(path: Path, lines: Iterator[Line], separator: str) -> Iterator[Row]:
    for number, line in lines:
        # A quoted cell may go on over line ends; a quote inside a cell (5" tall) is text.
        is_open = _ends_inside_quotes(line, separator)
        while is_open:
            following = next(lines, None)
            if not following or len(line) > csv.field_size_limit():
                raise InputError(
                    f"{path}, line {number} opens a quote that is never closed. Close it."
                )
            line = f"{line.rstrip()} {following[1]}"
            is_open = '"' not in following[1] or _ends_inside_quotes(line, separator)
        yield number, split(line, separator)


def _ends_inside_quotes(line: str, separator: str) -> bool:
    if not line.count('"') % 2:
        return False
    return split(f"{line.rstrip()}{separator}end", separator)[-1] != "end"


def _trimmed(cells: list[str]) -> list[str]:
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return cells if width == len(cells) else cells[:width]


def _width(rows: list[list[str]]) -> int:
    """The commonest number of cells, less the last columns if they are empty throughout."""
    widths = Counter(len(cells) for cells in rows if any(cells))
    if not widths:
        return 0
    usual = max(widths, key=lambda width: (widths[width], width))
    return min(usual, max(len(_trimmed(cells)) for cells in rows))


def _has_row_names(header: list[str], below: list[list[str]]) -> bool:
    """R's write.table gives the column of row names no cell in the header."""
    return _width(below) == len(header) + 1 and all(len(c) != len(header) for c in below)


def _misfit(header: list[str], below: list[list[str]]) -> float:
    """The share of the rows below that could not belong to this header."""
    width = len(_trimmed(header))
    width += _has_row_names(_trimmed(header), below)
    rows = [cells for cells in below if any(cells)]
    misfits = sum(len(cells) < width or any(cells[width:]) for cells in rows)
    return (misfits + 0.5) / (len(rows) + 1)


def _likeliest_separator(splits: dict[str, list[list[str]]]) -> str:
    by_spaces = splits[SPACES]
    for separator in SEPARATORS:
        if _width(splits[separator]) > 1:
            # PLINK takes a mixture of tabs and spaces, in which every row is equally wide.
            widths = {len(cells) for cells in splits[separator]}
            is_even = len({len(cells) for cells in by_spaces}) == 1
            if separator == "\t" and is_even and len(by_spaces[0]) > min(widths):
                return SPACES
            return separator
    return SPACES

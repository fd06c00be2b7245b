"""The first lines of a table of genotypes, which show its separator and what a call looks like."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from hpcgen.errors import InputError
from hpcgen.io import tables, text
from hpcgen.io.markers.symbols import is_no_call, number_in
from hpcgen.io.request import Request
from hpcgen.io.text import Chunk, TextSource

NUMBER = "number"
LETTER = "letter"
PAIR = "pair"

_HEAD_LINES = 100
_LONG_LINE = 2**14  # characters. A few lines of that length are enough.
_HEAD_LONG_LINES = 6
_MOST_HEAD_CHARACTERS = 2**26
_SAMPLED_CELLS = 400  # of a row or a column, that are looked at to tell what it holds
_SECOND_CELL_EMPTY = re.compile(r"[^,;\t]+([,;\t])(\"\")?\1")  # as in a trait of R/qtl's csvr
_PAIR = re.compile(r"[A-Za-z+-]{2}|[A-Za-z+-]+[/:|][A-Za-z+-]+|[A-Za-z] [A-Za-z]|\d[/|]\d")


class Head:
    """An open table, whose first rows have been split.

    titles has the lines above the table. rows has the others, of which the first may be a header.
    """

    def __init__(self, source: TextSource, request: Request) -> None:
        self.source = source
        self.path = Path(str(source))  # for messages
        lines, self._chunks = _peek(text.chunks(source, request.report))
        self.separator = _separator([line for _, line in lines])
        rows = [(number, tables.split(line, self.separator)) for number, line in lines]
        rows = [(number, cells) for number, cells in rows if any(cells)]
        if not rows:
            raise InputError(f"{source} is empty. Check that it was written in full.")
        self.width = _width([cells for _, cells in rows])

        # The cells at the end of the last rows are nearly always calls.
        n_sampled = min(_SAMPLED_CELLS // 10, max(1, self.width // 2))
        last_rows = rows[max(len(rows) // 2, len(rows) - 10) :]
        self.typical_cells = [
            cell for _, cells in last_rows for cell in cells[self.width - n_sampled : self.width]
        ]
        self.shape = commonest_shape(self.typical_cells)
        self._codes = set(filter(None, request.options.codes))
        if not self.shape:  # the codes are none that we know
            self._codes.update(self.typical_cells)

        start = next((i for i, (_, cells) in enumerate(rows) if self._is_in_table(cells)), 0)
        self.titles = rows[:start]
        self.rows = rows[start:]

    def mostly_calls(self, cells: Sequence[str]) -> bool:
        """Return whether most of the cells that are not missing look like the table's calls."""
        stride = len(cells) // _SAMPLED_CELLS + 1
        present = Counter(cell for cell in cells[::stride] if not is_no_call(cell))
        if self.shape in (LETTER, PAIR):
            del present["0"]
        n_calls = sum(count for cell, count in present.items() if self._is_call(cell))
        return not present or 2 * n_calls > present.total()

    def column(self, index: int, n_above: int) -> list[str]:
        """Return the cells of one column, below the first n_above rows."""
        return [cells[index] for _, cells in self.rows[n_above:] if index < len(cells)]

    def cells(self, index: int) -> list[str]:
        """Return the cells of one row, or raise unless it has the table's width."""
        number, cells = self.rows[index]
        if len(cells) < self.width or any(cells[self.width :]):
            raise InputError(
                f"{self.path}, line {number} has {len(cells):,} fields where {self.width:,} are "
                "expected. Give every line a field for each column, and NA for a missing call."
            )
        return cells[: self.width]

    def header(self) -> list[str]:
        """Return the first row as a header. R leaves out the cell over its row names."""
        _, cells = self.rows[0]
        is_shorter = len(cells) < max(self.width, len(self.rows[-1][1]))
        if is_shorter and cells[0] and _filled_width(cells) == self.width - 1:
            return ["", *cells[: self.width - 1]]
        return self.cells(0)

    def body(self, n_above: int) -> tables.Table:
        """Return the table below the first n_above rows. This can be done once."""
        above = self.titles + self.rows[:n_above]
        last = above[-1][0] if above else 0
        chunks = text.chunks_after(self._chunks, last)
        first_rows = [cells for _, cells in self.rows[n_above:]]
        return tables.Table(self.path, self.separator, None, self.width, first_rows, chunks)

    def rows_without_second_cell(self) -> Iterator[tables.Row]:
        """Yield the rows whose second cell is empty: of a whole file, or of the head of a pipe."""
        if not (isinstance(self.source, Path) and self.source.is_file()):
            yield from (row for row in self.rows if row[1][1:2] == [""])
            return
        for number, line in text.numbered_lines(text.line_batches(self.source)):
            if number >= self.rows[0][0] and _SECOND_CELL_EMPTY.match(line):
                yield number, tables.split(line, self.separator)

    def is_wide(self, cells: list[str]) -> bool:
        """Return whether a line fills over half of the table's width, as a title seldom does."""
        return 2 * (len(cells) - cells.count("")) > self.width

    def _is_in_table(self, cells: list[str]) -> bool:
        """Return whether a line is a header or a row, rather than a title or a comment."""
        # These lines are Flapjack's settings, which may have a cell for each marker.
        if cells[0].startswith("# fj"):
            return False
        fits = len(cells) >= self.width - 1 and not any(cells[self.width :])
        if fits and self.is_wide(cells):
            return True
        # A row of calls may be ragged, or nearly empty.
        rest = cells[1:]
        return (fits or self.is_wide(cells)) and any(rest) and self.mostly_calls(rest)

    def _is_call(self, cell: str) -> bool:
        if cell in self._codes:
            return True
        shape = _shape(cell)
        return shape is not None and (shape == NUMBER) == (self.shape == NUMBER)


def commonest_shape(cells: Sequence[str]) -> str | None:
    """Return NUMBER, LETTER or PAIR for the commonest kind of cell, or None if that is no call."""
    shapes = Counter[str | None]()
    for cell, count in Counter(cells).items():
        if not is_no_call(cell):
            # A zero says less than other cells, since among letters it is a missing call.
            shapes[_shape(cell)] += count if cell == "0" else 4 * count
    return shapes.most_common(1)[0][0] if shapes else NUMBER


def _shape(cell: str) -> str | None:
    number = number_in(cell)
    if number is not None:
        return NUMBER if -1 <= number <= 2 else None
    if len(cell) == 1:
        return LETTER
    return PAIR if _PAIR.fullmatch(cell) else None


def _peek(unread: Iterator[Chunk]) -> tuple[list[tables.Line], Iterator[Chunk]]:
    """Return the first lines of a table, and an iterator that still has all of them."""
    lines: list[tables.Line] = []
    seen = []
    n_lines = n_long_lines = n_characters = 0
    is_among_traits = True  # which R/qtl's csvr has above its calls, in any number
    for chunk in unread:
        seen.append(chunk)
        for number, line in zip(*chunk.lines(), strict=True):
            lines.append((number, line))
            n_characters += len(line)
            is_among_traits = is_among_traits and bool(_SECOND_CELL_EMPTY.match(line))
            if not is_among_traits or n_characters > _MOST_HEAD_CHARACTERS:
                n_lines += 1
                n_long_lines += len(line) > _LONG_LINE
            if n_lines == _HEAD_LINES or n_long_lines == _HEAD_LONG_LINES:
                return lines, itertools.chain(seen, unread)
    return lines, iter(seen)


def _separator(lines: list[str]) -> str:
    """Return the first separator that cuts the last lines about as finely as any other does.

    Decimal commas, or calls such as `A G`, at most double the number of pieces.
    """
    last_lines = lines[max(len(lines) // 2, len(lines) - 3) :]
    widths = {
        separator: [
            len(line.split()) if separator == tables.SPACES else 1 + line.count(separator)
            for line in last_lines
        ]
        for separator in tables.SEPARATORS
    }
    most = max(map(sum, widths.values()))
    for separator, counts in widths.items():
        if sum(counts) > len(counts) and 2 * sum(counts) > most:
            if separator == "\t" and _mixes_tabs_and_spaces(lines):
                break
            return separator
    return tables.SPACES


def _mixes_tabs_and_spaces(lines: list[str]) -> bool:
    """Return whether spaces make all the lines equally wide, and some wider than tabs alone do."""
    if not any(" " in line for line in lines):
        return False
    widths = {len(line.split()) for line in lines}
    return len(widths) == 1 and min(widths) > min(1 + line.count("\t") for line in lines)


def _filled_width(cells: list[str]) -> int:
    """Return the number of cells up to the last that is not empty."""
    return next((len(cells) - i for i, cell in enumerate(reversed(cells)) if cell), 0)


def _width(rows: list[list[str]]) -> int:
    """Return the commonest number of cells, less the last columns if they are empty throughout."""
    counts = Counter(map(len, rows))
    commonest = max(counts, key=lambda width: (counts[width] * width, width))
    return min(commonest, max(map(_filled_width, rows)))

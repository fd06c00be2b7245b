"""Tells a table's rows of numbers from the notes around them, and drops the notes at its end."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hpcgen.io import tables
from hpcgen.io.numbers import is_word
from hpcgen.io.numeric_tables import is_number
from hpcgen.io.tables import SPACES
from hpcgen.io.text import Chunk, quoted

log = logging.getLogger(__name__)

_EDGE_COLUMNS = 24  # at each end of a row, that are looked at
_MOST_NOTES = 200  # lines in one chunk
_MOST_HELD_CHUNKS = 32
_GLANCE_BYTES = 2**10  # of a line, in which most rows show their numbers

_LABELLED = re.compile(r"(notes?|sources?|legend|abbreviations?)\b.*|.*:", re.I)  # "Exported:"
_MARKED = re.compile(r"[!#^*†‡§©].*|.*: .*")


@dataclass(frozen=True)
class RowShape:
    """What the first rows of a table are like. Only the columns near its edges are classed."""

    separator: str
    width: int  # without the columns at the end that are empty throughout
    padded_width: int  # with them
    number_columns: list[int]
    text_columns: set[int]
    most_spaces: int  # in the first cell of a row

    @classmethod
    def of(cls, separator: str, lines: list[list[str]]) -> "RowShape":
        """Return the shape of the rows among some lines of one width, which may include titles."""
        padded_width = len(lines[0])
        edges = [*range(padded_width)[:_EDGE_COLUMNS]]
        edges += range(padded_width)[_EDGE_COLUMNS:][-_EDGE_COLUMNS:]
        rows = [cells for cells in lines if any(is_number(cells[i]) for i in edges)] or lines

        # The first of these may be a header, so it has no say if there are others.
        rows = rows[1:] or rows
        number_columns = []
        text_columns = set()
        for i in edges:
            cells = [row[i] for row in rows[-20:]]
            n_words = sum(map(is_word, cells))
            n_numbers = sum(map(is_number, cells))
            if n_words > n_numbers:
                text_columns.add(i)
            elif any(cells):
                number_columns.append(i)
        width = max(len(tables.trimmed(cells)) for cells in lines)
        most_spaces = max(cells[0].count(" ") for cells in rows)
        return cls(separator, width, padded_width, number_columns, text_columns, most_spaces)

    def numbers_of(self, cells: list[str]) -> list[str]:
        """Return those of a line's cells that are where the rows have numbers."""
        return [cells[i] for i in self.number_columns if i < len(cells)]

    def n_values(self, cells: list[str]) -> int:
        """Return how many numbers, or words such as NA, a line has where the rows have them."""
        return sum(bool(cell) and not is_word(cell) for cell in self.numbers_of(cells))

    def fits(self, cells: list[str]) -> bool:
        """Return whether a line is as wide as a row."""
        return len(cells) >= self.width and not any(cells[self.padded_width :])

    def is_full(self, cells: list[str]) -> bool:
        """Return whether a line is as wide as a row, and has most of a row's values."""
        return self.fits(cells) and 2 * self.n_values(cells) > len(self.number_columns)

    def is_note(self, cells: list[str]) -> bool:
        """Return whether a line is plainly a note, rather than a row that is sparse or damaged."""
        first = next(filter(None, cells), "")
        if not is_word(first) or self.is_full(cells):
            return False
        n_values = self.n_values(cells)
        if _LABELLED.fullmatch(first):
            return True
        if _MARKED.fullmatch(first):
            return not n_values or not self.fits(cells)
        if self.separator == SPACES:
            n_more_words = sum(map(is_word, cells[:100])) - len(self.text_columns)
            return not self.fits(cells) and n_more_words >= 2
        return not n_values and first.count(" ") > self.most_spaces

    def may_be_note(self, cells: list[str]) -> bool:
        """Return whether a line is a note, or would be one below a blank line or another note."""
        return not self.n_values(cells) or self.is_note(cells)


def without_footnotes(path: Path, chunks: Iterator[Chunk], shape: RowShape) -> Iterator[Chunk]:
    """Yield a table's text, but for the notes at its end.

    Lines that may be notes are held back until a row follows them, or the text ends.
    """
    held: list[Chunk] = []
    for chunk in chunks:
        end = _end_of_rows(chunk.data, shape)
        if end or len(held) >= _MOST_HELD_CHUNKS:
            yield from held
            held = []
        if end:
            yield chunk if end == len(chunk.data) else Chunk(chunk.first, chunk.data[:end])
        if end < len(chunk.data):
            held.append(Chunk(chunk.first + chunk.data.count(b"\n", 0, end), chunk.data[end:]))

    # Of the last lines, those before the first plain note or blank line are rows without values.
    is_after_blank = False
    for chunk in held:
        for number, line in enumerate(chunk.data.decode().splitlines(), chunk.first):
            cells = tables.split(line, shape.separator)
            if not any(cells):
                is_after_blank = True
            elif is_after_blank or shape.is_note(cells):
                note = quoted(next(filter(None, cells)))
                log.info("%s: the table ends before the note in line %d, %s.", path, number, note)
                return
            else:
                yield Chunk(number, f"{line}\n".encode())


def _end_of_rows(data: bytes, shape: RowShape) -> int:
    """Return where the lines that may be notes begin, at the end of some text."""
    end = len(data)
    for _ in range(_MOST_NOTES):
        start = data.rfind(b"\n", 0, max(0, end - 1)) + 1
        if not end or _is_row(data[start:end], shape):
            break
        end = start
    return end


def _is_row(line: bytes, shape: RowShape) -> bool:
    # To split a whole long line would cost more than to parse its chunk.
    if len(line) > _GLANCE_BYTES:
        first_cells = tables.split(line[:_GLANCE_BYTES].decode(errors="ignore"), shape.separator)
        if 2 * shape.n_values(first_cells) > _EDGE_COLUMNS:
            return True
    return not shape.may_be_note(tables.split(line.decode(), shape.separator))

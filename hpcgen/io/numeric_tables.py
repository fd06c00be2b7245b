"""Large tables of numbers, read in blocks.

A chunk of lines is parsed in one of two ways. The plain reader of io/tables.py defines what a table
means, and words every complaint. A kernel is many times quicker, and is tried first: it splits
regular lines, and converts decimals of up to 15 digits. It leaves any other cell, such as NA or
the 17 digits that pandas writes, to Arrow. If either balks, the chunk goes to the plain reader.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import tables
from hpcgen.io.numbers import MISSING_WORDS, has_decimal_commas, is_word, parse_number
from hpcgen.io.text import Chunk, quoted
from hpcgen.kernels import parsing

_SAMPLED_CELLS = 1000  # of a row or a column, that are looked at to tell what it holds

# Some rows' names, if they have any, and their values: float64 (rows, columns), NaN if missing.
Block = tuple[list[str] | None, np.ndarray]
# The cells of the columns of text in one list, row by row, and the other columns' values as above.
Cells = tuple[list[str], np.ndarray]


class MixedTable:
    """A table of numbers that may also have columns of text. is_text has a bool for each column."""

    def __init__(self, table: tables.Table, is_text: np.ndarray) -> None:
        self.table = table
        self._is_text = is_text
        self._text_columns = np.flatnonzero(is_text).tolist()
        self._number_columns = np.flatnonzero(~is_text).tolist()

        sampled_columns = self._number_columns[:_SAMPLED_CELLS]
        cells = (row[i] for row in table.head for i in sampled_columns if i < len(row))
        may_have_commas = table.separator != "," and any("," in "".join(row) for row in table.head)
        self._has_commas = may_have_commas and has_decimal_commas(cells, table.separator)

    def cells(self, chunk: Chunk) -> Cells:
        """Return the texts and the numbers of one of the table's chunks."""
        return self.parse_by_kernel(chunk) or self.parse_plainly(chunk)

    def rows(self, chunk: Chunk) -> Iterator[tables.Row]:
        """Yield the rows of one of the table's chunks, as the plain reader splits them."""
        return replace(self.table, chunks=iter([chunk])).rows()

    def parse_plainly(self, chunk: Chunk) -> Cells:
        """Return a chunk's cells by the plain reader, or raise at the first fault."""
        texts: list[str] = []
        rows = []
        for line, cells in self.rows(chunk):
            texts += [cells[i] for i in self._text_columns]
            values = self._numbers([cells[i] for i in self._number_columns])
            if values is None:
                column = next(i for i in self._number_columns if self._number(cells[i]) is None)
                fault = self._describe_fault(column, quoted(cells[column]))
                raise InputError(f"{self.table.path}, line {line}, {fault}")
            rows.append(values)
        return texts, np.reshape(rows, (len(rows), len(self._number_columns)))

    def parse_by_kernel(self, chunk: Chunk) -> Cells | None:
        """Return a chunk's cells by the kernel, or None if the chunk needs the plain reader."""
        data = chunk.data if chunk.data.endswith(b"\n") else chunk.data + b"\n"
        decimal_mark = "," if self._has_commas else "."
        marks = parsing.Marks(ord(self.table.separator), ord(decimal_mark))
        n_ended = data.count(b"\n") if chunk.n_ended is None else chunk.n_ended
        cells = parsing.split_cells(data, n_ended + 1, marks, self._is_text)
        if cells is None:
            return None

        # Fill in the cells that the kernel did not convert.
        if len(cells.other_places):
            others = _convert_by_arrow(cells.others, decimal_mark)
            if others is None or len(others) != len(cells.other_places):
                return None
            cells.values.reshape(-1)[cells.other_places] = others
            if np.isnan(cells.values).all(axis=1).any():  # separators alone make no row
                return None
        return _stripped_lines(cells.names), cells.values

    def _numbers(self, cells: list[str]) -> np.ndarray | None:
        """Return cells as float64, or None if one is neither a number nor a missing value."""
        meanings = {cell: self._number(cell) for cell in set(cells)}
        if None in meanings.values():
            return None
        return np.array(list(map(meanings.__getitem__, cells)), np.float64)

    def _number(self, text: str) -> float | None:
        """Return a cell's number, NaN if it is a missing value, or None if it is neither."""
        # Decimal commas may first show below the rows that were looked at.
        return parse_number(text, self._has_commas or (self.table.separator == ";" and "," in text))

    def _describe_fault(self, column: int, cell: str) -> str:
        """Return the end of the message for a cell that is not a number."""
        return f"column {1 + column}: {cell} is not a finite number. Correct it, or write NA."


def _stripped_lines(data: np.ndarray) -> list[str]:
    """Return the lines in an array of UTF-8 bytes, each of which ends in LF, without end spaces."""
    lines = str(data.data, "utf-8").split("\n")
    lines.pop()
    # Bytes beyond ASCII are negative here. Most names have none of those, and no space to strip.
    n_unprinted = np.count_nonzero(data.view(np.int8) <= ord(" "))
    return lines if n_unprinted == len(lines) else list(map(str.strip, lines))


def _convert_by_arrow(lines: np.ndarray, decimal_mark: str) -> np.ndarray | None:
    """Return the numbers in some bytes with one on each line, or None if Arrow cannot tell them."""
    import pyarrow
    from pyarrow import csv

    missing = [*map(str.lower, MISSING_WORDS), *map(str.upper, MISSING_WORDS), "NaN"]
    try:
        column = csv.read_csv(
            pyarrow.BufferReader(pyarrow.py_buffer(lines)),
            csv.ReadOptions(use_threads=False, block_size=len(lines) + 1, column_names=["cell"]),
            csv.ParseOptions(delimiter="|", quote_char=False, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types={"cell": pyarrow.float64()},
                null_values=missing,
                decimal_point=decimal_mark,
            ),
        )["cell"].combine_chunks()
    except pyarrow.ArrowInvalid:
        return None

    # The buffers are read directly, since Arrow's own to_numpy would import pandas.
    presence_bits, data = column.buffers()
    values = np.frombuffer(data, np.float64, len(column))
    if not np.isfinite(values).all():
        return None
    if column.null_count:
        packed = np.frombuffer(presence_bits, np.uint8)
        is_present = np.unpackbits(packed, count=len(column), bitorder="little")
        values = np.where(is_present, values, np.nan)
    return values


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, with either decimal mark."""
    return cell.lower() not in MISSING_WORDS and not is_word(cell)


def mostly_words(cells: list[str]) -> bool:
    """Return whether over half of the first cells are neither numbers nor missing values."""
    sampled = cells[:_SAMPLED_CELLS]
    return 2 * sum(map(is_word, sampled)) > len(sampled)

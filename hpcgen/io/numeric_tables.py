"""A large table of numbers, in blocks.

Where it is regular, a kernel splits it and converts the short decimals, and Arrow converts the
other cells. Anything else goes to the plain reader, which has the last word.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import tables
from hpcgen.io.numbers import MISSING_WORDS, has_decimal_commas, parse_number
from hpcgen.io.text import Chunk, Report, quoted
from hpcgen.kernels import parsing

# Over a column of names, these show a header even if the other columns are named by numbers.
_CORNER = re.compile(r"#?(|(.*id|.*name|snp|rs|marker|variant|gene|probe|feature|sample)s?)", re.I)
_FEWEST_NUMBERED = 6  # columns called 0, 1, 2... or 1, 2, 3... that cannot be mistaken for data
_MISSING_SPELLINGS = [f(word) for word in MISSING_WORDS for f in (str.lower, str.upper)] + ["NaN"]

Block = tuple[list[str] | None, np.ndarray]  # the rows' names, and float64 with NaN for missing
Cells = tuple[list[str], np.ndarray]  # those of the columns of text, row by row; and the numbers


class MixedTable:
    """Columns of text among columns of numbers."""

    def __init__(self, table: tables.Table, is_text: np.ndarray) -> None:
        self.table, self._is_text = table, is_text
        self._texts, self._numbers = (np.flatnonzero(own).tolist() for own in (is_text, ~is_text))
        cells = (row[i] for row in table.head for i in self._numbers[:1000] if i < len(row))
        self._commas = table.separator != "," and has_decimal_commas(cells, table.separator)

    def cells(self, chunk: Chunk) -> Cells:
        return self.quickly(chunk) or self.plainly(chunk)

    def rows(self, chunk: Chunk) -> Iterator[tables.Row]:
        return replace(self.table, chunks=iter([chunk])).rows()

    def plainly(self, chunk: Chunk) -> Cells:
        names, values = list[str](), []
        for number, cells in self.rows(chunk):
            names += map(cells.__getitem__, self._texts)
            texts = list(map(cells.__getitem__, self._numbers))
            meanings = {text: self._number(text) for text in set(texts)}
            if None in meanings.values():
                column = next(i for i in self._numbers if meanings[cells[i]] is None)
                fault = self._describe_fault(column, quoted(cells[column]))
                raise InputError(f"{self.table.path}, line {number}, {fault}")
            values.append(np.array(list(map(meanings.__getitem__, texts)), np.float64))
        return names, np.reshape(values, (len(values), len(self._numbers)))

    def quickly(self, chunk: Chunk) -> Cells | None:
        lines = chunk.data if chunk.data.endswith(b"\n") else chunk.data + b"\n"
        decimal = "," if self._commas else "."
        marks = parsing.Marks(ord(self.table.separator), ord(decimal))
        if not (cells := parsing.split_cells(lines, marks, self._is_text)):
            return None
        if len(cells.other_places):
            others = _convert(cells.others, decimal)
            if others is None or len(others) != len(cells.other_places):
                return None
            cells.values.reshape(-1)[cells.other_places] = others
            if np.isnan(cells.values).all(axis=1).any():  # separators alone make no row
                return None
        return list(map(str.strip, str(cells.names.data, "utf-8").split("\n")[:-1])), cells.values

    def _describe_fault(self, column: int, cell: str) -> str:
        return f"column {1 + column}: {cell} is not a finite number. Correct it, or write NA."

    def _number(self, text: str) -> float | None:
        # Decimal commas may first show below the rows that were looked at.
        return parse_number(text, self._commas or (self.table.separator == ";" and "," in text))


class NumericTable(MixedTable):
    """A first row and a first column are names if they are mostly words."""

    def __init__(self, path: Path, report: Report | None = None) -> None:
        table = tables.open_table(path, _is_header, has_titles=False, report=report)
        has_corner = bool(table.header and _CORNER.fullmatch(table.header[0]))
        self.has_names = has_corner or mostly_words([cells[0] for cells in table.head])
        self.column_names = table.header and table.header[self.has_names :]
        self.n_columns = table.width - self.has_names
        super().__init__(table, np.arange(table.width) < self.has_names)

    def blocks(self) -> Iterator[Block]:
        for names, values in map(self.cells, self.table.chunks):
            if len(values):
                yield names if self.has_names else None, values


def _convert(cells: np.ndarray, decimal_point: str) -> np.ndarray | None:
    """cells has the bytes of a line for each."""
    import pyarrow
    from pyarrow import csv

    try:
        column = csv.read_csv(
            pyarrow.BufferReader(pyarrow.py_buffer(cells)),
            csv.ReadOptions(use_threads=False, block_size=len(cells) + 1, column_names=["cell"]),
            csv.ParseOptions(delimiter="|", quote_char=False, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types={"cell": pyarrow.float64()},
                null_values=_MISSING_SPELLINGS,
                decimal_point=decimal_point,
            ),
        )["cell"].combine_chunks()
    except pyarrow.ArrowInvalid:
        return None
    # Arrow's own to_numpy would import pandas.
    present, data = column.buffers()
    values = np.frombuffer(data, np.float64, len(column))
    if not np.isfinite(values).all():
        return None
    if column.null_count:
        bits = np.unpackbits(np.frombuffer(present, np.uint8), count=len(column), bitorder="little")
        values = np.where(bits, values, np.nan)
    return values


def mostly_words(cells: list[str]) -> bool:
    sample = cells[:1000]
    return 2 * sum(parse_number(cell.replace(",", ".")) is None for cell in sample) > len(sample)


def _is_header(cells: list[str]) -> bool:
    if len(cells) > 1 and _CORNER.fullmatch(cells[0]) and all(cells[1:]):
        return True
    if len(cells) >= _FEWEST_NUMBERED and cells[0] in ("0", "1"):
        return all(cell == str(i) for i, cell in enumerate(cells, int(cells[0])))
    return mostly_words(cells[1:] or cells)

"""The body of a table of genotypes, read in blocks of symbols.

A chunk of lines is read in one of two ways. The plain reader of io/tables.py defines what a table
means, and words every complaint. A kernel is many times quicker, and is tried first.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hpcgen.io import tables
from hpcgen.io.markers.headings import Field, Labels
from hpcgen.io.markers.symbols import BLANK, Vocabulary
from hpcgen.io.text import Chunk
from hpcgen.kernels.markers import IRREGULAR, N_SYMBOLS, Role, Splitter

_WELL_QUOTED = re.compile(r'[^"]*|"[^"]*" *')


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a table or a matrix."""

    lines: np.ndarray  # the number of each row's line, or in a binary file of the row, from 1
    labels: Labels  # of the rows
    symbols: np.ndarray  # uint16 (rows, columns of calls)
    counts: np.ndarray  # how often each of the N_SYMBOLS occurs

    @classmethod
    def counted(cls, lines: np.ndarray, labels: Labels, symbols: np.ndarray) -> "Block":
        """Return a block of these rows, with `counts` computed from their symbols."""
        return cls(lines, labels, symbols, np.bincount(symbols.ravel(), minlength=N_SYMBOLS))

    def take(self, rows: list[int]) -> "Block":
        """Return the block with only these rows."""
        labels = {field: [cells[i] for i in rows] for field, cells in self.labels.items()}
        return Block.counted(self.lines[rows], labels, self.symbols[rows])


class CellReader:
    """Reads a table's columns of calls, and the columns that label its rows. It skips the rest."""

    def __init__(
        self,
        table: tables.Table,
        call_columns: np.ndarray,
        label_columns: dict[Field, int],
        vocabulary: Vocabulary,
    ) -> None:
        self._table = table
        self._call_columns = call_columns
        self._label_columns = label_columns
        self._text_columns = sorted(set(label_columns.values()))
        self._vocabulary = vocabulary

        roles = np.full(table.width, Role.SKIPPED.value)
        roles[call_columns] = Role.CALL.value
        roles[self._text_columns] = Role.TEXT.value
        self._splitter = Splitter(table.separator, roles, self._symbol_of_spelling)

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in blocks that are never empty."""
        for chunk in self._table.chunks:
            block = self.read_by_kernel(chunk) or self.read_plainly(chunk)
            if len(block.lines):
                yield block

    def read_plainly(self, chunk: Chunk) -> Block:
        """Return a chunk's rows by the plain reader, or raise at the first fault."""
        rows = list(replace(self._table, chunks=iter([chunk])).rows())
        columns = self._call_columns.tolist()
        calls = [cells[i] for _, cells in rows for i in columns]
        symbol_of = {cell: self._vocabulary.symbol(cell) for cell in dict.fromkeys(calls)}
        symbols = np.array(list(map(symbol_of.__getitem__, calls)), np.uint16)
        labels = {
            field: [cells[column] for _, cells in rows]
            for field, column in self._label_columns.items()
        }
        lines = np.array([number for number, _ in rows], np.int64)
        return Block.counted(lines, labels, symbols.reshape(len(rows), len(columns)))

    def read_by_kernel(self, chunk: Chunk) -> Block | None:
        """Return a chunk's rows by the kernel, or None if the chunk needs the plain reader."""
        rows = self._splitter.split(chunk.data)
        if rows is None:
            return None
        if rows.counts[BLANK] and (rows.symbols == BLANK).all(axis=1).any():
            return None  # separators alone make no row
        texts = list(map(str.strip, rows.texts))
        labels = {
            field: texts[self._text_columns.index(column) :: len(self._text_columns)]
            for field, column in self._label_columns.items()
        }
        return Block(chunk.first + rows.lines, labels, rows.symbols, rows.counts)

    def _symbol_of_spelling(self, spelling: str) -> int:
        """Return the symbol of a cell that still has its quotes and spaces, or IRREGULAR."""
        cells = tables.split(spelling, self._table.separator)
        if len(cells) != 1 or not _WELL_QUOTED.fullmatch(spelling):
            return IRREGULAR
        return self._vocabulary.symbol(cells[0])

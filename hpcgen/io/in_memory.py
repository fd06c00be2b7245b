"""Inputs that a Python program holds in memory, in the forms that the readers of files take.

Each has the name of its keyword, which messages show where they would show a path.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.io import genotypes
from hpcgen.io.genotypes import TEXT, Calls, Genotypes, Stream, Variants
from hpcgen.io.matrices import Matrix
from hpcgen.io.numeric_tables import Block
from hpcgen.io.rows import Rows, Stamp
from hpcgen.io.values import Table, Values
from hpcgen.options import InMemory


@dataclass(frozen=True, eq=False)
class MatrixInMemory(InMemory):
    """A two-dimensional array of numbers, with a name for each row and column."""

    name: str
    array: np.ndarray
    row_names: list[str]
    column_names: list[str]
    missing_codes: tuple[int, ...] = ()  # numbers that stand for NaN
    is_named: bool = True  # if not, the names only count, and a table has none

    def __str__(self) -> str:
        return self.name

    def in_blocks(self) -> Matrix:
        """Return it as a reader of matrices would, in blocks of float64."""
        return Matrix(Path(self.name), len(self.column_names), self.column_names, self._blocks())

    def as_table(self) -> Table:
        """Return it as rows that can be read in any order. All but float32 becomes float64."""
        dtype = np.dtype(np.float32 if self.array.dtype == np.float32 else np.float64)
        array = np.ascontiguousarray(self.array, dtype)
        values = _ValuesInMemory(Path(self.name), len(array), array.shape[1], dtype)
        values.content = array.view(np.uint8)
        if not self.is_named:
            return Table(values, len(array))
        names = np.array(self.row_names, TEXT), np.array(self.column_names, TEXT)
        return Table(values, len(array), *names)

    def _blocks(self) -> Iterator[Block]:
        length = genotypes.batch_rows(len(self.column_names))
        for start in range(0, len(self.array), length):
            block = self.array[start : start + length].astype(float)
            block[np.isin(block, self.missing_codes)] = np.nan
            yield self.row_names[start : start + length], block


def collect(stream: Stream, batches: Iterator[genotypes.Batch]) -> Genotypes:
    """Return a stream's genotypes with all their calls in memory, four to a byte."""
    variants, rows = [], []
    for batch in batches:
        variants.append(batch.variants)
        rows.append(batch.rows)
    content = np.concatenate(rows)
    calls = _CallsInMemory(stream.sample_file, len(content), len(stream.samples))
    calls.content = content
    return Genotypes(
        stream.samples, stream.sample_file, variants=Variants.join(variants), calls=calls
    )


def array_of(table: Table) -> np.ndarray:
    """Return the numbers of a table that MatrixInMemory.as_table has made."""
    assert isinstance(table.rows, _ValuesInMemory)
    return table.rows.content.view(table.rows.dtype)


class _RowsInMemory(Rows):
    """Rows for a run on one rank. Other ranks would each get a copy of all their bytes."""

    content: np.ndarray  # uint8 (rows, row_bytes)

    def _stamp(self) -> Stamp:
        return Stamp(size=0, modified=0, changed=0, inode=0)

    def _open(self) -> Any:
        return contextlib.nullcontext()

    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        rows[:] = self.content[first : first + len(rows)]


class _CallsInMemory(_RowsInMemory, Calls):
    pass


class _ValuesInMemory(_RowsInMemory, Values):
    pass

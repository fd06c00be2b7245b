"""Inputs that a Python program holds in memory, in the forms that the readers of files take.

Each has the name of its keyword, which messages show where they would show a path.
"""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import arranging, genotypes, headings, totals
from hpcgen.io.genotypes import TEXT, Calls, Genotypes, Stream, Variants
from hpcgen.io.matrices import Matrix
from hpcgen.io.numeric_tables import Block
from hpcgen.io.options import ReadingOptions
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
    is_named: bool = True  # if not, the names are only numbers, and as_table() omits them

    def __str__(self) -> str:
        return self.name

    def arranged(self, options: ReadingOptions) -> "MatrixInMemory":
        """Return the matrix with its samples as columns, and with nothing but its data.

        Whatever --ignore names is dropped, as are leading columns that are named like annotation,
        and rows that are named like totals. A row called Total or Sum stays if it is too small.
        """
        ignored = set(options.ignore)
        if ignored:
            arranging.require_found(self.name, ignored, {*self.row_names, *self.column_names})
        present = (name for name in self.column_names if name not in ignored)
        leading = list(itertools.islice(present, 100))
        n_known = len(list(itertools.takewhile(bool, headings.kinds_of(leading))))
        columns = self._kept("columns", self.column_names, {*ignored, *leading[:n_known]})
        first_columns = np.flatnonzero(columns)[:100]
        not_totals = {
            name
            for i, name in enumerate(self.row_names)
            if name in totals.MAY_BE_DATA and totals.is_too_small(self.array[:, first_columns], i)
        }
        rows = self._kept("rows", self.row_names, ignored | (totals.NEVER_DATA - not_totals))

        matrix = self
        if not (all(rows) and all(columns)):
            matrix = replace(
                self,
                array=self.array[np.ix_(rows, columns)],
                row_names=list(itertools.compress(self.row_names, rows)),
                column_names=list(itertools.compress(self.column_names, columns)),
                is_named=True,  # since the numbers no longer run in sequence
            )
        if options.samples_in != "rows":
            return matrix
        return replace(
            matrix,
            array=matrix.array.T,
            row_names=matrix.column_names,
            column_names=matrix.row_names,
        )

    def _kept(self, noun: str, names: list[str], unwanted: set[str]) -> list[bool]:
        """Return whether each of the rows or columns is kept, and log those that are not."""
        is_kept = [name not in unwanted for name in names]
        if not any(is_kept):
            raise InputError(f"{self.name} has no {noun} but annotation and those in --ignore.")
        arranging.log_left_out(self.name, noun, [name for name in names if name in unwanted])
        return is_kept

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

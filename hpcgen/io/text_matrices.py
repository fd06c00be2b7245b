"""A matrix of numbers in text, without its titles, annotation, totals and footnotes."""

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import (
    arranging,
    genotypes,
    headings,
    matrix_columns,
    matrix_doubts,
    table_bounds,
    tables,
    totals,
)
from hpcgen.io.numbers import is_word
from hpcgen.io.numeric_tables import Block, MixedTable, mostly_words
from hpcgen.io.request import Request
from hpcgen.io.text import Chunk, quoted, quoted_list

log = logging.getLogger(__name__)

_FEWEST_NUMBERED = 6  # columns called 0, 1, 2... or 1, 2, 3... that cannot be mistaken for data

# The first rows are examined before any is given out. Reading ahead ends at either of these limits.
_FIRST_ROWS = 50
_FIRST_VALUES = 2**18

_NO_NAME = frozenset({"", "NA"})


class TextMatrix:
    """An open matrix, as it lies in the file. `blocks` yields its rows, and is never empty."""

    def __init__(self, path: Path, request: Request) -> None:
        self._path = path
        self._ignored = set(request.options.ignore)
        self._bounded = table_bounds.open_table(path, _is_header, request.report)
        table = self._bounded.table
        where = f"{path}, line {self._bounded.first_line}"
        genotypes.check_size(path, len(table.head), table.width, ("row", "column"))

        # Choose the columns by their headings and their text.
        self._unwanted = set(self._ignored)  # the names of rows
        if request.options.samples_in != "columns":
            self._unwanted |= _annotation_rows(table, request.options.samples_in)
        not_data = self._unwanted | totals.NEVER_DATA
        head = [cells for cells in table.head if cells[0] not in not_data] or table.head
        self._columns = matrix_columns.choose(self._bounded, self._ignored, head)
        self.parser = _Parser(table, self._columns, not_data)
        is_data = self._columns.is_data
        names = list(itertools.compress(table.header, is_data)) if table.header else None
        genotypes.check_size(path, 1, int(is_data.sum()), ("row", "column"))

        # The first rows' numbers show any columns of totals.
        blocks = self._read_blocks()
        first_blocks = _first_blocks(blocks)
        row_names, values = _first_rows(first_blocks)
        total_columns = totals.find_columns(where, names, values)
        values = np.delete(values, total_columns, axis=1)
        left_out = [self._describe(i) for i in self._columns.left_out]
        if names:
            left_out += [quoted(names[i]) for i in total_columns]
            names = np.delete(np.array(names, object), total_columns).tolist()
        self.column_names = names
        self.n_columns = values.shape[1]

        # They also show what is in doubt.
        corner = table.header[self._columns.ids[0]] if table.header and self._columns.ids else ""
        first = matrix_doubts.FirstRows(where, corner, row_names, names, values)
        self.has_samples_in_rows = request.options.samples_in == "rows"
        if not self._bounded.gct:
            matrix_doubts.check_first_rows(first)
            matrix_doubts.check_leading_columns(first)
            if not request.options.samples_in:
                self.has_samples_in_rows = matrix_doubts.has_samples_in_rows(first)

        self._log_columns(left_out)
        self.blocks = itertools.chain(first_blocks, blocks)
        if total_columns:
            self.blocks = itertools.chain(
                (names, np.delete(values, total_columns, axis=1)) for names, values in self.blocks
            )

    def _read_blocks(self) -> Iterator[Block]:
        """Yield the rows that are data. At the end, raise at any fault that shows only then."""
        table = self._bounded.table
        row_filter = totals.RowFilter(self._path, self._unwanted)
        n_read = 0
        for texts, values in map(self.parser.cells, table.chunks):
            if not len(values):
                continue
            n_read += len(values)
            names = self.parser.names(texts)
            is_kept = row_filter.keep(names, values)
            if is_kept is not None and not is_kept.all():
                names = list(itertools.compress(names or (), is_kept))
                values = values[is_kept]
            if len(values):
                yield names, values

        gct = self._bounded.gct
        if gct and n_read < gct.n_rows:
            raise InputError(
                f"{self._path} has {n_read:,} rows, but line {gct.line} declares {gct.n_rows:,}. "
                "If it is cut short, copy it again. Otherwise correct that line."
            )
        found = {*row_filter.dropped, *(table.header or ())}
        arranging.require_found(self._path, self._ignored, found)
        genotypes.check_size(self._path, n_read - len(row_filter.dropped), 1, ("row", "column"))
        row_filter.finish()
        arranging.log_left_out(self._path, "rows", row_filter.dropped)

    def _describe(self, column: int) -> str:
        header = self._bounded.table.header
        return quoted(header[column]) if header and header[column] else f"column {column + 1}"

    def _log_columns(self, left_out: list[str]) -> None:
        naming = self._columns.ids[:1] or self._columns.locus
        log.info(
            "%s: %s, and %s.",
            self._path,
            f"line {self._bounded.first_line} names the columns"
            if self.column_names
            else "the columns have no names",
            f"the rows are named by {' and '.join(map(self._describe, naming))}"
            if naming
            else "the rows have no names",
        )
        if left_out:
            log.info("%s: these columns are not data: %s.", self._path, ", ".join(left_out[:50]))


class _Parser(MixedTable):
    """A parser of the columns of data. A row whose name is in not_data need not hold numbers."""

    def __init__(
        self, table: tables.Table, columns: matrix_columns.Columns, not_data: set[str]
    ) -> None:
        super().__init__(table, ~columns.is_data)
        self._columns = columns
        self._not_data = not_data

    def names(self, texts: list[str]) -> list[str] | None:
        """Return the names of some rows, given all their cells of text."""
        if not self._columns.ids and not self._columns.locus:
            return None
        if len(self._text_columns) == 1:
            return texts

        def cells_of(column: int) -> list[str]:
            return texts[self._text_columns.index(column) :: len(self._text_columns)]

        if self._columns.ids:
            names = cells_of(self._columns.ids[0])
        else:
            loci = zip(*map(cells_of, self._columns.locus), strict=True)
            names = [":".join(filter(None, locus)) for locus in loci]

        # A gene with no symbol takes another ID, and a total may be labelled in another column.
        if not _NO_NAME.isdisjoint(names):
            for column in self._text_columns:
                is_id = column in self._columns.ids
                names = [
                    other if name in _NO_NAME and (is_id or other in totals.NEVER_DATA) else name
                    for name, other in zip(names, cells_of(column), strict=True)
                ]
        return names

    def rows(self, chunk: Chunk) -> Iterator[tables.Row]:
        for line, cells in super().rows(chunk):
            name = self._name_of(cells)
            if name in self._not_data:
                for i in self._number_columns:
                    if name not in totals.MAY_BE_DATA or self._number(cells[i]) is None:
                        cells[i] = "NA"
            elif name is not None and is_word(cells[self._number_columns[0]]):
                self._refuse_a_row_of_words(line, name, cells)
            yield line, cells

    def _name_of(self, cells: list[str]) -> str | None:
        names = self.names([cells[i] for i in self._text_columns])
        return names[0] if names else None

    def _refuse_a_row_of_words(self, line: int, name: str, cells: list[str]) -> None:
        words = [cells[i] for i in self._number_columns[:100]]
        if len(words) > 1 and mostly_words(words):
            if all(map(matrix_columns.looks_like_a_genotype, filter(is_word, words))):
                cure = f" {matrix_columns.GIVE_GENOTYPES}"
            else:
                cure = ""
            raise InputError(
                f"{self.table.path}, line {line}: the row {quoted(name)} has {quoted_list(words)} "
                f"in place of numbers. If it is not data, {headings.how_to_leave_out([name])}. "
                f"Otherwise write numbers or NA.{cure}"
            )

    def _describe_fault(self, column: int, cell: str) -> str:
        fault = super()._describe_fault(column, cell)
        if matrix_columns.looks_like_a_genotype(cell.strip("'")):
            return f"{fault} {matrix_columns.GIVE_GENOTYPES}"
        if self.table.header:
            cure = headings.how_to_leave_out([self.table.header[column]])
            return f"{fault} If the column is not data, {cure}."
        return fault


def _is_header(cells: list[str]) -> bool:
    """Return whether a line has a corner cell, counts up, or is mostly words."""
    corner, *names = cells
    if names and all(names) and headings.is_corner(corner):
        return True
    if names and headings.is_likely_corner(corner):
        numbers = [name for name in names if not is_word(name)]
        if matrix_columns.are_distinct_whole_numbers(numbers):
            return True
    if len(cells) >= _FEWEST_NUMBERED and corner in ("0", "1"):
        return all(cell == str(i) for i, cell in enumerate(cells, int(corner)))
    return mostly_words(names or cells)


def _annotation_rows(table: tables.Table, samples_in: str | None) -> set[str]:
    """Return the names of any first rows that describe the columns, such as their chromosomes."""
    names = [cells[0] for cells in table.head]
    kinds = headings.kinds_of(names[:10])
    if samples_in != "rows" and kinds[:1] != [headings.Kind.CHROMOSOME]:
        return set()
    n_known = len(list(itertools.takewhile(bool, kinds)))
    return set(names[:n_known]) if n_known < len(kinds) else set()


def _first_blocks(blocks: Iterator[Block]) -> list[Block]:
    """Take as many blocks as have enough rows to be examined."""
    taken = []
    n_rows = 0
    for names, values in blocks:
        taken.append((names, values))
        n_rows += len(values)
        if n_rows >= _FIRST_ROWS or n_rows * values.shape[1] >= _FIRST_VALUES:
            break
    return taken


def _first_rows(blocks: list[Block]) -> Block:
    names = [name for block_names, _ in blocks for name in (block_names or [])[:_FIRST_ROWS]]
    values = np.concatenate([block_values[:_FIRST_ROWS] for _, block_values in blocks])
    return names[:_FIRST_ROWS] or None, values[:_FIRST_ROWS]

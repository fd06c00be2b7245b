"""The input of --data, which is rows of features from a text table, an HDF5 file or a matrix."""

import itertools
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.io import arranging, examples, headings, isolated, matrices, table_bounds, totals
from hpcgen.io.examples import BLOCK_VALUES, Block, Source, as_text, by_row, places
from hpcgen.io.numbers import is_word
from hpcgen.io.numeric_tables import MixedTable
from hpcgen.io.request import Request
from hpcgen.io.text import Chunk, Report, quoted

ROW_NAMES = ""  # what a column without a name is called
_NAME_KEYS = ("feature_names", "column_names", "columns")  # of the names of an HDF5 matrix
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_SUMMARY_ROWS = totals.NEVER_DATA | totals.MEAN_ROWS
# A row called Total that is smaller than others may still be a total, since features can cancel.
# So such a row is kept as an example only if its name is in capitals, as a gene's is.
_GENES_OR_TOTALS = frozenset(filter(str.isupper, totals.MAY_BE_DATA))


def open_source(path: Path, report: Report) -> Source:
    """Open a file of examples in any of its formats, which are told apart by their content."""
    format_name = storage.format_name(path) if path.is_file() else None
    if format_name == examples.FORMAT.name:
        return examples.Examples(path)
    if format_name and format_name != matrices.FORMAT.name:
        raise InputError(
            f"{path} holds {format_name}, not examples. Give --data a table of features."
        )

    source: Source
    if not format_name and path.is_file() and os.access(path, os.R_OK) and h5py.is_hdf5(path):
        source = _ForeignHdf5(path, report)
    elif matrices.is_binary(path):
        source = MatrixSource(matrices.read(path, Request(report=report)))
    else:
        source = _TextTable(path, report)

    repeated = [name for name, count in Counter(source.names).items() if count > 1]
    if repeated:
        what = f"called {quoted(repeated[0])}" if repeated[0] else "with no name"
        raise InputError(f"{path} has several columns {what}. Give each a name of its own.")
    return source


def numbered(n_columns: int) -> list[str]:
    """Return the names of columns that have none: f1, f2 and so on."""
    return [f"f{i + 1}" for i in range(n_columns)]


class _Features(MixedTable):
    """A table whose numbers are features, for which true and false are 1 and 0."""

    def _number(self, text: str) -> float | None:
        return _TRUTH_VALUES.get(text.lower(), super()._number(text))

    def _describe_fault(self, column: int, cell: str) -> str:
        name = (self.table.header or numbered(self.table.width))[column]
        return (
            f"column {quoted(name)}: {cell} is not a finite number. Correct it or write NA, or if "
            f"this column is not a feature, {headings.how_to_leave_out([name])}."
        )


class _TextTable:
    """A Source from a text table. A line with a word in it may be the header."""

    def __init__(self, path: Path, report: Report) -> None:
        self.path = path
        bounded = table_bounds.open_table(path, lambda cells: any(map(is_word, cells)), report)
        self._table = bounded.table
        self.names = self._table.header or numbered(self._table.width)
        self.numeric = self.names

        # A header that is mostly decimals is a row of data with a mistake in it.
        n_decimals = sum("." in name and not is_word(name) for name in self.names)
        if 2 * n_decimals > len(self.names):
            word = quoted(next(filter(is_word, self.names)))
            raise InputError(
                f"{path} begins with a line of numbers and {word}. Correct that, or add a header."
            )

    def blocks(self, texts: list[str], features: list[str]) -> Iterator[Block]:
        # Every column that is not a feature is parsed as text.
        columns = np.array(places(self.names, features))
        is_text = ~np.isin(np.arange(len(self.names)), columns)
        text_names = list(itertools.compress(self.names, is_text))
        table = _Features(self._table, is_text)

        # The features come in the file's order, which may not be the wanted one.
        is_in_order = (np.diff(columns) > 0).all()
        order = columns.argsort().argsort()

        def locate(chunk: Chunk, rows: Sequence[int], column: str, row: int) -> str:
            line, _ = next(itertools.islice(table.rows(chunk), rows[row], None))
            return f"{self.path}, line {line}"

        # Rows of totals and means are known by their IDs, and are dropped.
        has_ids = bool(text_names) and headings.is_corner(text_names[0])
        dropped: list[str] = []
        earlier = np.empty((0, len(columns)))  # the last rows that were kept
        for chunk in self._table.chunks:
            cells, values = table.cells(chunk)
            wanted = {name: cells[text_names.index(name) :: len(text_names)] for name in texts}
            ids = cells[:: len(text_names)] if has_ids else []
            rows: Sequence[int] = range(len(values))
            if not _SUMMARY_ROWS.isdisjoint(ids):
                compared = np.vstack([earlier, values])
                rows = [
                    i
                    for i in rows
                    if ids[i] not in _SUMMARY_ROWS
                    or (
                        ids[i] in _GENES_OR_TOTALS
                        and totals.is_too_small(compared, len(earlier) + i)
                    )
                ]
                dropped += np.delete(np.array(ids, object), rows).tolist()
                wanted = {name: [column[i] for i in rows] for name, column in wanted.items()}
                values = values[rows]
            earlier = values[-totals.COMPARED_ROWS :].copy()
            place = partial(locate, chunk, rows)
            yield Block(wanted, values if is_in_order else values[:, order], place)
        arranging.log_left_out(self.path, "rows", dropped)


class MatrixSource:
    """A Source from a matrix. If its rows have names, they are the column ROW_NAMES."""

    def __init__(self, matrix: matrices.Matrix) -> None:
        self.path = matrix.path
        first_block = next(matrix.blocks)
        self._blocks = itertools.chain([first_block], matrix.blocks)
        self.numeric = matrix.column_names or numbered(matrix.n_columns)
        row_names, _ = first_block
        self.names = [ROW_NAMES, *self.numeric] if row_names else list(self.numeric)

    def blocks(self, texts: list[str], features: list[str]) -> Iterator[Block]:
        columns = places(self.numeric, features)
        start = 0
        for row_names, values in self._blocks:
            cells = {}
            for name in texts:
                if name == ROW_NAMES:
                    cells[name] = row_names or []
                else:
                    cells[name] = as_text(values[:, self.numeric.index(name)])
            yield Block(cells, values[:, columns], by_row(self.path, start))
            start += len(values)


class _ForeignHdf5:
    """A Source from another program's HDF5 file, which is read in a process of its own.

    The file has a dataset for each column, and at most one matrix, whose columns are then the
    features.
    """

    def __init__(self, path: Path, report: Report) -> None:
        self.path = path
        self._report = report
        (description,) = isolated.run(_describe_hdf5, path)
        self.names, self.numeric, self._n_rows = description

    def blocks(self, texts: list[str], features: list[str]) -> Iterator[Block]:
        # The indices go through standard input, since they may be too many for a command line.
        indices = np.array(places(self.names, texts + features), np.uint32)
        feed = iter([indices.tobytes()])
        start = 0
        for cells, values in isolated.run(_read_hdf5, self.path, len(texts), feed=feed):
            yield Block(dict(zip(texts, cells, strict=True)), values, by_row(self.path, start))
            start += len(values)
            self._report(start / self._n_rows)


def _hdf5_columns(path: Path, file: h5py.File) -> tuple[dict[str, Any], Any, list[str]]:
    """Return a file's single columns by name, its matrix or None, and the matrix's column names."""
    keys: list[str] = []
    file.visit(keys.append)
    datasets = {key: file[key] for key in keys if isinstance(file[key], h5py.Dataset)}

    # A two-dimensional dataset of one column is the matrix only if there is no wider one.
    two_dimensional = list(filter(matrices.is_matrix, datasets.values()))
    wide = [dataset for dataset in two_dimensional if dataset.shape[1] > 1] or two_dimensional[:1]

    # Any other dataset with one plain value in each row is a column, or the matrix's names.
    singles = {}
    name_lists = []
    for key, dataset in datasets.items():
        is_single = dataset.shape and dataset.size == len(dataset) and dataset.dtype.kind != "V"
        if not is_single or dataset in wide:
            continue
        if key.rpartition("/")[2] in _NAME_KEYS:
            name_lists.append(dataset)
        else:
            singles[key] = dataset
    if len(wide) > 1 or not (wide or singles):
        raise InputError(
            f"{path} has {len(wide)} two-dimensional datasets of numbers. Give a file with one, "
            "of a row for each example, or with a dataset for each column."
        )

    if wide:
        matrix = wide[0]
        names = _matrix_column_names(path, file, matrix, name_lists)
        n_rows = len(matrix)
    else:
        matrix = None
        names = []
        n_rows = max(map(len, singles.values()))

    # A much shorter dataset is something else, and is ignored. Any other length is a mistake.
    for key, dataset in singles.items():
        if len(dataset) != n_rows and len(dataset) > n_rows / 2:
            raise InputError(
                f"{path}: {key!r} has {len(dataset):,} rows, and others {n_rows:,}. Correct it."
            )
    columns = {key: dataset for key, dataset in singles.items() if len(dataset) == n_rows}
    return columns, matrix, names


def _matrix_column_names(path: Path, file: h5py.File, matrix: Any, datasets: list) -> list[str]:
    """Return the names in the first of datasets, or else in an attribute, or else f1, f2..."""
    name_lists = list(datasets)
    for attributes in (matrix.attrs, file.attrs):
        name_lists += [attributes[key] for key in _NAME_KEYS if key in attributes]
    names = _texts(np.array(name_lists[0])) if name_lists else numbered(matrix.shape[1])
    if len(names) != matrix.shape[1]:
        raise InputError(
            f"{path} has {len(names):,} names for {matrix.shape[1]:,} columns. Give each one."
        )
    return names


def _texts(array: np.ndarray) -> list[str]:
    """Return the items of an array of any type as text."""
    if array.dtype.kind == "f":
        return as_text(array)
    return [
        item.decode(errors="replace") if isinstance(item, bytes) else str(item)
        for item in array.reshape(-1).tolist()
    ]


def _describe_hdf5(path: Path) -> Iterator[tuple[list[str], list[str], int]]:
    """Yield one item: a foreign file's Source.names, its Source.numeric and its number of rows.

    This runs in a process of its own.
    """
    with storage.open_hdf5(path) as file:
        singles, matrix, names = _hdf5_columns(path, file)
        first_dataset = next(iter(singles.values())) if matrix is None else matrix
        yield [*singles, *names], names or list(singles), len(first_dataset)


def _read_hdf5(path: Path, n_texts: int) -> Iterator[tuple[list[list[str]], np.ndarray]]:
    """Yield a foreign file's rows in blocks: the columns of text, and float64 (rows, features).

    This runs in a process of its own. Standard input has the indices of the wanted columns in
    Source.names, as uint32. The first n_texts of them are wanted as text.
    """
    wanted = np.frombuffer(sys.stdin.buffer.read(), np.uint32).tolist()
    with storage.open_hdf5(path) as file:
        singles, matrix, names = _hdf5_columns(path, file)
        keys = list(singles)
        datasets = list(singles.values())
        for index in wanted[n_texts:]:
            if index < len(datasets) and datasets[index].dtype.kind not in "biuf":
                raise InputError(f"{path}: {keys[index]!r} is not numbers. Name it in --ignore.")

        n_rows = len(datasets[0] if matrix is None else matrix)
        block_rows = max(1, BLOCK_VALUES // (len(datasets) + len(names)))
        for start in range(0, n_rows, block_rows):
            rows = slice(start, start + block_rows)
            matrix_columns = () if matrix is None else matrix[rows].T
            columns = []
            for index in wanted:
                if index < len(datasets):
                    columns.append(datasets[index][rows].ravel())
                else:
                    columns.append(matrix_columns[index - len(datasets)])
            yield list(map(_texts, columns[:n_texts])), np.array(columns[n_texts:], np.float64).T

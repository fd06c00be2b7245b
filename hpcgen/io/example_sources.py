"""--data: rows of features from a text table, an HDF5 file or a matrix."""

import itertools
import os
import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.io import examples, isolated, matrices, tables
from hpcgen.io.examples import BLOCK_VALUES, Block, Source, as_text, by_row, places
from hpcgen.io.numbers import parse_number
from hpcgen.io.numeric_tables import MixedTable
from hpcgen.io.text import Chunk, Report, quoted

ROW_NAMES = ""  # what a column without a name is called
_NAME_KEYS = ("feature_names", "column_names", "columns")


def open_source(path: Path, report: Report) -> Source:
    name = storage.format_name(path) if path.is_file() else None
    if name == examples.FORMAT.name:
        return examples.Examples(path)
    if name and name != matrices.FORMAT.name:
        raise InputError(f"{path} holds {name}, not examples. Give --data a table of features.")
    source: Source
    if not name and path.is_file() and os.access(path, os.R_OK) and h5py.is_hdf5(path):
        source = _ForeignHdf5(path, report)
    elif matrices.is_binary(path):
        source = MatrixSource(matrices.read(path, report))
    else:
        source = _TextTable(path, report)
    if repeated := [name for name, count in Counter(source.names).items() if count > 1]:
        what = f"called {quoted(repeated[0])}" if repeated[0] else "with no name"
        raise InputError(f"{path} has several columns {what}. Give each a name of its own.")
    return source


def numbered(n_columns: int) -> list[str]:
    return [f"f{i + 1}" for i in range(n_columns)]


class _Features(MixedTable):
    def _number(self, text: str) -> float | None:
        return {"true": 1.0, "false": 0.0}.get(text.lower(), super()._number(text))

    def _describe_fault(self, column: int, cell: str) -> str:
        name = (self.table.header or numbered(self.table.width))[column]
        return (
            f"column {quoted(name)}: {cell} is not a finite number. Correct it or write NA, or if "
            "this column is not a feature, name it in --ignore."
        )


class _TextTable:
    def __init__(self, path: Path, report: Report) -> None:
        def has_words(cells: list[str]) -> bool:
            return any(parse_number(cell.replace(",", ".")) is None for cell in cells)

        self.path, self._table = path, tables.open_table(path, has_words, report=report)
        self.names = self.numeric = self._table.header or numbered(self._table.width)
        if 2 * sum("." in name and not has_words([name]) for name in self.names) > len(self.names):
            odd = quoted(next(name for name in self.names if has_words([name])))
            raise InputError(
                f"{path} begins with a line of numbers and {odd}. Correct that, or add a header."
            )

    def blocks(self, texts: list[str], features: list[str]) -> Iterator[Block]:
        columns = np.array(places(self.names, features))
        is_text = ~np.isin(np.arange(len(self.names)), columns)
        words = list(itertools.compress(self.names, is_text))
        table, order = _Features(self._table, is_text), columns.argsort().argsort()
        is_in_order = (np.diff(columns) > 0).all()

        def place(chunk: Chunk, column: str, row: int) -> str:
            return f"{self.path}, line {next(itertools.islice(table.rows(chunk), row, None))[0]}"

        for chunk in self._table.chunks:
            cells, values = table.cells(chunk)
            wanted = {name: cells[words.index(name) :: len(words)] for name in texts}
            yield Block(wanted, values if is_in_order else values[:, order], partial(place, chunk))


class MatrixSource:
    def __init__(self, matrix: matrices.Matrix) -> None:
        self.path, first = matrix.path, next(matrix.blocks)
        self._blocks = itertools.chain([first], matrix.blocks)
        self.numeric = matrix.column_names or numbered(matrix.n_columns)
        self.names = [ROW_NAMES] * bool(first[0]) + self.numeric

    def blocks(self, texts: list[str], features: list[str]) -> Iterator[Block]:
        start, columns = 0, places(self.numeric, features)
        for row_names, values in self._blocks:
            cells = {
                name: as_text(values[:, self.numeric.index(name)]) if name else row_names or []
                for name in texts
            }
            yield Block(cells, values[:, columns], by_row(self.path, start))
            start += len(values)


class _ForeignHdf5:
    """A dataset for each column, and at most one matrix, whose columns are then the features."""

    def __init__(self, path: Path, report: Report) -> None:
        self.path, self._report = path, report
        ((self.names, self.numeric, self._n_rows),) = isolated.run(_describe_hdf5, path)

    def blocks(self, texts: list[str], features: list[str]) -> Iterator[Block]:
        start, feed = 0, iter([np.array(places(self.names, texts + features), np.uint32).tobytes()])
        for cells, values in isolated.run(_read_hdf5, self.path, len(texts), feed=feed):
            yield Block(dict(zip(texts, cells, strict=True)), values, by_row(self.path, start))
            start += len(values)
            self._report(start / self._n_rows)


def _hdf5_columns(path: Path, file: h5py.File) -> tuple[dict[str, Any], Any, list[str]]:
    """The datasets of single columns, and any matrix with its columns' names."""
    keys: list[str] = []
    file.visit(keys.append)
    sets = {key: file[key] for key in keys if isinstance(file[key], h5py.Dataset)}
    matrix_like = [own for own in sets.values() if matrices.is_matrix(own)]
    wide = [own for own in matrix_like if own.shape[1] > 1] or matrix_like[:1]
    singles = {
        key: own
        for key, own in sets.items()
        if own.shape and own.size == len(own) and own.dtype.kind != "V" and own not in wide
    }
    lists = [singles.pop(key) for key in list(singles) if key.rpartition("/")[2] in _NAME_KEYS]
    if len(wide) > 1 or not (wide or singles):
        raise InputError(
            f"{path} has {len(wide)} two-dimensional datasets of numbers. Give a file with one, "
            "of a row for each example, or with a dataset for each column."
        )
    matrix, names = next(iter(wide), None), []
    if matrix is not None:
        lists += [
            own[key] for own in (matrix.attrs, file.attrs) for key in _NAME_KEYS if key in own
        ]
        names = _texts(np.array(lists[0])) if lists else numbered(matrix.shape[1])
        if len(names) != matrix.shape[1]:
            raise InputError(
                f"{path} has {len(names):,} names for {matrix.shape[1]:,} columns. Give each one."
            )
    n_rows = len(wide[0]) if wide else max(map(len, singles.values()), default=0)
    for key in (key for key, own in singles.items() if n_rows / 2 < len(own) != n_rows):
        raise InputError(
            f"{path}: {key!r} has {len(singles[key]):,} rows, and others {n_rows:,}. Correct it."
        )
    return {key: own for key, own in singles.items() if len(own) == n_rows}, matrix, names


def _texts(array: np.ndarray) -> list[str]:
    if array.dtype.kind == "f":
        return as_text(array)
    items = array.reshape(-1).tolist()
    return [own.decode(errors="replace") if isinstance(own, bytes) else str(own) for own in items]


def _describe_hdf5(path: Path) -> Iterator[tuple[list[str], list[str], int]]:
    """This runs isolated, and so does the next."""
    with storage.open_hdf5(path) as file:
        singles, matrix, names = _hdf5_columns(path, file)
        n_rows = len(next(iter(singles.values()), ()) if matrix is None else matrix)
        yield [*singles, *names], names or [*singles], n_rows


def _read_hdf5(path: Path, n_texts: int) -> Iterator[tuple[list[list[str]], np.ndarray]]:
    """The places of the wanted columns, of text first, come on standard input."""
    wanted = np.frombuffer(sys.stdin.buffer.read(), np.uint32).tolist()
    with storage.open_hdf5(path) as file:
        singles, matrix, names = _hdf5_columns(path, file)
        sets, keys = list(singles.values()), list(singles)
        for at in wanted[n_texts:]:
            if at < len(sets) and sets[at].dtype.kind not in "biuf":
                raise InputError(f"{path}: {keys[at]!r} is not numbers. Name it in --ignore.")
        length = max(1, BLOCK_VALUES // (len(sets) + len(names)))
        for start in range(0, len(sets[0] if matrix is None else matrix), length):
            rows = slice(start, start + length)
            inner = () if matrix is None else matrix[rows].T
            columns = [
                sets[at][rows].ravel() if at < len(sets) else inner[at - len(sets)] for at in wanted
            ]
            yield list(map(_texts, columns[:n_texts])), np.array(columns[n_texts:], np.float64).T

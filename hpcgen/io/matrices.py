"""--matrix: numbers with a row per vector or marker, from text, .npy or HDF5; and our own file."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes, hdf5, isolated
from hpcgen.io.genotypes import Batch, Samples, Stream, Variants
from hpcgen.io.numeric_tables import Block, NumericTable
from hpcgen.io.text import Report, quoted, reading

log = logging.getLogger(__name__)

FORMAT = storage.Hdf5Format("hpcgen matrix", 1, "Write it again with `hpcgen convert`.")

_NPY, _HDF5 = b"\x93NUMPY", b"\x89HDF"
_BLOCK_VALUES = 2**19


@dataclass(frozen=True)
class Matrix:
    path: Path
    n_columns: int
    column_names: list[str] | None
    blocks: Iterator[Block]  # to be read once


def _head(path: Path) -> bytes:
    with reading(path):
        if not path.is_file():  # a pipe can be read only once
            return b""
        with path.open("rb") as file:
            return file.read(len(_NPY))


def is_binary(path: Path) -> bool:
    return _head(path).startswith((_NPY, _HDF5))


def read(path: Path, report: Report) -> Matrix:
    if is_binary(path):
        items = _read_npy(path) if _head(path) == _NPY else isolated.run(_read_hdf5, path)
        (n_rows, n_columns), names = next(items)
        genotypes.check_size(path, n_rows, n_columns, ("row", "column"))
        return Matrix(path, n_columns, names, _finite(path, items, n_rows, report))
    table = NumericTable(path, report)
    genotypes.check_size(path, len(table.table.head), table.n_columns, ("row", "column"))
    found = ("names" if has else "numbers" for has in (table.column_names, table.has_names))
    log.info("%s: taking the first row as %s, and the first column as %s.", path, *found)
    return Matrix(path, table.n_columns, table.column_names, table.blocks())


def is_stored_matrix(path: Path) -> bool:
    return storage.format_name(path) == FORMAT.name


def write(path: Path, matrix: Matrix, origin: str = "") -> int:
    """Returns the number of rows. origin is as in hdf5.write."""
    with storage.publishing(path) as draft, FORMAT.create(draft) as file:
        if origin:
            hdf5.append_text(file, "origin", [origin])
        if matrix.column_names:
            hdf5.append_text(file, "column_names", matrix.column_names)
        values = hdf5.Appender(file, "values", np.float64, matrix.n_columns)
        names: list[str] = []
        for row_names, block in matrix.blocks:
            values.append(block)
            names += row_names or ()
            if len(names) >= genotypes.BATCH_LINES:
                hdf5.append_text(file, "row_names", names)
                names = []
            genotypes.check_size(matrix.path, len(values), 1, ("row", "column"))
            file.check()
        hdf5.append_text(file, "row_names", names)
        values.flush()
    return len(values)


def as_genotypes(matrix: Matrix) -> Stream:
    """Rows are variants, columns samples, and values copies of an allele that is called 1."""
    if not matrix.column_names:
        raise InputError(
            f"{matrix.path} does not name its columns, and samples are matched by ID, never by "
            "position. Give a text table whose first line has the samples' IDs."
        )

    def batches() -> Iterator[Batch]:
        start = 0
        for names, values in matrix.blocks:
            names = names or list(map(str, range(start, start + len(values))))
            start += len(values)
            copies = np.where(np.isnan(values), codes.MISSING, 0).astype(np.int8)
            copies += (values == 1) + 2 * (values == 2).view(np.int8)
            if (is_other := (copies == 0) & (values != 0)).any():
                row, column = np.argwhere(is_other)[0]
                raise InputError(
                    f"{matrix.path}, row {quoted(names[row])}, column {quoted(samples.iid[column])}"
                    f": {values[row, column]:g} is not a genotype. Write 0, 1 or 2, or NA."
                )
            zero, one = ([text] * len(names) for text in "01")
            yield Batch(
                Variants.named(zero, [0] * len(names), names, one, zero), codes.encode(copies)
            )

    samples = Samples.named(matrix.column_names)
    return Stream(samples, matrix.path, batches=batches())


def _finite(path: Path, blocks: Iterator[Block], n_rows: int, report: Report) -> Iterator[Block]:
    start = 0
    for names, values in blocks:
        if np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0]
            raise InputError(
                f"{path}, row {start + row + 1}, column {column + 1} is infinite. Correct it, "
                "or store NaN for a missing value."
            )
        start += len(values)
        report(start / n_rows)
        yield names, values


def is_matrix(array: Any) -> bool:
    return len(array.shape or ()) == 2 and array.dtype.kind in "biuf"


def _slabs(array: Any, names: np.ndarray | None = None) -> Iterator[Block]:
    length = max(1, _BLOCK_VALUES // array.shape[1])
    for start in range(0, len(array), length):
        rows = slice(start, start + length)
        yield None if names is None else names[rows].tolist(), np.array(array[rows], np.float64)


def _read_npy(path: Path) -> Iterator[Any]:
    """The shape and the columns' names, and then blocks."""
    try:
        array = np.load(path, mmap_mode="r")
    except Exception as error:  # the header is Python text, which can fail in any way
        raise InputError(
            f"{path} is damaged, cut short or not an array of numbers. Save it again."
        ) from error
    if not is_matrix(array):
        raise InputError(
            f"{path} holds {array.dtype} of shape {array.shape}. Save a matrix of numbers."
        )
    yield array.shape, None
    yield from _slabs(array)


def _read_hdf5(path: Path) -> Iterator[Any]:
    """As _read_npy, for our own file or any with one matrix. This runs isolated."""
    name = storage.format_name(path)
    if name == FORMAT.name:
        with FORMAT.open(path) as file, FORMAT.reading(path):
            rows, columns = (
                hdf5.read_text(file[key]) if key in file else None
                for key in ("row_names", "column_names")
            )
            yield file["values"].shape, None if columns is None else columns.tolist()
            yield from _slabs(file["values"], rows)
        return
    if name:
        raise InputError(f"{path} holds {name}, not a matrix. Give genotypes to --h5.")
    with storage.open_hdf5(path) as file:
        keys: list[str] = []
        file.visit(keys.append)
        found = [
            key for key in keys if isinstance(file[key], h5py.Dataset) and is_matrix(file[key])
        ]
        if len(found) != 1:
            raise InputError(
                f"{path} has {len(found)} two-dimensional datasets of numbers"
                f"{': ' * bool(found)}{', '.join(found[:10])}. Give a file with exactly one."
            )
        yield file[found[0]].shape, None
        yield from _slabs(file[found[0]])

"""The input of --matrix, which is numbers with a row for each vector or marker.

It is read from text, .npy or HDF5, and stored in our own HDF5 file, as docs/formats.md describes.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.io import arranging, genotypes, hdf5, isolated
from hpcgen.io.arranging import Matrix as Matrix
from hpcgen.io.numeric_tables import Block
from hpcgen.io.request import Request
from hpcgen.io.text import Report, reading
from hpcgen.io.text_matrices import TextMatrix

FORMAT = hdf5.MATRIX_FORMAT

_NPY_MAGIC = b"\x93NUMPY"
_HDF5_MAGIC = b"\x89HDF"
_BLOCK_VALUES = 2**19


def _first_bytes(path: Path) -> bytes:
    """Return enough of a file to tell its format, or nothing if it is a pipe."""
    with reading(path):
        if not path.is_file():  # a pipe can be read only once
            return b""
        with path.open("rb") as file:
            return file.read(len(_NPY_MAGIC))


def is_binary(path: Path) -> bool:
    """Return whether a file is .npy or HDF5, by its content."""
    return _first_bytes(path).startswith((_NPY_MAGIC, _HDF5_MAGIC))


def read(path: Path, request: Request) -> Matrix:
    """Open a matrix in any of its formats, with its samples as columns and nothing but its data."""
    options = request.options
    arranging.refuse_options_for_genotypes(path, options)
    if is_binary(path):
        matrix = _read_binary(path, request.report)
        if options.ignore:
            matrix = arranging.without_ignored(matrix, request)
        has_samples_in_rows = options.samples_in == "rows"
    else:
        table = TextMatrix(path, request)
        matrix = Matrix(path, table.n_columns, table.column_names, table.blocks)
        has_samples_in_rows = table.has_samples_in_rows
    return arranging.transposed(matrix, request.folder) if has_samples_in_rows else matrix


def _read_binary(path: Path, report: Report) -> Matrix:
    is_npy = _first_bytes(path) == _NPY_MAGIC
    items = _read_npy(path) if is_npy else isolated.run(_read_hdf5, path)
    (n_rows, n_columns), names = next(items)
    genotypes.check_size(path, n_rows, n_columns, ("row", "column"))
    return Matrix(path, n_columns, names, _checked_blocks(path, items, n_rows, report))


def write(path: Path, matrix: Matrix, origin: str = "") -> int:
    """Store a matrix in our own format, and return its number of rows.

    origin is a note by which a later run can tell what the file was made from.
    """
    with storage.publishing(path) as draft, FORMAT.create(draft) as file:
        if origin:
            hdf5.append_text(file, "origin", [origin])
        if matrix.column_names:
            hdf5.append_text(file, "column_names", matrix.column_names)
        values = hdf5.Appender(file, "values", np.float64, matrix.n_columns)
        names: list[str] = []  # of the rows, waiting to be written in one batch
        for row_names, block in matrix.blocks:
            values.append(block)
            names += row_names or ()
            if len(names) >= genotypes.BATCH_LINES:
                hdf5.append_text(file, "row_names", names)
                names = []
            genotypes.check_size(matrix.path, len(values), 1, ("row", "column"))
            file.check()
        genotypes.check_size(matrix.path, len(values), 1, ("row", "column"))
        hdf5.append_text(file, "row_names", names)
        values.flush()
    return len(values)


def _checked_blocks(
    path: Path, blocks: Iterator[Block], n_rows: int, report: Report
) -> Iterator[Block]:
    """Yield the blocks of a binary file and report progress, or raise at an infinite value."""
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
    """Return whether an array or an HDF5 dataset has two dimensions, and holds real numbers."""
    return len(array.shape or ()) == 2 and array.dtype.kind in "biuf"


def _blocks_of(array: Any, row_names: np.ndarray | None = None) -> Iterator[Block]:
    """Yield an array or an HDF5 dataset in blocks of float64."""
    block_rows = max(1, _BLOCK_VALUES // array.shape[1])
    for start in range(0, len(array), block_rows):
        rows = slice(start, start + block_rows)
        names = None if row_names is None else row_names[rows].tolist()
        yield names, np.array(array[rows], np.float64)


def read_names(file: Any, key: str) -> np.ndarray | None:
    """Return the row_names or the column_names of our own open file, or None if it has none."""
    return hdf5.read_text(file[key]) if key in file else None


def _read_npy(path: Path) -> Iterator[Any]:
    """Yield (shape, None), since a .npy file has no names for its columns, and then its blocks."""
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
    yield from _blocks_of(array)


def _read_hdf5(path: Path) -> Iterator[Any]:
    """Yield (shape, the columns' names or None), and then the blocks, of an HDF5 file's matrix.

    The file is our own, or any that holds exactly one matrix. This runs in a process of its own.
    """
    format_name = storage.format_name(path)
    if format_name == FORMAT.name:
        with FORMAT.open(path) as file, FORMAT.reading(path):
            row_names = read_names(file, "row_names")
            column_names = read_names(file, "column_names")
            yield file["values"].shape, None if column_names is None else column_names.tolist()
            yield from _blocks_of(file["values"], row_names)
        return
    if format_name:
        raise InputError(f"{path} holds {format_name}, not a matrix. Give genotypes to --h5.")

    with storage.open_hdf5(path) as file:
        keys: list[str] = []
        file.visit(keys.append)
        found = [
            key for key in keys if isinstance(file[key], h5py.Dataset) and is_matrix(file[key])
        ]
        if len(found) != 1:
            listed = ": " + ", ".join(found[:10]) if found else ""
            raise InputError(
                f"{path} has {len(found)} two-dimensional datasets of numbers{listed}. "
                "Give a file with exactly one."
            )
        dataset = file[found[0]]
        yield dataset.shape, None
        yield from _blocks_of(dataset)

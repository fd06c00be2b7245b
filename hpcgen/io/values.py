"""Matrices whose rows any rank can read in place: our HDF5 files, .npy and CoMet's binary input."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes, hdf5, matrices
from hpcgen.io.genotypes import Calls
from hpcgen.io.rows import FlatRows, Rows
from hpcgen.io.text import reading

# The copies that CoMet's two-bit codes stand for. DUO's high is two copies, and its low none.
_COMET_COPIES = {"ccc": (0, 1, codes.MISSING, 2), "duo": (0, 2, codes.MISSING, 2)}


class Values(Rows):
    """Rows whose bytes are numbers of one type."""

    def __init__(self, path: Path, n_rows: int, n_columns: int, dtype: np.dtype) -> None:
        super().__init__(path, n_rows, n_columns * dtype.itemsize)
        self.n_columns = n_columns
        self.dtype = dtype


class _FlatValues(FlatRows, Values):
    """The rows of a .npy file, or of CoMet's file of floats."""


class _Hdf5Values(Values):
    """The rows of a matrix in our own HDF5 format."""

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        with matrices.FORMAT.open(self.path) as file, matrices.FORMAT.reading(self.path):
            yield file["values"]

    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        file.read_direct(rows.view(self.dtype), np.s_[first : first + len(rows)])


class _CometCalls(FlatRows, Calls):
    """The rows of CoMet's file of two-bit codes, which are turned into .bed codes when read."""

    recoded: np.ndarray  # uint8 (256,): the .bed byte for each of CoMet's bytes

    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        super()._read_into(file, first, rows)
        for row in rows:
            row[:] = self.recoded.take(row)


@dataclass(frozen=True)
class Table:
    """A matrix whose rows can be read in any order, with its names if it has any."""

    rows: Values | Calls
    n_rows: int
    row_names: np.ndarray | None = None
    column_names: np.ndarray | None = None


def open_in_place(path: Path) -> Table | None:
    """Open our own HDF5 file, or a .npy file of a matrix that is stored row by row.

    Return None for any other file. It must be converted first, and that reader explains any fault.
    """
    if not path.is_file():
        return None
    if hdf5.is_stored_matrix(path):
        return open_hdf5(path)
    try:
        array = np.load(path, mmap_mode="r")
        is_plain = array.ndim == 2 and array.dtype.kind in "biuf" and array.flags.c_contiguous
    except Exception:  # the header is Python text, which can fail in any way
        return None
    if not is_plain:
        return None
    genotypes.check_size(path, len(array), array.shape[1], ("row", "column"))
    values = _FlatValues(path, len(array), array.shape[1], array.dtype)
    values.offset = array.offset
    return Table(values, len(array))


def open_hdf5(path: Path) -> Table:
    """Open a matrix in our own HDF5 format."""
    with matrices.FORMAT.open(path) as file, matrices.FORMAT.reading(path):
        n_rows, n_columns = file["values"].shape
        row_names = matrices.read_names(file, "row_names")
        column_names = matrices.read_names(file, "column_names")
        for names, length in (row_names, n_rows), (column_names, n_columns):
            if names is not None and len(names) != length:
                raise ValueError("the names do not fit the values")
    genotypes.check_size(path, n_rows, n_columns, ("row", "column"))
    values = _Hdf5Values(path, n_rows, n_columns, np.dtype(np.float64))
    return Table(values, n_rows, row_names, column_names)


def open_comet(path: Path, metric: str, n_vectors: int, n_fields: int) -> Table:
    """Open CoMet's binary input, which has no header, and a row for each vector.

    For the metric ps it holds floats, and its size tells float32 from float64. For the other
    metrics it holds two bits for each field.
    """
    genotypes.check_size(path, n_vectors, n_fields, ("vector", "field"))
    with reading(path):
        size = path.stat().st_size
    row_sizes = [4 * n_fields, 8 * n_fields] if metric == "ps" else [codes.row_bytes(n_fields)]
    valid_sizes = [n_vectors * row_size for row_size in row_sizes]
    if size not in valid_sizes:
        expected = " or ".join(f"{n_bytes:,}" for n_bytes in valid_sizes)
        raise InputError(
            f"{path} has {size:,} bytes, but {n_vectors:,} vectors of {n_fields:,} fields take "
            f"{expected} for --metric {metric}. Check --shape, and "
            "that it is a whole file rather than a pipe."
        )
    if metric == "ps":
        dtype = np.dtype(f"f{size // n_vectors // n_fields}")
        return Table(_FlatValues(path, n_vectors, n_fields, dtype), n_vectors)

    calls = _CometCalls(path, n_vectors, n_fields)
    codes_by_byte = (np.arange(256)[:, None] >> [0, 2, 4, 6]) & 3
    copies_by_byte = np.array(_COMET_COPIES[metric])[codes_by_byte]
    calls.recoded = codes.encode(copies_by_byte)[:, 0]
    return Table(calls, n_vectors)

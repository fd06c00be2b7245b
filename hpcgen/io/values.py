"""Matrices whose rows any rank can read in place: our HDF5 files, .npy and CoMet's binary input."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes, hdf5, matrices
from hpcgen.io.genotypes import Calls
from hpcgen.io.rows import Rows
from hpcgen.io.text import reading

# The copies that CoMet's two-bit codes stand for. DUO's high is two copies, and its low none.
_COMET_COPIES = {"ccc": (0, 1, codes.MISSING, 2), "duo": (0, 2, codes.MISSING, 2)}


class _Flat(Rows):
    offset = 0

    @contextlib.contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        with reading(self.path), self.path.open("rb") as file:
            yield file

    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        file.seek(self.offset + first * self.row_bytes)
        file.readinto(rows)


class Values(Rows):
    """Rows whose bytes are numbers of one type."""

    def __init__(self, path: Path, n_rows: int, n_columns: int, dtype: np.dtype) -> None:
        super().__init__(path, n_rows, n_columns * dtype.itemsize)
        self.n_columns, self.dtype = n_columns, dtype


class _FlatValues(_Flat, Values):
    pass


class _Hdf5Values(Values):
    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        with matrices.FORMAT.open(self.path) as file, matrices.FORMAT.reading(self.path):
            yield file["values"]

    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        file.read_direct(rows.view(self.dtype), np.s_[first : first + len(rows)])


class _CometCalls(_Flat, Calls):
    recoded: np.ndarray  # the .bed byte for each of CoMet's

    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        super()._read_into(file, first, rows)
        for row in rows:
            row[:] = self.recoded.take(row)


@dataclass(frozen=True)
class Table:
    rows: Values | Calls
    n_rows: int
    row_names: np.ndarray | None = None
    column_names: np.ndarray | None = None


def open_in_place(path: Path) -> Table | None:
    """None for a file that must be converted first, whose reader then explains any fault."""
    if not path.is_file():
        return None
    if matrices.is_stored_matrix(path):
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
    with matrices.FORMAT.open(path) as file, matrices.FORMAT.reading(path):
        n_rows, n_columns = shape = file["values"].shape
        keys = "row_names", "column_names"
        names = [hdf5.read_text(file[key]) if key in file else None for key in keys]
        if any(own is not None and len(own) != n for own, n in zip(names, shape, strict=True)):
            raise ValueError("the names do not fit the values")
    genotypes.check_size(path, n_rows, n_columns, ("row", "column"))
    return Table(_Hdf5Values(path, n_rows, n_columns, np.dtype(np.float64)), n_rows, *names)


def open_comet(path: Path, metric: str, n_vectors: int, n_fields: int) -> Table:
    """It has no header. The size tells float32 from float64."""
    genotypes.check_size(path, n_vectors, n_fields, ("vector", "field"))
    with reading(path):
        size = path.stat().st_size
    lengths = [4 * n_fields, 8 * n_fields] if metric == "ps" else [codes.row_bytes(n_fields)]
    if size not in (sizes := [n_vectors * length for length in lengths]):
        raise InputError(
            f"{path} has {size:,} bytes, but {n_vectors:,} vectors of {n_fields:,} fields take "
            f"{' or '.join(f'{n:,}' for n in sizes)} for --metric {metric}. Check --shape, and "
            "that it is a whole file rather than a pipe."
        )
    if metric == "ps":
        dtype = np.dtype(f"f{size // n_vectors // n_fields}")
        return Table(_FlatValues(path, n_vectors, n_fields, dtype), n_vectors)
    calls, every_code = (
        _CometCalls(path, n_vectors, n_fields),
        np.arange(256)[:, None] >> [0, 2, 4, 6],
    )
    calls.recoded = codes.encode(np.array(_COMET_COPIES[metric])[every_code & 3])[:, 0]
    return Table(calls, n_vectors)

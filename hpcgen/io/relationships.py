"""The input of --kinship: matrices in our own file, or as GCTA, PLINK and GEMMA write them."""

import itertools
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import kinship, lists, tables
from hpcgen.io.genotypes import SampleInfo, Samples
from hpcgen.io.numeric_tables import MixedTable
from hpcgen.io.sample_tables import match
from hpcgen.io.text import line_batches, numbered_lines, quoted, reading
from hpcgen.options import InMemory

log = logging.getLogger(__name__)

_GCTA_SUFFIX = ".grm.bin"
_BAND_ROWS = 256  # that are read at once

# A function that reads a matrix from its start, and yields it in bands of consecutive rows. The
# bands of a triangle have only the columns up to the diagonal of their last row.
Rows = Callable[[], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Relationship:
    """A relationship matrix that has been matched to the genotyped samples, but not yet read."""

    path: Path
    kind: str | None  # such as "a" or "d", if the file says
    places: np.ndarray  # the index of each genotyped sample's row, or -1 if it has none
    rows: Rows
    is_triangle: bool = False  # whether only the lower triangle is stored

    def read(self, samples: np.ndarray) -> np.ndarray:
        """Return the float64 square matrix of some genotyped samples, each of which has a row."""
        wanted = self.places[samples]
        matrix = np.zeros((len(wanted), len(wanted)))
        start = 0
        for band in self.rows():
            in_band = np.flatnonzero((wanted >= start) & (wanted < start + len(band)))
            band_rows = wanted[in_band] - start
            if band.shape[1] > wanted.max():
                matrix[in_band] = band[band_rows].take(wanted, axis=1)
            elif len(in_band):  # the band of a triangle, which lacks the later columns
                has_column = wanted < band.shape[1]
                matrix[np.ix_(in_band, has_column)] = band[np.ix_(band_rows, wanted[has_column])]
            start += len(band)

        if not np.isfinite(matrix).all():
            row = wanted[np.isfinite(matrix).all(axis=1).argmin()]
            raise InputError(f"{self.path}, row {row + 1:,} has a missing value. Compute it again.")
        if self.is_triangle:
            return np.where(wanted[:, None] >= wanted, matrix, matrix.T)
        if abs(matrix - matrix.T).max() > 1e-4 * abs(matrix.diagonal()).max():
            raise InputError(f"{self.path} is not symmetric. Give a whole, square kinship matrix.")
        return matrix


@dataclass(frozen=True, eq=False)
class KinshipInMemory(InMemory):
    """Square matrices that a Python program gave, by kind, and the samples of their rows."""

    matrices: dict[str, np.ndarray]
    samples: Samples

    def __str__(self) -> str:
        return "kinship"

    def open_matrices(self, sample_info: SampleInfo) -> list[Relationship]:
        """Return a Relationship for each matrix, matched to the genotyped samples."""
        name = Path(str(self))
        fids = self.samples.fid.tolist()
        iids = self.samples.iid.tolist()
        row_indices = _row_indices(name, fids, iids, sample_info)
        return [
            Relationship(name, kind, row_indices, partial(_bands, self.matrices[kind]))
            for kind in _in_order(self.matrices)
        ]


def find(typed: Path) -> Path:
    """Return the file of a matrix, given its name, its prefix, or any of GCTA's three files."""
    stem = str(typed).removesuffix(".grm.id").removesuffix(".grm.N.bin")
    candidates = [Path(stem + suffix) for suffix in (_GCTA_SUFFIX, ".bin", ".h5", ".grm.gz")]
    if stem == str(typed):
        candidates.insert(0, typed)
    return next(filter(os.path.isfile, candidates), typed)


def open_matrices(typed: Path, sample_info: SampleInfo) -> list[Relationship]:
    """Return a Relationship for each matrix in a file. Only our own file can hold several."""
    path = find(typed)
    with reading(path):
        path.open("rb").close()  # to explain a file that is absent or unreadable
    if not path.is_file():
        raise InputError(f"{path} is a pipe, and a kinship is read twice. Save it as a file.")
    if h5py.is_hdf5(path):
        return _open_hdf5(path, sample_info)

    # The rows are the samples of the .id file beside the matrix, or else the genotyped samples.
    name = str(path).removesuffix(".gz").removesuffix(".zst")
    listing = Path(f"{name.removesuffix('.bin').removesuffix('.txt')}.id")
    if listing.exists() or name.endswith(_GCTA_SUFFIX):
        fids, iids = lists.sample_ids(listing, sample_info)
        row_indices = _row_indices(listing, fids, iids, sample_info)
        n_rows = len(iids)
        why = f"{listing} lists {n_rows:,} samples"
    else:
        n_rows = len(sample_info.samples)
        row_indices = np.arange(n_rows)
        why = (
            f"there is no {listing}, so its rows are the {n_rows:,} samples of "
            f"{sample_info.sample_file}"
        )
        log.info("%s is matched by position: %s.", path, why)

    open_rows = _open_binary if name.endswith(".bin") else _open_text
    rows, is_triangle = open_rows(path, n_rows, why)
    next(rows())  # so that the wrong size is refused at once
    return [Relationship(path, None, row_indices, rows, is_triangle)]


def _in_order(kinds: Iterable[str]) -> list[str]:
    """Return kinds with the shortest first, as in a, d, aa, ad."""
    return sorted(kinds, key=lambda kind: (len(kind), kind))


def _row_indices(
    path: Path, fids: list[str], iids: list[str], sample_info: SampleInfo
) -> np.ndarray:
    """Return the index of each genotyped sample's row, or -1, given the IDs of the rows."""
    indices = np.full(len(sample_info.samples), -1)
    for row, sample in enumerate(match(path, fids, iids, sample_info)):
        if sample is not None:
            if indices[sample] >= 0:
                raise InputError(f"{path} lists {quoted(iids[row])} twice. Rename or remove one.")
            indices[sample] = row
    return indices


def _open_hdf5(path: Path, sample_info: SampleInfo) -> list[Relationship]:
    with kinship.FORMAT.open(path) as file, kinship.FORMAT.reading(path):
        fids = file["samples/fid"].asstr()[:].tolist()
        iids = file["samples/iid"].asstr()[:].tolist()
        kinds = _in_order(file["kinship"])
    indices = _row_indices(path, fids, iids, sample_info)
    return [Relationship(path, kind, indices, partial(_hdf5_bands, path, kind)) for kind in kinds]


def _hdf5_bands(path: Path, kind: str) -> Iterator[np.ndarray]:
    with kinship.FORMAT.open(path) as file, kinship.FORMAT.reading(path):
        matrix = file[f"kinship/{kind}"]
        for start in range(0, len(matrix), _BAND_ROWS):
            yield matrix[start : start + _BAND_ROWS]


def _open_binary(path: Path, n_rows: int, why: str) -> tuple[Rows, bool]:
    """Return the reader of a binary matrix, and whether it is a triangle.

    The file's size tells a triangle from a square, and float32 from float64. For a message, `why`
    says why n_rows are expected.
    """
    n_square = n_rows**2
    n_triangle = n_rows * (n_rows + 1) // 2
    form_by_size = {
        4 * n_square: ("<f4", False),
        8 * n_square: ("<f8", False),
        4 * n_triangle: ("<f4", True),
        8 * n_triangle: ("<f8", True),
    }
    size = path.stat().st_size
    if size not in form_by_size:
        raise InputError(f"{path} has {size:,} bytes, but {why}. Copy both files again.")
    dtype, is_triangle = form_by_size[size]

    def rows() -> Iterator[np.ndarray]:
        with reading(path), path.open("rb") as file:
            for row in range(n_rows):
                yield np.fromfile(file, dtype, row + 1 if is_triangle else n_rows)

    return lambda: _bands(rows()), is_triangle


def _open_text(path: Path, n_rows: int, why: str) -> tuple[Rows, bool]:
    """Return the reader of a matrix in text, and whether it is a triangle.

    The first line tells the form: a square, PLINK's triangle, or GCTA's list. The list has a line
    for each value of the triangle, with that value in its fourth column. For a message, `why` says
    why n_rows are expected.
    """
    _, first_line = next(numbered_lines(line_batches(path)), (0, ""))
    cells = re.findall(r"[^\s,;]+", first_line)
    is_list = len(cells) == 4 and cells[:2] == ["1", "1"]
    if is_list or len(cells) == 1:
        return lambda: _bands(_triangle_rows(path, n_rows, why, is_list)), True
    return partial(_square_bands, path, n_rows, why), False


def _triangle_rows(path: Path, n_rows: int, why: str, is_list: bool) -> Iterator[np.ndarray]:
    """Yield the rows of PLINK's triangle, or of GCTA's list, each up to the diagonal."""
    lines = numbered_lines(line_batches(path))
    first_column = 3 if is_list else 0
    for row in range(n_rows):
        row_lines = list(itertools.islice(lines, row + 1 if is_list else 1))
        if not row_lines:
            raise InputError(f"{path} has {row:,} rows, but {why}. Copy both files again.")
        words = [word for _, line in row_lines for word in line.split()[first_column:]]
        try:
            values = np.array(words, float).reshape(row + 1)
        except ValueError:
            number, _ = row_lines[0]
            raise InputError(
                f"{path}, line {number} does not begin a row of {row + 1:,} numbers, as in "
                "a triangle. Compute it again."
            ) from None
        yield values
    if next(lines, None):
        raise InputError(f"{path} has more rows, but {why}. Copy both files again.")


def _bands(rows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield rows in bands, in which each is padded with zeros to the length of the band's last."""
    remaining = iter(rows)
    while band := list(itertools.islice(remaining, _BAND_ROWS)):
        width = len(band[-1])
        yield np.array([np.pad(row, (0, width - len(row))) for row in band])


def _square_bands(path: Path, n_rows: int, why: str) -> Iterator[np.ndarray]:
    """Yield a square matrix in text, which has no names in it, in bands."""
    table = tables.open_table(path, lambda cells: False)
    cure = "Give a square matrix with no names in it, or list its samples in that file."
    if table.width != n_rows:
        raise InputError(f"{path} has {table.width:,} columns, but {why}. {cure}")
    numbers = MixedTable(table, is_text=np.zeros(n_rows, bool))
    n_read = 0
    for chunk in table.chunks:
        _, band = numbers.cells(chunk)
        n_read += len(band)
        yield band
    if n_read != n_rows:
        raise InputError(f"{path} has {n_read:,} rows, but {why}. {cure}")

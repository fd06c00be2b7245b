"""The input of --kinship: matrices in our own file or another program's, matched to the samples."""

import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import kinship, kinship_tables, lists
from hpcgen.io.genotypes import SampleInfo, Samples
from hpcgen.io.kinship_tables import BAND_ROWS, KinshipTable, Rows
from hpcgen.io.numbers import parse_number
from hpcgen.io.sample_tables import match
from hpcgen.io.text import line_batches, numbered_lines, quoted, reading, without_compression
from hpcgen.options import InMemory

log = logging.getLogger(__name__)

_GCTA_SUFFIX = ".grm.bin"


@dataclass(frozen=True)
class Relationship:
    """A relationship matrix that has been matched to the genotyped samples, but not yet read."""

    path: Path
    kind: str | None  # such as "a" or "d", if the file says
    places: np.ndarray  # the index of each genotyped sample's row, or -1 if it has none
    rows: Rows
    is_triangle: bool = False  # whether only the lower triangle is stored
    # If no IDs vouch for the order of the rows, the file that should list them.
    wanted_listing: Path | None = None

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

        # A spreadsheet shows a triangle as a square with empty cells.
        if not self.is_triangle and np.isnan(matrix).any():
            for is_empty in wanted[:, None] < wanted, wanted[:, None] > wanted:
                if np.array_equal(np.isnan(matrix), is_empty):
                    matrix = np.where(is_empty, matrix.T, matrix)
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
    is_named: bool = True  # if not, the rows are only taken to be those samples

    def __str__(self) -> str:
        return "kinship"

    def open_matrices(self, sample_info: SampleInfo) -> list[Relationship]:
        """Return a Relationship for each matrix, matched to the genotyped samples."""
        name = Path(str(self))
        fids = self.samples.fid.tolist()
        iids = self.samples.iid.tolist()
        row_indices = _row_indices(name, fids, iids, sample_info)
        listing = None if self.is_named else kinship.INDEX_OF_A_FRAME
        bands = {kind: partial(_bands, self.matrices[kind]) for kind in _in_order(self.matrices)}
        return [
            Relationship(name, kind, row_indices, rows, wanted_listing=listing)
            for kind, rows in bands.items()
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

    name = without_compression(str(path))
    listing = _listing_beside(name)
    if name.endswith(".bin"):
        order = _RowOrder.of(path, listing, sample_info, needs_listing=name.endswith(_GCTA_SUFFIX))
        rows, is_triangle = _open_binary(path, order)
    elif form := _triangle_form(path):
        order = _RowOrder.of(path, listing, sample_info)
        rows = partial(_triangle_bands, path, order, is_list=form == "list")
        is_triangle = True
        next(rows())  # so that a faulty start is refused at once
    else:
        table = kinship_tables.open_table(path, set(sample_info.samples.iid.tolist()))
        order = _RowOrder.of_table(path, table, listing, sample_info)
        rows = table.rows
        is_triangle = table.is_triangle
    return [Relationship(path, None, order.places, rows, is_triangle, order.wanted_listing)]


def _listing_beside(name: str) -> Path:
    """Return the file that lists the samples of a matrix, or the one that would."""
    usual = re.sub(r"(\.txt|\.sp)?(\.bin)?$", "", name, count=1) + ".id"
    return Path(next(filter(os.path.exists, [usual, f"{name}.id"]), usual))


@dataclass(frozen=True)
class _RowOrder:
    """Which samples the rows of a matrix are."""

    places: np.ndarray  # as in Relationship
    n_rows: int
    mismatch: str = ""  # the end of the message for a matrix of another size
    wanted_listing: Path | None = None  # as in Relationship

    @classmethod
    def of(
        cls, path: Path, listing: Path, sample_info: SampleInfo, needs_listing: bool = False
    ) -> "_RowOrder":
        """Return the samples of the listing beside a matrix, or else the genotyped samples."""
        if listing.exists() or needs_listing:
            fids, iids = lists.sample_ids(listing, sample_info)
            mismatch = (
                f"but {listing} lists {len(iids):,} samples. It must have a line for each row: "
                "correct it, or copy both files again."
            )
            return cls(_row_indices(listing, fids, iids, sample_info), len(iids), mismatch)

        n_rows = len(sample_info.samples)
        why = (
            f"there is no {listing}, so its rows are the {n_rows:,} samples of "
            f"{sample_info.sample_file}"
        )
        log.info("%s is matched by position: %s.", path, why)
        mismatch = f"but {why}. List the sample of each row in {listing}, one to a line."
        return cls(np.arange(n_rows), n_rows, mismatch, wanted_listing=listing)

    @classmethod
    def of_table(
        cls, path: Path, table: KinshipTable, listing: Path, sample_info: SampleInfo
    ) -> "_RowOrder":
        """Return the samples that a table names, or if it names none, those that of() gives."""
        is_named = bool(table.iids)
        wanted_listing = None
        if is_named and kinship_tables.are_row_numbers(table.iids):
            # They are IDs only if the samples have such IDs, and then the genotypes must agree.
            known = set(sample_info.samples.iid.tolist())
            fits_by_position = table.n_rows == len(sample_info.samples)
            is_named = known == set(table.iids) if fits_by_position else table.iids[0] != "0"
            is_named = is_named and not known.isdisjoint(table.iids) and not listing.exists()
            wanted_listing = listing
        if is_named:
            places = _row_indices(path, table.fids, table.iids, sample_info)
            return cls(places, table.n_rows, wanted_listing=wanted_listing)

        order = cls.of(path, listing, sample_info)
        if order.n_rows != table.n_rows:
            raise InputError(f"{path} has {table.n_rows:,} columns, {order.mismatch}")
        return order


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
                raise InputError(
                    f"{path} lists {quoted(iids[row])} twice. Rename the one that is not to count."
                )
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
        for start in range(0, len(matrix), BAND_ROWS):
            yield matrix[start : start + BAND_ROWS]


def _open_binary(path: Path, order: _RowOrder) -> tuple[Rows, bool]:
    """Return the reader of a binary matrix, and whether it is a triangle.

    The file's size tells a triangle from a square, and float32 from float64.
    """
    n_rows = order.n_rows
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
        raise InputError(f"{path} has {size:,} bytes, {order.mismatch}")
    dtype, is_triangle = form_by_size[size]

    def rows() -> Iterator[np.ndarray]:
        with reading(path), path.open("rb") as file:
            for row in range(n_rows):
                yield np.fromfile(file, dtype, row + 1 if is_triangle else n_rows)

    return lambda: _bands(rows()), is_triangle


def _triangle_form(path: Path) -> str | None:
    """Return "triangle" for PLINK's triangle, "list" for GCTA's list, or None for any other text.

    The list has a line for each value of the triangle, with that value in its fourth column.
    """
    lines = numbered_lines(line_batches(path))
    first, second = (next(lines, (0, ""))[1].split() for _ in range(2))
    if len(first) == 4 and first[:2] == ["1", "1"] and second[:2] in (["2", "1"], []):
        return "list"
    is_number = len(first) == 1 and parse_number(first[0]) is not None
    # TASSEL's first line is one number too, that of the samples.
    return "triangle" if is_number and len(second) in (0, 2) else None


def _triangle_bands(path: Path, order: _RowOrder, is_list: bool) -> Iterator[np.ndarray]:
    return _bands(_triangle_rows(path, order, is_list))


def _triangle_rows(path: Path, order: _RowOrder, is_list: bool) -> Iterator[np.ndarray]:
    """Yield the rows of PLINK's triangle, or of GCTA's list, each up to the diagonal."""
    lines = numbered_lines(line_batches(path))
    first_column = 3 if is_list else 0
    for row in range(order.n_rows):
        row_lines = list(itertools.islice(lines, row + 1 if is_list else 1))
        if not row_lines:
            raise InputError(f"{path} has {row:,} rows, {order.mismatch}")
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
        raise InputError(f"{path} has more rows, {order.mismatch}")


def _bands(rows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield rows in bands, in which each is padded with zeros to the length of the band's last."""
    remaining = iter(rows)
    while band := list(itertools.islice(remaining, BAND_ROWS)):
        width = len(band[-1])
        yield np.array([np.pad(row, (0, width - len(row))) for row in band])

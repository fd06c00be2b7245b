"""--kinship: relationship matrices from our HDF5 file, or as GCTA, PLINK and GEMMA write them."""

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
from hpcgen.io.text import each_line, line_batches, quoted, reading

log = logging.getLogger(__name__)

_GCTA = ".grm.bin"
_BAND = 256  # rows that are read at once

# Bands of whole rows, or of rows up to the diagonal, in order.
Rows = Callable[[], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Relationship:
    path: Path
    kind: str | None  # if the file says
    places: np.ndarray  # each genotyped sample's row, or -1
    rows: Rows
    is_triangle: bool = False

    def read(self, samples: np.ndarray) -> np.ndarray:
        """Of some samples that it has, in their order."""
        wanted, start = self.places[samples], 0
        matrix = np.zeros((len(wanted), len(wanted)))
        for band in self.rows():
            here = np.flatnonzero((wanted >= start) & (wanted < start + len(band)))
            if band.shape[1] > wanted.max():
                matrix[here] = band[wanted[here] - start].take(wanted, axis=1)
            elif len(here):
                is_known = wanted < band.shape[1]
                matrix[np.ix_(here, is_known)] = band[
                    np.ix_(wanted[here] - start, wanted[is_known])
                ]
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
class KinshipInMemory:
    """Square matrices that a Python program gave, by kind, and the samples of their rows."""

    matrices: dict[str, np.ndarray]
    samples: Samples

    def __str__(self) -> str:
        return "kinship"

    def open_each(self, sample_info: SampleInfo) -> list[Relationship]:
        name, samples = Path(str(self)), self.samples
        places = _places(name, samples.fid.tolist(), samples.iid.tolist(), sample_info=sample_info)
        return [
            Relationship(name, kind, places, partial(_bands, self.matrices[kind]))
            for kind in sorted(self.matrices, key=lambda kind: (len(kind), kind))
        ]


def find(typed: Path) -> Path:
    """A prefix will do, and so will the name of any of GCTA's three files."""
    stem = str(typed).removesuffix(".grm.id").removesuffix(".grm.N.bin")
    names = [typed] * (stem == str(typed)) + [
        Path(stem + end) for end in (_GCTA, ".bin", ".h5", ".grm.gz")
    ]
    return next(filter(os.path.isfile, names), typed)


def open_each(typed: Path, sample_info: SampleInfo) -> list[Relationship]:
    with reading(path := find(typed)), path.open("rb"):
        pass
    if not path.is_file():
        raise InputError(f"{path} is a pipe, and a kinship is read twice. Save it as a file.")
    if h5py.is_hdf5(path):
        with kinship.FORMAT.open(path) as file, kinship.FORMAT.reading(path):
            ids = [file[f"samples/{name}"].asstr()[:].tolist() for name in ("fid", "iid")]
            kinds = sorted(file["kinship"], key=lambda kind: (len(kind), kind))
        places = _places(path, *ids, sample_info=sample_info)
        return [Relationship(path, kind, places, partial(_hdf5_rows, path, kind)) for kind in kinds]

    name = str(path).removesuffix(".gz").removesuffix(".zst")
    listing = Path(f"{name.removesuffix('.bin').removesuffix('.txt')}.id")
    if listing.exists() or name.endswith(_GCTA):
        fids, iids = lists.sample_ids(listing, sample_info)
        places = _places(listing, fids, iids, sample_info=sample_info)
        n_rows, why = len(iids), f"{listing} lists {len(iids):,} samples"
    else:
        n_rows, places = len(sample_info.samples), np.arange(len(sample_info.samples))
        why = f"there is no {listing}, so its rows are the {n_rows:,} samples of "
        why += str(sample_info.sample_file)
        log.info("%s is matched by position: %s.", path, why)
    rows, is_triangle = (_binary if name.endswith(".bin") else _text)(path, n_rows, why)
    next(rows())  # so that the wrong size is refused at once
    return [Relationship(path, None, places, rows, is_triangle)]


def _places(path: Path, fids: list[str], iids: list[str], *, sample_info: SampleInfo) -> np.ndarray:
    places = np.full(len(sample_info.samples), -1)
    for row, sample in enumerate(match(path, fids, iids, sample_info)):
        if sample is not None:
            if places[sample] >= 0:
                raise InputError(f"{path} lists {quoted(iids[row])} twice. Rename or remove one.")
            places[sample] = row
    return places


def _hdf5_rows(path: Path, kind: str) -> Iterator[np.ndarray]:
    with kinship.FORMAT.open(path) as file, kinship.FORMAT.reading(path):
        matrix = file[f"kinship/{kind}"]
        for start in range(0, len(matrix), _BAND):
            yield matrix[start : start + _BAND]


def _binary(path: Path, n_rows: int, why: str) -> tuple[Rows, bool]:
    """Its size tells a triangle from a square, and float32 from float64."""
    lengths = {n_rows**2: False, n_rows * (n_rows + 1) // 2: True}
    forms = {n * width: (f"<f{width}", own) for n, own in lengths.items() for width in (4, 8)}
    if (size := path.stat().st_size) not in forms:
        raise InputError(f"{path} has {size:,} bytes, but {why}. Copy both files again.")
    kind, is_triangle = forms[size]

    def rows() -> Iterator[np.ndarray]:
        with reading(path), path.open("rb") as file:
            for row in range(n_rows):
                yield np.fromfile(file, kind, row + 1 if is_triangle else n_rows)

    return lambda: _bands(rows()), is_triangle


def _text(path: Path, n_rows: int, why: str) -> tuple[Rows, bool]:
    """A square; PLINK's triangle; or GCTA's list, whose fourth column is that triangle."""
    first = re.findall(r"[^\s,;]+", next(each_line(line_batches(path)), (0, ""))[1])
    is_list = len(first) == 4 and first[:2] == ["1", "1"]
    if len(first) != 1 and not is_list:
        return partial(_text_rows, path, n_rows, why), False

    def rows() -> Iterator[np.ndarray]:
        lines = each_line(line_batches(path))
        for row in range(n_rows):
            if not (some := list(itertools.islice(lines, row + 1 if is_list else 1))):
                raise InputError(f"{path} has {row:,} rows, but {why}. Copy both files again.")
            try:
                words = [word for _, line in some for word in line.split()[3 * is_list :]]
                yield np.array(words, float).reshape(row + 1)
            except ValueError:
                raise InputError(
                    f"{path}, line {some[0][0]} does not begin a row of {row + 1:,} numbers, as in "
                    "a triangle. Compute it again."
                ) from None
        if next(lines, None):
            raise InputError(f"{path} has more rows, but {why}. Copy both files again.")

    return lambda: _bands(rows()), True


def _bands(rows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    remaining = iter(rows)
    while some := list(itertools.islice(remaining, _BAND)):
        yield np.array([np.pad(row, (0, len(some[-1]) - len(row))) for row in some])


def _text_rows(path: Path, n_rows: int, why: str) -> Iterator[np.ndarray]:
    table, n_read = tables.open_table(path, lambda _: False), 0
    cure = "Give a square matrix with no names in it, or list its samples in that file."
    if table.width != n_rows:
        raise InputError(f"{path} has {table.width:,} columns, but {why}. {cure}")
    for _, band in map(MixedTable(table, np.zeros(n_rows, bool)).cells, table.chunks):
        n_read += len(band)
        yield band
    if n_read != n_rows:
        raise InputError(f"{path} has {n_read:,} rows, but {why}. {cure}")

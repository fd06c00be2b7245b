"""--kinship: relationship matrices from our HDF5 file, GCTA's binary triangle, or square text."""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import kinship, tables
from hpcgen.io.genotypes import Roster
from hpcgen.io.numeric_tables import MixedTable
from hpcgen.io.sample_tables import SampleTable, match
from hpcgen.io.text import quoted, reading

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

    def read(self, samples: np.ndarray) -> np.ndarray:
        """Of some samples that it has, in their order."""
        wanted, start = self.places[samples], 0
        matrix, is_triangle = np.zeros((len(wanted), len(wanted))), False
        for band in self.rows():
            here = np.flatnonzero((wanted >= start) & (wanted < start + len(band)))
            if band.shape[1] > wanted.max():
                matrix[here] = band[wanted[here] - start].take(wanted, axis=1)
            elif len(here):
                is_known = wanted < band.shape[1]
                matrix[np.ix_(here, is_known)] = band[
                    np.ix_(wanted[here] - start, wanted[is_known])
                ]
            start, is_triangle = start + len(band), self.path.name.endswith(_GCTA)
        if not np.isfinite(matrix).all():
            row = wanted[np.isfinite(matrix).all(axis=1).argmin()]
            raise InputError(f"{self.path}, row {row + 1:,} has a missing value. Compute it again.")
        if is_triangle:
            return np.where(wanted[:, None] >= wanted, matrix, matrix.T)
        if abs(matrix - matrix.T).max() > 1e-4 * abs(matrix.diagonal()).max():
            raise InputError(f"{self.path} is not symmetric. Give a whole, square kinship matrix.")
        return matrix


def find(typed: Path) -> Path:
    """A prefix will do, and so will the name of any of GCTA's three files."""
    stem = str(typed).removesuffix(".grm.id").removesuffix(".grm.N.bin")
    names = [typed] * (stem == str(typed)) + [Path(stem + end) for end in (_GCTA, ".bin", ".h5")]
    return next(filter(os.path.isfile, names), typed)


def open_each(typed: Path, roster: Roster) -> list[Relationship]:
    with reading(path := find(typed)), path.open("rb"):
        pass
    if not path.is_file():
        raise InputError(f"{path} is a pipe, and a kinship is read twice. Save it as a file.")
    if h5py.is_hdf5(path):
        with kinship.FORMAT.open(path) as file, kinship.FORMAT.reading(path):
            ids = [file[f"samples/{name}"].asstr()[:].tolist() for name in ("fid", "iid")]
            kinds = sorted(file["kinship"], key=lambda kind: (len(kind), kind))
        places = _places(path, *ids, roster=roster)
        return [Relationship(path, kind, places, partial(_hdf5_rows, path, kind)) for kind in kinds]

    name = str(path).removesuffix(".gz")
    listing = Path(f"{name.removesuffix('.bin').removesuffix('.txt')}.id")
    if listing.exists() or name.endswith(_GCTA):
        table = SampleTable.open(listing, n_values=0)
        cells = [own for _, own in table.table.rows()]
        fids = ["" if table.fid is None else own[table.fid] for own in cells]
        places = _places(listing, fids, [own[table.iid] for own in cells], roster=roster)
        n_rows, why = len(cells), f"{listing} lists {len(cells):,} samples"
    else:
        n_rows, places = len(roster.samples), np.arange(len(roster.samples))
        why = (
            f"there is no {listing}, so its rows are the {n_rows:,} samples of {roster.sample_file}"
        )
        log.info("%s is matched by position: %s.", path, why)
    rows = _gcta_rows if name.endswith(_GCTA) else _text_rows
    next(rows(path, n_rows, why))  # so that the wrong size is refused at once
    return [Relationship(path, None, places, partial(rows, path, n_rows, why))]


def _places(path: Path, fids: list[str], iids: list[str], *, roster: Roster) -> np.ndarray:
    places = np.full(len(roster.samples), -1)
    for row, sample in enumerate(match(path, fids, iids, roster)):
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


def _gcta_rows(path: Path, n_rows: int, why: str) -> Iterator[np.ndarray]:
    with reading(path), path.open("rb") as file:
        if (size := path.stat().st_size) != 2 * n_rows * (n_rows + 1):
            raise InputError(f"{path} has {size:,} bytes, but {why}. Copy both files again.")
        for start in range(0, n_rows, _BAND):
            stop = min(start + _BAND, n_rows)
            is_stored = np.arange(stop) <= np.arange(start, stop)[:, None]
            band = np.zeros(is_stored.shape)
            band[is_stored] = np.fromfile(file, "<f4", is_stored.sum())
            yield band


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

"""Kinship matrices: our HDF5 file, written by tiles, and other programs' files from that."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from hpcgen import storage
from hpcgen.io import hdf5, tsv
from hpcgen.io.genotypes import Samples
from hpcgen.kernels import squares
from hpcgen.kernels.text import number_bytes

FORMAT = storage.Hdf5Format("hpcgen kinship", 1, "Write it again with `hpcgen kinship`.")
N_CALLED = "n_called"  # the dataset of markers called in both samples, if a matrix depends on them

_CHUNK_ROWS = 32  # so that a band of whole rows is small
_TEXT_DIGITS = 10


class Layout(NamedTuple):
    """A file of one matrix, row by row."""

    suffix: str
    row: Callable[[int], slice] = lambda i: slice(None)  # what it holds of row i
    separator: bytes | None = b"\t"  # None: float32
    dataset: str | None = None  # unless it is the matrix

    def n_bytes(self, n_samples: int) -> int:
        n_values = n_samples * len(range(n_samples)[self.row(n_samples // 2)])
        return n_values * (_TEXT_DIGITS + 4 if self.separator else 4)


def _triangle(i: int) -> slice:
    return slice(i + 1)


def layouts(name: str, estimator: str) -> tuple[list[Layout], str]:
    """The files of a --format, and the ending of its list of samples."""
    if name == "gcta":
        both = Layout(".grm.bin", _triangle, None), Layout(".grm.N.bin", _triangle, None, N_CALLED)
        return list(both), ".grm.id"
    if name == "gemma":
        ending = ".sXX" if estimator == "gemma-standardized" else ".cXX"
        return [Layout(f"{ending}.txt")], f"{ending}.id"
    if name == "csv":
        return [Layout(".csv", separator=b",")], ".csv.id"
    if estimator == "king":
        return [Layout(".king", slice), Layout(".king.bin", slice, None)], ".king.id"
    ending = ".mibs" if estimator.startswith("ibs") else ".rel"
    return [Layout(ending, _triangle)], f"{ending}.id"


class Writer:
    def __init__(self, file: storage.Hdf5Writer, n_samples: int, side: int) -> None:
        self._file, self._n_samples, self._side = file, n_samples, side

    def put(self, name: str, rows: range, columns: range, values: np.ndarray, **about: Any) -> None:
        """A tile of the upper triangle, and its mirror image."""
        if name not in self._file:
            shape = (self._n_samples,) * 2
            chunks = min(_CHUNK_ROWS, shape[0]), min(self._side, shape[0])
            self._file.create_dataset(
                name, shape, values.dtype, chunks=chunks, fletcher32=True, fill_time="never"
            )
            self._file[name].attrs.update(about)
        hdf5.put_chunks(self._file[name], rows.start, columns.start, values)
        if rows != columns:
            hdf5.put_chunks(self._file[name], columns.start, rows.start, squares.transposed(values))
        self._file.check()


@contextlib.contextmanager
def create(
    path: Path, samples: Samples, side: int, estimator: str, n_markers: int
) -> Iterator[Writer]:
    with FORMAT.create(path) as file:
        file.attrs.update(estimator=np.bytes_(estimator), n_markers=n_markers)
        for name in ("fid", "iid"):  # of a fixed length, which HDF5 can checksum
            texts = np.strings.encode(getattr(samples, name), "utf-8")
            kind = h5py.string_dtype("utf-8", max(1, texts.itemsize))
            file.create_dataset(f"samples/{name}", data=texts.astype(kind), fletcher32=True)
        yield Writer(file, len(samples), side)


def export(source: Path, kind: str, layout: Layout, path: Path, check: Callable[[], None]) -> None:
    with FORMAT.open(source) as stored, path.open("wb") as file:
        name, n_samples = layout.dataset or f"kinship/{kind}", len(stored["samples/iid"])
        for start in range(0, n_samples, _CHUNK_ROWS):
            check()
            stop = min(start + _CHUNK_ROWS, n_samples)
            with FORMAT.reading(source):
                if name in stored:
                    band = stored[name][start:stop, layout.row(stop)]
                else:
                    band = np.full((stop - start, stop), stored.attrs["n_markers"])
            for i, whole in enumerate(band, start):
                if len(row := whole[layout.row(i)]):
                    file.write(
                        _text(row, layout.separator) if layout.separator else row.astype("<f4").data
                    )


def _text(row: np.ndarray, separator: bytes) -> bytes:
    return number_bytes(
        row[:, None], np.full(len(row), row.dtype.kind == "i"), _TEXT_DIGITS
    ).replace(b"\t", separator)


def write_samples(path: Path, samples: Samples, suffix: str) -> None:
    """A sample with no family is its own, as PLINK 1.9 and GCTA need. PLINK 2 gives it 0."""
    is_king = suffix == ".king.id"
    families = np.where(samples.fid == "", "0" if is_king else samples.iid, samples.fid)
    cells = [["_".join(text.split()) for text in own.tolist()] for own in (families, samples.iid)]
    rows = zip(*(map(tsv.inert, cells) if suffix.endswith(".csv.id") else cells), strict=True)
    lines = ["#FID\tIID"] * is_king + list(map("\t".join, rows))
    path.write_text("\n".join([*lines, ""]), encoding="utf-8")

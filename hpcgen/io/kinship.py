"""Kinship matrices: our HDF5 file, written by tiles, and other programs' files from that."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from hpcgen import storage
from hpcgen.io import hdf5, limits, tsv
from hpcgen.io.genotypes import Samples
from hpcgen.io.text import each_line, line_batches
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


def _layouts(name: str, estimator: str) -> tuple[list[Layout], str]:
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


def exports(
    name: str, estimator: str, kinds: Sequence[str]
) -> tuple[dict[str, tuple[str, Layout]], list[str]]:
    """Return a --format's files by suffix: matrices, with their kinds, and lists of samples."""
    if name == "h5":
        return {}, []
    each_kind, listing = _layouts(name, estimator)
    infixes = {kind: f".{kind}" if len(kinds) > 1 else "" for kind in kinds}
    matrices = {
        infix + layout.suffix: (kind, layout)
        for kind, infix in infixes.items()
        for layout in each_kind
    }
    return matrices, [infix + listing for infix in infixes.values()]


def is_export(path: Path, suffix: str, summary: dict[str, Any]) -> bool:
    """Return whether a file has the name and shape of one that the run with this summary wrote."""
    matrices, listings = exports(summary["format"], summary["estimator"], summary["kinds"])
    n_samples = summary["n_samples"]
    if suffix in listings:
        listing = rb"(#FID\tIID\n)?(\S+\t\S+\n){%d}" % n_samples
        return path.stat().st_size < 2**30 and bool(re.fullmatch(listing, path.read_bytes()))
    if suffix not in matrices:
        return False
    layout = matrices[suffix][1]
    lengths = [len(range(n_samples)[layout.row(i)]) for i in range(n_samples)]
    if layout.separator is None:
        return path.stat().st_size == 4 * sum(lengths)
    number, width = rb"[-+\d.e]+", next(filter(None, lengths), 1)
    first_line = rb"%s(%s%s){%d}\n" % (number, layout.separator, number, width - 1)
    with path.open("rb") as file:
        return bool(re.fullmatch(first_line, file.readline(32 * width)))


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
    cells = [_spelled(ids.tolist(), suffix) for ids in (families, samples.iid)]
    lines = ["#FID\tIID"] * is_king + list(map("\t".join, zip(*cells, strict=True)))
    path.write_text("\n".join([*lines, ""]), encoding="utf-8")


def read_samples(path: Path, known: Samples) -> tuple[list[str], list[str]] | None:
    """Return the FIDs and IIDs of a list as write_samples makes it, or None for any other file.

    Such a list has no quoting, so commas and quotation marks are part of its IDs. Each is turned
    back into the known sample's ID that it stands for.
    """
    if not (path.name.endswith(".id") and path.is_file()):
        return None
    lines = [line for _, line in each_line(line_batches(path, limits=limits.SAMPLES))]
    rows = [line.split("\t") for line in lines[lines[:1] == ["#FID\tIID"] :]]
    if not rows or any(len(row) != 2 for row in rows):
        return None
    ids = [*known.fid.tolist(), *known.iid.tolist()]
    meanings = dict(zip(_spelled(ids, path.name), ids, strict=True)) | {name: name for name in ids}
    is_header = rows[0][1].upper() == "IID" and rows[0][1] not in meanings
    if is_header or not any(iid in meanings for _, iid in rows):
        return None  # the reader of tables knows headers, and the quotes that R adds
    fids, iids = ([meanings.get(row[k], row[k]) for row in rows] for k in range(2))
    return fids, iids


def _spelled(ids: list[str], suffix: str) -> list[str]:
    """Return IDs as a list has them: with no spaces, and beside a CSV file with no formulas."""
    words = ["_".join(text.split()) for text in ids]
    return tsv.inert(words) if suffix.endswith(".csv.id") else words

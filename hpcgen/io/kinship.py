"""Writing kinship matrices: our own HDF5 file, tile by tile, and other programs' files from that.

io/relationships.py reads them all back.
"""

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
from hpcgen.io.text import line_batches, numbered_lines
from hpcgen.kernels import squares
from hpcgen.kernels.text import number_bytes

FORMAT = storage.Hdf5Format("hpcgen kinship", 1, "Write it again with `hpcgen kinship`.")
INDEX_OF_A_FRAME = Path("the index")  # the wanted listing of an array in memory
N_CALLED = "n_called"  # the dataset of markers called in both samples, if a matrix depends on them

_CHUNK_ROWS = 32  # so that a band of whole rows is small
_TEXT_DIGITS = 10
_KING_HEADER = "#FID\tIID"


def _whole_row(i: int) -> slice:
    return slice(None)


def _up_to_diagonal(i: int) -> slice:
    return slice(i + 1)


def _before_diagonal(i: int) -> slice:
    return slice(i)


class Layout(NamedTuple):
    """The layout of another program's file, which holds one matrix row by row."""

    suffix: str
    row: Callable[[int], slice] = _whole_row  # returns the columns that the file holds of row i
    separator: bytes | None = b"\t"  # None if the file is binary, of float32
    dataset: str | None = None  # what to export from our own file, if it is not the matrix

    def n_bytes(self, n_samples: int) -> int:
        """Return about how large the file will be."""
        n_values = n_samples * _row_length(self, n_samples // 2, n_samples)
        return n_values * (_TEXT_DIGITS + 4 if self.separator else 4)


def _row_length(layout: Layout, i: int, n_samples: int) -> int:
    return len(range(n_samples)[layout.row(i)])


def _layouts(name: str, estimator: str) -> tuple[list[Layout], str]:
    """Return the files that a --format has for one matrix, and the suffix of its sample list."""
    if name == "gcta":
        matrix = Layout(".grm.bin", _up_to_diagonal, separator=None)
        counts = Layout(".grm.N.bin", _up_to_diagonal, separator=None, dataset=N_CALLED)
        return [matrix, counts], ".grm.id"
    if name == "gemma":
        ending = ".sXX" if estimator == "gemma-standardized" else ".cXX"
        return [Layout(f"{ending}.txt")], f"{ending}.id"
    if name == "csv":
        return [Layout(".csv", separator=b",")], ".csv.id"

    # The format is PLINK's, whose files depend on the estimator.
    if estimator == "king":
        text = Layout(".king", _before_diagonal)
        binary = Layout(".king.bin", _before_diagonal, separator=None)
        return [text, binary], ".king.id"
    ending = ".mibs" if estimator.startswith("ibs") else ".rel"
    return [Layout(ending, _up_to_diagonal)], f"{ending}.id"


def exports(
    name: str, estimator: str, kinds: Sequence[str]
) -> tuple[dict[str, tuple[str, Layout]], list[str]]:
    """Return the files that the --format of this name writes beside our own.

    The first result has the kind and the layout of each file of a matrix, by its suffix. The second
    has the suffixes of the lists of samples. With several kinds, a suffix begins with its kind.
    """
    if name == "h5":
        return {}, []
    layouts, listing_suffix = _layouts(name, estimator)
    infixes = {kind: f".{kind}" if len(kinds) > 1 else "" for kind in kinds}
    matrices = {}
    for kind, infix in infixes.items():
        for layout in layouts:
            matrices[infix + layout.suffix] = kind, layout
    return matrices, [infix + listing_suffix for infix in infixes.values()]


def is_export(path: Path, suffix: str, summary: dict[str, Any]) -> bool:
    """Return whether a file has the name and shape of one that the run with this summary wrote."""
    matrices, listings = exports(summary["format"], summary["estimator"], summary["kinds"])
    n_samples = summary["n_samples"]
    if suffix in listings:
        listing = rb"(#FID\tIID\n)?(\S+\t\S+\n){%d}" % n_samples
        return path.stat().st_size < 2**30 and bool(re.fullmatch(listing, path.read_bytes()))
    if suffix not in matrices:
        return False

    _, layout = matrices[suffix]
    lengths = [_row_length(layout, i, n_samples) for i in range(n_samples)]
    if layout.separator is None:
        return path.stat().st_size == 4 * sum(lengths)
    # Text is told by its first line, which is the first row that is not empty.
    width = next(filter(None, lengths), 1)
    number = rb"[-+\d.e]+"
    first_line = rb"%s(%s%s){%d}\n" % (number, layout.separator, number, width - 1)
    with path.open("rb") as file:
        return bool(re.fullmatch(first_line, file.readline(32 * width)))


class Writer:
    """A writer of symmetric matrices into our own file, by tiles of `side` rows and columns."""

    def __init__(self, file: storage.Hdf5Writer, n_samples: int, side: int) -> None:
        self._file = file
        self._n_samples = n_samples
        self._side = side

    def put(self, name: str, rows: range, columns: range, values: np.ndarray, **about: Any) -> None:
        """Write a tile of the upper triangle, and its mirror image, into the dataset `name`.

        The first tile creates the dataset, with `about` for its attributes.
        """
        if name not in self._file:
            shape = self._n_samples, self._n_samples
            chunks = min(_CHUNK_ROWS, self._n_samples), min(self._side, self._n_samples)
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
    """Create our own file with its samples, and give a writer for its matrices."""
    with FORMAT.create(path) as file:
        file.attrs.update(estimator=np.bytes_(estimator), n_markers=n_markers)
        for name in ("fid", "iid"):  # of a fixed length, which HDF5 can checksum
            texts = np.strings.encode(getattr(samples, name), "utf-8")
            kind = h5py.string_dtype("utf-8", max(1, texts.itemsize))
            file.create_dataset(f"samples/{name}", data=texts.astype(kind), fletcher32=True)
        yield Writer(file, len(samples), side)


def export(source: Path, kind: str, layout: Layout, path: Path, check: Callable[[], None]) -> None:
    """Write the matrix of one kind from our own file, source, to path in another layout.

    check() is called between bands of rows, and may raise to end the work.
    """
    with FORMAT.open(source) as stored, path.open("wb") as file:
        name = layout.dataset or f"kinship/{kind}"
        n_samples = len(stored["samples/iid"])
        for start in range(0, n_samples, _CHUNK_ROWS):
            check()
            stop = min(start + _CHUNK_ROWS, n_samples)
            with FORMAT.reading(source):
                if name in stored:
                    band = stored[name][start:stop, layout.row(stop)]
                else:  # N_CALLED is not stored if every pair of samples counts all markers
                    band = np.full((stop - start, stop), stored.attrs["n_markers"])
            for i, band_row in enumerate(band, start):
                row = band_row[layout.row(i)]
                if not len(row):
                    continue
                if layout.separator:
                    file.write(_as_line(row, layout.separator))
                else:
                    file.write(row.astype("<f4").data)


def _as_line(row: np.ndarray, separator: bytes) -> bytes:
    """Return a row of numbers as a line of text."""
    is_integer = np.full(len(row), row.dtype.kind == "i")
    return number_bytes(row[:, None], is_integer, _TEXT_DIGITS).replace(b"\t", separator)


def write_samples(path: Path, samples: Samples, suffix: str) -> None:
    """Write the list of samples that has this suffix, with a FID and an IID on each line.

    A sample with no family gets its IID for a FID, as PLINK 1.9 and GCTA need. In a .king.id it
    gets 0, as PLINK 2 writes it.
    """
    is_king = suffix == ".king.id"
    families = np.where(samples.fid == "", "0" if is_king else samples.iid, samples.fid)
    fids = _spelled(families.tolist(), suffix)
    iids = _spelled(samples.iid.tolist(), suffix)
    lines = [f"{fid}\t{iid}" for fid, iid in zip(fids, iids, strict=True)]
    if is_king:
        lines.insert(0, _KING_HEADER)
    path.write_text("\n".join([*lines, ""]), encoding="utf-8")


def read_samples(path: Path, known: Samples) -> tuple[list[str], list[str]] | None:
    """Return the FIDs and IIDs of a list as write_samples makes it, or None for any other file.

    Such a list has no quoting, so commas and quotation marks are part of its IDs. Each is turned
    back into the known sample's ID that it stands for.
    """
    if not (path.name.endswith(".id") and path.is_file()):
        return None
    lines = [line for _, line in numbered_lines(line_batches(path, limits=limits.SAMPLES))]
    if lines and lines[0] == _KING_HEADER:
        del lines[0]
    rows = [line.split("\t") for line in lines]
    if not rows or any(len(row) != 2 for row in rows):
        return None

    # Where one ID is spelled as another is written, the text stands for the other.
    ids = [*known.fid.tolist(), *known.iid.tolist()]
    meanings = dict(zip(_spelled(ids, path.name), ids, strict=True))
    meanings.update({name: name for name in ids})

    first_iid = rows[0][1]
    is_header = first_iid.upper() == "IID" and first_iid not in meanings
    if is_header or not any(iid in meanings for _, iid in rows):
        return None  # the reader of tables knows headers, and the quotes that R adds
    fids = [meanings.get(fid, fid) for fid, _ in rows]
    iids = [meanings.get(iid, iid) for _, iid in rows]
    return fids, iids


def _spelled(ids: list[str], suffix: str) -> list[str]:
    """Return IDs as a list has them: with no spaces, and beside a CSV file with no formulas."""
    words = ["_".join(text.split()) for text in ids]
    return tsv.inert(words) if suffix.endswith(".csv.id") else words

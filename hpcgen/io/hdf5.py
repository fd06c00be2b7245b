"""Our own genotype file, and the growing datasets and columns of text that all our formats use.

docs/formats.md describes the file.
"""

import contextlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.io import codes, genotypes
from hpcgen.io.genotypes import (
    BATCH_LINES,
    TEXT,
    Batch,
    Calls,
    Genotypes,
    Hints,
    SampleInfo,
    Samples,
    Variants,
)
from hpcgen.io.rows import PAGE_BYTES
from hpcgen.kernels import squares

FORMAT = storage.Hdf5Format("hpcgen genotypes", 2, "Write it again with `hpcgen convert`.")
MATRIX_FORMAT = storage.Hdf5Format("hpcgen matrix", 1, "Write it again with `hpcgen convert`.")

# Text is stored as lines of UTF-8, since HDF5 has no checksum for variable-length strings.
_SEPARATOR = "\n"
_TEXT_CHUNK_BYTES = 2**14
_TEXT_READ_BYTES = 2**17
_PLAIN_PAGES = 16  # HDF5 checksums the first pages itself: so few are not worth loading a kernel
_MOST_WAITING_BATCHES = 1000
_CHECKSUM_BYTES = 4


class Hdf5Calls(Calls):
    """The calls of our own genotype file."""

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        with FORMAT.open(self.path) as file, FORMAT.reading(self.path):
            yield file["calls"]

    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        file.read_direct(rows, np.s_[first : first + len(rows)])


def read(path: Path, in_outline: bool = False) -> Genotypes:
    """Open our own genotype file.

    With in_outline, only the variants' chromosomes are read, as genotypes.outline() gives them.
    """
    with FORMAT.open(path) as file, FORMAT.reading(path):
        # Refuse a giant before reading its names. The last byte of a row may hold a single call.
        fewest_samples = max(1, 4 * file["calls"].shape[1] - 3)
        genotypes.check_size(path, len(file["calls"]), fewest_samples)

        samples = Samples(*_read_columns(file["samples"], Samples))
        if in_outline:
            variants, runs = genotypes.outline(_text_pieces(file["variants/chromosome"]))
            n_variants = int(runs.sum())
        else:
            variants = Variants(*_read_columns(file["variants"], Variants))
            runs = None
            n_variants = len(variants)
        hints = Hints(**json.loads(read_text(file["hints"])[0]))
        shape = n_variants, codes.row_bytes(len(samples))
        if file["calls"].shape != shape or file["calls"].dtype != np.uint8:
            raise ValueError("the calls do not fit the samples and variants")
    genotypes.check_size(path, n_variants, len(samples))
    calls = Hdf5Calls(path, n_variants, len(samples))
    return Genotypes(samples, path, hints=hints, variants=variants, calls=calls, run_lengths=runs)


def write(
    path: Path,
    sample_info: SampleInfo,
    batches: Iterable[Batch],
    origin: str = "",
    ignored: set[str] | None = None,
) -> int:
    """Store genotypes in our own format, and return the number of variants.

    origin is a note by which a later run can tell what the file was made from. ignored is the names
    in --ignore that the source had. It is stored last, since reading the batches may add to it.
    """
    with storage.publishing(path) as draft, FORMAT.create(draft) as file:
        if origin:
            append_text(file, "origin", [origin])
        samples = sample_info.samples
        append_text(file, "hints", [json.dumps(sample_info.hints._asdict())])
        for name, column in samples.columns().items():
            append_text(file, f"samples/{name}", column)
        calls = Appender(file, "calls", np.uint8, codes.row_bytes(len(samples)))
        positions = Appender(file, "variants/position", np.int64)
        waiting: list[Variants] = []  # small batches are joined, since each write of text is slow

        def write_variants() -> None:
            if not waiting:
                return
            variants = Variants.join(waiting)  # which empties the list
            for name, column in variants.columns().items():
                if name == "position":
                    positions.append(column)
                else:
                    append_text(file, f"variants/{name}", column)

        for batch in batches:
            calls.append(batch.rows)
            waiting.append(batch.variants)
            n_waiting_variants = len(calls) - len(positions)
            if n_waiting_variants >= BATCH_LINES or len(waiting) >= _MOST_WAITING_BATCHES:
                write_variants()
            file.check()
        write_variants()
        calls.flush()
        positions.flush()
        if ignored is not None:
            append_text(file, "ignored", [json.dumps(sorted(ignored))])
    return len(calls)


def is_stored_matrix(path: Path) -> bool:
    """Return whether a file is a matrix in our own format, which io/matrices.py writes."""
    return storage.format_name(path) == MATRIX_FORMAT.name


def read_origin(path: Path, kind: storage.Hdf5Format = FORMAT) -> str:
    """Return the note of origin that a file of this format was written with."""
    with kind.open(path) as file, kind.reading(path):
        return read_text(file["origin"])[0]


def read_ignored(path: Path) -> set[str] | None:
    """Return the names in --ignore that a converted file's source had, if they were stored."""
    with FORMAT.open(path) as file, FORMAT.reading(path):
        return set(json.loads(read_text(file["ignored"])[0])) if "ignored" in file else None


class Appender:
    """A new dataset that grows by rows. Call flush() after the last of them.

    kind is the type of a value, and width the shape of a row. Rows are held back until they fill a
    chunk, since HDF5 would have to read a partly written chunk back to checksum it.
    """

    def __init__(self, file: Any, name: str, kind: type, *width: int) -> None:
        self._file = file
        self._name = name
        self._width = width
        self._page_rows = max(1, PAGE_BYTES // np.empty(width, kind).nbytes)
        self._held_back: np.ndarray = np.empty((0, *width), kind)
        self._dataset: Any = None  # is created by the first write
        self._n_written = 0

    def __len__(self) -> int:
        return self._n_written + len(self._held_back)

    def append(self, rows: np.ndarray) -> None:
        if len(self._held_back):
            rows = np.concatenate([self._held_back, rows])
        n_in_whole_pages = len(rows) - len(rows) % self._page_rows
        self._held_back = rows[n_in_whole_pages:]
        self._write(rows[:n_in_whole_pages])

    def flush(self) -> None:
        """Write the rows that are held back."""
        self._write(self._held_back)
        self._held_back = self._held_back[:0]

    def _write(self, rows: np.ndarray) -> None:
        if not len(rows):
            return
        if self._dataset is None:
            self._dataset = self._file.create_dataset(
                self._name,
                (0, *self._width),
                rows.dtype,
                maxshape=(None, *self._width),
                chunks=(min(len(rows), self._page_rows), *self._width),
                fletcher32=True,
            )
        self._dataset.resize(self._n_written + len(rows), axis=0)

        # Our checksum is quicker than HDF5's, but takes only whole chunks of 16-bit words.
        is_whole = rows.ndim == 2 and len(rows) >= self._page_rows
        is_even = rows[: self._page_rows].nbytes % 2 == 0
        is_large = self._n_written >= _PLAIN_PAGES * self._page_rows
        if is_whole and is_even and is_large:
            values = rows.astype(self._dataset.dtype, copy=False)
            put_chunks(self._dataset, self._n_written, 0, values)
        else:
            self._dataset[self._n_written :] = rows
        self._n_written += len(rows)


def put_chunks(dataset: Any, top: int, left: int, values: np.ndarray) -> None:
    """Write values into a two-dimensional dataset as whole chunks, bypassing HDF5's filter.

    top and left are the first row and column of a chunk, and values is at most one chunk wide. Each
    chunk is stored as the filter would store it, followed by its Fletcher-32 checksum.
    """
    height, width = dataset.chunks
    stored = np.zeros(height * width * values.itemsize + _CHECKSUM_BYTES, np.uint8)
    chunk = stored[:-_CHECKSUM_BYTES].view(values.dtype).reshape(height, width)
    checksum = stored[-_CHECKSUM_BYTES:].view("<u4")
    for start in range(0, len(values), height):
        band = values[start : start + height]
        chunk[: len(band), : band.shape[1]] = band
        checksum[0] = squares.fletcher32(chunk)
        dataset.id.write_direct_chunk((top + start, left), stored)


def append_text(file: Any, name: str, texts: np.ndarray | list[str]) -> None:
    """Append to a column of text, which is created with its first text."""
    for start in range(0, len(texts), BATCH_LINES):
        if name not in file:
            file.create_dataset(
                name,
                (0,),
                np.uint8,
                maxshape=(None,),
                chunks=_TEXT_CHUNK_BYTES,
                compression=1,
                fletcher32=True,
            )
        batch = texts[start : start + BATCH_LINES]
        lines = batch if isinstance(batch, list) else batch.tolist()
        text = _SEPARATOR.join([*lines, ""])
        if text.count(_SEPARATOR) != len(lines):
            raise InputError("A name in the input holds a line end, so the input is damaged.")
        encoded = np.frombuffer(text.encode(), np.uint8)
        dataset = file[name]
        dataset.resize((len(dataset) + len(encoded),))
        dataset[-len(encoded) :] = encoded


def read_text(dataset: Any) -> np.ndarray:
    """Return a whole column of text, as an array of TEXT."""
    return np.concatenate(list(_text_pieces(dataset)))


def _text_pieces(dataset: Any) -> Iterator[np.ndarray]:
    """Yield a column of text in pieces, as arrays of TEXT."""
    return (np.array(lines, TEXT) for lines in text_lines(dataset))


def text_lines(dataset: Any) -> Iterator[list[str]]:
    """Yield a column of text in pieces, as lists."""
    unended = b""
    for start in range(0, len(dataset), _TEXT_READ_BYTES):
        data = unended + dataset[start : start + _TEXT_READ_BYTES].tobytes()
        whole_lines, separator, unended = data.rpartition(b"\n")
        if separator:
            yield whole_lines.decode().split(_SEPARATOR)


def _read_columns(group: Any, kind: type) -> list[np.ndarray]:
    """Return a group's dataset for each field of kind, which is Samples or Variants."""
    columns = []
    for field in fields(kind):
        dataset = group[field.name]
        if field.name == "position":
            columns.append(dataset[:].astype(np.int64))
        else:
            columns.append(read_text(dataset))
    if len({column.shape for column in columns}) != 1:
        raise ValueError("columns of different lengths")
    return columns

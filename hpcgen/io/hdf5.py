"""Our own genotype file. docs/formats.md describes it."""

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

FORMAT = storage.Hdf5Format("hpcgen genotypes", 1, "Write it again with `hpcgen convert`.")

# Text is stored as lines of UTF-8, since HDF5 has no checksum for variable-length strings.
_SEPARATOR = "\n"
_PLAIN_PAGES = 16  # a file of so few is not worth loading a kernel for


class Hdf5Calls(Calls):
    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        with FORMAT.open(self.path) as file, FORMAT.reading(self.path):
            yield file["calls"]

    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        file.read_direct(rows, np.s_[first : first + len(rows)])


def read(path: Path, in_outline: bool = False) -> Genotypes:
    with FORMAT.open(path) as file, FORMAT.reading(path):
        genotypes.check_size(path, len(file["calls"]), max(1, 4 * file["calls"].shape[1] - 3))
        samples = Samples(*_read_columns(file["samples"], Samples))
        if in_outline:
            variants, runs = genotypes.outline(_text_pieces(file["variants/chromosome"]))
        else:
            variants, runs = Variants(*_read_columns(file["variants"], Variants)), None
        n_variants = len(variants) if runs is None else int(runs.sum())
        hints = Hints(**json.loads(read_text(file["hints"])[0]))
        shape = n_variants, codes.row_bytes(len(samples))
        if file["calls"].shape != shape or file["calls"].dtype != np.uint8:
            raise ValueError("the calls do not fit the samples and variants")
    genotypes.check_size(path, n_variants, len(samples))
    calls = Hdf5Calls(path, n_variants, len(samples))
    return Genotypes(samples, path, hints=hints, variants=variants, calls=calls, run_lengths=runs)


def write(path: Path, sample_info: SampleInfo, batches: Iterable[Batch], origin: str = "") -> int:
    """Returns the number of variants. origin is for knowing later what the file was made from."""
    with storage.publishing(path) as draft, FORMAT.create(draft) as file:
        if origin:
            append_text(file, "origin", [origin])
        samples = sample_info.samples
        append_text(file, "hints", [json.dumps(sample_info.hints._asdict())])
        for name, column in samples.columns().items():
            append_text(file, f"samples/{name}", column)
        calls = Appender(file, "calls", np.uint8, codes.row_bytes(len(samples)))
        positions = Appender(file, "variants/position", np.int64)
        waiting: list[Variants] = []

        def write_variants() -> None:
            for name, column in (Variants.join(waiting).columns() if waiting else {}).items():
                if name == "position":
                    positions.append(column)
                else:
                    append_text(file, f"variants/{name}", column)

        for batch in batches:
            calls.append(batch.rows)
            waiting.append(batch.variants)
            if len(calls) - len(positions) >= BATCH_LINES or len(waiting) >= 1000:
                write_variants()
            file.check()
        write_variants()
        calls.flush()
        positions.flush()
    return len(calls)


def read_origin(path: Path, kind: storage.Hdf5Format = FORMAT) -> str:
    with kind.open(path) as file, kind.reading(path):
        return read_text(file["origin"])[0]


class Appender:
    """A growing dataset, written in whole chunks: HDF5 would read a part back to checksum it."""

    def __init__(self, file: Any, name: str, kind: type, *width: int) -> None:
        self._file, self._name, self._width = file, name, width
        self._page = max(1, PAGE_BYTES // np.empty(width, kind).nbytes)
        self._rest: np.ndarray = np.empty((0, *width), kind)
        self._dataset: Any = None
        self._n_written = 0

    def __len__(self) -> int:
        return self._n_written + len(self._rest)

    def append(self, rows: np.ndarray) -> None:
        rows = np.concatenate([self._rest, rows]) if len(self._rest) else rows
        n_whole = len(rows) - len(rows) % self._page
        self._rest = rows[n_whole:]
        self._write(rows[:n_whole])

    def flush(self) -> None:
        self._write(self._rest)
        self._rest = self._rest[:0]

    def _write(self, rows: np.ndarray) -> None:
        if not len(rows):
            return
        if self._dataset is None:
            shape, most, page = ((n, *self._width) for n in (0, None, min(len(rows), self._page)))
            self._dataset = self._file.create_dataset(
                self._name, shape, rows.dtype, maxshape=most, chunks=page, fletcher32=True
            )
        self._dataset.resize(self._n_written + len(rows), axis=0)
        is_even = rows.ndim == 2 and not rows[: self._page].nbytes % 2
        if is_even and len(rows) >= self._page and self._n_written >= _PLAIN_PAGES * self._page:
            put_chunks(
                self._dataset, self._n_written, 0, rows.astype(self._dataset.dtype, copy=False)
            )
        else:
            self._dataset[self._n_written :] = rows
        self._n_written += len(rows)


def put_chunks(dataset: Any, top: int, left: int, values: np.ndarray) -> None:
    """As HDF5's filter would store them: whole, and followed by their checksum."""
    height, width = dataset.chunks
    stored = np.zeros(height * width * values.itemsize + 4, np.uint8)
    chunk = stored[:-4].view(values.dtype).reshape(height, width)
    for start in range(0, len(values), height):
        band = values[start : start + height]
        chunk[: len(band), : band.shape[1]] = band
        stored[-4:].view("<u4")[0] = squares.fletcher32(chunk)
        dataset.id.write_direct_chunk((top + start, left), stored)


def append_text(file: Any, name: str, texts: np.ndarray | list[str]) -> None:
    for start in range(0, len(texts), BATCH_LINES):
        if name not in file:
            layout = {"maxshape": (None,), "chunks": 2**14, "compression": 1, "fletcher32": True}
            file.create_dataset(name, (0,), np.uint8, **layout)
        piece = texts[start : start + BATCH_LINES]
        text = _SEPARATOR.join([*(piece if isinstance(piece, list) else piece.tolist()), ""])
        if text.count(_SEPARATOR) != len(piece):
            raise InputError("A name in the input holds a line end, so the input is damaged.")
        encoded, dataset = np.frombuffer(text.encode(), np.uint8), file[name]
        dataset.resize((len(dataset) + len(encoded),))
        dataset[-len(encoded) :] = encoded


def read_text(dataset: Any) -> np.ndarray:
    return np.concatenate(list(_text_pieces(dataset)))


def _text_pieces(dataset: Any) -> Iterator[np.ndarray]:
    return (np.array(lines, TEXT) for lines in text_lines(dataset))


def text_lines(dataset: Any) -> Iterator[list[str]]:
    rest = b""
    for start in range(0, len(dataset), 2**17):
        whole, separator, rest = (rest + dataset[start : start + 2**17].tobytes()).rpartition(b"\n")
        if separator:
            yield whole.decode().split(_SEPARATOR)


def _read_columns(group: Any, kind: type) -> list[np.ndarray]:
    columns = [
        group[name][:].astype(np.int64) if name == "position" else read_text(group[name])
        for name in (field.name for field in fields(kind))
    ]
    if len({column.shape for column in columns}) != 1:
        raise ValueError("columns of different lengths")
    return columns

"""Our own genotype file. docs/formats.md describes it."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen import storage
from hpcgen.io import genotypes
from hpcgen.io.genotypes import BATCH_LINES, TEXT, Calls, Genotypes, Samples, Variants

FORMAT = storage.Hdf5Format("hpcgen genotypes", 1, "Write it again with `hpcgen convert`.")

# Text is stored as lines of UTF-8, since HDF5 has no checksum for variable-length strings.
_SEPARATOR = "\n"


class Hdf5Calls(Calls):
    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        with FORMAT.open(self.path) as file, FORMAT.reading(self.path):
            yield file["calls"]

    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        file.read_direct(rows, np.s_[first : first + len(rows)])


def read(path: Path) -> Genotypes:
    with FORMAT.open(path) as file, FORMAT.reading(path):
        samples = Samples(*_read_columns(file["samples"], Samples))
        variants = Variants(*_read_columns(file["variants"], Variants))
        shape = len(variants), genotypes.row_bytes(len(samples))
        if file["calls"].shape != shape or file["calls"].dtype != np.uint8:
            raise ValueError("the calls do not fit the samples and variants")
    genotypes.check_size(path, len(variants), len(samples))
    return Genotypes(samples, variants, Hdf5Calls(path, len(variants), len(samples)), path)


def write(path: Path, samples: Samples, variants: Variants, rows: Iterable[np.ndarray]) -> None:
    """rows are the calls of all the variants, in blocks of any length."""
    shape = len(variants), genotypes.row_bytes(len(samples))
    page = min(len(variants), genotypes.page_rows(len(samples))), shape[1]
    with storage.publishing(path) as draft, FORMAT.create(draft) as file:
        _write_columns(file.create_group("samples"), samples.columns())
        _write_columns(file.create_group("variants"), variants.columns())
        calls = file.create_dataset("calls", shape, np.uint8, chunks=page, fletcher32=True)
        start = 0
        for block in rows:
            calls[start : start + len(block)] = block
            start += len(block)
            file.check()


def _write_columns(group: Any, columns: dict[str, np.ndarray]) -> None:
    for name, column in columns.items():
        if column.dtype != TEXT:
            group.create_dataset(name, data=column, fletcher32=True)
            continue
        dataset = group.create_dataset(
            name, (0,), np.uint8, maxshape=(None,), chunks=2**14, compression=1, fletcher32=True
        )
        for start in range(0, len(column), BATCH_LINES):
            text = _SEPARATOR.join(column[start : start + BATCH_LINES].tolist()) + _SEPARATOR
            encoded = np.frombuffer(text.encode(), np.uint8)
            dataset.resize((len(dataset) + len(encoded),))
            dataset[-len(encoded) :] = encoded


def _read_columns(group: Any, kind: type) -> list[np.ndarray]:
    columns = [
        group[field.name][:].astype(np.int64)
        if field.name == "position"
        else np.concatenate(list(_read_texts(group[field.name])))
        for field in fields(kind)
    ]
    if len({column.shape for column in columns}) != 1:
        raise ValueError("columns of different lengths")
    return columns


def _read_texts(dataset: Any) -> Iterator[np.ndarray]:
    rest = b""
    for start in range(0, len(dataset), 2**17):
        whole, separator, rest = (rest + dataset[start : start + 2**17].tobytes()).rpartition(b"\n")
        if separator:
            yield np.array(whole.decode().split(_SEPARATOR), TEXT)

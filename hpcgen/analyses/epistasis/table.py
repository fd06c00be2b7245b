"""The rows of the epistasis result."""

import contextlib
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from hpcgen import storage
from hpcgen.analyses.study import Catalogue
from hpcgen.errors import HpcgenError
from hpcgen.kernels import packing, text
from hpcgen.kernels.text import Labels
from hpcgen.methods.epistasis.interaction import InteractionTest
from hpcgen.methods.epistasis.permutations import PermutationMaxima
from hpcgen.runtime.search import Search

_VARIANT_COLUMNS = ("CHR{}", "POS{}", "ID{}", "A1_{}", "A2_{}", "FREQ_{}")

_PIECE_NAME = "rows"
_ROWS_AT_ONCE = 4096
_STATISTICS_BYTES = 90  # of a row, typically


def row_bytes(catalogue: Catalogue, test: InteractionTest) -> float:
    return _STATISTICS_BYTES + test.order * catalogue.label_bytes


def remove_pieces(folder: Path) -> None:
    storage.remove_drafts(folder / _PIECE_NAME)


class TableChunk(NamedTuple):
    """Consecutive rows, in a temporary file."""

    path: Path
    n_rows: int
    n_bytes: int

    def move_to(self, file: BinaryIO) -> int:
        """Returns its number of rows."""
        start = file.tell()
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as source:
            shutil.copyfileobj(source, file, 2**22)
            self.path.unlink()
        if file.tell() - start != self.n_bytes:
            raise HpcgenError(
                f"{self.path} is not as another rank wrote it. "
                "See that every rank reaches that same folder, and run the command again."
            )
        return self.n_rows


@dataclass(frozen=True)
class ResultTable:
    test: InteractionTest
    maxima: PermutationMaxima | None
    signs: np.ndarray  # by variant: turns the minor allele's effect into that of A1
    labels: Callable[[np.ndarray], Labels]  # of records' index

    @classmethod
    def of(
        cls,
        catalogue: Catalogue,
        test: InteractionTest,
        search: Search,
        maxima: PermutationMaxima | None,
    ) -> "ResultTable":
        """If the search has several portions, this can be sent to other ranks."""
        signs = np.where(packing.a1_is_major(catalogue.counts), np.int8(-1), np.int8(1))
        if search.n_portions == 1 and search.n_found * test.order < len(signs):
            return cls(test, maxima, signs, partial(_labels_of_few, catalogue))
        places = np.split(np.arange(len(signs)), range(_ROWS_AT_ONCE, len(signs), _ROWS_AT_ONCE))
        labels = partial(Labels, *text.end_to_end(map(catalogue.labels, places)))
        return cls(test, maxima, signs, labels)

    def write(self, path: Path, records: Iterable[np.ndarray]) -> int:
        """Returns the number of rows."""
        with path.open("wb") as file:
            file.write(self._header)
            return self._write_rows(file, records)

    def write_piece(self, folder: Path, records: Iterable[np.ndarray]) -> TableChunk:
        path = storage.draft_path(folder, _PIECE_NAME)
        with storage.writing(folder), path.open("wb") as file:
            return TableChunk(path, self._write_rows(file, records), file.tell())

    def join(self, path: Path, pieces: Iterable[TableChunk]) -> int:
        """As write()."""
        with path.open("wb") as file:
            file.write(self._header)
            return sum(piece.move_to(file) for piece in pieces)

    def statistics(self, records: np.ndarray) -> dict[str, np.ndarray]:
        records = records.copy()
        records["beta"] *= self.signs[records["index"]].prod(axis=1)
        values = {"N": records["n"], "MIN_CELL": records["min_cell"], "R2": records["r2"]}
        values |= self.test.columns(records)
        if self.maxima:
            values["P_FWER"] = self.maxima.p_values(records["score"])
        return {name: values[name] for name in self._names}

    @property
    def _names(self) -> list[str]:
        names = ["N", "MIN_CELL", *self.test.column_names, *["R2"] * (self.test.order == 2)]
        return [*names, *self.test.last_columns, *["P_FWER"] * bool(self.maxima)]

    @property
    def _header(self) -> bytes:
        variants = (name.format(k + 1) for k in range(self.test.order) for name in _VARIANT_COLUMNS)
        return "\t".join([*variants, *self._names]).encode() + b"\n"

    def _write_rows(self, file: BinaryIO, chunks: Iterable[np.ndarray]) -> int:
        n_rows = 0
        for chunk in chunks:
            for start in range(0, len(chunk), _ROWS_AT_ONCE):
                records = chunk[start : start + _ROWS_AT_ONCE]
                labels = self.labels(np.ascontiguousarray(records["index"], np.int64))
                file.write(text.labelled_bytes(labels, list(self.statistics(records).values())))
            n_rows += len(chunk)
        return n_rows


def _labels_of_few(catalogue: Catalogue, index: np.ndarray) -> Labels:
    which = np.arange(index.size).reshape(index.shape)
    return Labels(*text.end_to_end([catalogue.labels(index.ravel())]), which)

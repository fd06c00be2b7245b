"""Our own file of examples to learn from or to score: features, and columns of text."""

import contextlib
import itertools
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from isal.isal_zlib import crc32

from hpcgen import storage
from hpcgen.errors import InputError
from hpcgen.io import hdf5
from hpcgen.io.text import quoted
from hpcgen.io.values import Values
from hpcgen.units import counted

log = logging.getLogger(__name__)

FORMAT = storage.Hdf5Format("hpcgen examples", 1, "Write it again.")
MAX_FEATURES = 2**16
BLOCK_VALUES = 2**19


class Block(NamedTuple):
    """Consecutive rows of a Source."""

    texts: dict[str, list[str]]  # the cells of each column that was wanted as text
    features: np.ndarray  # (rows, features), with NaN for missing
    place: Callable[[str, int], str]  # place(column, row) names a cell's file and line, or its row


class Source(Protocol):
    """Rows with named columns, to be read once."""

    path: Path
    names: list[str]  # of all its columns
    numeric: list[str]  # those that are features unless they have another role

    def blocks(self, texts: list[str], features: list[str]) -> Iterator[Block]:
        """Yield the rows in blocks, with the named columns as text and as features."""
        ...


def by_row(path: Path, start: int) -> Callable[[str, int], str]:
    """Return Block.place for a file that has no lines, and a block that begins at row `start`."""
    return lambda column, row: f"{path}, row {start + row + 1}"


def as_text(numbers: np.ndarray) -> list[str]:
    """Return numbers as text of up to 15 digits, in which a whole number has no decimal point."""
    return [f"{number:.15g}" for number in numbers.tolist()]


class Examples(Values):
    """A stored file, which is a Source, and whose rows any rank can read in any order."""

    def __init__(self, path: Path) -> None:
        with FORMAT.open(path) as file, FORMAT.reading(path):
            about = json.loads(hdf5.read_text(file["about"])[0])
            self.numeric = about["features"]
            self.texts = about["texts"]  # the names of the columns of text
            self.digest = about["crc"]  # of the features' bytes
            n_rows, n_columns = file["features"].shape
            if n_columns != len(self.numeric) or file["features"].dtype != np.float32:
                raise ValueError("the names do not fit the features")
        self.names = self.texts + self.numeric
        super().__init__(path, n_rows, n_columns, np.dtype(np.float32))

    def features(self, numbers: np.ndarray, names: list[str]) -> np.ndarray:
        """Return the named features of the rows with these ascending numbers, as float32."""
        rows = self.read(numbers).view(np.float32)
        return rows if names == self.numeric else rows.take(places(self.numeric, names), axis=1)

    def column(self, name: str) -> Iterator[str]:
        """Yield the cells of a column of text."""
        return itertools.chain.from_iterable(self._pieces(name))

    def blocks(self, texts: list[str], features: list[str]) -> Iterator[Block]:
        """Yield the rows in blocks, with the named columns as text and as features."""
        for name in features:
            if name in self.texts:
                raise InputError(f"{self.path} has {name!r} as text, so it cannot be a feature.")

        # A column that is wanted as text may be stored as a feature. It is read with the features.
        text_columns = {name: self.column(name) for name in texts if name in self.texts}
        stored_as_numbers = [name for name in texts if name not in text_columns]
        numeric = features + stored_as_numbers

        block_rows = max(1, BLOCK_VALUES // max(8, len(numeric)))
        for start in range(0, self.n_rows, block_rows):
            numbers = np.arange(start, min(start + block_rows, self.n_rows))
            rows = self.features(numbers, numeric) if numeric else np.empty((len(numbers), 0))
            cells = {}
            for name, column in text_columns.items():
                cells[name] = list(itertools.islice(column, len(rows)))
            for name in stored_as_numbers:
                cells[name] = as_text(rows[:, numeric.index(name)])
            yield Block(cells, rows[:, : len(features)], by_row(self.path, start))

    def _pieces(self, name: str) -> Iterator[list[str]]:
        with FORMAT.open(self.path) as file, FORMAT.reading(self.path):
            yield from hdf5.text_lines(file[f"texts/{self.texts.index(name)}"])

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        with FORMAT.open(self.path) as file, FORMAT.reading(self.path):
            yield file["features"]

    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        file.read_direct(rows.view(self.dtype), np.s_[first : first + len(rows)])


def places(names: list[str], wanted: list[str]) -> list[int]:
    """Return the index in names of each wanted name."""
    index_of = {name: i for i, name in enumerate(names)}
    return [index_of[name] for name in wanted]


def write(
    path: Path, texts: list[str], features: list[str], blocks: Iterable[Block], origin: str
) -> None:
    """Store examples in our own format. The blocks must hold at least one row.

    texts and features are the names of the columns. origin is a note by which a later run can tell
    what the file was made from.
    """
    n_lost = np.zeros(len(features), int)  # each feature's values that are too small for float32
    with storage.publishing(path) as draft, FORMAT.create(draft) as file:
        hdf5.append_text(file, "origin", [origin])
        values = hdf5.Appender(file, "features", np.float32, len(features))
        crc = 0
        for block in blocks:
            rows = _as_float32(block, features)
            values.append(rows)
            is_zero = rows == 0
            if is_zero.any():
                n_lost += (is_zero & (block.features != 0)).sum(axis=0)
            crc = crc32(rows.data, crc)
            for number, name in enumerate(texts):
                hdf5.append_text(file, f"texts/{number}", block.texts[name])
            file.check()
        values.flush()
        about = {"features": features, "texts": texts, "crc": crc}
        hdf5.append_text(file, "about", [json.dumps(about)])
    for column in np.flatnonzero(n_lost):
        log.warning(
            f"In {quoted(features[column])}, {counted(n_lost[column], 'value')} below 1e-45 became "
            "0, since features are held as float32. Give P values as their logarithms."
        )


def _as_float32(block: Block, names: list[str]) -> np.ndarray:
    """Return a block's features as float32, or raise if one is too large for that."""
    with np.errstate(over="ignore"):
        rows = np.ascontiguousarray(block.features, np.float32)
    if np.isinf(rows).any():
        row, column = np.argwhere(np.isinf(rows))[0]
        raise InputError(
            f"{block.place(names[column], row)}, column {names[column]!r}: features are held as "
            f"float32, and {block.features[row, column]:g} is too large. Scale it, or write NA."
        )
    return rows

"""Files whose rows can be read in any order."""

import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io.text import reading

PAGE_BYTES = 2**18  # rows are read, and chunked in HDF5, in pages of about this size


class Rows(ABC):
    """Equally long rows of bytes. Small enough to send to other ranks; threads may share one."""

    def __init__(self, path: Path, row_bytes: int) -> None:
        self.path, self.row_bytes = path, row_bytes
        self.page_rows = max(1, PAGE_BYTES // row_bytes)
        with reading(path):
            self._size = path.stat().st_size
        self._modified: int | None = None  # per rank: nodes may disagree about file times

    def read(self, numbers: np.ndarray) -> np.ndarray:
        """The rows of these ascending numbers: uint8 (len(numbers), row_bytes)."""
        rows = np.empty((len(numbers), self.row_bytes), np.uint8)
        self._check_unchanged()
        with self._open() as file:
            for places in self._spans(numbers):
                wanted = numbers[places]
                first, n_rows = int(wanted[0]), int(wanted[-1] - wanted[0]) + 1
                if n_rows == len(wanted):
                    self._read_into(file, first, rows[places])
                else:
                    page = np.empty((n_rows, self.row_bytes), np.uint8)
                    self._read_into(file, first, page)
                    rows[places] = page[wanted - first]
        self._check_unchanged()
        return rows

    def _spans(self, numbers: np.ndarray) -> Iterator[slice]:
        """All at once if there is no gap, else page by page."""
        cuts = [0, len(numbers)] if len(numbers) else []
        if cuts and numbers[-1] - numbers[0] >= len(numbers):
            cuts[1:1] = (np.flatnonzero(np.diff(numbers // self.page_rows)) + 1).tolist()
        return itertools.starmap(slice, itertools.pairwise(cuts))

    def _check_unchanged(self) -> None:
        with reading(self.path):
            status = os.stat(self.path)
        self._modified = self._modified or status.st_mtime_ns
        if (status.st_size, status.st_mtime_ns) != (self._size, self._modified):
            raise InputError(
                f"{self.path} changed during the run. Leave it alone, and run the command again."
            )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_modified": None}

    @abstractmethod
    def _open(self) -> Any:
        """A context manager for whatever _read_into needs."""

    @abstractmethod
    def _read_into(self, file: Any, first: int, rows: np.ndarray) -> None:
        """Fill rows with consecutive ones."""

"""A table of cytogenetic bands, as UCSC's cytoBand.txt: chromosome, start from 0, and end."""

from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import limits, tables
from hpcgen.io.chromosomes import plain_name

OUTSIDE, ELSEWHERE = -1, -2  # a position in no band, and one on a chromosome that has none

_SPAN = 2**40  # chromosomes lie so far apart on one axis
_ALIASES = {"23": "X", "24": "Y", "M": "MT", "MT": "M"}


class Cytobands:
    def __init__(self, path: Path) -> None:
        self.path, self._chromosomes, bands = path, dict[str, int](), []
        table = tables.open_table(
            path,
            lambda cells: [c.isdecimal() for c in cells[1:3]] == [0, 0],
            limits=limits.SAMPLE_TABLE,
        )
        for number, (name, *ends) in table.rows(n_needed=3):
            start, end = (int(own) if own.isdecimal() and len(own) < 12 else -1 for own in ends[:2])
            if not 0 <= start < end:
                raise InputError(
                    f"{path}, line {number} is not a chromosome, a start and a larger end. "
                    "Give a table like UCSC's cytoBand.txt."
                )
            offset = _SPAN * self._chromosomes.setdefault(plain_name(name), len(self._chromosomes))
            bands.append((offset + start, offset + end))
        self._starts, self._ends = np.array([*sorted(bands), (2**62, 2**62)]).T

    def __len__(self) -> int:
        return len(self._ends) - 1

    def find(self, chromosomes: list[str], positions: np.ndarray) -> np.ndarray:
        """The band of each position, counted from 1."""
        numbers = {name: self._number(plain_name(name)) for name in set(chromosomes)}
        own = np.array(list(map(numbers.__getitem__, chromosomes)), np.int64)
        axis = _SPAN * own + positions.clip(0, _SPAN - 1).astype(np.int64)
        bands = np.searchsorted(self._ends, axis)
        return np.where(own < 0, ELSEWHERE, np.where(self._starts[bands] < axis, bands, OUTSIDE))

    def _number(self, name: str) -> int:
        return self._chromosomes.get(name, self._chromosomes.get(_ALIASES.get(name, ""), -1))

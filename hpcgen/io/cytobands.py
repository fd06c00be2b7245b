"""A table of cytogenetic bands, as UCSC's cytoBand.txt: chromosome, start from 0, and end."""

from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import limits, tables
from hpcgen.io.chromosomes import plain_name

OUTSIDE = -1  # stands for the band of a position that lies in none of its chromosome's
ELSEWHERE = -2  # stands for the band of a position on a chromosome that has no bands

_SPAN = 2**40  # all chromosomes are laid on one axis, so many bases apart
_BEYOND_ALL = 2**62  # a last, empty band lies here, so that every search finds one
_ALIASES = {"23": "X", "24": "Y", "M": "MT", "MT": "M"}


class Cytobands:
    """The bands of a table. They are indexed by position within each chromosome, from 0."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._chromosomes: dict[str, int] = {}  # numbered in the order of their first bands
        bands = []
        table = tables.open_table(path, _is_header, limits=limits.SAMPLE_TABLE)
        for line, cells in table.rows(n_needed=3):
            start, end = map(_parse_position, cells[1:3])
            if not 0 <= start < end:
                raise InputError(
                    f"{path}, line {line} is not a chromosome, a start and a larger end. "
                    "Give a table like UCSC's cytoBand.txt."
                )
            number = self._chromosomes.setdefault(plain_name(cells[0]), len(self._chromosomes))
            bands.append((_SPAN * number + start, _SPAN * number + end))
        self._starts, self._ends = np.array([*sorted(bands), (_BEYOND_ALL, _BEYOND_ALL)]).T

    def __len__(self) -> int:
        return len(self._ends) - 1

    def find(self, chromosomes: list[str], positions: np.ndarray) -> np.ndarray:
        """Return the index of each position's band, or OUTSIDE or ELSEWHERE.

        The positions are counted from 1, so a band holds its end but not its start.
        """
        number_of = {name: self._number(plain_name(name)) for name in set(chromosomes)}
        numbers = np.array(list(map(number_of.__getitem__, chromosomes)), np.int64)
        on_axis = _SPAN * numbers + positions.clip(0, _SPAN - 1).astype(np.int64)
        bands = np.searchsorted(self._ends, on_axis)
        bands = np.where(self._starts[bands] < on_axis, bands, OUTSIDE)
        return np.where(numbers < 0, ELSEWHERE, bands)

    def _number(self, name: str) -> int:
        """Return a chromosome's number on the axis, or -1 if the table does not have it."""
        if name in self._chromosomes:
            return self._chromosomes[name]
        return self._chromosomes.get(_ALIASES.get(name, ""), -1)


def _is_header(cells: list[str]) -> bool:
    return len(cells) >= 3 and not cells[1].isdecimal() and not cells[2].isdecimal()


def _parse_position(cell: str) -> int:
    """Return a cell's whole number, or -1 if it has none that fits within _SPAN."""
    return int(cell) if cell.isdecimal() and len(cell) < 12 else -1

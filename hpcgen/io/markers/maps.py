"""Where markers lie: by a table's own chromosomes and positions, or by the file of --map."""

import functools
import itertools
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import tables
from hpcgen.io.genotypes import BATCH_LINES, PER_CENTIMORGAN, TEXT
from hpcgen.io.markers import headings
from hpcgen.io.markers.headings import key, says
from hpcgen.io.markers.symbols import number_in
from hpcgen.io.numbers import MISSING_WORDS
from hpcgen.io.text import quoted
from hpcgen.units import counted

log = logging.getLogger(__name__)

BASES = "bp"
MEGABASES = "Mb"
CENTIMORGANS = "cM"
UNPLACED = "0"  # as a chromosome

_STORED_PER_UNIT = {BASES: 1, MEGABASES: 10**6, CENTIMORGANS: PER_CENTIMORGAN}
_NO_PLACE = MISSING_WORDS | {"-", "--", "---", "?"}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.' \xa0])\d{3}(\1\d{3})*")
_LARGEST_POSITION = 2**53


def unit_of(heading: str, cells: Sequence[str]) -> str:
    """Return the unit of some positions: as their heading says, or cM if any has a fraction."""
    name = key(heading)
    if "cm" in name or "centimorgan" in name or name.startswith("gen"):
        return CENTIMORGANS
    if "mb" in name:
        return MEGABASES
    if "bp" in name or "base" in name or name.startswith("phys"):
        return BASES
    # Marks between thousands show in a position such as 1.234.567, or in commas that all fit.
    marked = [cell for cell in cells if not cell.isdecimal() and cell.lower() not in _NO_PLACE]
    grouped = [found for cell in marked if (found := _THOUSANDS.fullmatch(cell))]
    if len(grouped) == len(marked) and any(found[2] or found[1] != "." for found in grouped):
        return BASES
    numbers = map(number_in, marked)
    return CENTIMORGANS if any(number and not number.is_integer() for number in numbers) else BASES


def best_positions(choices: dict[int, tuple[str, list[str]]]) -> int:
    """Return the key of the positions to use, among some headings with their first cells.

    A physical map is preferred to a genetic one, unless it is zero throughout.
    """

    def rank(index: int) -> tuple[bool, bool]:
        heading, cells = choices[index]
        return any(map(number_in, cells)), unit_of(heading, cells) != CENTIMORGANS

    return max(choices, key=rank)


def parse_chromosomes(cells: list[str]) -> list[str]:
    """Return the names of some chromosomes, with UNPLACED for a missing one."""
    unknown = {cell for cell in set(cells) if cell.lower() in _NO_PLACE}
    return [UNPLACED if cell in unknown else cell for cell in cells] if unknown else cells


def parse_positions(cells: list[str], unit: str, path: Path, names: Sequence[str]) -> np.ndarray:
    """Return positions as they are stored, in int64. names are the markers', for a message."""
    if unit == BASES and all(cell.isdecimal() and len(cell) < 16 for cell in cells):
        return np.array(list(map(int, cells)), np.int64)

    positions = np.zeros(len(cells), np.int64)
    for index, cell in enumerate(cells):
        if cell.lower() in _NO_PLACE:
            continue
        is_grouped = unit == BASES and _THOUSANDS.fullmatch(cell)
        number = number_in(re.sub(r"\D", "", cell) if is_grouped else cell)
        where = f"{path}, marker {quoted(names[index])}: the position {quoted(cell)}"
        if number is None or abs(number) * _STORED_PER_UNIT[unit] > _LARGEST_POSITION:
            raise InputError(f"{where} is not a position. Correct it, or write NA.")
        if unit == BASES and not number.is_integer():
            raise InputError(
                f"{where} is not a whole number of bases. If the map is genetic, head its "
                "positions cM."
            )
        positions[index] = round(number * _STORED_PER_UNIT[unit])
        if unit == CENTIMORGANS and not positions[index]:
            positions[index] = 1  # a genetic map begins at 0 cM, but 0 would mean unplaced
    return positions


class MarkerMap:
    """The file of --map, which is matched to a table's markers by name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        table = tables.open_table(path, _is_header)
        if table.width < 3:
            raise InputError(
                f"{path} has {counted(table.width, 'column')}, but a map needs three: marker, "
                "chromosome and position. A position that is not known may be NA."
            )
        columns, heading = _find_columns(path, table)

        # Flapjack gives a chromosome's length on a line of two fields.
        is_flapjack = any("fjFile" in "".join(cells) for cells in table.head)
        rows = (
            [cells[i] for i in columns]
            for _, cells in table.rows(1 if is_flapjack else 0)
            if not is_flapjack or (len(cells) > 2 and cells[2] and not cells[0].startswith("#"))
        )
        self._names: list[str] = []
        chromosomes: list[np.ndarray] = []
        cells: list[str] = []
        while batch := list(itertools.islice(rows, BATCH_LINES)):
            self._names += [row[0] for row in batch]
            chromosomes.append(np.array(parse_chromosomes([row[1] for row in batch]), TEXT))
            cells += [row[2] for row in batch]
        self.unit = unit_of(heading, cells)

        # One more place at the end is for the markers that the map lacks.
        self._chromosomes = np.concatenate([*chromosomes, np.array([UNPLACED], TEXT)])
        self._positions = np.append(parse_positions(cells, self.unit, path, self._names), 0)
        self._index = self._index_names()
        self._is_used = np.zeros(len(self._names) + 1, bool)
        self._absent: list[str] = []  # the first of the markers that the map lacks
        self._n_absent = 0
        self._n_markers = 0
        log.info("%s: a map of %s, in %s.", path, counted(len(self._names), "marker"), self.unit)

    def place(
        self, names: list[str] | None, n_markers: int
    ) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Return the names, chromosomes and positions of a table's next markers.

        Markers without names are taken to be in the order of the map.
        """
        n_mapped = len(self._names)
        if names is None:
            indices = np.arange(self._n_markers, self._n_markers + n_markers).clip(max=n_mapped)
            names = [self._names[i] if i < n_mapped else "" for i in indices.tolist()]
        else:
            indices = np.array([self._index.get(name, n_mapped) for name in names], np.int64)
        absent = np.flatnonzero(indices == n_mapped)
        self._absent += [names[i] for i in absent[: BATCH_LINES - len(self._absent)].tolist()]
        self._n_absent += len(absent)
        self._n_markers += n_markers
        self._is_used[indices] = True
        return names, self._chromosomes[indices], self._positions[indices]

    def conclude(self, table: Path, has_names: bool) -> None:
        """Once all of a table's markers are placed, raise if the map does not seem to be theirs."""
        if not has_names and self._n_markers != len(self._names):
            raise InputError(
                f"{table} has {counted(self._n_markers, 'marker')} without names, but {self.path} "
                f"lists {len(self._names):,}. Name the markers, or list just those, in their "
                "order. If each row of the table is a sample, give --samples-in rows."
            )
        if not self._n_absent:
            return
        absent = {_loosely(name): name for name in self._absent}
        for name in itertools.compress(self._names, ~self._is_used):
            if _loosely(name) in absent and not self._is_used[self._index[name]]:
                raise InputError(
                    f"{table} has the marker {quoted(absent[_loosely(name)])}, which {self.path} "
                    f"calls {quoted(name)}. Spell the names alike in both files."
                )
        if self._n_absent == self._n_markers:
            raise InputError(
                f"No marker of {table}, such as {quoted(self._absent[0])}, is in {self.path}. "
                "Give the map of these markers, or if that name is a sample's, see --samples-in."
            )
        log.warning(
            "%s lacks %s of %s, such as %s. They are kept, as unplaced.",
            self.path,
            counted(self._n_absent, "marker"),
            table,
            quoted(self._absent[0]),
        )

    def count_known(self, names: Sequence[str]) -> int:
        """Return how many of some names the map has."""
        return sum(name in self._index for name in names)

    def _index_names(self) -> dict[str, int]:
        """Return each marker's row, or raise if one is given two places."""
        index: dict[str, int] = {}
        for row, name in enumerate(self._names):
            first = index.setdefault(name, row)
            if first != row and (
                self._chromosomes[first] != self._chromosomes[row]
                or self._positions[first] != self._positions[row]
            ):
                raise InputError(
                    f"{self.path} gives the marker {quoted(name)} two places. Keep the right one, "
                    "or if these are two markers, name them apart here and in the genotypes."
                )
        return index


def _loosely(name: str) -> str:
    """Return a name without its case, its punctuation, and the X that R puts before a digit."""
    return re.sub(r"^x(?=\d)", "", key(name)).lstrip("0")


def _is_header(cells: list[str]) -> bool:
    """Return whether a line could be a map's header, which unlike its rows has no number."""
    filled = [cell for cell in cells if cell]
    if len(filled) < 2 or "fjFile" in "".join(cells):
        return False
    is_data = any(number_in(cell) is not None or cell.lower() in _NO_PLACE for cell in filled)
    return not is_data


def _find_columns(path: Path, table: tables.Table) -> tuple[list[int], str]:
    """Return a map's columns of names, chromosomes and positions, and the last one's heading."""
    rows = [cells for cells in table.head if len(cells) >= table.width]

    @functools.cache
    def cells(index: int) -> list[str]:
        return [row[index] for row in rows if not row[0].startswith("#")]

    def n_distinct(index: int) -> int:
        return len(set(cells(index)))

    if header := table.header:
        chromosomes = [i for i, name in enumerate(header) if says(headings.CHROMOSOME, name)]
        positions = [i for i, name in enumerate(header) if says(headings.POSITION, name)]
        others = [i for i in range(table.width) if i not in (*chromosomes, *positions)]
        if len(others) > 1 and not header[0] and all(map(str.isdecimal, cells(0))):
            others.remove(0)  # R's row numbers
        names = [i for i in others if says(headings.MARKER, header[i])]
        names += [i for i in others if says(headings.NAME, header[i])] + others
        names.sort(key=lambda i: 2 * n_distinct(i) <= len(cells(i)))  # Illumina's SNP is [A/G]
        others = sorted((i for i in others if i not in names[:1]), key=n_distinct)

        # If there is just one unknown column for each role that is still open, those fill them.
        # Of two such columns, the chromosomes are the one with fewer distinct cells.
        if len(others) == (not chromosomes) + (not positions):
            chromosomes = chromosomes or others[:1]
            positions = positions or others[-1:]
        if not (names and chromosomes and positions):
            raise InputError(
                f"The header of {path} does not say which columns are the map. Call them marker, "
                "chrom, and pos or cM."
            )
        position = best_positions({i: (header[i], cells(i)) for i in positions})
        return [names[0], chromosomes[0], position], header[position]

    # PLINK's .map and .bim begin with the chromosome, and may have centimorgans before the bases.
    is_named_second = any(number_in(cell) is None for cell in cells(1))
    is_named_first = any(number_in(cell) is None for cell in cells(0))
    is_named_third = all(number_in(cell) is None for cell in cells(2))
    if is_named_third and not is_named_second and n_distinct(2) > n_distinct(0):  # as in a VCF
        return [2, 0, 1], ""
    if (n_distinct(1), is_named_second) > (n_distinct(0), is_named_first):
        if table.width == 3:
            return [1, 0, 2], ""
        position = best_positions({2: (CENTIMORGANS, cells(2)), 3: (BASES, cells(3))})
        return [1, 0, position], CENTIMORGANS if position == 2 else BASES
    # GEMMA's annotation has the position before the chromosome.
    if not is_named_second and n_distinct(1) > 2 * n_distinct(2) and any(map(number_in, cells(2))):
        return [0, 2, 1], ""
    return [0, 1, 2], ""

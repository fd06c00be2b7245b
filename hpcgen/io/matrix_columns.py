"""Tells a text matrix's columns of data from its annotation, by their headings and first cells.

The data are one run of columns. Annotation lies before or after it, and is known by its heading or
by being text. Only the columns near the edges are examined, since a table may have millions.
"""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import headings
from hpcgen.io.headings import Kind
from hpcgen.io.numbers import parse_number
from hpcgen.io.numeric_tables import is_number, mostly_words
from hpcgen.io.table_bounds import Bounded
from hpcgen.io.text import quoted, quoted_list

_RUN_OF_DATA = 12  # columns in a row, beyond which no more annotation is sought
_PROSE = re.compile(r"[^\W\d].*|\d+[A-Za-z]{2,}.+")  # unlike 5%, <0.1, 1,234,567 or #DIV/0!
_PLACEHOLDER = re.compile(r"n\.?[dq]\.?|b?[dl]o?[dlq]|x|inf(inity)?|true|false|missing|none", re.I)
_GENOTYPE = re.compile(r"[ACGTHBN]{1,2}|[ACGTB01.][/|][ACGTB01.]")
_ALSO_SAMPLES = "pos", "len"  # a positive control, and a drug
_FEWEST_COMPARED = 8  # rows, that show two columns to be alike
_ALLELES = re.compile(r"ref|alt|a[012]|.*allele.*|counted")

GIVE_GENOTYPES = "If the table has genotypes in other codes than numbers, give it to --genotypes."


@dataclass(frozen=True)
class Columns:
    """The use of each column of a table. Columns are given by their indices."""

    is_data: np.ndarray  # bool, for each column
    ids: list[int]  # those that can name the rows, the best first
    locus: list[int]  # a chromosome and its positions, which name the rows if no ID does
    left_out: list[int]  # the annotation and the ignored columns, but for the best ID


def choose(bounded: Bounded, ignored: set[str], rows: list[list[str]]) -> Columns:
    """Return the use of a table's columns, or raise if that is in doubt. rows are its first few."""
    return _Examiner(bounded, ignored, rows).choose()


def looks_like_a_genotype(cell: str) -> bool:
    return bool(_GENOTYPE.fullmatch(cell))


def are_distinct_whole_numbers(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)


class _Examiner:
    """The headings and the first rows of a table, from which choose() tells its columns' uses."""

    def __init__(self, bounded: Bounded, ignored: set[str], rows: list[list[str]]) -> None:
        table = bounded.table
        self._bounded = bounded
        self._where = f"{table.path}, line {bounded.first_line}"
        self._header = table.header
        self._width = table.width
        self._rows = [cells for cells in rows if len(cells) >= table.width]

        # Ignored columns and a spreadsheet's empty ones are as if they were not there.
        names = list(enumerate(table.header or ()))
        self._ignored = [i for i, name in names if name and name in ignored]
        blank = [i for i, name in names if not name and not any(self._cells(i))]
        self._is_present = np.ones(table.width, bool)
        self._is_present[self._ignored + blank] = False

    def choose(self) -> Columns:
        present = np.flatnonzero(self._is_present).tolist()
        if self._bounded.gct:
            kinds = self._declared_kinds()
        else:
            kinds = self._kinds_from_edge(present[::-1]) | self._kinds_from_edge(present)
            self._require_one_run(present, kinds)
        is_data = self._is_present.copy()
        is_data[list(kinds)] = False
        self._require_numbers(kinds, int(is_data.sum()))
        if not self._bounded.gct and Kind.CHROMOSOME not in kinds.values():
            for column in kinds:
                self._refuse_a_possible_sample(column, int(is_data.argmax()))

        ids = sorted((i for i in kinds if kinds[i] is Kind.ID), key=self._demerit_as_names)
        locus = [i for i in sorted(kinds) if kinds[i] is Kind.CHROMOSOME][:1]
        locus += [i for i in sorted(kinds) if kinds[i] is Kind.POSITION][:2]
        left_out = sorted({*kinds, *self._ignored} - set(ids[:1] or locus))
        return Columns(is_data, ids, locus, left_out)

    def _cells(self, column: int) -> list[str]:
        return [cells[column] for cells in self._rows]

    def _heading(self, column: int) -> str:
        return self._header[column] if self._header else ""

    def _declared_kinds(self) -> dict[int, Kind]:
        """Return the kinds of a GCT file's annotation, or raise if it has another width."""
        gct = self._bounded.gct
        assert gct
        n_leading = gct.n_annotation_columns
        if self._width != n_leading + gct.n_columns:
            raise InputError(
                f"{self._where} has {self._width:,} columns, but line {gct.line} declares "
                f"{gct.n_columns:,} of data after {n_leading} of annotation. Correct that line, or "
                "add the columns that are absent."
            )
        kinds = {i: headings.kind_of(self._heading(i)) for i in range(n_leading)} | {0: Kind.ID}
        return {i: kind or Kind.DESCRIPTION for i, kind in kinds.items() if self._is_present[i]}

    def _kinds_from_edge(self, columns: list[int]) -> dict[int, Kind]:
        """Return the kind of each column of annotation that is near the first of these columns."""
        by_heading = headings.kinds_of([self._heading(i) for i in columns[:100]])
        kinds = {}
        n_in_run = 0
        for place, column in enumerate(columns):
            kind = self._kind(column, by_heading[place] if place < len(by_heading) else None)
            if kind:
                kinds[column] = kind
            n_in_run = 0 if kind else n_in_run + 1
            if n_in_run == _RUN_OF_DATA:
                break
        return kinds

    def _kind(self, column: int, by_heading: Kind | None) -> Kind | None:
        """Return a column's kind of annotation, or None if it seems to be data."""
        if by_heading:
            return by_heading
        cells = self._cells(column)
        if column == 0:
            return Kind.ID if self._begins_with_names(cells) else None
        corner = "" if self._is_present[:column].any() else self._heading(column)
        if corner and headings.is_corner(corner):
            return Kind.ID

        filled = [cell for cell in cells if cell not in ("", "NA")]
        n_prose = sum(bool(_PROSE.fullmatch(c)) and not _PLACEHOLDER.fullmatch(c) for c in filled)
        is_text = 2 * n_prose > len(filled) and mostly_words(filled)
        # A few words among numbers are more likely a sample's codes than a description.
        if is_text and (not any(map(is_number, filled)) or 2 * len(set(filled)) > len(filled)):
            is_unique = len(set(cells)) == len(cells)
            return Kind.ID if is_unique and len(cells) > 1 else Kind.DESCRIPTION
        if set(filled) == {"+", "-"}:  # strands
            return Kind.DESCRIPTION
        return None

    def _begins_with_names(self, cells: list[str]) -> bool:
        """Return whether the first column, which has these cells, names the rows."""
        if mostly_words(cells):
            return True
        if not self._header:
            return False
        if self._bounded.has_short_header and len(set(cells)) < len(cells):
            raise InputError(
                f"{self._where} has one field fewer than the rows, as R's header has, but the "
                "first column repeats its numbers, as R's row names cannot. If the line is a "
                "title, begin it with #. Otherwise name the first column too."
            )
        corner = self._header[0]
        is_likely = headings.is_likely_corner(corner) and are_distinct_whole_numbers(cells)
        return is_likely or headings.is_corner(corner)

    def _demerit_as_names(self, column: int) -> tuple[bool, bool, int]:
        """Return a sort key for columns of IDs, by which row numbers and categories come last."""
        cells = self._cells(column)
        heading = self._heading(column)
        counts = [list(map(str, range(first, first + len(cells)))) for first in (0, 1)]
        is_row_number = cells in counts or (not heading and all(map(str.isdecimal, cells)))
        is_category = headings.kind_of(heading) is not Kind.ID and len(set(cells)) < len(cells)
        return is_row_number, is_category, column

    def _require_one_run(self, present: list[int], kinds: dict[int, Kind]) -> None:
        """Raise if annotation parts some columns of numbers from the others."""
        runs = [list(run) for is_known, run in groupby(present, kinds.__contains__) if not is_known]
        if len(runs) < 2:
            return
        longest = max(reversed(runs), key=len)
        apart = [i for run in runs if run is not longest for i in run]
        between = [i for i in sorted(kinds) if runs[0][-1] < i < runs[-1][0]]
        if not self._header:
            raise InputError(
                f"{self._where}: column {apart[0] + 1} has numbers, but the text in column "
                f"{between[0] + 1} parts it from the data. Add a header, and name any column that "
                "is not data in --ignore."
            )
        names = [self._header[i] for i in apart]
        dividers = [self._header[i] for i in between]
        raise InputError(
            f"{self._where}: the annotation {quoted(dividers[0])} parts {quoted_list(names)} from "
            f"the other numbers. If that is not data, {headings.how_to_leave_out(names)}. If it "
            f"is, {headings.how_to_leave_out(dividers)}."
        )

    def _refuse_a_possible_sample(self, column: int, data_column: int) -> None:
        """Raise if a column such as `pos`, which may be a control, has numbers like the data's."""
        name = self._heading(column)
        if headings.key_of(name) not in _ALSO_SAMPLES:
            return
        pairs = [(cells[column], cells[data_column]) for cells in self._rows]
        pairs = [pair for pair in pairs if all(map(is_number, pair))]
        values = np.array(
            [[parse_number(cell.replace(",", ".")) for cell in pair] for pair in pairs]
        )
        if len(values) < _FEWEST_COMPARED or (np.diff(values[:, 0]) >= 0).mean() > 0.8:
            return  # positions are mostly in order
        sizes = np.median(np.abs(values), axis=0)
        are_whole = (values == values.round()).all(axis=0)
        if sizes.max() < 2 * sizes.min() and are_whole[0] == are_whole[1]:
            raise InputError(
                f"{self._where}: {quoted(name)} is called like annotation, but has numbers like "
                f"those of the data. If it is not data, {headings.how_to_leave_out([name])}. If it "
                "is, rename it."
            )

    def _require_numbers(self, kinds: dict[int, Kind], n_data_columns: int) -> None:
        """Raise if no column has data, or if more of them have genotypes in letters."""
        n_lettered = sum(
            2 * sum(map(looks_like_a_genotype, self._cells(i))) > len(self._rows)
            for i in kinds
            if not _ALLELES.fullmatch(headings.key_of(self._heading(i)))
        )
        if n_lettered and n_lettered >= n_data_columns:
            raise InputError(f"{self._where}: the columns have letters. {GIVE_GENOTYPES}")
        if not n_data_columns:
            raise InputError(
                f"{self._where}: every column is text, annotation or in --ignore. Give a table of "
                "numbers, and rename any column of data that is called like an ID or a position."
            )

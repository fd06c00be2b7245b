"""The layout of a table that no program fixes: which columns and first rows are not calls."""

import re
import shlex
from collections import Counter

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io.markers import headings, maps
from hpcgen.io.markers.head import LETTER, NUMBER, Head, commonest_shape
from hpcgen.io.markers.headings import Field, Labels, key, says
from hpcgen.io.markers.layout import COLUMNS, ROWS, Dialect, Layout
from hpcgen.io.markers.symbols import number_in
from hpcgen.io.request import Request
from hpcgen.io.text import quoted, quoted_list

_LEADING = 30  # columns at the left that may be annotation
_TRAILING = 10  # and at the right
_ENOUGH_ROWS = 6  # for a column's values to say more than its heading does
_PLATE_WELL = re.compile("a[012]")  # which may head an allele, or a sample


def plain_layout(head: Head, request: Request) -> Layout:
    """Return the layout of a table of calls, with or without a header, names and a map."""
    header = _header(head)
    annotation_rows = _annotation_rows(head, request) if header else {}
    n_above = (1 if header else 0) + len(annotation_rows)
    if header:
        _refuse_list_of_calls(head, header)
    columns = _Columns(head, header, n_above, request)
    calls = columns.of_calls()

    column_labels: Labels = {}
    if header:
        column_labels[Field.NAME] = [header[i] for i in calls.tolist()]
        _check_names(head, column_labels[Field.NAME], calls)
    row_headings = [head.rows[index][1][0] for index in annotation_rows]
    used_rows = _fields_of_rows(head, annotation_rows)
    for field, index in used_rows.items():
        cells = head.cells(index)
        column_labels[field] = [cells[i] for i in calls.tolist()]

    def heading(field: Field) -> str:
        if field in used_rows:
            return head.rows[used_rows[field]][1][0]
        return header[columns.fields[field]] if header and field in columns.fields else ""

    dialect = _dialect(head, header)
    samples_in = None
    if dialect != Dialect.PLAIN or Field.CHROMOSOME in used_rows or Field.FAMILY in columns.fields:
        samples_in = ROWS
    if Field.CHROMOSOME in columns.fields or Field.POSITION in columns.fields:
        samples_in = COLUMNS
    used_headings = set(map(heading, used_rows))
    return Layout(
        dialect,
        head.body(n_above),
        calls,
        column_labels,
        columns.fields,
        samples_in,
        corner=heading(Field.NAME),
        position_heading=heading(Field.POSITION),
        left_out=columns.left_out() + [name for name in row_headings if name not in used_headings],
        trait_name=heading(Field.TRAIT) or None,
    )


def _header(head: Head) -> list[str] | None:
    """Return the table's header, or None if its first row is calls."""
    _, cells = head.rows[0]
    if not head.mostly_calls(cells[1:] or cells):
        return head.header()

    # Names such as 1 and 2, or A and B, look like calls. But they differ, and have a corner cell.
    is_short = len(cells) == head.width - 1 and not head.mostly_calls(head.column(0, 1))
    names = [cell for cell in cells[1:] if cell]
    are_names = len(set(names)) == len(names) >= head.width - 2
    if are_names and (is_short or not cells[0] or _is_corner(cells[0])):
        return head.header()

    for number, title in head.titles:
        if head.is_wide(title) and not title[0].startswith("#"):
            raise InputError(
                f"{head.path}, line {number} has {len(title):,} fields, but the rows below it have "
                f"{head.width:,}. If it is a header, give it a name for each column. If it is a "
                "title, put # before it."
            )
    return None


def _is_corner(cell: str) -> bool:
    return bool(key(cell)) and says(headings.NAME, cell)


def _dialect(head: Head, header: list[str] | None) -> Dialect:
    if header and header[0].lower() == "<marker>":
        return Dialect.TASSEL
    if any("fjFile" in "".join(cells) for _, cells in head.titles):
        return Dialect.FLAPJACK
    return Dialect.PLAIN


def _refuse_list_of_calls(head: Head, header: list[str]) -> None:
    """Raise if each row names both a marker and a sample, as in Illumina's final report."""
    leading = header[:_LEADING]
    markers = [i for i, name in enumerate(leading) if says(headings.MARKER, name)]
    samples = [i for i, name in enumerate(leading) if says(headings.SAMPLE, name)]
    if not markers or not samples or head.width > _LEADING:
        return
    both = head.column(markers[0], 1), head.column(samples[0], 1)
    if 2 * min(len(set(cells)) for cells in both) <= len(both[0]) and len(both[0]) >= _ENOUGH_ROWS:
        raise InputError(
            f"{head.path} has a row for each call, with its {quoted(header[markers[0]])} and its "
            f"{quoted(header[samples[0]])}. Spread it into a table with a row for each marker, a "
            "column for each sample, and calls such as AG."
        )


def _annotation_rows(head: Head, request: Request) -> dict[int, Field | None]:
    """Return the rows just below the header that are not calls, with what each holds, if known."""
    found: dict[int, Field | None] = {}
    for index, (number, cells) in enumerate(head.rows[1:], 1):
        name = cells[0]
        if name in request.options.ignore:
            found[index] = None
        elif name == request.trait_name:
            found[index] = Field.TRAIT
        elif says(headings.CHROMOSOME, name):
            found[index] = Field.CHROMOSOME
        elif says(headings.POSITION, name) and (found or not head.mostly_calls(cells[1:])):
            found[index] = Field.POSITION
        elif says(headings.ALLELES, name):
            found[index] = Field.ALLELES
        elif Field.CHROMOSOME in found.values() and says(headings.UNUSED_IN_HAPMAP, name):
            found[index] = None
        elif says(headings.OTHER_ANNOTATION, name):
            raise InputError(
                f"{head.path}, line {number}: the row {quoted(name)} does not seem to hold calls. "
                f"Leave it out with --ignore {shlex.quote(name)}, or if it does, rename it."
            )
        else:
            break
    return found


def _fields_of_rows(head: Head, rows: dict[int, Field | None]) -> dict[Field, int]:
    """Return the row to use for each field."""
    fields = {field: index for index, field in rows.items() if field}
    positions = [index for index, field in rows.items() if field == Field.POSITION]
    if positions:
        choices = {i: (head.rows[i][1][0], head.rows[i][1][1:]) for i in positions}
        fields[Field.POSITION] = maps.best_positions(choices)
    return fields


def _check_names(head: Head, names: list[str], columns: np.ndarray) -> None:
    """Raise if the header shows that a column is not a marker's or a sample's calls."""
    where = f"{head.path}, line {head.rows[0][0]}"
    firsts, seconds = names[0::2], names[1::2]
    if len(names) >= 4 and (firsts == seconds or not any(seconds)):
        raise InputError(
            f"{where} has one name for every two columns, as if each allele had a column. Join "
            "each two into one call, such as A/G."
        )
    if "" in names:
        number = columns[names.index("")] + 1
        raise InputError(
            f"{where}: column {number} has no name. Give it one, or if it does not hold calls, "
            f"leave it out with --ignore {number}."
        )


class _Columns:
    """Sorts a table's columns into calls, labels that are used, and others. Raises if in doubt."""

    def __init__(
        self, head: Head, header: list[str] | None, n_above: int, request: Request
    ) -> None:
        self._head = head
        self._header = header
        self._n_above = n_above
        self._options = request.options
        self.fields: dict[Field, int] = {}
        self._skipped = self._ignored()
        self._positions: list[int] = []
        self._unknown: list[int] = []

        if header and request.trait_name in header:
            self.fields[Field.TRAIT] = header.index(request.trait_name)
        edges = {*range(head.width)[:_LEADING], *range(head.width)[-_TRAILING:]}
        is_leading = True
        for index in sorted(edges - self._skipped - set(self.fields.values())):
            is_leading = self._classify(index, is_leading) and is_leading

        if self._positions:
            choices = {i: (self._heading(i), self._cells(i)) for i in self._positions}
            self.fields[Field.POSITION] = maps.best_positions(choices)
            self._skipped.update(set(self._positions) - {self.fields[Field.POSITION]})
        if not header and self._unknown and max(self._unknown) < _LEADING:
            # A column of chromosomes looks like calls, but lies before the positions.
            self._unknown = sorted(set(range(max(self._unknown) + 1)) - self._skipped)
        self._choose_names()
        self._unknown += self._calls_before_map()
        self._refuse_unknown()

    def of_calls(self) -> np.ndarray:
        """Return the indices of the columns of calls."""
        return np.delete(np.arange(self._head.width), [*self._skipped, *self.fields.values()])

    def left_out(self) -> list[str]:
        """Return what to call each column that is not used."""
        return [self._label(index) for index in sorted(self._skipped)]

    def _ignored(self) -> set[int]:
        """Return the columns that --ignore names. One without a heading goes by its number."""
        ignored = set(self._options.ignore)
        columns = range(self._head.width) if ignored else ()
        return {index for index in columns if self._label(index) in ignored}

    def _classify(self, index: int, is_leading: bool) -> bool:
        """Record what a column holds, and return whether that is anything but calls.

        is_leading says that no column of calls lies before it.
        """
        heading = self._heading(index)
        cells = self._cells(index)
        looks_like_calls = self._head.mostly_calls(cells)
        may_be_annotation = is_leading or not looks_like_calls
        is_mapped = Field.CHROMOSOME in self.fields

        if not self._header:
            if looks_like_calls:
                return False
            self._unknown.append(index)
        elif says(headings.CHROMOSOME, heading) and not is_mapped:
            self.fields[Field.CHROMOSOME] = index
        elif is_mapped and is_leading and _is_spare(heading):
            self._skipped.add(index)
        elif says(headings.POSITION, heading) and (
            not looks_like_calls or (is_leading and is_mapped)
        ):
            self._positions.append(index)
        elif says(headings.ALLELES, heading):
            self.fields[Field.ALLELES] = index
        elif key(heading) == "fid" and may_be_annotation:
            self.fields[Field.FAMILY] = index
        elif says(headings.TOTAL, heading):
            self._skipped.add(index)
        elif says(headings.ONE_ALLELE, heading) and may_be_annotation:
            return self._classify_allele(index)
        elif (
            not looks_like_calls
            or says(headings.OTHER_ANNOTATION, heading)
            or (is_leading and self._is_headed_as_names(index))
            or (is_leading and self._is_headed_as_map(index))
            or (self._is_of_fractions(cells) and (is_leading or self._has_whole_calls()))
        ):
            self._unknown.append(index)
        else:
            return False
        return True

    def _classify_allele(self, index: int) -> bool:
        """Do as _classify does, for a heading such as REF or A1, which may also name a sample."""
        shape = commonest_shape(self._cells(index))
        if shape != self._head.shape:
            self._skipped.add(index)
            return True
        is_well = says(_PLATE_WELL, self._heading(index))
        if shape != LETTER or (is_well and "A3" in (self._header or ())):
            return False
        self._unknown.append(index)
        return True

    def _is_headed_as_names(self, index: int) -> bool:
        """Return whether a column that looks like calls is rather names that are small numbers."""
        heading = self._heading(index)
        cells = self._cells(index)
        is_first = not self._unknown if heading else index == 0
        is_plausible = len(cells) < _ENOUGH_ROWS or 2 * len(set(cells)) > len(cells)
        return is_first and is_plausible and says(headings.NAME, heading)

    def _is_headed_as_map(self, index: int) -> bool:
        """Return whether a heading begins as a map's does, such as Chr_v4, and few others do so."""
        heading = self._heading(index)
        word = _first_word(heading)
        if not (says(headings.CHROMOSOME, word) or says(headings.POSITION, word)):
            return False
        if re.search(r"\d{3}", heading):  # as in a marker called after its place
            return False
        words = Counter(map(_first_word, (self._header or [])[:_LEADING]))
        return words[word] <= 2 < words.total() - words[word]

    def _calls_before_map(self) -> list[int]:
        """Return the columns before the map that look like calls, if most calls lie after it."""
        of_map = [self.fields[f] for f in (Field.CHROMOSOME, Field.POSITION) if f in self.fields]
        calls = self.of_calls()
        before = calls[calls < max(of_map, default=0)].tolist()
        is_few = 2 * len(before) < len(calls)
        return [index for index in before if is_few and index not in self._unknown]

    def _has_whole_calls(self) -> bool:
        """Return whether the columns in the middle of the table have no fraction at all."""
        middle = range(self._head.width // 2, self._head.width - _TRAILING)[:_TRAILING]
        cells = {cell for index in middle for cell in self._cells(index)}
        return bool(cells) and not any(map(_is_fraction, cells))

    def _is_of_fractions(self, cells: list[str]) -> bool:
        """Return whether a column has varied fractions, such as frequencies, beside whole calls."""
        if self._head.shape != NUMBER or self._options.codes or len(cells) < _ENOUGH_ROWS:
            return False
        typical = self._head.typical_cells
        has_dosages = 5 * sum(map(_is_fraction, typical)) > len(typical)
        return not has_dosages and 2 * len(set(filter(_is_fraction, cells))) > len(cells)

    def _choose_names(self) -> None:
        """Take the rows' names from the unknown columns, and skip any that only repeat them."""

        def rank(index: int) -> tuple[bool, ...]:
            heading = self._heading(index)
            cells = self._cells(index)
            is_row_number = says(headings.ROW_NUMBER, heading) and all(map(str.isdecimal, cells))
            is_headed = says(headings.NAME, heading)
            return (
                key(heading) == "iid",
                len(set(cells)) == len(cells),
                is_headed and not is_row_number,
                not all(map(str.isdecimal, cells)),
            )

        candidates = list(filter(self._could_be_names, self._unknown))
        if not candidates:
            return
        chosen = self.fields[Field.NAME] = max(candidates, key=rank)
        self._unknown.remove(chosen)
        for index in list(self._unknown):
            cells = self._cells(index)
            is_unheaded = bool(self._header) and says(headings.ROW_NUMBER, self._heading(index))
            is_row_number = index == 0 and is_unheaded and all(map(str.isdecimal, cells))
            if is_row_number or cells == self._cells(chosen):
                self._unknown.remove(index)
                self._skipped.add(index)

    def _could_be_names(self, index: int) -> bool:
        heading = self._heading(index)
        if self._header and says(headings.NAME, heading):
            return True
        if says(headings.OTHER_ANNOTATION, heading) or says(headings.ONE_ALLELE, heading):
            return False
        earlier = set(range(index)) - self._skipped - set(self.fields.values())
        is_leading = earlier <= {*self._unknown, *self._positions}
        cells = self._cells(index)
        return is_leading and 2 * sum(map(_is_fraction, cells)) <= len(cells)

    def _refuse_unknown(self) -> None:
        head = self._head
        if not head.shape and not self._options.codes:
            # Nothing looks like a call, and the message for the first cell will say so.
            self._unknown = [i for i in self._unknown if self._is_wordy(i)]
        if not self._unknown:
            return
        labels = [self._label(index) for index in self._unknown]
        index = self._unknown[0]
        number, cells = head.rows[min(self._n_above, len(head.rows) - 1)]
        subject = "the columns {} do" if len(labels) > 1 else "the column {} does"
        example = "".join(map(quoted, cells[index : index + 1]))
        if self._header:
            otherwise = "A map's columns are used if they are headed chrom, and pos or cM."
        else:
            otherwise = "To use a map's columns, add a header that calls them chrom, and pos or cM."
        raise InputError(
            f"{head.path}: {subject.format(quoted_list(labels, 10))} not seem to hold calls; line "
            f"{number} has {example}. Leave out what is not data with --ignore "
            f"{shlex.quote(','.join(labels))}. {otherwise}"
        )

    def _is_wordy(self, index: int) -> bool:
        return all(number_in(cell) is None for cell in self._cells(index))

    def _cells(self, index: int) -> list[str]:
        return self._head.column(index, self._n_above)

    def _heading(self, index: int) -> str:
        return self._header[index] if self._header else ""

    def _label(self, index: int) -> str:
        """Return the name by which --ignore knows a column: its heading, or else its number."""
        heading = self._heading(index)
        return heading if heading and "," not in heading else str(index + 1)


def _is_spare(heading: str) -> bool:
    """Return whether a heading after a map's is a second map's chromosome, or one of HapMap's."""
    return says(headings.CHROMOSOME, heading) or says(headings.UNUSED_IN_HAPMAP, heading)


def _first_word(heading: str) -> str:
    return re.split(r"[\W_]+", heading.lower(), maxsplit=1)[0]


def _is_fraction(cell: str) -> bool:
    number = number_in(cell)
    return number is not None and not number.is_integer()

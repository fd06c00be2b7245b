"""The layouts that a program fixes: HapMap, PLINK's .raw and .traw, and R/qtl's csv and csvr.

Each function returns None if the table is not of its kind.
"""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io.markers import headings
from hpcgen.io.markers.head import NUMBER, Head, commonest_shape
from hpcgen.io.markers.headings import Field, Labels, key, says
from hpcgen.io.markers.layout import COLUMNS, ROWS, Dialect, Layout, no_such_trait
from hpcgen.io.markers.symbols import is_no_call, number_in
from hpcgen.io.numbers import MISSING_WORDS
from hpcgen.io.request import Request
from hpcgen.io.text import quoted

_HAPMAP_LEADING = 11  # columns before the calls
_RAW_HEADINGS = re.compile("fid iid pat mat sex phenotype")
_TRAW_HEADINGS = re.compile("chr snp x?cm pos counted alt")  # R turns (C)M into X.C.M
# A marker's heading in a .raw: its name, the counted allele and, with include-alt, the other one.
_RAW_MARKER = re.compile(r"(.+)_([^_(\d][^_(]*|[0-4])(?:\(/(.*)\))?")


def hapmap(head: Head, request: Request) -> Layout | None:
    """Return the layout of HapMap.

    It has a row for each marker: rs#, alleles, chrom, pos, seven unused columns, and the calls.
    """
    # A file that has been through R may have a line of V1, V2 and so on above its header.
    for index, (_, cells) in enumerate(head.rows[:2]):
        keys = list(map(key, cells[:_HAPMAP_LEADING]))
        if len(keys) == _HAPMAP_LEADING and keys[1] == "alleles" and keys[-1].startswith("qc"):
            header = head.header() if index == 0 else head.cells(index)
            first = 0 if header[0] else 1  # R's row names may come before
            fields = Field.NAME, Field.ALLELES, Field.CHROMOSOME, Field.POSITION
            labels = {field: column for column, field in enumerate(fields, first)}
            calls = _kept(header, first + _HAPMAP_LEADING, request)
            names = {Field.NAME: [header[i] for i in calls]}
            table = head.body(index + 1)
            return Layout(Dialect.HAPMAP, table, np.array(calls, int), names, labels, COLUMNS)
    return None


def plink_raw(head: Head, request: Request) -> Layout | None:
    """Return the layout of PLINK's .raw.

    It has a row for each sample: the six columns of a .fam, and the copies of each marker's allele.
    """
    if not _begins_with(head, _RAW_HEADINGS):
        return None
    header = head.header()
    first = 0 if header[0] else 1
    trait = header[first + 5]
    if request.trait_name and key(request.trait_name) != "phenotype":
        raise no_such_trait(head.path, request.trait_name, [trait])

    # --recode AD follows each marker with a column that says whether it is heterozygous.
    calls = [i for i in _kept(header, first + 6, request) if not header[i].endswith("_HET")]
    markers: Labels = {Field.NAME: [header[i] for i in calls]}
    matches = [found for name in markers[Field.NAME] if (found := _RAW_MARKER.fullmatch(name))]
    if len(matches) == len(calls):
        markers = {
            Field.NAME: [found[1] for found in matches],
            Field.COUNTED_ALLELE: [found[2] for found in matches],
            Field.OTHER_ALLELE: [found[3] or "0" for found in matches],
        }
    labels = {
        Field.FAMILY: first,
        Field.NAME: first + 1,
        Field.SEX: first + 4,
        Field.TRAIT: first + 5,
    }
    columns = np.array(calls, int)
    return Layout(Dialect.RAW, head.body(1), columns, markers, labels, ROWS, trait_name=trait)


def plink_traw(head: Head, request: Request) -> Layout | None:
    """Return the layout of PLINK's .traw.

    It has a row for each marker: the six columns of a .bim, and each sample's copies.
    """
    if not _begins_with(head, _TRAW_HEADINGS):
        return None
    header = head.header()
    first = 0 if header[0] else 1
    chromosome, name, centimorgans, bases, counted, other = range(first, first + 6)
    is_genetic = not any(map(number_in, head.column(bases, 1))) and any(
        map(number_in, head.column(centimorgans, 1))
    )
    labels = {
        Field.CHROMOSOME: chromosome,
        Field.NAME: name,
        Field.POSITION: centimorgans if is_genetic else bases,
        Field.COUNTED_ALLELE: counted,
        Field.OTHER_ALLELE: other,
    }
    calls = _kept(header, first + 6, request)
    names = {Field.NAME: [header[i] for i in calls]}
    return Layout(
        Dialect.TRAW,
        head.body(1),
        np.array(calls, int),
        names,
        labels,
        COLUMNS,
        position_heading="cM" if is_genetic else "bp",
    )


def cross(head: Head, request: Request) -> Layout | None:
    """Return the layout of R/qtl's csv, which has a row of traits and calls for each sample.

    Below the header come a row of chromosomes and perhaps one of centimorgans, which are empty
    under the traits. Those usually come first, but need not.
    """
    if len(head.rows) < 3 or min(len(cells) for _, cells in head.rows[:3]) < head.width:
        return None
    header, second, third = (cells[: head.width] for _, cells in head.rows[:3])
    mapped = [i for i, cell in enumerate(second) if not _is_empty(cell)]
    if not 0 < len(mapped) < head.width:
        return None
    # Where no trait comes first, the table must begin with a named column of calls.
    if mapped[0] == 0 and (head.mostly_calls(header) or not head.mostly_calls(head.column(0, 3))):
        return None
    unmapped = [i for i, cell in enumerate(second) if _is_empty(cell)]
    chromosomes = [second[i] for i in mapped]
    has_positions = _is_empty(third[unmapped[0]]) and _are_positions(
        head, [third[i] for i in mapped]
    )
    # With no positions, and no chromosomes that repeat after a trait, accept only the usual form:
    # all the traits come first, and the cells below their headings are blank.
    if not has_positions and (mapped[0] == 0 or len(chromosomes) <= 2 * len(set(chromosomes))):
        is_as_usual = unmapped[-1] < mapped[0] and not any(second[: mapped[0]])
        if not is_as_usual:
            return None
    # Where the calls are numbers, a first row of them could pass for chromosomes 1 and 2.
    if head.mostly_calls(chromosomes) and not (has_positions and head.shape != NUMBER):
        has_trait = not head.mostly_calls(head.column(unmapped[0], 2))
        if head.shape != NUMBER or not _is_grouped(chromosomes) or not (has_positions or has_trait):
            return None

    # Between markers, a column of calls that lacks its chromosome is an unplaced marker.
    traits, unplaced = [], []
    for i in unmapped:
        cells = head.column(i, 2 + has_positions)
        if mapped[0] < i < mapped[-1] and header[i] and head.mostly_calls(cells):
            unplaced.append(i)
        elif header[i] or any(cells):
            traits.append(i)
    ignored = set(request.options.ignore)
    calls = [i for i in sorted(mapped + unplaced) if header[i] not in ignored]
    rows = {Field.NAME: header, Field.CHROMOSOME: head.cells(1)}
    if has_positions:
        rows[Field.POSITION] = head.cells(2)
    markers = {field: [cells[i] for i in calls] for field, cells in rows.items()}
    fields = _sample_fields(head, [header[i] for i in traits], request)
    labels = {field: traits[index] for field, index in fields.items()}
    return Layout(
        Dialect.CROSS,
        head.body(len(rows)),
        np.array(calls, int),
        markers,
        labels,
        ROWS,
        position_heading="cM",
        trait_name=header[labels[Field.TRAIT]] if Field.TRAIT in labels else None,
    )


def rotated_cross(head: Head, request: Request) -> Layout | None:
    """Return the layout of R/qtl's csvr, its csv transposed. Rows of traits have no chromosome."""
    rows = [cells for _, cells in head.rows]
    if min(map(len, rows)) < 3:
        return None
    n_traits = _n_leading_empty([cells[1] for cells in rows])
    if not 0 < n_traits < len(rows) or not rows[0][0] or not all(head.column(1, n_traits)):
        return None
    has_positions = all(_is_empty(cells[2]) for cells in rows[:n_traits]) and _are_positions(
        head, head.column(2, n_traits)
    )
    # A table with no header may merely begin with a missing call.
    if commonest_shape(rows[0][2:]) == head.shape and head.mostly_calls(head.column(2, n_traits)):
        return None

    labels = {Field.NAME: 0, Field.CHROMOSOME: 1}
    if has_positions:
        labels[Field.POSITION] = 2
    names = [cells[0] for cells in rows[:n_traits]]
    fields = _sample_fields(head, names, request)
    calls = list(range(len(labels), head.width))
    if Field.NAME in fields:
        calls = _kept(head.cells(fields[Field.NAME]), len(labels), request)
    samples = {field: [head.cells(row)[i] for i in calls] for field, row in fields.items()}
    return Layout(
        Dialect.CROSS,
        head.body(n_traits),
        np.array(calls, int),
        samples,
        labels,
        COLUMNS,
        position_heading="cM",
        trait_name=names[fields[Field.TRAIT]] if Field.TRAIT in fields else None,
    )


def refuse_traits_below_markers(head: Head) -> None:
    """Raise if a table is like R/qtl's csvr, but has rows of traits after its first markers."""
    rows = [cells for _, cells in head.rows if len(cells) > 3]
    markers = rows[_n_leading_empty([cells[1] for cells in rows]) :]
    if len(markers) < 3 or markers[0][1] != markers[1][1] or number_in(markers[0][0]) is not None:
        return
    shape = commonest_shape(markers[0][3:])
    if not shape or not _is_grouped([cells[1] for cells in markers if cells[1]]):
        return
    first_marker = next(number for number, cells in head.rows if cells is markers[0])
    for number, cells in head.rows_without_second_cell():
        if number > first_marker and commonest_shape(cells[3:]) != shape:
            raise InputError(
                f"{head.path}, line {number}: {quoted(cells[0])} has no chromosome, like a trait "
                "in R/qtl's csvr, but lies below markers. Move the rows of traits and IDs to "
                "the top."
            )


def _sample_fields(head: Head, names: list[str], request: Request) -> dict[Field, int]:
    """Return which of a cross's traits are its IDs, its sexes and the trait to be analysed."""
    fields = {}
    keys = list(map(key, names))
    id_patterns = re.compile("i?id"), headings.SAMPLE, headings.MARKER, re.compile("|name|genotype")
    ids = [i for pattern in id_patterns for i, name in enumerate(names) if says(pattern, name)]
    if ids:
        fields[Field.NAME] = ids[0]
    if "sex" in keys:
        fields[Field.SEX] = keys.index("sex")

    if request.trait_name:
        found = [i for i, name in enumerate(names) if name == request.trait_name]
        found = found or [i for i, name in enumerate(keys) if name == key(request.trait_name)]
        if not found:
            traits = [name for i, name in enumerate(names) if i not in ids]
            raise no_such_trait(head.path, request.trait_name, traits)
    else:
        # pgm is the direction of the cross.
        passed_over = {"sex", "pgm", *map(key, request.options.ignore)}
        found = [i for i, name in enumerate(keys) if i not in ids and name not in passed_over]
    if found:
        fields[Field.TRAIT] = found[0]
    return fields


def _kept(header: list[str], first: int, request: Request) -> list[int]:
    """Return the indices of the columns from `first` on that --ignore does not name."""
    ignored = set(request.options.ignore)
    return [i for i in range(first, len(header)) if header[i] not in ignored]


def _begins_with(head: Head, six_headings: re.Pattern[str]) -> bool:
    """Return whether a table has these first headings, after any column of R's row numbers."""
    cells = head.rows[0][1]
    first = 0 if cells[0] else 1
    return bool(six_headings.fullmatch(" ".join(map(key, cells[first : first + 6]))))


def _is_empty(cell: str) -> bool:
    return cell.lower() in MISSING_WORDS


def _n_leading_empty(cells: Sequence[str]) -> int:
    return next((i for i, cell in enumerate(cells) if not _is_empty(cell)), len(cells))


def _are_positions(head: Head, cells: list[str]) -> bool:
    """Return whether cells are a map, of which some may be missing, and not a sample's calls."""
    numbers = [number for cell in cells if (number := number_in(cell)) is not None]
    if any(number_in(cell) is None and not is_no_call(cell) for cell in cells):
        return False
    are_calls = head.shape == NUMBER and set(numbers) <= {-1, 0, 1, 2} and len(numbers) > 3
    return 2 * len(numbers) > len(cells) and not are_calls


def _is_grouped(chromosomes: list[str]) -> bool:
    """Return whether each name occurs in a single run, and could be a chromosome's."""
    runs = [name for name, _ in itertools.groupby(chromosomes)]
    return len(runs) == len(set(runs)) and not {"0", "-1"}.intersection(runs)

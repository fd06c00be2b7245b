"""Lists of ranges: a chromosome, a start and an end on each line, as PLINK and BED files have them.

A list of variants may hold either IDs or ranges, and its first lines tell which.
"""

import itertools
import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import tables
from hpcgen.io.chromosomes import Chromosomes
from hpcgen.io.genotypes import PER_CENTIMORGAN, python_strings
from hpcgen.io.numbers import parse_number
from hpcgen.io.tables import Line
from hpcgen.io.text import TextSource, quoted, without_compression
from hpcgen.units import counted

log = logging.getLogger(__name__)

_SEPARATORS = ("\t", ";", tables.SPACES, ",")  # the comma is last, since it may mark thousands
_COMMENT = re.compile(r"#|(track|browser)\s")
# As in chr2:1,000-2,000 and 2:1000..2000, perhaps in the first cell of a spreadsheet's row.
_REGION = re.compile(
    r'"?([^\s:"]+):([\d,.]+?)(?:-|\N{EN DASH}|\.\.)([\d,.]*\d)(["\s;].*|,(\D.*)?)?'
)
_GFF_ROW = re.compile(r"([^\t]+\t){3}\d+\t\d+\t[^\t]+\t[-+.?]\t[.012]\t.*")
_GFF_COLUMNS = 0, 3, 4
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+|\d{1,3}(\.\d{3}){2,}")
_USUAL_CHROMOSOME = re.compile(r"chr\w{1,5}|\d{1,2}|[XYZW]|XY|MT?", re.I)
_HEADINGS = (
    re.compile(r"#? ?(chr|chrom|chromosome|seqnames?|contig|scaffold|lg)([\W_].*name)?", re.I),
    re.compile(r"(.*[\W_]|chrom|tx)?(start|begin|from|bp1|pos1)([\W_].*|pos|bp)?", re.I),
    re.compile(r"(.*[\W_]|chrom|tx)?(end|stop|to|bp2|pos2)([\W_].*|pos|bp)?", re.I),
)
_ID_HEADING = re.compile(r'[#"]?(snp|rs|marker|variant|id)(_?id)?"?[\s,;]', re.I)
_UNIT = re.compile(r"(?<![a-z])(bp|kb|mb|cm)p?(?![a-z])", re.I)
# Where tables of variants have the ID, the chromosome and the position.
_MAP_COLUMNS = (0, 1, 2), (1, 0, 2), (2, 0, 1), (1, 0, 3)
_MOST_TITLES = 10
_POSITION_BITS = 40  # of a key that has a number for the chromosome above them


@dataclass(frozen=True)
class Loci:
    """Where the variants of a file lie."""

    chromosomes: Chromosomes
    positions: np.ndarray
    in_centimorgans: bool


class Layout(NamedTuple):
    """How a list of ranges is written."""

    first_line: int  # the number of the first range's line
    columns: tuple[int, ...]  # of the chromosome, the start and the end
    start_heading: str  # or nothing if there is no header
    is_bed: bool  # if so, a range begins with the base after its start


def find_layout(
    path: TextSource, head: list[Line], ids: np.ndarray, loci: Loci | None
) -> Layout | None:
    """Return the layout of a list with these first lines, or None if it holds no ranges.

    ids are those of the input's variants, and loci is None for the rows of a matrix.
    """
    header_line, header, columns = _find_header(head)
    body = [(number, line) for number, line in head if number > header_line and _has_content(line)]
    # Titles are the lines above the first range.
    rows = [(number, _cells(line, columns)) for number, line in body]
    rows = list(itertools.dropwhile(lambda row: not row[1], rows))
    ranges = [cells for _, cells in rows if cells]
    if not ranges or 2 * len(ranges) < len(rows) or len(body) - len(rows) > _MOST_TITLES:
        return None

    # A list of IDs may look the same, if it has further columns or the IDs are numbers.
    lines = {line.strip() for _, line in body}
    words = lines | {word for cells in ranges for word in cells[:3]}
    index_of = {name: i for i, name in enumerate(python_strings(ids)) if name in words}
    if not lines.isdisjoint(index_of):
        return None
    if header:
        first_cells = [cells[0] for cells in ranges if not cells[0].isdecimal()]
        if columns[0] and any(cell in index_of for cell in first_cells):
            return None
    else:
        titles = [line for number, line in head if number < rows[0][0]]
        has_id_heading = any(map(_ID_HEADING.match, titles[-1:]))
        if (has_id_heading and ranges[0][0] in index_of) or _are_variants(ranges, index_of, loci):
            return None

    start_heading = header[columns[1]] if header else ""
    is_bed = (
        without_compression(str(path)).lower().endswith(".bed")
        or start_heading.lower() == "chromstart"
        or any(re.match(r"(track|browser)\s", line) for _, line in head)
    )
    return Layout(rows[0][0], columns, start_heading, is_bed)


def refuse_named_ranges(path: TextSource, head: list[Line]) -> None:
    """Raise if a list with no known ID seems to have a name before each range, as MAGMA's do."""
    rows = [_cells(line, (1, 2, 3)) for _, line in head if _has_content(line)]

    def is_range(cells: list[str]) -> bool:
        is_placed = len(cells) > 3 and bool(_USUAL_CHROMOSOME.fullmatch(cells[1]))
        if not (is_placed and cells[2].isdecimal() and cells[3].isdecimal()):
            return False
        return 0 < float(cells[2]) < float(cells[3]) - 1  # unlike a map's, or a single base

    if 2 * sum(map(is_range, rows)) > len(rows):
        raise InputError(
            f"{path} has no variant's ID, and seems to hold ranges after their names. If it does, "
            "add a header that calls their columns chr, start and end. If it lists IDs, give only "
            "its first column."
        )


def variants_in(
    path: TextSource, lines: Iterable[Line], layout: Layout, loci: Loci | None
) -> np.ndarray:
    """Return a bool for each variant, which says whether it lies in one of a list's ranges."""
    if loci is None or not (loci.positions > 0).any():
        cure = "List their IDs instead, one to a line."
        if loci:
            cure = "List their IDs instead, or give a table of genotypes its --map."
        raise InputError(
            f"{path} holds ranges (chromosome, start, end), but the input gives its variants no "
            f"positions. {cure}"
        )
    unit = "centimorgans" if loci.in_centimorgans else "bases"
    stated = _UNIT.search(layout.start_heading)
    if stated and stated[1].lower() != ("cm" if loci.in_centimorgans else "bp"):
        raise InputError(
            f"{path} has the column {quoted(layout.start_heading)}, but the variants' positions "
            f"are in {unit}. Give the ranges in {unit}, under the headings start and end."
        )

    # A key orders the ends of the ranges, and the variants, by chromosome and then by position.
    numbers: dict[str, int] = {}
    keys = []
    for line_number, line in lines:
        if line_number >= layout.first_line and _has_content(line):
            name, start, end = _parse(f"{path}, line {line_number}", line, layout, loci)
            number = numbers.setdefault(loci.chromosomes.name_of(name), len(numbers))
            keys.append([number << _POSITION_BITS | place for place in (start, end)])
    starts, ends = np.array(sorted(keys), np.int64).T
    variant_keys = loci.chromosomes.looked_up(numbers) << _POSITION_BITS | loci.positions.clip(0)

    # A variant is in a range if any of those that start before it reaches it.
    last_started = np.searchsorted(starts, variant_keys, side="right") - 1
    is_inside = (last_started >= 0) & (np.maximum.accumulate(ends)[last_started] >= variant_keys)
    is_inside &= loci.positions >= (0 if loci.in_centimorgans else 1)  # the others are unplaced

    is_half_open = layout.is_bed and not loci.in_centimorgans
    bounds = "counted from 0, as in BED" if is_half_open else "with both ends included"
    found = counted(int(is_inside.sum()), "variant")
    log.info("%s holds %s in %s, %s: %s.", path, counted(len(keys), "range"), unit, bounds, found)
    if absent := sorted(numbers.keys() - set(loci.chromosomes.run_names)):
        log.info("The input has no chromosome %s of %s.", ", ".join(absent[:5]), path)
    return is_inside


def _parse(where: str, line: str, layout: Layout, loci: Loci) -> tuple[str, int, int]:
    """Return a line's chromosome, and the first and the last position of its range."""
    cells = _cells(line, layout.columns)
    if not cells:
        raise InputError(
            f"{where} is no range (chromosome, start, end), though the lines above it are. "
            "Correct it. A list holds either ranges or IDs."
        )
    name, *bounds = (cells[column] for column in layout.columns)
    start, end = (_number(cell, loci.in_centimorgans) or 0.0 for cell in bounds)
    if start > end:
        raise InputError(
            f"{where} has a range that ends before it starts. Swap the two numbers, or if the "
            "list holds IDs, give each a line of its own."
        )
    if loci.in_centimorgans:
        start *= PER_CENTIMORGAN
        end *= PER_CENTIMORGAN
    elif start % 1 or end % 1:
        raise InputError(
            f"{where} has a range from {bounds[0]} to {bounds[1]}, but the variants' positions are "
            "in bases. Give whole numbers of bases, or if the list holds IDs, give each a line of "
            "its own."
        )
    elif layout.is_bed:
        start += 1
    last_position = 2**_POSITION_BITS - 1
    return name, round(min(start, last_position)), round(min(end, last_position))


def _has_content(line: str) -> bool:
    """Return whether a line is neither a comment nor a spreadsheet's empty row."""
    return bool(line.strip(' \t,;"')) and not _COMMENT.match(line)


def _find_header(head: list[Line]) -> tuple[int, list[str], tuple[int, ...]]:
    """Return the number and the cells of a header of ranges, and its three columns.

    With no such header, those are 0, none, and the first three, or those of GFF and GTF.
    """
    for (number, line), separator in itertools.product(head, _SEPARATORS):
        cells = tables.split(line, separator)
        found = [
            next((i for i, cell in enumerate(cells) if heading.fullmatch(cell)), -1)
            for heading in _HEADINGS
        ]
        if min(found) >= 0 and len(set(found)) == len(found):
            # R's write.table leaves out the heading of its row names.
            below = [tables.split(text, separator) for later, text in head if later > number]
            if below and all(len(row) == len(cells) + 1 for row in below):
                return number, ["", *cells], tuple(column + 1 for column in found)
            return number, cells, tuple(found)
    is_gff = any(_GFF_ROW.fullmatch(line) for _, line in head)
    return 0, [], _GFF_COLUMNS if is_gff else (0, 1, 2)


def _cells(line: str, columns: tuple[int, ...]) -> list[str]:
    """Return a line's cells, split so that these columns hold a range, or else none."""
    region = _REGION.fullmatch(line.strip())
    splits = (tables.split(line, separator) for separator in _SEPARATORS)
    for cells in [list(region.groups()[:3])] if region else splits:
        if len(cells) <= max(columns):
            continue
        name, *bounds = (cells[column] for column in columns)
        if name and all(_number(bound, in_centimorgans=False) is not None for bound in bounds):
            return cells
    return []


def _number(cell: str, in_centimorgans: bool) -> float | None:
    """Return the position that a cell holds, or None. R writes round ones as 1e+06."""
    if _THOUSANDS.fullmatch(cell) and not (in_centimorgans and cell.count(",") == 1):
        return float(re.sub("[,.]", "", cell))
    number = parse_number(cell, decimal_commas="," in cell)
    return number if number is not None and number >= 0 else None


def _are_variants(rows: list[list[str]], index_of: dict[str, int], loci: Loci | None) -> bool:
    """Return whether rows that have the form of ranges are rather those of a table of variants."""
    present = set(loci.chromosomes.run_names) if loci else set()
    first_cells = [cells[0] for cells in rows]
    n_chromosomes = sum(
        bool(_USUAL_CHROMOSOME.fullmatch(cell))
        or bool(loci and loci.chromosomes.name_of(cell) in present)
        for cell in first_cells
    )
    if not n_chromosomes or n_chromosomes < sum(cell in index_of for cell in first_cells):
        return True
    return bool(loci and 2 * sum(_is_variant(cells, index_of, loci) for cells in rows) > len(rows))


def _is_variant(cells: list[str], index_of: dict[str, int], loci: Loci) -> bool:
    """Return whether a row gives a variant's ID, chromosome and position, as a map or .bim does."""
    chromosomes = loci.chromosomes
    run_stops = np.cumsum(chromosomes.run_lengths)
    scale = PER_CENTIMORGAN if loci.in_centimorgans else 1
    for columns in _MAP_COLUMNS:
        if max(columns) >= len(cells):
            continue
        name, chromosome, position = (cells[column] for column in columns)
        number = _number(position, loci.in_centimorgans)
        if name in index_of and number is not None:
            index = index_of[name]
            run = np.searchsorted(run_stops, index, side="right")
            is_on_it = chromosomes.name_of(chromosome) == chromosomes.run_names[run]
            if is_on_it and abs(number * scale - loci.positions[index]) < 1:
                return True
    return False

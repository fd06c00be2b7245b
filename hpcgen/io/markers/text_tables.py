"""Opens a text table of genotypes, in whichever layout and orientation it has."""

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import arranging, genotypes, transpose
from hpcgen.io.genotypes import Hints, Stream
from hpcgen.io.markers import (
    annotation,
    batches,
    dialects,
    headings,
    maps,
    plausibility,
    samples,
    strays,
)
from hpcgen.io.markers.batches import Markers
from hpcgen.io.markers.cells import Block, CellReader
from hpcgen.io.markers.census import Census
from hpcgen.io.markers.head import LETTER, Head
from hpcgen.io.markers.headings import Field, Labels
from hpcgen.io.markers.layout import ROWS, Dialect, Layout, no_such_trait
from hpcgen.io.markers.maps import MarkerMap
from hpcgen.io.markers.symbols import Vocabulary, number_in
from hpcgen.io.request import Request
from hpcgen.io.text import TextSource, quoted, quoted_list

log = logging.getLogger(__name__)

_DIALECTS = (
    dialects.hapmap,
    dialects.plink_raw,
    dialects.plink_traw,
    dialects.cross,
    dialects.rotated_cross,
)


def layout_of(head: Head, request: Request) -> Layout:
    """Return a table's layout: that of the program whose header it has, or else as it looks."""
    known = (layout for dialect in _DIALECTS if (layout := dialect(head, request)))
    layout = next(known, None)
    if not layout:
        dialects.refuse_traits_below_markers(head)
        layout = annotation.plain_layout(head, request)
    if not len(layout.call_columns) or not layout.table.head:
        raise InputError(f"{head.path} holds no calls. Check that it was written in full.")
    return layout


def data_blocks(
    layout: Layout, vocabulary: Vocabulary, request: Request, left_out: list[str]
) -> Iterator[Block]:
    """Yield a table's rows, but for totals and those of --ignore, whose names go to left_out."""
    ignored = set(request.options.ignore)
    reader = CellReader(layout.table, layout.call_columns, layout.label_columns, vocabulary)
    for block in reader.blocks():
        names = block.labels.get(Field.NAME, [])
        unwanted = {name for name in names if name in ignored or _is_total(name)}
        if unwanted:
            left_out += sorted(unwanted)
            block = block.take([row for row, name in enumerate(names) if name not in unwanted])
        if len(block.lines):
            yield block


def read(source: TextSource, request: Request) -> Stream:
    """Open a table. If its samples are rows, all of it is read now, since they must be known."""
    options = request.options
    head = Head(source, request)
    path = head.path
    layout = layout_of(head, request)
    if request.trait_name and not layout.trait_name:
        raise no_such_trait(path, request.trait_name, [])
    marker_map = MarkerMap(options.map) if options.map else None
    trait_ids = samples.TraitIds(request.trait_table)
    orientation = samples.orient(path, layout, options.samples_in, trait_ids, marker_map)

    is_by_sample = orientation.samples_in == ROWS
    if is_by_sample and layout.dialect == Dialect.PLAIN:
        _refuse_single_alleles(head, layout)
    first_positions = layout.column_labels.get(Field.POSITION) or layout.first_labels(
        Field.POSITION
    )
    unit = marker_map.unit if marker_map else maps.unit_of(layout.position_heading, first_positions)
    _announce(head, layout, orientation, unit if first_positions and not marker_map else None)

    vocabulary = Vocabulary()
    column_names = layout.column_labels.get(Field.NAME)
    census = Census(path, vocabulary, options.codes, layout.dialect, column_names)
    n_columns = len(layout.call_columns)
    genotypes.check_size(path, 1, n_columns, ("row", "column"))

    def is_known(name: str) -> bool:
        """Return whether the map has a marker of that name, or the table of traits a sample."""
        if marker_map and marker_map.count_known([name]):
            return True
        is_of_samples = (name in (column_names or ())) != is_by_sample
        return is_of_samples and trait_ids.count_known([name]) > 0

    def blocks() -> Iterator[Block]:
        left_out: list[str] = []
        n_rows = 0
        unread = data_blocks(layout, vocabulary, request, left_out)
        if layout.dialect == Dialect.PLAIN:
            unread = strays.checked(path, layout.column_labels, unread, vocabulary, is_known)
        for block in unread:
            n_rows += len(block.lines)
            yield block
        if options.ignore:
            above = head.rows[: len(head.rows) - len(layout.table.head)]
            found = {*left_out, *layout.left_out, *(cell for _, cells in above for cell in cells)}
            arranging.account_for_ignored(path, request, found)
        if left_out:
            log.info("%s: leaving out the rows %s.", path, quoted_list(left_out))
        if not orientation.reason:
            samples.check_shape(path, n_rows, n_columns)

    if is_by_sample:
        labels, lines, markers = _transposed(path, layout, blocks(), census, request.folder)
    else:
        labels, lines = layout.column_labels, None
        markers = batches.once_settled(blocks(), census, request.folder)
    is_oriented = bool(orientation.reason)
    markers = plausibility.checked(path, markers, census, trait_ids, column_names, is_oriented)

    if Field.TRAIT in labels and layout.table.separator == ";":  # where a comma is a decimal mark
        labels[Field.TRAIT] = list(map(_with_decimal_point, labels[Field.TRAIT]))
    n_samples = n_columns if lines is None else len(lines)
    hints = Hints(
        in_centimorgans=unit == maps.CENTIMORGANS and bool(marker_map or first_positions),
        trait_name=None if layout.dialect == Dialect.RAW else layout.trait_name,
    )
    return Stream(
        samples.samples_of(path, labels, n_samples, layout.dialect, trait_ids),
        path,
        lines,
        hints,
        batches=batches.batches(path, markers, census, vocabulary, marker_map, unit),
    )


def _refuse_single_alleles(head: Head, layout: Layout) -> None:
    """Raise if a table with samples in rows has each allele in a column, or a row, of its own."""
    markers = layout.column_labels.get(Field.NAME, [])
    endings = set(map(_endings, markers[0::2], markers[1::2]))
    if len(markers) >= 6 and len(endings) == 1 and head.shape == LETTER:
        raise InputError(
            f"{head.path} has two columns for each marker, such as {quoted(markers[0])} and "
            f"{quoted(markers[1])}, as if each allele had one. Join each two into one call, such "
            "as A/G."
        )
    names = layout.first_labels(Field.NAME)
    pairs = list(zip(names[0::2], names[1::2], strict=False))
    is_paired = len(pairs) >= 2 and all(first == second for first, second in pairs)
    if is_paired and Field.FAMILY not in layout.label_columns:
        raise InputError(
            f"{head.path} has two rows for each sample, such as {quoted(names[0])}. If each has "
            "one allele, as for STRUCTURE, join them into one row of calls such as A/G. If they "
            "are two samples, name them apart."
        )


def _endings(first: str, second: str) -> tuple[str, str]:
    """Return two names without the beginning that they share."""
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    n_shared = next(differences, min(len(first), len(second)))
    return first[n_shared:], second[n_shared:]


def _transposed(
    path: Path, layout: Layout, blocks: Iterator[Block], census: Census, folder: Path
) -> tuple[Labels, np.ndarray, Iterator[Markers]]:
    """Read a table with a row for each sample. Return their labels and lines, and the markers."""
    labels: Labels = {field: [] for field in layout.label_columns}
    lines: list[int] = []

    def rows() -> Iterator[np.ndarray]:
        for block in blocks:
            census.observe(block)
            for field, cells in block.labels.items():
                labels[field] += cells
            lines.extend(block.lines.tolist())
            genotypes.check_size(path, 1, len(lines))
            yield from block.symbols
        genotypes.check_size(path, 1, len(lines))
        census.settle()

    transposed = transpose.symbols_by_variant(rows(), len(layout.call_columns), folder)
    first = next(transposed)  # which comes once all rows are read

    def markers() -> Iterator[Markers]:
        length = genotypes.batch_rows(len(lines))
        start = 0
        for block in itertools.chain([first], transposed):
            for symbols in np.split(block, range(length, len(block), length)):
                span = slice(start, start + len(symbols))
                start += len(symbols)
                yield {field: cells[span] for field, cells in layout.column_labels.items()}, symbols

    return labels, np.array(lines), markers()


def _announce(
    head: Head, layout: Layout, orientation: samples.Orientation, unit: str | None
) -> None:
    """Log what the first lines were taken for. unit is that of the positions, if they are used."""
    reason = f"as {orientation.reason}" if orientation.reason else "which is the default"
    sentences = [
        f"{head.path} is {layout.dialect.value}, with its samples in {orientation.samples_in}, "
        f"{reason}."
    ]
    if head.titles:
        sentences.append(f"The table begins on line {head.rows[0][0]}.")
    if unit:
        sentences.append(f"Its positions are in {unit}.")
    if layout.trait_name:
        sentences.append(f"Its trait is {quoted(layout.trait_name)}.")
    if layout.left_out:
        sentences.append(f"Not used: {quoted_list(layout.left_out, 10)}.")
    log.info("%s", " ".join(sentences))


def _is_total(name: str) -> bool:
    # Most names end in a digit, and testing for that spares a long file the pattern.
    return not name[-1:].isdigit() and headings.says(headings.TOTAL, name)


def _with_decimal_point(cell: str) -> str:
    return cell if number_in(cell) is None else cell.replace(",", ".")

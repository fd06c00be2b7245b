"""Kinship matrices as tables of text, which may name their samples.

A square may have names above it, to its left, or both. R's write.csv and pandas put a corner cell
before the header, and write.table does not. GAPIT and TASSEL name only the rows, and TASSEL puts
notes and the number of samples above them. The other form has a row for each pair of samples.
"""

import itertools
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import tables
from hpcgen.io.numbers import parse_number
from hpcgen.io.numeric_tables import MixedTable, mostly_words
from hpcgen.io.text import chunks_after, quoted
from hpcgen.units import counted

log = logging.getLogger(__name__)

BAND_ROWS = 256  # that are read at once

# A function that reads a matrix from its start, and yields it in bands of consecutive rows. The
# bands of a triangle have only the columns up to the diagonal of their last row.
Rows = Callable[[], Iterator[np.ndarray]]

_MOST_LABELS = 2  # columns to the left of a square: FID and IID, or a row's number and its name
_WIDEST_PAIRS = 5  # columns, with a FID and an IID for each of the two samples
_LEAST_SPARSE = 0.1  # a list is taken as sparse only if it lacks at least this share of the pairs


class KinshipTable(NamedTuple):
    """A matrix in text, whose names have been read."""

    n_rows: int
    fids: list[str]  # which are empty unless the table has them
    iids: list[str]  # or none if the table has no names
    rows: Rows
    is_triangle: bool = False


def open_table(path: Path, known_ids: set[str]) -> KinshipTable:
    """Open a square, or a list of pairs. known_ids are the IIDs of the genotyped samples."""
    table = tables.open_table(path, lambda cells: False)
    first_rows = [tables.trimmed(cells) for cells in table.head if not cells[0].startswith("##")]
    if not first_rows:
        raise InputError(f"{path} holds no matrix. Check that it was written in full.")
    width = max(table.width, len(first_rows[-1]))
    if 3 <= width <= _WIDEST_PAIRS and len(first_rows) > width + 1:
        return _open_pairs(table, width)
    return _open_square(table, width, known_ids)


def are_row_numbers(names: list[str]) -> bool:
    """Return whether names only count the rows, as R's V1, V2 and pandas's 0, 1 do."""
    first = re.fullmatch(r"(V|X|)([01])", names[0])
    if not first:
        return False
    return all(name == f"{first[1]}{i}" for i, name in enumerate(names, int(first[2])))


def _open_square(table: tables.Table, width: int, known_ids: set[str]) -> KinshipTable:
    path = Path(str(table.path))

    # Pass over any titles, and take the header if there is one.
    def is_title(line: tables.Line) -> bool:
        cells = tables.trimmed(tables.split(line[1], table.separator))
        return line[1].startswith("##") or len(cells) < width - _MOST_LABELS

    lines: Iterator[tables.Line] = itertools.dropwhile(is_title, table.lines())
    first_number, first_text = next(lines, (0, ""))
    header = tables.trimmed(tables.split(first_text, table.separator))
    if not _is_header(header, known_ids):
        header = []
        lines = itertools.chain([(first_number, first_text)], lines)
    last_skipped = first_number if header else first_number - 1

    # The numbers of rows and of columns then tell how many columns are names.
    starts = [_first_cells(text, table.separator) for _, text in lines if text.strip(' \t,;"')]
    n_rows = len(starts)
    n_labels = width - n_rows
    labels = [list(column) for column in zip(*starts, strict=False)][: max(0, n_labels)]
    is_square = 0 <= n_labels <= _MOST_LABELS and len(labels) == n_labels
    if not is_square or (labels and _are_values(labels[-1], known_ids)):
        raise InputError(
            f"{path} has {counted(n_rows, 'row')} and {counted(width, 'column')}, so it is no "
            "square. Give the whole matrix, or rows of ID, ID and value."
        )
    if 0 < len(header) < n_rows:
        raise InputError(
            f"{path}, line {first_number} has {len(header):,} names for {n_rows:,} columns. Give "
            "each column a name."
        )

    if n_labels == 2 and not known_ids.isdisjoint(map(" ".join, starts)):  # as in "Line 7"
        labels = [list(map(" ".join, starts))]
    blank = [""] * n_rows
    fids = labels[0] if len(labels) == 2 and not are_row_numbers(labels[0]) else blank
    iids, column_of_row = _choose_names(path, labels[-1] if labels else [], header[-n_rows:])
    bands = partial(_square_bands, path, last_skipped, n_labels, width, column_of_row)
    return KinshipTable(n_rows, fids, iids, bands)


def _is_header(cells: list[str], known_ids: set[str]) -> bool:
    """Return whether the first line of a square names its columns. Names may well be numbers."""
    names = cells[_MOST_LABELS:]
    if mostly_words(names):
        return True
    are_distinct = len(set(names)) == len(names) > 2
    return are_distinct and all(name.isdecimal() or name in known_ids for name in names)


def _are_values(cells: list[str], known_ids: set[str]) -> bool:
    """Return whether a column holds a kinship's values, though the shape suggests names."""
    are_names = (cell.isdecimal() or cell in known_ids for cell in cells)
    return not mostly_words(cells) and 2 * sum(are_names) < len(cells)


def _choose_names(
    path: Path, of_rows: list[str], of_columns: list[str]
) -> tuple[list[str], np.ndarray | None]:
    """Return the names of a square's samples, and each one's column if that is not its row."""
    if not of_rows or not of_columns or of_rows == of_columns:
        return of_rows or of_columns, None
    if are_row_numbers(of_columns):
        return of_rows, None
    if are_row_numbers(of_rows):
        return of_columns, None

    # R alters the names of columns, and not those of rows.
    row_keys = [_without_changes_by_r(name) for name in of_rows]
    column_keys = [_without_changes_by_r(name) for name in of_columns]
    for rows, columns in (of_rows, of_columns), (row_keys, column_keys):
        column_of = {name: column for column, name in enumerate(columns)}
        if len(column_of) == len(rows) and column_of.keys() == set(rows):
            return of_rows, np.array([column_of[name] for name in rows])
    if row_keys == column_keys:
        return of_rows, None
    index = next(i for i, key in enumerate(row_keys) if key != column_keys[i])
    raise InputError(
        f"{path} names its rows and its columns differently: number {index + 1:,} is "
        f"{quoted(of_rows[index])} and {quoted(of_columns[index])}. Give both the samples' IDs."
    )


def _without_changes_by_r(name: str) -> str:
    """Return a name without its punctuation, and without any X or zeros before it."""
    return re.sub(r"[\W_]", "", name).lstrip("X0")


def _square_bands(
    path: Path, last_skipped: int, n_labels: int, width: int, column_of_row: np.ndarray | None
) -> Iterator[np.ndarray]:
    numbers = _body(path, last_skipped, n_labels, width)
    for chunk in numbers.table.chunks:
        _, band = numbers.cells(chunk)
        yield band if column_of_row is None else band[:, column_of_row]


def _body(path: Path, last_skipped: int, n_labels: int, width: int) -> MixedTable:
    """Open the lines after last_skipped, as a table of n_labels names and then numbers."""
    table = tables.open_table(path, lambda cells: False)
    chunks = chunks_after(table.chunks, last_skipped)
    body = replace(table, width=width, chunks=(chunk for chunk in chunks if chunk.data))
    return MixedTable(body, is_text=np.arange(width) < n_labels)


class _Pairs(NamedTuple):
    """The distinct pairs of a list, in the order of a lower triangle."""

    ids: list[tuple[str, str]]  # each sample's FID and IID
    rows: np.ndarray  # indices into ids
    columns: np.ndarray
    values: np.ndarray


def _open_pairs(table: tables.Table, width: int) -> KinshipTable:
    """Open a list whose rows end in ID, ID and value. It may hold either triangle, or both."""
    path = Path(str(table.path))

    def is_pair(cells: list[str]) -> bool:
        if len(cells) < width or not all(cells[width - 2 : width]):  # pandas's header is ",,0"
            return False
        is_numbered_header = are_row_numbers(cells[width - 3 : width]) and cells[width - 1] == "2"
        value = parse_number(cells[width - 1].replace(",", "."))
        return value is not None and not is_numbered_header

    first_number = next((number for number, cells in table.rows(1) if is_pair(cells)), None)
    if first_number is None:
        raise InputError(f"{path} has no numbers in its last column. Give ID, ID and value.")
    read = partial(_read_pairs, path, first_number - 1, width)
    ids, rows, columns, values = read()

    # A list that was cut short lacks the end of its diagonal.
    lacking = np.setdiff1d(np.arange(len(ids)), rows[rows == columns])
    if len(lacking):
        raise InputError(
            f"{path} does not pair {quoted(ids[lacking[0]][1])} with itself, and a mixed model "
            "needs that diagonal. Give the whole matrix, or compute it with `hpcgen kinship`."
        )

    # A sparse matrix lists only relatives, whose values are positive.
    n_pairs = len(ids) * (len(ids) + 1) // 2
    if n_absent := n_pairs - len(values):
        if n_absent < _LEAST_SPARSE * n_pairs or (values <= 0).any():
            row = int(np.argmax(np.bincount(rows) <= np.arange(len(ids))))
            column = np.setdiff1d(np.arange(row), columns[rows == row])[0]
            raise InputError(
                f"{path} lacks {counted(n_absent, 'pair')}, such as {quoted(ids[row][1])} and "
                f"{quoted(ids[column][1])}. List every pair, with 0 if it is unrelated. If this "
                "is an inverse, give the kinship itself."
            )
        log.info("%s is sparse: it lacks %s, taken as 0.", path, counted(n_absent, "pair"))
    fids = [fid for fid, _ in ids]
    iids = [iid for _, iid in ids]
    return KinshipTable(len(ids), fids, iids, lambda: _pair_bands(read()), is_triangle=True)


def _read_pairs(path: Path, last_skipped: int, width: int) -> _Pairs:
    n_labels = width - 1
    table = _body(path, last_skipped, n_labels, width)
    index_of: dict[tuple[str, str], int] = {}
    index_pieces = []
    value_pieces = []
    for texts, numbers in map(table.cells, table.table.chunks):
        if width == _WIDEST_PAIRS:
            sides = [zip(texts[i::4], texts[i + 1 :: 4], strict=True) for i in (0, 2)]
        else:  # any column before the IDs numbers the rows
            iids = texts[n_labels - 2 :: n_labels], texts[n_labels - 1 :: n_labels]
            sides = [zip(itertools.repeat(""), side, strict=False) for side in iids]
        found = [[index_of.setdefault(name, len(index_of)) for name in side] for side in sides]
        index_pieces.append(np.array(found, np.int32))
        value_pieces.append(numbers[:, 0])
    ids = list(index_of)
    indices = np.concatenate(index_pieces, axis=1)

    # IDs that are numbers may count the rows of a matrix, so they are put in that order.
    if all(iid.isdecimal() for _, iid in ids):
        order = np.argsort([float(iid) for _, iid in ids], stable=True)
        ids = [ids[index] for index in order]
        indices = np.argsort(order).astype(np.int32)[indices]

    order = np.lexsort([indices.min(axis=0), indices.max(axis=0)])
    columns, rows = np.sort(indices, axis=0)[:, order]
    values = np.concatenate(value_pieces)[order]
    is_repeat = np.append(False, (np.diff(rows) == 0) & (np.diff(columns) == 0))
    differs = is_repeat & (abs(np.diff(values, prepend=0)) > 1e-4 * np.fmax.reduce(abs(values)))
    if differs.any():
        index = differs.argmax()
        raise InputError(
            f"{path} gives {quoted(ids[rows[index]][1])} and {quoted(ids[columns[index]][1])} two "
            f"values, {values[index - 1]:g} and {values[index]:g}. Give each pair one."
        )
    return _Pairs(ids, rows[~is_repeat], columns[~is_repeat], values[~is_repeat])


def _pair_bands(pairs: _Pairs) -> Iterator[np.ndarray]:
    for start in range(0, len(pairs.ids), BAND_ROWS):
        stop = min(start + BAND_ROWS, len(pairs.ids))
        inside = slice(*np.searchsorted(pairs.rows, [start, stop]))
        band = np.zeros((stop - start, stop))
        band[pairs.rows[inside] - start, pairs.columns[inside]] = pairs.values[inside]
        yield band


def _first_cells(line: str, separator: str) -> list[str]:
    """Return the cells of a line that may be names, without splitting all its numbers."""
    end = line.rfind('"') + 1000  # the cut must not fall within a quoted name
    return tables.split(line[:end], separator)[:_MOST_LABELS]

"""Asks about a column or a row that passes for calls, but may be a status or a group.

It lies at an edge of the table and is named unlike the rest. It has only 0 and 1, or only 1 and 2,
where the table has other calls too.
"""

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import headings
from hpcgen.io.markers import maps, samples
from hpcgen.io.markers.cells import Block
from hpcgen.io.markers.headings import Field, Labels
from hpcgen.io.markers.symbols import Vocabulary
from hpcgen.io.text import quoted
from hpcgen.kernels.markers import N_NUMBERS

_EDGE = 5  # columns or rows at either end
_COMPARED = 200  # names after the first of those
_MOST_ROWS = 100_000  # after which a column's cells are no longer kept
_FEWEST_COMPARED = 8
_FEWEST_VALUES = 10
_LEAST_SHARE = 0.05  # of the rarer value. Less is more likely a rare allele.


class _Edge(NamedTuple):
    """A column or a row at an edge."""

    where: str  # for a message
    name: str
    symbols: list[np.ndarray]  # its cells, in pieces


def checked(
    path: Path,
    column_labels: Labels,
    blocks: Iterator[Block],
    vocabulary: Vocabulary,
    is_known: Callable[[str], bool],
) -> Iterator[Block]:
    """Yield a table's blocks, and after the last, raise if a column or a row may not be calls.

    is_known(name) says whether another file has that name as a marker's or a sample's.
    """
    column_names = column_labels.get(Field.NAME, [])
    columns = {
        i: _Edge(f"{path}: the column", column_names[i], [])
        for i in _unplaced_at_edges(column_labels)
        if _is_named_unlike(column_names[i], column_names)
    }
    row_names: list[str] = []  # of the first rows
    first_rows: list[_Edge] = []
    last_rows: deque[_Edge] = deque(maxlen=_EDGE)
    occurs = np.zeros(N_NUMBERS, bool)
    for block in blocks:
        occurs |= block.counts[:N_NUMBERS] > 0
        for i, column in columns.items():
            if block.lines[0] < _MOST_ROWS:
                column.symbols.append(block.symbols[:, i].copy())
        names = block.labels.get(Field.NAME, [])
        for i in _unplaced_at_edges(block.labels):
            where = f"{path}, line {block.lines[i]}: the row"
            edge = first_rows if len(row_names) + i < _EDGE else last_rows
            edge.append(_Edge(where, names[i], [block.symbols[i].copy()]))
        row_names += names[: 2 * _EDGE + _COMPARED - len(row_names)]
        yield block

    if occurs.sum() <= 2:
        return
    suspects = [(column, column_names) for column in columns.values()]
    suspects += [(row, row_names) for row in (*first_rows, *last_rows)]
    for line, names in suspects:
        values = _is_named_unlike(line.name, names) and _two_classes(line, vocabulary)
        if values and not is_known(line.name):
            raise InputError(
                f"{line.where} {quoted(line.name)} has only {values}, and is named unlike the "
                f"rest. If it is a trait or a group, {headings.how_to_leave_out([line.name])}. If "
                f"it holds calls, give it a name like {quoted(names[_EDGE])}."
            )


def _unplaced_at_edges(labels: Labels) -> list[int]:
    """Return the indices of the first and last names, but for those that have a chromosome."""
    indices = range(len(labels.get(Field.NAME, [])))
    edges = sorted({*indices[:_EDGE], *indices[-_EDGE:]})
    chromosomes = labels.get(Field.CHROMOSOME)
    if not chromosomes:
        return edges
    return [i for i in edges if maps.parse_chromosomes([chromosomes[i]]) == [maps.UNPLACED]]


def _is_named_unlike(name: str, names: list[str]) -> bool:
    """Return whether a name stands out from the names away from the edges.

    That is judged only if nearly all of those contain a number. The name stands out if it has none,
    or if they all share one form and it has another.
    """
    inner = names[_EDGE:-_EDGE][:_COMPARED]
    forms = list(map(headings.form_of, inner))
    if len(inner) < _FEWEST_COMPARED or sum("0" in form for form in forms) < 0.9 * len(inner):
        return False
    form = headings.form_of(name)
    if form in forms or samples.is_usual_name(name):
        return False
    return "0" not in form or len(set(forms)) == 1


def _two_classes(line: _Edge, vocabulary: Vocabulary) -> str | None:
    """Return "0 and 1" or "1 and 2" if those are all of a line's numbers, and both are common."""
    symbols = np.concatenate(line.symbols or [np.empty(0, np.uint16)])
    found, counts = np.unique(symbols[symbols < N_NUMBERS], return_counts=True)
    if counts.sum() < _FEWEST_VALUES or counts.min() < _LEAST_SHARE * counts.sum():
        return None
    values = " and ".join(map(vocabulary.describe, found[:3].tolist()))
    return values if values in ("0 and 1", "1 and 2") else None

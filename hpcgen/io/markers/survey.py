"""Tells a matrix of genotypes from one of other numbers, for a command that takes either."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcgen.io import matrices
from hpcgen.io.markers import headings, samples, text_tables
from hpcgen.io.markers.head import NUMBER, Head
from hpcgen.io.markers.headings import says
from hpcgen.io.markers.symbols import MISSING_NUMBERS, Vocabulary, number_in
from hpcgen.io.request import Request


class Evidence(NamedTuple):
    """What a piece of a matrix shows about whether it holds genotypes.

    The matrix does if some piece is for that, and no piece is against it.
    """

    is_for: bool  # there is a 2, or a code for a missing call. 0 and 1 alone could be anything.
    is_against: bool  # there is a number that is neither such a code nor 0, 1 or 2

    @classmethod
    def of(cls, values: np.ndarray) -> "Evidence":
        others = values[(values != 0) & (values != 1) & ~np.isnan(values)]
        return cls(len(others) > 0, not np.isin(others, (2, *MISSING_NUMBERS)).all())


def shows_genotypes(pieces: Iterable[Evidence]) -> bool:
    """Return whether the pieces of a matrix are genotypes, and stop at the first that is not."""
    is_for = False
    for evidence in pieces:
        if evidence.is_against:
            return False
        is_for = is_for or evidence.is_for
    return is_for


def is_of_genotypes(matrix: matrices.Matrix) -> bool:
    """Return whether a matrix is of 0, 1 and 2, and missing calls."""
    return shows_genotypes(Evidence.of(values) for _, values in matrix.blocks)


def holds_genotypes(path: Path, request: Request) -> bool:
    """Return whether a file is of letters, or of 0, 1, 2 and missing calls from start to end."""
    if matrices.is_binary(path):
        return is_of_genotypes(matrices.read(path, request))

    # Most other matrices give themselves away at once, and need not have a layout of genotypes.
    head = Head(path, request)
    if head.shape != NUMBER:
        return head.shape is not None
    n_against = sum(_evidence([cell]).is_against for cell in head.typical_cells)
    if 2 * n_against > len(head.typical_cells):
        return False

    vocabulary = Vocabulary()
    layout = text_tables.layout_of(head, request)
    return shows_genotypes(
        _evidence(map(str, map(vocabulary.value, np.flatnonzero(block.counts).tolist())))
        for block in text_tables.data_blocks(layout, vocabulary, request, [])
    )


def check_orientation(path: Path, request: Request) -> None:
    """Raise if the names in a text table of any numbers suggest that its samples are rows."""
    if request.options.samples_in or not path.is_file() or matrices.is_binary(path):
        return
    head = Head(path, request)
    # The corner is left to the reader of matrices.
    _, first_row = head.rows[0]
    if not says(headings.MARKER, first_row[0]):
        samples.has_samples_in_rows(path, "", head.column(0, 1), first_row[1:], set())


def _evidence(cells: Iterable[str]) -> Evidence:
    """Return what some cells show. A word is left for the reader of either kind to refuse."""
    numbers = [number for cell in cells if (number := number_in(cell)) is not None]
    return Evidence.of(np.array(numbers))

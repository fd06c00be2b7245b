"""What the reading options do to a matrix of numbers in any format: --ignore and --samples-in."""

import itertools
import logging
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcgen import storage
from hpcgen.errors import InputError, UsageError
from hpcgen.io import genotypes
from hpcgen.io.numeric_tables import Block
from hpcgen.io.options import ReadingOptions
from hpcgen.io.request import Request
from hpcgen.io.text import quoted, quoted_list

log = logging.getLogger(__name__)

_VALUES_AT_ONCE = 2**21  # about so many values are transposed in memory at a time


@dataclass(frozen=True)
class Matrix:
    """An open matrix, whose blocks of rows can be read once."""

    path: Path
    n_columns: int
    column_names: list[str] | None
    blocks: Iterator[Block]


def refuse_options_for_genotypes(path: object, options: ReadingOptions) -> None:
    """Raise if an option is given that means nothing for a matrix of numbers."""
    for flag, value in ("--map", options.map), ("--codes", options.codes):
        if value:
            raise UsageError(
                f"{flag} is for genotypes, and {path} is read as a matrix of numbers here. "
                f"Leave {flag} out, or if those are genotypes, give them to --genotypes."
            )
    if options.keep_filtered:
        raise UsageError("--keep-filtered is for a VCF or a .pvar. Leave it out.")


def changes_a_matrix(options: ReadingOptions) -> bool:
    """Return whether the options keep a binary file from being used as it is."""
    return options.samples_in == "rows" or bool(options.ignore)


def account_for_ignored(path: object, request: Request, found: Collection[str]) -> None:
    """Require a lone file to have every name in --ignore, or note which a joined file has."""
    if request.ignored_found is None:
        require_found(path, request.options.ignore, found)
    else:
        request.ignored_found.update(name for name in request.options.ignore if name in found)


def require_found(path: object, ignored: Collection[str], found: Collection[str]) -> None:
    """Raise if a name in --ignore was not that of a column or a row."""
    if absent := sorted(name for name in ignored if name and name not in found):
        raise InputError(
            f"{path} has no column or row {quoted(absent[0])} for --ignore. Spell the name as the "
            "table does, or leave it out."
        )


def log_left_out(path: object, noun: str, names: list[str]) -> None:
    """Say which rows or columns were not taken for data, if any."""
    if names:
        log.info("%s: these %s are not data: %s.", path, noun, quoted_list(names, 50))


def without_ignored(matrix: Matrix, request: Request) -> Matrix:
    """Return a matrix without the columns and rows that --ignore names."""
    unwanted = set(request.options.ignore)
    names = matrix.column_names or []
    columns = [i for i, name in enumerate(names) if name in unwanted]
    n_columns = matrix.n_columns - len(columns)
    if not n_columns:
        raise InputError(f"--ignore leaves no column of {matrix.path}. Name fewer.")
    log_left_out(matrix.path, "columns", [names[i] for i in columns])

    def blocks() -> Iterator[Block]:
        dropped: list[str] = []
        for row_names, values in matrix.blocks:
            if not row_names and not names:
                raise InputError(f"{matrix.path} has no names for --ignore. Leave that out.")
            if row_names and not unwanted.isdisjoint(row_names):
                is_kept = [name not in unwanted for name in row_names]
                dropped += filter(unwanted.__contains__, row_names)
                row_names = list(itertools.compress(row_names, is_kept))
                values = values[is_kept]
            if len(values):
                yield row_names, np.delete(values, columns, axis=1)
        account_for_ignored(matrix.path, request, {*names, *dropped})
        log_left_out(matrix.path, "rows", dropped)

    kept_names = [name for name in names if name not in unwanted] or None
    return replace(matrix, n_columns=n_columns, column_names=kept_names, blocks=blocks())


def transposed(matrix: Matrix, folder: Path) -> Matrix:
    """Return a matrix whose rows are another's columns, in bounded memory.

    All of the other is read at once. Groups of its rows are transposed one after another into a
    nameless file in folder, and a block of the result is then one read from each group.
    """
    log.info("%s: its rows are the samples, so it is transposed.", matrix.path)
    n_rows = matrix.n_columns
    column_names: list[str] = []
    widths: list[int] = []  # of each group, once it is transposed

    def blocks() -> Iterator[Block]:
        with storage.writing(folder), tempfile.TemporaryFile(dir=folder) as file:
            for names, group in _groups(matrix.blocks):
                column_names.extend(names)
                widths.append(len(group))
                genotypes.check_size(matrix.path, n_rows, sum(widths))
                file.write(np.ascontiguousarray(group.T, np.float64).data)
            genotypes.check_size(matrix.path, n_rows, sum(widths))
            yield None, np.empty((0, sum(widths)))  # which says that the file is written

            block_rows = max(1, _VALUES_AT_ONCE // sum(widths))
            for start in range(0, n_rows, block_rows):
                block = np.empty((min(block_rows, n_rows - start), sum(widths)))
                left = 0  # the width of the earlier groups together
                for width in widths:
                    file.seek(block.itemsize * (left * n_rows + start * width))
                    piece = np.frombuffer(file.read(block.itemsize * len(block) * width))
                    block[:, left : left + width] = piece.reshape(-1, width)
                    left += width
                row_names = matrix.column_names and matrix.column_names[start : start + block_rows]
                yield row_names, block

    unread = blocks()
    next(unread)  # write the scratch file now, since the names and the width come from that
    return Matrix(matrix.path, sum(widths), column_names or None, unread)


def _groups(blocks: Iterator[Block]) -> Iterator[tuple[list[str], np.ndarray]]:
    """Join blocks into groups of about _VALUES_AT_ONCE values, and yield them with their names."""
    names: list[str] = []
    group: list[np.ndarray] = []
    n_values = 0
    for block_names, values in blocks:
        names += block_names or ()
        group.append(values)
        n_values += values.size
        if n_values >= _VALUES_AT_ONCE:
            yield names, np.concatenate(group)
            names = []
            group = []
            n_values = 0
    if group:
        yield names, np.concatenate(group)

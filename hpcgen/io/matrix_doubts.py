"""Refuses a text matrix whose first rows could be read in two ways, and says how to settle that.

The numbers of a first row or of a leading column may be names or annotation rather than data, and
the samples may be the rows rather than the columns.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import headings
from hpcgen.io.text import quoted, quoted_list

_LEADING = 6  # the most rows or columns that are doubted
_COMPARED = 200  # the most rows, columns or names that are looked at
_FEWEST_IN_STEPS = 5  # so many numbers in equal steps, such as 101 to 105, are no coincidence
_FEWEST_RISING = 9  # so many numbers are in order by chance only once in 362,880 times


@dataclass(frozen=True)
class FirstRows:
    """The first rows of a matrix, without the annotation that is known."""

    where: str  # the file and the line at which the table begins, for messages
    corner: str  # the heading over the rows' names
    row_names: list[str] | None
    column_names: list[str] | None
    values: np.ndarray


def check_first_rows(first: FirstRows) -> None:
    """Raise if the table begins with what may be a header of numbers, or facts about samples."""
    names = first.row_names or []
    leading = names[: min(_LEADING, len(names) // 2)]
    doubted = list(itertools.takewhile(_may_describe_columns, leading))

    if not first.column_names and (len(doubted) == 1 or _may_be_a_header(names, first.values)):
        if names:
            cure = f"write ID in place of {quoted(names[0])}, or "
            cure += headings.how_to_leave_out(names[:1])
        else:
            cure = "put a letter before each, as in s101"
        other_cure = "move them below the other rows" if doubted else "add a header above them"
        raise InputError(
            f"{first.where} has numbers that look like the columns' names. If they are, {cure}. "
            f"If they are data, {other_cure}."
        )
    if doubted:
        raise InputError(
            f"{first.where}: the table begins with {quoted_list(doubted)}, which may describe the "
            f"columns. If that is not data, {headings.how_to_leave_out(doubted)}. If it is, move "
            "it below the other rows."
        )


def _may_describe_columns(name: str) -> bool:
    return headings.describes_samples(name) or headings.kind_of(name) is headings.Kind.ID


def _may_be_a_header(row_names: list[str], values: np.ndarray) -> bool:
    """Return whether the first row's numbers look like names, and its own name is not a row's."""
    if row_names and headings.is_in_a_series(row_names[0], row_names[1:]):
        return False
    return _are_labels(values[0, :_COMPARED], values[1:, :_COMPARED])


def check_leading_columns(first: FirstRows) -> None:
    """Raise if the first columns of numbers are unlike the rest, as IDs or positions would be."""
    n_columns = first.values.shape[1]
    if n_columns < 3:
        return
    values = first.values[:_COMPARED]
    start_of_rest = max(min(_LEADING, n_columns // 2), n_columns - _COMPARED)
    rest = values[:, start_of_rest:]
    if not first.column_names:
        if _are_ids(values[:, 0], rest):
            raise InputError(
                f"{first.where}: the first column of numbers looks like IDs or positions. Add a "
                "header, and call that column ID or position. If it is data, call the columns s1, "
                "s2 and so on."
            )
        return

    names = first.column_names
    rest_names = names[start_of_rest:]
    is_numbered = all(any(map(str.isdigit, name)) for name in rest_names)
    doubted = []
    for i, name in enumerate(names[: min(_LEADING, n_columns // 2)]):
        if headings.is_in_a_series(name, names[i + 1 : i + _COMPARED]):
            break
        is_named_so = headings.hints_at_annotation(name) or headings.describes_samples(name)
        # Any two of these signs are enough.
        is_odd = sum([is_numbered, is_named_so, _is_of_another_kind(values[:, i], rest)]) >= 2
        is_odd = is_odd or (headings.hints_at_annotation(name) and _is_apart(values[:, i], rest))
        if is_odd or _are_ids(values[:, i], rest):
            doubted.append(name)
        elif not is_numbered:
            break
    if doubted:
        cure = headings.how_to_leave_out(doubted)
        if not first.row_names:
            cure += ", or to name the rows by them, call that column ID"
        raise InputError(
            f"{first.where}: the numbers under {quoted_list(doubted)} may be "
            f"annotation. If they are not data, {cure}. "
            "If they are, move them after the other columns."
        )


def has_samples_in_rows(first: FirstRows) -> bool:
    """Return whether the names show that the rows are samples, or raise if they only suggest it.

    A corner such as `sample` is not enough, since it may as well speak of the names beside it.
    Nor are the names of genes, since to compare samples by their genes is usual too.
    """
    if not first.column_names:
        return False
    columns = first.column_names[:_COMPARED]
    rows = (first.row_names or [])[:_COMPARED]
    if headings.are_features(rows) or headings.are_samples(columns):
        return False
    has_corner = headings.is_corner_of_samples(first.corner)
    if has_corner and headings.are_markers(columns):
        return True
    if has_corner:
        sign = f"the rows' names are headed {quoted(first.corner)}"
    elif headings.are_features(columns):
        sign = f"the columns are named like markers or genes, such as {quoted(columns[-1])}"
    elif headings.are_samples(rows) and not headings.is_corner_of_features(first.corner):
        sign = f"the rows are named like samples, such as {quoted(rows[-1])}"
    else:
        return False
    raise InputError(
        f"{first.where}: {sign}, so the samples may be in rows. Add --samples-in rows to make each "
        "column a marker or a vector, or --samples-in columns to make each row one."
    )


def _are_ids(column: np.ndarray, rest: np.ndarray) -> bool:
    """Return whether a column looks like IDs or positions, beside the rest of the same rows."""
    is_distinct = len(np.unique(column)) == len(column) >= _FEWEST_RISING
    is_whole = (column == np.round(column)).all()
    is_far_above = np.quantile(column, 0.1) > 3 * np.nanmax(np.abs(rest), initial=1)
    return bool(is_distinct and is_whole and is_far_above) or _are_labels(column, rest.T)


def _are_labels(line: np.ndarray, others: np.ndarray) -> bool:
    """Return whether a row or a column has whole numbers that are not like those of the others.

    others has the shape (lines, len(line)).
    """
    is_whole = (line == np.round(line)).all() and line.min() >= 0
    if len(others) < 2 or len(line) < 4 or not is_whole or len(np.unique(line)) < len(line):
        return False

    steps = np.diff(line)
    is_regular = len(line) >= _FEWEST_IN_STEPS and (steps == steps[0]).all()
    is_rising = (steps > 0).all() and (is_regular or len(line) >= _FEWEST_RISING)
    # In a time course or a sorted table, the other lines rise too.
    if is_rising and (np.diff(others, axis=1) > 0).mean() < 0.75:
        return True

    known = others[~np.isnan(others) & (others != 0)]
    if not len(known):
        return False
    is_among_fractions = (known != np.round(known)).mean() > 0.8 and len(line) >= 6
    is_among_genotypes = (np.abs(known) <= 2).mean() > 0.9 and np.median(line) > 9
    is_far_above = line.min() > 2 * known.max() and line.max() < 1.1 * line.min()
    return bool(is_among_fractions or is_among_genotypes or is_far_above)


def _is_apart(column: np.ndarray, rest: np.ndarray) -> bool:
    """Return whether a column is in order where the rest are not, or is outside their spread."""
    table = np.column_stack([column, rest])
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) < _FEWEST_RISING:
        return False
    rising = (np.diff(table, axis=0) >= 0).mean(axis=0)
    sizes = np.quantile(np.abs(table), 0.75, axis=0)
    is_sorted = rising[0] > 0.9 and rising[1:].mean() < 0.75
    return bool(is_sorted or not sizes[1:].min() / 2 <= sizes[0] <= 2 * sizes[1:].max())


def _is_of_another_kind(column: np.ndarray, rest: np.ndarray) -> bool:
    """Return whether a column's numbers differ from the rest in size, or in being whole."""
    column = column[~np.isnan(column) & (column != 0)]
    rest = rest[~np.isnan(rest) & (rest != 0)]
    if len(column) < 8 or len(rest) < 8:
        return False
    share_whole, share_whole_in_rest = ((x == np.round(x)).mean() for x in (column, rest))
    is_larger = np.quantile(np.abs(column), 0.5) > 5 * np.quantile(np.abs(rest), 0.9)
    return bool(is_larger or abs(share_whole - share_whole_in_rest) > 0.8)

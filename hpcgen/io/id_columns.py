"""Which columns of a table have the samples' IDs.

A column called IID has them. Otherwise it is the column whose values match the samples. Small whole
numbers also match by chance, as ages or row numbers do where the samples are called 1, 2 and so on,
so they count only under a usual heading for IDs, or if they match most of the samples.
"""

import logging
from dataclasses import dataclass
from typing import NamedTuple

from hpcgen.errors import InputError
from hpcgen.io import similar_ids, tables
from hpcgen.io.genotypes import SampleInfo
from hpcgen.io.numbers import is_word, parse_number
from hpcgen.io.sample_layouts import (
    Layout,
    Role,
    column_of,
    is_fam,
    is_id_heading,
    is_number,
    plain_name,
)
from hpcgen.io.text import quoted

log = logging.getLogger(__name__)

ROW_NUMBERS = -1  # stands for the column of IDs in a table whose rows are numbered from 1

_MOST_CHANCE_DIGITS = 5  # a longer number does not match an ID by chance
_FEWEST_DISTINCT = 20  # whole numbers that look like IDs, and not like values
_RIVAL_SHARE = 0.9  # of the best column's matches, with which another column is as good
_MOST_COLUMNS = 200  # that are searched for IDs, besides those with a usual heading and the last


class IdColumns(NamedTuple):
    fid: int | None
    iid: int


@dataclass(frozen=True)
class _Survey:
    """How the columns of a whole table match the genotyped samples."""

    n_rows: int
    n_samples: int
    matches: dict[int, list[str]]  # by column: its cells that name a sample, in the rows' order
    n_paired: int  # the samples that the first two columns name as FID and IID

    def n_matched(self, column: int) -> int:
        return len(set(self.matches.get(column, ())))

    def are_most(self, n_matched: int) -> bool:
        """Return whether so many samples are most of those that the table could match."""
        return n_matched > min(self.n_rows, self.n_samples) / 2

    def has_small_numbers(self, column: int) -> bool:
        cells = self.matches[column]
        return all(is_number(cell) and len(cell) <= _MOST_CHANCE_DIGITS for cell in set(cells))

    def is_convincing(self, column: int) -> bool:
        """Return whether a column matches samples, and more of them than chance might."""
        n_matched = self.n_matched(column)
        return n_matched > 0 and (self.are_most(n_matched) or not self.has_small_numbers(column))


def sample_names(sample_info: SampleInfo | None) -> set[str]:
    """Return all that a single cell may call a sample: its IID, or FID_IID."""
    if sample_info is None:
        return set()
    iids = sample_info.samples.iid.tolist()
    fids = sample_info.samples.fid.tolist()
    names = set(iids)
    for fid, iid in zip(fids, iids, strict=True):
        if fid:
            names.add(f"{fid}_{iid}")
        elif iid == f"{iid[: len(iid) // 2]}_{iid[: len(iid) // 2]}":
            names.add(iid[: len(iid) // 2])  # PLINK has joined an FID that repeats the IID
    return names - {""}


def find(
    layout: Layout, sample_info: SampleInfo | None, names: set[str], n_values: int
) -> IdColumns:
    """Return the columns of IDs in a table that should have at least n_values other columns.

    names are those of sample_names(). Without any samples, only the headings can tell.
    """
    table = layout.table
    headings = [plain_name(heading) for heading in table.header or ()]
    fid = headings.index("FID") if "FID" in headings else None
    if "IID" in headings:
        return IdColumns(fid, headings.index("IID"))
    if not headings:
        return _without_header(layout, sample_info, names, n_values)

    survey = _survey(layout, sample_info, names, _searched_columns(layout, headings, fid))
    n_best = max(map(survey.n_matched, range(table.width)))
    is_oxford = headings[:2] == ["ID_1", "ID_2"]
    if survey.n_paired > n_best or (is_oxford and survey.n_matched(1) == n_best):
        log.info("%s: the samples' FIDs and IIDs are in the first two columns.", table.path)
        return IdColumns(0, 1)

    may_be_numbered = n_values > 0 and _may_be_numbered(layout, headings, sample_info, survey)
    iid = _best_column(layout, headings, survey)
    if may_be_numbered and (iid is None or (layout.is_cross and not is_id_heading(headings[iid]))):
        log.info("%s has no IDs, so its rows are numbered, as the samples are.", table.path)
        return IdColumns(None, ROW_NUMBERS)
    if iid is None:
        iid = _unmatched_column(layout, headings, sample_info, names)
    _check_short_header(layout, headings, iid)

    assert table.header
    where = f"column {quoted(table.header[iid])}" if headings[iid] else "the unnamed column"
    log.info("%s: the samples' IDs are in %s.", table.path, where)
    return IdColumns(fid, iid)


def _searched_columns(layout: Layout, headings: list[str], fid: int | None) -> list[int]:
    """Return the columns in which the samples' IIDs are sought."""
    last = len(headings) - 1
    return [
        i
        for i, heading in enumerate(headings)
        if (i < _MOST_COLUMNS or i == last or is_id_heading(heading))
        and i != fid
        and layout.roles.get(i, Role.OTHER) is Role.OTHER
    ]


def _survey(
    layout: Layout, sample_info: SampleInfo | None, names: set[str], columns: list[int]
) -> _Survey:
    """Return how some columns match the samples.

    The whole table is read, since the genotyped samples may be only its last few rows.
    """
    matches: dict[int, list[str]] = {column: [] for column in columns}
    if sample_info is None:
        return _Survey(0, 0, matches, 0)
    pairs = set()
    n_rows = 0
    for cells in layout.look_ahead():
        n_rows += 1
        for column in columns:
            if column < len(cells) and cells[column] in names:
                matches[column].append(cells[column])
        if (pair := "_".join(cells[:2])) in names:
            pairs.add(pair)
    return _Survey(n_rows, len(sample_info.samples), matches, len(pairs))


def _without_header(
    layout: Layout, sample_info: SampleInfo | None, names: set[str], n_values: int
) -> IdColumns:
    """Return FID and IID as the first two columns, unless only one of them can have the IDs."""
    table = layout.table
    if table.width < 2 and not n_values:
        return IdColumns(None, 0)
    if is_fam(table.path) and layout.roles:
        return IdColumns(0, 1)

    survey = _survey(layout, sample_info, names, [0, 1])
    n_first = survey.n_matched(0)
    n_second = max(survey.n_matched(1), survey.n_paired)
    has_matches = table.width > 1 and survey.are_most(max(n_first, n_second))
    if n_values and not has_matches and _lacks_ids(table):
        raise InputError(
            f"{table.path} has no IDs, like GEMMA's files, and samples are matched by ID. "
            "Put FID and IID before each row, as the .fam has them, and drop any intercept."
        )

    if table.width < 2 + n_values:
        if not n_first and not survey.n_paired and survey.is_convincing(1):
            log.info("%s: the samples' IDs are in the second column.", table.path)
            return IdColumns(None, 1)
        return IdColumns(None, 0)
    if n_first > n_second and survey.is_convincing(0):
        assert sample_info
        # A family may be named after its founder, and is then still an FID.
        samples = sample_info.samples
        families = set(samples.fid[samples.fid != samples.iid].tolist())
        if not families.issuperset(survey.matches[0]):
            log.info("%s: the samples' IDs are in the first column, with no FID.", table.path)
            return IdColumns(None, 0)
    return IdColumns(0, 1)


def _lacks_ids(table: tables.Table) -> bool:
    """Return whether a table with no header is one column, or opens with values or an intercept."""
    first_cells = [row[0] for row in table.head]
    are_decimals = all("." in cell and parse_number(cell) is not None for cell in first_cells)
    is_measurement = are_decimals and len(set(first_cells)) > 1
    # A column of ones could also be the FID of a single family, but then the IIDs would differ.
    n_distinct = len({tuple(row[:2]) for row in table.head})
    is_intercept = set(first_cells) == {"1"} and n_distinct < len(first_cells) / 2
    return table.width == 1 or is_measurement or is_intercept


def _best_column(layout: Layout, headings: list[str], survey: _Survey) -> int | None:
    """Return the column that matches the most samples, if any does. Raise if two are as good."""
    usual = [i for i in survey.matches if is_id_heading(headings[i]) and survey.n_matched(i)]
    others = [
        i
        for i in survey.matches
        if not is_id_heading(headings[i])
        and survey.is_convincing(i)
        and not _only_counts_rows(layout, headings, survey, i)
    ]
    if usual:
        # A usual heading decides, unless another column matches far more, and not by chance.
        n_usual = max(map(survey.n_matched, usual))
        others = [i for i in others if not survey.has_small_numbers(i)]
        others = [i for i in others if survey.n_matched(i) > 2 * n_usual]
    candidates = others or usual
    if not candidates:
        return None

    best = max(candidates, key=lambda i: (survey.n_matched(i), bool(headings[i])))
    for column in candidates:
        is_as_good = survey.n_matched(column) >= _RIVAL_SHARE * survey.n_matched(best)
        if is_as_good and survey.matches[column] != survey.matches[best]:
            first, second = (_described(layout, i) for i in sorted([best, column]))
            raise InputError(
                f"In {layout.table.path}, columns {first} and {second} both match the samples' "
                "IDs, but in different rows. Call the right one IID."
            )
    return best


def _described(layout: Layout, column: int) -> str:
    assert layout.table.header
    heading = layout.table.header[column]
    return quoted(heading) if heading else str(column + 1)


def _only_counts_rows(layout: Layout, headings: list[str], survey: _Survey, column: int) -> bool:
    """Return whether a column matches only as row numbers do, like those of R and pandas."""
    cells = column_of(layout.table.head, column)
    if cells == list(map(str, range(len(cells)))) and "0" not in survey.matches[column]:
        return True
    counts_from_one = cells == list(map(str, range(1, len(cells) + 1)))
    could_count = counts_from_one or (not headings[column] and survey.has_small_numbers(column))
    return could_count and any(
        _looks_like_ids(layout, headings, i)
        or (_has_distinct_whole_numbers(layout, i) and not survey.is_convincing(i))
        for i in survey.matches
    )


def _looks_like_ids(layout: Layout, headings: list[str], column: int) -> bool:
    """Return whether a column has a usual heading for IDs, or words that never recur."""
    cells = column_of(layout.table.head, column)
    are_distinct_words = len(set(cells)) == len(cells) and all(map(is_word, cells))
    return is_id_heading(headings[column]) or are_distinct_words


def _may_be_numbered(
    layout: Layout, headings: list[str], sample_info: SampleInfo | None, survey: _Survey
) -> bool:
    """Return whether the samples are only numbered, and the table has a row for each and no IDs."""
    if sample_info is None or survey.n_rows != survey.n_samples:
        return False
    samples = sample_info.samples
    if samples.iid.tolist() != list(map(str, range(1, len(samples) + 1))):
        return False
    if layout.is_cross:
        return "ID" not in headings
    has_families = any(samples.fid.tolist())
    return not has_families and not any(
        _looks_like_ids(layout, headings, i) or _has_distinct_whole_numbers(layout, i)
        for i in survey.matches
    )


def _has_distinct_whole_numbers(layout: Layout, column: int) -> bool:
    cells = column_of(layout.table.head, column)
    return len(set(cells)) == len(cells) >= _FEWEST_DISTINCT and all(map(str.isdigit, cells))


def _unmatched_column(
    layout: Layout, headings: list[str], sample_info: SampleInfo | None, names: set[str]
) -> int:
    """Return the column that is meant to have the IDs though none matches, or raise."""
    table = layout.table
    columns = _searched_columns(layout, headings, None)
    usual = [i for i in columns if is_id_heading(headings[i])]
    for column in usual or columns:
        cells = column_of(table.head, column)
        could_be_ids = usual or all(is_word(cell) or cell.isdigit() for cell in cells)
        if could_be_ids and names.isdisjoint(cells) and similar_ids.first_pair(names, cells):
            return column  # the matching will show how they differ
    if usual:
        return usual[0]
    if sample_info is None:
        raise InputError(f"{table.path} does not say which column has the IDs. Call that one IID.")
    raise InputError(
        f"No column of {table.path} matches the samples of {sample_info.sample_file}, whose first "
        f"ID is {quoted(sample_info.samples.iid[0])}. Put those IDs in a column called IID."
    )


def _check_short_header(layout: Layout, headings: list[str], iid: int) -> None:
    """Raise if the header is short because the rows have a field too many, and not row names."""
    if not layout.is_header_short or iid != 0 or not is_id_heading(headings[1]):
        return
    if all(map(is_number, column_of(layout.table.head, 1))):
        raise InputError(
            f"The rows of {layout.table.path} have a field more than its header, so that numbers "
            f"stand under {_described(layout, 1)}. Give every column a heading, with IID over the "
            "IDs, and put quotes around any value that holds the separator."
        )

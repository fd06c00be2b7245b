"""The tables of --covar, which have numbers and categories for each sample."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import covariate_values
from hpcgen.io.covariate_values import Values
from hpcgen.io.genotypes import SampleInfo
from hpcgen.io.sample_columns import Column
from hpcgen.io.sample_layouts import TRAIT_ROLES, Role
from hpcgen.io.sample_tables import SampleTable
from hpcgen.io.text import TextSource, quoted, quoted_list

log = logging.getLogger(__name__)

MOST_COLUMNS = 200  # of a design matrix, with an indicator for each category but the first
_PEDIGREE = {"FID", "IID", "SID", "PAT", "MAT"}


@dataclass(frozen=True)
class Covariates:
    """The covariates of all genotyped samples.

    Each method takes the indices of some samples, none of which may have a missing value. For
    repeated measures, the rows of the trait's table stand first, as if they were samples.
    """

    path: str  # of the tables, for messages
    names: list[str]
    values: np.ndarray  # float64 (samples, names), NaN if missing. A category is an index in words.
    words: list[list[str]]  # each covariate's sorted categories, or none if it is numeric
    is_declared_numeric: list[bool]  # whether --numeric names each

    def columns(self, samples: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Return the name of each column's covariate, and the float64 design (samples, columns).

        A categorical covariate has an indicator for each category of these samples but the first.
        """
        names: list[str] = []
        columns: list[np.ndarray] = []
        for name, values, categories in self._by_covariate(samples):
            levels = np.unique(values)[1:] if categories else ()
            if len(columns) + max(1, len(levels)) > MOST_COLUMNS:
                raise InputError(
                    f"With {quoted(name)}, {self.path} has over {MOST_COLUMNS} covariates and "
                    "categories, which is the limit. Choose fewer with --covar-name, or merge some."
                )
            new_columns = [values == level for level in levels] or [values]
            names += [name] * len(new_columns)
            columns += new_columns
        return names, np.column_stack(columns).astype(float)

    def columns_of_all(self, samples: np.ndarray) -> np.ndarray:
        """Return those samples' columns for all samples, with NaN for a missing or new value."""
        columns = []
        for (_, known, categories), values in zip(
            self._by_covariate(samples), self.values.T, strict=True
        ):
            if categories:
                levels = np.unique(known)
                is_known = np.isin(values, levels)
                columns += [np.where(is_known, values == level, np.nan) for level in levels[1:]]
            else:
                columns.append(values)
        return np.column_stack([np.empty((len(self.values), 0)), *columns])

    def differ_within(self, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return for each of columns_of_all whether its covariate differs within any group."""
        _, first_rows, numbers = np.unique(groups, return_index=True, return_inverse=True)
        differs: list[bool] = []
        for _, values, categories in self._by_covariate(rows):
            n_columns = len(np.unique(values)) - 1 if categories else 1
            differs += n_columns * [bool((values != values[first_rows][numbers]).any())]
        return np.array(differs, bool)

    def describe(self, samples: np.ndarray) -> None:
        """Log the covariates, and warn of any category that has a single sample."""
        labels = []
        for name, values, categories in self._by_covariate(samples):
            if not categories:
                labels.append(name)
                continue
            sizes = np.bincount(values.astype(int))
            labels.append(f"{name} ({np.count_nonzero(sizes)} categories)")
            lone = [categories[level] for level in np.flatnonzero(sizes == 1)]
            if lone:
                log.warning(
                    f"In {quoted(name)} of {self.path}, one sample alone is in each of "
                    f"{quoted_list(lone)}. Check the spelling, and that a missing value is NA."
                )
        log.info("Covariates of %s: %s.", self.path, ", ".join(labels))

    def separator(self, samples: np.ndarray, is_case: np.ndarray) -> str:
        """Return a phrase for a message, which says what separates some cases from the controls."""
        for name, values, categories in self._by_covariate(samples):
            levels = np.unique(values)
            if not categories and len(levels) > 2:
                continue  # only a number with at most two values is as good as a category
            for level in levels:
                statuses = is_case[values == level]
                if np.ptp(statuses) == 0:
                    value = quoted(categories[int(level)]) if categories else f"{level:g}"
                    noun = "cases" if statuses[0] else "controls"
                    return f"where {quoted(name)} is {value}, all are {noun}"
        return f"some cases are separated from the controls by {quoted_list(self.names, 20)}"

    def _by_covariate(self, samples: np.ndarray) -> Iterator[tuple[str, np.ndarray, list[str]]]:
        """Yield each covariate's name, its values in these samples, and its categories."""
        return zip(self.names, self.values[samples].T, self.words, strict=True)


class _Choice(NamedTuple):
    """A column of one of the tables."""

    table: int  # its index among them
    column: int


def read(
    sample_info: SampleInfo,
    paths: TextSource | Sequence[TextSource],
    wanted: tuple[str, ...],
    categorical: tuple[str, ...],
    missing: str | None,
    numeric: tuple[str, ...] = (),
    row_samples: np.ndarray | None = None,
) -> Covariates:
    """Return the wanted columns of one or more tables, or if none is named, all their covariates.

    A column is categorical if it is mostly words, or if `categorical` or its table says so and
    `numeric` does not. missing is the one code for a missing value besides NA and the like, or None
    to judge -9, -999 and such by the other values. For repeated measures, row_samples has the
    sample of each of the trait's rows, which then get values too.
    """
    paths = paths if isinstance(paths, Sequence) else [paths]
    tables = [SampleTable.open(path, n_values=1, sample_info=sample_info) for path in paths]
    as_categories = _named_columns(tables, categorical, "--categorical")
    as_numbers = _named_columns(tables, numeric, "--numeric")
    choices = _named_columns(tables, wanted, "--covar-name") or _all_columns(tables)

    # Read each table once.
    parsed: dict[_Choice, Values] = {}
    for index, table in enumerate(tables):
        table_choices = [choice for choice in choices if choice.table == index]
        if not table_choices:
            log.info("--covar-name names no column of %s.", table.table.path)
            continue
        all_cells = table.cells([choice.column for choice in table_choices], sample_info)
        has_same_rows = row_samples is not None and all_cells[0].samples == row_samples.tolist()
        for choice, cells in zip(table_choices, all_cells, strict=True):
            title = f"column {quoted(table.name(choice.column))}"
            column = Column(table.table.path, title, cells, table.table.separator, sample_info)
            if has_same_rows:
                column = column.by_row()
            is_factor = table.roles.get(choice.column) is Role.FACTOR
            if choice in as_numbers:
                parsed[choice] = covariate_values.as_numbers(column, missing)
            elif choice in as_categories or is_factor:
                parsed[choice] = covariate_values.as_categories(column, missing)
            else:
                parsed[choice] = covariate_values.as_written(column, missing)
            if row_samples is not None:
                numbers = parsed[choice].numbers
                if has_same_rows:
                    numbers = np.append(numbers, np.full(len(sample_info.samples), np.nan))
                else:
                    numbers = np.append(numbers[row_samples], numbers)
                parsed[choice] = parsed[choice]._replace(numbers=numbers)

    choices = _without_copies(tables, choices, parsed)
    return Covariates(
        " and ".join(dict.fromkeys(str(paths[choice.table]) for choice in choices)),
        _distinct_names(tables, choices),
        np.column_stack([parsed[choice].numbers for choice in choices]),
        [parsed[choice].categories for choice in choices],
        [choice in as_numbers for choice in choices],
    )


def _named_columns(tables: list[SampleTable], names: tuple[str, ...], option: str) -> list[_Choice]:
    """Return the columns that an option names, each once. FILE:NAME names that of one table."""
    choices = []
    for name in names:
        found = []
        for index, table in enumerate(tables):
            column = table.find_column(name.removeprefix(f"{table.table.path}:"))
            if column is not None:
                found.append(_Choice(index, column))
        if not found:
            raise InputError(" ".join(table.describe_lack_of(name, option) for table in tables))
        choices += found
    return list(dict.fromkeys(choices))


def _all_columns(tables: list[SampleTable]) -> list[_Choice]:
    """Return every column of values but parents, and those that their table calls traits."""
    choices = []
    for index, table in enumerate(tables):
        path = table.table.path
        columns = [i for i in table.value_columns() if table.name(i).upper() not in _PEDIGREE]
        traits = [i for i in columns if table.roles.get(i) in TRAIT_ROLES]
        if len(traits) == len(columns):
            raise InputError(
                f"{path} has no column that is a covariate. Name any that should be with "
                f"--covar-name, of: {table.listing()}."
            )
        if traits:
            listed = quoted_list([table.name(i) for i in traits])
            log.info("%s marks these as traits, so they are not covariates: %s.", path, listed)
        choices += [_Choice(index, column) for column in columns if column not in traits]
    return choices


def _without_copies(
    tables: list[SampleTable], choices: list[_Choice], parsed: dict[_Choice, Values]
) -> list[_Choice]:
    """Return the columns less those that an earlier table has too, with the same values."""
    kept = []
    first_of_name: dict[str, _Choice] = {}
    for choice in choices:
        table = tables[choice.table]
        name = table.name(choice.column)
        first = first_of_name.setdefault(name.lower(), choice)
        if first.table != choice.table and parsed[first].equals(parsed[choice]):
            log.info("%s repeats column %s, which enters once.", table.table.path, quoted(name))
        else:
            kept.append(choice)
    return kept


def _distinct_names(tables: list[SampleTable], choices: list[_Choice]) -> list[str]:
    """Return the columns' names, as FILE:NAME where several tables have the name."""
    names = []
    for choice in choices:
        table = tables[choice.table]
        name = table.name(choice.column)
        is_shared = any(
            other is not table and other.find_column(name) is not None for other in tables
        )
        names.append(f"{table.table.path}:{name}" if is_shared else name)
    return names

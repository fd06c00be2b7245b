"""The table of --covar, which has numbers and categories for each sample."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io.genotypes import SampleInfo
from hpcgen.io.sample_tables import SampleTable
from hpcgen.io.text import TextSource, quoted, quoted_list
from hpcgen.io.traits import Meaning, meanings_of

log = logging.getLogger(__name__)

MOST_COLUMNS = 200  # of a design matrix, with an indicator for each category but the first
_NOT_COVARIATES = {"FID", "IID", "SID", "PAT", "MAT", ""}


@dataclass(frozen=True)
class Covariates:
    """The covariates of all genotyped samples.

    Each method takes the indices of some samples, none of which may have a missing value.
    """

    path: TextSource
    names: list[str]
    values: (
        np.ndarray
    )  # float64 (samples, names), NaN if missing. A category is its index in words.
    words: list[list[str]]  # each covariate's sorted categories, or none if it is numeric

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
                    "categories, which is the limit. Choose fewer with --covar-name."
                )
            new_columns = [values == level for level in levels] or [values]
            names += [name] * len(new_columns)
            columns += new_columns
        return names, np.column_stack(columns).astype(float)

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


def read(
    sample_info: SampleInfo,
    path: TextSource,
    wanted: tuple[str, ...],
    categorical: tuple[str, ...],
    missing: str,
) -> Covariates:
    """Return the wanted columns of a table, or if none is named, all but its IDs and parents.

    A column is categorical if it is mostly words, or if `categorical` names it. missing is a value
    that stands for a missing one, besides NA and the like.
    """
    table = SampleTable.open(path, n_values=1)
    declared = {table.value_column(name, "--categorical") for name in categorical}
    columns = _choose_columns(table, wanted)
    rows = table.cells(columns, sample_info)

    values = np.empty((len(sample_info.samples), len(columns)))
    words = []
    for k, column in enumerate(columns):
        cells = [(sample, line, texts[k]) for sample, line, texts in rows]
        values[:, k], categories = _parse_column(
            table, table.name(column), cells, column in declared, missing, sample_info
        )
        words.append(categories)
    return Covariates(path, list(map(table.name, columns)), values, words)


def _choose_columns(table: SampleTable, wanted: tuple[str, ...]) -> list[int]:
    """Return the indices of the covariates' columns, each once."""
    if wanted:
        return list(dict.fromkeys(table.value_column(name, "--covar-name") for name in wanted))
    columns = [
        i
        for i in range(table.table.width)
        if i not in (table.fid, table.iid) and table.name(i).upper() not in _NOT_COVARIATES
    ]
    if not columns:
        raise InputError(f"{table.table.path} has IDs but no column of values. Add one after IID.")
    return columns


def _parse_column(
    table: SampleTable,
    name: str,
    cells: list[tuple[int, int, str]],
    is_declared_categorical: bool,
    missing: str,
    sample_info: SampleInfo,
) -> tuple[np.ndarray, list[str]]:
    """Return one covariate's values for all genotyped samples, and its categories.

    A cell is its sample's index, its line's number, and its text.
    """
    path = table.table.path
    meanings = meanings_of({text for _, _, text in cells}, table.table.separator, missing)

    # A few words among numbers are mistakes, and not categories.
    type_counts = Counter(type(meanings[text]) for _, _, text in cells)
    n_words = type_counts[str]
    if 0 < n_words <= type_counts[float] and not is_declared_categorical:
        line, text = next((line, text) for _, line, text in cells if type(meanings[text]) is str)
        raise InputError(
            f"{path}, line {line}, column {quoted(name)}: {quoted(text)} is not a number, as "
            "the other values are. Correct it, write NA, or name the column in --categorical."
        )

    categories = []
    if n_words or is_declared_categorical:
        categories = sorted(map(str, set(meanings.values()) - {None}))
    levels = {category: level for level, category in enumerate(categories)}

    values = np.full(len(sample_info.samples), np.nan)
    first_rows: dict[int, tuple[int, Meaning]] = {}
    for sample, line, text in cells:
        meaning = meanings[text]
        first_line, first_meaning = first_rows.setdefault(sample, (line, meaning))
        if first_meaning != meaning:
            raise InputError(
                f"{path}, line {line}: sample {quoted(sample_info.samples.iid[sample])} has "
                f"another {quoted(name)} on line {first_line}. Remove one of the rows."
            )
        if meaning is not None:
            values[sample] = levels.get(str(meaning), meaning)
    return values, categories

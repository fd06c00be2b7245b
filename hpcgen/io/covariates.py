"""--covar: numbers and categories for each sample."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io.genotypes import SampleInfo
from hpcgen.io.sample_tables import SampleTable
from hpcgen.io.text import quoted, some_of
from hpcgen.io.traits import meanings_of

log = logging.getLogger(__name__)

MOST_COLUMNS = 200  # with an indicator for each category but the first
_NOT_COVARIATES = {"FID", "IID", "SID", "PAT", "MAT", ""}


@dataclass(frozen=True)
class Covariates:
    path: Path
    names: list[str]
    values: np.ndarray  # (genotyped samples, names), with NaN for missing; a category is a number
    words: list[list[str]]  # each one's categories, or none if it is numbers

    def columns(self, samples: np.ndarray) -> tuple[list[str], np.ndarray]:
        """For some samples that lack none: the name of each column's covariate, and the columns."""
        names, columns = list[str](), list[np.ndarray]()
        for name, values, words in zip(self.names, self.values[samples].T, self.words, strict=True):
            levels = np.unique(values)[1:] if words else ()
            if len(columns) + max(1, len(levels)) > MOST_COLUMNS:
                raise InputError(
                    f"With {quoted(name)}, {self.path} has over {MOST_COLUMNS} covariates and "
                    "categories, which is the limit. Choose fewer with --covar-name."
                )
            own = [values == level for level in levels] or [values]
            names, columns = names + [name] * len(own), columns + own
        return names, np.column_stack(columns).astype(float)

    def describe(self, samples: np.ndarray) -> None:
        labels = []
        for name, values, words in zip(self.names, self.values[samples].T, self.words, strict=True):
            sizes = np.bincount(values.astype(int)) if words else np.array([])
            labels.append(name + f" ({np.count_nonzero(sizes)} categories)" * bool(words))
            if lone := [words[level] for level in np.flatnonzero(sizes == 1)]:
                log.warning(
                    f"In {quoted(name)} of {self.path}, one sample alone is in each of "
                    f"{some_of(lone)}. Check the spelling, and that a missing value is NA."
                )
        log.info("Covariates of %s: %s.", self.path, ", ".join(labels))

    def separator(self, samples: np.ndarray, is_case: np.ndarray) -> str:
        """For a message: what tells some cases from the controls."""
        for name, values, words in zip(self.names, self.values[samples].T, self.words, strict=True):
            for level in levels if len(levels := np.unique(values)) <= (len(words) or 2) else ():
                if not np.ptp(own := is_case[values == level]):
                    value = quoted(words[int(level)]) if words else f"{level:g}"
                    noun = "cases" if own[0] else "controls"
                    return f"where {quoted(name)} is {value}, all are {noun}"
        return f"some cases are separated from the controls by {some_of(self.names, 20)}"


def read(
    sample_info: SampleInfo,
    path: Path,
    wanted: tuple[str, ...],
    categorical: tuple[str, ...],
    missing: str,
) -> Covariates:
    """The named columns, or else all but the IDs."""
    table = SampleTable.open(path, n_values=1)
    declared = {table.value_column(name, "--categorical") for name in categorical}
    columns = list(dict.fromkeys(table.value_column(name, "--covar-name") for name in wanted)) or [
        i
        for i in range(table.table.width)
        if i not in (table.fid, table.iid) and table.name(i).upper() not in _NOT_COVARIATES
    ]
    if not columns:
        raise InputError(f"{path} has IDs but no column of values. Add one after IID.")
    rows, names = table.cells(columns, sample_info), list(map(table.name, columns))
    values, words = np.full((len(sample_info.samples), len(columns)), np.nan), []
    for k, name in enumerate(names):
        meanings = meanings_of({cells[k] for *_, cells in rows}, table.table.separator, missing)
        kinds = Counter(type(meanings[cells[k]]) for *_, cells in rows)
        if 0 < kinds[str] <= kinds[float] and columns[k] not in declared:
            line, text = next((n, own[k]) for _, n, own in rows if type(meanings[own[k]]) is str)
            raise InputError(
                f"{path}, line {line}, column {quoted(name)}: {quoted(text)} is not a number, as "
                "the other values are. Correct it, write NA, or name the column in --categorical."
            )
        present = {own for own in meanings.values() if own is not None}
        words.append(sorted(map(str, present)) if kinds[str] or columns[k] in declared else [])
        levels = {word: level for level, word in enumerate(words[-1])}
        first: dict[int, tuple[int, object]] = {}
        for sample, line, cells in rows:
            other, theirs = first.setdefault(sample, (line, own := meanings[cells[k]]))
            if theirs != own:
                raise InputError(
                    f"{path}, line {line}: sample {quoted(sample_info.samples.iid[sample])} has another "
                    f"{quoted(name)} on line {other}. Remove one of the rows."
                )
            values[sample, k] = np.nan if own is None else levels.get(str(own), own)
    return Covariates(path, names, values, words)

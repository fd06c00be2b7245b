"""Finds the rows and columns of a matrix that only sum up the others.

A row with a name in NEVER_DATA is dropped. The exception is its subset MAY_BE_DATA, whose names
could be those of genes: such a row is kept if its values are too small for a total. A row that is
called a mean, or that has another name with a word for a total, is dropped if its values agree.
"""

import itertools
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import headings
from hpcgen.io.text import quoted

_PLAIN_TOTALS = "total", "sum"  # which could also name a gene or a measurement
_TOTALS = (
    *_PLAIN_TOTALS,
    *("totals", "grand total", "subtotal", "sums", "column total", "column sum"),
    *("colSums", "total counts", "total reads", "library size"),
)
# HTSeq and STAR count the reads that belong to no gene in rows of their own.
_HTSEQ = "no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"
_STAR = "N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"
_MEANS = "mean", "average", "avg"
_STATISTICS = *_MEANS, "median", "stdev", "std dev", "standard deviation", "variance"
_SHORT_STATISTICS = "sd", "std", "se", "sem", "cv", "var", "min", "max", "n", "count"  # also genes

_TOTAL_WORDS = {"total", "totals", "subtotal", "sum", "sums"}
_SUMMARY_WORD = re.compile(r"total|sum|mean|ave|avg|median|std|sd|var|min|max|cv", re.I)
_SUMMED_COLUMNS = 16  # the first so many are enough to tell a row of totals
COMPARED_ROWS = 32  # so many rows of earlier blocks are kept for is_too_small()
_FEWEST_SUMMED = 4  # a row would hardly equal the sum of so many others by chance
_TOLERANCE = 2e-3  # relative, since a spreadsheet rounds what it shows


def _spellings(names: tuple[str, ...]) -> frozenset[str]:
    """Return names in each usual case and punctuation, since a set is quicker than a pattern."""
    cased = [(name, name.lower(), name.upper(), name.title(), name.capitalize()) for name in names]
    return frozenset(
        name.replace(" ", space) + end
        for name, space, end in itertools.product(itertools.chain(*cased), " _.", ("", ":"))
    )


NEVER_DATA = _spellings(_TOTALS) | {*_STAR, *_HTSEQ, *(f"__{name}" for name in _HTSEQ)}
MAY_BE_DATA = frozenset(name for name in _spellings(_PLAIN_TOTALS) if name.isalpha())
MEAN_ROWS = _spellings(_MEANS)
_STATISTIC_ROWS = _spellings(_STATISTICS)
_ANY_STATISTIC_ROWS = _STATISTIC_ROWS | _spellings(_SHORT_STATISTICS)
_SUSPECT_ROWS = NEVER_DATA | _ANY_STATISTIC_ROWS | {""}


def _agree(values: np.ndarray, expected: np.ndarray) -> bool:
    return bool(np.allclose(np.nan_to_num(values), np.nan_to_num(expected), _TOLERANCE, 0))


def _is_telling(sums: np.ndarray) -> bool:
    """Return whether some sums are too varied and too large to be matched by chance."""
    return len(np.unique(sums)) >= min(3, len(sums)) and len(sums) > 1 and np.abs(sums).max() > 4


def _mentions_total(text: str) -> bool:
    """Return whether a text has total, Total or TOTAL in it. This is quick enough for every row."""
    return "otal" in text or "OTAL" in text


def _has_total_word(name: str) -> bool:
    return not _TOTAL_WORDS.isdisjoint(headings.words_of(name))


def is_too_small(values: np.ndarray, row: int) -> bool:
    """Return whether one of some rows cannot be a total, since others exceed it in most columns.

    A subtotal may be exceeded too, so the row must not be the sum of those next to it either.
    """
    values = np.nan_to_num(values[:, :_SUMMED_COLUMNS])
    if not values[row].any() or (np.abs(values).max(axis=0) > np.abs(values[row])).mean() <= 0.5:
        return False
    for neighbours in values[:row][::-1], values[row + 1 :]:
        sums = neighbours.cumsum(axis=0)[1:]
        if np.isclose(sums, values[row], _TOLERANCE, 0).all(axis=1).any():
            return False
    return True


class RowFilter:
    """Drops the rows that are not data, as a matrix's blocks go by.

    Those are the unwanted ones, those that are called totals and could be, and those whose name and
    values both say that they sum up the rows above.
    """

    def __init__(self, path: Path, unwanted: set[str]) -> None:
        self._path = path
        self._unwanted = unwanted
        self._suspects = _SUSPECT_ROWS | unwanted
        self.dropped: list[str] = []  # the names of the rows
        self._n_rows = 0  # that were kept
        self._sums: np.ndarray | float = 0.0  # of their first columns
        self._sums_at_last_total: np.ndarray | float = 0.0
        self._follows_total = False
        self._last_rows: list[np.ndarray] = []  # that were kept
        self._ends: list[tuple[str, np.ndarray]] = []  # the first and the last row that were kept

    def keep(self, names: list[str] | None, values: np.ndarray) -> np.ndarray | None:
        """Return a mask of a block's rows that are data, or None if all are."""
        summed = values[:, :_SUMMED_COLUMNS]
        is_kept = None
        if names and self._has_suspects(names):
            is_kept = self._examine(names, np.nan_to_num(summed))
            names = list(itertools.compress(names, is_kept))
            summed = summed[is_kept]
        else:
            self._follows_total = False

        if len(summed):
            sums = np.einsum("ij->j", summed)  # which is several times quicker than sum()
            self._sums = self._sums + (np.nansum(summed, axis=0) if np.isnan(sums).any() else sums)
            self._n_rows += len(summed)
            self._last_rows = [*self._last_rows, *summed[-COMPARED_ROWS:].copy()][-COMPARED_ROWS:]
            first, last = ((names[i] if names else "", np.nan_to_num(summed[i])) for i in (0, -1))
            self._ends = [self._ends[0] if self._ends else first, last]
        return is_kept

    def finish(self) -> None:
        """Raise if the first or the last row seems to sum up the others, under an unknown name."""
        if self._n_rows <= _FEWEST_SUMMED:
            return
        for place, (name, values) in zip(("first", "last"), self._ends, strict=True):
            if _is_telling(values) and _agree(values, self._sums - values):
                problem = "is the sum of the others"
            elif place == "last" and self._is_called_a_summary(name, values):
                problem = "seems to sum up the others"
            else:
                continue
            row = f"{place} row, {quoted(name)}," if name else f"{place} row"
            cure = headings.how_to_leave_out([name]) if name else "delete it"
            raise InputError(
                f"{self._path}: its {row} {problem}. If it is not data, {cure}. If it is, move it "
                "among the other rows."
            )

    def _is_called_a_summary(self, name: str, values: np.ndarray) -> bool:
        """Return whether a row is called a statistic, or a total that may just be small.

        It is taken for a gene if its name is in capitals, unless the other rows cancel out.
        """
        may_cancel = np.abs(self._sums - values).sum() < 2 * np.abs(values).sum()
        return name in _STATISTIC_ROWS or (
            name in MAY_BE_DATA and (may_cancel or not name.isupper())
        )

    def _has_suspects(self, names: list[str]) -> bool:
        """Return whether any of some rows has a name that calls for a look at its values."""
        return not self._suspects.isdisjoint(names) or _mentions_total("".join(names))

    def _examine(self, names: list[str], values: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that are data, in a block that may have others."""
        is_kept = np.ones(len(names), bool)
        sums = self._sums
        n_rows = self._n_rows
        start = 0  # of the rows that are not yet in the sums
        for i, name in enumerate(names):
            if name not in self._suspects and not _mentions_total(name):
                self._follows_total = False
                continue
            sums = sums + values[start:i].sum(axis=0)
            n_rows += i - start
            is_total = self._is_total(name, values[i], sums, n_rows)
            if name in MAY_BE_DATA and not self._is_sum(values[i], sums):
                earlier = self._last_rows
                is_total = not is_too_small(np.vstack([*earlier, values]), len(earlier) + i)
            if is_total:
                self._sums_at_last_total = sums
            self._follows_total = is_total
            is_kept[i] = not is_total and name not in self._unwanted
            if not is_kept[i]:
                self.dropped.append(name)
            start = i if is_kept[i] else i + 1
        return is_kept

    def _is_total(self, name: str, values: np.ndarray, sums: np.ndarray, n_rows: int) -> bool:
        """Return whether a row sums up others, given the sums of the n_rows of data above it."""
        if name in NEVER_DATA or (self._follows_total and name in _ANY_STATISTIC_ROWS):
            return True
        if n_rows < 2:
            return False
        if name in MEAN_ROWS:
            return _agree(values, sums / n_rows)
        if name and not _has_total_word(name):
            return False
        return self._is_sum(values, sums) and _is_telling(values)

    def _is_sum(self, values: np.ndarray, sums: np.ndarray) -> bool:
        """Return whether a row is the sum of all those above it, or of those since a total."""
        return _agree(values, sums) or _agree(values, sums - self._sums_at_last_total)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("total", "totals", "grandtotal", "sum", "rowtotal", "rowsum"), np.nansum),
    **dict.fromkeys((*_MEANS, "rowmean", "basemean", "aveexpr"), np.nanmean),
    "median": np.nanmedian,
    "min": np.nanmin,
    "max": np.nanmax,
    **dict.fromkeys(("sd", "std", "stdev"), lambda x, axis: np.nanstd(x, axis, ddof=1)),
    **dict.fromkeys(("var", "variance"), lambda x, axis: np.nanvar(x, axis, ddof=1)),
}


def find_columns(where: str, names: list[str] | None, values: np.ndarray) -> list[int]:
    """Return the columns that sum up the others in the first rows, or raise if one only may.

    where is the file and the line of the header, for messages.
    """
    names = names or []
    suspects = [i for i, name in enumerate(names) if _SUMMARY_WORD.search(name)]
    keys = {i: headings.key_of(names[i]).replace("sums", "sum") for i in suspects}
    named = {i: key for i, key in keys.items() if key in _FUNCTIONS}
    found = [i for i in suspects[:200] if i not in named and _sums_up_a_group(names, values, i)]
    others = np.delete(np.arange(values.shape[1]), [*named, *found])

    # A column that is called a total or a mean should be that of all the others.
    doubtful = []
    for i, key in named.items() if len(others) > 1 else ():
        rest = values[:, others]
        with warnings.catch_warnings(action="ignore"):  # a row may have no value
            expected = _FUNCTIONS[key](rest, axis=1)
        is_exceeded = _FUNCTIONS[key] is np.nansum and (rest > values[:, [i]]).any()
        if _agree(values[:, i], expected) or _sums_up_a_group(names, values, i):
            found.append(i)
        elif not is_exceeded and i in (0, *range(others[-1], len(names))):
            doubtful.append(i)
    if doubtful := [i for i in doubtful if found or named[i] not in _SHORT_STATISTICS]:
        doubted = [names[i] for i in doubtful]
        raise InputError(
            f"{where}: the column {quoted(doubted[0])} seems to sum up the others. If it is not "
            f"data, {headings.how_to_leave_out(doubted)}. If it is, rename it."
        )

    # The first or the last column may be the total under any other name.
    if len(others) > 3 and len(values) >= _FEWEST_SUMMED:
        sums = np.nansum(values[:, others], axis=1)
        for i in others[0], others[-1]:
            if _is_telling(values[:, i]) and _agree(values[:, i], sums - values[:, i]):
                if not names or (names[i] and not _has_total_word(names[i])):
                    raise _unnamed_total(where, names, i)
                found.append(i)
                break
    return sorted(found)


def _sums_up_a_group(names: list[str], values: np.ndarray, column: int) -> bool:
    """Return whether a column such as WT_mean is the sum or the mean of those just before it."""
    is_mean = not set(_MEANS).isdisjoint(headings.words_of(names[column]))
    if not (is_mean or _has_total_word(names[column])) or not _is_telling(values[:, column]):
        return False
    sums = np.nancumsum(values[:, :column][:, ::-1][:, :100], axis=1)
    return any(
        _agree(values[:, column], sums[:, n - 1] / (n if is_mean else 1))
        for n in range(2, sums.shape[1] + 1)
    )


def _unnamed_total(where: str, names: list[str], column: int) -> InputError:
    if names:
        what = f"the column {quoted(names[column])}"
        cure = headings.how_to_leave_out([names[column]])
    else:
        what = "the last column" if column else "the first column of numbers"
        cure = "add a header that calls it Total"
    return InputError(
        f"{where}: {what} is the sum of the others. If it is not data, {cure}. If it is, move it "
        "among the other columns."
    )

"""Numbers and missing values as they are written in tables."""

import math
import re
from collections.abc import Collection, Iterable

MISSING_WORDS = frozenset({"", ".", "na", "nan", "n/a", "#n/a", "<na>", "null"})

_NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # as 1,234 and 1.234 may be
_GROUPING_SPACES = " '\N{NO-BREAK SPACE}\N{THIN SPACE}\N{NARROW NO-BREAK SPACE}\u2019"
_SIGN_OF_GROUPS = re.compile(rf"[,{_GROUPING_SPACES}]\d|\.\d{{3}}\.")

# Numbers whose digits are in groups, by the marks between the groups and before the decimals.
# Groups of two are Indian.
_GROUPED = {
    (marks, decimal_mark): re.compile(
        rf"[+-]?[1-9]\d{{0,2}}(,\d\d)*([{marks}]\d{{3}})+([{decimal_mark}]\d+)?", re.ASCII
    )
    for marks, decimal_mark in [(",", "."), (".", ","), (_GROUPING_SPACES, ".,")]
}


def has_decimal_commas(cells: Iterable[str], separator: str) -> bool:
    """Return whether the commas in some cells of a table are decimal marks.

    Between semicolons they always are. Elsewhere they are only if no number has a decimal point,
    and some comma cannot be a separator of thousands.
    """
    cells = list(cells)
    with_comma = [c for c in cells if "," in c and _NUMBER.fullmatch(c.replace(",", "."))]
    if separator == ";" or not with_comma:
        return bool(with_comma)
    has_points = any("." in cell and _NUMBER.fullmatch(cell) for cell in cells)
    return not has_points and not all(map(_MAYBE_THOUSANDS.fullmatch, with_comma))


def parse_number(cell: str, decimal_commas: bool = False) -> float | None:
    """Return a cell's finite number, NaN if it is a missing value, or None if it is neither."""
    if cell.lower() in MISSING_WORDS:
        return math.nan
    if decimal_commas:
        if "." in cell and _MAYBE_THOUSANDS.fullmatch(cell):
            return None
        cell = cell.replace(",", ".")
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(cell):
        return None
    number = float(cell)
    return number if math.isfinite(number) else None


def is_word(cell: str) -> bool:
    """Return whether a cell is neither a number, with either decimal mark, nor a missing value."""
    return parse_number(cell.replace(",", ".")) is None


def without_thousands(cells: Collection[str], separator: str) -> dict[str, str]:
    """Return the plain form of each cell of a column that certainly has separators of thousands.

    One like 1,234 has them only if another cell shows it, as 1,234,567 does, and as 2.5 does unless
    the table's separator is a semicolon.
    """
    if not _SIGN_OF_GROUPS.search("\n".join(cells)):
        return {}
    for (marks, _), pattern in _GROUPED.items():
        marked = [cell for cell in cells if any(mark in cell for mark in marks)]
        marked = [cell for cell in marked if any(map(str.isdigit, cell))]
        if not marked or not all(map(pattern.fullmatch, marked)):
            continue
        has_decimal_points = any("." in cell and _NUMBER.fullmatch(cell) for cell in cells)
        is_shown = marks == "," and separator != ";" and has_decimal_points
        if is_shown or not all(map(_MAYBE_THOUSANDS.fullmatch, marked)):
            no_marks = str.maketrans("", "", marks)
            return {cell: cell.translate(no_marks).replace(",", ".") for cell in marked}
    return {}


def may_have_thousands(cell: str) -> bool:
    """Return whether a cell is like 1,234 or 1.234, whose mark may or may not be a decimal one."""
    return bool(_MAYBE_THOUSANDS.fullmatch(cell))

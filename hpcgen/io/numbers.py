"""Numbers and missing values as they are written in tables."""

import math
import re
from collections.abc import Iterable

MISSING_WORDS = frozenset({"", ".", "na", "nan", "n/a", "#n/a", "<na>", "null"})

_NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # as 1,234 and 1.234 may be


def has_decimal_commas(cells: Iterable[str], separator: str) -> bool:
    """Return whether the commas in some cells of a table are decimal marks.

    Between semicolons they always are. Elsewhere they are only if no number has a decimal point,
    and some comma cannot be a separator of thousands.
    """
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell.replace(",", "."))]
    with_comma = [cell for cell in numbers if "," in cell]
    if separator == ";":
        return bool(with_comma)
    has_points = any("." in cell for cell in numbers)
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

"""Numbers and missing values as they are written in tables."""

import math
import re
from collections.abc import Iterable

MISSING_WORDS = frozenset({"", ".", "na", "nan", "n/a", "#n/a", "<na>", "null"})

_NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: thousands, or decimals?


def has_decimal_commas(cells: Iterable[str], separator: str) -> bool:
    """Between semicolons, yes; elsewhere only if the cells can be read in no other way."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell.replace(",", "."))]
    commas = [cell for cell in numbers if "," in cell]
    if separator == ";":
        return bool(commas)
    return not any("." in cell for cell in numbers) and not all(map(_GROUPED.fullmatch, commas))


def parse_number(cell: str, decimal_commas: bool = False) -> float | None:
    """A finite number; NaN for a missing value; None for anything else."""
    if cell.lower() in MISSING_WORDS:
        return math.nan
    if decimal_commas:
        if "." in cell and _GROUPED.fullmatch(cell):
            return None
        cell = cell.replace(",", ".")
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(cell) and math.isfinite(number := float(cell)):
        return number
    return None

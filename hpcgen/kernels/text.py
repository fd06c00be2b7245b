"""Columns of numbers as lines of text."""

from collections.abc import Sequence

import numpy as np

from hpcgen.kernels.native import Kernel

DIGITS = 8
MOST_DIGITS = 15
_WIDEST_CELL = MOST_DIGITS + 8  # a sign, a point, an exponent and a tab

_print_rows = Kernel("hpcgen.kernels.cpu.text", "print_rows")


def number_lines(columns: Sequence[np.ndarray], digits: int = DIGITS) -> list[str]:
    """Each row, joined by tabs: integers in full up to 2**53, others as %g, and NaN as NA."""
    is_whole = np.array([column.dtype.kind in "iu" for column in columns])
    return number_bytes(np.array(columns), is_whole, digits).decode().split("\n")[:-1]


def number_bytes(columns: np.ndarray, is_whole: np.ndarray, digits: int) -> bytes:
    """The same, as one text."""
    values = np.ascontiguousarray(columns, np.float64)
    text = np.empty(values.size * _WIDEST_CELL, np.uint8)
    return text[: _print_rows(values, is_whole.view(np.uint8), digits, text)].tobytes()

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
    values = np.array(columns, np.float64)
    is_whole = np.array([column.dtype.kind in "iu" for column in columns], np.uint8)
    text = np.empty(values.size * _WIDEST_CELL, np.uint8)
    return str(text[: _print_rows(values, is_whole, digits, text)].data, "ascii").split("\n")[:-1]

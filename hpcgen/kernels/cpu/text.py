"""The kernel that prints numbers, several times faster than Python's own formatting.

Each _put function writes to out from position `at` on, and returns the position after its text.
"""

import numpy as np

from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.vector import copy_bytes
from hpcgen.kernels.text import Labels

_LEAST_EXPONENT = -170
_POWERS = np.array([float(f"1e{k}") for k in range(_LEAST_EXPONENT, 171)])
_TAB, _NEWLINE, _ZERO, _POINT, _MINUS, _PLUS, _E = b"\t\n0.-+e"
_NA = np.frombuffer(b"NA", np.uint8)
_INF = np.frombuffer(b"Inf", np.uint8)


@jit
def _put_word(word: np.ndarray, out: np.ndarray, at: int) -> int:
    """Write some bytes as they are."""
    copy_bytes(out[at:], word)
    return at + len(word)


@jit
def _put_digits(number: int, least: int, n_decimals: int, out: np.ndarray, at: int) -> int:
    """Write a whole number in at least `least` digits, with a point before the last n_decimals."""
    n_digits = least
    while number >= _POWERS[n_digits - _LEAST_EXPONENT]:
        n_digits += 1
    end = position = at + n_digits + (n_decimals > 0)
    rest = np.uint64(number)
    for i in range(n_digits):
        if i == n_decimals and i:
            position -= 1
            out[position] = _POINT
        position -= 1
        out[position] = np.uint64(_ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return end


@jit
def _put_real(size: float, digits: int, out: np.ndarray, at: int) -> int:
    """Write a positive, finite number to so many significant digits."""
    # Scale the number so that it has `digits` digits before the point, and round it.
    exponent = int(np.floor(np.log10(size) + 1e-9)) + 1
    scaled = 0.0
    least = int(_POWERS[digits - 1 - _LEAST_EXPONENT])
    while scaled < least:  # once, unless the logarithm was rounded up
        exponent -= 1
        shift = digits - 1 - exponent  # taken in two factors, neither of which overflows
        scaled = size * _POWERS[shift // 2 - _LEAST_EXPONENT]
        scaled *= _POWERS[shift - shift // 2 - _LEAST_EXPONENT]
    number = int(np.rint(scaled))
    if number == 10 * least:
        number = number // 10
        exponent = exponent + 1
    # As %g does, use an exponent only for very small or large numbers, and drop trailing zeros.
    is_plain = -4 <= exponent < digits
    n_decimals = digits - 1 - (exponent if is_plain else 0)
    while n_decimals and number % 10 == 0:
        number = number // 10
        n_decimals = n_decimals - 1
    at = _put_digits(number, n_decimals + 1, n_decimals, out, at)
    if is_plain:
        return at
    out[at], out[at + 1] = _E, _MINUS if exponent < 0 else _PLUS
    return _put_digits(abs(exponent), 2, 0, out, at + 2)


@jit
def print_rows(
    labels: Labels, columns: np.ndarray, is_whole: np.ndarray, digits: int, out: np.ndarray
) -> int:
    """Write the lines that kernels.text.number_lines describes, and return the number of bytes."""
    at = 0
    for row in range(columns.shape[1]):
        for cell in range(labels.which.shape[1]):
            label = labels.which[row, cell]
            at = (
                _put_word(labels.text[labels.starts[label] : labels.starts[label + 1]], out, at) + 1
            )
            out[at - 1] = _TAB
        for column in range(len(columns)):
            value = columns[column, row]
            if value < 0:
                out[at] = _MINUS
                at += 1
            if not np.isfinite(value):
                at = _put_word(_NA if np.isnan(value) else _INF, out, at)
            elif is_whole[column] or value == 0:
                at = _put_digits(int(abs(value)), 1, 0, out, at)
            else:
                at = _put_real(abs(value), digits, out, at)
            out[at] = _TAB
            at += 1
        out[at - 1] = _NEWLINE
    return at

"""Print columns of numbers as lines of text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.native import Kernel

DIGITS = 8  # the significant digits that are printed by default
MOST_DIGITS = 15
_WIDEST_CELL = MOST_DIGITS + 8  # with room for a sign, a point, an exponent and a tab

_print_rows = Kernel("hpcgen.kernels.cpu.text", "print_rows")


class Labels(NamedTuple):
    """The cells of text that open each row, picked from texts that many rows share."""

    text: np.ndarray  # uint8: all the texts, end to end
    starts: np.ndarray  # int64 (texts + 1,)
    which: np.ndarray  # int64 (rows, cells): the number of each cell's text


_NO_LABELS = Labels(np.empty(0, np.uint8), np.zeros(1, np.int64), np.empty((0, 0), np.int64))


def end_to_end(batches: Iterable[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the fields `text` and `starts` of Labels, for texts that come in batches."""
    text = bytearray()
    lengths = [np.zeros(1, np.int64)]
    for batch in batches:
        encoded = list(map(str.encode, batch))
        text += b"".join(encoded)
        lengths.append(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    return np.frombuffer(text, np.uint8), np.concatenate(lengths).cumsum()


def number_lines(columns: Sequence[np.ndarray], digits: int = DIGITS) -> list[str]:
    """Return each row of the columns as a line of cells that are joined by tabs.

    Integers are printed in full up to 2**53, other numbers as by %g, and NaN as NA.
    """
    return labelled_bytes(_NO_LABELS, columns, digits).decode().split("\n")[:-1]


def labelled_bytes(labels: Labels, columns: Sequence[np.ndarray], digits: int = DIGITS) -> bytes:
    """Return the lines of number_lines as one text, with each row's labels before its numbers."""
    is_whole = np.array([column.dtype.kind in "iu" for column in columns])
    return number_bytes(np.array(columns), is_whole, digits, labels)


def number_bytes(
    columns: np.ndarray, is_whole: np.ndarray, digits: int, labels: Labels = _NO_LABELS
) -> bytes:
    """Return the text of an array (columns, rows), where is_whole marks the columns of integers."""
    values = np.ascontiguousarray(columns, np.float64)
    label_bytes = (1 + labels.starts[labels.which + 1] - labels.starts[labels.which]).sum()
    text = np.empty(values.size * _WIDEST_CELL + label_bytes, np.uint8)
    return text[: _print_rows(labels, values, is_whole.view(np.uint8), digits, text)].tobytes()

"""Result tables, which pandas and R read given only the separator."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

NUMBER = "%.8g"

_NEEDS_QUOTES = re.compile("[\t\"'#]")
_FORMULA = re.compile(r"=|[-+@].*[(|]")


def text_cell(text: str) -> str:
    """A user's text, such that table readers keep it whole and spreadsheets do not run it."""
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def write(path: Path, header: Sequence[str], chunks: Iterable[Sequence[np.ndarray | list]]) -> None:
    """A chunk is a list of columns: numeric arrays, or lists of cells that are ready to print."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write("\t".join(header) + "\n")
        for columns in chunks:
            formats, values = zip(*map(_printable, columns), strict=True)
            line = "\t".join(formats) + "\n"
            file.write("".join(map(line.__mod__, zip(*values, strict=True))))


def _printable(column: np.ndarray | list) -> tuple[str, list]:
    if isinstance(column, list):
        return "%s", column
    if column.dtype.kind in "iu":
        return "%d", column.tolist()
    if np.isnan(column).any():
        return "%s", ["NA" if value != value else NUMBER % value for value in column.tolist()]
    return NUMBER, (column + 0.0).tolist()  # adding zero turns -0 into 0

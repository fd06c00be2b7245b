"""Result tables, which pandas and R read given only the separator."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

NUMBER = "%.8g"

_NEEDS_QUOTES = re.compile("[\t\"'#]")
_FORMULA = re.compile(r"=|[-+@].*[(|]")
_MAY_NEED_CARE = re.compile("[\t\"'#=(|]")


def text_cells(texts: list[str]) -> list[str]:
    """Users' texts, such that table readers keep them whole and spreadsheets do not run them."""
    if not _MAY_NEED_CARE.search("".join(texts)):
        return texts
    inert = ("'" + text if _FORMULA.match(text) else text for text in texts)
    return ['"' + t.replace('"', '""') + '"' if _NEEDS_QUOTES.search(t) else t for t in inert]


def rows(columns: Sequence[np.ndarray | list]) -> list[str]:
    """Join columns, each a numeric array or a list of cells that are ready to print."""
    formats, values = zip(*map(_printable, columns), strict=True)
    return list(map("\t".join(formats).__mod__, zip(*values, strict=True)))


def write(path: Path, header: Sequence[str], chunks: Iterable[Sequence[np.ndarray | list]]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write("\t".join(header) + "\n")
        for columns in chunks:
            file.write("\n".join([*rows(columns), ""]))


def _printable(column: np.ndarray | list) -> tuple[str, list]:
    if isinstance(column, list):
        return "%s", column
    if column.dtype.kind in "iu":
        return "%d", column.tolist()
    values = (column + 0.0).tolist()  # adding zero turns -0 into 0
    if np.isnan(column).any():
        return "%s", ["NA" if value != value else NUMBER % value for value in values]
    return NUMBER, values

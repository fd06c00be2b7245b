"""Writes result tables, which pandas and R read given only the separator."""

import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from hpcgen.kernels.text import DIGITS, number_lines

SECONDS_A_ROW = 2e-6  # to write, for forecasts

Column = np.ndarray | list[str]  # numbers, or texts as users gave them

_NEEDS_QUOTES = re.compile("[\t\"'#]")
_FORMULA = re.compile(r"=|[-+@].*[(|]")
_SPECIAL = "\"'#=(|"  # with the tab, these are all that a cell may need care for
_MAY_NEED_CARE = re.compile(f"[\t{_SPECIAL}]")


def write(
    path: Path, header: Sequence[str], chunks: Iterable[Sequence[Column]], digits: int = DIGITS
) -> int:
    """Write a table that comes as chunks of columns, and return its number of rows."""
    n_rows = 0
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write("\t".join(header) + "\n")
        for columns in chunks:
            if len(columns[0]):
                file.write("\n".join([*rows(columns, digits), ""]))
            n_rows += len(columns[0])
    return n_rows


def rows(columns: Sequence[Column], digits: int = DIGITS) -> list[str]:
    """Return the lines of some columns, without their ends."""
    pieces: list[list[str]] = []
    for are_texts, group in itertools.groupby(columns, lambda column: isinstance(column, list)):
        neighbours: list = list(group)
        if are_texts:
            pieces += map(text_cells, neighbours)
        else:  # a kernel prints neighbouring numbers together
            pieces.append(number_lines(neighbours, digits))
    return list(map("\t".join, zip(*pieces, strict=True)))


def text_cells(texts: list[str]) -> list[str]:
    """Return texts such that table readers keep them whole and spreadsheets do not run them."""
    if not _MAY_NEED_CARE.search("".join(texts)):
        return texts
    return [_quoted(text) if _NEEDS_QUOTES.search(text) else text for text in inert(texts)]


def are_plain(cells: bytes) -> bool:
    """Return whether text_cells would change none of some cells, given with tabs between them."""
    return not any(character in cells for character in _SPECIAL.encode())


def inert(texts: list[str]) -> list[str]:
    """Return texts with an apostrophe before any that a spreadsheet would take for a formula."""
    return ["'" + text if _FORMULA.match(text) else text for text in texts]


def original(text: str) -> str:
    """Return a text as it was before inert()."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'

"""Result tables, which pandas and R read given only the separator."""

import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from hpcgen.kernels.text import DIGITS, number_lines

SECONDS_A_ROW = 2e-6  # to write, for forecasts

_NEEDS_QUOTES = re.compile("[\t\"'#]")
_FORMULA = re.compile(r"=|[-+@].*[(|]")
_MAY_NEED_CARE = re.compile("[\t\"'#=(|]")


def text_cells(texts: list[str]) -> list[str]:
    """Users' texts, such that table readers keep them whole and spreadsheets do not run them."""
    if not _MAY_NEED_CARE.search("".join(texts)):
        return texts
    return [
        '"' + t.replace('"', '""') + '"' if _NEEDS_QUOTES.search(t) else t for t in inert(texts)
    ]


def inert(texts: list[str]) -> list[str]:
    return ["'" + text if _FORMULA.match(text) else text for text in texts]


def original(text: str) -> str:
    """Undoes inert()."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def rows(columns: Sequence[np.ndarray | list], digits: int = DIGITS) -> list[str]:
    """Join columns, each a numeric array or a list of cells that are ready to print."""
    pieces: list = []
    for are_cells, group in itertools.groupby(columns, lambda column: isinstance(column, list)):
        alike: list = list(group)
        pieces += alike if are_cells else [number_lines(alike, digits)]
    return list(map("\t".join, zip(*pieces, strict=True)))


def write(
    path: Path,
    header: Sequence[str],
    chunks: Iterable[Sequence[np.ndarray | list]],
    digits: int = DIGITS,
) -> int:
    """Returns the number of rows."""
    n_rows = 0
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write("\t".join(header) + "\n")
        for columns in chunks:
            file.write("\n".join([*rows(columns, digits), ""]))
            n_rows += len(columns[0])
    return n_rows

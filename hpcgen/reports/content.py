"""The input of a report, which is an analysis's results, and the parts that a report is made of."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

SHOWN_ROWS = 15  # how many of the best rows a table on the page shows


class TableReader(Protocol):
    """Returns the table in the result file with a suffix, or n_rows rows from first_row."""

    def __call__(
        self, suffix: str, n_rows: int | None = None, first_row: int = 0
    ) -> pd.DataFrame: ...


@dataclass(frozen=True)
class Results:
    """The result files of one analysis, which share a prefix and are known by their suffixes."""

    summary: dict[str, Any]  # the content of the .json file
    plots: dict[str, np.ndarray]  # the arrays in the .plots.h5 file, or none if it does not exist
    has: Callable[[str], bool]  # returns whether there is a file with this suffix
    table: TableReader
    column: Callable[[str], Iterator[np.ndarray]]  # yields a column of the main table, in pieces


@dataclass(frozen=True)
class Section:
    """A heading and a line of plain text for each paragraph. A figure and a table may follow."""

    title: str
    text: str
    figure: tuple[str, Figure] | None = None  # a name and a figure, saved as PREFIX.name.png
    table: pd.DataFrame | None = None
    is_warning: bool = False


@dataclass(frozen=True)
class Report:
    """The content of a page: a title, a row of headline values, and the sections in order."""

    title: str
    headlines: dict[str, object]  # values by their labels; those that are None are left out
    sections: list[Section]

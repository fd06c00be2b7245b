"""What a report is made from, and what it is made of."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

SHOWN_ROWS = 15


class TableReader(Protocol):
    def __call__(self, suffix: str, n_rows: int | None = None) -> pd.DataFrame: ...


@dataclass(frozen=True)
class Results:
    summary: dict[str, Any]
    plots: dict[str, np.ndarray]  # empty if there is no such file
    has: Callable[[str], bool]  # a file with this suffix
    table: TableReader
    column: Callable[[str], Iterator[np.ndarray]]  # of the main table, in pieces


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    figure: tuple[str, Figure] | None = None  # with the name of its file
    table: pd.DataFrame | None = None
    is_warning: bool = False


@dataclass(frozen=True)
class Report:
    title: str
    headlines: dict[str, object]  # those that are None are left out
    sections: list[Section]

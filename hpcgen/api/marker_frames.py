"""DataFrames of genotypes that hold more than numbers of copies: names, a map, or letters."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from hpcgen.io.markers import headings
from hpcgen.io.markers.headings import says


def with_names_as_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a table whose names are its index, if they were its first column."""
    first = frame.iloc[:, :1].select_dtypes(exclude=["number", "bool"])
    if first.empty or not isinstance(frame.index, pd.RangeIndex):
        return frame
    names = first.iloc[:, 0]
    if not names.is_unique or pd.to_numeric(names, errors="coerce").notna().all():
        return frame
    return frame.iloc[:, 1:].set_axis(pd.Index(names))


def split_map(
    frame: pd.DataFrame, ignored: Collection[str]
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return a table without its chromosomes and positions, and those as a map if it has any."""
    names = ["" if name in ignored else name for name in map(str, frame.columns)]
    is_chromosome = np.array([says(headings.CHROMOSOME, name) for name in names], bool)
    if not is_chromosome.any():
        return frame, None
    is_position = np.array([says(headings.POSITION, name) for name in names], bool)
    is_of_map = is_chromosome | is_position
    sites = frame.loc[:, is_of_map].reset_index(drop=True)
    sites.insert(0, "marker", list(map(str, frame.index)))
    return frame.loc[:, ~is_of_map], sites if is_position.any() else sites.assign(pos=None)


def has_words(values: Any) -> bool:
    """Return whether a DataFrame or a two-dimensional array has text that is not numbers."""
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind in "UO":
        values = pd.DataFrame(values)
    if not isinstance(values, pd.DataFrame):
        return False
    try:
        values.select_dtypes(exclude=["number", "bool"]).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        return True
    return False

"""Our result tables as pandas has them, with every name as the text that the user gave."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from hpcgen.errors import InputError
from hpcgen.io import tsv
from hpcgen.io.text import reading

_TEXT_COLUMN = re.compile(
    r"TRAIT|[FI]ID|"
    r"(CHR|ID|ALLELE)\d?|A[12](_\d)?|COMPONENT|LEFT_OUT|FOLD|FEATURE|VERDICT|CONDITIONED_ON"
)
_ROWS_AT_ONCE = 2**20


def read(path: Path, n_rows: int | None = None, first_row: int = 0) -> pd.DataFrame:
    """Return a result table, or n_rows of it. NA is a missing value only among numbers."""
    with _reading(path):
        header = pd.read_csv(path, sep="\t", nrows=0).columns
        text_columns = list(filter(_TEXT_COLUMN.fullmatch, header))
        number_columns = [name for name in header if name not in text_columns]
        table = pd.read_csv(
            path,
            sep="\t",
            names=header,
            skiprows=1 + first_row,
            nrows=n_rows,
            dtype=dict.fromkeys(text_columns, str),
            keep_default_na=False,
            na_values=dict.fromkeys(number_columns, "NA"),
        )
        for name in number_columns:
            table[name] = pd.to_numeric(table[name])

    # Take off the ' that keeps a spreadsheet from running a name as a formula.
    for name in text_columns:
        may_be_inert = table[name].str.startswith("'")
        if may_be_inert.any():
            table.loc[may_be_inert, name] = table.loc[may_be_inert, name].map(tsv.original)
    return table


def column(path: Path, name: str) -> Iterator[np.ndarray]:
    """Yield a result table's column of numbers in pieces, as float64."""
    with (
        _reading(path),
        pd.read_csv(path, sep="\t", usecols=[name], dtype=float, chunksize=_ROWS_AT_ONCE) as pieces,
    ):
        yield from (piece[name].to_numpy() for piece in pieces)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn any failure to read or to parse a result table into an InputError."""
    with reading(path):
        try:
            yield
        except ValueError as error:
            raise InputError(
                f"{path} is not as hpcgen wrote it. Move it away, and run the analysis again."
            ) from error

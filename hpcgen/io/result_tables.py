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

_NAMES = re.compile(r"(CHR|ID|ALLELE)\d?|A[12](_\d)?|COMPONENT|LEFT_OUT|FOLD|FEATURE")
_ROWS_AT_ONCE = 2**20


def read(path: Path, n_rows: int | None = None) -> pd.DataFrame:
    with _reading(path):
        header = pd.read_csv(path, sep="\t", nrows=0).columns
        names = list(filter(_NAMES.fullmatch, header))
        numbers = {name: "NA" for name in header if name not in names}
        table = pd.read_csv(
            path,
            sep="\t",
            nrows=n_rows,
            dtype=dict.fromkeys(names, str),
            keep_default_na=False,
            na_values=numbers,
        )
        for name in numbers:
            table[name] = pd.to_numeric(table[name])
    for name in names:
        if (may_be_inert := table[name].str.startswith("'")).any():
            table.loc[may_be_inert, name] = table.loc[may_be_inert, name].map(tsv.original)
    return table


def column(path: Path, name: str) -> Iterator[np.ndarray]:
    """One of numbers, in pieces."""
    with (
        _reading(path),
        pd.read_csv(path, sep="\t", usecols=[name], dtype=float, chunksize=_ROWS_AT_ONCE) as pieces,
    ):
        yield from (piece[name].to_numpy() for piece in pieces)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    with reading(path):
        try:
            yield
        except ValueError as error:
            raise InputError(
                f"{path} is not as hpcgen wrote it. Run the analysis again."
            ) from error

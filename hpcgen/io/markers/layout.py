"""Where a table has its calls, its names and its map."""

import enum
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import tables
from hpcgen.io.markers.headings import Field, Labels
from hpcgen.io.text import quoted, quoted_list

ROWS = "rows"
COLUMNS = "columns"


class Dialect(enum.Enum):
    """The program whose conventions a table follows. The values are worded for the log."""

    PLAIN = "a table of genotypes"
    HAPMAP = "HapMap"
    RAW = "PLINK's .raw"
    TRAW = "PLINK's .traw"
    CROSS = "a cross of R/qtl"
    TASSEL = "TASSEL's table of markers"
    FLAPJACK = "Flapjack's genotypes"


@dataclass(frozen=True)
class Layout:
    """A table whose header has been understood, and whose rows have yet to be read."""

    dialect: Dialect
    table: tables.Table  # the rows of calls
    call_columns: np.ndarray  # their indices
    column_labels: Labels  # of those columns, from the header and any rows below it
    label_columns: dict[Field, int]  # the indices of the columns that label the rows
    samples_in: str | None = None  # ROWS or COLUMNS, if the dialect or a map settles that
    corner: str = ""  # the heading over the rows' names
    position_heading: str = ""
    left_out: list[str] = field(default_factory=list)  # the headings of what is not used
    trait_name: str | None = None  # of the trait that the labels hold

    def first_labels(self, field: Field) -> list[str]:
        """Return a label of the first few rows, or nothing if the rows have no such label."""
        if field not in self.label_columns:
            return []
        column = self.label_columns[field]
        return [cells[column] for cells in self.table.head if column < len(cells)]


def no_such_trait(path: Path, name: str, traits: list[str]) -> InputError:
    """Return the error for a --pheno-name that is not among the traits of a table of genotypes."""
    if traits:
        return InputError(
            f"{path} has no trait called {quoted(name)}. Give --pheno-name one of "
            f"{quoted_list(traits, 10)}."
        )
    return InputError(
        f"{path} has no trait called {quoted(name)}. Give the table that has it to --pheno."
    )

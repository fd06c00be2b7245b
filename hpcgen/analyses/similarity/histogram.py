"""PREFIX.histogram.tsv, from the counts of a search."""

from typing import NamedTuple

import numpy as np

from hpcgen.jobs import Counts
from hpcgen.methods.similarity.metrics import BINS_PER_UNIT
from hpcgen.methods.similarity.recording import HISTOGRAM
from hpcgen.run.results import Results

SUFFIX = ".histogram.tsv"


class Shape(NamedTuple):
    columns: list[str]
    n_bins: int
    lowest: float = 0.0  # the first bin's lower edge


def write(results: Results, shape: Shape, counts: Counts) -> None:
    """Add the table as CoMet has it: each bin's lower edge, with three decimals, and its counts."""
    header = ["min", *shape.columns]
    columns = counts.array(HISTOGRAM, len(shape.columns) * shape.n_bins).reshape(-1, shape.n_bins)
    edges = (np.arange(shape.n_bins) + shape.lowest * BINS_PER_UNIT) / BINS_PER_UNIT
    # As text, since a count may pass 2**53, beyond which the printer of numbers rounds.
    printed_counts = [list(map(str, column)) for column in columns.tolist()]
    results.add_table(SUFFIX, header, [[[f"{edge:.3f}" for edge in edges], *printed_counts]])
    if results.is_returned:
        results.return_table(SUFFIX, header, [[edges, *columns]])

"""PREFIX.histogram.tsv, from the counts in a search's tally."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcgen.io import tsv
from hpcgen.methods.similarity.metrics import BINS_PER_UNIT
from hpcgen.methods.similarity.search import HISTOGRAM

SUFFIX = ".histogram.tsv"


class Shape(NamedTuple):
    columns: list[str]
    n_bins: int


def write(path: Path, shape: Shape, tally: Counter[str]) -> None:
    """As CoMet's: each bin's lower edge, and its counts."""
    places = np.arange(len(shape.columns) * shape.n_bins).reshape(-1, shape.n_bins).tolist()
    counts = [[str(tally[f"{HISTOGRAM}{at}"]) for at in column] for column in places]
    edges = [f"{at / BINS_PER_UNIT:.3f}" for at in range(shape.n_bins)]
    tsv.write(path, ["min", *shape.columns], [[edges, *counts]])

"""Tables and samples for the tests of traits and covariates."""

from pathlib import Path

import numpy as np

from hpcgen.io.genotypes import TEXT, SampleInfo, Samples
from hpcgen.io.text import TextInMemory


def samples(iids, fids=None):
    """Return genotyped samples, which have no FIDs unless some are given."""
    blank = np.full(len(iids), "", TEXT)
    families = blank if fids is None else np.array(fids, TEXT)
    return SampleInfo(Samples(families, np.array(iids, TEXT), blank, blank), Path("genotypes"))


def numbered(n, prefix="s", first=0):
    return samples([f"{prefix}{i}" for i in range(first, first + n)])


def text(content, name="table"):
    """Return a table that is written with | for line ends."""
    return TextInMemory(name, content.replace("|", "\n").encode())


def table(name="table", separator="\t", **columns):
    """Return a table of these columns, for the samples s0, s1 and so on."""
    rows = [(f"s{i}", *row) for i, row in enumerate(zip(*columns.values(), strict=True))]
    lines = (separator.join(map(str, row)) for row in [("IID", *columns), *rows])
    return text("|".join(lines), name)

"""Lists of samples (--keep, --remove) and of variants (--extract, --exclude)."""

from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import tables
from hpcgen.io.genotypes import BATCH_LINES, Roster
from hpcgen.io.sample_tables import SampleTable


def listed_samples(path: Path, roster: Roster, must_match: bool) -> np.ndarray:
    """A bool for each sample. The list has FID, IID and any further columns, or IIDs alone."""
    listed = np.zeros(len(roster.samples), bool)
    table = SampleTable.open(path, n_values=0, may_be_empty=not must_match)
    rows = [cells for _, cells in table.table.rows(n_needed=1 + max(table.iid, table.fid or 0))]
    fids = ["" if table.fid is None else cells[table.fid] for cells in rows]
    places = table.match(fids, [cells[table.iid] for cells in rows], roster, must_match)
    listed[[place for place in places if place is not None]] = True
    return listed


def listed_variants(path: Path, ids: np.ndarray, is_one_set: bool = False) -> np.ndarray:
    """A bool for each of ids. As in PLINK, every word of the list may be an ID."""
    table = tables.open_table(path, lambda cells: False, may_be_empty=True)
    words: set[str] = set()
    n_sets = 0
    cells: dict[str, list[str]] = {}  # of lines with a separator, which may be part of one ID
    for _, line in table.lines():
        words.update(own := tables.split(line, tables.SPACES))
        n_sets += own.count("END")
        if is_one_set and n_sets > 1:
            raise InputError(f"{path} holds several of PLINK's sets. Give each a file of its own.")
        if table.separator != tables.SPACES and table.separator in line:
            cells[line.strip()] = tables.split(line, table.separator)
    if cells:
        for whole in ids[_among(ids, set(cells))].tolist():
            cells.pop(whole, None)
        words.update(*cells.values())
    return _among(ids, words)


def _among(ids: np.ndarray, words: set[str]) -> np.ndarray:
    batches = (
        ids[start : start + BATCH_LINES].tolist() for start in range(0, len(ids), BATCH_LINES)
    )
    return np.fromiter((name in words for batch in batches for name in batch), bool, len(ids))

"""Lists of samples (--keep, --remove), of variants (--extract, --exclude) and of pairs."""

import array
import logging
from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import kinship, limits, tables
from hpcgen.io.genotypes import BATCH_LINES, SampleInfo
from hpcgen.io.sample_tables import SampleTable, match
from hpcgen.io.text import quoted

log = logging.getLogger(__name__)

_PAIR_COLUMNS = ("ID1", "ID2"), ("SNP1", "SNP2"), ("VARIANT1", "VARIANT2")
_REPEATED = -1


def sample_ids(
    path: Path, sample_info: SampleInfo, may_be_empty: bool = False
) -> tuple[list[str], list[str]]:
    """Return the FIDs and IIDs of a list that has both and any further columns, or IIDs alone."""
    if isinstance(path, Path) and (ids := kinship.read_samples(path, sample_info.samples)):
        return ids
    table = SampleTable.open(path, n_values=0, may_be_empty=may_be_empty)
    n_needed = 1 + max(table.iid, table.fid or 0)
    rows = [cells[:n_needed] for _, cells in table.table.rows(n_needed)]
    fids = ["" if table.fid is None else cells[table.fid] for cells in rows]
    return fids, [cells[table.iid] for cells in rows]


def listed_samples(path: Path, sample_info: SampleInfo, must_match: bool) -> np.ndarray:
    """Return a bool for each genotyped sample, which says whether the list has it."""
    listed = np.zeros(len(sample_info.samples), bool)
    fids, iids = sample_ids(path, sample_info, may_be_empty=not must_match)
    places = match(path, fids, iids, sample_info, must_match)
    listed[[place for place in places if place is not None]] = True
    return listed


def listed_variants(path: Path, ids: np.ndarray, is_one_set: bool = False) -> np.ndarray:
    """A bool for each of ids. As in PLINK, every word of the list may be an ID.

    But a line that is an ID with a space, or has one as a cell, is not cut at its spaces.
    """
    spaced = set(ids[np.strings.find(ids, " ") >= 0].tolist())
    table = tables.open_table(
        path, lambda cells: False, may_be_empty=True, limits=limits.VARIANT_LIST
    )
    words: set[str] = set()
    n_sets, known = 0, set(ids.tolist() if spaced else ())  # emptied after one warning
    cells: dict[str, list[str]] = {}  # of lines with a separator, which may be part of one ID
    for number, line in table.lines():
        if spaced and (own := _cells_with(spaced, line)):
            words.update(own)
            continue
        words.update(own := tables.split(line, tables.SPACES))
        if known and '"' not in line and (word := _word_of_unknown(known, line, table.separator)):
            log.warning(
                f"{path}, line {number} is no known ID as a whole, so its word {quoted(word)} is "
                "taken for one. Put quotes around IDs that hold a space, here and on later lines."
            )
            known.clear()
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


def listed_pairs(path: Path, ids: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each pair once, as ascending places among ids; and an unknown ID of each of the other rows.

    The list has the columns ID1 and ID2, or PLINK's SNP1 and SNP2, or is two IDs to a line.
    """

    places = dict[str, int]()
    for place, name in enumerate(ids.tolist()):
        places[name] = _REPEATED if name in places else place

    def columns(cells: list[str]) -> list[int]:
        names = [] if len(cells) == 2 and cells[0] in places else [cell.upper() for cell in cells]
        known = (own for own in _PAIR_COLUMNS if set(own) <= set(names))
        return list(map(names.index, next(known, ())))

    table = tables.open_table(
        path, lambda cells: bool(columns(cells)), usual_width=2, limits=limits.VARIANT_LIST
    )
    if "ID3" in (table.header or ()) or (not table.header and table.width != 2):
        raise InputError(
            f"{path} is not a list of pairs. Give two IDs to a line, or columns ID1 and ID2. "
            "Separate IDs that hold spaces by a tab."
        )
    wanted = columns(table.header) if table.header else [0, 1]
    found, unknown = array.array("q"), list[str]()
    for line, cells in table.rows():
        names = [cells[i] if cells[i] in places else cells[i].removeprefix("'") for i in wanted]
        if absent := [name for name in names if name not in places]:
            unknown.append(absent[0])
            continue
        first, second = sorted(map(places.__getitem__, names))
        if first in (_REPEATED, second):
            why = "with itself" if first >= 0 else "whose ID several have"
            name = quoted(min(names, key=places.__getitem__))
            raise InputError(
                f"{path}, line {line} pairs a variant {why}: {name}. Remove that line."
            )
        found.append(first << 32 | second)
    keys = np.unique(np.frombuffer(found, np.int64))
    return np.column_stack([keys >> 32, keys & 2**32 - 1]).astype(np.int32), unknown


def _cells_with(names: set[str], line: str) -> list[str]:
    """The cells of the line, however it must be split for one of them to be among names."""
    ways = [[line.strip()], *(tables.split(line, own) for own in tables.SEPARATORS)]
    return next((cells for cells in ways if not names.isdisjoint(cells)), [])


def _word_of_unknown(known: set[str], line: str, separator: str) -> str | None:
    """A known ID that may be a mere part of an unknown one with spaces."""
    for cell in [line] if separator == tables.SPACES else tables.split(line, separator):
        words = tables.split(cell, tables.SPACES)
        if not known.issuperset(words) and not known.isdisjoint(words):
            return next(filter(known.__contains__, words))
    return None


def _among(ids: np.ndarray, words: set[str]) -> np.ndarray:
    batches = (
        ids[start : start + BATCH_LINES].tolist() for start in range(0, len(ids), BATCH_LINES)
    )
    return np.fromiter((name in words for batch in batches for name in batch), bool, len(ids))

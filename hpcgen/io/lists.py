"""Lists of samples (--keep, --remove), of variants (--extract, --exclude) and of pairs."""

import array
import itertools
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import kinship, limits, ranges, tables
from hpcgen.io.genotypes import SampleInfo, python_strings
from hpcgen.io.sample_tables import SampleTable, match
from hpcgen.io.text import TextSource, quoted

log = logging.getLogger(__name__)

_PAIR_COLUMNS = ("ID1", "ID2"), ("SNP1", "SNP2"), ("VARIANT1", "VARIANT2")
_ALLELE_COLUMNS = "A1_1", "A2_1", "A1_2", "A2_2"
_REPEATED = -1  # stands for the index of an ID that several variants have
_HEAD_LINES = 60  # of a list of variants, which tell ranges from IDs


def sample_ids(
    path: TextSource, sample_info: SampleInfo, may_be_empty: bool = False
) -> tuple[list[str], list[str]]:
    """Return the FIDs and IIDs of a list that has both and any further columns, or IIDs alone."""
    if isinstance(path, Path):
        kinship_ids = kinship.read_samples(path, sample_info.samples)
        if kinship_ids:
            return kinship_ids
    table = SampleTable.open(path, 0, may_be_empty, sample_info)
    rows = list(table.table.rows(1))

    # One column of IDs that hold spaces is not cut at them.
    if table.table.separator == tables.SPACES:
        known = set(sample_info.samples.iid.tolist())
        if any(" ".join(cells) in known for _, cells in rows if len(cells) > 1):
            return [""] * len(rows), [" ".join(cells) for _, cells in rows]

    if not table.table.header and _has_iids_side_by_side(path, rows, sample_info):
        iids = [cell for _, cells in rows for cell in cells if cell]
        log.info("%s has several IIDs to a line, and no FIDs.", path)
        return [""] * len(iids), iids

    # With no header, numbers before a second column are FIDs, even if some samples have such IIDs.
    has_two_columns = not table.table.header and table.table.width > 1
    if has_two_columns and all(cells[0].isdecimal() for _, cells in rows):
        table = SampleTable(table.table, fid=0, iid=1)

    for line, cells in rows:
        if len(cells) <= max(table.iid, table.fid or 0):
            raise InputError(
                f"{path}, line {line} has too few fields to name a sample. Give its FID and IID "
                "as the other lines do."
            )
    fids = ["" if table.fid is None else cells[table.fid] for _, cells in rows]
    return fids, [cells[table.iid] for _, cells in rows]


def _has_iids_side_by_side(
    path: TextSource, rows: list[tables.Row], sample_info: SampleInfo
) -> bool:
    """Return whether a list is like s1,s2,s3, and not FID, IID and more. Raise if in doubt.

    Most of its cells are then IIDs, none recurs, and no line begins with a sample's FID and IID.
    """
    width = max((len(tables.trimmed(cells)) for _, cells in rows), default=0)
    cells = [cell for _, row in rows for cell in row if cell]
    if width < 2 or len(set(cells)) < len(cells):
        return False
    fids, iids = sample_info.samples.fid.tolist(), sample_info.samples.iid.tolist()
    if 2 * len(set(cells).intersection(iids)) <= len(cells):
        return False
    if not {tuple(row[:2]) for _, row in rows}.isdisjoint(zip(fids, iids, strict=True)):
        return False

    # An FID may equal an IID by chance if it is a number, and an unknown IID looks like an FID.
    firsts = {row[0] for _, row in rows}
    if not firsts.isdisjoint(iids) and not all(map(str.isdecimal, firsts)):
        return True
    if len(rows) == 1 and width > 2:
        raise InputError(
            f"{path}, line {rows[0][0]} could be several IIDs, or one sample's FID, IID and more. "
            "Give each IID a line of its own, with nothing else."
        )
    return False


def listed_samples(path: TextSource, sample_info: SampleInfo, must_match: bool) -> np.ndarray:
    """Return a bool for each genotyped sample, which says whether the list has it."""
    fids, iids = sample_ids(path, sample_info, may_be_empty=not must_match)
    indices = match(path, fids, iids, sample_info, must_match)
    is_listed = np.zeros(len(sample_info.samples), bool)
    is_listed[[index for index in indices if index is not None]] = True
    return is_listed


class ListedVariants(NamedTuple):
    """The variants that a list chooses."""

    is_listed: np.ndarray  # a bool for each variant
    are_ranges: bool  # whether the list holds ranges, and not IDs


def listed_variants(path: TextSource, ids: np.ndarray, is_one_set: bool = False) -> np.ndarray:
    """Return a bool for each of ids, which have no positions, that says whether a list has it."""
    return read_variants(path, ids, None, is_one_set).is_listed


def read_variants(
    path: TextSource, ids: np.ndarray, loci: ranges.Loci | None, is_one_set: bool = False
) -> ListedVariants:
    """Read a list of IDs or of ranges. If is_one_set, several of PLINK's sets are refused."""
    table = tables.open_table(
        path, lambda cells: False, may_be_empty=True, limits=limits.VARIANT_LIST
    )
    unread = table.lines()
    head = list(itertools.islice(unread, _HEAD_LINES))
    lines = itertools.chain(head, unread)
    layout = ranges.find_layout(path, head, ids, loci)
    if not layout:
        is_listed = _listed_ids(table, lines, ids, is_one_set)
        if loci and not is_listed.any():
            ranges.refuse_named_ranges(path, head)
        return ListedVariants(is_listed, are_ranges=False)

    is_listed = ranges.variants_in(path, lines, layout, loci)
    words = {word for _, line in head for word in tables.split(line, table.separator)}
    if not is_listed.any() and words <= set(ids[_is_among(ids, words)].tolist()):
        raise InputError(
            f"{path} reads as ranges (chromosome, start, end) that hold no variant, and its "
            "numbers are also IDs. If it lists IDs, give each a line of its own."
        )
    return ListedVariants(is_listed, are_ranges=True)


def _listed_ids(
    table: tables.Table, lines: Iterable[tables.Line], ids: np.ndarray, is_one_set: bool
) -> np.ndarray:
    """Return a bool for each of ids, which says whether the lines of a table have it.

    As in PLINK, every word of the list may be an ID. But a line that is an ID with a space, or has
    one as a cell, is not cut at its spaces.
    """
    path = table.path
    spaced_ids = set(ids[np.strings.find(ids, " ") >= 0].tolist())
    # Where IDs have spaces, a word of an unknown ID may be taken for another ID. Warn of that once.
    may_warn = bool(spaced_ids)
    known_ids = set(ids.tolist()) if may_warn else set()

    listed: set[str] = set()
    cells_by_line: dict[str, list[str]] = {}  # of the lines that hold the table's separator
    n_sets = 0
    for number, line in lines:
        if spaced_ids:
            cells = _cells_with(spaced_ids, line)
            if cells:
                listed.update(cells)
                continue

        words = tables.split(line, tables.SPACES)
        listed.update(words)
        if may_warn and '"' not in line:
            word = _word_of_unknown_id(known_ids, line, table.separator)
            if word:
                log.warning(
                    f"{path}, line {number} is no known ID as a whole, so its word {quoted(word)} "
                    "is taken for one. Put quotes around IDs that hold a space, here and on later "
                    "lines."
                )
                may_warn = False
        n_sets += words.count("END")
        if is_one_set and n_sets > 1:
            raise InputError(f"{path} holds several of PLINK's sets. Give each a file of its own.")
        if table.separator != tables.SPACES and table.separator in line:
            cells_by_line[line.strip()] = tables.split(line, table.separator)

    # A line's cells may be IDs too, unless the separator is part of an ID, as in rs1;rs2.
    if cells_by_line:
        for whole_line in ids[_is_among(ids, set(cells_by_line))].tolist():
            cells_by_line.pop(whole_line, None)
        listed.update(*cells_by_line.values())
    return _is_among(ids, listed)


class ListedPairs(NamedTuple):
    """The distinct pairs of a list."""

    pairs: np.ndarray  # int32 (pairs, 2): indices into the known IDs, the lower first, and sorted
    unknown_ids: list[str]  # one from each of the other pairs
    alleles: dict[int, tuple[str, str]]  # A1 and A2 by index, if the list has them
    signs: np.ndarray  # int8 (pairs,): of BETA for those alleles, or 0 if the list lacks either


def listed_pairs(path: TextSource, ids: np.ndarray) -> ListedPairs:
    """Read a list with the columns ID1 and ID2, or PLINK's SNP1 and SNP2, or two IDs to a line."""
    index_of: dict[str, int] = {}
    for index, name in enumerate(ids.tolist()):
        index_of[name] = _REPEATED if name in index_of else index

    def is_header(cells: list[str]) -> bool:
        return bool(_pair_columns(cells, index_of))

    table = tables.open_table(path, is_header, usual_width=2, limits=limits.VARIANT_LIST)
    has_pairs = "ID3" not in map(str.upper, table.header) if table.header else table.width == 2
    if not has_pairs:
        raise InputError(
            f"{path} is not a list of pairs. Give two IDs to a line, or columns ID1 and ID2. "
            "Separate IDs that hold spaces by a tab."
        )
    columns = _pair_columns(table.header, index_of) if table.header else [0, 1]
    header = [name.upper() for name in table.header or ()]
    has_alleles = set(_ALLELE_COLUMNS) <= set(header)
    allele_columns = [header.index(name) for name in _ALLELE_COLUMNS if has_alleles]

    keys = array.array("q")  # a pair's lower index is in the high 32 bits, and the other in the low
    signs = array.array("b")
    unknown_ids: dict[frozenset[str], str] = {}
    alleles: dict[int, tuple[str, str]] = {}
    for line, cells in table.rows():
        # Our result tables put ' before an ID that a spreadsheet would take for a formula.
        names = [cells[i] if cells[i] in index_of else cells[i].removeprefix("'") for i in columns]
        absent = [name for name in names if name not in index_of]
        if absent:
            unknown_ids.setdefault(frozenset(names), absent[0])
            continue
        first, second = sorted(map(index_of.__getitem__, names))
        if first in (_REPEATED, second):
            name = quoted(min(names, key=index_of.__getitem__))
            if first == _REPEATED:
                raise InputError(
                    f"{path}, line {line} pairs a variant whose ID several have: {name}. Give "
                    "those variants IDs of their own, in the genotypes and in this list."
                )
            raise InputError(
                f"{path}, line {line} pairs a variant with itself: {name}. Remove that line."
            )
        keys.append(first << 32 | second)
        sign = _sign_of(cells[header.index("BETA")]) if has_alleles and "BETA" in header else 0
        for name, a1, a2 in zip(names, allele_columns[::2], allele_columns[1::2], strict=False):
            # A list that joins several results may count both alleles. Its first row decides.
            if alleles.setdefault(index_of[name], (cells[a1], cells[a2]))[0] != cells[a1]:
                sign = -sign
        signs.append(sign)

    distinct, first_rows = np.unique(np.frombuffer(keys, np.int64), return_index=True)
    pairs = np.column_stack([distinct >> 32, distinct & 0xFFFFFFFF]).astype(np.int32)
    pair_signs = np.frombuffer(signs, np.int8)[first_rows]
    return ListedPairs(pairs, list(unknown_ids.values()), alleles, pair_signs)


def _sign_of(cell: str) -> int:
    """Return the sign of a number as text, whatever its decimal mark, or 0 if it is no number."""
    if not any(digit in cell for digit in "123456789"):
        return 0
    return -1 if cell.startswith(("-", "\N{MINUS SIGN}")) else 1


def _pair_columns(cells: list[str], index_of: dict[str, int]) -> list[int]:
    """Return the indices of the two columns of IDs if these cells are a header, or else none."""
    if len(cells) == 2 and cells[0] in index_of:
        return []  # a pair, whose variants may well be called SNP1 and SNP2
    names = [cell.upper() for cell in cells]
    for first, second in _PAIR_COLUMNS:
        if first in names and second in names:
            return [names.index(first), names.index(second)]
    return []


def _cells_with(ids: set[str], line: str) -> list[str]:
    """Return a line's cells, split so that one of them is among ids, or none if no way does so."""
    splits = [[line.strip()], *(tables.split(line, separator) for separator in tables.SEPARATORS)]
    return next((cells for cells in splits if not ids.isdisjoint(cells)), [])


def _word_of_unknown_id(known_ids: set[str], line: str, separator: str) -> str | None:
    """Return a known ID that shares a cell with unknown words, and so may be part of another ID."""
    cells = [line] if separator == tables.SPACES else tables.split(line, separator)
    for cell in cells:
        words = tables.split(cell, tables.SPACES)
        known_words = [word for word in words if word in known_ids]
        if 0 < len(known_words) < len(words):
            return known_words[0]
    return None


def _is_among(ids: np.ndarray, names: set[str]) -> np.ndarray:
    """Return a bool for each of ids, which says whether it is one of names."""
    return np.fromiter(map(names.__contains__, python_strings(ids)), bool, len(ids))

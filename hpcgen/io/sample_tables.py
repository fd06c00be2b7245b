"""Tables with a row for each sample, matched to the genotyped samples by ID."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from hpcgen.errors import InputError
from hpcgen.io import limits, tables
from hpcgen.io.genotypes import SampleInfo
from hpcgen.io.numbers import parse_number
from hpcgen.io.text import TextSource, quoted

log = logging.getLogger(__name__)

PEDIGREE_COLUMNS = frozenset({"FID", "IID", "SID", "PAT", "MAT", "SEX"})

_FAM_PHENOTYPE = 5  # the index of that column in a .fam file

Id = tuple[str, str]  # a sample's FID, which may be empty, and its IID


@dataclass(frozen=True)
class SampleTable:
    """An open table, and the indices of its columns of IDs."""

    table: tables.Table
    fid: int | None
    iid: int

    @classmethod
    def open(cls, path: TextSource, n_values: int, may_be_empty: bool = False) -> "SampleTable":
        """Open a table that should have IDs and at least n_values other columns.

        The header is the line that names IID. With no header, the columns are FID, IID and values,
        or IID and values if the table is too narrow for that.
        """
        table = tables.open_table(
            path,
            lambda cells: "IID" in map(_plain_name, cells),
            may_be_empty=may_be_empty,
            limits=limits.SAMPLE_TABLE,
        )
        if table.header:
            names = [_plain_name(name) for name in table.header]
            return cls(table, names.index("FID") if "FID" in names else None, names.index("IID"))
        if table.width > 1 and _looks_like_header(table.head):
            raise InputError(
                f"The first line of {path} looks like a header, but does not say which column "
                f"has the samples' IDs. Call that one IID; the first is {quoted(table.head[0][0])}."
            )
        if n_values and _lacks_ids(table):
            raise InputError(
                f"{path} has no IDs, like GEMMA's files, and samples are matched by ID. "
                "Put FID and IID before each row, as the .fam has them, and drop any intercept."
            )
        if table.width >= 2 + n_values:
            return cls(table, fid=0, iid=1)
        return cls(table, fid=None, iid=0)

    def value_column(self, name: str | None, option: str) -> int:
        """Return the index of the column of that name, or with no name, of the first with values.

        option is the one that gave the name, for messages.
        """
        if name is None:
            return self._first_value_column()

        path = self.table.path
        header = self.table.header
        if not header:
            raise InputError(
                f"{path} has no header that names IID, so no column is called {quoted(name)}. "
                f"Add a first line such as `FID IID {name}`, or leave out {option}."
            )
        found = [i for i, cell in enumerate(header) if cell == name]
        if not found:
            found = [i for i, cell in enumerate(header) if cell.lower() == name.lower()]
        if len(found) > 1:
            raise InputError(f"{path} has {len(found)} columns called {quoted(name)}. Rename one.")
        if not found:
            id_columns = self.fid, self.iid
            names = [cell for i, cell in enumerate(header) if cell and i not in id_columns]
            listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
            raise InputError(
                f"{path} has no column {quoted(name)}. Give {option} one of: {listed}."
            )
        return found[0]

    def _first_value_column(self) -> int:
        """Return the index of the first column after the IDs, passing over those of a pedigree."""
        path = self.table.path
        header = self.table.header
        is_fam = not header and str(path).endswith((".fam", ".tfam"))
        if is_fam and self.table.width > _FAM_PHENOTYPE:
            return _FAM_PHENOTYPE

        # Columns before the IDs come next, and those of a pedigree serve only as a last resort.
        after_ids = max(self.iid, self.fid or 0) + 1
        candidates = [*range(after_ids, self.table.width), *range(after_ids)]
        if header:
            candidates = [i for i in candidates if header[i]]
            candidates.sort(key=lambda i: _plain_name(header[i]) in PEDIGREE_COLUMNS)
        for column in candidates:
            if column not in (self.fid, self.iid):
                return column
        raise InputError(f"{path} has IDs but no column of values. Add one after IID.")

    def cells(
        self, columns: list[int], sample_info: SampleInfo
    ) -> list[tuple[int, int, list[str]]]:
        """Return (sample's index, line's number, these columns' cells) for each matched row."""
        fids = []
        iids = []
        rows = []
        for line, cells in self.table.rows():
            fids.append("" if self.fid is None else cells[self.fid])
            iids.append(cells[self.iid])
            rows.append((line, [cells[i] for i in columns]))
        samples = match(self.table.path, fids, iids, sample_info)
        return [
            (sample, line, cells)
            for sample, (line, cells) in zip(samples, rows, strict=True)
            if sample is not None
        ]

    def name(self, column: int) -> str:
        """Return a column's name, or with no header, its number counted from 1."""
        return self.table.header[column] if self.table.header else str(column + 1)


def match(
    path: TextSource,
    fids: Sequence[str],
    iids: Sequence[str],
    sample_info: SampleInfo,
    must_match: bool = True,
) -> list[int | None]:
    """Return the index of the genotyped sample for each row's IDs, or None where there is none.

    The log says how they were matched. If must_match, it is an error that no row matches.
    """
    samples = sample_info.samples
    sample_file = sample_info.sample_file
    sample_ids = list(zip(samples.fid.tolist(), samples.iid.tolist(), strict=True))
    row_ids = list(zip(fids, iids, strict=True))
    way, sample_keys, row_keys = _choose_keys(sample_ids, row_ids)

    # Samples may share a key, as long as no row asks for it.
    index_of: dict[Hashable, int] = {}
    wanted = set(row_keys)
    for index, key in enumerate(sample_keys):
        first = index_of.setdefault(key, index)
        if first != index and key in wanted:
            cure = "Rename one." if sample_ids[index] == sample_ids[first] else "Add a FID column."
            raise InputError(
                f"{sample_file} has the ID {quoted(sample_ids[index][1])} more than once, so its "
                f"row in {path} is ambiguous. {cure}"
            )

    matches = [index_of.get(key) for key in row_keys]
    n_matched = len(set(matches) - {None})
    if must_match and not n_matched:
        if not row_ids:
            raise InputError(f"{path} has no rows. Check that it was written in full.")
        first_row = quoted(" ".join(row_ids[0]).strip())
        first_sample = quoted(" ".join(sample_ids[0]).strip())
        raise InputError(
            f"No sample of {path} matches one of {sample_file}: their first IDs are {first_row} "
            f"and {first_sample}. Use the same IDs, under a header that names the IID column."
        )
    log.log(
        logging.WARNING if "disagree" in way else logging.INFO,
        f"{path}: {n_matched:,} of {len(sample_ids):,} samples matched by {way}; "
        f"rows for other samples: {matches.count(None):,}.",
    )
    return matches


def _choose_keys(
    sample_ids: list[Id], row_ids: list[Id]
) -> tuple[str, Sequence[Hashable], Sequence[Hashable]]:
    """Return the way of matching that finds the most samples, and the samples' and rows' keys."""
    sample_iids = [iid for _, iid in sample_ids]
    row_iids = [iid for _, iid in row_ids]
    samples_have_fid = any(fid for fid, _ in sample_ids)
    rows_have_fid = any(fid for fid, _ in row_ids)

    ways: dict[str, tuple[Sequence[Hashable], Sequence[Hashable]]] = {}
    if samples_have_fid and rows_have_fid:
        ways["FID and IID"] = sample_ids, row_ids
        # The FIDs may be ignored only if neither side needs them to tell its samples apart.
        if len(set(sample_iids)) == len(sample_ids) and len(set(row_iids)) == len(set(row_ids)):
            ways["IID alone, since the FIDs disagree"] = sample_iids, row_iids
    else:
        ways["IID alone, since one side has no FID"] = sample_iids, row_iids
        if rows_have_fid:
            ways["FID_IID"] = sample_iids, [f"{fid}_{iid}" for fid, iid in row_ids]

    def n_shared(way: str) -> int:
        sample_keys, row_keys = ways[way]
        return len(set(sample_keys) & set(row_keys))

    best = max(ways, key=n_shared)  # of equals, the first
    return best, *ways[best]


def _lacks_ids(table: tables.Table) -> bool:
    """Return whether a table with no header is one column, or opens with values or an intercept."""
    first_cells = [row[0] for row in table.head]
    are_decimals = all("." in cell and parse_number(cell) is not None for cell in first_cells)
    is_measurement = are_decimals and len(set(first_cells)) > 1
    # A column of ones could also be the FID of a single family, but then the IIDs would differ.
    n_distinct = len({tuple(row[:2]) for row in table.head})
    is_intercept = set(first_cells) == {"1"} and n_distinct < len(first_cells) / 2
    return table.width == 1 or is_measurement or is_intercept


def _looks_like_header(rows: list[list[str]]) -> bool:
    """Return whether the first row is all words, and one of them is over a column of numbers."""
    if len(rows) < 4 or any(parse_number(cell) is not None for cell in rows[0] if cell):
        return False
    for column in zip(*rows[1:], strict=False):
        if any(column) and all(parse_number(cell) is not None for cell in column):
            return True
    return False


def _plain_name(name: str) -> str:
    """Return a column's name in upper case, without the # that PLINK 2 puts before the first."""
    return name.lstrip("# ").upper()

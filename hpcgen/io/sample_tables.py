"""Tables with a row for each sample, matched to the genotyped samples by ID."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

from hpcgen.errors import InputError
from hpcgen.io import id_columns, sample_layouts, similar_ids, tables
from hpcgen.io.genotypes import SampleInfo
from hpcgen.io.id_columns import ROW_NUMBERS
from hpcgen.io.numbers import is_word
from hpcgen.io.sample_columns import Cells
from hpcgen.io.sample_layouts import (
    TRAIT_ROLES,
    Role,
    column_of,
    is_id_heading,
    plain_name,
)
from hpcgen.io.text import TextSource, quoted

log = logging.getLogger(__name__)

PEDIGREE_COLUMNS = frozenset({"FID", "IID", "SID", "PAT", "MAT", "SEX"})

_FEWEST_REPEATED = 20  # numbers, which do not equal the IDs by chance
_MOST_LISTED = 20  # names of columns in a message

Id = tuple[str, str]  # a sample's FID, which may be empty, and its IID


@dataclass(frozen=True)
class SampleTable:
    """An open table, and the indices of its columns of IDs."""

    table: tables.Table
    fid: int | None
    iid: int  # ROW_NUMBERS if a table of values has no IDs, and neither have the genotypes
    roles: dict[int, Role] = field(default_factory=dict)  # by column, where its format gives them

    @classmethod
    def open(
        cls,
        path: TextSource,
        n_values: int,
        may_be_empty: bool = False,
        sample_info: SampleInfo | None = None,
    ) -> "SampleTable":
        """Open a table that should have IDs and at least n_values other columns.

        The IDs are under IID, or else in the column that matches the samples of sample_info. With
        no header, the columns are FID, IID and values, or IID and values.
        """
        names = id_columns.sample_names(sample_info)
        layout = sample_layouts.read(path, names, may_be_empty)
        fid, iid = id_columns.find(layout, sample_info, names, n_values)
        return cls(layout.table, fid, iid, layout.roles)

    @property
    def is_cross(self) -> bool:
        """Whether it is R/qtl's file of traits and markers."""
        return Role.MARKER in self.roles.values()

    def value_columns(self) -> list[int]:
        """Return the indices of the named columns that are not IDs, markers or the like."""
        columns = [
            i
            for i in range(self.table.width)
            if i not in (self.fid, self.iid)
            and self.name(i)
            and self.roles.get(i) not in (Role.OTHER, Role.MARKER)
            and not self._repeats_ids(i)
        ]
        if not columns:
            raise InputError(
                f"{self.table.path} has IDs but no column of values. Add one, with a heading."
            )
        return columns

    def _repeats_ids(self, column: int) -> bool:
        """Return whether a column has the IDs again, and not numbers that happen to equal them."""
        cells = column_of(self.table.head, column)
        if self.iid == ROW_NUMBERS or cells != column_of(self.table.head, self.iid):
            return False
        # If the column of IDs is not called IID, as with Plant beside Family, a column that equals
        # it in many distinct numbers is taken for a copy too.
        is_by_match = bool(self.table.header) and plain_name(self.name(self.iid)) != "IID"
        are_many = is_by_match and len(set(cells)) >= _FEWEST_REPEATED
        return are_many or is_id_heading(self.name(column)) or any(map(is_word, cells))

    def find_column(self, name: str) -> int | None:
        """Return the index of the column of that name, if there is one.

        Where there is no header, the columns are named by their numbers, counted from 1.
        """
        ids = self.fid, self.iid
        columns = [i for i in range(self.table.width) if self.table.header or i not in ids]
        found = [i for i in columns if self.name(i) == name]
        if not found:
            found = [i for i in columns if self.name(i).lower() == name.lower()]
        if len(found) > 1:
            raise InputError(
                f"{self.table.path} has {len(found)} columns called {quoted(name)}. Rename one."
            )
        return found[0] if found else None

    def value_column(self, name: str | None, option: str) -> int:
        """Return the index of the column of that name, or with no name, of the first trait.

        option is the one that gave the name, for messages.
        """
        column = self._first_trait_column() if name is None else self.find_column(name)
        if column is None:
            raise InputError(self.describe_lack_of(str(name), option))
        return column

    def describe_lack_of(self, name: str, option: str) -> str:
        """Return the message for an option that names a column which the table does not have."""
        path = self.table.path
        if self.table.header:
            return f"{path} has no column {quoted(name)}. Give {option} one of: {self.listing()}."
        return (
            f"{path} has no header, so no column is called {quoted(name)}. Give {option} a "
            f"column's number, one of: {self.listing()}."
        )

    def listing(self) -> str:
        """Return the names of the first columns of values, for a message."""
        names = [self.name(column) for column in self.value_columns()]
        return ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")

    def _first_trait_column(self) -> int:
        """Return the first column that the format calls a trait, or else the first after the IDs.

        Columns before the IDs come next, and those of a pedigree serve only as a last resort. In a
        cross, the IDs may stand anywhere among the traits.
        """
        last_id = -1 if self.is_cross else max(self.iid, self.fid or -1)

        def rank(column: int) -> tuple[bool, bool, bool]:
            name = plain_name(self.name(column))
            is_pedigree = name in PEDIGREE_COLUMNS or (self.is_cross and name == "PGM")
            return self.roles.get(column) not in TRAIT_ROLES, is_pedigree, column < last_id

        return min(self.value_columns(), key=rank)

    def cells(self, columns: list[int], sample_info: SampleInfo) -> list[Cells]:
        """Return the cells of each of these columns, in the rows that match a sample."""
        fids = []
        iids = []
        lines = []
        texts: list[str] = []  # row by row
        for number, (line, cells) in enumerate(self.table.rows(), 1):
            fids.append("" if self.fid is None else cells[self.fid])
            iids.append(str(number) if self.iid == ROW_NUMBERS else cells[self.iid])
            lines.append(line)
            texts += [cells[i] for i in columns]
        if self.is_cross:
            texts = ["NA" if text == "-" else text for text in texts]  # R/qtl's missing code

        matches = match(self.table.path, fids, iids, sample_info)
        is_matched = [sample is not None for sample in matches]
        samples = [sample for sample in matches if sample is not None]
        lines = list(compress(lines, is_matched))
        return [
            Cells(samples, list(compress(texts[k :: len(columns)], is_matched)), lines)
            for k in range(len(columns))
        ]

    def name(self, column: int) -> str:
        """Return a column's name, or with no header, its number counted from 1."""
        return self.table.header[column] if self.table.header else str(column + 1)


class _Way(NamedTuple):
    """A way to match rows to samples: what is compared on each side."""

    description: str
    sample_keys: Sequence[str | Id]
    row_keys: Sequence[str | Id]
    joins_ids: bool = False  # whether an FID and an IID are compared with a single name
    ignores_fids: bool = False  # whether both sides have FIDs, and they are not compared

    def n_shared(self) -> int:
        return len(set(self.sample_keys) & set(self.row_keys))


def match(
    path: TextSource,
    fids: Sequence[str],
    iids: Sequence[str],
    sample_info: SampleInfo,
    must_match: bool = True,
) -> list[int | None]:
    """Return the index of the genotyped sample for each row's IDs, or None where there is none.

    The log says how they were matched. It is an error that a row and a sample are left over whose
    IDs differ only in spelling. If must_match, it is also an error that no row matches.
    """
    samples = sample_info.samples
    sample_file = sample_info.sample_file
    sample_ids = list(zip(samples.fid.tolist(), samples.iid.tolist(), strict=True))
    row_ids = list(zip(fids, iids, strict=True))
    ways = _ways(sample_ids, row_ids)
    way = max(ways, key=_Way.n_shared)  # of equals, the first

    # Samples may share a key, as long as no row asks for it.
    index_of: dict[str | Id, int] = {}
    wanted = set(way.row_keys)
    for index, key in enumerate(way.sample_keys):
        first = index_of.setdefault(key, index)
        if first != index and key in wanted:
            cure = "Rename one." if sample_ids[index] == sample_ids[first] else "Add a FID column."
            raise InputError(
                f"{sample_file} has the ID {quoted(sample_ids[index][1])} more than once, so its "
                f"row in {path} is ambiguous. {cure}"
            )
    matches = [index_of.get(key) for key in way.row_keys]
    n_matched = len(set(matches) - {None})

    # Look for misspelt IDs. Joined IDs resemble others too easily, as 1_1 does 11, so they are
    # compared only if the rows were matched by them, or if no row matched at all.
    has_failed = must_match and not n_matched
    for compared in ways:
        if compared is way or has_failed or not compared.joins_ids:
            _check_leftovers(path, sample_file, compared, matches)
    if has_failed:
        if not row_ids:
            raise InputError(f"{path} has no rows. Check that it was written in full.")
        raise InputError(
            f"No sample of {path} matches one of {sample_file}: their first IDs are "
            f"{quoted(_as_text(row_ids[0]))} and {quoted(_as_text(sample_ids[0]))}. Use the same "
            "IDs in both. In a table, call their column IID."
        )
    log.log(
        logging.WARNING if way.ignores_fids else logging.INFO,
        f"{path}: {n_matched:,} of {len(sample_ids):,} samples matched by {way.description}; "
        f"rows for other samples: {matches.count(None):,}.",
    )
    return matches


def _ways(sample_ids: list[Id], row_ids: list[Id]) -> list[_Way]:
    """Return the ways in which these IDs may be matched, in order of preference."""
    sample_iids = [iid for _, iid in sample_ids]
    row_iids = [iid for _, iid in row_ids]
    samples_have_fid = any(fid for fid, _ in sample_ids)
    rows_have_fid = any(fid for fid, _ in row_ids)

    if samples_have_fid and rows_have_fid:
        ways = [_Way("FID and IID", sample_ids, row_ids)]
        # The FIDs may be ignored only if neither side needs them to tell its samples apart.
        if len(set(sample_iids)) == len(sample_ids) and len(set(row_iids)) == len(set(row_ids)):
            description = "IID alone, since the FIDs disagree"
            ways.append(_Way(description, sample_iids, row_iids, ignores_fids=True))
        return ways

    # PLINK names a sample FID_IID when it writes a VCF or a BGEN, and often the FID is the IID.
    by_iid = _Way("IID alone, since one side has no FID", sample_iids, row_iids)
    if samples_have_fid:
        return [by_iid, _Way("FID_IID", _joined(sample_ids), row_iids, joins_ids=True)]
    return [by_iid, _Way("FID_IID", sample_iids, _joined(row_ids), joins_ids=True)]


def _joined(ids: list[Id]) -> list[str]:
    return [f"{fid or iid}_{iid}" for fid, iid in ids]


def _as_text(key: str | Id) -> str:
    return key if isinstance(key, str) else " ".join(key).strip()


def _check_leftovers(
    path: TextSource, sample_file: TextSource, way: _Way, matches: list[int | None]
) -> None:
    """Raise if a row that matches no sample has nearly the ID of a sample that has no row."""
    matched = set(matches)
    if None not in matched:
        return
    samples = (key for index, key in enumerate(way.sample_keys) if index not in matched)
    rows = (key for key, sample in zip(way.row_keys, matches, strict=True) if sample is None)
    if pair := similar_ids.first_pair(map(_as_text, rows), map(_as_text, samples)):
        row, sample = map(quoted, pair)
        raise InputError(
            f"{path} has the ID {row} where {sample_file} has {sample}. They differ only in case, "
            "punctuation, leading zeros or the X that R adds, and IDs must match exactly. Spell "
            f"all IDs as the genotypes do, or if these are two samples, give {row} a distinct name."
        )

"""Tables with a row per sample, matched to the genotyped samples by ID."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcgen.errors import InputError
from hpcgen.io import limits, tables
from hpcgen.io.genotypes import SampleInfo
from hpcgen.io.numbers import parse_number
from hpcgen.io.text import quoted

log = logging.getLogger(__name__)

PEDIGREE_COLUMNS = frozenset({"FID", "IID", "SID", "PAT", "MAT", "SEX"})


@dataclass(frozen=True)
class SampleTable:
    table: tables.Table
    fid: int | None  # column numbers
    iid: int

    @classmethod
    def open(cls, path: Path, n_values: int, may_be_empty: bool = False) -> "SampleTable":
        """With no header, a table is FID, IID, values; or IID, values if too narrow for that."""
        table = tables.open_table(
            path,
            lambda cells: "IID" in map(_plain, cells),
            may_be_empty=may_be_empty,
            limits=limits.SAMPLE_TABLE,
        )
        if table.header:
            names = [_plain(name) for name in table.header]
            return cls(table, names.index("FID") if "FID" in names else None, names.index("IID"))
        if table.width > 1 and _looks_like_header(table.head):
            raise InputError(
                f"The first line of {path} looks like a header, but does not say which column "
                f"has the samples' IDs. Call that one IID; the first is {quoted(table.head[0][0])}."
            )
        firsts = [row[0] for row in table.head]
        is_measured = all("." in cell and parse_number(cell) is not None for cell in firsts)
        n_distinct = len({tuple(row[:2]) for row in table.head})
        is_intercept = set(firsts) == {"1"} and n_distinct < len(firsts) / 2
        if n_values and (
            table.width == 1 or (is_measured and len(set(firsts)) > 1) or is_intercept
        ):
            raise InputError(
                f"{path} has no IDs, like GEMMA's files, and samples are matched by ID. "
                "Put FID and IID before each row, as the .fam has them, and drop any intercept."
            )
        return cls(table, 0, 1) if table.width >= 2 + n_values else cls(table, None, 0)

    def value_column(self, name: str | None, option: str) -> int:
        """The column of that name, or else the first after the IDs and any pedigree."""
        path, header = self.table.path, self.table.header
        after_ids = max(self.iid, self.fid or 0) + 1
        if (
            name is None
            and not header
            and str(path).endswith((".fam", ".tfam"))
            and self.table.width > 5
        ):
            return 5
        if name is None:
            others = [*range(after_ids, self.table.width), *range(after_ids)]
            others.sort(key=lambda i: bool(header and _plain(header[i]) in PEDIGREE_COLUMNS))
            for i in others:
                if i not in (self.fid, self.iid) and (not header or header[i]):
                    return i
            raise InputError(f"{path} has IDs but no column of values. Add one after IID.")
        if not header:
            raise InputError(
                f"{path} has no header that names IID, so no column is called {quoted(name)}. "
                f"Add a first line such as `FID IID {name}`, or leave out {option}."
            )
        found = [i for i, cell in enumerate(header) if cell == name]
        found = found or [i for i, cell in enumerate(header) if cell.lower() == name.lower()]
        if len(found) > 1:
            raise InputError(f"{path} has {len(found)} columns called {quoted(name)}. Rename one.")
        if not found:
            names = [
                cell for i, cell in enumerate(header) if cell and i not in (self.fid, self.iid)
            ]
            listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
            raise InputError(
                f"{path} has no column {quoted(name)}. Give {option} one of: {listed}."
            )
        return found[0]

    def cells(
        self, columns: list[int], sample_info: SampleInfo
    ) -> list[tuple[int, int, list[str]]]:
        """For each row of a genotyped sample: its number, the line, and these columns' cells."""
        rows = [
            (
                "" if self.fid is None else own[self.fid],
                own[self.iid],
                line,
                [own[i] for i in columns],
            )
            for line, own in self.table.rows()
        ]
        samples = match(
            self.table.path, [row[0] for row in rows], [row[1] for row in rows], sample_info
        )
        return [(s, *row[2:]) for s, row in zip(samples, rows, strict=True) if s is not None]

    def name(self, column: int) -> str:
        return self.table.header[column] if self.table.header else str(column + 1)


def match(
    path: Path,
    fids: Sequence[str],
    iids: Sequence[str],
    sample_info: SampleInfo,
    must_match: bool = True,
) -> list[int | None]:
    """For each row's IDs, the number of its sample; None if it was not genotyped."""
    ours = list(
        zip(sample_info.samples.fid.tolist(), sample_info.samples.iid.tolist(), strict=True)
    )
    theirs = list(zip(fids, iids, strict=True))
    our_iids = [iid for _, iid in ours]
    we_have_fid, they_have_fid = any(fid for fid, _ in ours), any(fids)

    ways: dict[str, tuple[Sequence[Hashable], Sequence[Hashable]]] = {}
    if we_have_fid and they_have_fid:
        ways["FID and IID"] = ours, theirs
        if len(set(our_iids)) == len(ours) and len(set(iids)) == len(set(theirs)):
            ways["IID alone, since the FIDs disagree"] = our_iids, iids
    else:
        ways["IID alone, since one side has no FID"] = our_iids, iids
        if they_have_fid:
            ways["FID_IID"] = our_iids, [f"{fid}_{iid}" for fid, iid in theirs]
    way = max(ways, key=lambda way: len(set(ways[way][0]) & set(ways[way][1])))
    our_keys, their_keys = ways[way]

    source = sample_info.sample_file
    places: dict[Hashable, int] = {}
    wanted = set(their_keys)
    for place, key in enumerate(our_keys):
        if places.setdefault(key, place) != place and key in wanted:
            cure = "Rename one." if ours[place] == ours[places[key]] else "Add a FID column."
            raise InputError(
                f"{source} has the ID {quoted(ours[place][1])} more than once, so its row in "
                f"{path} is ambiguous. {cure}"
            )
    matches = [places.get(key) for key in their_keys]
    n_matched = len(set(matches) - {None})
    if must_match and not n_matched:
        if not theirs:
            raise InputError(f"{path} has no rows. Check that it was written in full.")
        example = quoted(" ".join(theirs[0]).strip())
        raise InputError(
            f"No sample of {path} matches one of {source}: their first IDs are {example} and "
            f"{quoted(' '.join(ours[0]).strip())}. Use the same IDs, under a header that "
            "names the IID column."
        )
    log.log(
        logging.WARNING if "disagree" in way else logging.INFO,
        f"{path}: {n_matched:,} of {len(ours):,} samples matched by {way}; "
        f"rows for other samples: {matches.count(None):,}.",
    )
    return matches


def _looks_like_header(rows: list[list[str]]) -> bool:
    """Whether the first is all words, and one of them stands over a column of numbers."""
    if len(rows) < 4 or any(parse_number(cell) is not None for cell in rows[0] if cell):
        return False
    columns = zip(*rows[1:], strict=False)
    return any(
        all(parse_number(cell) is not None for cell in cells) and any(cells) for cells in columns
    )


def _plain(name: str) -> str:
    return name.lstrip("# ").upper()

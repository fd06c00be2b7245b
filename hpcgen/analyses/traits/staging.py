"""On the root: each trait's finished results, which wait in the checkpoint until all are joined."""

import contextlib
import csv
import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from hpcgen.io import plots, tsv
from hpcgen.io.text import reading
from hpcgen.run.analysis import Analysis
from hpcgen.run.context import RunContext
from hpcgen.run.results import Results
from hpcgen.runtime.arrays import ArrayStore
from hpcgen.runtime.parts import STAGED, PartsFolder
from hpcgen.runtime.phases import table_digest

TRAIT = "TRAIT"

_COPIED_BYTES = 2**22

Tables = dict[str, dict[str, np.ndarray]]  # by suffix and column
Rows = dict[str, list[int]]  # by suffix, the start and the stop of some rows, counted from 0


class _Staging(Results):
    """Takes one trait's results into its folder, and leaves the run's outputs alone."""

    def __init__(self, context: RunContext, drafts: contextlib.ExitStack, folder: Path) -> None:
        super().__init__(context, drafts)
        self.suffixes: list[str] = []
        self._folder = folder

    def draft(self, name: str | Path) -> Path:
        self.suffixes.append(str(name))
        return super().draft(self._folder / f"{STAGED}{name}")


@dataclass(frozen=True)
class Staged:
    """One trait's results."""

    folder: PartsFolder
    facts: dict[str, Any]  # of its summary
    suffixes: list[str]  # of its files
    tables: Tables = field(default_factory=dict)  # for a Python caller
    plotted: dict[str, np.ndarray] = field(default_factory=dict)  # likewise

    @classmethod
    def write(cls, analysis: Analysis, folder: PartsFolder) -> "Staged":
        """Store the results of an analysis that has been computed."""
        context = analysis.context
        with context.stopwatch.timing("write"), contextlib.ExitStack() as drafts:
            results = _Staging(context, drafts, folder.path)
            facts = analysis.write(results)
        staged = cls(folder, facts, results.suffixes, results.outcome.tables, results.outcome.plots)
        if not results.keeps_files:  # so that the run cannot be resumed
            return staged

        if results.is_returned:
            columns = {
                f"{suffix}\t{name}": column.astype(str) if column.dtype == object else column
                for suffix, table in staged.tables.items()
                for name, column in table.items()
            }
            ArrayStore(folder, "tables").write(rank=0, results={0: columns})
        digests = {suffix: table_digest(staged.path(suffix)) for suffix in staged.suffixes}
        folder.write_notes({"facts": facts, "digests": digests})
        return staged

    @classmethod
    def recall(cls, folder: PartsFolder, is_returned: bool) -> "Staged | None":
        """Return what an earlier attempt has stored, if it is all there and as it was written."""
        notes = folder.read_notes()
        if not notes:
            return None
        staged = cls(folder, notes["facts"], list(notes["digests"]))
        for suffix, digest in notes["digests"].items():
            path = staged.path(suffix)
            with reading(path):
                if not path.exists() or table_digest(path) != digest:
                    return None
        if not is_returned:
            return staged

        store = ArrayStore(folder, "tables")
        store.find_tasks(verify=True)
        if not store.shard_of:
            return None
        for key, column in store.read(0).items():
            suffix, name = key.split("\t")
            is_text = column.dtype.kind == "U"
            staged.tables.setdefault(suffix, {})[name] = (
                column.astype(object) if is_text else column
            )
        return staged

    def stored_plots(self) -> dict[str, np.ndarray]:
        has_file = plots.SUFFIX in self.suffixes
        return plots.read_stored(self.path(plots.SUFFIX)) if has_file else self.plotted

    def path(self, suffix: str) -> Path:
        return self.folder.path / f"{STAGED}{suffix}"


def join(context: RunContext, results: Results, traits: dict[str, Staged]) -> dict[str, Rows]:
    """Add each table with the rows of all the traits, in their order, and all their plots.

    Return where each trait's rows are in the tables.
    """
    rows: dict[str, Rows] = {name: {} for name in traits}

    def note_rows(suffix: str, lengths: dict[str, int]) -> None:
        for name, stop in zip(lengths, itertools.accumulate(lengths.values()), strict=True):
            rows[name][suffix] = [stop - lengths[name], stop]

    for suffix in dict.fromkeys(suffix for staged in traits.values() for suffix in staged.suffixes):
        if suffix != plots.SUFFIX:
            paths = {name: it.path(suffix) for name, it in traits.items() if suffix in it.suffixes}
            with results.draft(suffix).open("wb") as file:
                note_rows(suffix, _join_text(context, paths, file))
            results.announce(f"Wrote {context.path(suffix)}.")

    for suffix in dict.fromkeys(suffix for staged in traits.values() for suffix in staged.tables):
        tables = {name: it.tables[suffix] for name, it in traits.items() if suffix in it.tables}
        results.outcome.tables[suffix] = _joined_columns(tables)
        note_rows(suffix, _lengths(tables))

    contents: dict[str, np.ndarray] = {}
    for number, staged in enumerate(traits.values()):
        contents |= {f"{number} {key}": array for key, array in staged.stored_plots().items()}
    if contents or any(plots.SUFFIX in staged.suffixes for staged in traits.values()):
        results.add_plots(contents)
    return rows


def _all_columns(headers: list[list[str]]) -> list[str]:
    """Return every column once, each after the one that it follows where it first appears.

    The traits' columns can differ, as when only some have cases and controls.
    """
    columns: list[str] = []
    for header in headers:
        place = 0
        for name in header:
            if name not in columns:
                columns.insert(place, name)
            place = columns.index(name) + 1
    return columns


def _join_text(context: RunContext, paths: dict[str, Path], out: BinaryIO) -> dict[str, int]:
    """Write the joined table, and return each trait's number of rows."""

    def header_of(path: Path) -> list[str]:
        with reading(path), path.open("rb") as file:
            return file.readline().decode().rstrip("\n").split("\t")

    headers = {name: header_of(path) for name, path in paths.items()}
    columns = _all_columns(list(headers.values()))
    out.write("\t".join([TRAIT, *columns]).encode() + b"\n")
    n_rows = dict.fromkeys(paths, 0)
    for name, path in paths.items():
        label = tsv.text_cells([name])[0].encode() + b"\t"
        for lines in context.until_stopped(_batches(path)):
            if headers[name] != columns:
                lines = _widened(lines, headers[name], columns)
            out.write(label + label.join(lines))
            n_rows[name] += len(lines)
    return n_rows


def _batches(path: Path) -> Iterator[list[bytes]]:
    """Yield the lines of a table's rows, some at a time."""
    with reading(path), path.open("rb") as file:
        file.readline()
        while lines := file.readlines(_COPIED_BYTES):
            yield lines


def _widened(lines: list[bytes], header: list[str], columns: list[str]) -> list[bytes]:
    """Return some lines with NA in the columns that their header lacks."""
    places = [header.index(name) if name in header else None for name in columns]
    widened = []
    for cells in csv.reader(io.StringIO(b"".join(lines).decode()), delimiter="\t"):
        texts = ["NA" if place is None else cells[place] for place in places]
        widened.append("\t".join(tsv.text_cells(texts)).encode() + b"\n")
    return widened


def _lengths(tables: dict[str, dict[str, np.ndarray]]) -> dict[str, int]:
    return {name: len(next(iter(table.values()))) for name, table in tables.items()}


def _joined_columns(tables: dict[str, dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    lengths = _lengths(tables)
    joined = {TRAIT: np.repeat(np.array(list(tables), object), list(lengths.values()))}
    with_rows = [name for name in tables if lengths[name]] or list(tables)
    for column in _all_columns([list(table) for table in tables.values()]):
        pieces = [tables[name].get(column, np.full(lengths[name], np.nan)) for name in with_rows]
        joined[column] = np.concatenate(pieces)
    return joined

"""Where the root puts an analysis's results: into files, a Python caller's memory, or both."""

import contextlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen import storage
from hpcgen.io import plots, tsv
from hpcgen.io.tsv import Column
from hpcgen.kernels.text import DIGITS
from hpcgen.run.context import RunContext

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    """What a run gives its caller. Only the root's is filled."""

    summary: dict[str, Any] = field(default_factory=dict)  # of a dry run, the forecast
    # These are kept only for a launch that returns_results. Tables go by their files' suffixes.
    tables: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    matrices: dict[str, np.ndarray] = field(default_factory=dict)
    plots: dict[str, np.ndarray] = field(default_factory=dict)  # as they are stored


class Results:
    """Files are drafted under hidden names, and none appears until all have been written."""

    def __init__(self, context: RunContext, drafts: contextlib.ExitStack) -> None:
        self.outcome = Outcome()
        self.keeps_files = context.launch.keeps_files
        self.is_returned = context.launch.returns_results
        self._context = context
        self._drafts = drafts
        self._stale_suffixes = [".json"]
        self._notes: list[str] = []

    @classmethod
    @contextlib.contextmanager
    def publishing(cls, context: RunContext) -> Iterator["Results"]:
        """Yield an empty set of results, and at the end move its files into place."""
        with context.stopwatch.timing("write"), contextlib.ExitStack() as drafts:
            results = cls(context, drafts)
            yield results
            context.commit()
            context.keep_other_commands_results()
            for suffix in results._stale_suffixes:
                context.path(suffix).unlink(missing_ok=True)
        for note in results._notes:
            log.info("%s", note)

    def draft(self, name: str | Path) -> Path:
        """Return the temporary name for an output, given its suffix or its whole path."""
        path = self._context.path(name) if isinstance(name, str) else name
        return self._drafts.enter_context(storage.publishing(path))

    def supersede(self, *suffixes: str) -> None:
        """Remove any earlier outputs of these suffixes, whether or not this run writes them."""
        self._stale_suffixes += suffixes

    def announce(self, note: str) -> None:
        """Log a sentence on the files, once they are in place."""
        if self.keeps_files:
            self._notes.append(note)

    def add_table(
        self,
        suffix: str,
        header: Sequence[str],
        chunks: Iterable[Sequence[Column]],
        digits: int = DIGITS,
        draft: Path | None = None,
    ) -> int:
        """Take a table as chunks of columns, and return its number of rows.

        Give a draft if its name is needed before the table is written.
        """
        chunks = self._context.until_stopped(chunks)
        if self.is_returned:
            chunks = list(chunks)
            self.return_table(suffix, header, chunks)
        if self.keeps_files:
            return tsv.write(draft or self.draft(suffix), header, chunks, digits)
        return sum(len(columns[0]) for columns in chunks)

    def return_table(
        self, suffix: str, header: Sequence[str], chunks: Sequence[Sequence[Column]]
    ) -> None:
        """Keep a table for the caller, without writing it."""
        self.outcome.tables[suffix] = {
            name: _joined([columns[index] for columns in chunks])
            for index, name in enumerate(header)
        }

    def add_plots(self, contents: plots.Plots) -> None:
        """Store what a report needs beyond the tables."""
        if self.is_returned:
            self.outcome.plots = plots.as_stored(contents)
        if self.keeps_files:
            plots.write(self.draft(plots.SUFFIX), contents)


def _joined(pieces: list[Column]) -> np.ndarray:
    """Return a whole column, as int64, float64 or an array of Python's strings."""
    if not pieces or isinstance(pieces[0], list):
        return np.array([text for piece in pieces for text in piece], object)
    column = np.concatenate(pieces)
    return column.astype(np.float64 if column.dtype.kind == "f" else np.int64, copy=False)

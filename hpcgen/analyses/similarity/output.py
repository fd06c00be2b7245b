"""On the root: the edge list of hpcgen similarity."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcgen.analyses.similarity import histogram
from hpcgen.analyses.similarity.input import VectorLabels
from hpcgen.analyses.similarity.modules import Network
from hpcgen.analyses.similarity.options import SimilarityOptions
from hpcgen.io.tsv import Column
from hpcgen.kernels.text import DIGITS, MOST_DIGITS
from hpcgen.methods.similarity.metrics import Metric
from hpcgen.methods.similarity.search import Search
from hpcgen.run.results import Results
from hpcgen.runtime import phases
from hpcgen.runtime.findings import Findings
from hpcgen.runtime.parts import PartsFolder

SUFFIXES = ".tsv", histogram.SUFFIX, phases.SUFFIX

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class EdgeList:
    labels: VectorLabels
    options: SimilarityOptions
    metric: Metric

    def row_bytes(self) -> float:
        """Return about how long a printed row is, judged by a hundred of the names."""
        kept = self.labels.kept
        names = self.labels.names(kept[:: 1 + len(kept) // 100]).tolist()
        vector_bytes = 1 + sum(map(len, names)) / len(names)
        if self.options.takes_calls:
            vector_bytes += 2
        return self.options.way * vector_bytes + self._digits + 3

    def write(
        self,
        results: Results,
        job: Search,
        findings: Findings,
        parts: PartsFolder,
        facts: dict[str, Any],
        network: Network | None,
    ) -> int:
        """Add the table, with any histogram and phase's file, and return its number of rows.

        Any network is told of the rows.
        """
        options, metric = self.options, self.metric
        results.supersede(histogram.SUFFIX, phases.SUFFIX)
        shape = None
        if options.histogram:
            shape = histogram.Shape(metric.histogram_columns, metric.n_bins, metric.lowest)
            histogram.write(results, shape, findings.counts)

        with contextlib.ExitStack() as open_files:
            records = findings.records()
            if network:
                records = network.noting(records)
            draft = None
            if options.phase:
                draft = results.draft(".tsv")
                phase_draft = results.draft(phases.SUFFIX)
                phase = open_files.enter_context(
                    phases.PhaseWriter.open(phase_draft, options.phase)
                )
                records = phase.noting_keys(records)
            chunks = self._chunks(records)
            n_rows = results.add_table(".tsv", self._header(), chunks, self._digits, draft)
            if draft:
                more = {"facts": facts, "histogram": shape, "n_tests": job.n_tests}
                phase.finish(parts, options.top, findings.counts, draft, more)
        return n_rows

    @property
    def _digits(self) -> int:
        return DIGITS if self.options.precision == "single" else MOST_DIGITS

    def _header(self) -> list[str]:
        sides = range(1, self.options.way + 1)
        header = [f"ID{side}" for side in sides]
        if self.options.takes_calls:
            header += [f"ALLELE{side}" for side in sides]
        return [*header, "VALUE"]

    def _chunks(self, batches: Iterator[np.ndarray]) -> Iterator[list[Column]]:
        yield self._columns(
            np.empty(0, [("score", "f8"), ("index", "i4", (self.options.way + 1,))])
        )
        for batch in batches:
            for start in range(0, len(batch), _ROWS_AT_ONCE):
                yield self._columns(batch[start : start + _ROWS_AT_ONCE])

    def _columns(self, records: np.ndarray) -> list[Column]:
        """Return the table's columns for some records.

        A record's `index` holds its vectors' indices. For CCC and DUO a further entry holds their
        alleles as bits, with the first vector's in the highest.
        """
        way = self.options.way
        rows_of_sides = self.labels.kept[records["index"][:, :way].T]
        texts = [self.labels.names(rows) for rows in rows_of_sides]
        if self.options.takes_calls:
            allele_bits = records["index"][:, way]
            for side, rows in enumerate(rows_of_sides):
                zero, one = self._allele_names(rows)
                texts.append(np.where(allele_bits >> (way - 1 - side) & 1, one, zero))
        return [*(column.tolist() for column in texts), self.metric.values(records)]

    def _allele_names(self, rows: np.ndarray) -> tuple[Any, Any]:
        if self.labels.alleles:
            zeros, ones = self.labels.alleles
            return zeros[rows], ones[rows]
        return ("L", "H") if self.options.metric == "duo" else ("0", "1")

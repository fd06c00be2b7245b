"""The rows of the epistasis result, which a kernel prints, on one rank or in chunks on many."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from hpcgen import storage
from hpcgen.analyses.epistasis import chunks
from hpcgen.analyses.epistasis.chunks import TableChunk
from hpcgen.data.dataset import VariantLabels
from hpcgen.io.tsv import Column
from hpcgen.kernels import packing, text
from hpcgen.kernels.text import Labels
from hpcgen.methods.epistasis.interaction import InteractionTest
from hpcgen.methods.epistasis.permutations import PermutationMaxima
from hpcgen.runtime.findings import Findings

_VARIANT_COLUMNS = ("CHR{}", "POS{}", "ID{}", "A1_{}", "A2_{}", "FREQ_{}")

_ROWS_AT_ONCE = 4096
_STATISTICS_BYTES = 90  # of a row, typically


def row_bytes(labels: VariantLabels, test: InteractionTest) -> float:
    """Return about how long a printed row is."""
    return _STATISTICS_BYTES + test.order * labels.printed_bytes


@dataclass(frozen=True)
class ResultTable:
    """Makes rows from records."""

    test: InteractionTest
    maxima: PermutationMaxima | None
    signs: np.ndarray  # by variant: turns the minor allele's effect into that of A1
    printed_variants: Callable[[np.ndarray], Labels]  # takes the records' field `index`

    @classmethod
    def of(
        cls,
        labels: VariantLabels,
        test: InteractionTest,
        findings: Findings,
        maxima: PermutationMaxima | None,
    ) -> "ResultTable":
        """Return the table of a search. If ranks share the printing, it can be sent to them."""
        counts_major = packing.a1_is_major(labels.counts) != labels.is_swapped
        signs = np.where(counts_major, np.int8(-1), np.int8(1))
        if findings.n_score_ranges == 1 and findings.n_records * test.order < len(labels):
            return cls(test, maxima, signs, partial(_print_for_each_row, labels))
        # With many rows, it is quicker to print each variant's cells once.
        return cls(test, maxima, signs, partial(Labels, *labels.all_printed()))

    @property
    def header(self) -> list[str]:
        sides = range(1, self.test.order + 1)
        variants = [name.format(side) for side in sides for name in _VARIANT_COLUMNS]
        return variants + self._statistics_names

    @property
    def header_line(self) -> bytes:
        return "\t".join(self.header).encode() + b"\n"

    def statistics(self, records: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns that follow the variants', in their order."""
        records = records.copy()
        records["beta"] *= self.signs[records["index"]].prod(axis=1)
        values = {"N": records["n"], "MIN_CELL": records["min_cell"], "R2": records["r2"]}
        values |= self.test.columns(records)
        if self.maxima:
            values["P_FWER"] = self.maxima.p_values(records["score"])
        return {name: values[name] for name in self._statistics_names}

    def columns(self, labels: VariantLabels, records: np.ndarray) -> list[Column]:
        """Return all columns unprinted, for a Python caller."""
        variants = [column for side in records["index"].T for column in labels.columns(side)]
        return [*variants, *self.statistics(records).values()]

    def write(self, path: Path, batches: Iterable[np.ndarray]) -> int:
        """Write the whole table from its records, and return the number of rows."""
        with path.open("wb") as file:
            file.write(self.header_line)
            return self._write_rows(file, batches)

    def write_chunk(self, folder: Path, batches: Iterable[np.ndarray]) -> TableChunk:
        path = chunks.new_path(folder)
        with storage.writing(folder), path.open("wb") as file:
            n_rows = self._write_rows(file, batches)
            return TableChunk(path, n_rows, file.tell())

    @property
    def _statistics_names(self) -> list[str]:
        names = ["N", "MIN_CELL", *self.test.column_names]
        if self.test.order == 2:
            names.append("R2")
        names += self.test.last_columns
        if self.maxima:
            names.append("P_FWER")
        if "P" in names:
            names.append("P_NOMINAL")
        return names

    def _write_rows(self, file: BinaryIO, batches: Iterable[np.ndarray]) -> int:
        n_rows = 0
        for batch in batches:
            for start in range(0, len(batch), _ROWS_AT_ONCE):
                records = batch[start : start + _ROWS_AT_ONCE]
                variants = self.printed_variants(np.ascontiguousarray(records["index"], np.int64))
                file.write(text.labelled_bytes(variants, list(self.statistics(records).values())))
            n_rows += len(batch)
        return n_rows


def _print_for_each_row(labels: VariantLabels, indices: np.ndarray) -> Labels:
    which = np.arange(indices.size).reshape(indices.shape)
    return Labels(*text.end_to_end([labels.printed(indices.ravel())]), which)

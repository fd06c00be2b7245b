"""The rows of the epistasis result."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hpcgen.analyses.study import Catalogue
from hpcgen.io import tsv
from hpcgen.kernels import packing
from hpcgen.methods.epistasis.interaction import InteractionTest
from hpcgen.methods.epistasis.permutations import Maxima

_VARIANT_COLUMNS = ("CHR{}", "POS{}", "ID{}", "A1_{}", "A2_{}", "FREQ_{}")

_ROWS_AT_ONCE = 4096
_REMEMBERED_LABELS = 2**15
_STATISTICS_BYTES = 90  # of a row, typically


class ResultTable:
    def __init__(
        self, catalogue: Catalogue, test: InteractionTest, maxima: Maxima | None = None
    ) -> None:
        self._catalogue, self._test, self._maxima = catalogue, test, maxima
        self._labels: dict[int, str] = {}
        self._signs = np.where(packing.a1_is_major(catalogue.counts), np.int8(-1), np.int8(1))
        self._names = ["N", "MIN_CELL", *test.column_names, *["R2"] * (test.order == 2)]
        self._names += [*test.last_columns, *["P_FWER"] * bool(maxima)]

    @property
    def row_bytes(self) -> float:
        return _STATISTICS_BYTES + self._test.order * self._catalogue.label_bytes

    def write(self, path: Path, records: Iterable[np.ndarray]) -> int:
        """Returns the number of rows."""
        order = self._test.order
        variants = (name.format(k + 1) for k in range(order) for name in _VARIANT_COLUMNS)
        return tsv.write(path, [*variants, *self._names], self._columns(records))

    def statistics(self, records: np.ndarray) -> dict[str, np.ndarray]:
        records = records.copy()
        records["beta"] *= self._signs[records["index"]].prod(axis=1)
        values = {"N": records["n"], "MIN_CELL": records["min_cell"], "R2": records["r2"]}
        values |= self._test.columns(records)
        if self._maxima:
            values["P_FWER"] = self._maxima.p_values(records["score"])
        return {name: values[name] for name in self._names}

    def _columns(self, chunks: Iterable[np.ndarray]) -> Iterator[list]:
        for chunk in chunks:
            for start in range(0, len(chunk), _ROWS_AT_ONCE):
                records = chunk[start : start + _ROWS_AT_ONCE]
                labels = map(self._label, records["index"].T.tolist())
                yield [*labels, *self.statistics(records).values()]

    def _label(self, places: list[int]) -> list[str]:
        if len(self._labels) > _REMEMBERED_LABELS:
            self._labels.clear()
        new = list(set(places).difference(self._labels))
        self._labels.update(zip(new, self._catalogue.labels(new), strict=True))
        return list(map(self._labels.__getitem__, places))

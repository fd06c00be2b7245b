"""The rows of the epistasis result."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hpcgen.analyses.study import Catalogue
from hpcgen.io import tsv
from hpcgen.kernels import packing
from hpcgen.methods.epistasis.interaction import InteractionTest

_VARIANT_COLUMNS = ("CHR{}", "POS{}", "ID{}", "A1_{}", "A2_{}", "FREQ_{}")

_ROWS_AT_ONCE = 4096
_REMEMBERED_LABELS = 2**15
_STATISTICS_BYTES = 90  # of a row, typically


class ResultTable:
    def __init__(self, catalogue: Catalogue, test: InteractionTest) -> None:
        self._catalogue, self._test, self._kept = catalogue, test, catalogue.variants.numbers
        self._labels: dict[int, str] = {}

    @property
    def row_bytes(self) -> float:
        """Estimated from a few variants."""
        labels = self._make_labels(list(range(0, len(self._kept), 1 + len(self._kept) // 100)))
        return _STATISTICS_BYTES + self._test.order * sum(map(len, labels)) / len(labels)

    def write(self, path: Path, records: Iterable[np.ndarray]) -> int:
        """Returns the number of rows."""
        order = self._test.order
        variants = (name.format(k + 1) for k in range(order) for name in _VARIANT_COLUMNS)
        statistics = ["N", "MIN_CELL", *self._test.column_names, *["R2"] * (order == 2)]
        return tsv.write(path, [*variants, *statistics], self._columns(records, statistics))

    def _columns(self, chunks: Iterable[np.ndarray], names: list[str]) -> Iterator[list]:
        signs = np.where(packing.a1_is_major(self._catalogue.counts), np.int8(-1), np.int8(1))
        for chunk in chunks:
            for start in range(0, len(chunk), _ROWS_AT_ONCE):
                records = chunk[start : start + _ROWS_AT_ONCE].copy()
                records["beta"] *= signs[records["index"]].prod(axis=1)
                values = {"N": records["n"], "MIN_CELL": records["min_cell"], "R2": records["r2"]}
                values |= self._test.columns(records)
                yield [*map(self._label, records["index"].T.tolist()), *map(values.get, names)]

    def _label(self, places: list[int]) -> list[str]:
        if len(self._labels) > _REMEMBERED_LABELS:
            self._labels.clear()
        new = list(set(places).difference(self._labels))
        self._labels.update(zip(new, self._make_labels(new), strict=True))
        return list(map(self._labels.__getitem__, places))

    def _make_labels(self, places: list[int]) -> list[str]:
        """Each variant's six cells."""
        variants, which = self._catalogue.names, self._kept[places]
        texts = variants.chromosome, variants.id, variants.a1, variants.a2
        chromosome, name, a1, a2 = (tsv.text_cells(text[which].tolist()) for text in texts)
        counts = self._catalogue.counts[places]
        frequency = (counts[:, 1] / 2 + counts[:, 2]) / counts.sum(axis=1)
        return tsv.rows([chromosome, variants.position[which], name, a1, a2, frequency])

"""The rows of the epistasis result."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hpcgen.analyses.study import Catalogue
from hpcgen.io import tsv
from hpcgen.kernels import packing
from hpcgen.methods.epistasis.pair_test import PairTest

_VARIANT_COLUMNS = ("CHR{}", "POS{}", "ID{}", "A1_{}", "A2_{}", "FREQ_{}")

_ROWS_AT_ONCE = 4096
_REMEMBERED_LABELS = 2**15
_STATISTICS_BYTES = 90  # of a row, typically


class PairTable:
    def __init__(self, catalogue: Catalogue, test: PairTest) -> None:
        self._catalogue, self._test, self._kept = catalogue, test, catalogue.variants.numbers
        self._labels: dict[int, str] = {}

    @property
    def row_bytes(self) -> float:
        """Estimated from a few variants."""
        labels = self._make_labels(list(range(0, len(self._kept), 1 + len(self._kept) // 100)))
        return _STATISTICS_BYTES + 2 * sum(map(len, labels)) / len(labels)

    def write(self, path: Path, records: Iterable[np.ndarray]) -> None:
        variants = (name.format(k) for k in (1, 2) for name in _VARIANT_COLUMNS)
        tsv.write(path, [*variants, *self._test.column_names], self._columns(records))

    def _columns(self, chunks: Iterable[np.ndarray]) -> Iterator[list]:
        a1_is_major = packing.a1_is_major(self._catalogue.counts)
        for chunk in chunks:
            for start in range(0, len(chunk), _ROWS_AT_ONCE):
                records = chunk[start : start + _ROWS_AT_ONCE]
                labels = map(self._label, records["index"].T.tolist())
                yield [*labels, *self._test.values(records, a1_is_major)]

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

"""The rows of the epistasis result."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hpcgen.analyses.study import Catalogue
from hpcgen.io import tsv
from hpcgen.kernels import packing
from hpcgen.methods.epistasis import logistic

_VARIANT_COLUMNS = ("CHR{}", "POS{}", "ID{}", "A1_{}", "A2_{}", "FREQ_{}")
HEADER = [*(name.format(k) for k in (1, 2) for name in _VARIANT_COLUMNS), *logistic.COLUMNS]

_ROWS_AT_ONCE = 4096
_REMEMBERED_LABELS = 2**15
_STATISTICS_BYTES = 90  # of a row, typically


class PairTable:
    def __init__(self, catalogue: Catalogue, kept: np.ndarray) -> None:
        self._catalogue, self._kept = catalogue, kept
        self._label = functools.lru_cache(_REMEMBERED_LABELS)(self._make_label)

    @property
    def row_bytes(self) -> float:
        """Estimated from a few variants."""
        places = range(0, len(self._kept), 1 + len(self._kept) // 100)
        return _STATISTICS_BYTES + 2 * sum(len(self._label(i)) for i in places) / len(places)

    def write(self, path: Path, records: Iterable[np.ndarray]) -> None:
        tsv.write(path, HEADER, self._columns(records))

    def _columns(self, chunks: Iterable[np.ndarray]) -> Iterator[list]:
        a1_is_major = packing.a1_is_major(self._catalogue.counts)
        for chunk in chunks:
            for start in range(0, len(chunk), _ROWS_AT_ONCE):
                records = chunk[start : start + _ROWS_AT_ONCE]
                labels = [list(map(self._label, places)) for places in records["index"].T.tolist()]
                yield [*labels, *logistic.columns(records, a1_is_major)]

    def _make_label(self, place: int) -> str:
        """A variant's six cells."""
        variants, i = self._catalogue.variants, self._kept[place]
        texts = variants.chromosome[i], variants.id[i], variants.a1[i], variants.a2[i]
        chromosome, name, a1, a2 = map(tsv.text_cell, texts)
        none, one, two = self._catalogue.counts[place].tolist()
        frequency = tsv.NUMBER % ((one + 2 * two) / (2 * (none + one + two)))
        return f"{chromosome}\t{variants.position[i]}\t{name}\t{a1}\t{a2}\t{frequency}"

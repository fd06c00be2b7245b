"""--plink-output: the files of PLINK 1.9's --epistasis and --fast-epistasis."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hpcgen.data.dataset import VariantLabels
from hpcgen.io import tsv
from hpcgen.methods.epistasis import summaries
from hpcgen.methods.epistasis.interaction import InteractionTest, record_type
from hpcgen.runtime.records import ExternalSorter

_ROWS_AT_ONCE = 4096
_SPOOL_ROWS = 2**16
_EFFECTS = {"logistic": {"OR_INT": "OR"}, "linear": {"BETA_INT": "BETA"}}


class PlinkOutput:
    def __init__(self, labels: VariantLabels, test: InteractionTest, folder: Path) -> None:
        """folder is for sorting the pairs back into file order."""
        self._variants, self._test = labels, test
        self._pairs = ExternalSorter(folder, _SPOOL_ROWS, None)
        self._summaries = [np.empty(0, record_type(2))]

    def noting(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Take note of a SummarisedSearch's records, and pass on those of pairs."""
        for chunk in chunks:
            is_summary = chunk["score"] == summaries.SUMMARY
            self._summaries.append(chunk[is_summary])
            if sum(map(len, self._summaries[1:])) > len(self._summaries[0]):
                self._summaries = [summaries.merge(*self._summaries)]
            yield (pairs := chunk[~is_summary])
            by_place = pairs.copy()
            by_place["se"], by_place["score"] = pairs["score"], 0
            self._pairs.add(by_place)

    def write_pairs(self, path: Path) -> None:
        """The effects are those of the minor alleles, as in PLINK."""
        names = _EFFECTS.get(self._test.name, {}) | {"STAT": "STAT"}
        names |= {"DF": "DF", "P": "P"} if self._test.name == "boost" else {"P": "P"}

        def rows() -> Iterator[list]:
            for chunk in self._pairs.merged():
                for start in range(0, len(chunk), _ROWS_AT_ONCE):
                    records = chunk[start : start + _ROWS_AT_ONCE].copy()
                    records["score"] = records["se"]
                    values, (first, second) = self._test.columns(records), records["index"].T
                    yield [
                        *self._labels(first),
                        *self._labels(second),
                        *map(values.get, names.values()),
                    ]

        tsv.write(path, ["CHR1", "SNP1", "CHR2", "SNP2", *names], rows())

    def write_summary(self, path: Path, variants: np.ndarray) -> None:
        """A row for each of these ascending places."""
        found = summaries.merge(*self._summaries)
        found = found[np.isin(found["index"][:, 0], variants)]
        records = np.zeros(len(variants), found.dtype)
        records["stat"] = np.nan
        records[np.searchsorted(variants, found["index"][:, 0])] = found
        n_significant, n_tested = records["min_cell"], records["n"]
        share = n_significant / np.where(n_tested, n_tested, np.nan)
        best = [
            [text if n else "NA" for text, n in zip(texts, n_tested.tolist(), strict=True)]
            for texts in self._labels(records["index"][:, 1])
        ]
        header = ["CHR", "SNP", "N_SIG", "N_TOT", "PROP", "BEST_CHISQ", "BEST_CHR", "BEST_SNP"]
        columns: list = [
            *self._labels(variants),
            n_significant,
            n_tested,
            share,
            records["stat"],
            *best,
        ]
        tsv.write(path, header, [columns])

    def _labels(self, places: np.ndarray) -> list[list[str]]:
        names, which = self._variants.file_variants, self._variants.numbers[places]
        return [texts[which].tolist() for texts in (names.chromosome, names.id)]

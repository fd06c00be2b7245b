"""The files of PLINK 1.9's --epistasis and --fast-epistasis, which --plink-output asks for."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hpcgen.data.dataset import VariantLabels
from hpcgen.io import tsv
from hpcgen.io.tsv import Column
from hpcgen.methods.epistasis import summaries
from hpcgen.methods.epistasis.interaction import InteractionTest, record_type
from hpcgen.runtime.records import ExternalSorter

_ROWS_AT_ONCE = 4096  # that are printed
_SORTER_ROWS = 2**16  # that are held in memory while the pairs are sorted
# For the tests that have an effect: PLINK's name for that column, and ours.
_EFFECTS = {"logistic": {"OR_INT": "OR"}, "linear": {"BETA_INT": "BETA"}}
_SUMMARY_HEADER = "CHR", "SNP", "N_SIG", "N_TOT", "PROP", "BEST_CHISQ", "BEST_CHR", "BEST_SNP"


class PlinkOutput:
    """Writes PLINK's list of pairs and its summary by variant, once noting() has seen all records.

    Our records come best first, while PLINK lists the pairs in file order. So they are sorted
    again, through temporary files in `folder`.
    """

    def __init__(self, labels: VariantLabels, test: InteractionTest, folder: Path) -> None:
        self._labels = labels
        self._test = test
        self._pairs = ExternalSorter(folder, _SORTER_ROWS, None)
        # The first array is merged already, and the others are waiting to be merged into it.
        self._summaries = [np.empty(0, record_type(2))]

    def noting(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield a search's records of pairs, and keep both those and its summaries."""
        for chunk in chunks:
            is_summary = chunk["score"] == summaries.SUMMARY
            self._summaries.append(chunk[is_summary])
            n_waiting = sum(map(len, self._summaries[1:]))
            if n_waiting > len(self._summaries[0]):
                self._summaries = [summaries.merge(*self._summaries)]

            pairs = chunk[~is_summary]
            yield pairs

            # The sorter orders by score and then by index, so equal scores give the file's order.
            # Meanwhile the real score is kept in `se`, which PLINK's files do not show.
            unscored = pairs.copy()
            unscored["se"] = pairs["score"]
            unscored["score"] = 0
            self._pairs.add(unscored)

    def write_pairs(self, path: Path) -> None:
        """Write the pairs in file order. As in PLINK, an effect is that of the minor alleles."""
        # These are our names for the columns, by PLINK's.
        names = _EFFECTS.get(self._test.name, {}) | {"STAT": "STAT"}
        if self._test.name == "boost":
            names["DF"] = "DF"
        names["P"] = "P"

        def chunks() -> Iterator[list[Column]]:
            for batch in self._pairs.merged():
                for start in range(0, len(batch), _ROWS_AT_ONCE):
                    records = batch[start : start + _ROWS_AT_ONCE].copy()
                    records["score"] = records["se"]
                    statistics = self._test.columns(records)
                    firsts, seconds = records["index"].T
                    yield [
                        *self._chromosomes_and_ids(firsts),
                        *self._chromosomes_and_ids(seconds),
                        *(statistics[name] for name in names.values()),
                    ]

        tsv.write(path, ["CHR1", "SNP1", "CHR2", "SNP2", *names], chunks())

    def write_summary(self, path: Path, indices: np.ndarray) -> None:
        """Write the summary, with a row for each variant of these ascending indices."""
        merged = summaries.merge(*self._summaries)
        merged = merged[np.isin(merged["index"][:, 0], indices)]

        # A variant has no summary if none of its pairs has a result. It gets an empty one.
        records = np.zeros(len(indices), merged.dtype)
        records["stat"] = np.nan
        records[np.searchsorted(indices, merged["index"][:, 0])] = merged

        # summaries.py says what the fields of these records mean.
        n_significant = records["min_cell"]
        n_tested = records["n"]

        def or_na(texts: list[str]) -> list[str]:
            return [text if n else "NA" for text, n in zip(texts, n_tested.tolist(), strict=True)]

        partner_chromosomes, partner_ids = self._chromosomes_and_ids(records["index"][:, 1])
        columns: list[Column] = [
            *self._chromosomes_and_ids(indices),
            n_significant,
            n_tested,
            n_significant / np.where(n_tested, n_tested, np.nan),
            records["stat"],
            or_na(partner_chromosomes),
            or_na(partner_ids),
        ]
        tsv.write(path, _SUMMARY_HEADER, [columns])

    def _chromosomes_and_ids(self, indices: np.ndarray) -> tuple[list[str], list[str]]:
        """Return the two columns by which PLINK names variants."""
        variants = self._labels.file_variants.take(self._labels.numbers[indices])
        return variants.chromosome.tolist(), variants.id.tolist()

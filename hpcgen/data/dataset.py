"""The genotypes that a test of association analyses, after quality control. They hold no trait."""

import hashlib
import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcgen.data.qc import QualityControl, filter_samples_by_calls, filter_variants_by_calls
from hpcgen.data.scan import RowScanner
from hpcgen.io import codes, genotypes, plots, tsv
from hpcgen.io.genotypes import Calls, Variants
from hpcgen.io.text import quoted
from hpcgen.io.tsv import Column
from hpcgen.methods import frequencies
from hpcgen.runtime.comm import Rooted
from hpcgen.units import counted

log = logging.getLogger(__name__)

_BYTES_PER_VARIANT = 64  # beside its names: its counts, number and locus, and their temporaries


@dataclass(frozen=True)
class Dataset:
    """What every rank needs to read the calls.

    A variant's *number* is its row in the file, and its *index* is its place among those analysed.
    """

    calls: Calls
    variants: np.ndarray  # the numbers of those that are analysed, ascending
    samples: np.ndarray  # the file's numbers of the analysed samples, ascending
    share_incomplete: float  # of the variants: those with a missing call

    @property
    def n_samples(self) -> int:
        return len(self.samples)

    def rows(self, indices: np.ndarray) -> np.ndarray:
        """Return some variants' .bed rows, with all the file's samples, in the order asked."""
        numbers = self.variants[indices]
        if (np.diff(numbers) > 0).all():
            return self.calls.read(numbers)
        order = np.argsort(numbers)
        return self.calls.read(numbers[order])[np.argsort(order)]

    def copies(self, indices: np.ndarray) -> np.ndarray:
        """Return int8 (variants, analysed samples): the copies of A1, or codes.MISSING."""
        return codes.decode(self.rows(indices), self.calls.n_samples).take(self.samples, axis=1)


class VariantLabels:
    """What only the root needs of a dataset: how to name its variants, and how to know it again."""

    def __init__(self, qc: QualityControl) -> None:
        self.qc = qc
        self.numbers = qc.variants.numbers
        self.counts = qc.counts  # (variants, 3), by copies of A1
        self.file_variants: Variants = qc.genotypes.variants  # by number, dropped ones included
        self.is_swapped = np.zeros(len(self.numbers), bool)  # whether results count the file's A2

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def ids(self) -> np.ndarray:
        return self.file_variants.id[self.numbers]

    @cached_property
    def loci(self) -> np.ndarray:
        """int64 (variants, 2): the chromosome's index in chromosome_names, and the position."""
        chromosomes = np.unique(self.qc.chromosomes.numbers()[self.numbers], return_inverse=True)[1]
        return np.column_stack([chromosomes, self.file_variants.position[self.numbers]])

    @cached_property
    def chromosome_names(self) -> list[str]:
        firsts = np.unique(self.loci[:, 0], return_index=True)[1]
        return self.file_variants.chromosome[self.numbers[firsts]].tolist()

    @property
    def in_centimorgans(self) -> bool:
        return self.qc.source.sample_info.hints.in_centimorgans

    def map_facts(self) -> dict[str, str]:
        """Return what a summary says of the positions, if they are not bases."""
        return {"position_unit": "cM"} if self.in_centimorgans else {}

    def genome(self) -> plots.Plots:
        """Return each chromosome's name and last position, for plots."""
        lengths = np.zeros(len(self.chromosome_names), np.int64)
        np.maximum.at(lengths, *self.loci.T)
        return {"chromosomes": plots.encoded(self.chromosome_names), "lengths": lengths}

    def columns(self, indices: np.ndarray) -> list[Column]:
        """Return the columns CHR, POS, ID, A1, A2 and FREQ for some variants."""
        variants = self.file_variants.take(self.numbers[indices])
        is_swapped = self.is_swapped[indices]
        counts = np.where(is_swapped[:, None], self.counts[indices, ::-1], self.counts[indices])
        frequencies = (counts[:, 1] / 2 + counts[:, 2]) / counts.sum(axis=1)
        a1 = np.where(is_swapped, variants.a2, variants.a1).tolist()
        a2 = np.where(is_swapped, variants.a1, variants.a2).tolist()
        chromosomes = variants.chromosome.tolist()
        positions = genotypes.shown_positions(variants.position, self.in_centimorgans)
        return [chromosomes, positions, variants.id.tolist(), a1, a2, frequencies]

    def printed(self, indices: np.ndarray) -> list[str]:
        """Return those six cells of each variant as one text."""
        return tsv.rows(self.columns(indices))

    @property
    def printed_bytes(self) -> float:
        """The mean length of such a text, estimated from about a hundred variants."""
        texts = self.printed(np.arange(0, len(self), 1 + len(self) // 100))
        return sum(map(len, texts)) / len(texts)

    @property
    def nbytes(self) -> int:
        return self.file_variants.nbytes + _BYTES_PER_VARIANT * len(self.file_variants)

    def fingerprints(self) -> dict[str, str]:
        return {
            "the genotypes": self.qc.digest,
            "the variants' names": self.file_variants.digest(),
            "the variants kept": hashlib.sha256(self.numbers.tobytes()).hexdigest(),
            "the samples kept": hashlib.sha256(self.qc.samples.numbers.tobytes()).hexdigest(),
        }


def load_dataset(
    qc: Rooted[QualityControl], scanner: RowScanner
) -> tuple[Dataset, Rooted[VariantLabels]]:
    """Apply the remaining filters, and keep the variants that vary and are not on X or Y.

    The caller has made qc choose its variants. All ranks share the passes over the calls.
    """
    qc.do(QualityControl.vouch_for_variants)
    filter_samples_by_calls(qc, scanner)
    qc.do(_drop_sex_chromosomes)
    filter_variants_by_calls(qc, scanner)
    return qc.share(_conclude), qc.derive(VariantLabels)


def _drop_sex_chromosomes(qc: QualityControl) -> None:
    why = f"for being on X or Y ({qc.chromosomes.rule})"
    qc.variants.drop("x_or_y", why, qc.is_on("X", "Y"), "The tests are for autosomes.")


def _conclude(qc: QualityControl) -> Dataset:
    is_constant = frequencies.is_constant(qc.counts)
    why = "for not varying among the samples"
    qc.drop_counted("monomorphic", why, is_constant, "Check the genotypes.")
    if repeated := genotypes.repeated(qc.genotypes.variants.id, qc.variants.numbers):
        log.warning(
            f"Variants share {counted(len(repeated), 'ID')}, such as {quoted(repeated[0])}. "
            "All are tested: tell the duplicates apart by position and alleles."
        )
    share_incomplete = float(np.mean(qc.counts.sum(axis=1) < len(qc.samples)))
    return Dataset(qc.genotypes.calls, qc.variants.numbers, qc.samples.numbers, share_incomplete)

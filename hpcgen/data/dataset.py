"""The genotypes that a test of association analyses, after quality control. They hold no trait."""

import hashlib
import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcgen.data import runs
from hpcgen.data.qc import QualityControl
from hpcgen.io import codes, genotypes, plots, tsv
from hpcgen.io.genotypes import Calls, Variants
from hpcgen.io.indexed_bim import IndexedVariants
from hpcgen.io.text import quoted
from hpcgen.io.tsv import Column
from hpcgen.kernels import text
from hpcgen.methods import frequencies
from hpcgen.units import counted

log = logging.getLogger(__name__)

_PRINTED_AT_ONCE = 4096  # variants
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

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"variants": runs.of(self.variants)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, variants=runs.expanded(state["variants"]))

    def rows(self, indices: np.ndarray) -> np.ndarray:
        """Return some variants' .bed rows, with all the file's samples, in the order asked."""
        numbers = self.variants[indices]
        if (np.diff(numbers) > 0).all():
            return self.calls.read(numbers)
        order = np.argsort(numbers)
        return self.calls.read(numbers[order])[np.argsort(order)]

    def copies(self, indices: np.ndarray) -> np.ndarray:
        """Return int8 (variants, analysed samples): the copies of A1, or codes.MISSING."""
        return self._decoded(self.rows(indices))

    def copies_in_file(self, numbers: np.ndarray) -> np.ndarray:
        """Do as copies() does, for any variants of the file by their ascending numbers."""
        return self._decoded(self.calls.read(numbers))

    def _decoded(self, rows: np.ndarray) -> np.ndarray:
        copies = codes.decode(rows, self.calls.n_samples)
        if self.n_samples == self.calls.n_samples:
            return np.ascontiguousarray(copies)
        return copies.take(self.samples, axis=1)


class VariantLabels:
    """The names, loci and counts of a dataset's variants, and its fingerprints, on the root."""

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
        chromosomes = self.qc.chromosomes.numbers()[self.numbers]
        chromosomes = (np.cumsum(np.bincount(chromosomes) > 0) - 1)[chromosomes]  # with no gaps
        return np.column_stack([chromosomes, self.file_variants.position[self.numbers]])

    @cached_property
    def chromosome_names(self) -> list[str]:
        chromosomes = self.loci[:, 0]
        run_starts = np.flatnonzero(np.append(True, chromosomes[1:] != chromosomes[:-1]))
        firsts = run_starts[np.unique(chromosomes[run_starts], return_index=True)[1]]
        return self.file_variants.take(self.numbers[firsts]).chromosome.tolist()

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
        a1 = np.where(is_swapped, variants.a2, variants.a1).tolist()
        a2 = np.where(is_swapped, variants.a1, variants.a2).tolist()
        chromosomes = variants.chromosome.tolist()
        positions = genotypes.shown_positions(variants.position, self.in_centimorgans)
        return [chromosomes, positions, variants.id.tolist(), a1, a2, self._frequencies(indices)]

    def printed(self, indices: np.ndarray) -> list[str]:
        """Return the six cells from columns() as one text for each variant."""
        return tsv.rows(self.columns(indices))

    def all_printed(self) -> tuple[np.ndarray, np.ndarray]:
        """Return printed() of all variants, as the fields `text` and `starts` of text.Labels."""
        printed = bytearray()
        lengths = [np.zeros(1, np.int64)]
        for start in range(0, len(self), _PRINTED_AT_ONCE):
            indices = np.arange(start, min(start + _PRINTED_AT_ONCE, len(self)))
            batch_text, starts = self._printed_from_bim(indices) or text.end_to_end(
                [self.printed(indices)]
            )
            printed += batch_text.data
            lengths.append(np.diff(starts))
        return np.frombuffer(printed, np.uint8), np.concatenate(lengths).cumsum()

    @property
    def printed_bytes(self) -> float:
        """The mean length of a variant's text from printed(), estimated from about a hundred."""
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

    def _frequencies(self, indices: np.ndarray) -> np.ndarray:
        """Return the frequency of the allele that results count."""
        none, one, two = self.counts[indices].T
        return (one / 2 + np.where(self.is_swapped[indices], none, two)) / (none + one + two)

    def _printed_from_bim(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """As all_printed for some variants, if their names can be copied straight from a .bim."""
        if not isinstance(self.file_variants, IndexedVariants):
            return None
        names, lengths = self.file_variants.as_text(self.numbers[indices], self.is_swapped[indices])
        if not tsv.are_plain(names.tobytes()):
            return None
        # The printer adds a tab after a label, so each variant's last tab is an unused label.
        stops = lengths.cumsum()
        starts = np.append(np.column_stack([stops - lengths, stops - 1]), stops[-1])
        labels = text.Labels(names, starts, 2 * np.arange(len(indices))[:, None])
        lines = text.labelled_bytes(labels, [self._frequencies(indices)])
        line_ends = np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n"))
        stops = line_ends - np.arange(len(line_ends))  # once the newlines are gone
        return np.frombuffer(lines.replace(b"\n", b""), np.uint8), np.append(0, stops)


def drop_sex_chromosomes(qc: QualityControl) -> None:
    why = f"for being on X or Y ({qc.chromosomes.rule})"
    qc.variants.drop("x_or_y", why, qc.is_on("X", "Y"), "The tests are for autosomes.")


def drop_constant_variants(qc: QualityControl) -> None:
    """Drop the variants that do not vary, once all are counted."""
    is_constant = frequencies.is_constant(qc.counts)
    why = "for not varying among the samples"
    qc.drop_counted("monomorphic", why, is_constant, "Check the genotypes.")


def conclude_dataset(qc: QualityControl) -> Dataset:
    """Return what the filters have left."""
    if repeated := qc.genotypes.variants.repeated_ids(qc.variants.numbers):
        log.warning(
            f"Variants share {counted(len(repeated), 'ID')}, such as {quoted(repeated[0])}. "
            "All are tested: tell the duplicates apart by position and alleles."
        )
    share_incomplete = float(np.mean(sum(qc.counts.T) < len(qc.samples)))
    return Dataset(qc.genotypes.calls, qc.variants.numbers, qc.samples.numbers, share_incomplete)

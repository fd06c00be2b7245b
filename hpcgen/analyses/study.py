"""From the input options to the samples, trait and variants that an analysis uses."""

import hashlib
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from hpcgen.analyses.design import Design
from hpcgen.analyses.inputs import Input
from hpcgen.analyses.options import StudyInput
from hpcgen.analyses.session import Session
from hpcgen.analyses.sieve import Sieve, sift
from hpcgen.analyses.survey import Survey
from hpcgen.errors import InputError
from hpcgen.io import codes, formats, genotypes, plots, relationships, traits, tsv
from hpcgen.io.genotypes import Calls, Variants
from hpcgen.io.text import quoted
from hpcgen.kernels import packing
from hpcgen.methods import frequencies
from hpcgen.runtime.comm import Rooted
from hpcgen.units import counted

log = logging.getLogger(__name__)

_BYTES_PER_VARIANT = 64  # beside its names: its counts, number and locus, and their temporaries


@dataclass(frozen=True)
class Study:
    """What every rank needs to load blocks."""

    calls: Calls
    kept: np.ndarray  # the file's numbers of the variants that are analysed
    samples: np.ndarray  # and of the samples
    values: np.ndarray  # their trait
    as_classes: bool  # whether that is taken as controls and cases
    basis: np.ndarray  # (samples, columns): orthonormal, of the intercept and any covariates
    share_incomplete: float  # of the variants: those with a missing call

    @property
    def n_samples(self) -> int:
        return len(self.samples)

    @property
    def measured(self) -> np.ndarray | None:
        return None if self.as_classes else self.values

    @property
    def has_covariates(self) -> bool:
        return self.basis.shape[1] > 1

    @property
    def residuals(self) -> np.ndarray:
        """What the covariates leave of the trait."""
        return self.values - self.basis @ (self.basis.T @ self.values)

    @cached_property
    def classes(self) -> packing.Classes:
        labels = np.full(self.calls.n_samples, -1, np.int8)
        labels[self.samples] = self.values if self.as_classes else 0
        return packing.Classes.from_labels(labels)

    def rows(self, places: np.ndarray) -> np.ndarray:
        """The .bed rows of some of the kept variants, given their places among those."""
        variants = self.kept[places]
        if (np.diff(variants) > 0).all():
            return self.calls.read(variants)
        order = np.argsort(variants)
        return self.calls.read(variants[order])[np.argsort(order)]

    def load(self, places: np.ndarray) -> packing.Block:
        return packing.pack(self.rows(places), self.classes)

    def copies(self, places: np.ndarray) -> np.ndarray:
        """int8 (variants, analysed samples), as in io.codes."""
        return codes.decode(self.rows(places), self.calls.n_samples).take(self.samples, axis=1)


class Catalogue(Sieve):
    """What only the root needs: how to name the results, and how to know the input again."""

    def __init__(
        self, session: Session, given: StudyInput, as_classes: bool | None, memory: int
    ) -> None:
        source, wanted = Input(session, given.genotypes, keeps_conversion=True), given.trait
        self._trait = traits.read(
            source.sample_info, wanted.path, wanted.name, wanted.missing, wanted.kind
        )
        log.info("Trait: %s; %s.", self._trait.source, self._trait.coding or "quantitative")
        self._as_classes = self._trait.is_binary if as_classes is None else as_classes
        super().__init__(source, given.filters)
        is_missing = np.isnan(self._trait.values[self.samples.numbers])
        self.samples.drop("no_trait", "for lack of a trait value", is_missing, "Check the trait.")
        if is_missing.mean() > 0.5:
            log.warning(f"Only {len(self.samples):,} of {len(is_missing):,} samples have a trait.")
        self.design = Design(source.sample_info, given, self.samples, memory)
        self._check_trait()
        self.choose_variants()
        self.vouch_for_variants()

    @property
    def is_binary(self) -> bool:
        return self._trait.is_binary

    @property
    def names(self) -> Variants:
        """Of all the file's variants."""
        return self.genotypes.variants

    def for_counting(self) -> tuple[Calls, np.ndarray, np.ndarray]:
        why = f"for being on X or Y ({self.chromosomes.rule})"
        self.variants.drop("x_or_y", why, self._on("X", "Y"), "The tests are for autosomes.")
        return super().for_counting()

    def conclude(self) -> Study:
        """After sifting."""
        self._check_trait()
        is_constant, cure = frequencies.is_constant(self.counts), "Check the genotypes."
        self.drop_counted("monomorphic", "for not varying among the samples", is_constant, cure)
        if repeated := genotypes.repeated(self.names.id, self.variants.numbers):
            log.warning(
                f"Variants share {counted(len(repeated), 'ID')}, such as {quoted(repeated[0])}. "
                "All are tested: tell the duplicates apart by position and alleles."
            )
        sizes = counted(len(self.variants), "variant"), counted(len(self.samples), "sample")
        log.info("Analysing %s in %s%s.", *sizes, f": {self._classes()}" * self._trait.is_binary)
        basis = self.design.basis(self.samples.numbers, self._values, self._as_classes)
        incomplete = float(np.mean(self.counts.sum(axis=1) < len(self.samples)))
        numbers = self.variants.numbers, self.samples.numbers
        return Study(
            self.genotypes.calls, *numbers, self._values, self._as_classes, basis, incomplete
        )

    @cached_property
    def loci(self) -> np.ndarray:
        """int64 (kept variants, 2): a chromosome's place in chromosome_names, and a position."""
        kept = self.variants.numbers
        chromosomes = np.unique(self.chromosomes.numbers()[kept], return_inverse=True)[1]
        return np.column_stack([chromosomes, self.names.position[kept]])

    @cached_property
    def chromosome_names(self) -> list[str]:
        firsts = np.unique(self.loci[:, 0], return_index=True)[1]
        return self.names.chromosome[self.variants.numbers[firsts]].tolist()

    @property
    def genome(self) -> dict[str, np.ndarray]:
        """For plots: each chromosome's name, and its last position."""
        np.maximum.at(lengths := np.zeros(len(self.chromosome_names), np.int64), *self.loci.T)
        return {"chromosomes": plots.encoded(self.chromosome_names), "lengths": lengths}

    def labels(self, places: np.ndarray | list[int]) -> list[str]:
        """Six cells for each of some kept variants: CHR, POS, ID, A1, A2 and FREQ."""
        variants, which, counts = self.names, self.variants.numbers[places], self.counts[places]
        texts = variants.chromosome, variants.id, variants.a1, variants.a2
        chromosome, name, a1, a2 = (tsv.text_cells(text[which].tolist()) for text in texts)
        frequency = (counts[:, 1] / 2 + counts[:, 2]) / counts.sum(axis=1)
        return tsv.rows([chromosome, variants.position[which], name, a1, a2, frequency])

    @property
    def label_bytes(self) -> float:
        """Estimated from a few variants."""
        labels = self.labels(np.arange(0, len(self.variants), 1 + len(self.variants) // 100))
        return sum(map(len, labels)) / len(labels)

    @property
    def nbytes(self) -> int:
        return self.names.nbytes + _BYTES_PER_VARIANT * len(self.names)

    def fingerprints(self) -> dict[str, str]:
        return {
            "the genotypes": self.digest,
            "the variants' names": self.names.digest(),
            "the variants kept": hashlib.sha256(self.variants.numbers.tobytes()).hexdigest(),
            "the samples kept": hashlib.sha256(self.samples.numbers.tobytes()).hexdigest(),
            "the trait": hashlib.sha256(self._values.tobytes()).hexdigest(),
            **self.design.fingerprints(self.samples.numbers),
        }

    def facts(self) -> dict[str, object]:
        facts = super().facts() | self.design.facts()
        if not self._trait.is_binary:
            return facts
        n_cases = int(self._values.sum())
        return facts | {"n_cases": n_cases, "n_controls": len(self.samples) - n_cases}

    @property
    def _values(self) -> np.ndarray:
        return self._trait.values[self.samples.numbers]

    def _classes(self) -> str:
        n_cases = int(self._values.sum())
        return f"{counted(n_cases, 'case')} and {counted(len(self.samples) - n_cases, 'control')}"

    def _check_trait(self) -> None:
        trait, values = self._trait, self._values
        among = f"among the {counted(len(values), 'analysed sample')}"
        if trait.is_binary and (n_fewer := min(values.sum(), len(values) - values.sum())) < 2:
            raise InputError(
                f"The trait has {'too few in' if n_fewer else 'only'} one class {among}: "
                f"{trait.source} gives {self._classes()} ({trait.coding}). At least two of each "
                "are needed; check the column, its coding and the filters."
            )
        if values.min() == values.max():
            raise InputError(
                f"The trait has only one class {among}: every value in {trait.source} is "
                f"{values[0]:g}. Check the column and the filters."
            )
        if self._as_classes and not trait.is_binary:
            raise InputError(
                f"This test needs cases and controls, but {trait.source} is quantitative. The "
                "test for that is --test linear, of order 2."
            )


def load_study(
    session: Session, given: StudyInput, as_classes: bool | None, n_threads: int, memory: int
) -> tuple[Study, Rooted[Catalogue]]:
    """The root reads the text, and all ranks share the passes over the calls.

    as_classes says whether the trait must be cases and controls; None leaves that to its values.
    """
    catalogue = Rooted(session.comm, lambda: Catalogue(session, given, as_classes, memory))
    sift(catalogue, given.filters, Survey(session, session.comm, n_threads))
    return catalogue.share(Catalogue.conclude), catalogue


def input_files(given: StudyInput, *others: Path | None) -> list[Path]:
    source, kinships = given.genotypes, map(relationships.find, given.adjustment.kinship)
    return [
        *formats.files(source.format, source.path),
        *given.tables,
        *kinships,
        *filter(None, others),
    ]

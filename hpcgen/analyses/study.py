"""From the input options to the samples, trait and variants that an analysis uses."""

import hashlib
import logging
from dataclasses import dataclass

import numpy as np

from hpcgen.analyses.inputs import Input
from hpcgen.analyses.options import StudyInput
from hpcgen.analyses.session import Session
from hpcgen.analyses.sieve import Sieve, sift
from hpcgen.analyses.survey import Survey
from hpcgen.errors import InputError
from hpcgen.io import genotypes, traits
from hpcgen.io.genotypes import Calls, Variants
from hpcgen.io.text import quoted
from hpcgen.kernels import packing
from hpcgen.methods import frequencies
from hpcgen.runtime.comm import Rooted
from hpcgen.units import counted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    """What every rank needs to load blocks."""

    calls: Calls
    kept: np.ndarray  # the file's numbers of the variants that are analysed
    classes: packing.Classes  # controls and cases; or all in class 0, if there is `measured`
    measured: np.ndarray | None  # the analysed samples' trait, unless it is taken as two classes
    n_samples: int
    share_incomplete: float  # of the variants: those with a missing call

    def load(self, places: np.ndarray) -> packing.Block:
        """Pack some of the kept variants, given their places among those."""
        variants = self.kept[places]
        if (np.diff(variants) > 0).all():
            return packing.pack(self.calls.read(variants), self.classes)
        order = np.argsort(variants)
        return packing.pack(self.calls.read(variants[order])[np.argsort(order)], self.classes)


class Catalogue(Sieve):
    """What only the root needs: how to name the results, and how to know the input again."""

    def __init__(self, session: Session, given: StudyInput, as_classes: bool | None) -> None:
        source, wanted = Input(session, given.genotypes, keeps_conversion=True), given.trait
        self._trait = traits.read(
            source.roster, wanted.path, wanted.name, wanted.missing, wanted.kind
        )
        log.info("Trait: %s; %s.", self._trait.source, self._trait.coding or "quantitative")
        self._as_classes = self._trait.is_binary if as_classes is None else as_classes
        super().__init__(source, given.filters)
        is_missing = np.isnan(self._trait.values[self.samples.numbers])
        self.samples.drop("no_trait", "for lack of a trait value", is_missing, "Check the trait.")
        if is_missing.mean() > 0.5:
            log.warning(f"Only {len(self.samples):,} of {len(is_missing):,} samples have a trait.")
        self._check_trait()
        self.choose_variants()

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
        labels = np.full(len(self._trait.values), -1, np.int8)
        labels[self.samples.numbers] = self._values if self._as_classes else 0
        classes, measured = (
            packing.Classes.from_labels(labels),
            None if self._as_classes else self._values,
        )
        n_samples = len(self.samples)
        incomplete = float(np.mean(self.counts.sum(axis=1) < n_samples))
        return Study(
            self.genotypes.calls, self.variants.numbers, classes, measured, n_samples, incomplete
        )

    def fingerprints(self) -> dict[str, str]:
        return {
            "the genotypes": self.digest,
            "the variants' names": self.names.digest(),
            "the variants kept": hashlib.sha256(self.variants.numbers.tobytes()).hexdigest(),
            "the samples kept": hashlib.sha256(self.samples.numbers.tobytes()).hexdigest(),
            "the trait": hashlib.sha256(self._values.tobytes()).hexdigest(),
        }

    def facts(self) -> dict[str, object]:
        if not self._trait.is_binary:
            return super().facts()
        n_cases = int(self._values.sum())
        return super().facts() | {"n_cases": n_cases, "n_controls": len(self.samples) - n_cases}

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
    session: Session, given: StudyInput, as_classes: bool | None, n_threads: int
) -> tuple[Study, Rooted[Catalogue]]:
    """The root reads the text, and all ranks share the passes over the calls.

    as_classes says whether the trait must be cases and controls; None leaves that to its values.
    """
    catalogue = Rooted(session.comm, lambda: Catalogue(session, given, as_classes))
    sift(catalogue, given.filters, Survey(session, session.comm, n_threads))
    return catalogue.share(Catalogue.conclude), catalogue

"""A study: a dataset with a trait, and with any covariates and kinship, matched to its samples."""

import hashlib
import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hpcgen.data.conditioning import Conditions
from hpcgen.data.covariates import Covariates
from hpcgen.data.dataset import (
    Dataset,
    VariantLabels,
    conclude_dataset,
    drop_constant_variants,
    drop_sex_chromosomes,
)
from hpcgen.data.genome import Genome
from hpcgen.data.kinships import KinshipMatrices
from hpcgen.data.options import Adjustment, StudyInputs
from hpcgen.data.qc import QualityControl, filter_samples_by_calls, filter_variants_by_calls
from hpcgen.data.scan import RowScanner
from hpcgen.data.sources import GenotypeSource
from hpcgen.errors import InputError
from hpcgen.io import traits
from hpcgen.kernels import packing
from hpcgen.run.budget import Budget
from hpcgen.run.context import RunContext
from hpcgen.runtime.comm import Rooted
from hpcgen.units import counted

log = logging.getLogger(__name__)

_WIDEST_RANGE = 1e100  # of a trait whose squares are summed


@dataclass(frozen=True)
class Trait:
    """What every rank knows of the trait. Its arrays have a row for each analysed sample."""

    values: np.ndarray
    as_classes: bool  # whether the values are taken as controls (0) and cases (1)
    basis: np.ndarray  # (samples, columns): orthonormal, and spans the intercept and any covariates

    @property
    def has_covariates(self) -> bool:
        return self.basis.shape[1] > 1

    @property
    def residuals(self) -> np.ndarray:
        """What the covariates leave of the trait."""
        return self.values - self.basis @ (self.basis.T @ self.values)

    def classes(self, dataset: Dataset) -> packing.Classes:
        """Return the analysed samples as the kernels take them. A measured trait has one class."""
        labels = np.full(dataset.calls.n_samples, -1, np.int8)
        labels[dataset.samples] = self.values if self.as_classes else 0
        return packing.Classes.from_labels(labels)


class Phenotypes:
    """The root's record of the trait, covariates and kinship, for all the file's samples."""

    def __init__(
        self, source: GenotypeSource, inputs: StudyInputs, as_classes: bool | None
    ) -> None:
        """Read the trait. as_classes is as in load_study."""
        wanted = inputs.trait
        self._trait = traits.read(
            source.sample_info,
            wanted.pheno,
            wanted.pheno_name,
            wanted.missing_phenotype,
            wanted.trait,
        )
        log.info("Trait: %s; %s.", self._trait.source, self._trait.coding or "quantitative")
        self.is_binary = self._trait.is_binary
        self._as_classes = self.is_binary if as_classes is None else as_classes
        self._inputs = inputs

    def drop_incomplete_samples(self, qc: QualityControl, memory: int) -> None:
        """Read the covariates and the kinship, and drop each sample that lacks any of the three."""
        self._samples = samples = qc.samples
        is_missing = np.isnan(self._values)
        samples.drop("no_trait", "for lack of a trait value", is_missing, "Check the trait.")
        if is_missing.mean() > 0.5:
            log.warning(f"Only {len(samples):,} of {len(is_missing):,} samples have a trait.")

        sample_info = qc.source.sample_info
        self.covariates = Covariates(sample_info, self._inputs, samples)
        self.kinships = KinshipMatrices(sample_info, self._inputs.adjustment, samples, memory)
        self._check_trait()

    def read_conditions(self, qc: QualityControl) -> None:
        """Read the variants of --condition, and drop each sample that lacks one of their calls."""
        self._conditions = Conditions(self._inputs.adjustment.condition, qc.genotypes)
        self._conditions.drop_uncalled(qc.samples)

    def conclude(self, dataset: Dataset, qc: QualityControl) -> Trait:
        """Return the trait of the samples that quality control has left."""
        self._check_trait()
        sizes = counted(len(dataset.variants), "variant"), counted(dataset.n_samples, "sample")
        classes = f": {self._describe_classes()}" if self.is_binary else ""
        log.info("Analysing %s in %s%s.", *sizes, classes)

        values = self._values
        is_adjusted = self._inputs.adjustment != Adjustment()
        if is_adjusted and not 1 / _WIDEST_RANGE < np.ptp(values) < _WIDEST_RANGE:
            raise InputError(
                f"The trait has a range of {np.ptp(values):g}. Rescale it to nearer 1."
            )
        basis = self.covariates.basis(values, self._as_classes)
        basis = self._conditions.extend(basis, dataset.samples, values, self._as_classes)
        return Trait(values, self._as_classes, basis)

    def fingerprints(self) -> dict[str, str]:
        trait = {"the trait": hashlib.sha256(self._values.tobytes()).hexdigest()}
        covariates = self.covariates.fingerprints() | self._conditions.fingerprints()
        return trait | covariates | self.kinships.fingerprints

    def facts(self) -> dict[str, object]:
        facts = self.covariates.facts() | self._conditions.facts()
        if self.is_binary:
            n_cases = int(self._values.sum())
            facts |= {"n_cases": n_cases, "n_controls": len(self._samples) - n_cases}
        return facts

    @property
    def _values(self) -> np.ndarray:
        """The trait of the samples that remain."""
        return self._trait.values[self._samples.numbers]

    def _describe_classes(self) -> str:
        n_cases = int(self._values.sum())
        return f"{counted(n_cases, 'case')} and {counted(len(self._samples) - n_cases, 'control')}"

    def _check_trait(self) -> None:
        trait = self._trait
        values = self._values
        among = f"among the {counted(len(values), 'analysed sample')}"
        n_in_rarer_class = min(values.sum(), len(values) - values.sum())
        if trait.is_binary and n_in_rarer_class < 2:
            raise InputError(
                f"The trait has {'too few in' if n_in_rarer_class else 'only'} one class {among}: "
                f"{trait.source} gives {self._describe_classes()} ({trait.coding}). At least two "
                "of each are needed; check the column, its coding and the filters."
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


class Study(NamedTuple):
    """Every rank has the first three. The others are None but on the root."""

    dataset: Dataset
    trait: Trait
    n_matrices: int  # of its mixed model
    labels: VariantLabels
    phenotypes: Phenotypes
    genome: Genome

    @property
    def root_bytes(self) -> int:
        """The memory that the variants' names take on this rank."""
        return 0 if self.labels is None else self.labels.nbytes + self.genome.nbytes

    def fingerprints(self) -> dict[str, Any]:
        return self.labels.fingerprints() | self.phenotypes.fingerprints()

    def facts(self) -> dict[str, Any]:
        return self.labels.qc.facts() | self.phenotypes.facts()


def load_study(
    context: RunContext,
    inputs: StudyInputs,
    as_classes: bool | None,
    budget: Budget,
    keeps_genome: bool = False,
) -> Study:
    """Read and filter a study. All ranks call this.

    as_classes says whether the trait must be cases and controls; None leaves that to its values.
    With keeps_genome, the other filters see all chromosomes, and Study.genome has those that --chr
    then drops.
    """
    comm = context.comm
    scanner = RowScanner(comm, context.stopper, budget.n_cores)
    has_mind = inputs.filters.mind is not None
    # Only the root has these. It takes many steps in one call, since each call waits for all ranks.
    phenotypes: Any = None
    labels: Any = None
    genome: Any = None

    def open_study() -> QualityControl:
        nonlocal phenotypes
        # The samples come first, so that a fault in any table shows before a long conversion.
        source = GenotypeSource(context, inputs, keeps_conversion=True)
        phenotypes = Phenotypes(source, inputs, as_classes)
        qc = QualityControl(source, inputs.filters)
        phenotypes.drop_incomplete_samples(qc, budget.memory)
        qc.choose_variants(defers_chr=keeps_genome)
        phenotypes.read_conditions(qc)
        if has_mind:
            qc.vouch_for_variants()
        else:
            drop_sex_chromosomes(qc)
        return qc

    def conclude() -> tuple[Dataset, Trait, int]:
        nonlocal labels, genome
        drop_constant_variants(qc.value)
        genome = Genome.of(qc.value)
        qc.value.drop_other_chromosomes()
        dataset = conclude_dataset(qc.value)
        labels = VariantLabels(qc.value)
        trait = phenotypes.conclude(dataset, qc.value)
        phenotypes.kinships.read()
        return dataset, trait, len(phenotypes.kinships)

    # All ranks share the passes over the calls. That of --mind includes X, and may drop samples.
    qc = Rooted(comm, open_study)
    if has_mind:
        filter_samples_by_calls(qc, scanner)
        qc.do(drop_sex_chromosomes)
    dataset, trait, n_matrices = filter_variants_by_calls(qc.value, scanner, conclude)
    return Study(dataset, trait, n_matrices, labels, phenotypes, genome)

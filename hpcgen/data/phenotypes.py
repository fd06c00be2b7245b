"""A study's trait, covariates and kinship, matched to its samples and checked."""

import copy
import hashlib
import logging
from dataclasses import dataclass
from typing import Self

import numpy as np

from hpcgen.data import covariates
from hpcgen.data.conditioning import Conditions
from hpcgen.data.covariates import Covariates
from hpcgen.data.dataset import Dataset
from hpcgen.data.kinships import KinshipMatrices
from hpcgen.data.measurements import Measurements
from hpcgen.data.options import Adjustment, StudyInputs, TraitOptions
from hpcgen.data.qc import QualityControl, Remaining
from hpcgen.data.sources import GenotypeSource
from hpcgen.errors import InputError
from hpcgen.io import traits
from hpcgen.kernels import packing
from hpcgen.methods.lmm import replicates
from hpcgen.methods.lmm.replicates import LineMeans, Replicates
from hpcgen.units import counted

log = logging.getLogger(__name__)

_WIDEST_RANGE = 1e100  # of a trait whose squares are summed
_LEAST_LEFT = 1e-9  # of the rows' standard deviation, that covariates must leave in lines' means


@dataclass(frozen=True)
class Trait:
    """What every rank knows of the trait. Its arrays have a row for each analysed sample."""

    values: np.ndarray
    as_classes: bool  # whether the values are taken as controls (0) and cases (1)
    basis: np.ndarray  # (samples, columns): orthonormal, and spans the intercept and any covariates
    replicates: Replicates | None = None  # if the values are means that differ in precision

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


def read_trait(source: GenotypeSource, wanted: TraitOptions) -> traits.Trait:
    """Return the one trait that the options choose."""
    return traits.read(
        source.sample_info, wanted.pheno, wanted.pheno_name, wanted.missing_phenotype, wanted.trait
    )


class Phenotypes:
    """The root's record of the trait, covariates and kinship, for all the file's samples.

    A sample that lacks any of them is dropped from the study.
    """

    # From drop_incomplete_samples() on.
    samples: Remaining  # that have the trait
    covariates: Covariates
    kinships: KinshipMatrices
    _measurements: Measurements | None  # of those samples, if they are repeated

    def __init__(self, trait: traits.Trait, inputs: StudyInputs, as_classes: bool | None) -> None:
        """as_classes says whether the trait must be cases and controls; None leaves it open."""
        self._inputs = inputs
        self._wants_classes = as_classes
        self._take(trait)

    @staticmethod
    def study_key(pattern: int) -> int:
        """Return a key that is equal for the traits that can share one loaded study.

        `pattern` is the same for traits that have values in the same rows.
        """
        return pattern

    def with_trait(self, trait: traits.Trait) -> Self:
        """Return the record of another trait, which has values in the same samples and rows."""
        other = copy.copy(self)
        other._take(trait)
        return other

    def drop_incomplete_samples(self, qc: QualityControl, memory: int) -> None:
        """Read the covariates and the kinship, and drop each sample that lacks any of the three."""
        self._choose_measured(qc, qc.samples)
        n_known = len(qc.samples) + qc.samples.dropped.get("no_covariate", 0)
        n_missing = qc.samples.dropped["no_trait"]
        if n_missing > n_known:
            log.warning(f"Only {n_known:,} of {n_known + n_missing:,} samples have a trait.")
        self._open_kinships(qc, memory)
        self._check_trait()

    def read_conditions(self, qc: QualityControl) -> None:
        """Read the variants of --condition, and drop each sample that lacks one of their calls."""
        self._conditions = Conditions(self._inputs.adjustment.condition, qc.genotypes)
        self._conditions.drop_uncalled(self.samples)

    def conclude(self, dataset: Dataset, qc: QualityControl) -> Trait:
        """Return the trait of the samples that quality control has left."""
        self._check_trait()
        sizes = counted(len(dataset.variants), "variant"), counted(len(self.samples), "sample")
        classes = f": {self._describe_classes()}" if self.is_binary else ""
        log.info("Analysing %s in %s%s.", *sizes, classes)

        values = self.values
        if self._inputs.adjustment != Adjustment() or self._measurements:
            self.check_range()
        basis = self.covariates.basis(values, self._as_classes)
        samples = self.samples.numbers[self.lines]
        basis = self._conditions.extend(basis, samples, values, self._as_classes)
        if not self._measurements:
            return Trait(values, self._as_classes, basis)

        means = replicates.by_line(self.lines, values, basis)
        self._check_means(means)
        self._measurements.describe(means, basis.shape[1], self._trait.source)
        names = self.covariates.table.names if self.covariates.table else []
        self._measurements.check_design(basis, names, self._trait.source)
        return Trait(means.values, False, means.basis, means.replicates)

    def check_range(self) -> None:
        """Refuse a trait whose squares a model could not sum."""
        extent = np.ptp(self.values)
        if not 1 / _WIDEST_RANGE < extent < _WIDEST_RANGE:
            raise InputError(f"The trait has a range of {extent:g}. Rescale it to nearer 1.")

    @property
    def values(self) -> np.ndarray:
        """The trait of the samples that remain, or each of their repeated measures."""
        if self._trait.rows and self._measurements:
            return self._trait.rows.values[self._measurements.numbers]
        return self._trait.values[self.samples.numbers]

    @property
    def lines(self) -> np.ndarray:
        """For each of `values`, its sample's index among the samples that remain."""
        return self._measurements.lines if self._measurements else np.arange(len(self.samples))

    def log_volume(self) -> float:
        """Return Covariates.log_volume. Means of repeated measures have no covariates as given."""
        return np.log(len(self.samples)) if self._measurements else self.covariates.log_volume()

    def fingerprints(self) -> dict[str, str]:
        content = self.values.tobytes() + (self.lines.tobytes() if self._measurements else b"")
        trait = {"the trait": hashlib.sha256(content).hexdigest()}
        adjustment = self.covariates.fingerprints() | self._conditions.fingerprints()
        return trait | adjustment | self.kinships.fingerprints

    def facts(self) -> dict[str, object]:
        facts = self.covariates.facts() | self._conditions.facts()
        if self._trait.name:
            facts["trait"] = self._trait.name
        if self._measurements:
            facts["n_measurements"] = len(self._measurements)
        if self.is_binary:
            n_cases = int(self.values.sum())
            facts |= {"n_cases": n_cases, "n_controls": len(self.samples) - n_cases}
        return facts

    def _take(self, trait: traits.Trait) -> None:
        log.info("Trait: %s; %s.", trait.source, trait.coding or "quantitative")
        self._trait = trait
        self.is_binary = trait.is_binary
        self._as_classes = trait.is_binary if self._wants_classes is None else self._wants_classes

    def _choose_measured(self, qc: QualityControl, samples: Remaining) -> None:
        """Read the covariates, and drop from `samples` those that lack one or the trait."""
        self.samples = samples
        is_missing = np.isnan(self._trait.values[samples.numbers])
        samples.drop("no_trait", "for lack of a trait value", is_missing, "Check the trait.")
        rows = self._trait.rows
        self._measurements = Measurements(rows, samples) if rows else None
        row_samples = rows.samples if rows else None
        table = covariates.read_table(qc.source.sample_info, self._inputs, row_samples)
        self.covariates = Covariates(table, self._measurements or samples)

    def _open_kinships(self, qc: QualityControl, memory: int) -> None:
        adjustment = self._inputs.adjustment
        self.kinships = KinshipMatrices(qc.source.sample_info, adjustment, qc.samples, memory)

    def _describe_classes(self) -> str:
        n_cases = int(self.values.sum())
        return f"{counted(n_cases, 'case')} and {counted(len(self.samples) - n_cases, 'control')}"

    def _check_trait(self) -> None:
        trait = self._trait
        values = self.values
        among = f"among the {counted(len(self.samples), 'analysed sample')}"
        n_in_rarer_class = min(values.sum(), len(values) - values.sum())
        if trait.is_binary and n_in_rarer_class < 2:
            raise InputError(
                f"The trait has {'too few in' if n_in_rarer_class else 'only'} one class {among}: "
                f"{trait.source} gives {self._describe_classes()} ({trait.coding}). At least two "
                "of each are needed; check the column, its coding and the filters."
            )
        if values.min() == values.max():
            raise InputError(
                f"The trait does not vary {among}: every value in {trait.source} is "
                f"{values[0]:g}. Check the column and the filters."
            )
        if self._as_classes and not trait.is_binary:
            raise InputError(
                f"This test needs cases and controls, but {trait.source} is quantitative. The "
                "test for that is --test linear, of order 2."
            )

    def _check_means(self, means: LineMeans) -> None:
        n_samples, n_columns = means.basis.shape
        if n_samples < n_columns + covariates.SPARE_SAMPLES:
            raise InputError(
                f"The covariates leave too few of the {counted(n_samples, 'sample')} to compare. "
                "Choose fewer with --covar-name."
            )
        residuals = means.values - means.basis @ (means.values @ means.basis)
        if residuals.std() < _LEAST_LEFT * self.values.std():
            raise InputError(
                f"In {self._trait.source}, the samples' means differ only as their covariates do. "
                "Check that this column is a trait."
            )

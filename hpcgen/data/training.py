"""On the root: the values and covariates of a prediction, for which no sample needs either."""

import copy
import hashlib
import logging
from typing import Self

import numpy as np

from hpcgen.data.dataset import Dataset
from hpcgen.data.phenotypes import Phenotypes, Trait
from hpcgen.data.qc import QualityControl
from hpcgen.io import traits
from hpcgen.io.genotypes import Samples
from hpcgen.methods.prediction.training import Measured
from hpcgen.units import counted

log = logging.getLogger(__name__)


class TrainingPhenotypes(Phenotypes):
    """A sample that lacks the trait or a covariate stays in the study, but not in `samples`."""

    @staticmethod
    def study_key(pattern: int) -> int:
        """Return one key for all traits, since no sample is dropped for lack of a value."""
        return 0

    def with_trait(self, trait: traits.Trait) -> Self:
        other = super().with_trait(trait)
        other._choose_training()
        other._conditions.drop_uncalled(other.samples)
        return other

    def drop_incomplete_samples(self, qc: QualityControl, memory: int) -> None:
        self._qc = qc
        chosen = qc.samples.numbers
        self._open_kinships(qc, memory)
        self._not_in_kinship = np.setdiff1d(chosen, qc.samples.numbers)
        self._choose_training()

    def conclude(self, dataset: Dataset, qc: QualityControl) -> Trait:
        """Return the trait of the samples that have it."""
        is_gone = ~qc.samples.mask()[self.samples.numbers]
        if is_gone.any():
            self.samples.drop("mind", "by --mind", is_gone)
        trait = super().conclude(dataset, qc)
        self._columns_by_value, self._columns_by_sample = self._covariate_columns()
        return trait

    def measured(self, components: np.ndarray | None) -> Measured:
        """Return the values with all their covariates, given any principal components as rows."""
        samples = self._qc.samples.numbers
        places = np.searchsorted(samples, self.samples.numbers)[self.lines]
        terms = self._conditions.terms(samples)
        genetic = np.vstack(
            [np.empty((0, len(samples))), *terms, *([] if components is None else components)]
        ).T
        columns = np.hstack([self._columns_by_value, genetic[places]])
        of_samples = np.hstack([self._columns_by_sample, genetic])
        lowest, ranges = columns.min(axis=0), np.ptp(columns, axis=0)
        ranges[ranges == 0] = 1
        is_genetic = np.arange(columns.shape[1]) >= self._columns_by_value.shape[1]
        scaled = (columns - lowest) / ranges, (of_samples - lowest) / ranges
        return Measured(places, self.values, *scaled, is_genetic)

    def listed(self) -> tuple[Samples, np.ndarray]:
        """Return the samples that get a row, and whether each is among those analysed."""
        numbers = np.union1d(self._qc.samples.numbers, self._not_in_kinship)
        return self._qc.source.sample_info.samples.take(numbers), self._qc.samples.mask()[numbers]

    def fingerprints(self) -> dict[str, str]:
        return super().fingerprints() | {
            "the samples with a value": hashlib.sha256(self.samples.numbers.tobytes()).hexdigest(),
            "the others' covariates": hashlib.sha256(self._columns_by_sample.tobytes()).hexdigest(),
        }

    def facts(self) -> dict[str, object]:
        return super().facts() | {"n_only_predicted": self.samples.dropped}

    def _choose_training(self) -> None:
        samples = copy.copy(self._qc.samples)
        samples.dropped = {}
        samples.verb = "left out of the fit"
        self._choose_measured(self._qc, samples)
        self._check_trait()

    def _covariate_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns of --covar for each value, and for the prediction of each sample.

        A sample is predicted at its own value of a covariate. It is predicted at the mean of all
        the values if it has none, or a category that no value has, or if the covariate differs
        among some sample's rows, as a site does.
        """
        samples, table = self._qc.samples.numbers, self.covariates.table
        if not table:
            return np.empty((len(self.values), 0)), np.empty((len(samples), 0))
        used = (self._measurements or self.samples).numbers
        columns = table.columns_of_all(used)

        # Average each sample's rows of the table. A sample with a value uses only its fitted rows.
        all_samples = np.arange(len(self._qc.source.sample_info.samples))
        owners = (
            np.append(self._trait.rows.samples, all_samples) if self._trait.rows else all_samples
        )
        is_counted = ~self.samples.mask()[owners]
        is_counted[used] = True
        is_known = ~np.isnan(columns) & is_counted[:, None]
        sums, counts = np.zeros((2, len(all_samples), columns.shape[1]))
        np.add.at(sums, owners, np.where(is_known, columns, 0))
        np.add.at(counts, owners, is_known)

        sums, counts = sums[samples], counts[samples]
        is_of_samples = ~table.differ_within(used, self.lines)
        if n_lacking := int((counts[:, is_of_samples] == 0).any(axis=1).sum()):
            lacking = counted(n_lacking, "sample")
            log.info("Predicted at the mean of a covariate that is missing or new: %s.", lacking)
        has_own_value = (counts > 0) & is_of_samples
        of_samples = np.where(has_own_value, sums / counts.clip(1), columns[used].mean(axis=0))
        return columns[used], of_samples

"""On the root: the covariates of --covar, matched to the samples and checked for use in a model."""

import hashlib
import logging
from typing import Any

import numpy as np

from hpcgen.data.options import StudyInputs
from hpcgen.data.qc import Remaining
from hpcgen.errors import InputError
from hpcgen.io import covariates
from hpcgen.io.genotypes import SampleInfo
from hpcgen.io.text import quoted, quoted_list
from hpcgen.methods.epistasis.adjusted_logistic import Logistic
from hpcgen.methods.lmm.least_squares import first_dependent
from hpcgen.units import counted

log = logging.getLogger(__name__)

_SPARE_SAMPLES = 3  # that a model needs beyond its columns


class Covariates:
    """Without --covar, this is the intercept alone. It follows the samples as more are dropped."""

    def __init__(self, sample_info: SampleInfo, inputs: StudyInputs, samples: Remaining) -> None:
        """Read the table, and drop the samples that lack any covariate."""
        self._samples = samples
        self._table = None
        wanted = inputs.adjustment
        if not wanted.covar:
            return

        missing_code = inputs.trait.missing_phenotype or "-9"
        table = covariates.read(
            sample_info, wanted.covar[0], wanted.covar_name, wanted.categorical, missing_code
        )
        is_missing = np.isnan(table.values[samples.numbers])
        sparsest = quoted(table.names[is_missing.sum(axis=0).argmax()])
        cure = f"Most lack {sparsest}: choose the others with --covar-name."
        samples.drop("no_covariate", "for lack of a covariate", is_missing.any(axis=1), cure)
        if len(samples) < len(is_missing) / 2:
            log.warning(
                f"Only {len(samples):,} of {len(is_missing):,} have every covariate. {cure}"
            )
        self._table = table

    def basis(self, trait: np.ndarray, is_logistic: bool) -> np.ndarray:
        """Return orthonormal columns that span the intercept and the covariates.

        It is an error if they are too many, are collinear, or already explain the trait.
        """
        samples = self._samples.numbers
        intercept = np.full((len(samples), 1), len(samples) ** -0.5)
        table = self._table
        if not table:
            return intercept
        names, columns = table.columns(samples)
        if len(samples) < len(names) + 1 + _SPARE_SAMPLES:
            raise InputError(
                f"The {counted(len(names), 'covariate')} and categories of {table.path} are too "
                f"many for {counted(len(samples), 'sample')}. Choose fewer with --covar-name."
            )

        # Scale and centre each column, with the trait as the last. A constant one becomes 0.
        centred = np.column_stack([columns, trait])
        centred /= np.maximum(abs(centred).max(axis=0), 1e-300)
        centred = (centred - centred.mean(axis=0)) * (np.ptp(centred, axis=0) > 1e-12)
        if dependence := first_dependent(centred):
            problem = _describe_dependence(names, *dependence)
            raise InputError(
                f"Among the analysed samples of {table.path}, {problem} out, with --covar-name."
            )
        table.describe(samples)

        basis = np.linalg.qr(np.hstack([intercept, centred[:, :-1]]))[0]
        if is_logistic and not Logistic(basis, trait).has_converged:
            raise InputError(
                f"The logistic model of {table.path} alone does not converge: "
                f"{table.separator(samples, trait)}. Merge small categories, or choose "
                "with --covar-name."
            )
        return basis

    def log_volume(self) -> float:
        """Return ln |X'X| of the covariates as given, by which conventions for REML differ."""
        samples = self._samples.numbers
        columns = self._table.columns(samples)[1] if self._table else np.empty((len(samples), 0))
        upper: Any = np.linalg.qr(np.column_stack([np.ones(len(samples)), columns]), mode="r")
        return 2 * float(np.log(abs(upper.diagonal())).sum())

    def fingerprints(self) -> dict[str, str]:
        if not self._table:
            return {}
        values = self._table.values[self._samples.numbers]
        return {"the covariates": hashlib.sha256(values.tobytes()).hexdigest()}

    def facts(self) -> dict[str, object]:
        return {"covariates": self._table.names} if self._table else {}


def _describe_dependence(names: list[str], column: int, earlier_columns: np.ndarray) -> str:
    """Say how a column follows from earlier ones, up to the words `Leave it`."""
    others = quoted_list(list(dict.fromkeys(names[index] for index in earlier_columns)), 10)
    if column == len(names):
        return f"the trait follows exactly from {others}. Leave that"
    if len(earlier_columns):
        return f"{quoted(names[column])} is collinear with {others}. Leave one"
    return f"{quoted(names[column])} is constant, and the model has its own intercept. Leave it"

"""On the root: the covariates of --covar, matched to the samples and checked for use in a model."""

from __future__ import annotations

import hashlib
import logging
import shlex
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcgen.data import coded_categories
from hpcgen.data.measurements import Measurements
from hpcgen.data.options import StudyInputs
from hpcgen.data.qc import Remaining
from hpcgen.errors import InputError
from hpcgen.io.genotypes import SampleInfo
from hpcgen.io.text import quoted, quoted_list
from hpcgen.methods.epistasis.adjusted_logistic import Logistic
from hpcgen.methods.lmm.least_squares import first_dependent
from hpcgen.units import counted

if TYPE_CHECKING:
    from hpcgen.io import covariates

log = logging.getLogger(__name__)

SPARE_SAMPLES = 3  # a model needs this many more samples than it has columns
# A column of whole numbers is dependent if the earlier ones leave less than this fraction of its
# squared length.
_EXACTLY_DEPENDENT = 1e-20


def read_table(
    sample_info: SampleInfo, inputs: StudyInputs, row_samples: np.ndarray | None
) -> covariates.Covariates | None:
    """Return the columns of --covar: for each sample, or for each row of repeated measures."""
    wanted = inputs.adjustment
    if not wanted.covar:
        return None
    from hpcgen.io import covariates  # which is large, and most runs have none

    return covariates.read(
        sample_info,
        wanted.covar,
        wanted.covar_name,
        wanted.categorical,
        inputs.trait.missing_phenotype,
        wanted.numeric,
        row_samples,
    )


class Covariates:
    """The covariates of a model, which without --covar are the intercept alone.

    Each method uses the samples that remain when it is called, so later filters may drop more.
    For repeated measures, a sample here is one measurement.
    """

    def __init__(
        self, table: covariates.Covariates | None, samples: Remaining | Measurements
    ) -> None:
        """Drop the samples that lack any covariate."""
        self._samples = samples
        self.table = table
        if not table:
            return
        is_missing = np.isnan(table.values[samples.numbers])
        sparsest = quoted(table.names[is_missing.sum(axis=0).argmax()])
        cure = f"Most lack {sparsest}: fill it in, or leave it out {_way_to_leave_out(table)}."
        samples.drop("no_covariate", "for lack of a covariate", is_missing.any(axis=1), cure)
        if len(samples) < len(is_missing) / 2:
            log.warning(
                f"Only {len(samples):,} of {len(is_missing):,} have every covariate. {cure}"
            )

    def basis(self, trait: np.ndarray, is_logistic: bool) -> np.ndarray:
        """Return orthonormal columns that span the intercept and the covariates.

        It is an error if they are too many, are collinear, or already explain the trait, or if
        one's numbers seem to be the codes of categories.
        """
        samples = self._samples.numbers
        intercept = np.full((len(samples), 1), len(samples) ** -0.5)
        table = self.table
        if not table:
            return intercept
        names, columns = self._columns()
        if unused := [name for name in table.names if name not in names]:
            log.info("Left out as constant where the trait has values: %s.", quoted_list(unused))
        if len(samples) < len(names) + 1 + SPARE_SAMPLES:
            raise InputError(
                f"The {counted(len(names), 'covariate')} and categories of {table.path} are too "
                f"many for {counted(len(samples), 'sample')}. Choose fewer with --covar-name."
            )

        # Scale and centre each column, with the trait as the last. A constant one becomes 0.
        centred = np.column_stack([columns, trait])
        centred /= np.maximum(abs(centred).max(axis=0), 1e-300)
        centred = (centred - centred.mean(axis=0)) * (np.ptp(centred, axis=0) > 1e-12)
        if dependence := _first_dependent(centred, columns):
            problem = _describe_dependence(names, *dependence, _way_to_leave_out(table))
            raise InputError(f"Among the analysed samples of {table.path}, {problem}")
        table.describe(samples)

        basis = np.linalg.qr(np.hstack([intercept, centred[:, :-1]]))[0]
        _check_codes(table, samples, basis, centred[:, -1])
        if is_logistic and not Logistic(basis, trait).has_converged:
            raise InputError(
                f"The logistic model of {table.path} alone does not converge: "
                f"{table.separator(samples, trait)}. Merge small categories, or leave that "
                f"covariate out {_way_to_leave_out(table)}."
            )
        return basis

    def log_volume(self) -> float:
        """Return ln |X'X| of the covariates as given, by which conventions for REML differ."""
        samples = self._samples.numbers
        columns = self._columns()[1]
        upper: Any = np.linalg.qr(np.column_stack([np.ones(len(samples)), columns]), mode="r")
        return 2 * float(np.log(abs(upper.diagonal())).sum())

    def fingerprints(self) -> dict[str, str]:
        if not self.table:
            return {}
        values = self.table.values[self._samples.numbers]
        return {"the covariates": hashlib.sha256(values.tobytes()).hexdigest()}

    def facts(self) -> dict[str, object]:
        return {"covariates": self.table.names} if self.table else {}

    def _columns(self) -> tuple[list[str], np.ndarray]:
        """Return the names and the columns of the covariates, for the analysed samples.

        A covariate is left out if it is constant in those samples but varies in others. An example
        is the site, for a trait that was measured at one site alone.
        """
        table, samples = self.table, self._samples.numbers
        if not table:
            return [], np.empty((len(samples), 0))
        names, columns = table.columns(samples)
        differs_elsewhere = np.nanmin(table.values, axis=0) < np.nanmax(table.values, axis=0)
        is_unused = differs_elsewhere & (np.ptp(table.values[samples], axis=0) == 0)
        kept = [k for k, name in enumerate(names) if not is_unused[table.names.index(name)]]
        return [names[k] for k in kept], columns.take(kept, axis=1)


def _way_to_leave_out(table: covariates.Covariates) -> str:
    """Return the words that follow `Leave it out` in a message about one covariate."""
    return "with --covar-name" if len(table.names) > 1 else "by giving no --covar"


def _first_dependent(centred: np.ndarray, columns: np.ndarray) -> tuple[int, np.ndarray] | None:
    """Return the first of the centred columns that follows from earlier ones, and those ones.

    Whole numbers carry no error of rounding, so they may come far nearer to collinearity than other
    columns, as the powers of a year do. Such a column is replaced in `centred` by what the earlier
    ones leave of it, which changes nothing that the columns span.
    """
    is_exact = ((columns == columns.round()) & (abs(columns) < 2**53)).all(axis=0)
    while dependence := first_dependent(centred):
        k, earlier = dependence
        if k == len(is_exact) or not len(earlier) or not is_exact[[k, *earlier]].all():
            break
        # The differences from one sample are exact, however large the numbers are.
        exact = np.flatnonzero(is_exact[: k + 1])
        shifted = columns[:, exact] - columns[0, exact]
        shifted -= shifted.mean(axis=0)
        orthonormal, upper = np.linalg.qr(shifted / np.linalg.norm(shifted, axis=0))
        is_replaced = np.array_equal(centred[:, k], orthonormal[:, -1])
        if is_replaced or upper[-1, -1] ** 2 < _EXACTLY_DEPENDENT:
            break
        centred[:, k] = orthonormal[:, -1]
    return dependence


def _describe_dependence(names: list[str], column: int, earlier: np.ndarray, way: str) -> str:
    """Say how a column follows from earlier ones, and the cure. way is how to leave one out."""
    others = quoted_list(list(dict.fromkeys(names[index] for index in earlier)), 10)
    if column == len(names):
        return f"the trait follows exactly from {others}. Leave that out {way}."
    name = quoted(names[column])
    if len(earlier):
        return (
            f"{name} is collinear with {others}. Leave one out {way}. If they are powers of one "
            "quantity, centre it before you raise it to them."
        )
    return f"{name} is constant, and the model has its own intercept. Leave it out {way}."


def _check_codes(
    table: covariates.Covariates, samples: np.ndarray, basis: np.ndarray, trait: np.ndarray
) -> None:
    """Raise if a covariate's few whole numbers fit the trait far better as categories."""
    for k, name in enumerate(table.names):
        if table.words[k] or table.is_declared_numeric[k]:
            continue
        if gain := coded_categories.gain(table.values[samples, k], basis, trait):
            word = shlex.quote(name)
            raise InputError(
                f"The numbers of {quoted(name)} in {table.path} look like codes: as categories, "
                f"they explain {gain:.0%} of the variance that a slope leaves in the trait. Pass "
                f"--categorical {word} if they are codes, or --numeric {word} if they are amounts."
            )

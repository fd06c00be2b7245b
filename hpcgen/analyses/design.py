"""On the root: a model's covariates and relationship matrices, matched to the samples."""

import hashlib
import logging
import math
from pathlib import Path
from typing import Any

import numpy as np

from hpcgen.analyses.options import KINDS, Adjustment, StudyInput
from hpcgen.analyses.sieve import Remaining
from hpcgen.errors import InputError, UsageError
from hpcgen.io import covariates, relationships
from hpcgen.io.genotypes import SampleInfo
from hpcgen.io.relationships import Relationship
from hpcgen.io.text import quoted, some_of
from hpcgen.methods.epistasis.adjusted import Logistic
from hpcgen.methods.lmm.least_squares import first_dependent
from hpcgen.units import MIB, counted, format_size

log = logging.getLogger(__name__)

_SPARE_SAMPLES = 3  # beyond the columns of the covariates
_WIDEST = 1e100  # of a trait whose squares are summed


def fit_bytes(n_samples: int, n_matrices: int) -> int:
    """The matrices, and four more for finding eigenvectors."""
    return 8 * n_samples**2 * (n_matrices + 4)


class Design:
    def __init__(
        self, sample_info: SampleInfo, given: StudyInput, samples: Remaining, memory: int
    ) -> None:
        """Drops the samples that lack a covariate or a row of a matrix."""
        self._wanted = wanted = given.adjustment
        self._covariates = None
        if wanted.covar:
            names = wanted.covar_name, wanted.categorical
            own = covariates.read(sample_info, wanted.covar, *names, given.trait.missing)
            is_missing = np.isnan(own.values[samples.numbers])
            worst = quoted(own.names[is_missing.sum(axis=0).argmax()])
            cure = f"Most lack {worst}: choose the others with --covar-name."
            samples.drop("no_covariate", "for lack of a covariate", is_missing.any(axis=1), cure)
            if len(samples) < len(is_missing) / 2:
                log.warning(
                    f"Only {len(samples):,} of {len(is_missing):,} have every covariate. {cure}"
                )
            self._covariates = own

        self.relationships = _open(wanted, sample_info)
        if self.relationships:
            is_absent: Any = np.array(
                [own.places[samples.numbers] < 0 for own in self.relationships.values()]
            )
            path = list(self.relationships.values())[is_absent.sum(axis=1).argmax()].path
            absent = sample_info.samples.iid[samples.numbers[is_absent.any(axis=0)]].tolist()
            cure = "Compute the kinship of these samples."
            samples.drop("no_kinship", f"for lack of a row in {path}", is_absent.any(axis=0), cure)
            if absent:
                log.warning(
                    f"{path} lacks {counted(len(absent), 'sample')}, left out: {some_of(absent)}."
                )
        if n_matrices := len(self.relationships or wanted.kinds):
            _check_memory(len(samples), n_matrices, memory)

    def basis(self, samples: np.ndarray, trait: np.ndarray, is_logistic: bool) -> np.ndarray:
        """Orthonormal columns that span the intercept and the covariates."""
        intercept = np.full((len(samples), 1), len(samples) ** -0.5)
        if self._wanted != Adjustment() and not 1 / _WIDEST < np.ptp(trait) < _WIDEST:
            raise InputError(f"The trait has a range of {np.ptp(trait):g}. Rescale it to nearer 1.")
        if not self._covariates:
            return intercept
        (names, columns), path = self._covariates.columns(samples), self._covariates.path
        if len(samples) < len(names) + 1 + _SPARE_SAMPLES:
            raise InputError(
                f"The {counted(len(names), 'covariate')} and categories of {path} are too many for "
                f"{counted(len(samples), 'sample')}. Choose fewer with --covar-name."
            )
        every = np.column_stack([columns, trait])
        every /= np.maximum(abs(every).max(axis=0), 1e-300)
        every = (every - every.mean(axis=0)) * (np.ptp(every, axis=0) > 1e-12)
        if found := first_dependent(every):
            raise InputError(_collinear(path, names, *found))
        self._covariates.describe(samples)
        basis = np.linalg.qr(np.hstack([intercept, every[:, :-1]]))[0]
        if is_logistic and not Logistic(basis, trait).has_converged:
            raise InputError(
                f"The logistic model of {path} alone does not converge: "
                f"{self._covariates.separator(samples, trait)}. Merge small categories, or choose "
                "with --covar-name."
            )
        return basis

    def log_volume(self, samples: np.ndarray) -> float:
        """ln |X'X| of the covariates as given, by which conventions for the likelihood differ."""
        columns = (
            self._covariates.columns(samples)[1]
            if self._covariates
            else np.empty((len(samples), 0))
        )
        upper: Any = np.linalg.qr(np.column_stack([np.ones(len(samples)), columns]), mode="r")
        return 2 * float(np.log(abs(upper.diagonal())).sum())

    def fingerprints(self, samples: np.ndarray) -> dict[str, str]:
        if not self._covariates:
            return {}
        return {
            "the covariates": hashlib.sha256(self._covariates.values[samples].tobytes()).hexdigest()
        }

    def facts(self) -> dict[str, object]:
        return {"covariates": self._covariates.names} if self._covariates else {}


def _open(wanted: Adjustment, sample_info: SampleInfo) -> dict[str, Relationship]:
    """By the names that the results give them."""
    found = [own for path in wanted.kinship for own in relationships.open_each(path, sample_info)]
    if not any(own.kind for own in found) and len(found) == len(wanted.kinds or "a"):
        return dict(zip(wanted.kinds or "a", found, strict=True))
    kinds = [own.kind for own in found if own.kind]
    if found and (absent := [kind for kind in wanted.kinds if kind not in kinds]):
        raise InputError(
            f"{found[0].path} has no kind {absent[0]}. Leave out --kinds, or compute it with "
            f"`hpcgen kinship --kinds {','.join(wanted.kinds)}`."
        )
    found = [own for own in found if not wanted.kinds or own.kind in (None, *wanted.kinds)]
    named = {
        own.kind
        if own.kind and kinds.count(own.kind) == 1
        else f"{own.kind or ''} {own.path}".strip(): own
        for own in found
    }
    if len(named) < len(found):
        raise UsageError("--kinship names one file twice. Leave one out.")
    if len(named) > len(KINDS):
        raise UsageError(
            f"--kinship gives {len(named)} matrices, and {len(KINDS)} is the limit. Use --kinds."
        )
    return named


def _check_memory(n_samples: int, n_matrices: int, memory: int) -> None:
    limit = math.isqrt(memory // fit_bytes(1, n_matrices))
    model = f"a mixed model with {n_matrices} {'matrices' if n_matrices > 1 else 'matrix'}"
    if n_samples > limit:
        raise UsageError(
            f"{format_size(memory)} of memory allows {limit:,} samples in {model}, and there are "
            f"{n_samples:,}. Give --memory {fit_bytes(n_samples, n_matrices) // MIB + 1}M or more, "
            "or fewer samples with --keep."
        )
    log.info("The memory allows up to %s in %s.", counted(limit, "sample"), model)


def _collinear(path: Path, names: list[str], column: int, earlier: np.ndarray) -> str:
    others = some_of(list(dict.fromkeys(names[i] for i in earlier)), 10)
    if column == len(names):
        problem = f"the trait follows exactly from {others}. Leave that"
    elif len(earlier):
        problem = f"{quoted(names[column])} is collinear with {others}. Leave one"
    else:
        problem = (
            f"{quoted(names[column])} is constant, and the model has its own intercept. Leave it"
        )
    return f"Among the analysed samples of {path}, {problem} out, with --covar-name."

"""On the root: the table of hpcgen predict, and what its summary says of the predictions."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcgen.analyses.predict.folds import Folds
from hpcgen.analyses.predict.solvers import PREDICTIONS, Fits, additive
from hpcgen.data.options import KINDS
from hpcgen.data.training import TrainingPhenotypes
from hpcgen.io.tsv import Column
from hpcgen.jobs import Arrays
from hpcgen.methods.prediction.training import Measured
from hpcgen.run.results import Results
from hpcgen.units import counted

log = logging.getLogger(__name__)

_FEWEST_CORRELATED = 3  # samples
_Z_OF_CHANCE = 1.96


@dataclass(frozen=True)
class Predictions:
    """Each array has a value for each analysed sample, or NaN."""

    fits: Fits
    names: list[str]  # of the matrices
    measured: Measured
    folds: Folds

    def write(self, results: Results, phenotypes: TrainingPhenotypes) -> int:
        """Add the table, and return its number of rows."""
        whole = self._whole
        numbers = {
            "OBSERVED": self._observed,
            "PREDICTED": whole["predicted"],
            "GEBV": whole["genetic"][additive(self.names)].sum(axis=0),
            "SE": np.sqrt(whole["of_errors"].clip(0, np.maximum(whole["prior"], 0))),
            "RELIABILITY": self._reliabilities,
        }
        if len(self.names) > 1:
            numbers |= dict(zip(self._headings, whole["genetic"], strict=True))
        if self.folds.names:
            numbers["CV_PREDICTED"] = self._held_out[0]

        # A sample that a given matrix lacks has a row with no numbers.
        listed, is_analysed = phenotypes.listed()
        columns: dict[str, Column] = {"FID": listed.fid.tolist(), "IID": listed.iid.tolist()}
        for name, values in numbers.items():
            columns[name] = column = np.full(len(listed), np.nan)
            column[is_analysed] = values + 0.0  # which turns -0 into 0
        if self.folds.names:
            fold_names = np.full(len(listed), "NA", object)
            fold_names[is_analysed] = np.array([*self.folds.names, "NA"])[self.folds.of_samples]
            columns["FOLD"] = fold_names.tolist()
        return results.add_table(".tsv", list(columns), [list(columns.values())])

    def facts(self) -> dict[str, Any]:
        """Return the summary's reliabilities, cross-validation and finding."""
        is_measured = ~np.isnan(self._observed)
        facts: dict[str, Any] = {
            "n_measured": int(is_measured.sum()),
            "reliability_of_measured": _mean(self._reliabilities[is_measured]),
            "reliability_of_others": _mean(self._reliabilities[~is_measured]),
        }
        if "noise" in self._whole:
            facts["reliability_noise"] = noise = float(self._whole["noise"][0])
            if noise:
                log.info("The reliabilities are estimates, each to within about %.3f.", noise)
        if len(self.names) > 1:
            facts["columns"] = dict(zip(self._headings, self.names, strict=True))
        if self.folds.names:
            facts |= self._validation_facts()
        return facts | {"finding": self._finding(facts)}

    @cached_property
    def _whole(self) -> Arrays:
        return self.fits.whole.read(PREDICTIONS)

    @property
    def _headings(self) -> list[str]:
        """The matrices' columns: each one's kind, or if that does not tell it, its number."""
        return [name if name in KINDS else f"K{k}" for k, name in enumerate(self.names, 1)]

    @property
    def _observed(self) -> np.ndarray:
        return self._whole["observed"]

    @cached_property
    def _reliabilities(self) -> np.ndarray:
        prior = self._whole["prior"]
        explained = prior - self._whole["of_errors"]
        return (explained / np.where(prior > 0, prior, np.inf)).clip(0, 1)

    @cached_property
    def _held_out(self) -> np.ndarray:
        """(2, samples): what each sample's own fold predicts, and the genotypes' part of it."""
        parts = np.full((2, len(self._observed)), np.nan)
        n_unsettled = 0
        for fold, (store, task) in enumerate(self.fits.folds):
            arrays = store.read(task)
            parts[:, self.folds.of_samples == fold] = arrays["predicted"], arrays["by_genotypes"]
            n_unsettled += not arrays["has_converged"][0]
        if n_unsettled:
            folds = counted(n_unsettled, "fold")
            log.warning("The variances of %s have not settled. The best found are used.", folds)
        return parts

    def _validation_facts(self) -> dict[str, Any]:
        observed, of_samples = self._observed, self.folds.of_samples
        predicted = self._held_out[0]
        is_held_out = of_samples >= 0
        by_fold = {
            name: _correlation(observed[of_samples == fold], predicted[of_samples == fold])
            for fold, name in enumerate(self.folds.names)
        }
        errors = (observed - predicted)[is_held_out]
        facts = {
            "n_folds": len(by_fold),
            "n_held_out": int(is_held_out.sum()),
            "cv_correlation": _correlation(observed[is_held_out], predicted[is_held_out]),
            "cv_rmse": float(np.sqrt(np.mean(errors**2))),
            "cv_correlation_by_fold": by_fold,
        }
        if self.measured.has_own_covariates:  # which predict something without any genotype
            of_covariates = self._whole["predicted"] - self._whole["by_genotypes"]
            corrected = (observed - of_covariates)[is_held_out]
            facts["cv_genetic_correlation"] = _correlation(
                corrected, self._held_out[1, is_held_out]
            )
        genetic = facts.get("cv_genetic_correlation", facts["cv_correlation"]) or 0.0
        return facts | {"beats_chance": bool(genetic >= _Z_OF_CHANCE / len(errors) ** 0.5)}

    def _finding(self, facts: dict[str, Any]) -> str:
        n_others = len(self._observed) - facts["n_measured"]
        if not self._whole["prior"].any():
            sentences = ["The fit finds no additive variance, so every GEBV is 0."]
        elif n_others:
            sentences = [
                f"The mean reliability is {facts['reliability_of_measured']:.2f} with a value, and "
                f"{facts['reliability_of_others']:.2f} for the {n_others:,} without."
            ]
        else:
            sentences = [f"The mean reliability is {facts['reliability_of_measured']:.2f}."]

        if not self.folds.names:
            sentences.append("That rests on the model; --folds would test it.")
        elif (correlation := facts["cv_correlation"]) is not None:
            sentences.append(f"Held-out predictions correlate {correlation:.2f} with the values.")
            if "cv_genetic_correlation" in facts:
                genetic = facts["cv_genetic_correlation"] or 0.0
                sentences.append(f"Without the covariates' part, that is {genetic:.2f}.")
            if not facts["beats_chance"]:
                sentences.append("The genotypes do no better than chance.")
        return " ".join(sentences)


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def _correlation(observed: np.ndarray, predicted: np.ndarray) -> float | None:
    """Return Pearson's correlation, or None if the values are too few or a side is constant."""
    if len(observed) < _FEWEST_CORRELATED or not (np.ptp(observed) and np.ptp(predicted)):
        return None
    return float(np.corrcoef(observed, predicted)[0, 1])

"""The K2 score of Cooper and Herskovits, ranked by how far it lies below that of a single cell."""

import math

import numpy as np

from hpcgen.kernels.screens import Screen
from hpcgen.methods.epistasis.interaction import CandidateTables, InteractionTest, Scores, Setup
from hpcgen.methods.epistasis.tables import ExactSums


class Test(InteractionTest):
    """K2 as the statistic, and its log Bayes factor against a table of one cell as the score."""

    column_names = ("STAT", "LOGBF")
    skip_reasons = ("no_samples",)
    screen = Screen.K2

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._log_factorials = ExactSums(lambda n: math.lgamma(n + 1), setup.n_samples + 1)

    def evaluate(self, found: CandidateTables) -> Scores:
        k2 = self._k2(found.tables)
        unit = self._log_factorials.unit
        log_bf = (self._k2(found.tables.sum(axis=2, keepdims=True)) - k2) * unit
        return Scores(np.where(found.tables.any(axis=(1, 2)), log_bf, np.nan), k2 * unit)

    def columns(self, records: np.ndarray) -> dict[str, np.ndarray]:
        return {"STAT": records["stat"], "LOGBF": records["score"]}

    def _k2(self, tables: np.ndarray) -> np.ndarray:
        """Return each table's K2, in the fixed-point units of the log factorials."""
        return self._log_factorials(tables.sum(axis=1) + 1) - self._log_factorials(tables)

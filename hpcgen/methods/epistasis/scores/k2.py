"""The K2 score of Cooper and Herskovits, ranked by how far it lies below that of a single cell."""

import math

import numpy as np

from hpcgen.methods.epistasis.interaction import CandidateTables, InteractionTest, Scores, Setup
from hpcgen.methods.epistasis.tables import ExactSums


class Test(InteractionTest):
    column_names = ("STAT", "LOGBF")
    skip_reasons = ("no_samples",)
    screen = "k2"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._log_factorials = ExactSums(lambda n: math.lgamma(n + 1), setup.n_samples + 1)

    def evaluate(self, found: CandidateTables) -> Scores:
        k2, unit = self._k2(found.tables), self._log_factorials.unit
        log_bf = (self._k2(found.tables.sum(axis=2, keepdims=True)) - k2) * unit
        return Scores(np.where(found.tables.any(axis=(1, 2)), log_bf, np.nan), k2 * unit)

    def columns(self, records: np.ndarray) -> dict[str, np.ndarray]:
        return {"STAT": records["stat"], "LOGBF": records["score"]}

    def _k2(self, tables: np.ndarray) -> np.ndarray:
        return self._log_factorials(tables.sum(axis=1) + 1) - self._log_factorials(tables)

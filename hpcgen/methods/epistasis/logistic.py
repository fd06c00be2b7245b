"""The logistic test: the Wald chi-square of the product term, as in PLINK's --epistasis."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hpcgen.kernels.device import Device, Footprint, Operand
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import Block
from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.pair_test import beta_for_a1, make_records

CONVERGED, RANK_DEFICIENT, NOT_CONVERGED = range(3)  # the outcomes of a fit

_fit = Kernel("hpcgen.methods.epistasis.logistic_fit", "fit")


class LogisticTest:
    """A PairTest whose score is the chi-square. The device screens, and the host fits."""

    name, version = "logistic", 1
    column_names: tuple[str, ...] = (
        *("N", "MIN_CELL", "BETA", "SE", "OR", "STAT", "DF", "P", "LOG10P", "R2"),
    )
    block_limits = 512, 2**40

    def __init__(self, device: Device) -> None:
        self.device = device
        self.skip_reasons = {"rank_deficient": "rank-deficient", "not_converged": "not converged"}

    def thread_bytes(self, n_variants: int, n_samples: int) -> Footprint:
        return self.device.thread_bytes(n_variants, n_samples)

    def rows(self, block: Block) -> Operand:
        return self.device.rows(block)

    def columns(self, block: Block) -> Operand:
        return self.device.columns(block)

    def cutoff(self, p: float) -> float:
        return chi_square.threshold(p)

    def chi_square(self, score: float) -> float:
        return score

    def records(
        self, rows: Any, columns: Any, same: bool, cutoff: Callable[[], float], tally: Counter[str]
    ) -> Iterator[np.ndarray]:
        for pairs, tables in self.device.screen_pairs(rows, columns, same, "logistic", cutoff):
            yield score(pairs, tables, cutoff(), tally)

    def values(self, records: np.ndarray, a1_is_major: np.ndarray) -> list[np.ndarray]:
        beta, statistic = beta_for_a1(records, a1_is_major), records["score"]
        estimates = [beta, records["se"], np.exp(beta), statistic, np.ones(len(records), np.int8)]
        tail = chi_square.tail(statistic)
        return [records["n"], records["min_cell"], *estimates, *tail, records["r2"]]


def score(pairs: np.ndarray, tables: np.ndarray, cutoff: float, tally: Counter[str]) -> np.ndarray:
    """Fit each table, count the failures in tally, and return the records that reach cutoff."""
    outcomes = np.empty(len(tables), np.int8)
    beta, precision = np.empty((2, len(tables)))
    _fit(tables, outcomes, beta, precision)
    tally["rank_deficient"] += int(np.count_nonzero(outcomes == RANK_DEFICIENT))
    tally["not_converged"] += int(np.count_nonzero(outcomes == NOT_CONVERGED))
    return make_records(pairs, tables, beta * beta * precision, beta, precision, cutoff)

"""The linear test: least squares with the product term, as in PLINK's --epistasis."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hpcgen.kernels.cpu.device import CpuDevice
from hpcgen.kernels.device import BATCH, CANDIDATE_BYTES, Candidates, Device, Footprint
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import N_PLANES, N_STATES, Block
from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.epistasis.pair_test import beta_for_a1, make_records

_sum_by_state = Kernel("hpcgen.methods.epistasis.linear_fit", "sum_by_state")
_fit_rows = Kernel("hpcgen.methods.epistasis.linear_fit", "fit_rows")


class Side(NamedTuple):
    """A Block whose samples are all of class 0, with sums of the trait."""

    planes: np.ndarray
    totals: np.ndarray
    sums: np.ndarray  # float64 (variants, N_STATES, 2): of y and y² over the samples in each state

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)


class LinearTest:
    """A PairTest that fits every pair on the host. Its score is -log10 P, since N varies."""

    name, version = "linear", 1
    column_names: tuple[str, ...] = (
        "N",
        "MIN_CELL",
        "BETA",
        "SE",
        "STAT",
        "DF",
        "P",
        "LOG10P",
        "R2",
    )
    block_limits = 128, 2**33

    def __init__(self, trait: np.ndarray) -> None:
        """trait has the values of the analysed samples, which must not all be the same."""
        self.device: Device = CpuDevice()
        self.skip_reasons = {"rank_deficient": "rank-deficient", "no_residual": "with no residual"}
        # Centred, so that sums of squares keep their digits; scaled, so that they stay finite.
        self._scale = 2.0 ** (math.frexp(np.abs(trait).max())[1] - 1)
        self._y = trait / self._scale - math.fsum(trait / self._scale) / len(trait)

    def cutoff(self, p: float) -> float:
        return -math.log10(p)

    def chi_square(self, score: float) -> float:
        return chi_square.threshold(10 ** -min(score, 300))

    def thread_bytes(self, n_variants: int, n_samples: int) -> Footprint:
        side = n_variants * (n_samples * N_PLANES // 8 + 150)
        return Footprint(2 * side + BATCH * (CANDIDATE_BYTES + 24))

    def rows(self, block: Block) -> Side:
        side = Side(block.planes, block.totals, np.empty((len(block), N_STATES, 2)))
        _sum_by_state(side, self._y)
        return side

    def columns(self, block: Block) -> Side:
        return self.rows(block)

    def records(
        self,
        rows: Side,
        columns: Side,
        same: bool,
        cutoff: Callable[[], float],
        tally: Counter[str],
    ) -> Iterator[np.ndarray]:
        out, fits, skipped = Candidates.empty(BATCH), np.empty((3, BATCH)), np.zeros(2, np.int64)
        n_rows, length = len(rows.planes), BATCH // len(columns.planes)
        for first in range(0, n_rows, length):
            span, least = (first, min(first + length, n_rows)), float(cutoff())
            n = _fit_rows(rows, columns, span, same, self._y, least, out, fits, skipped)
            scores, beta, precision = fits[:, :n]
            records = make_records(out.pairs[:n], out.tables[:n], scores, beta, precision, least)
            records["beta"] *= self._scale
            records["se"] *= self._scale
            yield records
        tally.update(dict(zip(self.skip_reasons, skipped.tolist(), strict=True)))

    def values(self, records: np.ndarray, a1_is_major: np.ndarray) -> list[np.ndarray]:
        beta, se, log10p = beta_for_a1(records, a1_is_major), records["se"], records["score"]
        p = 10.0**-log10p
        p[p < sys.float_info.min] = 0
        estimates = [beta, se, (beta / se) ** 2, np.ones(len(records), np.int8), p, log10p]
        return [records["n"], records["min_cell"], *estimates, records["r2"]]

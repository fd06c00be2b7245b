"""What the search of pairs asks of a test, and what the regression tests share."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from hpcgen.kernels.device import Device, Footprint, Operand
from hpcgen.kernels.native import Kernel
from hpcgen.kernels.packing import Block

RECORD = np.dtype(
    [
        ("score", "<f8"),  # higher is better
        ("index", "<i4", (2,)),  # the variants' places among those searched
        ("n", "<i4"),
        ("min_cell", "<i4"),
        ("beta", "<f8"),  # for the minor alleles
        ("se", "<f8"),
        ("r2", "<f8"),
    ]
)

# The terms (1, a, b, ab) of each genotype cell. In a set of cells, cell ab is bit 3a + b.
DESIGN = np.array([(1, a, b, a * b) for a in range(3) for b in range(3)])
CELL_BITS = 1 << np.arange(9)

_describe = Kernel("hpcgen.methods.epistasis.linkage", "describe")


class PairTest(Protocol):
    name: str
    version: int  # rises when the records change, so that unfinished work is not mixed with new
    column_names: tuple[str, ...]
    skip_reasons: dict[str, str]  # what it counts in the tally, and how the log words that
    block_limits: tuple[int, int]  # the smallest block, and the most pairs x samples in a task
    device: Device

    def cutoff(self, p: float) -> float:
        """The score of a P value."""

    def chi_square(self, score: float) -> float:
        """The statistic, with one degree of freedom, that has the same P value."""

    def thread_bytes(self, n_variants: int, n_samples: int) -> Footprint: ...

    def rows(self, block: Block) -> Operand: ...

    def columns(self, block: Block) -> Operand: ...

    def records(
        self, rows: Any, columns: Any, same: bool, cutoff: Callable[[], float], tally: Counter[str]
    ) -> Iterator[np.ndarray]:
        """The RECORDs that reach cutoff(), in batches. See Device.screen_pairs."""

    def values(self, records: np.ndarray, a1_is_major: np.ndarray) -> list[np.ndarray]:
        """An array for each of column_names."""


def beta_for_a1(records: np.ndarray, a1_is_major: np.ndarray) -> np.ndarray:
    first, second = a1_is_major[records["index"]].T
    return np.where(first == second, records["beta"], -records["beta"])


def full_rank() -> np.ndarray:
    """For each set of cells, whether it determines all four coefficients."""
    return (
        np.linalg.matrix_rank((np.arange(512)[:, None] & CELL_BITS > 0)[:, :, None] * DESIGN) == 4
    )


def make_records(
    pairs: np.ndarray,
    tables: np.ndarray,
    scores: np.ndarray,
    beta: np.ndarray,
    precision: np.ndarray,
    cutoff: float,
) -> np.ndarray:
    """RECORDs of the fits whose scores reach cutoff. precision is 1 / the variance of beta."""
    kept = np.flatnonzero(scores >= cutoff)
    sizes, r2 = np.empty((2, len(kept)), np.int32), np.empty(len(kept))
    _describe(tables, kept, sizes[0], sizes[1], r2)
    records = np.empty(len(kept), RECORD)
    records["score"], records["index"] = scores[kept], pairs[kept]
    records["n"], records["min_cell"] = sizes
    records["beta"], records["se"], records["r2"] = beta[kept], 1 / np.sqrt(precision[kept]), r2
    return records

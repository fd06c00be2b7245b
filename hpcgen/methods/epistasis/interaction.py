"""What a test of interaction is. A new one is a subclass, in a file of its own in scores/."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from hpcgen.kernels.packing import Block, Layers
from hpcgen.methods.epistasis import chi_square


class Setup(NamedTuple):
    order: int
    n_samples: int  # that are analysed
    measured: np.ndarray | None = None  # their trait, if it is not taken as two classes
    je_cellmin: int | None = None


class CandidateTables(NamedTuple):
    """Combinations to score."""

    tables: np.ndarray  # int32 (n, 2, 3**order): controls and cases, by minor-allele counts
    pairs: np.ndarray | None = None  # (n, 2): each one's row and column of the blocks
    blocks: tuple | None = None  # for a test that keeps_blocks


@dataclass
class Scores:
    """Arrays with a value for each table, or one for all. score is NaN where there is no result."""

    score: np.ndarray  # higher is better
    stat: np.ndarray | None = None  # None: the score
    beta: np.ndarray | float = math.nan  # for the minor alleles
    se: np.ndarray | float = math.nan
    df: np.ndarray | int = 1
    failures: np.ndarray | int = 0  # where there is no result, the place of why in skip_reasons


def record_type(order: int) -> np.dtype:
    """index has the variants' places among those searched, in file order."""
    counts = [("index", "<i4", (order,)), ("n", "<i4"), ("min_cell", "<i4"), ("df", "<i4")]
    return np.dtype(
        [("score", "<f8"), *counts, *((n, "<f8") for n in ("stat", "beta", "se", "r2"))]
    )


class InteractionTest:
    """By default, a score of a table of cases and controls, with no P value and no screen."""

    version = 1  # rises when the records change, so that unfinished work is not mixed with new
    orders: ClassVar[tuple[int, ...]] = (2, 3, 4)
    column_names: tuple[str, ...] = ("STAT",)  # between MIN_CELL and R2
    last_columns: tuple[str, ...] = ()
    skip_reasons: tuple[str, ...] = ()
    needs_classes = True
    keeps_blocks = False
    screen = "everything"  # its name in kernels/cpu/screens.py and kernels/cuda/program.py
    default_distance = 0.0  # for --min-distance
    exact_seconds = 2e-6  # roughly, to score a table. With the next, it sets the size of tasks
    layers: Layers | None = None
    plink_suffix: str | None = None

    def __init__(self, setup: Setup) -> None:
        self.setup, self.order = setup, setup.order
        self.record_type = record_type(setup.order)

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2].replace("_", "-")

    def prepare(self, block: Block) -> Block:
        return block

    def evaluate(self, found: CandidateTables) -> Scores:
        """Exactly, and such that each table's result does not depend on the others."""
        raise TypeError("each test has its own")

    def samples_used(self, tables: np.ndarray) -> np.ndarray:
        """(n, cells), for N, MIN_CELL and R2."""
        return tables[:, 0] + tables[:, 1]

    def screen_cutoff(self, score: float) -> float:
        return score

    def columns(self, records: np.ndarray) -> dict[str, np.ndarray]:
        """At least those of column_names. The records' beta is for A1."""
        return {"STAT": records["stat"]}


class ChiSquareTest(InteractionTest):
    """A test with a P value, whose score is a chi-square with one degree of freedom."""

    orders: ClassVar[tuple[int, ...]] = (2,)
    column_names: tuple[str, ...] = ("STAT", "DF", "P", "LOG10P")
    skip_reasons: tuple[str, ...] = ("undefined",)
    plink_suffix: str | None = "cc"

    def cutoff(self, p: float) -> float:
        """The score of a P value."""
        return chi_square.threshold(p)

    def chi_square(self, score: float) -> float:
        return score

    def tail(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """P and -log10 P."""
        return chi_square.tail(scores)

    def columns(self, records: np.ndarray) -> dict[str, np.ndarray]:
        p, log10p = self.tail(records["score"])
        with np.errstate(over="ignore"):
            effect = {"BETA": records["beta"], "SE": records["se"], "OR": np.exp(records["beta"])}
        return effect | {"STAT": records["stat"], "DF": records["df"], "P": p, "LOG10P": log10p}


class LogPTest(ChiSquareTest):
    """One whose distribution varies from table to table, so that its score is -log10 P."""

    def cutoff(self, p: float) -> float:
        return -math.log10(p)

    def chi_square(self, score: float) -> float:
        return chi_square.of_log10p(score)

    def tail(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return chi_square.p_of(scores), scores

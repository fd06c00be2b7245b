"""The base classes of the tests of interaction.

A new test is a subclass, in a file of its own in scores/.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hpcgen.kernels.packing import Block
from hpcgen.kernels.screens import Screen
from hpcgen.kernels.weighting import Weighting
from hpcgen.methods.epistasis import chi_square
from hpcgen.methods.guards import firth
from hpcgen.methods.guards.designs import Design


class Setup(NamedTuple):
    """What a test is told about a search before it scores anything."""

    order: int  # the number of variants in a combination
    n_samples: int  # the number that are analysed
    measured: np.ndarray | None = None  # their trait, if it is not taken as two classes
    je_cellmin: int | None = None  # the fewest samples in a cell, for the joint-effects test
    is_guarded: bool = False  # whether a P value is the one that holds in the tail, or the nominal
    likely_p: float = 1e-4  # about the highest that will be kept, which may tune a screen


class CandidateTables(NamedTuple):
    """A batch of combinations to score."""

    tables: np.ndarray  # int32 (n, 2, 3**order): controls and cases, by minor-allele counts
    pairs: np.ndarray | None = None  # (n, 2): each one's row and column of the blocks
    blocks: tuple | None = None  # what the test has kept() of the rows and of the columns

    def take(self, which: np.ndarray) -> "CandidateTables":
        """Return the candidates that have the given indices."""
        pairs = None if self.pairs is None else self.pairs[which]
        return CandidateTables(self.tables[which], pairs, self.blocks)


@dataclass
class Scores:
    """The results of a batch. Each field has a value for each table, or one value for all.

    score is NaN where a table has no result.
    """

    score: np.ndarray  # higher is better
    stat: np.ndarray | None = None  # None: the score
    beta: np.ndarray | float = math.nan  # for the minor alleles
    se: np.ndarray | float = math.nan
    df: np.ndarray | int = 1
    failures: np.ndarray | int = 0  # where there is no result, an index into skip_reasons
    nominal: np.ndarray | None = None  # of a guarded test: the score that stat gives


def record_type(order: int, is_guarded: bool = False) -> np.dtype:
    """Return the type of the record that is stored for a combination of `order` variants.

    Its field `index` has the variants' indices among those searched, in file order.
    """
    counts = [("index", "<i4", (order,)), ("n", "<i4"), ("min_cell", "<i4"), ("df", "<i4")]
    statistics = [(name, "<f8") for name in ("stat", "beta", "se", "r2")]
    if is_guarded:
        statistics.append(("nominal", "<f8"))
    return np.dtype([("score", "<f8"), *counts, *statistics])


class InteractionTest:
    """A way to score a combination of variants.

    By default it scores a table of cases and controls, and has no P value and no screen.
    """

    version = 1  # rises when the records change, so that unfinished work is not mixed with new
    orders: ClassVar[tuple[int, ...]] = (2, 3, 4)  # the sizes of combination that it can score
    column_names: tuple[str, ...] = ("STAT",)  # the result's columns between MIN_CELL and R2
    last_columns: tuple[str, ...] = ()  # further columns, after the usual ones
    skip_reasons: tuple[str, ...] = ()  # the ways in which a table can have no result
    needs_classes = True  # whether the trait must be cases and controls
    keeps_blocks = False  # whether evaluate() needs the packed genotypes besides the tables
    screen = Screen.EVERYTHING  # the bound by which a device drops tables
    default_distance = 0.0  # for --min-distance, in kb
    exact_seconds = 2e-6  # roughly the time to score a table; it sizes tasks with no screen
    plink_suffix: str | None = None  # in the names of PLINK's files, if they can be written
    notes_separation = False  # whether tables that separate the classes are to be reported

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.order = setup.order
        self.record_type = record_type(setup.order, setup.is_guarded)

    @property
    def name(self) -> str:
        """The test's name in --test, which is that of its module with hyphens for underscores."""
        return type(self).__module__.rpartition(".")[2].replace("_", "-")

    @property
    def weighting(self) -> Weighting | None:
        """The weights of the samples, if the device is to sum any."""
        return None

    def kept(self, block: Block) -> Any:
        """Return what evaluate() needs of a block besides the tables, if the test keeps_blocks."""
        return None

    def evaluate(self, found: CandidateTables) -> Scores:
        """Return the exact scores of a batch. No table's result may depend on the other tables."""
        raise TypeError("each test has its own")

    def final_scores(self, found: CandidateTables, cutoff: float) -> Scores:
        """Return the scores that select and rank the rows.

        A table that is below the cutoff may get any score that is below it too.
        """
        return self.evaluate(found)

    def samples_used(self, tables: np.ndarray) -> np.ndarray:
        """Return the samples in each cell, (n, cells), from which N, MIN_CELL and R2 are taken."""
        return tables[:, 0] + tables[:, 1]

    def screen_cutoff(self, score: float) -> float:
        """Return the cutoff at which the screen passes every table of at least this score."""
        return score

    def columns(self, records: np.ndarray) -> dict[str, np.ndarray]:
        """Return the result's columns for some records, including all of column_names.

        The beta of these records is for A1.
        """
        return {"STAT": records["stat"]}


class ChiSquareTest(InteractionTest):
    """A test with a P value, whose score is a chi-square with one degree of freedom.

    evaluate() gives the nominal score. Unless the search is nominal, the final score is the lower
    of that and the guard's, so any screen of the nominal score serves for both.
    """

    orders: ClassVar[tuple[int, ...]] = (2,)
    column_names: tuple[str, ...] = ("STAT", "DF", "P", "LOG10P")
    skip_reasons: tuple[str, ...] = ("undefined",)
    plink_suffix: str | None = "cc"
    notes_separation = True
    design = Design.PAIR  # the regression that tests the same terms

    def final_scores(self, found: CandidateTables, cutoff: float) -> Scores:
        scores = self.evaluate(found)
        if not self.setup.is_guarded:
            return scores
        guarded = scores.score.copy()
        kept = np.flatnonzero(guarded >= cutoff)
        guarded[kept] = np.minimum(guarded[kept], self.guard(found.take(kept)))
        stat = scores.score if scores.stat is None else scores.stat
        return replace(scores, score=guarded, stat=stat, nominal=scores.score)

    def guard(self, found: CandidateTables) -> np.ndarray:
        """Return a second score for each table, which holds in the tail. By default, Firth's."""
        return firth.of_tables(self.design, found.tables).stat

    def cutoff(self, p: float) -> float:
        """Return the score that has this P value."""
        return chi_square.threshold(p)

    def chi_square(self, score: float) -> float:
        """Return the chi-square with one degree of freedom that has the P value of this score."""
        return score

    def tail(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return P and -log10 P for each score."""
        return chi_square.tail(scores)

    def columns(self, records: np.ndarray) -> dict[str, np.ndarray]:
        p, log10p = self.tail(records["score"])
        with np.errstate(over="ignore"):
            effect = {"BETA": records["beta"], "SE": records["se"], "OR": np.exp(records["beta"])}
        p_nominal = self.tail(records["nominal"])[0] if self.setup.is_guarded else p
        p_values = {"P": p, "LOG10P": log10p, "P_NOMINAL": p_nominal}
        return effect | {"STAT": records["stat"], "DF": records["df"]} | p_values


class LogPTest(ChiSquareTest):
    """A test whose distribution varies from table to table, so that its score is -log10 P."""

    def cutoff(self, p: float) -> float:
        return -math.log10(p)

    def chi_square(self, score: float) -> float:
        return chi_square.of_log10p(score)

    def tail(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return chi_square.p_of(scores), scores

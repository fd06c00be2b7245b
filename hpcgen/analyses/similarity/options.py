"""The options of hpcgen similarity."""

import math
from dataclasses import MISSING, dataclass
from pathlib import Path

from hpcgen.errors import UsageError
from hpcgen.options import (
    OneOf,
    Resume,
    Section,
    file,
    flag,
    number,
    option,
    whole_number,
    whole_numbers,
)
from hpcgen.run.options import phase_option

DEFAULT_TOP = 1000
DEFAULT_OVERLAP = 10  # fields. Among many pairs that share fewer, chance gives values near 1
CORRELATIONS = "pearson", "spearman", "cosine"


def _parse_thresholds(text: str) -> tuple[float, ...]:
    try:
        thresholds = tuple(map(float, text.split(",")))
    except ValueError:
        thresholds = (math.nan,)
    if not all(map(math.isfinite, thresholds)):
        raise ValueError(f"{text!r} is not a number, or a list of them with commas")
    return thresholds


@dataclass(frozen=True)
class ModuleOptions:
    """The options that hpcgen gather has too."""

    modules: bool = flag(
        "Also cluster the kept rows of a similarity, in PREFIX.modules.tsv.",
        resume=Resume.MAY_CHANGE,
    )
    resolution: float | None = option(
        number(0, 1e6, above_least=True),
        "R",
        "Of --modules; a higher one gives smaller modules [default: 1].",
        resume=Resume.MAY_CHANGE,
    )

    def __post_init__(self) -> None:
        if self.resolution and not self.modules:
            raise UsageError("--resolution is for --modules. Add that, or leave it out.")


@dataclass(frozen=True)
class SimilarityOptions:
    """None is a default that depends on the metric."""

    metric: str = option(
        OneOf(["ps", "ccc", "duo", *CORRELATIONS]),
        None,
        "Proportional Similarity, the Custom Correlation Coefficient, DUO, or a correlation.",
        default=MISSING,
    )
    comet: Path | None = option(
        file, "FILE", "CoMet's binary input.", section=Section.INPUT, resume=Resume.BY_FINGERPRINT
    )
    shape: tuple[int, ...] | None = option(
        whole_numbers("5000,300"),
        "N,M",
        "Its vectors and fields.",
        section=Section.INPUT,
        resume=Resume.BY_FINGERPRINT,
    )
    way: int = option(
        whole_number(2, 3), "W", "Vectors in a tuple, 2 or 3 [default: 2].", default=2
    )
    threshold: tuple[float, ...] = option(
        _parse_thresholds,
        "T",
        "Report values above this; -1 for all. Or CoMet's list, such as LL,LH,HH,LLHH.",
        default=(),
    )
    top: int | None = option(
        whole_number(1, 2**62),
        "K",
        f"Report the K highest [default, with no threshold: {DEFAULT_TOP}].",
    )
    absolute: bool = flag("Select and rank correlations by their magnitude.")
    min_overlap: int | None = option(
        whole_number(1),
        "N",
        "The fewest fields that a correlation's two vectors share "
        f"[default: {DEFAULT_OVERLAP}, or half of all if that is less].",
    )
    histogram: bool = flag("Also count all values, in PREFIX.histogram.tsv.")
    multiplier: float | None = option(
        number(0.001, 100), "MU", "The factor of every value [default: 4.5 for CCC, 4 for DUO]."
    )
    parameter: float | None = option(
        number(0, 1), "P", "The weight against common alleles [default: 2/3]."
    )
    quantile: float | None = option(
        number(0, 0.5, above_least=True),
        "Q",
        "For DUO: this share of each vector, at most 0.5, is low, and as much is high.",
    )
    precision: str | None = option(
        OneOf(["single", "double"]),
        None,
        "Of PS's sums, and of the printed values [default: single for PS, else double].",
    )
    no_prune: bool = flag(
        "Compute even the triples that their pairs rule out.", resume=Resume.MAY_CHANGE
    )
    grid: tuple[int, ...] | None = option(
        whole_numbers("4,1,2"),
        "V,F,R",
        "Ranks along vectors, fields and replicas [default: chosen].",
        section=Section.RUNNING,
        resume=Resume.MAY_CHANGE,
    )
    phase: tuple[int, int] | None = phase_option()

    @property
    def is_correlation(self) -> bool:
        return self.metric in CORRELATIONS

    @property
    def takes_calls(self) -> bool:
        """Whether the metric counts calls, or high and low values, and so has alleles."""
        return self.metric in ("ccc", "duo")

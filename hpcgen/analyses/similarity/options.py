"""The options of hpcgen similarity."""

import math
from dataclasses import MISSING, dataclass
from pathlib import Path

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


def _parse_thresholds(text: str) -> tuple[float, ...]:
    try:
        thresholds = tuple(map(float, text.split(",")))
    except ValueError:
        thresholds = (math.nan,)
    if not all(map(math.isfinite, thresholds)):
        raise ValueError(f"{text!r} is not a number, or a list of them with commas")
    return thresholds


@dataclass(frozen=True)
class SimilarityOptions:
    """None is a default that depends on the metric."""

    metric: str = option(
        OneOf(["ps", "ccc", "duo"]),
        None,
        "Proportional Similarity, the Custom Correlation Coefficient, or DUO.",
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
    histogram: bool = flag("Also count all values, in PREFIX.histogram.tsv.")
    multiplier: float | None = option(number(0.001, 100), "MU", "[default: 4.5 for CCC, 4 for DUO]")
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

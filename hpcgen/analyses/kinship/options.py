"""The options of hpcgen kinship."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hpcgen.data.options import KINDS, parse_kinds
from hpcgen.options import OneOf, Resume, Section, file, flag, option

if TYPE_CHECKING:
    from hpcgen.io.in_memory import MatrixInMemory

ESTIMATORS = (
    *("kmc", "gcta", "gemma", "vanraden", "king", "ibs"),
    *("gcta-meanimpute", "gcta-ibc3", "gemma-standardized", "su", "ibs-weighted"),
)


@dataclass(frozen=True)
class KinshipOptions:
    dominance_matrix: Path | MatrixInMemory | None = option(
        file,
        "FILE",
        "KMC's W, with its Z as --matrix.",
        section=Section.INPUT,
        resume=Resume.BY_FINGERPRINT,
    )
    kinds: tuple[str, ...] = option(
        parse_kinds,
        "LIST",
        f"Additive, dominance and epistatic matrices, of {','.join(KINDS)} [default: a].",
        default=("a",),
    )
    estimator: str | None = option(
        OneOf(ESTIMATORS),
        None,
        "Whose definition of the matrices to use [default: gcta for the kind a alone, else "
        "vanraden; kmc for KMC's Z and --raw].",
    )
    raw: bool = flag(
        "Write KMC's sums, not divided by their mean diagonal.", resume=Resume.MAY_CHANGE
    )
    format: str = option(
        OneOf(["h5", "gcta", "plink", "gemma", "csv"]),
        None,
        "Whose files to write [default: h5].",
        default="h5",
        resume=Resume.MAY_CHANGE,
    )

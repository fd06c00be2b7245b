"""What a reader of genotypes or of a matrix is told, beside the path."""

from dataclasses import dataclass, field
from pathlib import Path

from hpcgen.io.options import ReadingOptions
from hpcgen.io.text import Report, TextSource


def _report_nothing(share_read: float) -> None:
    """Stand in for a display of progress."""


@dataclass(frozen=True)
class Request:
    options: ReadingOptions = field(default_factory=ReadingOptions)
    folder: Path = Path()  # in which nameless scratch files may be made
    report: Report = _report_nothing
    # Whether the variants' chromosomes are enough, as genotypes.outline() gives them.
    in_outline: bool = False
    trait_table: TextSource | None = None  # of --pheno, whose IDs may show which names are samples
    trait_name: str | None = None  # of --pheno-name, if it is to be found in the genotype files
    # Where files are joined, a name in --ignore may be another file's. The reader then refuses no
    # name, and adds to this set those that its own file has.
    ignored_found: set[str] | None = None

"""The options that say how to read a file whose content does not settle that."""

from dataclasses import dataclass
from pathlib import Path

from hpcgen.options import OneOf, Section, file, flag, names, option


def _parse_codes(text: str) -> tuple[str, ...]:
    codes = names(text)
    given = [code for code in codes if code]
    if len(codes) != 3 or len(given) < 2 or len(set(given)) < len(given):
        raise ValueError(
            f"{text!r} is not the codes for no, one and two copies, as in A,H,B or 0,,1"
        )
    return codes


@dataclass(frozen=True)
class ReadingOptions:
    map: Path | None = option(
        file,
        "FILE",
        "Marker, chromosome, and position in bp or cM, for a table that has none.",
        section=Section.INPUT,
    )
    samples_in: str | None = option(
        OneOf(["rows", "columns"]),
        None,
        "A table's orientation [default: told from its names].",
        section=Section.INPUT,
    )
    codes: tuple[str, ...] = option(
        _parse_codes,
        "A,H,B",
        "A table's codes for no, one and two copies [default: told from its values].",
        default=(),
        section=Section.INPUT,
    )
    ignore: tuple[str, ...] = option(
        names,
        "A,B",
        "Columns or rows of a table that are not data.",
        default=(),
        may_repeat=True,
        section=Section.INPUT,
    )
    keep_filtered: bool = flag(
        "Use a VCF's or a .pvar's sites that failed a FILTER.", section=Section.INPUT
    )

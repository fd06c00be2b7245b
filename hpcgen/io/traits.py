"""The trait: from a table or from the genotype files, two-valued or measured."""

import logging
import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io.genotypes import TEXT, SampleInfo
from hpcgen.io.numbers import has_decimal_commas, parse_number
from hpcgen.io.sample_tables import SampleTable
from hpcgen.io.text import quoted

log = logging.getLogger(__name__)

_CASE_WORDS = {"case", "cases", "yes", "y", "true", "t", "affected", "positive", "pos", "patient"}
_CONTROL_WORDS = {
    *("control", "controls", "ctrl", "no", "n", "false", "f", "unaffected"),
    *("negative", "neg", "healthy", "normal"),
}


@dataclass(frozen=True)
class Trait:
    values: np.ndarray  # float64 per genotyped sample, NaN if missing; 1 case, 0 control
    source: str  # where it was read
    coding: str | None  # how cases and controls were written; None for a measured trait

    @property
    def is_binary(self) -> bool:
        return self.coding is not None

    def as_text(self) -> np.ndarray:
        """As a .fam file would have it."""
        values = (self.values + self.is_binary).tolist()
        texts = ("NA" if math.isnan(value) else repr(value).removesuffix(".0") for value in values)
        return np.array(list(texts), TEXT)


class _Cell(NamedTuple):
    sample: int
    text: str
    line: int | None


def read(
    sample_info: SampleInfo,
    table: Path | None,
    name: str | None,
    missing: str,
    kind: str | None = None,
) -> Trait:
    """Column `name` of a table, or its first, or with no table the genotype files' own.

    kind is binary or quantitative, or None to tell from the values.
    """
    if table:
        path, (cells, separator, name) = table, _table_cells(table, name, sample_info)
    else:
        path, separator, name = sample_info.sample_file, " ", "the phenotype column"
        lines = sample_info.sample_lines
        if sample_info.hints.trait:
            kind, missing = kind or sample_info.hints.trait, "NA" if missing == "-9" else missing
        cells = [
            _Cell(sample, text, None if lines is None else int(lines[sample]))
            for sample, text in enumerate(sample_info.samples.phenotype.tolist())
        ]
    source = f"{name} of {path}"

    def where(cell: _Cell) -> str:
        sample = f"sample {quoted(sample_info.samples.iid[cell.sample])}"
        return f"{path}, {sample}" if cell.line is None else f"{path}, line {cell.line}"

    meanings = meanings_of({cell.text for cell in cells}, separator, missing)
    present = [cell for cell in cells if meanings[cell.text] is not None]
    if not present:
        cure = "Choose another with --pheno-name." if table else "Give one with --pheno."
        raise InputError(f"There is no trait: every value in {source} is missing. {cure}")
    words = [cell for cell in present if isinstance(meanings[cell.text], str)]
    if words and (len(words) < len(present) or kind == "quantitative"):
        numbers = [cell for cell in present if not isinstance(meanings[cell.text], str)]
        odd, problem = (
            (words[0], "is not a number" + ", as the other values are" * bool(numbers))
            if len(words) <= len(numbers) or not numbers
            else (numbers[0], "is a number among words")
        )
        raise InputError(
            f"{where(odd)}: {quoted(odd.text)} {problem}. Correct it, write NA, or name it "
            "with --missing-phenotype."
        )

    first: dict[int, _Cell] = {}
    for cell in cells:
        other = first.setdefault(cell.sample, cell)
        if meanings[other.text] != meanings[cell.text]:
            raise InputError(
                f"{where(cell)}: sample {quoted(sample_info.samples.iid[cell.sample])} is repeated "
                f"with another value ({quoted(cell.text)}, and {quoted(other.text)} on line "
                f"{other.line}). Remove one of the rows."
            )

    counts = Counter(meanings[cell.text] for cell in present)
    if words and len(counts) > 2:
        rarest = min(words, key=lambda cell: counts[meanings[cell.text]])
        listed = ", ".join(quoted(str(word)) for word, _ in counts.most_common(5))
        raise InputError(
            f"{where(rarest)}: with {quoted(rarest.text)}, the trait has {len(counts):,} different "
            f"words ({listed}). Use two categories, or numbers; NA is a missing value."
        )
    codes, coding = _word_codes(sorted(counts)) if words else _number_codes(counts, kind, source)
    values = np.full(len(sample_info.samples), np.nan)
    values[[cell.sample for cell in present]] = [codes[meanings[cell.text]] for cell in present]
    return Trait(values, source, coding)


def _table_cells(
    path: Path, name: str | None, sample_info: SampleInfo
) -> tuple[list[_Cell], str, str]:
    table = SampleTable.open(path, n_values=1)
    column = table.value_column(name, "--pheno-name")
    cells = [
        _Cell(sample, own[0], line) for sample, line, own in table.cells([column], sample_info)
    ]
    return cells, table.table.separator, f"column {table.name(column)}"


def meanings_of(texts: set[str], separator: str, missing: str) -> dict[str, float | str | None]:
    """Each text as a number, as a word in lower case, or as None if it is missing."""
    decimal_commas = has_decimal_commas(texts, separator)
    missing_number = parse_number(missing)

    def meaning(text: str) -> float | str | None:
        number = parse_number(text, decimal_commas)
        if number is None:
            return None if text.lower() == missing.lower() else text.lower()
        return None if math.isnan(number) or number == missing_number else number

    return {text: meaning(text) for text in texts}


def _number_codes(counts: Counter, kind: str | None, source: str) -> tuple[dict, str | None]:
    numbers, hint = sorted(counts), "If that is wrong, pass --trait quantitative"
    if kind == "quantitative":
        return {number: number for number in numbers}, None
    if set(numbers) <= {0, 1, 2} and numbers != [0, 1] and numbers != [0]:
        if not kind and counts[0] > counts.total() / 10:
            log.warning(f"Taking the {counts[0]:,} zeros in {source} as missing. {hint}.")
        return {0: math.nan, 1: 0, 2: 1}, "1 is a control, 2 a case, 0 missing"
    if len(numbers) == 2:
        coding = f"{numbers[0]:g} is a control, {numbers[1]:g} a case"
        if not kind and numbers != [0, 1]:
            log.warning(f"In {source}, {coding}. {hint}, or name one with --missing-phenotype.")
        return {numbers[0]: 0, numbers[1]: 1}, coding
    if kind == "binary" and len(numbers) > 2:
        listed = ", ".join(f"{number:g}" for number in numbers[:5]) + ", ..." * (len(numbers) > 5)
        raise InputError(
            f"--trait binary needs two values, but {source} has {len(numbers):,} ({listed}). "
            "Name a missing code with --missing-phenotype, or leave out --trait."
        )
    return {number: number for number in numbers}, None


def _word_codes(words: list) -> tuple[dict, str]:
    def caseness(word: str) -> int:
        return (word in _CASE_WORDS) - (word in _CONTROL_WORDS)

    if len(words) == 1:
        return {words[0]: int(caseness(words[0]) > 0)}, f"every value is {quoted(words[0])}"
    control, case = sorted(words, key=caseness)
    if caseness(control) == caseness(case):
        log.warning(
            f"Taking {quoted(case)} for the cases, as it sorts after {quoted(control)}. "
            "The other way round changes only the sign of BETA."
        )
    return {control: 0, case: 1}, f"{quoted(control)} is a control, {quoted(case)} a case"

"""The trait, which is binary or quantitative, from a table or from the genotype files."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io.genotypes import TEXT, SampleInfo
from hpcgen.io.numbers import has_decimal_commas, parse_number
from hpcgen.io.sample_tables import SampleTable
from hpcgen.io.text import TextSource, quoted

log = logging.getLogger(__name__)

_CASE_WORDS = set("case cases yes y true t affected positive pos patient".split())
_CONTROL_WORDS = set(
    "control controls ctrl no n false f unaffected negative neg healthy normal".split()
)

Meaning = float | str | None  # of a cell: a number, a word in lower case, or None if it is missing


@dataclass(frozen=True)
class Trait:
    """A trait's value for each genotyped sample, and how it was read."""

    values: np.ndarray  # float64, NaN if missing. In a binary trait, 1 is a case and 0 a control.
    source: str  # the column and the file, for messages
    coding: str | None  # how cases and controls were written; None for a quantitative trait

    @property
    def is_binary(self) -> bool:
        return self.coding is not None

    def as_text(self) -> np.ndarray:
        """Return the values as a .fam file has them: 1 is a control, 2 a case, and NA missing."""
        offset = 1 if self.is_binary else 0
        values = (self.values + offset).tolist()
        texts = ["NA" if math.isnan(value) else repr(value).removesuffix(".0") for value in values]
        return np.array(texts, TEXT)


class _Cell(NamedTuple):
    """A value of the trait as it was written."""

    sample: int  # the index of the genotyped sample
    text: str
    line: int | None  # None if the file is not text


def read(
    sample_info: SampleInfo,
    table: TextSource | None,
    name: str | None,
    missing: str,
    kind: str | None = None,
) -> Trait:
    """Return the trait in a table, or with no table, the one in the genotype files.

    name is the table's column, or None for its first column of values. missing is a value that
    stands for a missing one, besides NA and the like. kind is "binary" or "quantitative", or None
    to tell that from the values. docs/inputs.md has the rules.
    """
    # Collect the cells.
    path: TextSource
    if table:
        path = table
        cells, separator, column = _table_cells(table, name, sample_info)
    else:
        path = sample_info.sample_file
        cells = _phenotype_cells(sample_info)
        separator = " "
        column = "the phenotype column"
        if sample_info.hints.trait:
            # `hpcgen convert` has read this trait already, and wrote NA for all that was missing.
            kind = kind or sample_info.hints.trait
            if missing == "-9":
                missing = "NA"
    source = f"{column} of {path}"

    def where(cell: _Cell) -> str:
        if cell.line is None:
            return f"{path}, sample {quoted(sample_info.samples.iid[cell.sample])}"
        return f"{path}, line {cell.line}"

    # They must be all numbers or all words, with a single value for each sample.
    meanings = meanings_of({cell.text for cell in cells}, separator, missing)
    present = [cell for cell in cells if meanings[cell.text] is not None]
    if not present:
        cure = "Choose another with --pheno-name." if table else "Give one with --pheno."
        raise InputError(f"There is no trait: every value in {source} is missing. {cure}")
    words = [cell for cell in present if isinstance(meanings[cell.text], str)]
    if words and (len(words) < len(present) or kind == "quantitative"):
        numbers = [cell for cell in present if not isinstance(meanings[cell.text], str)]
        odd_cell, problem = _odd_one_out(words, numbers)
        raise InputError(
            f"{where(odd_cell)}: {quoted(odd_cell.text)} {problem}. Correct it, write NA, or name "
            "it with --missing-phenotype."
        )
    _check_repeats(cells, meanings, sample_info, where)

    # Decide what each distinct value stands for.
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
    path: TextSource, name: str | None, sample_info: SampleInfo
) -> tuple[list[_Cell], str, str]:
    """Return the cells of a table's trait, the table's separator, and what to call the column."""
    table = SampleTable.open(path, n_values=1)
    column = table.value_column(name, "--pheno-name")
    rows = table.cells([column], sample_info)
    cells = [_Cell(sample, text, line) for sample, line, (text,) in rows]
    return cells, table.table.separator, f"column {table.name(column)}"


def _phenotype_cells(sample_info: SampleInfo) -> list[_Cell]:
    """Return the cells of the trait that the genotype files have."""
    lines = sample_info.sample_lines
    return [
        _Cell(sample, text, None if lines is None else int(lines[sample]))
        for sample, text in enumerate(sample_info.samples.phenotype.tolist())
    ]


def _odd_one_out(words: list[_Cell], numbers: list[_Cell]) -> tuple[_Cell, str]:
    """Return the cell to blame if a trait wrongly has words, and what is wrong with that cell."""
    if not numbers:
        return words[0], "is not a number"
    if len(words) <= len(numbers):
        return words[0], "is not a number, as the other values are"
    return numbers[0], "is a number among words"


def _check_repeats(
    cells: list[_Cell],
    meanings: dict[str, Meaning],
    sample_info: SampleInfo,
    where: Callable[[_Cell], str],
) -> None:
    """Raise if a sample has two cells that mean different things."""
    first_cells: dict[int, _Cell] = {}
    for cell in cells:
        first = first_cells.setdefault(cell.sample, cell)
        if meanings[first.text] != meanings[cell.text]:
            raise InputError(
                f"{where(cell)}: sample {quoted(sample_info.samples.iid[cell.sample])} is repeated "
                f"with another value ({quoted(cell.text)}, and {quoted(first.text)} on line "
                f"{first.line}). Remove one of the rows."
            )


def meanings_of(texts: set[str], separator: str, missing: str) -> dict[str, Meaning]:
    """Return the meaning of each distinct text of a column. separator is that of its table."""
    decimal_commas = has_decimal_commas(texts, separator)
    missing_number = parse_number(missing)

    def meaning(text: str) -> Meaning:
        number = parse_number(text, decimal_commas)
        if number is None:
            return None if text.lower() == missing.lower() else text.lower()
        return None if math.isnan(number) or number == missing_number else number

    return {text: meaning(text) for text in texts}


def _number_codes(counts: Counter, kind: str | None, source: str) -> tuple[dict, str | None]:
    """Return the trait's value for each number, and Trait.coding. counts has their frequencies."""
    numbers = sorted(counts)
    hint = "If that is wrong, pass --trait quantitative"
    if kind == "quantitative":
        return {number: number for number in numbers}, None

    is_plink_coding = set(numbers) <= {0, 1, 2} and numbers not in ([0, 1], [0])
    if is_plink_coding:
        if not kind and counts[0] > counts.total() / 10:
            log.warning(f"Taking the {counts[0]:,} zeros in {source} as missing. {hint}.")
        return {0: math.nan, 1: 0, 2: 1}, "1 is a control, 2 a case, 0 missing"
    if len(numbers) == 2:
        control, case = numbers
        coding = f"{control:g} is a control, {case:g} a case"
        if not kind and numbers != [0, 1]:
            log.warning(f"In {source}, {coding}. {hint}, or name one with --missing-phenotype.")
        return {control: 0, case: 1}, coding
    if kind == "binary" and len(numbers) > 2:
        listed = ", ".join(f"{number:g}" for number in numbers[:5])
        if len(numbers) > 5:
            listed += ", ..."
        raise InputError(
            f"--trait binary needs two values, but {source} has {len(numbers):,} ({listed}). "
            "Name a missing code with --missing-phenotype, or leave out --trait."
        )
    return {number: number for number in numbers}, None


def _word_codes(words: list) -> tuple[dict, str]:
    """Return the trait's value for each of one or two sorted words, and Trait.coding."""
    if len(words) == 1:
        (word,) = words
        return {word: int(word in _CASE_WORDS)}, f"every value is {quoted(word)}"
    control, case = sorted(words, key=_leaning)
    if _leaning(control) == _leaning(case):
        log.warning(
            f"Taking {quoted(case)} for the cases, as it sorts after {quoted(control)}. "
            "The other way round changes only the sign of BETA."
        )
    return {control: 0, case: 1}, f"{quoted(control)} is a control, {quoted(case)} a case"


def _leaning(word: str) -> int:
    """Return 1 for a word that means a case, -1 for one that means a control, and otherwise 0."""
    if word in _CASE_WORDS:
        return 1
    return -1 if word in _CONTROL_WORDS else 0

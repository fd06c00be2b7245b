"""One column of values of the samples, be it a trait or a covariate, and what its cells mean."""

import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import missing_codes
from hpcgen.io.genotypes import SampleInfo
from hpcgen.io.missing_codes import Verdict
from hpcgen.io.numbers import (
    has_decimal_commas,
    may_have_thousands,
    parse_number,
    without_thousands,
)
from hpcgen.io.text import TextSource, quoted
from hpcgen.units import counted

log = logging.getLogger(__name__)

_PLAIN_CHARACTERS = re.compile(r"[-+.0-9eE]*")

Meaning = float | str | None  # of a cell: a number, a word in lower case, or None if it is missing


class Cell(NamedTuple):
    """A value as it was written."""

    sample: int  # the index of the genotyped sample
    text: str
    line: int | None  # None if the file is not text


@dataclass(frozen=True)
class Cells:
    """Some cells, as a list for each field, since a biobank's are too many for an object each."""

    samples: Sequence[int]
    texts: Sequence[str]
    lines: Sequence[int | None]

    def __iter__(self) -> Iterator[Cell]:
        return map(Cell, self.samples, self.texts, self.lines)


@dataclass(frozen=True)
class Column:
    """The cells of a column that belong to genotyped samples."""

    path: TextSource
    title: str  # what messages call it, as in "column AGE"
    cells: Cells
    separator: str  # of its table
    sample_info: SampleInfo

    @property
    def source(self) -> str:
        return f"{self.title} of {self.path}"

    def where(self, cell: Cell) -> str:
        """Return the file and the line of a cell, for a message."""
        if cell.line is None:
            return f"{self.path}, sample {quoted(self.sample_info.samples.iid[cell.sample])}"
        return f"{self.path}, line {cell.line}"

    def first(self, is_wanted: Callable[[str], bool]) -> Cell:
        """Return the first cell whose text is wanted. There must be one."""
        return next(cell for cell in self.cells if is_wanted(cell.text))

    def plain_decimals(self, missing: str | None) -> np.ndarray | None:
        """Return each genotyped sample's number, or NaN, if the column leaves nothing to decide.

        That is so if it has decimals and NA alone, no number that could be a code, and no sample
        twice. It is then read many times faster than by the meaning of each text, with that result.
        """
        samples, texts = self.cells.samples, self.cells.texts
        if missing is not None or len(set(samples)) < len(samples):
            return None
        is_given = [text != "NA" for text in texts]
        given = list(compress(texts, is_given))
        joined = "".join(given)
        if "." not in joined or not _PLAIN_CHARACTERS.fullmatch(joined):
            return None
        try:
            numbers = np.array(list(map(float, given)))
        except ValueError:
            return None
        has_decimals = any("." in text and not may_have_thousands(text) for text in given)
        if not has_decimals or np.isinf(numbers).any() or missing_codes.has_any_code(numbers):
            return None
        values = np.full(len(self.sample_info.samples), np.nan)
        values[np.compress(is_given, samples)] = numbers
        return values

    def parse(self, missing: str | None, reads_thousands: bool = True) -> dict[str, Meaning]:
        """Return the meaning of each distinct text, before any code for missing values is judged.

        missing is the user's code, if there is one.
        """
        texts = set(self.cells.texts)
        plain_forms = without_thousands(texts, self.separator) if reads_thousands else {}
        if plain_forms:
            log.info("The numbers in %s have separators of thousands.", self.source)
        elif reads_thousands:
            self._check_marks(texts)
        decimal_commas = has_decimal_commas(texts - set(plain_forms), self.separator)
        missing_word = (missing or "").lower()
        missing_number = parse_number(missing_word)

        def meaning(text: str) -> Meaning:
            if text in plain_forms:
                number = parse_number(plain_forms[text])
            else:
                number = parse_number(text, decimal_commas)
            if number is None:
                return None if text.lower() == missing_word else text.lower()
            return None if math.isnan(number) or number == missing_number else number

        return {text: meaning(text) for text in texts}

    def _check_marks(self, texts: set[str]) -> None:
        """Raise if numbers like 1.234 stand beside ones like 987, and so may well be thousands."""
        is_european = self.separator == ";"
        marked = [text for text in texts if "." in text or (is_european and "," in text)]
        marked = [text for text in marked if text != "."]
        if not marked or not all(map(may_have_thousands, marked)):
            return
        highest = max(float(text.replace(",", ".")) for text in marked)
        whole = [float(text) for text in texts if text.isdecimal() and text != "0"]
        whole = [number for number in whole if not missing_codes.could_be_code(number)]
        if whole and min(whole) > max(highest, 0 if is_european else 99):
            cell = self.first(may_have_thousands)
            raise InputError(
                f"{self.where(cell)}: {quoted(cell.text)} could have a decimal mark or a separator "
                f"of thousands. Write {self.title} without such separators, or if these are "
                "decimals, with four of them."
            )

    def without_codes(
        self, meanings: dict[str, Meaning], missing: str | None
    ) -> dict[str, Meaning]:
        """Return the meanings with None for -9, -999 and the like, where they are not values.

        The user's code, if there is one, replaces all of those.
        """
        counts = Counter(map(meanings.__getitem__, self.cells.texts))
        numbers = Counter({key: n for key, n in counts.items() if isinstance(key, float)})
        verdicts = missing_codes.judge(numbers, sum(isinstance(key, str) for key in counts))
        codes = [code for code, verdict in verdicts.items() if verdict is Verdict.MISSING]
        if missing is not None:
            for code in codes:
                log.warning(
                    f"In {self.source}, {code:.12g} is a value, since --missing-phenotype names "
                    "the only code. If it is missing, write NA for it."
                )
            return meanings

        for code, verdict in verdicts.items():
            if verdict is Verdict.DOUBTFUL:
                raise self._doubt(code, codes, meanings)
        for code in codes:
            n_times = counted(counts[code], "time")
            log.info(f"In {self.source}, {code:.12g} stands for a missing value ({n_times}).")
        if not codes:
            return meanings
        return {text: None if meaning in codes else meaning for text, meaning in meanings.items()}

    def _doubt(self, code: float, codes: list[float], meanings: dict[str, Meaning]) -> InputError:
        """Return the error for a number that may be a code, given the column's certain codes."""
        cell = self.first(lambda text: meanings[text] == code)
        if codes:
            listed = " and ".join(f"{other:.12g}" for other in codes)
            cure = f"Write NA for {listed}, as --missing-phenotype names just one code. Then pass"
        else:
            cure = "Pass"
        return InputError(
            f"{self.where(cell)}: {code:.12g} could be a real value of {self.title}, or a code for "
            f"a missing one. {cure} --missing-phenotype NA if it is real, or --missing-phenotype "
            f"{code:.12g} if it is missing."
        )

    def by_row(self) -> "Column":
        """Return the column as if each of its rows were of a sample of its own."""
        samples = self.sample_info.samples.take(np.array(self.cells.samples, int))
        cells = replace(self.cells, samples=range(len(samples)))
        return replace(
            self, cells=cells, sample_info=SampleInfo(samples, self.sample_info.sample_file)
        )

    def has_repeated_measures(self, meanings: dict[str, Meaning]) -> bool:
        """Return whether any sample has two different values."""
        cells = zip(self.cells.samples, map(meanings.get, self.cells.texts), strict=True)
        distinct = {(sample, meaning) for sample, meaning in cells if meaning is not None}
        return len(distinct) > len({sample for sample, _ in distinct})

    def by_sample(self, meanings: dict[str, Meaning], cure: str) -> dict[int, float | str]:
        """Return the value of each sample that has one. Raise with the cure if it has several."""
        values: dict[int, float | str] = {}
        cells = self.cells
        for sample, text, line in zip(cells.samples, cells.texts, cells.lines, strict=True):
            meaning = meanings[text]
            if meaning is not None and values.setdefault(sample, meaning) != meaning:
                cell = Cell(sample, text, line)
                earlier = next(
                    other
                    for other in self.cells
                    if other.sample == cell.sample and meanings[other.text] is not None
                )
                name = quoted(self.sample_info.samples.iid[cell.sample])
                raise InputError(
                    f"{self.where(cell)}: sample {name} is repeated with another value in "
                    f"{self.title} ({quoted(cell.text)}, and {quoted(earlier.text)} on line "
                    f"{earlier.line}). {cure}"
                )
        return values

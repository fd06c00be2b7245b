"""The values of one covariate, which are quantities or categories."""

import logging
import re
from typing import NamedTuple

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import dates
from hpcgen.io.numbers import may_have_thousands
from hpcgen.io.sample_columns import Column, Meaning
from hpcgen.io.text import quoted

log = logging.getLogger(__name__)

# A number with a currency or a percent sign, or a decimal one with any unit.
_AMOUNT = re.compile(r"[$€£] ?-?[\d.,]+|-?[\d.,]+ ?[%$€£]|-?\d+[.,]\d+ ?[a-z]*")
_WHOLE_AMOUNT = re.compile(r"-?[\d,]+ ?(?P<unit>[a-z°/]+)( [\d:.]+)?")  # or 3 days 12:00
_MOST_DOSES = 12  # amounts such as 5 mg, that may as well be categories
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")

_REPEATED_CURE = (
    "A covariate may differ among a sample's rows only where the trait does too, and only if it is "
    "in the table of --pheno, or in one with the same rows in the same order. Otherwise give "
    "each sample one value of it, such as the mean."
)


class Values(NamedTuple):
    """A covariate's values for all genotyped samples."""

    numbers: np.ndarray  # float64, NaN if missing. A category is its index in categories.
    categories: list[str]  # sorted; none if the covariate is a quantity

    def equals(self, other: "Values") -> bool:
        are_equal = np.array_equal(self.numbers, other.numbers, equal_nan=True)
        return are_equal and self.categories == other.categories


def as_categories(column: Column, missing: str | None) -> Values:
    """Return a column that is known to have categories, be they words or numbers."""
    meanings = column.parse(missing, reads_thousands=False)
    return _categories(column, column.without_codes(meanings, missing))


def as_numbers(column: Column, missing: str | None) -> Values:
    """Return a column that is known to be a quantity."""
    if (numbers := column.plain_decimals(missing)) is not None:
        return Values(numbers, [])
    meanings = _with_quantities(column, missing, fewest_dates=1)
    if _words(meanings):
        cell = column.first(lambda text: isinstance(meanings[text], str))
        raise InputError(
            f"{column.where(cell)}, {column.title}: {quoted(cell.text)} is not a number. Correct "
            "it, write NA if it is missing, or take the column out of --numeric."
        )
    return _quantity(column, meanings)


def as_written(column: Column, missing: str | None) -> Values:
    """Return a column as a quantity if it has numbers or dates, or as categories if words."""
    if (numbers := column.plain_decimals(missing)) is not None:
        return Values(numbers, [])

    # Two values give the same model either way, so two dates need not be understood.
    meanings = _with_quantities(column, missing, fewest_dates=3)
    words = _words(meanings)
    if not words:
        return _quantity(column, meanings)

    # A few words among numbers are mistakes, and amounts with units are no categories either.
    n_words = sum(cell.text in words for cell in column.cells)
    n_numbers = sum(isinstance(meanings[cell.text], float) for cell in column.cells)
    if n_words <= n_numbers:
        cell = column.first(words.__contains__)
        raise InputError(
            f"{column.where(cell)}, {column.title}: {quoted(cell.text)} is not a number, as "
            "the other values are. Correct it, write NA, or name the column in --categorical."
        )
    amounts = {text for text in words if _AMOUNT.fullmatch(text.lower())}
    units = {text: it["unit"] for text in words if (it := _WHOLE_AMOUNT.fullmatch(text.lower()))}
    if len(units) > _MOST_DOSES and len(set(units.values())) == 1:
        amounts.update(units)
    if len(amounts) > max(2, len(words) / 2):
        cell = column.first(amounts.__contains__)
        raise InputError(
            f"{column.where(cell)}, {column.title}: {quoted(cell.text)} looks like an amount, but "
            "is not a plain number. Write the column with only digits and decimal points, or name "
            "it in --categorical."
        )
    return _categories(column, meanings)


def _words(meanings: dict[str, Meaning]) -> set[str]:
    return {text for text, meaning in meanings.items() if isinstance(meaning, str)}


def _with_quantities(column: Column, missing: str | None, fewest_dates: int) -> dict[str, Meaning]:
    """Return the meanings of a column's texts, in which dates and grouped digits are numbers."""
    meanings = column.parse(missing)
    meanings |= _thousands(column, meanings)
    meanings = column.without_codes(meanings, missing)

    texts = {text for text, meaning in meanings.items() if meaning is not None}
    could_be_dates = _words(meanings) or all(map(_COMPACT_DATE.fullmatch, texts))
    if len(texts) < fewest_dates or not could_be_dates:
        return meanings
    try:
        days = dates.as_days(texts)
    except dates.UnclearDateError as error:
        cell = column.first(error.text.__eq__)
        raise InputError(
            f"{column.where(cell)}, {column.title}: {quoted(cell.text)} {error}. Write dates as "
            "2021-03-31, and NA if one is missing, or name the column in --categorical."
        ) from None
    if days:
        log.info("The values in %s are dates or times, and enter as days.", column.source)
        meanings |= days
    return meanings


def _thousands(column: Column, meanings: dict[str, Meaning]) -> dict[str, Meaning]:
    """Return the numbers of texts like 1,234, which no other cell shows to be thousands.

    If all are like that, the other reading only changes the covariate's scale. Beside plain numbers
    it would change their order, so those must show which reading is right.
    """
    words = _words(meanings)
    if not words or not all("," in text and may_have_thousands(text) for text in words):
        return {}
    numbers = {text: float(text.replace(",", "")) for text in words}
    plain = [abs(meaning) for meaning in meanings.values() if isinstance(meaning, float)]
    # Whatever writes decimals with a last 0 would write them for whole numbers too.
    has_last_zero = any(text.endswith("0") for text in words)
    highest_as_decimals = max(map(abs, numbers.values())) / 1000
    if any(plain) and not has_last_zero and max(plain) <= highest_as_decimals + 1:
        cell = column.first(words.__contains__)
        raise InputError(
            f"{column.where(cell)}, {column.title}: {quoted(cell.text)} could have a decimal comma "
            "or a separator of thousands. Write the column with only digits and decimal points."
        )
    log.info("The numbers in %s have separators of thousands.", column.source)
    return dict(numbers)


def _quantity(column: Column, meanings: dict[str, Meaning]) -> Values:
    by_sample = column.by_sample(meanings, _REPEATED_CURE)
    numbers = np.full(len(column.sample_info.samples), np.nan)
    numbers[list(by_sample)] = list(by_sample.values())
    return Values(numbers, [])


def _categories(column: Column, meanings: dict[str, Meaning]) -> Values:
    by_sample = column.by_sample(meanings, _REPEATED_CURE)
    categories = sorted(map(str, set(by_sample.values())))
    levels = {category: level for level, category in enumerate(categories)}
    numbers = np.full(len(column.sample_info.samples), np.nan)
    numbers[list(by_sample)] = [levels[str(meaning)] for meaning in by_sample.values()]
    return Values(numbers, categories)

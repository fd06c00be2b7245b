"""Symbols, which stand for the cells of a table until its coding is known.

A symbol is a 16-bit number. The first N_NUMBERS are for small numbers, as kernels/markers.py
describes. The rest are given to other cells, called words, in the order in which they are met.
"""

import math
import re

import numpy as np

from hpcgen.io.numbers import MISSING_WORDS, parse_number
from hpcgen.io.text import quoted
from hpcgen.kernels.markers import HIGHEST, LOWEST, N_NUMBERS, N_SYMBOLS, STEPS

BLANK = N_NUMBERS  # the symbol of an empty cell
MISSING_NUMBERS = (9, -9, 99, -99, 999, -999, 9999, -9999, -(2**31))  # the last is R's integer NA

_EXCESS = N_SYMBOLS - 1  # stands for all the words that no symbol is left for
_NO_CALL = (
    MISSING_WORDS
    | set(map(str, MISSING_NUMBERS))
    | set("- -- --- ? ?? n nn nc nocall no_call u uu x xx 00 ./. .|. -/- -:- ?/? n/n n:n".split())
)
_SEPARATED_PAIR = re.compile(r"([^/:| ]+) ?[/:| ] ?([^/:| ]+)")


class Vocabulary:
    """The symbols of one file."""

    def __init__(self) -> None:
        self._words = [""]
        self._symbols = {"": BLANK}

    def symbol(self, cell: str) -> int:
        """Return the symbol of a cell."""
        number = number_in(cell)
        if number is None:
            return self._symbol_of_word(cell)
        if not LOWEST <= number <= HIGHEST:
            return self._symbol_of_word(f"{number:.15g}")
        steps = number * STEPS
        # floor + ceil is even for a whole number of steps, and odd for anything between two.
        return math.floor(steps) + math.ceil(steps) - 2 * LOWEST * STEPS

    def symbols(self, values: np.ndarray) -> np.ndarray:
        """Return the symbols of an array of numbers, in which NaN is an empty cell."""
        is_small = (values >= LOWEST) & (values <= HIGHEST)
        steps = np.where(is_small, values, 0) * STEPS
        symbols = (np.floor(steps) + np.ceil(steps) - 2 * LOWEST * STEPS).astype(np.uint16)
        others, places = np.unique(values[~is_small], return_inverse=True)
        cells = ["" if math.isnan(other) else repr(other) for other in others.tolist()]
        symbols[~is_small] = np.array(list(map(self.symbol, cells)), np.uint16)[places]
        return symbols

    def value(self, symbol: int) -> float | str:
        """Return the number or the word that a symbol stands for."""
        if symbol < N_NUMBERS:
            return LOWEST + symbol / (2 * STEPS)
        return "..." if symbol == _EXCESS else self._words[symbol - N_NUMBERS]

    def describe(self, symbol: int) -> str:
        """Return a symbol's cell for a message."""
        value = self.value(symbol)
        if isinstance(value, str):
            return quoted(value)
        return f"about {value:.2f}" if symbol % 2 else f"{value:g}"

    def _symbol_of_word(self, word: str) -> int:
        if word not in self._symbols:
            if N_NUMBERS + len(self._words) == _EXCESS:
                return _EXCESS
            self._symbols[word] = N_NUMBERS + len(self._words)
            self._words.append(word)
        return self._symbols[word]


def number_in(cell: str) -> float | None:
    """Return the number in a cell, with either decimal mark. 00 is two missing alleles, not one."""
    number = parse_number(cell.replace(",", "."))
    return None if number is None or math.isnan(number) or cell == "00" else number


def is_no_call(word: str) -> bool:
    """Return whether a cell is one of the usual marks for a missing call."""
    return word.lower() in _NO_CALL


def alleles_in(word: str) -> tuple[str, str] | None:
    """Return the two alleles of a call such as AG, A/G, A:G or A, sorted, or None if it is none."""
    if found := _SEPARATED_PAIR.fullmatch(word):
        first, second = sorted(found.groups())
    elif len(word) in (1, 2):
        first, second = sorted((word[0], word[-1]))
    else:
        return None
    return first, second

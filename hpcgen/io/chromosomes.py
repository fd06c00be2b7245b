"""What chromosome names mean."""

import re
from collections.abc import Callable, Iterable

import numpy as np

# Two special values for the number of autosomes. They are stored in the hints of a converted file.
ALL_AUTOSOMES = 10**9  # every numbered chromosome is an autosome
ROMAN_AUTOSOMES = ALL_AUTOSOMES + 1  # the same, with Roman numerals, so that X is autosome ten

HUMAN_AUTOSOMES = 22
AFTER_AUTOSOMES = ("X", "Y", "XY", "MT")  # as PLINK numbers them

_OTHER_NAMES = {"M": "MT", "0M": "MT", "0X": "X", "0Y": "Y"}  # of PLINK's --output-chr
_ROMAN_UNITS = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
_ROMAN = {"X" * (n // 10) + _ROMAN_UNITS[n % 10]: str(n) for n in range(1, 40)}


class Chromosomes:
    """The chromosomes of a file's variants, under plain names such as 7, X, MT and SCAFFOLD_12.

    names has each variant's chromosome as it was written. The four numbers after n_autosomes stand
    for X, Y, XY and MT. If n_autosomes is not given, every number that occurs is an autosome;
    data/sex_chromosomes.py looks at the calls for it. Among Roman numerals X is ten, unless there
    are fewer autosomes than that.
    """

    def __init__(
        self, names: np.ndarray, n_autosomes: int | None = None, lengths: np.ndarray | None = None
    ) -> None:
        """If lengths are given, each name stands for a run of so many variants."""
        # Neighbours mostly share a chromosome, so only one name is kept for each run of them.
        run_starts = np.flatnonzero(np.append(True, names[1:] != names[:-1]))
        self.run_lengths = np.diff(run_starts, append=len(names))
        if lengths is not None:
            self.run_lengths = np.add.reduceat(lengths, run_starts)
        written = [plain_name(name) for name in names[run_starts].tolist()]
        distinct = set(written)
        numbers = [float(name) for name in distinct if name.isdecimal() and name != "0"]

        n_numerals = len(distinct & _ROMAN.keys() - {"X"})
        self.are_roman = n_numerals > len(numbers) or n_autosomes == ROMAN_AUTOSOMES
        if self.are_roman and (n_autosomes is None or n_autosomes >= 10):
            n_autosomes = ROMAN_AUTOSOMES
        elif n_autosomes is None and max(numbers, default=0) > HUMAN_AUTOSOMES + 4:
            n_autosomes = ALL_AUTOSOMES
        self.n_autosomes = n_autosomes  # None if nothing has settled it

        # The numbers that X, Y, XY and MT have, and every other way to write a chromosome.
        self._number_of: dict[str, str] = {}
        if n_autosomes is None and max(numbers, default=0) <= HUMAN_AUTOSOMES:
            n_autosomes = HUMAN_AUTOSOMES  # so that a user may write 23 for the file's X
        if n_autosomes and n_autosomes < ALL_AUTOSOMES:
            for number, name in enumerate(AFTER_AUTOSOMES, n_autosomes + 1):
                self._number_of[name] = str(number)
        self._aliases = _OTHER_NAMES | {number: name for name, number in self._number_of.items()}
        if self.are_roman:
            self._aliases |= {
                numeral: number
                for numeral, number in _ROMAN.items()
                if numeral not in self._number_of
            }
        self.run_names = [self._aliases.get(name, name) for name in written]

    @property
    def rule(self) -> str:
        """Which chromosomes are taken for X and Y, for a message."""
        if self.n_autosomes == ROMAN_AUTOSOMES:
            return "among Roman numerals X is ten"
        if not self._number_of:
            return "no number is either"
        x_number = int(self._number_of["X"])
        return f"with {x_number - 1} autosomes, {x_number} and {x_number + 1} too"

    def name_of(self, written: str) -> str:
        """Return the plain name of a chromosome that a user has written."""
        name = plain_name(written)
        return self._aliases.get(name, name)

    def on(self, wanted: Iterable[str]) -> np.ndarray:
        """Return a bool for each variant, which says whether it has one of these plain names."""
        chosen = set(wanted)
        return np.repeat([name in chosen for name in self.run_names], self.run_lengths)

    def named_by(self, items: Iterable[str]) -> set[str]:
        """Return the plain names of those that a user means by names, or by ranges such as 1-22."""
        present = set(self.run_names)
        return {name for item in items for name in filter(self._matcher(item), present)}

    def numbers(self) -> np.ndarray:
        """Return a number for each variant, which it shares with the others of its chromosome."""
        return self.looked_up({name: i for i, name in enumerate(self.run_names)})

    def looked_up(self, numbers: dict[str, int]) -> np.ndarray:
        """Return for each variant the entry in numbers for its chromosome's plain name, or -1."""
        return np.repeat([numbers.get(name, -1) for name in self.run_names], self.run_lengths)

    def _matcher(self, item: str) -> Callable[[str], bool]:
        """Return a function that says whether a name or a range includes a chromosome."""
        ends = [self._rank(self.name_of(end)) for end in item.split("-")]
        if len(ends) != 2 or np.isnan(ends).any():
            wanted = self.name_of(item)
            return lambda name: name == wanted
        low, high = sorted(ends)
        return lambda name: low <= self._rank(name) <= high

    def _rank(self, name: str) -> float:
        """Return where a chromosome stands in a range, or NaN if it has no number."""
        if name in AFTER_AUTOSOMES and not self._number_of:  # they follow all the numbers
            return ALL_AUTOSOMES + AFTER_AUTOSOMES.index(name)
        number = self._number_of.get(name, name)
        return float(number) if number.isdecimal() else np.nan


def autosomes_in(header: str) -> int | None:
    """Return the number of autosomes that PLINK 2 noted in a .pvar's or a VCF's header, if any."""
    found = re.search(r"^##chrSet=<.*autosomePairCt=(\d{1,9})", header, re.MULTILINE)
    return int(found[1]) if found else None


def plain_name(name: str) -> str:
    """Return a chromosome's name in upper case, with no `chr` and no zeros before a number."""
    name = name.upper().removeprefix("CHR")
    return str(int(name)) if name.isdecimal() and len(name) < 10 else name

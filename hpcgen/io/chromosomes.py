"""What chromosome names mean."""

import re
from collections.abc import Callable, Iterable

import numpy as np

ALL_AUTOSOMES = 10**9  # stands for the number of autosomes if every numbered chromosome is one

_HUMAN_AUTOSOMES = 22
_AFTER_AUTOSOMES = ("X", "Y", "XY", "MT")  # as PLINK numbers them
_OTHER_NAMES = {"M": "MT", "0M": "MT", "0X": "X", "0Y": "Y"}  # of its --output-chr


class Chromosomes:
    """The chromosomes of a file's variants, under plain names such as 7, X, MT and SCAFFOLD_12.

    names has each variant's chromosome as it was written. The four numbers after n_autosomes stand
    for X, Y, XY and MT. If n_autosomes is not given it is 22, unless a number above 26 occurs: then
    all numbers are autosomes.
    """

    def __init__(self, names: np.ndarray, n_autosomes: int | None = None) -> None:
        # Neighbours mostly share a chromosome, so only one name is kept for each run of them.
        run_starts = np.flatnonzero(np.append(True, names[1:] != names[:-1]))
        self._run_lengths = np.diff(run_starts, append=len(names))
        run_names = [plain_name(name) for name in names[run_starts].tolist()]

        if n_autosomes is None:
            last_human = _HUMAN_AUTOSOMES + len(_AFTER_AUTOSOMES)
            if not any(name.isdecimal() and float(name) > last_human for name in run_names):
                n_autosomes = _HUMAN_AUTOSOMES
        self.n_autosomes = n_autosomes or ALL_AUTOSOMES

        self._aliases = dict(_OTHER_NAMES)
        if n_autosomes:
            for number, name in enumerate(_AFTER_AUTOSOMES, n_autosomes + 1):
                self._aliases[str(number)] = name
        self._run_names = [self._aliases.get(name, name) for name in run_names]

        # rule says, for a message, which numbers are taken for X and Y.
        if self.n_autosomes < ALL_AUTOSOMES:
            x_number = self.n_autosomes + 1
            self.rule = f"with {self.n_autosomes} autosomes, {x_number} and {x_number + 1} too"
        else:
            self.rule = "no number is either, since some are above 26"

    def on(self, wanted: Iterable[str]) -> np.ndarray:
        """Return a bool for each variant, which says whether it is on a wanted chromosome.

        Each item of wanted is a name, or a range such as 1-22.
        """
        present = set(self._run_names)
        chosen: set[str] = set()
        for item in wanted:
            chosen.update(filter(self._matcher(item), present))
        return np.repeat([name in chosen for name in self._run_names], self._run_lengths)

    def numbers(self) -> np.ndarray:
        """Return a number for each variant, which it shares with the others of its chromosome."""
        numbers = {name: i for i, name in enumerate(self._run_names)}
        return np.repeat([numbers[name] for name in self._run_names], self._run_lengths)

    def _matcher(self, item: str) -> Callable[[str], bool]:
        """Return a function that says whether a name or a range includes a chromosome."""
        # In a range, X, Y, XY and MT stand for their numbers.
        numbers = {name: alias for alias, name in self._aliases.items() if alias.isdecimal()}
        ends = [numbers.get(end, end) for end in map(plain_name, item.split("-"))]
        is_range = len(ends) == 2 and all(map(str.isdecimal, ends))
        if not is_range:
            wanted = self._aliases.get(plain_name(item), plain_name(item))
            return lambda name: name == wanted

        low, high = sorted(map(float, ends))

        def is_in_range(name: str) -> bool:
            number = numbers.get(name, name)
            return number.isdecimal() and low <= float(number) <= high

        return is_in_range


def autosomes_in(header: str) -> int | None:
    """Return the number of autosomes that PLINK 2 noted in a .pvar's or a VCF's header, if any."""
    found = re.search(r"^##chrSet=<.*autosomePairCt=(\d{1,9})", header, re.MULTILINE)
    return int(found[1]) if found else None


def plain_name(name: str) -> str:
    """Return a chromosome's name in upper case, with no `chr` and no zeros before a number."""
    name = name.upper().removeprefix("CHR")
    return str(int(name)) if name.isdecimal() and len(name) < 10 else name

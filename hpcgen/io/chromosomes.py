"""What chromosome names mean."""

import re
from collections.abc import Callable, Iterable

import numpy as np

ALL_AUTOSOMES = 10**9

_HUMAN_AUTOSOMES = 22
_AFTER_AUTOSOMES = ("X", "Y", "XY", "MT")  # as PLINK numbers them
_OTHER_NAMES = {"M": "MT", "0M": "MT", "0X": "X", "0Y": "Y"}  # of its --output-chr


class Chromosomes:
    """Those of a file's variants, under plain names: 7, X, MT, SCAFFOLD_12."""

    def __init__(self, names: np.ndarray, n_autosomes: int | None = None) -> None:
        """Unless it is given, there are 22, or if a number above 26 occurs, all are autosomes."""
        changes = np.flatnonzero(np.append(True, names[1:] != names[:-1]))
        self._lengths = np.diff(changes, append=len(names))
        runs = [plain_name(name) for name in names[changes].tolist()]
        last = _HUMAN_AUTOSOMES + len(_AFTER_AUTOSOMES)
        if n_autosomes is None and not any(run.isdecimal() and float(run) > last for run in runs):
            n_autosomes = _HUMAN_AUTOSOMES
        self.n_autosomes = n_autosomes or ALL_AUTOSOMES
        numbered = enumerate(_AFTER_AUTOSOMES, n_autosomes + 1) if n_autosomes else ()
        self._aliases = _OTHER_NAMES | {str(number): name for number, name in numbered}
        self.rule = "no number is either, since some are above 26"
        if (n := self.n_autosomes) < ALL_AUTOSOMES:
            self.rule = f"with {n} autosomes, {n + 1} and {n + 2} too"
        self._runs = [self._aliases.get(run, run) for run in runs]

    def on(self, wanted: Iterable[str]) -> np.ndarray:
        """A bool for each variant, given names and ranges such as 1-22."""
        tests = [self._test(item) for item in wanted]
        chosen = {run for run in set(self._runs) if any(test(run) for test in tests)}
        return np.repeat([run in chosen for run in self._runs], self._lengths)

    def numbers(self) -> np.ndarray:
        """For each variant, a number that it shares with the others of its chromosome."""
        numbers = {run: i for i, run in enumerate(self._runs)}
        return np.repeat([numbers[run] for run in self._runs], self._lengths)

    def _test(self, item: str) -> Callable[[str], bool]:
        numbers = {name: number for number, name in self._aliases.items() if number.isdecimal()}
        ends = [numbers.get(end, end) for end in map(plain_name, item.split("-"))]
        if len(ends) == 2 and all(map(str.isdecimal, ends)):
            low, high = sorted(map(float, ends))
            return lambda run: (n := numbers.get(run, run)).isdecimal() and low <= float(n) <= high
        return self._aliases.get(plain_name(item), plain_name(item)).__eq__


def autosomes_in(header: str) -> int | None:
    """What PLINK 2 notes in the header of a .pvar or a VCF."""
    found = re.search(r"^##chrSet=<.*autosomePairCt=(\d{1,9})", header, re.MULTILINE)
    return int(found[1]) if found else None


def plain_name(name: str) -> str:
    """Upper case, with no `chr` and no leading zeros."""
    name = name.upper().removeprefix("CHR")
    return str(int(name)) if name.isdecimal() and len(name) < 10 else name

"""The ways in which tables write genotypes, and what each makes of a cell."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from hpcgen.io.codes import MISSING
from hpcgen.io.markers.symbols import Vocabulary, alleles_in, is_no_call

Value = float | str  # a small number, or any other cell

_ROUNDING = 0.05  # by which a dosage may lie outside its range
_PARTLY_KNOWN = frozenset({"C", "D", "CC", "DD", "A-", "B-", "-A", "-B", "A_", "B_"})


class Coding(ABC):
    """One way to write genotypes."""

    name: str  # for messages
    counted = "1"  # the allele whose copies it gives
    other = "0"

    @abstractmethod
    def copies(self, value: Value) -> int | None:
        """Return the copies that a cell stands for, MISSING, or None if it has no place here."""

    def is_shown_by(self, values: Collection[Value]) -> bool:
        """Return whether some cells, which all fit this coding, rule out the others."""
        return True

    def dosage(self, value: Value) -> float | None:
        """Return the exact copies that a number stands for, if this coding has dosages."""
        return None

    def describe(self) -> str:
        """Return the coding's name and its counted allele, for the log."""
        return self.name


class Numbers(Coding):
    """Numbers for no, one and two copies, of which one may be unused. Between them lie dosages."""

    def __init__(self, codes: Sequence[float | None], missing: Collection[Value] = ()) -> None:
        self._copies = {code: copies for copies, code in enumerate(codes) if code is not None}
        self._lowest = min(self._copies)
        self._highest = max(self._copies)
        self._missing = missing
        used = list(self._copies)
        self._has_dosages = sorted(used) in (used, used[::-1])  # which is not so for 0,2,1
        self.name = "/".join("none" if code is None else f"{code:g}" for code in codes)

    def copies(self, value: Value) -> int | None:
        if value in self._missing:
            return MISSING
        if isinstance(value, str):
            return MISSING if is_no_call(value) else None
        if value in self._copies:
            return self._copies[value]
        is_in_range = self._lowest - _ROUNDING <= value <= self._highest + _ROUNDING
        if not self._has_dosages or not is_in_range or value.is_integer():
            return None
        nearest, next_nearest = sorted(self._copies, key=lambda code: abs(code - value))[:2]
        if abs(nearest - value) < abs(next_nearest - value):
            return self._copies[nearest]
        # Halfway between two homozygotes lies a heterozygote, which the codes have left out.
        return None if abs(self._copies[nearest] - self._copies[next_nearest]) == 2 else MISSING

    def is_shown_by(self, values: Collection[Value]) -> bool:
        # What lies between 0 and 1 fits every scale, and two neighbours could be inbred lines.
        numbers = [value for value in values if isinstance(value, float)]
        if self._lowest < 0:
            return min(numbers, default=0) < -_ROUNDING and max(numbers) > 0
        return max(numbers, default=0) > 1 + _ROUNDING and min(numbers) < 1

    def dosage(self, value: Value) -> float | None:
        if isinstance(value, str) or value in self._missing:
            return None
        least, most = self._copies[self._lowest], self._copies[self._highest]
        return least + (most - least) * (value - self._lowest) / (self._highest - self._lowest)


class Parents(Coding):
    """The alleles of two parents, A and B: as A/H/B or AA/AB/BB. R/qtl's C and D are missing."""

    name = "A/H/B or AA/AB/BB"
    counted = "B"
    other = "A"

    def copies(self, value: Value) -> int | None:
        if isinstance(value, float):
            return MISSING if value == 0 else None
        word = value.upper()
        if is_no_call(word) or word in _PARTLY_KNOWN or word.startswith("NOT "):
            return MISSING
        if word in ("H", "HH"):
            return 1
        alleles = alleles_in(word)
        is_mixed_case = value not in (word, value.lower())
        if alleles and set(alleles) <= {"A", "B"} and not is_mixed_case:
            return alleles.count("B")
        return None

    def is_shown_by(self, values: Collection[Value]) -> bool:
        return any(self.copies(value) in (1, 2) for value in values)

    def describe(self) -> str:
        return f"{self.name}, counting B"


class Words(Coding):
    """Any three cells for no, one and two copies. A pair of alleles may come in either order."""

    def __init__(self, name: str, codes: Sequence[Value], missing: Collection[Value] = ()) -> None:
        self.name = name
        self._copies = {code: copies for copies, code in enumerate(codes) if code != ""}
        self._missing = missing
        self._pairs = {
            alleles: copies
            for code, copies in self._copies.items()
            if isinstance(code, str) and (alleles := alleles_in(code))
        }
        # Letters such as AA and BB name their alleles.
        homozygotes = [alleles_in(code) if isinstance(code, str) else None for code in codes[::2]]
        if all(alleles and alleles[0] == alleles[1] for alleles in homozygotes):
            self.other, self.counted = (alleles[0] for alleles in homozygotes if alleles)

    def copies(self, value: Value) -> int | None:
        if value in self._copies:
            return self._copies[value]
        if value in self._missing:
            return MISSING
        if isinstance(value, float):
            return None
        alleles = alleles_in(value)
        if is_no_call(value) or value.lower().startswith("not "):
            return MISSING
        if alleles in self._pairs:
            return self._pairs[alleles]
        return MISSING if alleles and "." in alleles else None

    def is_shown_by(self, values: Collection[Value]) -> bool:
        return len({self.copies(value) for value in values} - {MISSING}) > 1


def as_given(codes: Sequence[str], vocabulary: Vocabulary, is_cross: bool) -> Coding:
    """Return the coding of --codes. The marks that are missing in other codings are so here too."""
    values = [vocabulary.value(vocabulary.symbol(code)) for code in codes]
    # R/qtl numbers its partly known calls 4 and 5, and BLUPF90 writes 5 for a missing one.
    usual: set[Value] = {-1.0, 0.0, 4.0, 5.0} if is_cross else {-1.0, 0.0, 5.0}
    if set("".join(codes)) <= set("AHB"):
        usual |= _PARTLY_KNOWN
    if not any("0" in code for code in codes):  # where alleles are 1 and 2, as in a .ped
        usual |= {"0/0", "0|0", "0 0"}
    missing = usual.difference(values)
    if all(isinstance(value, float) or not value for value in values):
        return Numbers([value if isinstance(value, float) else None for value in values], missing)
    return Words("/".join(code or "none" for code in codes), values, missing)

"""On the root: whether the chromosomes 23 to 26 are X, Y, XY and MT, where nothing states it.

PLINK writes those numbers for them, but cotton has 26 autosomes, and many fish have 24 or 25. A
sample with one copy of a chromosome has no heterozygous call on it, and a female has no call on Y,
so the calls can tell. All the file's samples count, so that no filter changes the answer.
"""

import logging
from functools import cached_property

import numpy as np

from hpcgen.data.spot_checks import evenly_spaced, is_common, read_copies, some_samples
from hpcgen.io.chromosomes import ALL_AUTOSOMES, HUMAN_AUTOSOMES, ROMAN_AUTOSOMES, Chromosomes
from hpcgen.io.codes import MISSING
from hpcgen.io.genotypes import Genotypes

log = logging.getLogger(__name__)

_DOUBTFUL_NUMBERS = ("23", "24", "25", "26")
_WORM_AUTOSOMES = 5  # nematodes have the chromosomes I to V, and a true X
_MALE = ("1", "m", "male")
_FEMALE = ("2", "f", "female")

# How much is read: the variants of one chromosome, those of all the autosomes, and the samples.
_CHROMOSOME_VARIANTS = 400
_AUTOSOMAL_VARIANTS = 2400
_SAMPLES = 2000

_FEWEST_EXPECTED = 10  # calls of some kind, for their absence to mean something
_STRAY_SHARE = 0.15  # of the expected calls: errors, wrong sexes and the pseudoautosomal regions
_SHORTEST_WINDOW = 20  # variants; smaller autosomes are pooled


def interpret(genotypes: Genotypes, n_autosomes: int | None) -> Chromosomes:
    """Return the chromosomes of some genotypes, given any number of autosomes that is stated."""
    names, lengths = genotypes.variants.chromosome_runs()
    chromosomes = Chromosomes(names, n_autosomes, lengths)
    present = set(chromosomes.run_names)

    if chromosomes.n_autosomes == ROMAN_AUTOSOMES and "10" in present:
        others = [float(name) for name in present - {"10"} if name.isdecimal()]
        may_be_worm = n_autosomes is None and max(others, default=0) <= _WORM_AUTOSOMES
        if may_be_worm and (evidence := _Evidence(genotypes, chromosomes, ("10",)).of_x("10")):
            log.info("X is the sex chromosome, and no Roman numeral, since %s on it.", evidence)
            return Chromosomes(names, _WORM_AUTOSOMES, lengths)
        log.info("The chromosomes have Roman numerals, so X is the tenth, and an autosome.")

    doubtful = [name for name in _DOUBTFUL_NUMBERS if name in present]
    if chromosomes.n_autosomes or not doubtful:
        return chromosomes

    evidence_in_calls = _Evidence(genotypes, chromosomes, _DOUBTFUL_NUMBERS)
    if reason := evidence_in_calls.of_human_numbers():
        log.info(
            "Chromosomes 23 to 26 are X, Y, XY and MT, since %s. "
            "If they are autosomes, give --autosomes 26.",
            reason,
        )
        return Chromosomes(names, HUMAN_AUTOSOMES, lengths)
    log.info(
        "Every numbered chromosome is an autosome, since neither the calls nor the sexes set %s "
        "apart. If 23 is X and 24 is Y, give --autosomes 22.",
        ", ".join(doubtful),
    )
    # With nothing to compare them with, the matter stays open for when other files join this one.
    return (
        Chromosomes(names, ALL_AUTOSOMES, lengths) if evidence_in_calls.autosomes else chromosomes
    )


class _Evidence:
    """Some calls of the doubtful chromosomes, and of the autosomes that they are compared with."""

    def __init__(
        self, genotypes: Genotypes, chromosomes: Chromosomes, doubtful: tuple[str, ...]
    ) -> None:
        self._calls = genotypes.calls
        self._samples = some_samples(len(genotypes.samples), _SAMPLES)
        sexes = np.strings.lower(genotypes.samples.sex[self._samples]).tolist()
        self._is_male = np.array([sex in _MALE for sex in sexes])
        self._is_female = np.array([sex in _FEMALE for sex in sexes])

        # Where each run of a chromosome ends. In an outline, an entry stands for many variants.
        self._run_names = np.array(chromosomes.run_names)
        self._run_stops = np.cumsum(chromosomes.run_lengths)
        if genotypes.run_lengths is not None:
            self._run_stops = np.cumsum(genotypes.run_lengths)[self._run_stops - 1]
        self._present = set(chromosomes.run_names)
        self._doubtful = doubtful

    def of_human_numbers(self) -> str | None:
        """Return what shows that 23 to 26 are X, Y, XY and MT, or None if nothing does."""
        if "23" in self._present and (evidence := self.of_x("23")):
            return f"{evidence} on 23"
        if "24" in self._present:
            copies = self._read("24")
            if self._females_lack_calls(copies):
                return "males have calls on 24, and females nearly none"
            # A 23 that looks like an autosome outweighs this, unless many samples lack 24.
            is_lacked = np.mean(~_is_typed(copies)) > _STRAY_SHARE
            if (is_lacked or "23" not in self._present) and self._many_have_one_copy(copies):
                return "the samples have nearly no heterozygous call on 24"
        has_only_mt = "26" in self._present and self._present.isdisjoint(["23", "24"])
        if has_only_mt and self._many_have_one_copy(self._read("26")):
            return "the samples have nearly no heterozygous call on 26"
        return None

    def of_x(self, name: str) -> str | None:
        """Return what shows that a chromosome is X, or None if nothing does."""
        copies = self._read(name)
        if self._males_lack_heterozygotes(copies):
            return "males have nearly no heterozygous call"
        if self._many_have_one_copy(copies):
            return "many samples have nearly no heterozygous call"
        return None

    @cached_property
    def autosomes(self) -> list[np.ndarray]:
        """The copies at common variants of some autosomes. The last are most like 23 in size."""
        found: list[np.ndarray] = []
        for name in map(str, range(HUMAN_AUTOSOMES, 0, -1)):
            if name in self._present and name not in self._doubtful:
                found.append(self._read(name))
                if sum(map(len, found)) >= _AUTOSOMAL_VARIANTS:
                    break
        return [copies[is_common(copies)] for copies in found]

    def _read(self, name: str) -> np.ndarray:
        """Return the copies (variants, samples) at variants that are spread over a chromosome."""
        runs = np.flatnonzero(self._run_names == name)
        lengths = np.diff(self._run_stops, prepend=0)[runs]
        stops = np.cumsum(lengths)  # among the chromosome's variants
        chosen = evenly_spaced(int(stops[-1]), _CHROMOSOME_VARIANTS)
        run_of_chosen = np.searchsorted(stops, chosen, side="right")
        numbers = chosen + (self._run_stops[runs] - stops)[run_of_chosen]
        return read_copies(self._calls, numbers, self._samples)

    def _females_lack_calls(self, copies: np.ndarray) -> bool:
        is_called = copies != MISSING
        if not self._is_male.any():
            return False
        n_expected = is_called[:, self._is_male].mean() * len(copies) * self._is_female.sum()
        return _falls_short(is_called[:, self._is_female].sum(), n_expected)

    def _males_lack_heterozygotes(self, copies: np.ndarray) -> bool:
        males = copies[:, self._is_male]
        n_expected = _heterozygosity(copies[:, self._is_female]) * (males != MISSING).sum()
        if self.autosomes:  # on which the males may be more inbred than the females
            autosomal = np.concatenate(self.autosomes)
            in_males = _heterozygosity(autosomal[:, self._is_male])
            in_females = _heterozygosity(autosomal[:, self._is_female])
            if in_males < in_females:
                n_expected *= in_males / in_females
        return _falls_short((males == 1).sum(), n_expected)

    def _many_have_one_copy(self, copies: np.ndarray) -> bool:
        """Return whether far more samples are homozygous throughout than on any autosome.

        The autosomes are the baseline, since inbred lines are homozygous everywhere, and so are
        many of a cross's offspring on any one chromosome. That is also likelier by chance at few
        variants, so the chromosome is compared with windows that have as many variants.
        """
        copies = copies[is_common(copies)]
        sizes = [len(autosome) for autosome in self.autosomes]
        if not len(copies) or not sum(sizes):
            return False
        size = min(len(copies), sum(sizes), max(_SHORTEST_WINDOW, int(np.median(sizes))))

        def thinned(rows: np.ndarray) -> np.ndarray:
            return rows[evenly_spaced(len(rows), size)]

        is_typed = _is_typed(copies)
        pooled = np.concatenate([thinned(autosome) for autosome in self.autosomes])[:, is_typed]
        starts = range(0, len(pooled) - size + 1, size)
        n_usual = max(_n_homozygous(pooled[start : start + size]) for start in starts)
        margin = max(5, 0.02 * is_typed.sum())
        return bool(_n_homozygous(thinned(copies)[:, is_typed]) >= 2 * n_usual + margin)


def _falls_short(n_found: float, n_expected: float) -> bool:
    return bool(n_expected >= _FEWEST_EXPECTED and n_found < _STRAY_SHARE * n_expected)


def _heterozygosity(copies: np.ndarray) -> float:
    """Return the share of the calls that are heterozygous, or 0 if there is no call."""
    return int((copies == 1).sum()) / max(1, int((copies != MISSING).sum()))


def _is_typed(copies: np.ndarray) -> np.ndarray:
    """Return a bool for each sample, which says whether it has calls at half of the variants."""
    return 2 * (copies != MISSING).sum(axis=0) >= len(copies)


def _n_homozygous(copies: np.ndarray) -> int:
    """Return how many samples have nearly none of the heterozygous calls that they should have."""
    is_called = copies != MISSING
    frequency = copies.sum(axis=1, where=is_called) / np.maximum(1, 2 * is_called.sum(axis=1))
    n_expected = (2 * frequency * (1 - frequency)) @ is_called
    return int(np.count_nonzero((copies == 1).sum(axis=0) < _STRAY_SHARE * n_expected))

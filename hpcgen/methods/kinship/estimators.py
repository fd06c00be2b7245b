"""The estimators of kinship: which of the sums of sums.py each needs, and how it uses them.

A kind of matrix is additive (a), dominance (d), or epistatic (aa, ad, da or dd). In the formulas
here, p and q are a marker's allele frequencies, and x is a call's copies of A1 less 2p.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from hpcgen.methods.kinship import codings
from hpcgen.methods.kinship.sums import Coding, Sums

# The sums from which each kind of matrix follows.
_NEEDS = {"a": "A", "d": "D", "aa": "AQ", "ad": "ADT", "da": "ADTC", "dd": "DR"}
NEED_DOMINANCE = "d", "ad", "da", "dd"


class Totals(NamedTuple):
    """Sums over all the markers. The totals of separate ranges of markers can be added up."""

    n_markers: float = 0
    n_called: float = 0  # calls that are not missing
    n_heterozygous: float = 0  # calls with one copy
    n_varying: float = 0  # markers with more than one genotype
    variance: float = 0  # the sum of 2pq
    squared_variance: float = 0  # the sum of (2pq)²
    ibs_weight: float = 0  # the sum of PLINK's weights; see codings.ibs_weight

    @classmethod
    def of(cls, counts: np.ndarray) -> "Totals":
        """Return the totals of markers, from their counts (markers, 3) of 0, 1 and 2 copies."""
        variance = codings.variance(counts)
        return cls(
            n_markers=float(len(counts)),
            n_called=float(counts.sum()),
            n_heterozygous=float(counts[:, 1].sum()),
            n_varying=float((np.count_nonzero(counts, axis=1) > 1).sum()),
            variance=float(variance.sum()),
            squared_variance=float((variance**2).sum()),
            ibs_weight=float((codings.ibs_weight(counts)[:, 0] ** 2).sum()),
        )


@dataclass(frozen=True)
class Recipe:
    """Which sums a task computes, and how."""

    counted: frozenset[str] = frozenset()  # the sums that are counted exactly, from bits
    weighted: frozenset[str] = frozenset()  # the sums that are made from real values
    codings: dict[str, Coding] = field(default_factory=dict)  # of those values, by z, w or u
    dtype: type = np.float32  # in which those values are multiplied
    sample_coding: Coding | None = None  # a coding whose sum over each sample's calls is wanted


@dataclass(frozen=True)
class Margins:
    """What is known of each sample from the whole matrix, in arrays (samples,)."""

    diagonal: Sums  # each sum of a sample with itself; and "own", if the recipe has that coding
    mean: np.ndarray  # the mean of its row of A, if the recipe counts A alone


@dataclass(frozen=True)
class Pairs:
    """The sums of some pairs of samples."""

    sums: Sums
    rows: np.ndarray  # the samples, in shapes that broadcast to the sums
    columns: np.ndarray
    margins: Margins
    n_markers: int

    def __getitem__(self, name: str) -> np.ndarray:
        """Return a sum by its name. One that the recipe left out is derived from the others."""
        if name in self.sums:
            sums = self.sums[name]
            return sums.astype(np.int64) if sums.dtype == np.int32 else sums
        match name:
            case "N":  # no call is missing, or missing calls count as called
                return np.asarray(self.n_markers)
            case "H":  # with no missing call, a sample is heterozygous wherever its own a is 0
                return self.n_markers - self.margins.diagonal["A"][self.rows]
            case "G":
                return self.n_markers - self.margins.diagonal["A"][self.columns]
            case "Q":  # a² is 1 at the markers where neither sample is heterozygous
                return self["D"] + self["N"] - self["H"] - self["G"]
            case "R":  # d is 0 or 1
                return self["D"]
            case "C":  # a is 0 wherever d is not
                return np.asarray(0)
        raise KeyError(name)

    def raw(self, kind: str) -> np.ndarray:
        """Return a kind of matrix before any scaling.

        An epistatic kind is a sum over the pairs of markers k < l. Except for ad, which is T, these
        follow from other sums (Jiang and Reif 2020):

            aa = (A² - Q) / 2        dd = (D² - R) / 2        da = A D - C - T
        """
        if kind in ("aa", "dd"):
            single, squares = (self[name] for name in _NEEDS[kind])
            twice = single * single - squares
            return twice >> 1 if twice.dtype.kind == "i" else twice / 2
        if kind == "da":
            return self["A"] * self["D"] - self["C"] - self["T"]
        return self[_NEEDS[kind][-1]]


@dataclass(frozen=True)
class Estimator:
    """One definition of the kinship matrices, for data with these totals.

    A matrix is values(kind) divided by scale(kind), or by its mean diagonal if that is None.
    """

    n_samples: int
    totals: Totals

    kinds: ClassVar[tuple[str, ...]] = ("a",)  # the matrices that it can make

    @property
    def is_complete(self) -> bool:
        """Whether no call is missing."""
        return self.totals.n_called == self.n_samples * self.totals.n_markers

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        """Return what the tasks must compute for these kinds of matrix."""
        return Recipe(frozenset(name for kind in kinds for name in _NEEDS[kind]))

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        """Return a matrix's entries for some pairs of samples, before they are scaled."""
        return pairs.raw(kind)

    def scale(self, kind: str) -> float | None:
        """Return the number that divides a matrix, or None if its mean diagonal does."""
        return 1.0

    def _if_missing(self, names: str) -> frozenset[str]:
        """Return the sums with these one-letter names if any call is missing, or else none."""
        return frozenset("" if self.is_complete else names)


class Kmc(Estimator):
    """KMC's matrices, with exact sums, each divided by its mean diagonal.

    The additive code z is a call's copies less one, and the dominance code w is its heterozygosity.
    """

    kinds = tuple(_NEEDS)

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        # Pairs derives R and C, and Q too if it has D and no call is missing.
        names = super().recipe(kinds).counted - {"R", "C"}
        if self.is_complete and "D" in names:
            names -= {"Q"}
        return Recipe(names)

    def scale(self, kind: str) -> float | None:
        return None


class RealKmc(Kmc):
    """KMC's matrices for any real codes z and w, which the markers give as they are."""

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return Recipe(weighted=Estimator.recipe(self, kinds).counted, dtype=np.float64)


class Gemma(Estimator):
    """GEMMA's centred matrix: the sum of x x', over the number of markers that vary.

    If no call is missing, centring the markers is the same as centring the rows and columns of
    KMC's A, so that is counted instead. The other kinds are there for the subclasses, and have
    `dominance` as their coding w.
    """

    dominance: ClassVar = staticmethod(codings.dominance_deviation)

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        names = super().recipe(kinds).counted
        if self.is_complete and names == {"A"}:
            return Recipe(names)
        used: dict[str, Coding] = {"z": codings.centred}
        if "D" in names:
            used["w"] = self.dominance
        is_epistatic = bool(names - {"A", "D"})
        dtype = np.float64 if is_epistatic else np.float32
        return Recipe(weighted=names, codings=used, dtype=dtype)

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        if kind == "a" and pairs.sums["A"].dtype.kind == "i":
            mean = pairs.margins.mean
            return pairs.sums["A"] - (mean[pairs.rows] + mean[pairs.columns] - mean.mean())
        return pairs.raw(kind)

    def scale(self, kind: str) -> float | None:
        return self.totals.n_varying


class StandardisedGemma(Estimator):
    """GEMMA's standardised matrix, in which every marker is first scaled to unit variance."""

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return Recipe(weighted=frozenset("A"), codings={"z": codings.to_unit_squares})

    def scale(self, kind: str) -> float | None:
        return self.totals.n_varying / self.n_samples


class VanRaden(Gemma):
    """The additive matrix of VanRaden 2008, and the dominance matrix of Vitezica et al. 2013.

    The first is divided by the sum of 2pq, and the second by the sum of (2pq)². An epistatic matrix
    is divided by its mean diagonal.
    """

    kinds = tuple(_NEEDS)

    def scale(self, kind: str) -> float | None:
        return {"a": self.totals.variance, "d": self.totals.squared_variance}.get(kind)


class Su(VanRaden):
    """VanRaden's matrices with the dominance of Su et al. 2012, over the sum of 2pq (1 - 2pq)."""

    dominance: ClassVar = staticmethod(codings.centred_heterozygosity)

    def scale(self, kind: str) -> float | None:
        if kind == "d":
            return self.totals.variance - self.totals.squared_variance
        return super().scale(kind)


class Gcta(Estimator):
    """GCTA's matrix: the sum of x x' / 2pq, over the number of markers called in both samples."""

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return Recipe(self._if_missing("N"), frozenset("A"), {"z": codings.standardised})

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        return pairs["A"] / pairs["N"]


class ImputedGcta(Gcta):
    """GCTA's sum over the number of all markers, as if a missing call were its marker's mean."""

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return replace(super().recipe(kinds), counted=frozenset())


class InbreedingGcta(Gcta):
    """GCTA's matrix, with 1 plus the inbreeding coefficient of Yang et al. 2011 on its diagonal."""

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return replace(super().recipe(kinds), sample_coding=codings.inbreeding)

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        diagonal = 1 + pairs.margins.diagonal["own"][pairs.rows] / pairs["N"]
        return np.where(pairs.rows == pairs.columns, diagonal, super().values(kind, pairs))


class Ibs(Estimator):
    """The fraction of alleles identical by state, at the markers called in both samples."""

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return Recipe(frozenset("AD") | self._if_missing("NHG"))

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        return 1 - self._distance(pairs) / (2 * pairs["N"])

    def _distance(self, pairs: Pairs) -> np.ndarray:
        """Return the sum over the markers of the absolute difference in copies."""
        return pairs["N"] - pairs["A"] - pairs["D"]


class WeightedIbs(Ibs):
    """Identity by state, where PLINK's weights of the markers make up for those a pair lacks."""

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return Recipe(
            frozenset("AD") | self._if_missing("N"),
            self._if_missing("U"),
            {"u": codings.ibs_weight},
        )

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        called_share = 1 if self.is_complete else pairs["U"] / self.totals.ibs_weight
        return 1 - self._distance(pairs) / (2 * pairs.n_markers * called_share)


class King(Estimator):
    """KING-robust kinship, at the markers called in both samples.

    It is 1/2 less the sum of the squared differences in copies, over four times the number of
    heterozygous calls in the sample that has fewer.
    """

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return Recipe(frozenset("A") | self._if_missing("NHG"))

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        row_hets = pairs["H"]
        column_hets = pairs["G"]
        squared_differences = 2 * (pairs["N"] - pairs["A"]) - row_hets - column_hets
        return 0.5 - squared_differences / (4 * np.minimum(row_hets, column_hets))


BY_NAME: dict[str, type[Estimator]] = {
    "kmc": Kmc,
    "gcta": Gcta,
    "gcta-meanimpute": ImputedGcta,
    "gcta-ibc3": InbreedingGcta,
    "gemma": Gemma,
    "gemma-standardized": StandardisedGemma,
    "vanraden": VanRaden,
    "su": Su,
    "king": King,
    "ibs": Ibs,
    "ibs-weighted": WeightedIbs,
}

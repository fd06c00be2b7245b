"""Each estimator: which of the sums of sums.py it needs, and its matrices from those."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from hpcgen.methods.kinship import codings
from hpcgen.methods.kinship.sums import Coding, Sums

_NEEDS = {"a": "A", "d": "D", "aa": "AQ", "ad": "ADT", "da": "ADTC", "dd": "DR"}
NEED_DOMINANCE = "d", "ad", "da", "dd"


class Totals(NamedTuple):
    """Over all markers. Those of several slabs add up."""

    n_markers: float = 0
    n_called: float = 0
    n_heterozygous: float = 0
    n_varying: float = 0
    variance: float = 0  # of 2pq
    squared_variance: float = 0
    ibs_weight: float = 0

    @classmethod
    def of(cls, counts: np.ndarray) -> "Totals":
        variance, n_varying = codings.variance(counts), (np.count_nonzero(counts, axis=1) > 1).sum()
        sums = (
            len(counts),
            counts.sum(),
            counts[:, 1].sum(),
            n_varying,
            variance.sum(),
            (variance**2).sum(),
            (codings.ibs_weight(counts)[:, 0] ** 2).sum(),
        )
        return cls(*map(float, sums))


@dataclass(frozen=True)
class Recipe:
    """What a task computes."""

    counted: frozenset[str] = frozenset()
    weighted: frozenset[str] = frozenset()
    codings: dict[str, Coding] = field(default_factory=dict)
    dtype: type = np.float32
    own: Coding | None = None  # whose sum over each sample's calls is wanted


@dataclass(frozen=True)
class Margins:
    """Of the whole matrix, a value for each sample."""

    diagonal: Sums  # and `own`, if the recipe has that
    mean: np.ndarray  # of its row of A


@dataclass(frozen=True)
class Pairs:
    """The sums of some pairs of samples. It derives those that the recipe leaves out."""

    sums: Sums
    rows: np.ndarray  # the samples, in shapes that broadcast to the sums
    columns: np.ndarray
    margins: Margins
    n_markers: int

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.sums:
            sums = self.sums[name]
            return sums.astype(np.int64) if sums.dtype == np.int32 else sums
        match name:
            case "H" | "G":
                return self.margins.diagonal["D"][self.rows if name == "H" else self.columns]
            case "Q":
                return self["D"] + self["N"] - self["H"] - self["G"]
            case "R":
                return self["D"]
        return np.asarray({"N": self.n_markers, "C": 0}[name])

    def raw(self, kind: str) -> np.ndarray:
        """Sums over pairs of markers follow from those over markers (Jiang and Reif 2020)."""
        if kind in ("aa", "dd"):
            single, squares = (self[name] for name in _NEEDS[kind])
            twice = single * single - squares
            return twice >> 1 if twice.dtype.kind == "i" else twice / 2
        if kind == "da":
            return self["A"] * self["D"] - self["C"] - self["T"]
        return self[_NEEDS[kind][-1]]


@dataclass(frozen=True)
class Estimator:
    """A matrix is values(kind) over scale(kind), or over its mean diagonal if that is None."""

    n_samples: int
    totals: Totals

    kinds: ClassVar[tuple[str, ...]] = ("a",)

    @property
    def is_complete(self) -> bool:
        return self.totals.n_called == self.n_samples * self.totals.n_markers

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return Recipe(frozenset(name for kind in kinds for name in _NEEDS[kind]))

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        return pairs.raw(kind)

    def scale(self, kind: str) -> float | None:
        return 1.0

    def _if_missing(self, names: str) -> frozenset[str]:
        return frozenset("" if self.is_complete else names)


class Kmc(Estimator):
    kinds = tuple(_NEEDS)

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        names = super().recipe(kinds).counted - {"R", "C"}
        return Recipe(names - {"Q"} if self.is_complete and "D" in names else names)

    def scale(self, kind: str) -> float | None:
        return None


class RealKmc(Kmc):
    """From any Z and W, which the markers give as they are."""

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return Recipe(weighted=Estimator.recipe(self, kinds).counted, dtype=np.float64)


class Gemma(Estimator):
    """With no missing call, centring the markers is centring the rows and columns of KMC's A."""

    dominance: ClassVar = staticmethod(codings.dominance_deviation)

    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        names = super().recipe(kinds).counted
        if self.is_complete and names == {"A"}:
            return Recipe(names)
        used: dict[str, Coding] = {"z": codings.centred}
        used |= {"w": self.dominance} if "D" in names else {}
        return Recipe(frozenset(), names, used, np.float64 if names - {"A", "D"} else np.float32)

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        if kind == "a" and pairs.sums["A"].dtype.kind == "i":
            mean = pairs.margins.mean
            return pairs.sums["A"] - (mean[pairs.rows] + mean[pairs.columns] - mean.mean())
        return pairs.raw(kind)

    def scale(self, kind: str) -> float | None:
        return self.totals.n_varying


class StandardisedGemma(Estimator):
    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return Recipe(weighted=frozenset("A"), codings={"z": codings.to_unit_squares})

    def scale(self, kind: str) -> float | None:
        return self.totals.n_varying / self.n_samples


class VanRaden(Gemma):
    kinds = tuple(_NEEDS)

    def scale(self, kind: str) -> float | None:
        return {"a": self.totals.variance, "d": self.totals.squared_variance}.get(kind)


class Su(VanRaden):
    dominance: ClassVar = staticmethod(codings.centred_heterozygosity)

    def scale(self, kind: str) -> float | None:
        own = self.totals.variance - self.totals.squared_variance
        return own if kind == "d" else super().scale(kind)


class Gcta(Estimator):
    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return Recipe(self._if_missing("N"), frozenset("A"), {"z": codings.standardised})

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        return pairs["A"] / pairs["N"]


class ImputedGcta(Gcta):
    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return replace(super().recipe(kinds), counted=frozenset())


class InbreedingGcta(Gcta):
    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return replace(super().recipe(kinds), own=codings.inbreeding)

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        own = 1 + pairs.margins.diagonal["own"][pairs.rows] / pairs["N"]
        return np.where(pairs.rows == pairs.columns, own, super().values(kind, pairs))


class Ibs(Estimator):
    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return Recipe(frozenset("AD") | self._if_missing("NHG"))

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        return 1 - self._distance(pairs) / (2 * pairs["N"])

    def _distance(self, pairs: Pairs) -> np.ndarray:
        """The sum of the differences in copies."""
        return pairs["N"] - pairs["A"] - pairs["D"]


class WeightedIbs(Ibs):
    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return Recipe(
            frozenset("AD") | self._if_missing("N"),
            self._if_missing("U"),
            {"u": codings.ibs_weight},
        )

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        share = 1 if self.is_complete else pairs["U"] / self.totals.ibs_weight
        return 1 - self._distance(pairs) / (2 * pairs.n_markers * share)


class King(Estimator):
    def recipe(self, kinds: tuple[str, ...]) -> Recipe:
        return Recipe(frozenset("AD") | self._if_missing("NHG"))

    def values(self, kind: str, pairs: Pairs) -> np.ndarray:
        first, second = pairs["H"], pairs["G"]
        squares = 2 * (pairs["N"] - pairs["A"]) - first - second  # of the differences in copies
        return 0.5 - squares / (4 * np.minimum(first, second))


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

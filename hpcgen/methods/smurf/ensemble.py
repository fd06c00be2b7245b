"""One hyper-ensemble: its parts, and the forest of each. docs/smurf.md has the algorithm.

Every random choice follows from a key, such as (seed, fold), and the part's number. So parts may
be grown anywhere and in any order.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hpcgen.kernels import trees
from hpcgen.kernels.trees import Ranked, Tree

_DISTANCES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Settings:
    """The defaults are those of Petrini et al. 2020."""

    parts: int = 100
    fp: int = 2  # new positives for each real one
    ratio: int = 3  # a part's negatives for each of its positives; 0 keeps all
    k: int = 5  # neighbours that a new positive may lie towards
    trees: int = 10  # of each part
    mtry: int = 5  # features that a node tries

    def n_kept(self, n_positives: int, n_negatives: int) -> int:
        """Negatives, in all parts together."""
        most = self.parts * self.ratio * (self.fp + 1) * n_positives
        return min(most or n_negatives, n_negatives)

    def within(self, n_positives: int, n_negatives: int, n_features: int) -> "Settings":
        """As far as the data allow."""
        parts, k = min(self.parts, n_negatives), min(self.k, n_positives - 1)
        return replace(self, parts=parts, k=k, mtry=min(self.mtry, n_features))


@dataclass(frozen=True)
class Positives:
    """What all parts share."""

    rows: np.ndarray  # float32, with NaN for missing
    neighbours: np.ndarray  # (rows, any number): the nearest others, nearest first

    @classmethod
    def of(cls, rows: np.ndarray, k: int) -> "Positives":
        """Distances are of features with unit variance, where a missing value is the mean."""
        is_known = ~np.isnan(rows)
        n_known = np.maximum(1, is_known.sum(axis=0))
        centred = np.where(is_known, rows - np.nansum(rows, axis=0, dtype=np.float64) / n_known, 0)
        spread = np.sqrt((centred**2).sum(axis=0) / n_known)
        points = centred / np.where(spread > 0, spread, 1)
        half_squares, nearest = (points**2).sum(axis=1) / 2, np.empty((len(rows), k), np.int32)
        length = max(1, _DISTANCES_AT_ONCE // len(rows))
        for start in range(0, len(rows), length):
            # Half the squared distances, but for a constant in each row.
            distances = half_squares - points[start : start + length] @ points.T
            np.fill_diagonal(distances[:, start:], np.inf)
            for rank in range(k):
                nearest[start : start + length, rank] = others = distances.argmin(axis=1)
                distances[np.arange(len(others)), others] = np.inf
        return cls(rows, nearest)


def choose_negatives(
    n_negatives: int, n_positives: int, settings: Settings, key: tuple[int, ...]
) -> list[np.ndarray]:
    """For each part, the ascending places of its negatives. No two parts share one."""
    n_kept = settings.n_kept(n_positives, n_negatives)
    chosen = np.random.default_rng([*key, 0]).choice(n_negatives, n_kept, replace=False)
    return list(map(np.sort, np.array_split(chosen, settings.parts)))


def grow_part(
    positives: Positives,
    negatives: np.ndarray,
    settings: Settings,
    key: tuple[int, ...],
    part: int,
    check: Callable[[], None] = lambda: None,
) -> tuple[Tree, np.ndarray]:
    """Its trees, end to end, and the sum of their importances of each feature.

    check() is called before each tree.
    """
    random, real = np.random.default_rng([*key, 1 + part]), np.vstack([positives.rows, negatives])
    stand_ins, n_positives = _medians(real), len(positives.rows)
    real = np.where(np.isnan(real), stand_ins, real)
    new = oversample(real[:n_positives], positives.neighbours[:, : settings.k], settings.fp, random)
    rows = np.vstack([new, real])
    ranked, n = Ranked.of(rows, np.arange(len(rows)) < len(new) + n_positives, stand_ins), len(rows)
    grown, gains = [], np.zeros(rows.shape[1])
    for _ in range(settings.trees):
        check()
        draws = np.bincount(random.integers(n, size=n), minlength=n)
        grown.append(trees.grow(ranked, draws, settings.mtry, int(random.integers(2**63)), gains))
    return Tree.join(grown), gains


def oversample(
    rows: np.ndarray, neighbours: np.ndarray, fp: int, random: np.random.Generator
) -> np.ndarray:
    """SMOTE: each new row lies in the box between a row and a neighbour, if it has any."""
    own, k = np.repeat(np.arange(len(rows)), fp), neighbours.shape[1]
    others = neighbours[own, random.integers(k, size=len(own))] if k else own
    start = rows[own].astype(np.float64)
    return (start + random.random(start.shape) * (rows[others] - start)).astype(np.float32)


def _medians(rows: np.ndarray) -> np.ndarray:
    """The lower of two middle values; 0 for a feature with none."""
    n_known = len(rows) - np.isnan(rows).sum(axis=0)
    ordered = np.sort(np.ascontiguousarray(rows.T), axis=1)
    return np.nan_to_num(ordered[np.arange(len(ordered)), (n_known - 1) // 2])

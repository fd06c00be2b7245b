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
    """The settings of a hyper-ensemble. The defaults are those of Petrini et al. 2020."""

    parts: int = 100
    fp: int = 2  # new positives for each real one
    ratio: int = 3  # a part's negatives for each of its positives; 0 keeps all
    k: int = 5  # neighbours that a new positive may lie towards
    trees: int = 10  # of each part
    mtry: int = 5  # features that a node tries

    def for_imbalance(self, n_positives: int, n_negatives: int) -> "Settings":
        """Return these settings with no more parts than the negatives fill, and as many trees.

        A part is full once it has as many negatives as the paper's settings keep. With fewer, the
        positives would swamp it. Each part gets more trees, so that their total stays the same.
        """
        n_filled = n_negatives // (Settings.ratio * (Settings.fp + 1) * n_positives)
        parts = min(max(n_filled, 1), self.parts)
        return replace(self, parts=parts, trees=round(self.parts * self.trees / parts))

    def n_kept(self, n_positives: int, n_negatives: int) -> int:
        """Return how many of the negatives are used, in all the parts together."""
        n_wanted = self.parts * self.ratio * (self.fp + 1) * n_positives
        return min(n_wanted or n_negatives, n_negatives)

    def within(self, n_positives: int, n_negatives: int, n_features: int) -> "Settings":
        """Return these settings, lowered where data of this size cannot meet them."""
        return replace(
            self,
            parts=min(self.parts, n_negatives),
            k=min(self.k, n_positives - 1),
            mtry=min(self.mtry, n_features),
        )


@dataclass(frozen=True)
class Positives:
    """The positive rows and their nearest neighbours, which all parts share."""

    rows: np.ndarray  # float32 (rows, features), with NaN for missing
    neighbours: np.ndarray  # (rows, any number): the nearest others, nearest first

    @classmethod
    def of(cls, rows: np.ndarray, k: int) -> "Positives":
        """Find the k nearest neighbours of each of the rows.

        The distance is Euclidean, over features that are scaled to unit variance. A missing value
        counts as its feature's mean.
        """
        # Standardise the features.
        is_known = ~np.isnan(rows)
        n_known = np.maximum(1, is_known.sum(axis=0))
        centred = np.where(is_known, rows - np.nansum(rows, axis=0, dtype=np.float64) / n_known, 0)
        spread = np.sqrt((centred**2).sum(axis=0) / n_known)
        points = centred / np.where(spread > 0, spread, 1)

        half_squares = (points**2).sum(axis=1) / 2
        nearest = np.empty((len(rows), k), np.int32)
        length = max(1, _DISTANCES_AT_ONCE // len(rows))
        for start in range(0, len(rows), length):
            # Half the squared distances, but for a constant in each row.
            distances = half_squares - points[start : start + length] @ points.T
            np.fill_diagonal(distances[:, start:], np.inf)  # no row is a neighbour of itself
            for neighbour in range(k):
                closest = distances.argmin(axis=1)
                nearest[start : start + length, neighbour] = closest
                distances[np.arange(len(closest)), closest] = np.inf
        return cls(rows, nearest)


def choose_negatives(
    n_negatives: int, n_positives: int, settings: Settings, key: tuple[int, ...]
) -> list[np.ndarray]:
    """Return the ascending indices of each part's negatives. No two parts share a negative."""
    n_kept = settings.n_kept(n_positives, n_negatives)
    chosen = np.random.default_rng([*key, 0]).choice(n_negatives, n_kept, replace=False)
    return [np.sort(indices) for indices in np.array_split(chosen, settings.parts)]


def grow_part(
    positives: Positives,
    negatives: np.ndarray,
    settings: Settings,
    key: tuple[int, ...],
    part: int,
    check: Callable[[], None] = lambda: None,
    which: range | None = None,
    observe: Callable[[Tree, np.ndarray], None] | None = None,
) -> tuple[Tree, np.ndarray]:
    """Return a part's trees, joined end to end, and the sum of their importances (features,).

    negatives holds the part's negative rows, as (rows, features). check() is called before each
    tree, and may raise to give up. Given `which`, only the trees of those numbers are grown.
    observe() gets each tree, and whether it drew each of the real positives and then the negatives.
    """
    random = np.random.default_rng([*key, 1 + part])
    n_positives = len(positives.rows)

    # A missing value takes the median of its feature in this part's real rows.
    real = np.vstack([positives.rows, negatives])
    medians = _medians(real)
    real = np.where(np.isnan(real), medians, real)

    # The part's rows are the new positives, the real positives and then the negatives.
    new = oversample(real[:n_positives], positives.neighbours[:, : settings.k], settings.fp, random)
    rows = np.vstack([new, real])
    n_rows, n_features = rows.shape
    is_positive = np.arange(n_rows) < len(new) + n_positives
    ranked = Ranked.of(rows, is_positive, medians)

    # Each tree grows on a bootstrap sample, which is given as how often each row was drawn.
    grown = []
    gains = np.zeros(n_features)
    which = range(settings.trees) if which is None else which
    for number in range(which.stop):
        check()
        drawn_rows = random.integers(n_rows, size=n_rows)
        tree_seed = int(random.integers(2**63))
        if number in which:  # an earlier tree only uses up its random numbers
            draws = np.bincount(drawn_rows, minlength=n_rows)
            grown.append(trees.grow(ranked, draws, settings.mtry, tree_seed, gains))
            if observe:
                observe(grown[-1], draws[len(new) :] > 0)
    return Tree.join(grown), gains


def oversample(
    rows: np.ndarray, neighbours: np.ndarray, fp: int, random: np.random.Generator
) -> np.ndarray:
    """Return fp new rows for each of the rows, as float32 (rows * fp, features), by SMOTE.

    A new row lies at random in the box between its row and one of that row's neighbours (rows, k).
    If k is 0, it is a copy of its row.
    """
    sources = np.repeat(np.arange(len(rows)), fp)
    k = neighbours.shape[1]
    targets = neighbours[sources, random.integers(k, size=len(sources))] if k else sources
    start = rows[sources].astype(np.float64)
    return (start + random.random(start.shape) * (rows[targets] - start)).astype(np.float32)


def _medians(rows: np.ndarray) -> np.ndarray:
    """Return the median of each feature's known values, or 0 for a feature that has none.

    Of two middle values, the lower is taken.
    """
    n_known = len(rows) - np.isnan(rows).sum(axis=0)
    ordered = np.sort(np.ascontiguousarray(rows.T), axis=1)
    return np.nan_to_num(ordered[np.arange(len(ordered)), (n_known - 1) // 2])

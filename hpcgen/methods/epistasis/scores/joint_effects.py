"""The joint-effects test of Ueki and Cordell (2012), with the adjustments that PLINK 1.9 makes."""

import numpy as np

from hpcgen.methods.epistasis.interaction import CandidateTables, ChiSquareTest, Scores

_DEFAULT_CELLMIN = 5

# Each of the four odds ratios compares the cell (a, b) with (a, 0), (0, b) and (0, 0).
_A = np.array([2, 2, 1, 1])
_B = np.array([2, 1, 2, 1])


class Test(ChiSquareTest):
    """The chi-square of the difference between the joint effects of cases and of controls."""

    skip_reasons = ("small_cell", "undefined")
    exact_seconds = 4e-6

    def evaluate(self, found: CandidateTables) -> Scores:
        least = _DEFAULT_CELLMIN if self.setup.je_cellmin is None else self.setup.je_cellmin
        is_large = found.tables.min(axis=(1, 2)) >= least
        is_tested = is_large & found.tables.sum(axis=2).all(axis=1)
        effect, variance = _effects(found.tables[is_tested])
        statistic = np.full(len(is_tested), np.nan)
        statistic[is_tested] = (effect[:, 1] - effect[:, 0]) ** 2 / variance.sum(axis=1)
        statistic[~np.isfinite(statistic)] = np.nan
        return Scores(statistic, failures=is_large.astype(int))


def _effects(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's weighted mean of four log odds ratios, and its variance, both (n, 2)."""
    # Add a half to every cell of a table that has an empty one.
    n = tables + 0.5 * (tables == 0).any(axis=(1, 2), keepdims=True)
    total = tables.sum(axis=2)
    # Raise the cell (0, 0) to 1% of its class if it is below that, and rescale to the same total.
    is_low = n[..., 0] < total / 100
    n[..., 0] = np.where(is_low, total / 100, n[..., 0])
    n *= np.where(is_low, total / n.sum(axis=2), 1)[..., None]

    corner = n[..., :1]
    left = n[..., 3 * _A]
    top = n[..., _B]
    inner = n[..., 3 * _A + _B]
    ratios = inner * corner / (left * top)
    ratios[..., 0] **= 0.5

    # Put the ratios on one scale. The usual one needs the last ratio to exceed 1/2 in both classes.
    usual = (ratios[..., 3] > 0.5).all(axis=1)[:, None, None]
    usual_odds = ratios * [1, 1, 1, 2] - [0, 0, 0, 1]
    other_odds = np.add(ratios, [1, 1, 1, 0]) / [2, 2, 2, 1]
    odds = np.where(usual, usual_odds, other_odds)
    slopes = ratios / odds * np.where(usual, [0.5, 1, 1, 2], [0.25, 0.5, 0.5, 1])

    # Weight the four estimates by the inverse of their covariance, which shared cells cause.
    covariance = 1 / corner[..., None] + (_A[:, None] == _A) / left[..., None]
    covariance += (_B[:, None] == _B) / top[..., None] + np.eye(4) / inner[..., None]
    weights = np.linalg.solve(covariance, (1 / slopes)[..., None])[..., 0] / slopes
    variance = 1 / weights.sum(axis=2)
    return variance * (weights * np.log(odds)).sum(axis=2), variance

"""Arithmetic on tables (n, 2, 3**order) that several tests share."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable

import numpy as np


def design(order: int) -> np.ndarray:
    """(cells, 2**order): every product of the variants' copies, that of them all last."""
    return functools.reduce(np.kron, [np.array([[1, 0], [1, 1], [1, 2]])] * order)


def full_rank() -> np.ndarray:
    """For each set of a pair's cells, as a bit mask: whether it determines all four terms."""
    members = np.arange(512)[:, None] >> np.arange(9) & 1
    return np.linalg.matrix_rank(members[:, :, None] * design(2)) == 4


def margin(tables: np.ndarray, order: int, kept: Iterable[int]) -> np.ndarray:
    """The tables of some of the variants, on the same samples. The cells are the last axis."""
    cubes = tables.reshape(*tables.shape[:-1], *[3] * order)
    dropped = tuple(axis - order for axis in set(range(order)).difference(kept))
    summed = cubes.sum(axis=dropped, dtype=tables.dtype)
    return summed.reshape(*tables.shape[:-1], 3 ** (order - len(dropped)))


def margins(tables: np.ndarray, order: int, size: int) -> list[np.ndarray]:
    return [margin(tables, order, kept) for kept in itertools.combinations(range(order), size)]


class ExactSums:
    """A function of counts in fixed point. Its sums are exact, so equal tables always tie."""

    def __init__(self, function: Callable[[int], float], most: int) -> None:
        values = np.fromiter(map(function, range(most + 1)), np.float64, most + 1)
        self.unit = 2.0 ** (math.frexp(values[-1])[1] - 58)
        self._values = np.rint(values / self.unit).astype(np.int64)

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        """In units, summed over all axes but the first."""
        return self._values.take(counts).sum(axis=tuple(range(1, counts.ndim)))


class Information(ExactSums):
    def __init__(self, n_samples: int) -> None:
        super().__init__(lambda n: n * math.log(max(n, 1)), n_samples)

    def mutual(self, tables: np.ndarray) -> np.ndarray:
        """N times the information between cell and class, in units."""
        classes = tables.sum(axis=2)
        return self(tables) - self(tables.sum(axis=1)) - self(classes) + self(classes.sum(axis=1))

    def in_nats(self, total: np.ndarray, tables: np.ndarray) -> np.ndarray:
        """NaN for a table with no sample."""
        with np.errstate(invalid="ignore"):
            return total * self.unit / tables.sum(axis=(1, 2))


def purity(tables: np.ndarray) -> np.ndarray:
    """BitEpi's beta. The terms are sorted, so that the order of the variants has no effect."""
    n = tables.astype(np.float64)
    terms = (n[:, 0] ** 2 + n[:, 1] ** 2) / np.maximum(n[:, 0] + n[:, 1], 1)
    with np.errstate(invalid="ignore"):
        return np.sort(terms, axis=1).sum(axis=1) / n.sum(axis=(1, 2))


def allelic_effect(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (n, 9): the log odds ratio of two variants' alleles, and its variance.

    The variance is that of Ueki and Cordell (2012), who add a half if any cell is empty.
    """
    n = cells + 0.5 * (cells == 0).any(axis=1, keepdims=True)
    shares = np.kron(*[np.array([[2, 1, 0], [0, 1, 2]])] * 2)  # (pairs of alleles, cells)
    alleles, signs = (n[:, None] * shares).sum(axis=2), np.array([1, -1, -1, 1])
    slopes = ((signs / alleles)[:, :, None] * shares).sum(axis=1)
    ratio = alleles[:, 0] * alleles[:, 3] / (alleles[:, 1] * alleles[:, 2])
    return np.log(ratio), (n * slopes**2).sum(axis=1)

"""Arithmetic on tables of counts that several tests share.

A batch of tables is (n, 2, 3**order): the numbers of controls and of cases in each cell. A cell is
one genotype of each variant, and the first variant's changes slowest.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable

import numpy as np

_ALLELE_COPIES = np.array([[2, 1, 0], [0, 1, 2]])  # (alleles, genotypes)
_ALLELE_PAIRS = np.kron(_ALLELE_COPIES, _ALLELE_COPIES)  # (pairs of alleles, cells)


def design(order: int) -> np.ndarray:
    """Return the design matrix (cells, 2**order) of the full model of the variants' copies.

    It has a column for the product of each subset of the variants. For a pair (a, b) those are 1,
    b, a and ab, so the interaction of them all comes last.
    """
    return functools.reduce(np.kron, [np.array([[1, 0], [1, 1], [1, 2]])] * order)


@functools.cache
def full_rank() -> np.ndarray:
    """Return, for each set of a pair's nine cells, whether it determines all four terms.

    The result is bool (512,), and its index has bit c set if cell c is in the set.
    """
    members = np.arange(512)[:, None] >> np.arange(9) & 1  # (sets, cells)
    return np.linalg.matrix_rank(members[:, :, None] * design(2)) == 4


def margin(tables: np.ndarray, order: int, kept: Iterable[int]) -> np.ndarray:
    """Return the tables of only the kept variants, by summing over the others.

    The samples stay the same. The cells are the last axis, and there may be any axes before it.
    """
    cubes = tables.reshape(*tables.shape[:-1], *[3] * order)
    dropped = tuple(axis - order for axis in set(range(order)).difference(kept))
    summed = cubes.sum(axis=dropped, dtype=tables.dtype)
    return summed.reshape(*tables.shape[:-1], 3 ** (order - len(dropped)))


def margins(tables: np.ndarray, order: int, size: int) -> list[np.ndarray]:
    """Return the margin of every subset of `size` variants, in lexicographic order."""
    return [margin(tables, order, kept) for kept in itertools.combinations(range(order), size)]


class ExactSums:
    """Sums of a function of the counts from 0 to `most`, which is tabulated in fixed point.

    The values are whole multiples of `unit`. So the sums are exact, and equal tables always tie.
    """

    def __init__(self, function: Callable[[int], float], most: int) -> None:
        values = np.fromiter(map(function, range(most + 1)), np.float64, most + 1)
        # The last value takes 58 bits, which leaves room in an int64 for sums.
        self.unit = 2.0 ** (math.frexp(values[-1])[1] - 58)
        self._values = np.rint(values / self.unit).astype(np.int64)

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        """Return the function of the counts, in units, summed over all axes but the first."""
        return self._values.take(counts).sum(axis=tuple(range(1, counts.ndim)))


class Information(ExactSums):
    """Exact sums of n ln(n), from which entropies and mutual information follow."""

    def __init__(self, n_samples: int) -> None:
        super().__init__(lambda n: n * math.log(max(n, 1)), n_samples)

    def mutual(self, tables: np.ndarray) -> np.ndarray:
        """Return each table's mutual information of cell and class, times its samples, in units."""
        classes = tables.sum(axis=2)
        return self(tables) - self(tables.sum(axis=1)) - self(classes) + self(classes.sum(axis=1))

    def in_nats(self, total: np.ndarray, tables: np.ndarray) -> np.ndarray:
        """Convert totals such as mutual() gives to nats. A table with no sample gives NaN."""
        with np.errstate(invalid="ignore"):
            return total * self.unit / tables.sum(axis=(1, 2))


def purity(tables: np.ndarray) -> np.ndarray:
    """Return BitEpi's beta of each table: the mean Gini purity of its cells, weighted by size.

    That is the sum over the cells of (controls² + cases²) / (controls + cases), divided by the
    number of samples. The terms are sorted, so that the order of the variants has no effect.
    """
    n = tables.astype(np.float64)
    terms = (n[:, 0] ** 2 + n[:, 1] ** 2) / np.maximum(n[:, 0] + n[:, 1], 1)
    with np.errstate(invalid="ignore"):
        return np.sort(terms, axis=1).sum(axis=1) / n.sum(axis=(1, 2))


def allele_pairs(cells: np.ndarray) -> np.ndarray:
    """Return the counts (n, 4) of each kind of pair of alleles, from cells (n, 9).

    A sample has four such pairs, each with one allele from either variant.
    """
    return (cells[:, None] * _ALLELE_PAIRS).sum(axis=2)


def allelic_effect(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log odds ratio of two variants' alleles, and its variance, from cells (n, 9).

    The variance is that of Ueki and Cordell (2012), who add a half to all cells if any is empty.
    """
    n = cells + 0.5 * (cells == 0).any(axis=1, keepdims=True)
    alleles = allele_pairs(n)

    # By the delta method, the variance follows from the log ratio's slope in each cell's count.
    signs = np.array([1, -1, -1, 1])
    slopes = ((signs / alleles)[:, :, None] * _ALLELE_PAIRS).sum(axis=1)
    ratio = alleles[:, 0] * alleles[:, 3] / (alleles[:, 1] * alleles[:, 2])
    return np.log(ratio), (n * slopes**2).sum(axis=1)

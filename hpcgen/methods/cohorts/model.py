"""The fitted null model, in the form in which millions of terms can be tested against it.

A term w has the statistic (w'M y)² / (w'M w), with the M of solver.py. The numerator is exact,
since M y is solved for once. The denominator takes M's leading eigenvectors exactly, and one
calibrated constant for all the rest:

    w'M w  ≈  sum of inverse (u'w)²  +  constant (|w|² - sum of (u'w)²)

The covariates are further such vectors u, whose inverse is 0.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpcgen.kernels.cpu.arrays import in_groups
from hpcgen.kernels.native import Kernel
from hpcgen.methods.lmm.fixed import Columns, Whitening
from hpcgen.methods.lmm.least_squares import Factors

# Sums in float32 cannot tell a dependent term as finely as least_squares.DEPENDENT supposes.
COARSER = 1e4

_sum_lines = Kernel("hpcgen.methods.cohorts.cell_kernel", "sum_lines")


@dataclass(frozen=True)
class Inverse:
    """The approximation to M: its leading eigenvalues, and one constant for all the others."""

    directions: np.ndarray  # float32 orthonormal rows: the covariates, and then the eigenvectors
    inverses: np.ndarray  # M's eigenvalue for each
    constant: float  # for all other directions

    def power(self, rows: np.ndarray, exponent: float) -> np.ndarray:
        """Return some float64 rows times a power of the matrix, with the covariates taken out."""
        is_covariate = self.inverses == 0
        powers = np.where(is_covariate, 0, (self.inverses + is_covariate) ** exponent)
        rest = self.constant**exponent
        scale = abs(rows).max() or 1  # which keeps any trait within float32's range
        parts = (rows / scale).astype(np.float32) @ self.directions.T
        changes = (parts * (powers - rest)).astype(np.float32) @ self.directions
        return rest * rows + scale * changes.astype(float)


@dataclass(frozen=True)
class CellModel:
    """Tests of terms that are functions of the genotypes, which need only sums by cell."""

    inverse: Inverse
    adjusted_trait: np.ndarray  # M y
    total: float  # y'M y

    @property
    def n_free(self) -> int:
        return len(self.adjusted_trait) - int((self.inverse.inverses == 0).sum())

    def sums(self, copies: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Return cell_kernel.sum_lines of these lanes: 1, the adjusted trait and the directions."""
        n_groups, _, width = self._lines.shape
        sums = np.zeros((len(members), 4 ** members.shape[1], n_groups * width))
        copies = np.ascontiguousarray(copies)
        _sum_lines(copies, np.ascontiguousarray(members, np.int64), self._lines, sums)
        sums[:, :, 1] *= self._scale
        return sums[:, :, : 2 + len(self.inverse.directions)]

    def factors(
        self, sums: np.ndarray, terms: np.ndarray, shrinkage: np.ndarray | None = None
    ) -> Factors:
        """Fit the trait on some terms, given as their values (tests, terms, cells).

        shrinkage is that of proximal.py, for the first term of each test.
        """
        plain = (terms * sums[:, None, :, 0]) @ terms.mT
        parts = terms @ sums[:, :, 2:]
        rest = plain - parts @ parts.mT
        if shrinkage is not None:
            with_first = rest[:, :, :1]
            lost = (1 - shrinkage) / np.where(rest[:, 0, 0] > 0, rest[:, 0, 0], np.inf)
            rest -= lost[:, None, None] * with_first * with_first.mT

        n_tests, n_terms, _ = terms.shape
        gram = np.zeros((n_tests, n_terms + 1, n_terms + 1))
        gram[:, :-1, :-1] = self.inverse.constant * rest
        gram[:, :-1, :-1] += (parts * self.inverse.inverses) @ parts.mT
        gram[:, :-1, -1:] = terms @ sums[:, :, 1:2]
        gram[:, -1, -1] = self.total
        lengths = gram.diagonal(0, 1, 2).copy()
        lengths[:, :-1] = COARSER * self.inverse.constant * plain.diagonal(0, 1, 2)
        if shrinkage is not None:
            lengths[:, 0] *= shrinkage
        return Factors.of(gram, lengths)

    @cached_property
    def _scale(self) -> float:
        return float(abs(self.adjusted_trait).max())

    @cached_property
    def _lines(self) -> np.ndarray:
        first = [np.ones(len(self.adjusted_trait)), self.adjusted_trait / self._scale]
        return in_groups(np.vstack([*first, self.inverse.directions], dtype=np.float32))


def codings(sizes: np.ndarray, has_dominance: bool) -> list[np.ndarray]:
    """Return each variant's centred additive code, and perhaps its centred dominance code.

    sizes (variants, 4) counts the samples with no, one and two copies, and with a missing call.
    Each code has that shape too, and is 0 for a missing call.
    """
    is_called = np.array([1.0, 1.0, 1.0, 0.0])
    n_called = np.maximum(1, sizes @ is_called)

    def centred(code: np.ndarray) -> np.ndarray:
        means = sizes @ code / n_called
        return np.where(is_called, code - means[:, None], 0.0)

    additive = centred(np.array([0.0, 1.0, 2.0, 0.0]))
    if not has_dominance:
        return [additive]
    return [additive, centred(np.array([0.0, 1.0, 0.0, 0.0]))]


@dataclass(frozen=True)
class RootModel(Whitening):
    """The null model for terms that are given sample by sample, and not by genotype cell.

    They are whitened by the square root of the Inverse, from which the class has its name. The
    whitened trait is the one whose product with a whitened term is the exact numerator.
    """

    inverse: Inverse
    traits: np.ndarray  # the rows y for which M y is known. The first is this model's
    adjusted: np.ndarray  # those M y
    added: np.ndarray  # orthonormal rows that span further covariates, once they are whitened

    @cached_property
    def trait(self) -> np.ndarray:  # type: ignore[override]
        return self._without_added(self._whole_trait)

    @property
    def total(self) -> float:
        """y'M y. Centring keeps the digits that a large mean would cost."""
        return float((self.traits[0] - self.traits[0].mean()) @ self.adjusted[0])

    @property
    def n_free(self) -> int:
        """The number that divides the whitened trait's squares to give the residual variance."""
        n_free = self.traits.shape[1] - (self.inverse.inverses == 0).sum()
        excess = (self._whole_trait @ self._whole_trait) / self.total
        return round(n_free * excess) - len(self.added)

    def unwhiten(self, whitened: np.ndarray) -> np.ndarray:
        return self.inverse.power(whitened, 0.5)

    def whiten(self, rows: np.ndarray) -> Columns:
        lengths = COARSER * self.inverse.constant * np.vecdot(rows, rows)
        return Columns(self._without_added(self.inverse.power(rows, 0.5)), lengths)

    def changed(self, trait: np.ndarray, covariates: np.ndarray) -> "RootModel":
        """Return the model of one of the traits, with further covariates as rows."""
        # Another rank's processor may have rounded the same trait differently.
        number = int(abs(self.traits - trait).max(axis=1).argmin())
        added = self.added
        if len(covariates):
            whitened = self.inverse.power(covariates, 0.5)
            added = np.linalg.qr(np.vstack([added, whitened]).T)[0].T
        rows = slice(number, None)
        return replace(self, traits=self.traits[rows], adjusted=self.adjusted[rows], added=added)

    @cached_property
    def _whole_trait(self) -> np.ndarray:
        return self.inverse.power(self.adjusted[0], -0.5)

    def _without_added(self, rows: np.ndarray) -> np.ndarray:
        return rows - (rows @ self.added.T) @ self.added

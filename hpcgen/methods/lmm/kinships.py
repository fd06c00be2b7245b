"""A model's matrices as its fits take them. Whatever is derived from them is made only once."""

import logging
from collections.abc import Callable
from functools import cached_property

import numpy as np

from hpcgen.errors import InputError
from hpcgen.methods.lmm import components
from hpcgen.methods.lmm import matrices as algebra
from hpcgen.methods.lmm.replicates import Replicates

log = logging.getLogger(__name__)

_MOST_NEGATIVE = 0.05  # of a matrix's trace, that may be set to 0


class Kinships:
    """The matrices of some samples, each centred and scaled to a mean diagonal of 1."""

    def __init__(self, named: dict[str, np.ndarray], sources: list[str]) -> None:
        """Take the matrices out of `named`, and change them in place. sources are for messages."""
        self.names = list(named)
        self.matrices = [named.pop(name) for name in self.names]
        self.scales = [algebra.normalise(matrix) for matrix in self.matrices]
        self._sources = sources
        self._are_semidefinite = False
        for scale, source in zip(self.scales, sources, strict=True):
            if not scale:
                raise InputError(
                    f"{source} is no kinship: it has no variance among the analysed samples. "
                    "If it holds distances, give similarities. For inbred lines, compute it with "
                    "--estimator vanraden."
                )

    @property
    def additive(self) -> np.ndarray:
        """The matrix of the kind a, or else the first."""
        return self.matrices[self.names.index("a") if "a" in self.names else 0]

    @cached_property
    def eigen(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues and eigenvectors of the first matrix."""
        return eigen(self.matrices[0], self._sources[0])

    def semidefinite(self, check: Callable[[], None]) -> list[np.ndarray]:
        """Return the matrices, once any negative eigenvalues have been set to 0."""
        if not self._are_semidefinite:
            for index, source in enumerate(self._sources):
                check()
                if algebra.is_semidefinite(self.matrices[index]):
                    continue
                is_only = len(self.matrices) == 1
                decomposed = self.eigen if is_only else eigen(self.matrices[index], source)
                self.matrices[index] = algebra.without_negatives(*decomposed)
            self._are_semidefinite = True
        return self.matrices

    def fit(
        self, x: np.ndarray, y: np.ndarray, replicates: Replicates | None, check: Callable[[], None]
    ) -> components.Fitted:
        """Return the variances of a trait. See components.py for x and y."""
        if len(self.matrices) == 1 and not replicates:
            return components.of_one(*self.eigen, x, y, check)
        return components.of_several(self.semidefinite(check), x, y, replicates, check)


def eigen(matrix: np.ndarray, source: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a normalised matrix's eigenvalues and eigenvectors. A few negative values become 0."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    negative_share = algebra.negative_share(eigenvalues)
    problem = (
        f"{source} is not positive semidefinite: its negative eigenvalues are "
        f"{100 * negative_share:.2g}% of its trace"
    )
    if negative_share > _MOST_NEGATIVE:
        raise InputError(
            f"{problem}. Compute it with --estimator vanraden, which always is: `hpcgen kinship` "
            "and `hpcgen lmm` both take that option."
        )
    if negative_share:
        log.warning("%s, and are taken as 0.", problem)
    return np.maximum(eigenvalues, 0), vectors

"""The block Lanczos method, which finds what a few products can show of a kinship's spectrum.

The matrix is A = S K S, where S takes the covariates out of a vector. Each step multiplies a block
of orthonormal vectors by A, and makes the next block from what is new in the products. In the basis
of all the blocks A is a small matrix, whose eigenvalues approach A's own from both ends.
"""

from typing import NamedTuple

import numpy as np

from hpcgen.errors import TraitError
from hpcgen.jobs import Journal
from hpcgen.methods.cohorts.kinship import Kinship

_ROUNDING = 1e-5  # a direction is not new if it is this small beside the longest product
_MOST_STRETCH = 30.0  # normalising by more than this magnifies the rounding, so it is done twice
_SAMPLES_AT_ONCE = 2**14


class NotConverging(TraitError):
    """An iterative method has failed on its input, so its saved work is of no use."""


class Ritz(NamedTuple):
    """The eigenvalues and eigenvectors of A within the first blocks, with the highest first."""

    values: np.ndarray
    coefficients: np.ndarray  # (basis vectors, values): each column is an eigenvector
    errors: np.ndarray  # (next block, values): what A u has beside the value times u

    @property
    def residuals(self) -> np.ndarray:
        """The length of each vector's error. A has an eigenvalue that close to its value."""
        return np.linalg.norm(self.errors, axis=0)

    @property
    def gaps(self) -> np.ndarray:
        """The distance from each value to the nearest other."""
        steps = np.concatenate([[np.inf], -np.diff(self.values), [np.inf]])
        return np.minimum(steps[:-1], steps[1:])


def without(rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the rows with their projections on the orthonormal rows of `basis` taken out."""
    return rows - (rows @ basis.T) @ basis


class Lanczos:
    """An orthonormal basis that grows by a block at each step, and that a journal keeps."""

    def __init__(
        self,
        kinship: Kinship,
        covariates: np.ndarray,
        start: np.ndarray,
        most_vectors: int,
        journal: Journal,
    ) -> None:
        """Begin with the span of the rows of `start`. The covariates are orthonormal rows."""
        self._kinship = kinship
        self._covariates = covariates
        self._journal = journal
        self._most_vectors = most_vectors

        # Block b is the vectors from edges[b] to edges[b + 1]. The last has not been multiplied.
        # The lower triangle of the projection holds the products u'A v of those that have.
        state = journal.recall("lanczos")
        n_rows = max(most_vectors, len(state["vectors"]) if state else 0)
        self._vectors = np.empty((min(n_rows, start.shape[1]), start.shape[1]), np.float32)
        if state:
            self._edges = state["edges"].tolist()
            self._projection = state["projection"]
            self._vectors[: self._edges[-1]] = state["vectors"]
        else:
            self._edges = [0]
            first = self._new_directions(without(start, covariates), start)
            self._vectors[: len(first)] = first
            self._edges.append(len(first))
            self._projection = np.zeros((len(first), 0))
        self.start_coordinates = (start @ self._vectors[: self._edges[1]].T).astype(float)

    @property
    def n_steps(self) -> int:
        return len(self._edges) - 2

    @property
    def is_exhausted(self) -> bool:
        """Whether the products hold nothing new, so that all the Ritz values are exact."""
        return self._edges[-1] == self._edges[-2]

    @property
    def is_full(self) -> bool:
        """Whether a further step might not find room."""
        return 2 * self._edges[-1] - self._edges[-2] > self._most_vectors

    def ritz(self, n_steps: int) -> Ritz:
        """Return the Ritz values and vectors after n_steps, and first take any steps that remain.

        Later steps do not change the result, so a resumed fit repeats the choices of an unbroken
        one.
        """
        while self.n_steps < n_steps and not self.is_exhausted:
            self._step()
        size, end = self._edges[min(n_steps, self.n_steps) :][:2]
        values, coefficients = np.linalg.eigh(self._projection[:size, :size], "L")
        coefficients = coefficients[:, ::-1]
        errors = self._projection[size:end, :size] @ coefficients
        return Ritz(np.maximum(values[::-1], 0), coefficients, errors)

    def leading(self, ritz: Ritz, n_vectors: int) -> np.ndarray:
        """Return the first eigenvectors, as rows over the samples."""
        coefficients = ritz.coefficients[:, :n_vectors].T.astype(np.float32)
        return coefficients @ self._vectors[: len(ritz.values)]

    def restart(self, n_kept: int) -> None:
        """Make room by keeping only the leading eigenvectors, as one block (Wu and Simon 2000)."""
        ritz = self.ritz(self.n_steps)
        pending = self._vectors[self._edges[-2] : self._edges[-1]].copy()
        self._vectors[:n_kept] = self.leading(ritz, n_kept)
        self._vectors[n_kept : n_kept + len(pending)] = pending
        self._edges = [0, n_kept, n_kept + len(pending)]
        self._projection = np.vstack([np.diag(ritz.values[:n_kept]), ritz.errors[:, :n_kept]])
        self._note()

    def _step(self) -> None:
        previous, first, end = [0, *self._edges][-3:]
        block = self._vectors[first:end]
        products = self._kinship.times(block)

        # But for rounding, the products have parts in only this block and the last.
        within = products @ block.T
        known = np.hstack([self._projection[first:end, previous:], within], dtype=np.float32)
        remainder = products - known @ self._vectors[previous:end]
        new = self._new_directions(remainder, products)

        projection = np.zeros((end + len(new), end))
        projection[:end, :first] = self._projection
        projection[first:end, first:] = (within + within.T) / 2
        projection[end:, first:] = new @ remainder.T
        self._vectors[end : end + len(new)] = new
        self._projection = projection
        self._edges.append(end + len(new))
        self._note()

    def _new_directions(self, rows: np.ndarray, originals: np.ndarray) -> np.ndarray:
        """Return orthonormal rows that span what the basis and the covariates leave of some."""
        least = _ROUNDING**2 * float(np.vecdot(originals, originals).max())
        n_free = rows.shape[1] - len(self._covariates) - self._edges[-1]
        for _ in range(2):
            rows = without(without(rows, self._covariates), self._vectors[: self._edges[-1]])
            squares, rotation = np.linalg.eigh(_gram(rows))
            kept = np.flatnonzero(squares > least)[::-1][:n_free]
            rows = (rotation[:, kept] / np.sqrt(squares[kept])).T.astype(np.float32) @ rows
            if not len(kept) or squares[kept[-1]] * _MOST_STRETCH**2 > squares[-1]:
                break
            least = _ROUNDING
        return rows

    def _note(self) -> None:
        vectors = self._vectors[: self._edges[-1]]
        state = {"vectors": vectors, "edges": np.array(self._edges), "projection": self._projection}
        self._journal.note("lanczos", state)


def _gram(rows: np.ndarray) -> np.ndarray:
    """Return the products of float32 rows with each other, summed in float64."""
    gram = np.zeros((len(rows), len(rows)))
    for start in range(0, rows.shape[1], _SAMPLES_AT_ONCE):
        piece = rows[:, start : start + _SAMPLES_AT_ONCE].astype(float)
        gram += piece @ piece.T
    return gram

"""The interface to vectors that all stay on a GPU, and to the panes of their tuples.

A task of similarity is far too small for a card. So the tuples of many tasks are given as panes,
and go into one launch. kernels/vectors.py defines the terms, contexts and limits.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hpcgen.kernels.vectors import Context, Hits, Step

FIRST_ROW, N_ROWS, ROW_STEP, PIVOT, FIRST_COLUMN, N_COLUMNS = range(6)


@dataclass(frozen=True)
class Panes:
    """Rectangles of tuples, each with evenly spaced rows and consecutive columns.

    Rows and columns are numbers of vectors, and a row meets only the columns with a higher number.
    For triples, a pane also has a pivot, which comes after its rows and before its columns.
    """

    bounds: np.ndarray  # int32 (panes, 6), in the order of the names above

    @classmethod
    def of(cls, *fields: np.ndarray | int) -> "Panes":
        """Return the panes that have these six fields, less any that are empty."""
        bounds = np.column_stack(np.broadcast_arrays(*fields)).astype(np.int32)
        return cls(bounds[(bounds[:, N_ROWS] > 0) & (bounds[:, N_COLUMNS] > 0)])

    @property
    def n_rows(self) -> np.ndarray:
        return self.bounds[:, N_ROWS]

    @property
    def n_columns(self) -> np.ndarray:
        return self.bounds[:, N_COLUMNS]

    @property
    def size(self) -> int:
        """The sum of the rectangles' areas."""
        return int(self.n_rows.astype(np.int64) @ self.n_columns)

    def halves(self) -> tuple["Panes", "Panes"]:
        """Return half of the panes and the others, or a single pane cut across its longer side."""
        if len(self.bounds) > 1:
            first, second = np.array_split(self.bounds, 2)
            return Panes(first), Panes(second)
        first, second = self.bounds.copy(), self.bounds.copy()
        if self.n_rows[0] > self.n_columns[0]:
            start, length, step = FIRST_ROW, N_ROWS, first[0, ROW_STEP]
        else:
            start, length, step = FIRST_COLUMN, N_COLUMNS, 1
        first[0, length] //= 2
        second[0, length] -= first[0, length]
        second[0, start] += first[0, length] * step
        return Panes(first), Panes(second)


class ResidentVectors(Protocol):
    """Room on a device for the terms of all the vectors. Several threads may use it at once."""

    def put_values(self, vectors: range, terms: np.ndarray) -> None:
        """Store the terms (vectors, words) of some vectors of real values."""

    def put_calls(self, vectors: range, bed: np.ndarray, n_fields: int) -> None:
        """Store the terms of some vectors of calls, given as .bed rows."""

    def multiply(self, rows: range, row_plane: int = 0, column_plane: int = 0) -> np.ndarray:
        """Return the sums (rows, all vectors) of a plane of each side."""

    def set_context(self, context: Context, n_pair_sums: int = 0) -> None:
        """Store the context that all later calls of screen() use.

        If n_pair_sums is not 0, the first n_pair_sums entries of context.known are the result of
        multiply() for all the rows. The device computes those again, so that they are not uploaded.
        """

    def screen(
        self, panes: Panes, way: int, limits: Callable[[], np.ndarray]
    ) -> Iterator[tuple[np.ndarray, Hits]]:
        """Yield the hits as Multiplier.screen does, with each one's pivot, which is 0 for pairs."""


def resident_vectors(
    device: Any, step: Step, n_planes: int, n_vectors: int, line_bytes: int
) -> ResidentVectors:
    """Return room on a GPU for vectors, of which each plane takes line_bytes."""
    from hpcgen.kernels.cuda.resident import CudaResident

    return CudaResident(device, step, n_planes, n_vectors, line_bytes)

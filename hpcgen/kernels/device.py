"""The interface through which a method counts and screens tables, on a CPU or a GPU.

A product's columns are variants, and its rows are variants or prefixes. The device counts the
genotype table of every row with every column, and yields those that pass a screen. The CPU is a
RowDevice, which wants rows in a layout of their own. A GPU is a BoxDevice, which makes its rows
from the same slabs as its columns, so that a variant is sent to it only once.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from hpcgen.kernels.packing import N_CLASSES, Block
from hpcgen.kernels.screens import Screen

BATCH_BYTES = 80 * 2**15  # the size of the largest batch of candidates that a device yields


class Footprint(NamedTuple):
    """An amount of memory in bytes: on the host, and on a device that has memory of its own."""

    host: int
    device: int = 0


class Shape(NamedTuple):
    """The size of a product, from which a device estimates the memory that it needs."""

    n_rows: int
    n_columns: int
    n_samples: int
    n_cells: int = 9  # of a table: three for each cell of a row
    n_layers: int = 1  # see layers.py
    depth: float = 1.0  # the mean number of layers that a sample is in


class Candidates(NamedTuple):
    """The pairs of a row and a column that passed a screen, in no particular order."""

    # int32 (n, 2): indices into the row block and the column block. From a box, (n, order): each
    # variant's index in its slab.
    pairs: np.ndarray
    tables: np.ndarray  # int32 (n, N_CLASSES, cells): cell 3a + b has row state a, column state b

    @classmethod
    def empty(cls, n: int, n_cells: int) -> "Candidates":
        """Return uninitialised space for n candidates whose tables have n_cells cells."""
        return cls(np.empty((n, 2), np.int32), np.empty((n, N_CLASSES, n_cells), np.int32))

    @staticmethod
    def capacity(n_bytes: int, n_cells: int) -> int:
        """Return how many candidates fit in n_bytes, but at least one."""
        return max(1, n_bytes // (4 * (2 + N_CLASSES * n_cells)))


class Operand(Protocol):
    """A block that has been put into a device's own layout."""

    @property
    def nbytes(self) -> int: ...


class Span(NamedTuple):
    """Consecutive variants of one slab."""

    slab: Any  # as Device.columns made it
    offset: int  # the index of the first of them in the slab
    numbers: range  # their indices among all the variants of the search


@dataclass(frozen=True)
class Box:
    """The combinations that take one variant from each span, with their numbers ascending."""

    spans: tuple[Span, ...]

    @property
    def size(self) -> int:
        """The number of ways to take one variant from each span, ascending or not."""
        return math.prod(len(span.numbers) for span in self.spans)

    def halves(self) -> tuple["Box", "Box"]:
        """Return the two boxes that cutting the longest span makes."""
        longest = int(np.argmax([len(span.numbers) for span in self.spans]))
        slab, offset, numbers = self.spans[longest]
        middle = len(numbers) // 2
        before, after = self.spans[:longest], self.spans[longest + 1 :]
        return (
            Box((*before, Span(slab, offset, numbers[:middle]), *after)),
            Box((*before, Span(slab, offset + middle, numbers[middle:]), *after)),
        )


class Device(Protocol):
    """A processor that multiplies blocks. Several threads may use one device at once."""

    name: str  # as in --device
    model: str  # for the log
    memory: int  # usable bytes of its own; 0 if it works in the host's
    smallest_slab: int  # the fewest columns at once with which it works efficiently

    def n_threads(self, n_cores: int) -> int:
        """Return how many threads should feed the device, on a rank that has n_cores cores."""

    def thread_bytes(self, shape: Shape) -> Footprint:
        """Return the most memory that one thread needs for both sides of a product."""

    def columns(self, block: Block) -> Operand:
        """Prepare a block as the right side of a product."""


class RowDevice(Device, Protocol):
    """A device that is given the rows of each product."""

    def rows(self, block: Block, after: np.ndarray) -> Operand:
        """Prepare a block as the left side of a product.

        Row i meets only the columns whose number is greater than after[i]. The values of `after`
        must never fall from one row to the next.
        """

    def prefixes(self, block: Block, members: np.ndarray, after: np.ndarray) -> Operand:
        """Prepare the left side of a product, with one row for each prefix.

        members has the shape (rows, variants of a prefix) and holds indices into the block; see
        packing.combine. `after` has the same meaning as in rows().
        """

    def screen_pairs(
        self, rows: Any, columns: Any, first: int, screen: Screen, cutoff: Callable[[], float]
    ) -> Iterator[Candidates]:
        """Yield, in batches, every pair whose score may reach cutoff() or be undefined.

        For the comparison with the rows' `after`, the columns are numbered from `first`. A value
        that is not a Screen is a ValueError. The cutoff may rise between batches. A batch is valid
        only until the next is asked for.
        """


@runtime_checkable
class BoxDevice(Device, Protocol):
    """A device that makes the rows of each product by itself."""

    def screen_box(
        self, box: Box, screen: Screen, cutoff: Callable[[], float]
    ) -> Iterator[Candidates]:
        """Yield the combinations of a box as RowDevice.screen_pairs yields pairs."""

"""What a method asks of a device, whichever it is."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from hpcgen.kernels.packing import N_CLASSES, Block

BATCH_BYTES = 80 * 2**15  # of the candidates that a device yields at once


class Footprint(NamedTuple):
    """Bytes of the host's memory, and of a device's own."""

    host: int
    device: int = 0


class Shape(NamedTuple):
    """The size of a product."""

    n_rows: int
    n_columns: int
    n_samples: int
    n_cells: int = 9  # of a table: three for each cell of a row
    n_layers: int = 1  # see packing.Layers
    depth: float = 1.0  # the mean number of layers that a sample is in


class Candidates(NamedTuple):
    """The rows and columns that a screen let through, in no particular order."""

    pairs: np.ndarray  # int32 (n, 2): places in the row block and the column block
    tables: np.ndarray  # int32 (n, N_CLASSES, cells): cell 3a + b has row state a, column state b

    @classmethod
    def empty(cls, n: int, n_cells: int) -> "Candidates":
        return cls(np.empty((n, 2), np.int32), np.empty((n, N_CLASSES, n_cells), np.int32))

    @staticmethod
    def capacity(n_bytes: int, n_cells: int) -> int:
        return max(1, n_bytes // (4 * (2 + N_CLASSES * n_cells)))


class Operand(Protocol):
    """A block in a device's own layout."""

    @property
    def nbytes(self) -> int: ...


class Device(Protocol):
    """A place to multiply blocks. Several threads may use one at once."""

    name: str  # as in --device
    model: str  # for the log
    memory: int  # usable bytes of its own; 0 if it works in the host's
    smallest_slab: int  # columns; fewer would waste it

    def n_threads(self, n_cores: int) -> int:
        """How many threads should feed it, on a rank with so many cores."""

    def thread_bytes(self, shape: Shape) -> Footprint:
        """The most that a thread needs for both sides of a product."""

    def rows(self, block: Block, after: np.ndarray) -> Operand:
        """Prepare the left side. Row i meets only columns past after[i], which never falls."""

    def prefixes(self, block: Block, members: np.ndarray, after: np.ndarray) -> Operand:
        """Likewise, with a row for each prefix of members (rows, variants); see packing.combine."""

    def columns(self, block: Block) -> Operand:
        """Prepare the right side."""

    def screen_pairs(
        self, rows: Any, columns: Any, first: int, screen: str, cutoff: Callable[[], float]
    ) -> Iterator[Candidates]:
        """Yield, in batches, every row and column whose score may reach cutoff() or be undefined.

        The columns count from `first`. A device that lacks the screen yields them all. The cutoff
        may rise between batches, and a batch is valid until the next is asked for.
        """

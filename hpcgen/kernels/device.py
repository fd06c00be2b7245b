"""What a method asks of a device, whichever it is."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from hpcgen.kernels.packing import N_CLASSES, Block

BATCH = 2**15  # the most candidates that a device yields at once
CANDIDATE_BYTES = 4 * (2 + N_CLASSES * 9)


class Footprint(NamedTuple):
    """Bytes of the host's memory, and of a device's own."""

    host: int
    device: int = 0


class Candidates(NamedTuple):
    """Pairs that a screen let through, in no particular order."""

    pairs: np.ndarray  # int32 (n, 2): places in the row block and the column block
    tables: np.ndarray  # int32 (n, N_CLASSES, 3, 3): samples by class and minor-allele counts

    @classmethod
    def empty(cls, n: int) -> "Candidates":
        return cls(np.empty((n, 2), np.int32), np.empty((n, N_CLASSES, 3, 3), np.int32))


class Operand(Protocol):
    """A block in a device's own layout."""

    @property
    def nbytes(self) -> int: ...


class Device(Protocol):
    """A place to multiply blocks. Several threads may use one at once."""

    name: str  # as in --device
    model: str  # for the log
    memory: int  # usable bytes of its own; 0 if it works in the host's
    smallest_slab: int  # variants; fewer would waste it

    def n_threads(self, n_cores: int) -> int:
        """How many threads should feed it, on a rank with so many cores."""

    def thread_bytes(self, n_variants: int, n_samples: int) -> Footprint:
        """The most that a thread needs for both sides of a product."""

    def rows(self, block: Block) -> Operand:
        """Prepare a block as the left side of products."""

    def columns(self, block: Block) -> Operand:
        """Prepare a block as the right side of products."""

    def screen_pairs(
        self, rows: Any, columns: Any, same: bool, screen: str, cutoff: Callable[[], float]
    ) -> Iterator[Candidates]:
        """Yield, in batches, every pair whose score may reach cutoff() or may be undefined.

        If both sides are the same block, only pairs with row < column are looked at. The
        cutoff may rise between batches. A batch is valid until the next is asked for.
        """

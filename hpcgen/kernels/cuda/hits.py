"""Launch a screening kernel in pieces whose hits fit its buffer."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Protocol, Self, TypeVar

import numpy as np

from hpcgen.kernels.cuda.stream import CudaStream

if TYPE_CHECKING:
    from hpcgen.kernels.cuda.device import CudaDevice

_MOST_TESTS = 2**30  # in one launch, which counts its hits in an int32
_AIMED_FILLING = 2 / 3  # of the buffer


class Work(Protocol):
    """Tests that can be divided."""

    @property
    def size(self) -> int:
        """At least the number of the tests."""

    def halves(self) -> tuple[Self, Self]:
        """Return two parts of a work whose size is more than 1."""


Piece = TypeVar("Piece", bound=Work)


def hits_of(
    device: "CudaDevice",
    stream: CudaStream,
    work: Piece,
    hit_words: int,
    launch: Callable[[Piece, tuple], None],
) -> Iterator[tuple[Piece, np.ndarray]]:
    """Yield pieces of some work, each with its hits as int32 (hits, hit_words).

    launch(piece, buffer) queues a kernel whose last arguments are the buffer: its capacity, the
    count of the hits, and their place. A piece that overflows is tried again in parts. Each
    launch's share of hits sizes the next, so pieces grow again as a cutoff rises.
    """
    capacity = max(1, device.hit_bytes // (4 * hit_words))
    hits = stream.empty(capacity * hit_words, np.int32)
    share_passing = 0.0
    pieces = [work]
    while pieces:
        piece = pieces.pop()
        size = piece.size
        if size > _MOST_TESTS or (size > 1 and size * share_passing > _AIMED_FILLING * capacity):
            pieces += reversed(piece.halves())
            continue

        count = stream.zeros(1, np.int32)
        launch(piece, (capacity, count, hits))
        n_hits = int(stream.download(count)[0])
        if not 0 <= n_hits <= size:  # halving would never end
            raise device.failure("it counted more hits than tests")
        share_passing = n_hits / size
        if n_hits > capacity:
            pieces.append(piece)
        elif n_hits:
            yield piece, stream.download(hits[: n_hits * hit_words]).reshape(n_hits, hit_words)

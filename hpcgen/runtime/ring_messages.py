"""What the ranks of a ring say to each other. Nothing here blocks, and one thread calls it all."""

import time
from collections.abc import Callable

import numpy as np

from hpcgen.runtime.comm import Communicator, Transfer

_BEAT_SECONDS = 0.05


class BlockExchange:
    """Blocks, from the rank on the right and to the one on the left. A receive is always posted.

    An empty message ends the flow, so that no transfer is left open however a run stops.
    """

    def __init__(self, ring: Communicator, new_buffer: Callable[[], np.ndarray]) -> None:
        self._ring, self._new_buffer = ring, new_buffer
        self._sending = Transfer()
        self.has_ended = self._has_sent_end = ring.size == 1
        if not self.has_ended:
            self._post()

    def move_on(self) -> None:
        """MPI moves a long message only while both ends call it."""
        if self._ring.size > 1:
            self._sending.is_done()
            self._receiving.is_done()

    def send(self, buffer: np.ndarray, is_end: bool = False) -> bool:
        """False while the last block is still on its way."""
        if not self._sending.is_done():
            return False
        self._sending = self._ring.start_send(
            buffer, (self._ring.rank - 1) % self._ring.size, is_end
        )
        return True

    def receive(self) -> np.ndarray | None:
        if self.has_ended or not self._receiving.is_done():
            return None
        if self._receiving.is_empty:
            self.has_ended = True
            return None
        buffer = self._buffer
        self._post()
        return buffer

    def close(self) -> bool:
        """Call this until it is true. It drops the blocks that still arrive."""
        self._has_sent_end = self._has_sent_end or self.send(self._buffer, is_end=True)
        self.receive()
        return self._has_sent_end and self.has_ended and self._sending.is_done()

    def _post(self) -> None:
        self._buffer = self._new_buffer()
        self._receiving = self._ring.start_receive(
            self._buffer, (self._ring.rank + 1) % self._ring.size
        )


class StatusAllreduce:
    """Rounds of reductions over all ranks, which keep no pace with the work."""

    def __init__(self, comm: Communicator) -> None:
        self._comm, self._due = comm, 0.0
        self._round: list[Transfer] = []
        self._highest, self._sums = np.zeros(3), np.zeros(2)
        self.must_stop, self.is_over, self.cutoff, self.units, self.n_tasks = (
            False,
            False,
            -np.inf,
            0,
            0,
        )

    def beat(self, must_stop: bool, is_busy: bool, cutoff: float, units: int, n_tasks: int) -> None:
        """All ranks see is_over in the same round, which is their last."""
        if not self._round and (not is_busy or must_stop or time.monotonic() > self._due):
            self._highest[:], self._sums[:] = (must_stop, is_busy, cutoff), (units, n_tasks)
            self._round = [self._comm.start_max(self._highest), self._comm.start_sum(self._sums)]
            self._due = time.monotonic() + _BEAT_SECONDS
        if self._round and all(transfer.is_done() for transfer in self._round):
            self._round = []
            self.must_stop, self.is_over = bool(self._highest[0]), not self._highest[1]
            self.cutoff, (self.units, self.n_tasks) = float(self._highest[2]), map(int, self._sums)

"""The messages of the ring: blocks between neighbours, and the status of the run among all ranks.

Only a rank's main thread calls anything here, and nothing blocks. A call that cannot succeed yet
says so, and the main thread tries again on the next turn of its loop. A rank that waits for one
message therefore keeps all its other messages moving.
"""

import time
from collections.abc import Callable

import numpy as np

from hpcgen.runtime.comm import Communicator, Transfer

_ROUND_INTERVAL_SECONDS = 0.05  # between the rounds of status that a busy rank starts


class BlockExchange:
    """Receives blocks from the rank on the right, and sends blocks to the rank on the left.

    The right neighbour is the next higher rank of `ring`, counted round the end. new_buffer()
    returns an array of bytes that any block fits in, which has the same size on all ranks.

    The next receive is posted as soon as a block is taken. So even if all ranks send at once, each
    send finds its receive.

    No transfer is left open, however a run stops. Every rank ends with close(), which sends an
    empty message as its last, and drops whatever arrives until the neighbour's empty message does.
    That frees a neighbour who is waiting to send, and tells one who is waiting to receive that no
    more will come. `has_ended` says whether the right neighbour's empty message has been seen.
    """

    def __init__(self, ring: Communicator, new_buffer: Callable[[], np.ndarray]) -> None:
        self._ring = ring
        self._new_buffer = new_buffer
        self._sending = Transfer()
        # A ring of one rank has no neighbours, so its exchange is over from the start.
        is_alone = ring.size == 1
        self.has_ended = is_alone
        self._has_sent_end = is_alone
        if not is_alone:
            self._post_receive()

    def advance(self) -> None:
        """Let MPI advance both transfers. A long message moves only while both ends call MPI."""
        if self._ring.size > 1:
            self._sending.is_done()
            self._receiving.is_done()

    def send(self, buffer: np.ndarray, is_end: bool = False) -> bool:
        """Start sending a block, and return True; or return False if the last is still under way.

        With `is_end`, the message is the empty one, and only the buffer's size matters.
        """
        if not self._sending.is_done():
            return False
        left_rank = (self._ring.rank - 1) % self._ring.size
        self._sending = self._ring.start_send(buffer, left_rank, is_end)
        return True

    def receive(self) -> np.ndarray | None:
        """Return the next block's buffer, or None if it has not arrived or no more will come."""
        if self.has_ended or not self._receiving.is_done():
            return None
        if self._receiving.is_empty:
            self.has_ended = True
            return None
        buffer = self._receive_buffer
        self._post_receive()
        return buffer

    def close(self) -> bool:
        """Work towards the end of the exchange, and return whether it is over in both directions.

        Call this until it returns True. Blocks that still arrive are dropped.
        """
        if not self._has_sent_end:
            self._has_sent_end = self.send(self._receive_buffer, is_end=True)
        self.receive()
        return self._has_sent_end and self.has_ended and self._sending.is_done()

    def _post_receive(self) -> None:
        right_rank = (self._ring.rank + 1) % self._ring.size
        self._receive_buffer = self._new_buffer()
        self._receiving = self._ring.start_receive(self._receive_buffer, right_rank)


class StatusAllreduce:
    """Spreads the status of a run among all ranks, in rounds of nonblocking reductions.

    The rounds are not tied to the tasks, and no task waits for one. The public attributes hold the
    outcome of the last round that this rank has completed.

    Every round completes, since each rank calls update() until `is_over`, even when it has no work
    left, and starts a round only after the one before. All ranks get the same outcome, so they see
    `is_over` in the same round, and none starts another.
    """

    def __init__(self, comm: Communicator) -> None:
        self.must_stop = False  # whether any rank must stop
        self.is_over = False  # whether no rank is busy any more
        self.cutoff = -np.inf  # the highest on any rank
        self.units = 0  # the progress of all ranks together
        self.n_tasks = 0  # the finished tasks of all ranks together

        self._comm = comm
        self._next_round_at = 0.0
        self._round: list[Transfer] = []  # empty between two rounds
        self._maxima = np.zeros(3)  # must_stop, is_busy and cutoff
        self._sums = np.zeros(2)  # units and n_tasks

    def update(
        self, must_stop: bool, is_busy: bool, cutoff: float, units: int, n_tasks: int
    ) -> None:
        """Start a round with this rank's status if one is due, and take in one that is complete.

        `units` and `n_tasks` are the rank's totals so far. A rank that is idle or must stop does
        not pause between rounds.
        """
        is_urgent = must_stop or not is_busy
        if not self._round and (is_urgent or time.monotonic() > self._next_round_at):
            self._maxima[:] = must_stop, is_busy, cutoff
            self._sums[:] = units, n_tasks
            self._round = [self._comm.start_max(self._maxima), self._comm.start_sum(self._sums)]
            self._next_round_at = time.monotonic() + _ROUND_INTERVAL_SECONDS

        if self._round and all(transfer.is_done() for transfer in self._round):
            self._round = []
            any_must_stop, any_is_busy, highest_cutoff = self._maxima
            self.must_stop = bool(any_must_stop)
            self.is_over = not any_is_busy
            self.cutoff = float(highest_cutoff)
            self.units, self.n_tasks = map(int, self._sums)

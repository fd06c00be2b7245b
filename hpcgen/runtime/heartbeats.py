"""Small messages by which ranks show that they are alive, and share their reasons to stop.

Every other rank sends rank 0 a beat now and then, and rank 0 answers it. A rank that has no answer
sends no more, unless it has news, so messages never pile up before a frozen rank.
"""

import time
from typing import NamedTuple

from hpcgen.runtime.comm import Communicator, place
from hpcgen.runtime.stopping import Stopper

# The most beats a second that all ranks together send to rank 0. In a stop it is ten times this.
_BEATS_PER_SECOND = 200
_MISSED_BEATS = 5  # a rank counts as silent once it has missed so many


class _Beat(NamedTuple):
    reason: str | None  # the sender's reason to stop, if it has one
    # Whether the sender is at something that a time limit must not cut short, as in
    # Stopper.excuse(). Rank 0 also passes on the excuses of the other ranks.
    is_excused: bool
    is_last: bool


class Heartbeats:
    """One rank's side of the exchange. Only the main thread may call exchange() and close()."""

    def __init__(self, comm: Communicator, stopper: Stopper) -> None:
        """All ranks make one at once, on a communicator that carries no other messages."""
        self._comm = comm
        self._stopper = stopper
        self._names = dict(enumerate(comm.gather(place(comm.rank))))
        self._names |= {0: comm.broadcast(place(0)), comm.rank: place(comm.rank)}
        self._peers = set(range(1, comm.size)) if comm.is_root else {0}  # until their last beat
        # A rank's own entry is when its main thread was last free to listen.
        self._heard_at = dict.fromkeys([comm.rank, *self._peers], time.monotonic())
        self._interval = max(1.0, comm.size / _BEATS_PER_SECOND)
        self._stop_interval = max(1.0, self._interval / 10)
        self._told_reason: str | None = None
        self._sent_at = 0.0
        self._peer_excused_at = 0.0
        self._has_answer = True  # whether rank 0 has answered this rank's latest beat
        self._has_sent_last = False

    def exchange(self) -> None:
        """Take the beats that have come, and send those that are due."""
        comm = self._comm
        now = time.monotonic()
        self._heard_at[comm.rank] = now
        while received := comm.poll():
            self._take(*received)

        reason = self._stopper.reason()
        is_news = reason != self._told_reason
        self._told_reason = reason
        interval = self._stop_interval if reason else self._interval
        is_due = not comm.is_root and self._has_answer and now > self._sent_at + interval
        if (is_news or is_due) and not self._has_sent_last:
            self._sent_at = now
            self._has_answer = False
            for rank in self._peers:
                self._send(rank)

    def close(self) -> bool:
        """Call this until it returns True. No message is then left under way."""
        self.exchange()
        if not self._comm.is_root and not self._has_sent_last:
            self._has_sent_last = True
            self._send(0, is_last=True)
        return not self._peers and not self._comm.is_sending

    def name(self, rank: int) -> str:
        return self._names[rank]

    def silence(self, rank: int) -> float:
        """Return the seconds since a rank was last heard."""
        return time.monotonic() - self._heard_at[rank]

    def silent_for(self, seconds: float) -> list[int]:
        """Return the ranks that have not been heard for so long, or for several beats."""
        return self._silent(max(seconds, _MISSED_BEATS * self._interval))

    def silent_in_stop(self) -> list[int]:
        """Return the ranks that have missed several of a stop's more frequent beats."""
        return self._silent(_MISSED_BEATS * self._stop_interval)

    def forgive(self, seconds: float) -> None:
        """Leave some time out of every rank's silence, since this one was not listening."""
        for rank, heard_at in self._heard_at.items():
            self._heard_at[rank] = min(heard_at + seconds, time.monotonic())

    def _silent(self, seconds: float) -> list[int]:
        """Return the ranks to blame for a silence of more than so many seconds.

        The others can be heard only while this rank's main thread is listening. If that has been
        stuck for so long, this rank is returned. If it has been away for a second, none is.
        """
        silent = [rank for rank in sorted(self._peers) if self.silence(rank) > seconds]
        own_silence = self.silence(self._comm.rank)
        if own_silence > seconds:
            return [self._comm.rank]
        return silent if own_silence < 1 else []

    def _take(self, rank: int, beat: _Beat) -> None:
        self._heard_at[rank] = time.monotonic()
        self._has_answer = True
        if beat.reason:
            self._stopper.request(beat.reason)
        if beat.is_excused:
            self._stopper.extend_grace(time.monotonic())
            if self._comm.is_root:
                self._peer_excused_at = time.monotonic()
        if beat.is_last:
            self._peers.discard(rank)
        if self._comm.is_root:
            self._send(rank, beat.is_last)

    def _send(self, rank: int, is_last: bool = False) -> None:
        excused_at = max(self._stopper.last_excused(), self._peer_excused_at)
        is_excused = time.monotonic() - excused_at < 2 * self._stop_interval
        self._comm.send(_Beat(self._stopper.reason(), is_excused, is_last), rank)

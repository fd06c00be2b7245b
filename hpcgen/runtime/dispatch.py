"""The pool's policy: which tasks the root grants to a rank that asks for more.

This module reads no clock and sends no messages, so a whole run can be simulated with it. The
messages are in runtime/pool.py.
"""

import heapq
import itertools
from collections import deque

from hpcgen.runtime import ranges

NO_TASKS = range(0)

# Consecutive tasks share data, so long ranges save packing. But ranges grow by this factor only
# once every rank's speed is known. Otherwise a slow rank might take work that a fast one would
# have finished long before.
_LONG_RANGE_FACTOR = 10


class _Stretches:
    """Consecutive tasks, of which each rank has a stretch that it works through from the front.

    A rank's next range then follows its last, and shares its data. A rank that has come to the end
    of its stretch takes over the later half of the longest other.
    """

    def __init__(self, tasks: range, threads: list[int]) -> None:
        n_threads = sum(threads)
        edges = [len(tasks) * n // n_threads for n in itertools.accumulate(threads, initial=0)]
        self._stretches = [tasks[start:stop] for start, stop in itertools.pairwise(edges)]
        # A heap of negated lengths with their ranks. A stretch may have shrunk since its entry.
        self._by_length = sorted((-len(span), rank) for rank, span in enumerate(self._stretches))

    def take(self, rank: int, n_tasks: int) -> range:
        """Remove and return up to n_tasks for a rank. Some task must remain."""
        stretch = self._stretches[rank]
        if not stretch:
            longest = self._longest()
            shared = self._stretches[longest]
            self._stretches[longest] = shared[: len(shared) // 2]
            stretch = shared[len(shared) // 2 :]
            heapq.heappush(self._by_length, (-len(stretch), rank))
        self._stretches[rank] = stretch[n_tasks:]
        return stretch[:n_tasks]

    def _longest(self) -> int:
        """Return the rank that has the longest stretch."""
        while True:
            negated_length, rank = self._by_length[0]
            length = len(self._stretches[rank])
            if length == -negated_length:
                return rank
            heapq.heapreplace(self._by_length, (-length, rank))


class Dispatcher:
    """Hands out tasks in proportion to each rank's speed, in ranges that shrink towards the end.

    `todo` is the set of tasks, which by default go out in order, and threads[r] is the number of
    threads of rank r. A range should at first occupy its rank for about `seconds`, and never has
    more than `longest` tasks. Only the root's main thread calls a dispatcher.

    in_stretches gives up the ascending order, and keeps each rank to a stretch of the tasks. That
    suits tasks that take equally long. It is ignored if `todo` has gaps, as after a resume.
    """

    def __init__(
        self,
        todo: list[range],
        threads: list[int],
        seconds: float,
        longest: int = 2**62,
        in_stretches: bool = False,
    ) -> None:
        self._todo = deque(todo)
        self._stretches = _Stretches(todo[0], threads) if in_stretches and len(todo) == 1 else None
        self._n_left = ranges.size(todo)
        self._threads = threads
        self._seconds = seconds
        self._longest = longest
        # The threads of all ranks, less those of the ranks that were dismissed as too slow.
        self._active_threads = sum(threads)
        # The tasks a second of each active rank whose speed is known, and totals over those ranks.
        self._rates: dict[int, float] = {}
        self._known_rate = 0.0
        self._known_threads = 0

    def grant(self, rank: int, rate: float, held: int) -> range:
        """Return the next tasks for a rank. An empty range is final: the rank must not ask again.

        `rate` is the rank's tasks a second, or 0 if that is not yet known. `held` is the number of
        tasks that it was granted before and has not finished.
        """
        n_threads = self._threads[rank]
        self._forget_rate(rank)

        # A rank of unknown speed gets a task for each thread, but no more than its threads' share.
        if not rate:
            fair_share = -(-self._n_left * n_threads // self._active_threads)  # rounded up
            return self._take(rank, min(n_threads, fair_share))

        if self._would_finish_last(n_threads, rate, held):
            self._active_threads -= n_threads
            return NO_TASKS

        self._rates[rank] = rate
        self._known_rate += rate
        self._known_threads += n_threads

        # A rank gets at most half its share of what is left, so ranges shrink and all ranks end
        # together. Threads of unknown speed are taken to be as fast as the others' average.
        total_rate = self._known_rate * self._active_threads / self._known_threads
        half_share = self._n_left * rate / total_rate / 2

        seconds = self._seconds
        if self._known_threads == self._active_threads:
            seconds *= _LONG_RANGE_FACTOR
        n_wanted = max(rate * seconds, n_threads)
        return self._take(rank, max(1, int(min(half_share, n_wanted))))

    def _would_finish_last(self, n_threads: int, rate: float, held: int) -> bool:
        """Return whether the other ranks could finish the job before this one did one more task.

        That is never so if no other rank's speed is known, so some rank always remains.
        """
        if not self._known_threads:
            return False
        # The others are taken to hold two tasks for each thread, which is when they ask for more.
        others_seconds = (self._n_left + 2 * self._known_threads) / self._known_rate
        # A task runs in one thread, so even a lone task takes n_threads / rate seconds.
        rank_seconds = max(held + 1, n_threads) / rate
        return rank_seconds > others_seconds

    def _forget_rate(self, rank: int) -> None:
        """Remove a rank from the totals of known speeds, which then describe the other ranks."""
        if rank in self._rates:
            self._known_rate -= self._rates.pop(rank)
            self._known_threads -= self._threads[rank]

    def _take(self, rank: int, n_tasks: int) -> range:
        """Remove and return up to n_tasks consecutive tasks for a rank."""
        if not self._n_left:
            return NO_TASKS
        n_tasks = min(n_tasks, self._longest)
        if self._stretches:
            taken = self._stretches.take(rank, n_tasks)
        else:
            span = self._todo.popleft()
            taken = span[:n_tasks]
            if rest := span[n_tasks:]:
                self._todo.appendleft(rest)
        self._n_left -= len(taken)
        return taken

"""The master's policy: which tasks go to a rank that asks. No clock and no messages."""

from collections import deque

from hpcgen.runtime import ranges

NO_TASKS = range(0)
# Consecutive tasks share data, so long ranges save packing. They wait until every rank's
# speed is known, lest a slow rank take work that a fast one would have ended long before.
_LONGER_WHEN_SURE = 10


class Dispatcher:
    """Hands out tasks in proportion to each rank's speed, in ranges that shrink at the end."""

    def __init__(
        self, todo: list[range], threads: list[int], seconds: float, longest: int = 2**62
    ) -> None:
        """threads is per rank; a range should at first occupy its rank for about `seconds`."""
        self._longest = longest
        self._todo = deque(todo)
        self._left = ranges.size(todo)
        self._threads = threads
        self._seconds = seconds
        self._n_threads = sum(threads)  # of the ranks that still take tasks
        self._rates: dict[int, float] = {}  # of those whose speed is known
        self._known_rate = 0.0
        self._known_threads = 0

    def grant(self, rank: int, rate: float, held: int) -> range:
        """Tasks for a rank that does `rate` a second (0: unknown) and has `held` unfinished.

        An empty range is final: the rank must not ask again.
        """
        threads = self._threads[rank]
        self._forget(rank)
        if not rate:
            return self._take(min(threads, -(-self._left * threads // self._n_threads)))

        if self._known_threads:
            # Would the others be through with everything before this rank did one more task?
            theirs = (self._left + 2 * self._known_threads) / self._known_rate
            if max(held + 1, threads) / rate > theirs:
                self._n_threads -= threads
                return NO_TASKS

        self._rates[rank] = rate
        self._known_rate += rate
        self._known_threads += threads
        total_rate = self._known_rate * self._n_threads / self._known_threads
        half_share = self._left * rate / total_rate / 2
        is_sure = self._known_threads == self._n_threads
        seconds = self._seconds * (_LONGER_WHEN_SURE if is_sure else 1)
        return self._take(max(1, int(min(half_share, max(rate * seconds, threads)))))

    def _forget(self, rank: int) -> None:
        if rank in self._rates:
            self._known_rate -= self._rates.pop(rank)
            self._known_threads -= self._threads[rank]

    def _take(self, n_tasks: int) -> range:
        if not self._todo:
            return NO_TASKS
        span, n_tasks = self._todo.popleft(), min(n_tasks, self._longest)
        if rest := span[n_tasks:]:
            self._todo.appendleft(rest)
        self._left -= len(span[:n_tasks])
        return span[:n_tasks]

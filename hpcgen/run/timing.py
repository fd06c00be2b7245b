"""Where each rank's time has gone, for the summary."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from hpcgen.run.options import Launch


class Stopwatch:
    """One rank's times for reading, computing and writing, and what its communicator has spent."""

    def __init__(self, launch: Launch) -> None:
        self._comm = launch.comm
        self._started = launch.started
        self._start_up = time.monotonic() - launch.started
        self._seconds = {"read": 0.0, "compute": 0.0, "write": 0.0}
        self._waits_in_reading = 0.0
        self._spent_before = dict(launch.comm.spent)
        self._rank_seconds: list[dict[str, float]] = []

    @contextlib.contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        """Count the time of a block as `read`, `compute` or `write`."""
        start = time.monotonic()
        waited_before = self._comm.spent["wait"]
        yield
        self._seconds[activity] += time.monotonic() - start
        if activity == "read":
            self._waits_in_reading += self._comm.spent["wait"] - waited_before

    def gather(self) -> None:
        """Send every rank's times to the root. All call this once only the root has more to do."""
        self._rank_seconds = self._comm.gather(self._breakdown())

    def facts(self) -> dict[str, Any]:
        """Return the summary's `seconds`, and if they were gathered, its `rank_seconds`."""
        total = time.monotonic() - self._started
        seconds = self._seconds | {"total": total}
        facts: dict[str, Any] = {"seconds": {name: round(s, 4) for name, s in seconds.items()}}
        if self._rank_seconds:
            ranks = [self._breakdown(), *self._rank_seconds[1:]]
            for rank in ranks[1:]:  # which have waited ever since
                rank["wait"] += max(0, total - sum(rank.values()))
            facts["rank_seconds"] = {
                name: [round(rank[name], 4) for rank in ranks] for name in ranks[0]
            }
        return facts

    def _breakdown(self) -> dict[str, float]:
        """Return this rank's time so far by activity. Computing is whatever is not known."""
        spent = {name: now - self._spent_before[name] for name, now in self._comm.spent.items()}
        seconds = {
            "start": self._start_up,
            "read": self._seconds["read"] - self._waits_in_reading,
            "wait": spent["wait"],
            "write": spent["write"] + self._seconds["write"],
        }
        rest = time.monotonic() - self._started - sum(seconds.values())
        return seconds | {"compute": max(0, rest)}

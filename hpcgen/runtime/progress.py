"""Progress with rate and time left: a bar on a terminal, an occasional line anywhere else."""

import logging
import sys
import time
from typing import Any

from hpcgen.units import format_duration

log = logging.getLogger(__name__)

_BAR_AFTER_SECONDS = 0.5
_FIRST_LINE_SECONDS = 5.0  # lines then come at doubling intervals, up to the next
_LONGEST_SILENCE_SECONDS = 600.0


class Progress:
    """A context in which to call advance(). Lines go to the log file even when quiet."""

    def __init__(self, unit: str, total: float, quiet: bool, done: float = 0) -> None:
        self._unit, self._total, self._first, self.done = unit, total, done, done
        self._has_bar = not quiet and sys.stderr.isatty()
        self._start = time.monotonic()
        self._next_line = _FIRST_LINE_SECONDS
        self._next_frame = _BAR_AFTER_SECONDS
        self._bar: Any = None

    def advance(self, units: float) -> None:
        self.done += units
        elapsed = time.monotonic() - self._start
        if self.done <= self._first:
            return
        if elapsed >= self._next_line:
            self._next_line = elapsed + min(elapsed, _LONGEST_SILENCE_SECONDS)
            log.info(self._describe(elapsed), extra={"on_console": not self._has_bar})
        if self._has_bar and elapsed >= self._next_frame:
            self._next_frame = elapsed + 0.2
            self._draw(elapsed)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _describe(self, elapsed: float) -> str:
        rate = (self.done - self._first) / elapsed
        left = format_duration(max(0, self._total - self.done) / rate)
        speed = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
        return f"{min(1, self.done / self._total):.1%} done, {speed} {self._unit}/s, {left} left"

    def _draw(self, elapsed: float) -> None:
        if not self._bar:
            from rich.console import Console
            from rich.progress import BarColumn, Progress

            self._bar = Progress(
                BarColumn(24),
                "{task.description}",
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
            )
            self._bar.add_task("", total=self._total)
            self._bar.start()
        text = self._describe(elapsed)
        self._bar.update(0, completed=self.done, description=text, refresh=True)

"""Shows progress with its rate and the time left: a bar on a terminal, and otherwise log lines."""

import contextlib
import json
import logging
import os
import sys
import time
from typing import Any

from hpcgen.units import format_duration

log = logging.getLogger(__name__)

_BAR_AFTER_SECONDS = 0.5
_REDRAW_SECONDS = 0.2
_NOTE_SECONDS = 1.0
# After the first line, the intervals between lines double until they reach the longest silence.
_FIRST_LINE_SECONDS = 5.0
_LONGEST_SILENCE_SECONDS = 600.0


class Progress:
    """A context manager that shows how many of `total` units of work are done.

    `unit` is their name in the plural, such as "tests". `done` is the number that an earlier run
    finished, which does not count towards the rate. `quiet` turns the bar off, but the lines go to
    the log file in any case.

    If $HPCGEN_PROGRESS_FILE names a file, the root rewrites it every second for another program.

    There is no lock, so only one thread at a time may call advance().
    """

    def __init__(
        self, unit: str, total: float, quiet: bool, done: float = 0, is_root: bool = True
    ) -> None:
        self.done = done
        self._unit = unit
        self._total = total
        self._done_at_start = done
        self._has_bar = not quiet and sys.stderr.isatty()
        self._start = time.monotonic()
        # When the next line and the next drawing of the bar are due, in seconds from the start.
        self._next_line = _FIRST_LINE_SECONDS
        self._next_redraw = _BAR_AFTER_SECONDS
        self._next_note = 0.0
        self._file = os.environ.get("HPCGEN_PROGRESS_FILE") if is_root else None
        self._bar: Any = None

    def advance(self, units: float) -> None:
        """Count more units as done, and log a line or draw the bar if that is due."""
        self.done += units
        elapsed = time.monotonic() - self._start
        if self.done <= self._done_at_start:
            return  # there is no rate yet
        if elapsed >= self._next_line:
            self._next_line = elapsed + min(elapsed, _LONGEST_SILENCE_SECONDS)
            log.info(self._describe(elapsed), extra={"on_console": not self._has_bar})
        if self._file and elapsed >= self._next_note:
            self._next_note = elapsed + _NOTE_SECONDS
            note = {"fraction": min(1, self.done / self._total), "text": self._describe(elapsed)}
            with contextlib.suppress(OSError), open(self._file, "w") as file:
                json.dump(note, file)
        if self._has_bar and elapsed >= self._next_redraw:
            self._next_redraw = elapsed + _REDRAW_SECONDS
            self._draw_bar(elapsed)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _describe(self, elapsed: float) -> str:
        """Return a line with the percentage done, the rate and the time left."""
        rate = (self.done - self._done_at_start) / elapsed
        time_left = format_duration(max(0, self._total - self.done) / rate)
        speed = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
        fraction = min(1, self.done / self._total)
        return f"{fraction:.1%} done, {speed} {self._unit}/s, {time_left} left"

    def _draw_bar(self, elapsed: float) -> None:
        if not self._bar:
            # A run that shows no bar is spared the time that this import takes.
            import rich.console
            import rich.progress

            self._bar = rich.progress.Progress(
                rich.progress.BarColumn(24),
                "{task.description}",
                console=rich.console.Console(stderr=True),
                auto_refresh=False,
                transient=True,
            )
            self._bar.add_task("", total=self._total)
            self._bar.start()
        text = self._describe(elapsed)
        self._bar.update(0, completed=self.done, description=text, refresh=True)

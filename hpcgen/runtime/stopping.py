"""Reasons to stop in good order: a time limit, or a signal from a user or a scheduler."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

from hpcgen.errors import StoppedEarly

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


_early: list[int] = []  # signals that came while no Stopper was catching them


def hold_signals() -> None:
    """For a command: a scheduler's signal during its start is kept for the run to act on.

    A Ctrl-C during the imports is raised here.
    """
    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, lambda number, _: _early.append(number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)  # which __main__ blocked


def release_signals() -> None:
    """For a command that has nothing to save."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if signal.SIGTERM in _early:
        signal.raise_signal(signal.SIGTERM)


class Stopper:
    def __init__(self, deadline: float | None) -> None:
        """deadline is on the clock of time.monotonic."""
        self._deadline = deadline
        self._signal: signal.Signals | None = None
        self._signalled_at = 0.0

    def reason(self) -> str | None:
        if self._signal:
            return self._signal.name
        if self._deadline is not None and time.monotonic() >= self._deadline:
            return "--time-limit"
        return None

    def raise_if_interrupted(self) -> None:
        """For a step that cannot be resumed part-way, and so goes on after a mere warning."""
        if self._signal in (signal.SIGINT, signal.SIGTERM):
            raise StoppedEarly(
                f"Stopped by {self.reason()}. Run the same command again to continue."
            )

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Only set a flag, since the main thread may be inside MPI. A second Ctrl-C ends all."""

        def note(number: int, frame: Any) -> None:
            if (
                number == self._signal == signal.SIGINT
                and time.monotonic() > self._signalled_at + 1
            ):
                raise KeyboardInterrupt
            if self._signal in (None, signal.SIGUSR1):
                self._signal, self._signalled_at = signal.Signals(number), time.monotonic()

        in_main_thread = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, note) for number in SIGNALS if in_main_thread}
        while _early:
            note(_early.pop(0), None)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

"""Reasons to stop in good order: a time limit, or a signal from a user or a scheduler."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class Stopper:
    def __init__(self, deadline: float | None) -> None:
        """deadline is on the clock of time.monotonic."""
        self._deadline = deadline
        self._signal: signal.Signals | None = None

    def reason(self) -> str | None:
        if self._signal:
            return self._signal.name
        if self._deadline is not None and time.monotonic() >= self._deadline:
            return "--time-limit"
        return None

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Only set a flag, since the main thread may be inside MPI."""

        def note(number: int, frame: Any) -> None:
            self._signal = signal.Signals(number)

        in_main_thread = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, note) for number in SIGNALS if in_main_thread}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

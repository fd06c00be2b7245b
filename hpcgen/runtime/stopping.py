"""Reasons to stop in good order: a time limit, or a signal from a user or a scheduler.

A signal stops work at the next check. A time limit first leaves a few seconds of grace, in which
work may go on until something is saved. After the grace, whatever still runs is left behind.
runtime/watch.py sees to that, and spreads a rank's reason to the others.
"""

import contextlib
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from hpcgen.errors import HpcgenError, StoppedEarly

log = logging.getLogger(__name__)

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
TIME_LIMIT = "--time-limit"
GRACE_SECONDS = 6.0  # which leaves time to save and to end within ten

_early_signals: list[int] = []  # signals that came while no Stopper was catching them


def hold_signals() -> None:
    """Keep the signals that a command gets while it starts, for its Stopper to act on."""

    def hold(number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in _early_signals:
            raise KeyboardInterrupt
        _early_signals.append(number)

    for number in SIGNALS:
        signal.signal(number, hold)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)  # which __main__ blocked


def ignore_signals() -> None:
    """Keep a late signal from changing the exit status of a command that has ended."""
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)


class Stopper:
    """Knows whether and since when this rank should stop. Any thread may ask.

    deadline is that of a time limit, on the clock of time.monotonic.
    """

    def __init__(self, deadline: float | None = None) -> None:
        self.deadline = deadline
        # Returns when a kernel was last being compiled, which happens only once on a machine.
        self.last_compiled: Callable[[], float] = lambda: -math.inf
        # Returns the status for a job that cannot stop in good order, because a rank is silent.
        self.abort_status: Callable[[], int] = lambda: self.stop_status(has_saved_work=False)
        self._requested: str | None = None
        self._first_ctrl_c_at = 0.0
        self._grace_start: float | None = None
        self._excused_at = -math.inf
        self._lock = threading.RLock()
        self._is_saving = False
        self._has_given_up = False

    def request(self, reason: str) -> None:
        """Ask for a stop. The first reason stands, except that any other replaces a time limit."""
        if self._requested in (None, TIME_LIMIT):
            self._requested = reason

    def reason(self) -> str | None:
        """Return why the run should stop, if it should. The first such answer is logged."""
        is_late = self.deadline is not None and time.monotonic() >= self.deadline
        reason = self._requested or (TIME_LIMIT if is_late else None)
        if reason and self._grace_start is None:
            with self._lock:
                if self._grace_start is None:
                    self._grace_start = time.monotonic()
                    log.info("Stopping because of %s.", reason)
        return reason

    @property
    def is_urgent(self) -> bool:
        """Whether there is a reason to stop that, unlike a time limit, waits for no progress."""
        return self.reason() not in (None, TIME_LIMIT)

    @property
    def seconds_stopping(self) -> float:
        """The time since the grace began, or 0 if there is no reason to stop."""
        self.extend_grace(self.last_excused())
        return 0.0 if self._grace_start is None else time.monotonic() - self._grace_start

    @property
    def is_overdue(self) -> bool:
        """Whether the grace is over, so that running tasks are no longer waited for."""
        return self.seconds_stopping > GRACE_SECONDS

    def excuse(self) -> None:
        """Note that this rank is waiting for something that a time limit must not cut short."""
        self._excused_at = time.monotonic()

    def last_excused(self) -> float:
        """Return when this rank was last compiling, or had another excuse."""
        return max(self._excused_at, self.last_compiled())

    def extend_grace(self, excused_at: float) -> None:
        """Start a time limit's grace again, from a time when some rank had an excuse."""
        if self.reason() == TIME_LIMIT and self._grace_start is not None:
            self._grace_start = max(self._grace_start, excused_at)

    def stop_status(self, has_saved_work: bool) -> int:
        """Return the exit status of a run that has been stopped.

        That is 75, which asks for a rerun, after a signal or if this attempt has saved any work.
        Otherwise it is 1, since a rerun would get no further.
        """
        was_signalled = self.reason() in [number.name for number in SIGNALS]
        may_resume = was_signalled or has_saved_work
        return StoppedEarly.exit_status if may_resume else HpcgenError.exit_status

    def ends_tasks(self, has_finished_one: bool) -> bool:
        """Return whether a rank should start no more tasks.

        A time limit first lets one finish, so that running the command again and again does end.
        """
        if self.reason() == TIME_LIMIT:
            return has_finished_one or self.is_overdue
        return self.is_urgent

    @property
    def must_give_up(self) -> bool:
        """Whether a step that cannot be resumed part-way must end now."""
        return (self.is_urgent or self.is_overdue) and not self._is_saving

    def check(self) -> None:
        """Raise StoppedEarly if the current step must be given up."""
        with self._lock:
            if self.must_give_up:
                self._has_given_up = True
                raise self.stopped_early()

    def stopped_early(self) -> StoppedEarly:
        """Return the error that ends a run which has a reason to stop."""
        return StoppedEarly(f"Stopped by {self.reason()}. Run the same command again to continue.")

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """Within this context no step is given up, so that finished work can reach the disk."""
        self._is_saving = True
        try:
            yield
        finally:
            self._is_saving = False

    def see_it_through(self) -> None:
        """Let no more steps be given up, since the results are about to be moved into place.

        This raises if it is too late for that, as it is in a step that has been left behind.
        """
        with self._lock:
            if self._has_given_up or self.must_give_up:
                raise self.stopped_early()
            self._is_saving = True

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Take a signal as a request to stop. A second Ctrl-C raises KeyboardInterrupt."""

        def note(number: int, frame: Any) -> None:
            # This only sets a flag, since the main thread may be anywhere.
            if number == signal.SIGINT:
                if self._first_ctrl_c_at and time.monotonic() > self._first_ctrl_c_at + 1:
                    raise KeyboardInterrupt
                self._first_ctrl_c_at = self._first_ctrl_c_at or time.monotonic()
            self.request(signal.Signals(number).name)

        in_main_thread = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, note) for number in SIGNALS if in_main_thread}
        while _early_signals:
            note(_early_signals.pop(0), None)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

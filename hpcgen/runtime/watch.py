"""Ends a run within seconds of a reason to stop, whatever it is doing and whichever rank hangs.

A step of a command, such as a fit or a conversion, may spend hours in one call of a library. So
it runs in a thread of its own, which can be left behind. The main thread stays free to take
signals and to exchange heartbeats with the other ranks. A third thread, the watchdog, aborts the
job if some rank's heartbeats have ceased, since an orderly end needs them all.
"""

import atexit
import contextlib
import contextvars
import ctypes
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import TypeVar

from hpcgen.errors import HpcgenError, InputError, UsageError
from hpcgen.runtime.comm import Communicator, Supervisor
from hpcgen.runtime.heartbeats import Heartbeats
from hpcgen.runtime.stopping import GRACE_SECONDS, Stopper
from hpcgen.units import counted, format_duration, parse_duration

log = logging.getLogger(__name__)

T = TypeVar("T")

_TICK_SECONDS = 0.05
_STEP_PATIENCE_SECONDS = 1.0  # for a step to meet a check of its own, before it is left behind
_ABORT_SECONDS = GRACE_SECONDS + 1.5  # from the start of a stop; ranks save their tasks in between
_USUAL_TIMEOUT = "5m"


class Watch(Supervisor):
    """Supervises one rank for the length of a command. Every rank has one."""

    def __init__(self, comm: Communicator, stopper: Stopper) -> None:
        self._comm = comm
        self._stopper = stopper
        self._heartbeats: Heartbeats | None = None
        self._savers: list[Callable[[], None]] = []
        self._has_ended = threading.Event()
        self._next_tick = 0.0

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Catch signals and supervise the communicator's steps and waits. All ranks enter it."""
        comm = self._comm
        supervisor_before = comm.supervisor
        with self._stopper.catching_signals():
            if comm.size > 1:
                timeout = comm.from_root(_silence_timeout)
                self._heartbeats = Heartbeats(comm.split(0), self._stopper)
                arguments = self._heartbeats, timeout
                threading.Thread(target=self._watchdog, args=arguments, daemon=True).start()
            comm.supervisor = self
            try:
                yield
                self._say_goodbye()
            except HpcgenError:  # which all ranks meet. Any other failure aborts the job.
                self._say_goodbye()
                raise
            finally:
                comm.supervisor = supervisor_before
                self._has_ended.set()

    def tick(self) -> None:
        if time.monotonic() >= self._next_tick:
            self._next_tick = time.monotonic() + _TICK_SECONDS
            self._stopper.reason()  # which logs a new one at once
            if self._heartbeats:
                self._heartbeats.exchange()

    def run(self, step: Callable[[], T]) -> T:
        """Run a step in a thread of its own, and leave it behind if the run must stop."""
        stopper = self._stopper
        give_up_at = math.inf
        stopper.check()
        outcome = _in_own_thread(step)
        while not wait([outcome], _TICK_SECONDS).done:
            self.tick()
            if stopper.must_give_up:
                give_up_at = min(give_up_at, time.monotonic() + _STEP_PATIENCE_SECONDS)
            if time.monotonic() > give_up_at:
                atexit.register(_skip_teardown_under, outcome)
                stopper.check()
        # A signal may also have ended a program that feeds us. The input then looks damaged or just
        # short, so the stop takes the place of an InputError and of a result.
        if stopper.is_urgent and isinstance(outcome.exception(), InputError | None):
            stopper.check()
        return outcome.result()

    @contextlib.contextmanager
    def saving_before_abort(self, save: Callable[[], None]) -> Iterator[None]:
        self._savers.append(save)
        try:
            yield
        finally:
            self._savers.remove(save)

    def _say_goodbye(self) -> None:
        while self._heartbeats and not self._heartbeats.close():
            time.sleep(0.001)

    def _watchdog(self, heartbeats: Heartbeats, timeout: float) -> None:
        """Ask for a stop if a rank is long silent, and abort a stop that a silent rank holds up."""
        stopper = self._stopper
        has_saved = False
        last_look = time.monotonic()
        # Rank 0 knows best who is silent, so it speaks first. Thousands must not speak at once.
        abort_after = _ABORT_SECONDS + 0.5 * math.log2(1 + self._comm.rank)
        while not self._has_ended.wait(2 * _TICK_SECONDS):
            # If this thread has stood still too, the whole job was probably suspended.
            pause = time.monotonic() - last_look
            last_look = time.monotonic()
            if pause > 1:
                heartbeats.forgive(pause)
            if silent := heartbeats.silent_for(timeout):
                stopper.request(f"the silence of {heartbeats.name(silent[0])}")
            if stopper.is_overdue and not has_saved:
                has_saved = True
                for save in list(self._savers):
                    _in_own_thread(save)  # since the file system may be what hangs
            if stopper.seconds_stopping > abort_after and (silent := heartbeats.silent_in_stop()):
                self._abort(heartbeats, silent)

    def _abort(self, heartbeats: Heartbeats, silent: list[int]) -> None:
        names = ", ".join(map(heartbeats.name, silent[:5]))
        if len(silent) > 5:
            names += f" and {counted(len(silent) - 5, 'other rank')}"
        status = self._stopper.abort_status()
        silence = format_duration(heartbeats.silence(silent[0]))
        if silent == [self._comm.rank]:
            message = (
                f"Error: A call of MPI has held {names} for {silence}, so the job is aborted. "
                "Some other rank has probably frozen: have the hosts and their network checked. "
            )
        else:
            message = (
                f"Error: There has been no answer from {names} for {silence}, so the job is "
                "aborted. Have that host and its network checked. "
            )
        if status:
            message += "Then run the same command again, which uses any work that was saved."
        else:
            message += "The results are complete."
        log.error(message, extra={"on_console": False})
        with contextlib.suppress(OSError):
            print(message, file=sys.stderr)
        self._comm.abort(status)


def _silence_timeout() -> float:
    """Return the seconds of a rank's silence after which the run stops of its own accord."""
    try:
        return parse_duration(os.environ.get("HPCGEN_RANK_TIMEOUT") or _USUAL_TIMEOUT)
    except ValueError as error:
        raise UsageError(f"HPCGEN_RANK_TIMEOUT: {error}. Correct it, or unset it.") from None


def _skip_teardown_under(step: Future[T]) -> None:
    """If a step that was left behind still runs, end the process as soon as Python has finished.

    The libraries' own teardown would hang or crash under it. glibc calls an on_exit handler with
    the exit status, and before those that were registered earlier.
    """
    libc = ctypes.CDLL(None)
    if not step.done() and hasattr(libc, "on_exit"):
        libc.fflush(None)
        libc.on_exit(libc._exit, None)


def _in_own_thread(step: Callable[[], T]) -> Future[T]:
    """Start a step in a thread that, unlike an executor's, does not delay the process's end."""
    outcome = Future[T]()
    context = contextvars.copy_context()

    def run() -> None:
        try:
            outcome.set_result(context.run(step))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome

"""Shows the log on the root's console: notes on standard output, warnings on standard error."""

import contextlib
import logging
import sys
from collections.abc import Iterator


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "on_console", True):
            return
        with contextlib.suppress(OSError, UnicodeError):  # a closed pipe must not end a run
            if record.levelno >= logging.WARNING:
                print(f"Warning: {record.getMessage()}", file=sys.stderr, flush=True)
            else:
                print(record.getMessage(), flush=True)


@contextlib.contextmanager
def showing_log(is_root: bool, is_quiet: bool) -> Iterator[None]:
    logger = logging.getLogger("hpcgen")
    handler: logging.Handler = logging.NullHandler()
    if is_root:
        handler = _Console(logging.WARNING if is_quiet else logging.INFO)
    level_before = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level_before)
